//! Endpoints of one process, talking over loopback under each of the system's software providers.

use super::link::{Body, Frame};
use super::*;
use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

const SECRET: [u8; 16] = [9; 16];
const JOB: u32 = 5;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Log {
    addresses: Vec<Vec<u8>>,
    /// Peers from this number on have not been introduced.
    known: u32,
    packets: Vec<(Peer, Vec<u8>)>,
    done: Vec<(u64, bool)>,
    unreachable: Vec<(Peer, String)>,
}

impl Events for Log {
    fn identify(&mut self, process: ProcessId) -> Option<Peer> {
        (process.job == JOB && process.rank < self.known).then_some(Peer(process.rank))
    }

    fn address_of(&mut self, peer: Peer) -> Result<Vec<u8>> {
        Ok(self.addresses[peer.index()].clone())
    }

    fn packet(&mut self, from: Peer, packet: &[u8]) {
        self.packets.push((from, packet.to_vec()));
    }

    fn transferred(&mut self, _: Peer, token: Token, has_succeeded: bool) {
        let Token::Service { id, .. } = token else { panic!("{token:?}") };
        self.done.push((id, has_succeeded));
    }

    fn mishap(&mut self, error: Error) {
        panic!("{error}");
    }

    fn unreachable(&mut self, peer: Peer, error: Error) {
        self.unreachable.push((peer, error.to_string()));
    }

    fn delayed(&mut self, _: Peer, error: Error) {
        panic!("{error}");
    }

    fn failed(&mut self, error: Error) {
        panic!("{error}");
    }
}

struct Node {
    fabric: Fabric,
    log: Log,
}

impl Node {
    fn try_send(&mut self, to: u32, packet: &[u8]) -> bool {
        if !self.fabric.is_connected(Peer(to)) {
            self.fabric.connect(Peer(to), || self.log.address_of(Peer(to)));
        }
        self.fabric.try_send(Peer(to), packet.len(), |out| out.copy_from_slice(packet))
    }

    /// Hands the provider any bytes at all, for a connected peer.
    fn send_raw(&mut self, to: u32, bytes: &[u8]) {
        let mut block = self.fabric.endpoint.new_block(self.fabric.max_packet + 128).unwrap();
        block.memory()[..bytes.len()].copy_from_slice(bytes);
        let body = Body::InBlock(self.fabric.blocks.adopt(block), bytes.len());
        self.fabric.links.entry(Peer(to)).control.push_back(Frame { body, cost: 0 });
        self.fabric.list(Peer(to));
    }
}

fn offers() -> Offers {
    Offers::query(3).unwrap()
}

fn network(size: u32) -> Vec<Node> {
    network_of(None, size, Options::default())
}

fn network_of(provider: Option<&str>, size: u32, options: Options) -> Vec<Node> {
    let options = Options { patience: PATIENCE, ..options };
    let open = |rank| Fabric::open(&offers().on_this_host(provider), ProcessId { job: JOB, rank }, &SECRET, options);
    let fabrics: Vec<_> = (0..size).map(|rank| open(rank).unwrap()).collect();
    let addresses: Vec<_> = fabrics.iter().map(|fabric| fabric.address().to_vec()).collect();
    let log = || Log { addresses: addresses.clone(), known: size, ..Log::default() };
    fabrics.into_iter().map(|fabric| Node { fabric, log: log() }).collect()
}

/// Polls these nodes, and no others, until the condition holds.
#[track_caller]
fn run(nodes: &mut [Node], mut condition: impl FnMut(&mut [Node]) -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition(nodes) {
        assert!(Instant::now() < deadline, "stuck under {}", nodes[0].fabric.route.provider);
        if nodes.iter_mut().filter_map(|node| node.fabric.poll(&mut node.log).then_some(())).count() == 0 {
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}

#[track_caller]
fn deliver(nodes: &mut [Node], from: u32, to: u32, packet: &[u8]) {
    run(nodes, |nodes| nodes[from as usize].try_send(to, packet));
    run(nodes, |nodes| !nodes[to as usize].log.packets.is_empty());
    assert_eq!(std::mem::take(&mut nodes[to as usize].log.packets), [(Peer(from), packet.to_vec())]);
}

fn pattern(seed: usize, bytes: usize) -> Vec<u8> {
    let mut data = vec![0; bytes];
    fastrand::Rng::with_seed(seed as u64).fill(&mut data);
    data
}

/// Has node 0 begin to read all of node 1's `window` into `here`, or write it from there. Both must outlive that.
fn begin(nodes: &mut [Node], direction: Direction, here: &mut [u8], window: &mut [u8], id: u64) -> Exposure {
    // SAFETY: every test keeps its buffers until the transfer has ended, or the peer is closed.
    unsafe {
        let exposure =
            nodes[1].fabric.expose(window.as_mut_ptr(), window.len(), direction == Direction::Write).unwrap();
        let place = Place { start: window.as_ptr().addr() as u64, offset: 0, key: exposure.key };
        let token = Token::Service { service: 0, id };
        assert!(nodes[0].fabric.transfer(Peer(1), direction, here.as_mut_ptr(), here.len(), place, token));
        exposure
    }
}

fn exchange_packets(nodes: &mut [Node]) {
    let longest = nodes[0].fabric.max_packet();
    let lengths = [0, 1, 4056, 4057, 16_385, longest].into_iter().chain((0..1500).map(|i| i % 97));
    let packets: Vec<_> = lengths.enumerate().map(|(i, bytes)| (Peer(0), pattern(i, bytes))).collect();
    let mut sent = 0;
    run(nodes, |nodes| {
        sent += packets[sent..].iter().take_while(|(_, packet)| nodes[0].try_send(1, packet)).count();
        nodes[1].log.packets.len() == packets.len()
    });
    assert!(std::mem::take(&mut nodes[1].log.packets) == packets);
}

fn read_and_write(nodes: &mut [Node]) {
    for direction in [Direction::Read, Direction::Write] {
        let lengths = [1, (1 << 20) + 3].into_iter().chain([1000; 100]);
        let data: Vec<_> = lengths.enumerate().map(|(i, bytes)| pattern(i, bytes)).collect();
        let mut sides = [data.iter().map(|data| vec![0; data.len()]).collect(), data.clone()];
        sides.rotate_left(usize::from(direction == Direction::Write));
        let [here, windows] = &mut sides;
        let pairs = (0..).zip(here.iter_mut().zip(windows));
        let _open: Vec<_> = pairs.map(|(id, (here, window))| begin(nodes, direction, here, window, id)).collect();
        run(nodes, |nodes| nodes[0].log.done.len() == data.len());
        assert!(nodes[0].log.done.drain(..).all(|(_, has_succeeded)| has_succeeded));
        assert!(sides.iter().all(|side| *side == data));
    }
}

#[test]
fn every_provider_carries_packets_and_transfers_in_every_mode() {
    for provider in [None, Some("udp;ofi_rxd"), Some("shm")] {
        for (always_register, outlives_peers) in [(false, false), (true, false), (true, true)] {
            let mut nodes = network_of(provider, 2, Options { always_register, outlives_peers, ..Options::default() });
            exchange_packets(&mut nodes);
            let registrations = nodes[0].fabric.counters().registrations;
            assert_eq!(registrations > nodes[0].fabric.inboxes as u64, always_register);
            assert_eq!(nodes[0].fabric.has_rdma(), !outlives_peers && provider != Some("udp;ofi_rxd"));
            if nodes[0].fabric.has_rdma() {
                read_and_write(&mut nodes);
            }
            let Node { fabric, log } = &mut nodes[0];
            fabric.say_goodbye(log);
            assert!(fabric.unsettled().eq([Peer(1)]));
            run(&mut nodes, |nodes| nodes.iter().all(|node| node.fabric.unsettled().count() == 0));
            assert_eq!(nodes[0].fabric.blocks.in_use, 0);
        }
    }
}

#[test]
fn a_transfer_beyond_the_providers_limit_goes_in_parts() {
    let mut nodes = network(2);
    deliver(&mut nodes, 0, 1, b"hello");
    nodes[0].fabric.limits.message_bytes = 999;
    read_and_write(&mut nodes);
}

#[test]
fn a_key_opens_only_its_bytes_for_its_purpose_while_it_lasts() {
    let mut nodes = network(2);
    let (mut secret, mut seen) = ([7; 100], [0; 50]);
    let start = secret.as_mut_ptr();
    // SAFETY: `secret` outlives the exposures.
    let mut expose = || unsafe { nodes[1].fabric.expose(start, 50, false) }.unwrap();
    let (open, closed) = (expose(), expose().key);
    assert!(open.key.get().abs_diff(closed.get()) > 1000);
    for (direction, offset, key) in
        [(Direction::Read, 1, open.key), (Direction::Write, 0, open.key), (Direction::Read, 0, closed)]
    {
        deliver(&mut nodes, 0, 1, b"hello");
        let (place, token) = (Place { start: start.addr() as u64, offset, key }, Token::Service { service: 0, id: 0 });
        // SAFETY: `seen` outlives the transfer.
        assert!(unsafe { nodes[0].fabric.transfer(Peer(1), direction, seen.as_mut_ptr(), 50, place, token) });
        run(&mut nodes, |nodes| !nodes[0].log.done.is_empty());
        assert_eq!((nodes[0].log.done.pop(), secret, seen), (Some((0, false)), [7; 100], [0; 50]));
    }
}

#[test]
fn a_slow_receiver_holds_back_its_sender_and_nobody_else() {
    let mut nodes = network(3);
    deliver(&mut nodes, 0, 2, b"hello");
    let mut sent = 1;
    run(&mut nodes[..2], |nodes| {
        sent += u32::from(nodes[0].try_send(2, b"flood"));
        sent == window::WINDOW
    });
    deliver(&mut nodes[..2], 0, 1, b"unhindered");
    assert!(!nodes[0].try_send(2, b"too much"));
    run(&mut nodes, |nodes| nodes[0].try_send(2, b"room again"));
    assert_eq!(nodes[1].fabric.counters().connections, 0);
}

#[test]
fn packets_wait_until_their_sender_is_introduced() {
    let mut nodes = network(2);
    nodes[0].log.known = 1;
    run(&mut nodes, |nodes| nodes[1].try_send(0, b"early"));
    run(&mut nodes, |nodes| nodes[0].fabric.unidentified.len() == 2);
    assert_eq!(nodes[0].log.packets, []);
    nodes[0].log.known = 2;
    run(&mut nodes, |nodes| nodes[0].log.packets == [(Peer(1), b"early".to_vec())]);
}

#[test]
fn strangers_and_malformed_frames_are_refused() {
    let mut nodes = network(3);
    deliver(&mut nodes, 2, 0, b"hello");
    let (right, wrong) = (nodes[0].fabric.password, Password::of(nodes[0].fabric.me, &[0; 16]));
    let frame = |password, kind, sequence, body: &[u8]| {
        let mut frame = [&[0; Header::BYTES], body].concat();
        Header { kind, from: ProcessId { job: JOB, rank: 2 }, sequence, returned: 0, wants_credit: false }
            .write(password, &mut frame);
        frame
    };
    let mut frames = vec![
        frame(wrong, Kind::Packet, 1, b"forged"),
        frame(right, Kind::Packet, 100_000, b"far ahead"),
        frame(right, Kind::Query, 1, b"with a body"),
    ];
    frames.extend((0..100).map(|bytes| pattern(bytes, bytes)));
    frames.push(frame(right, Kind::Packet, 1, &vec![1; nodes[0].fabric.max_packet() + 1]));
    nodes[2].send_raw(0, &frame(right, Kind::Packet, 0, b"repeated"));
    for (refused, frame) in (1..).zip(&frames) {
        nodes[2].send_raw(0, frame);
        run(&mut nodes, |nodes| nodes[0].fabric.counters().frames_refused == refused);
    }
    deliver(&mut nodes, 1, 0, b"still working");
}

#[test]
fn noise_on_the_listening_port_disturbs_nobody() {
    let mut nodes = network(2);
    let port = provider::socket_address(&nodes[0].fabric.endpoint.name().unwrap()).unwrap();
    let mut strangers = Vec::new();
    for bytes in [0, 1, 5, 16, 300, 5000] {
        let mut stranger = TcpStream::connect(port).unwrap();
        stranger.write_all(&pattern(bytes, bytes)).unwrap();
        strangers.push(stranger);
        deliver(&mut nodes, 1, 0, b"while it is connected");
    }
    drop(strangers);
    deliver(&mut nodes, 1, 0, b"after it has gone");
}

#[test]
fn a_peer_that_stops_halfway_delays_nobody_and_is_not_heard_once_forgotten() {
    let mut nodes = network(3);
    deliver(&mut nodes, 0, 2, b"hello");
    deliver(&mut nodes, 2, 0, b"hello");
    let long = vec![1; nodes[0].fabric.max_packet()];
    while nodes[2].try_send(0, &long) | nodes[0].try_send(2, &long) {}
    deliver(&mut nodes[..2], 0, 1, b"while it is silent");
    nodes[0].fabric.forget(Peer(2));
    nodes[0].log.packets.clear();
    deliver(&mut nodes[..2], 1, 0, b"while it is silent");
    assert!(nodes[0].fabric.is_flushed());
    run(&mut nodes, |nodes| nodes[2].fabric.links.entry(Peer(0)).posted == 0);
    deliver(&mut nodes, 1, 0, b"after it has woken");
}

#[test]
fn a_peer_that_closes_during_a_read_fails_that_and_is_reported() {
    let mut nodes = network(2);
    deliver(&mut nodes, 0, 1, b"hello");
    let (mut data, mut room) = (vec![1; 64 << 20], vec![0; 64 << 20]);
    begin(&mut nodes, Direction::Read, &mut room, &mut data, 1);
    nodes.pop();
    run(&mut nodes, |nodes| !nodes[0].log.unreachable.is_empty());
    assert!(matches!(nodes[0].log.unreachable[..], [(Peer(1), _)]) && nodes[0].log.done == [(1, false)]);
}

#[test]
fn a_closed_endpoint_is_unreachable_but_a_busy_one_is_not() {
    let mut nodes = network(3);
    nodes.pop();
    assert!(!nodes[0].try_send(1, b"busy") && !nodes[0].try_send(2, b"closed"));
    run(&mut nodes[..1], |nodes| !nodes[0].log.unreachable.is_empty());
    deliver(&mut nodes, 0, 1, b"no longer busy");
    assert!(matches!(&nodes[0].log.unreachable[..], [(Peer(2), why)] if why.contains("refused")));
}

/// Over verbs, `ofi_rxm` crashes if a frame has arrived unread at an endpoint that closes.
#[test]
fn no_frame_is_on_its_way_to_a_process_that_may_close() {
    for head_start in 0..4 {
        let mut nodes = network(2);
        deliver(&mut nodes, 0, 1, b"hello");
        deliver(&mut nodes, 1, 0, b"hello");
        for _ in 0..window::WINDOW / 2 {
            run(&mut nodes[1..], |nodes| nodes[0].try_send(0, b"enough to be owed credit"));
        }
        let (mut turn, mut heard) = (0, [None; 2]);
        let deadline = Instant::now() + PATIENCE;
        while heard.contains(&None) {
            let rank = turn % 2;
            let (Node { fabric, log }, is_closing) = (&mut nodes[rank], rank == 0 || turn >= 8 * head_start);
            if is_closing {
                fabric.say_goodbye(log);
            }
            if is_closing && fabric.unsettled().count() == 0 {
                heard[rank] = Some(fabric.counters().frames_received);
            } else {
                fabric.poll(log);
            }
            turn += 1;
            assert!(Instant::now() < deadline, "stuck with {heard:?}");
        }
        assert_eq!(heard, [1, 0].map(|rank| Some(nodes[rank].fabric.counters().frames_sent)));
    }
}

#[test]
fn lost_frames_are_sent_again_and_each_packet_arrives_once_in_order() {
    let (mut nodes, mut random) = (network(2), fastrand::Rng::with_seed(4));
    deliver(&mut nodes, 0, 1, b"hello");
    let packets: Vec<_> = (0..600).map(|i| (Peer(0), pattern(i, [9, 30_000][i % 7 / 6]))).collect();
    let (mut sent, own) = (0, nodes[1].fabric.password);
    run(&mut nodes, |nodes| {
        // With the wrong password, the receiver drops what one poll brings.
        nodes[1].fabric.password = if random.u8(..20) == 0 { Password::of(nodes[1].fabric.me, &[0; 16]) } else { own };
        sent += packets[sent..].iter().take(3).take_while(|(_, packet)| nodes[0].try_send(1, packet)).count();
        let Node { fabric, log } = &mut nodes[0];
        fabric.look_for_faults(log);
        sent == packets.len() && fabric.links.entry(Peer(1)).kept.is_empty()
    });
    assert!(nodes[1].log.packets == packets && nodes[0].fabric.counters().frames_resent > 0);
}

#[test]
fn a_wrong_address_or_interface_is_named() {
    let mut nodes = network(1);
    let fabric = &mut nodes[0].fabric;
    let other = Address { password: fabric.password, provider: "cxi", name: &[1; 8] }.to_bytes();
    assert!(fabric.resolve(Peer(1), &other).unwrap_err().to_string().contains("provider cxi"));
    assert!(fabric.resolve(Peer(1), &[1; 5]).unwrap_err().to_string().contains("malformed"));
    let error = offers().on(Some("eht0"), "the setting", |_| false).err().unwrap().to_string();
    assert!(error.contains("eht0") && error.contains("lo"), "{error}");
}
