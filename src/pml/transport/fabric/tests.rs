//! Endpoints of one process, talking over loopback under each of the system's software providers.

use super::endpoint::{Refusal, Verb};
use super::link::Frame;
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
    done: Vec<u64>,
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

    fn bulk_done(&mut self, token: u64, outcome: Result<()>) {
        outcome.unwrap();
        self.done.push(token);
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
    fn try_send_raw(&mut self, to: u32, bytes: &[u8]) -> bool {
        let mut block = self.fabric.endpoint.new_block(bytes.len() + 1).unwrap();
        block.memory()[..bytes.len()].copy_from_slice(bytes);
        let frame = Frame { to: Peer(to), block, bytes: bytes.len(), has_data: false };
        let (cost, link) = (frame.cost(), self.fabric.links.entry(Peer(to)));
        match self.fabric.endpoint.post(Verb::Send { to: link.target.unwrap().destination }, Posted::Frame(frame)) {
            Ok(()) => link.posted += cost,
            Err(Refusal::TryAgain(_)) => return false,
            Err(Refusal::Failed(_, code)) => panic!("error {code}"),
        }
        true
    }
}

fn offers() -> Offers {
    Offers::query(3).unwrap()
}

fn network(offers: impl Fn() -> Offers, size: u32, options: Options) -> Vec<Node> {
    let open =
        |rank| Fabric::open(offers().best(Reach::ThisHost, None)?, ProcessId { job: JOB, rank }, &SECRET, options);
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

/// Starts a transfer, with the same token on both sides. Both buffers must outlive it.
fn start_bulk(nodes: &mut [Node], (from, to): (u32, u32), data: &[u8], room: &mut [u8], token: u64) {
    // SAFETY: every test keeps its buffers until the transfer has ended, or the peer is forgotten or closed.
    unsafe {
        let key = nodes[to as usize].fabric.expect_bulk(Peer(from), room.as_mut_ptr(), room.len(), token);
        nodes[from as usize].fabric.send_bulk(Peer(to), data.as_ptr(), data.len(), key, token);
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

fn exchange_bulk(nodes: &mut [Node]) {
    let lengths = [0, 1, (1 << 20) + 3].into_iter().chain([1000; 200]);
    let data: Vec<_> = lengths.enumerate().map(|(i, bytes)| pattern(i, bytes)).collect();
    let mut rooms: Vec<_> = data.iter().map(|data| vec![0; data.len()]).collect();
    for (token, (data, room)) in (0..).zip(data.iter().zip(&mut rooms)) {
        start_bulk(nodes, (0, 1), data, room, token);
    }
    run(nodes, |nodes| nodes.iter().all(|node| node.log.done.len() == data.len() && node.fabric.is_flushed()));
    assert!(rooms == data);
}

#[test]
fn every_provider_carries_packets_and_bulk_in_every_mode() {
    let best = offers().best(Reach::ThisHost, None).unwrap().route.provider;
    for provider in [&best, "udp;ofi_rxd", "shm"] {
        for (always_register, outlives_peers) in [(false, false), (true, false), (true, true)] {
            let mut nodes = network(
                || offers().of_provider(provider),
                2,
                Options { always_register, outlives_peers, ..Options::default() },
            );
            exchange_packets(&mut nodes);
            exchange_bulk(&mut nodes);
            let counters = nodes[0].fabric.counters();
            assert_eq!(counters.registrations > nodes[0].fabric.inboxes as u64, always_register);
            assert_eq!(counters.direct_transfers == 0, outlives_peers || datagrams::carry(provider));
            let Node { fabric, log } = &mut nodes[0];
            fabric.say_goodbye(log);
            assert!(fabric.unsettled().eq([Peer(1)]));
            run(&mut nodes, |nodes| nodes.iter().all(|node| node.fabric.unsettled().count() == 0));
        }
    }
}

#[test]
fn a_transfer_behind_more_frames_than_inboxes_arrives_whole() {
    let best = offers().best(Reach::ThisHost, None).unwrap().route.provider;
    for provider in [&best, "udp;ofi_rxd", "shm"] {
        let mut nodes = network(|| offers().of_provider(provider), 2, Options::default());
        deliver(&mut nodes, 0, 1, b"hello");
        deliver(&mut nodes, 1, 0, b"hello");
        let packets: Vec<_> = (0..INBOXES + 8).map(|i| (Peer(0), pattern(i, 100))).collect();
        assert!(packets.iter().all(|(_, packet)| nodes[0].try_send(1, packet)));
        let (data, mut room) = (pattern(0, 1 << 20), vec![0; 1 << 20]);
        start_bulk(&mut nodes, (0, 1), &data, &mut room, 1);
        run(&mut nodes, |nodes| nodes[1].log.done == [1] && nodes[1].log.packets.len() == packets.len());
        assert!(room == data && nodes[1].log.packets == packets, "wrong bytes under {provider}");
    }
}

#[test]
fn a_transfer_beyond_the_providers_limit_goes_in_pieces() {
    let mut nodes = network(offers, 2, Options::default());
    nodes[1].fabric.limits.message_bytes = 999;
    deliver(&mut nodes, 0, 1, b"hello");
    exchange_bulk(&mut nodes);
    assert_eq!(nodes[0].fabric.counters().direct_transfers, 2);
}

#[test]
fn a_slow_receiver_holds_back_its_sender_and_nobody_else() {
    let mut nodes = network(offers, 3, Options::default());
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
    let mut nodes = network(offers, 2, Options::default());
    nodes[0].log.known = 1;
    run(&mut nodes, |nodes| nodes[1].try_send(0, b"early"));
    run(&mut nodes, |nodes| nodes[0].fabric.unidentified.len() == 2);
    assert_eq!(nodes[0].log.packets, []);
    nodes[0].log.known = 2;
    run(&mut nodes, |nodes| nodes[0].log.packets == [(Peer(1), b"early".to_vec())]);
}

#[test]
fn strangers_and_malformed_frames_are_refused() {
    let mut nodes = network(offers, 3, Options::default());
    deliver(&mut nodes, 2, 0, b"hello");
    let (right, wrong) = (nodes[0].fabric.password, Password::of(nodes[0].fabric.me, &[0; 16]));
    let frame = |password, kind, sequence, body: &[u8]| {
        let mut frame = [&[0; Header::BYTES], body].concat();
        Header { kind, from: ProcessId { job: JOB, rank: 2 }, sequence, returned: 0 }.write(password, &mut frame);
        frame
    };
    let mut room = [0u8; 16];
    nodes[0].fabric.options.outlives_peers = true;
    // SAFETY: `room` outlives the last poll.
    let key = unsafe { nodes[0].fabric.expect_bulk(Peer(2), room.as_mut_ptr(), 8, 0) }.to_le_bytes();
    let mut frames = vec![
        frame(wrong, Kind::Packet, 1, b"forged"),
        frame(right, Kind::Packet, 0, b"repeated"),
        frame(right, Kind::Packet, 100_000, b"far ahead"),
        frame(right, Kind::Piece, 1, b"no such key"),
        frame(right, Kind::Piece, 2, &[&key[..], b"too long by far"].concat()),
    ];
    frames.extend((0..100).map(|bytes| pattern(bytes, bytes)));
    frames.push(frame(right, Kind::Packet, 3, &vec![1; nodes[0].fabric.max_packet() + 1]));
    for (refused, frame) in (1..).zip(&frames) {
        run(&mut nodes, |nodes| nodes[2].try_send_raw(0, frame));
        run(&mut nodes, |nodes| nodes[0].fabric.counters().frames_refused == refused);
    }
    deliver(&mut nodes, 1, 0, b"still working");
    assert_eq!(room, [0; 16]);
}

#[test]
fn noise_on_the_listening_port_disturbs_nobody() {
    let mut nodes = network(offers, 2, Options::default());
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
fn a_peer_that_stops_halfway_delays_nobody_and_writes_nothing_once_forgotten() {
    let mut nodes = network(offers, 3, Options { outlives_peers: true, ..Options::default() });
    deliver(&mut nodes, 0, 2, b"hello");
    deliver(&mut nodes, 2, 0, b"hello");
    let (data, mut inward, mut outward) = (vec![1; 32 << 20], vec![0; 32 << 20], vec![0; 32 << 20]);
    start_bulk(&mut nodes, (2, 0), &data, &mut inward, 1);
    start_bulk(&mut nodes, (0, 2), &data, &mut outward, 2);
    deliver(&mut nodes[..2], 0, 1, b"while it is silent");
    deliver(&mut nodes[..2], 1, 0, b"while it is silent");
    nodes[0].fabric.forget(Peer(2));
    assert!(nodes[0].fabric.is_flushed());
    inward.fill(7);
    run(&mut nodes, |nodes| nodes[2].fabric.links.entry(Peer(0)).posted == 0);
    deliver(&mut nodes, 1, 0, b"after it has woken");
    assert!(inward == vec![7; inward.len()] && nodes[0].log.done.is_empty());
}

#[test]
fn a_peer_that_closes_during_a_direct_transfer_is_reported_and_nothing_is_delivered() {
    let mut nodes = network(offers, 3, Options::default());
    deliver(&mut nodes, 0, 2, b"hello");
    let (data, mut room) = (vec![1; 64 << 20], vec![0; 64 << 20]);
    start_bulk(&mut nodes, (0, 2), &data, &mut room, 1);
    nodes.pop();
    run(&mut nodes, |nodes| {
        nodes[0].try_send(2, b"anybody?");
        !nodes[0].log.unreachable.is_empty()
    });
    deliver(&mut nodes, 0, 1, b"unhindered");
    assert!(matches!(nodes[0].log.unreachable[..], [(Peer(2), _)]) && nodes[0].log.done.is_empty());
}

#[test]
fn a_closed_endpoint_is_unreachable_but_a_busy_one_is_not() {
    let mut nodes = network(offers, 3, Options::default());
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
        let mut nodes = network(offers, 2, Options::default());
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
fn a_query_is_answered_unless_something_was_lost() {
    for lost in [0, 1] {
        let mut nodes = network(offers, 2, Options::default());
        deliver(&mut nodes, 0, 1, b"hello");
        nodes[0].fabric.links.entry(Peer(1)).sent += lost;
        run(&mut nodes, |nodes| {
            let Node { fabric, log } = &mut nodes[0];
            fabric.look_for_faults(log);
            // The answer is the only frame that comes back.
            fabric.counters().frames_received > 0 || !nodes[1].log.unreachable.is_empty()
        });
        assert_eq!(nodes[1].log.unreachable.iter().filter(|(_, why)| why.contains("lost")).count() as u64, lost);
    }
}

#[test]
fn a_wrong_address_or_interface_is_named() {
    let mut nodes = network(offers, 1, Options::default());
    let fabric = &mut nodes[0].fabric;
    let other = Address { password: fabric.password, provider: "cxi", name: &[1; 8] }.to_bytes();
    assert!(fabric.resolve(Peer(1), &other).unwrap_err().to_string().contains("provider cxi"));
    assert!(fabric.resolve(Peer(1), &[1; 5]).unwrap_err().to_string().contains("malformed"));
    let error = offers().best(Reach::ThisHost, Some("eht0")).err().unwrap().to_string();
    assert!(error.contains("eht0") && error.contains("lo"), "{error}");
}
