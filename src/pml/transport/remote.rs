//! A lane's view of the fabric: peers on other hosts.
//!
//! At the start each rank publishes its address, and each host its networks. A rank fetches one other host's networks,
//! and another rank's address only when it first sends to that rank.

use super::directory::Directory;
use super::fabric::{Counters, Events, Fabric, Offers, Options, Reach, Sleep};
use crate::ensure;
use crate::error::{Error, Result};
use crate::os::process;
use crate::pml::ids::{Peer, RequestId};
use crate::pml::packet::{Header, Sink};
use crate::runtime::protocol::Traffic;
use crate::runtime::settings::{self, Transport};
use crate::runtime::{Job, ProcessId};
use rustc_hash::FxHashSet;
use std::io::{self, Write};
use std::net::IpAddr;
use std::sync::Once;
use std::time::{Duration, Instant};

const ADDRESS_KEY: &str = "fabric";
const NETWORKS_KEY: &str = "networks";
/// How long the launcher has to explain that a rank has died, before we report that it cannot be reached.
const GRACE: Duration = Duration::from_secs(2);
/// How long a closing process waits for peers that it need not wait for.
const LINGER: Duration = Duration::from_secs(3);
const LINGER_NAPS: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(10)];
const PROBE_EVERY: Duration = Duration::from_secs(1);

pub struct Remote {
    job: &'static Job,
    fabric: Fabric,
    suspects: Vec<Suspect>,
    probed: Instant,
}

/// A rank of this job that cannot be reached. Only the launcher may call it dead, or survivors would disagree.
struct Suspect {
    peer: Peer,
    cause: Error,
    deadline: Instant,
}

fn is_on_one_host(job: &Job) -> bool {
    job.local_ranks().len() == job.size() as usize
}

/// Publishes this host's addresses, and fetches those of one other host.
fn exchange_networks(job: &Job, own: &[IpAddr]) -> Result<Vec<IpAddr>> {
    if job.local_index() == 0 {
        job.put(NETWORKS_KEY, own.iter().map(|address| format!("{address} ")).collect::<String>().as_bytes())?;
    }
    job.fence()?;
    let first_elsewhere = (0..).zip(job.local_ranks()).take_while(|&(rank, &local)| rank == local).count();
    // If that rank has died, the default route must do.
    let theirs = job.get(first_elsewhere as u32, NETWORKS_KEY).unwrap_or_default();
    Ok(String::from_utf8_lossy(&theirs).split(' ').filter_map(|address| address.parse().ok()).collect())
}

fn address_of(job: &Job, directory: &Directory, peer: Peer) -> Result<Vec<u8>> {
    let Some(card) = directory.card(peer) else { return job.get(peer.0, ADDRESS_KEY) };
    ensure!(!card.fabric.is_empty(), Other, "it has not opened the fabric");
    Ok(card.fabric.clone())
}

impl Remote {
    /// Opens the fabric and publishes its address to the job. All ranks call this together.
    pub fn open_for_job(job: &'static Job) -> Result<Box<Remote>> {
        let offers = Offers::query(job.size())?;
        let others = if is_on_one_host(job) { Vec::new() } else { exchange_networks(job, &offers.addresses())? };
        let remote = Self::open_best(job, offers, &others)?;
        job.put(ADDRESS_KEY, remote.fabric.address())?;
        job.fence()?;
        Ok(remote)
    }

    /// Opens the fabric, to reach processes of other jobs.
    pub fn open(job: &'static Job) -> Result<Box<Remote>> {
        Self::open_best(job, Offers::query(job.size())?, &[])
    }

    fn open_best(job: &'static Job, offers: Offers, others: &[IpAddr]) -> Result<Box<Remote>> {
        let is_for_all = settings::get().transport == Transport::Fabric;
        let stays_here = is_on_one_host(job) && is_for_all;
        let offer = offers.chosen(if stays_here { Reach::ThisHost } else { Reach::OtherHosts(others) })?;
        let options = Options {
            always_register: settings::get().fabric_register,
            outlives_peers: job.survives_failures(),
            // As long as an agent bears with a silent launcher.
            patience: settings::get().host_timeout(job.survives_failures()) * 2 / 5,
            peers: job.size() - if is_for_all { 1 } else { job.local_ranks().len() as u32 },
        };
        Ok(Box::new(Remote {
            job,
            fabric: Fabric::open(offer, job.id(), job.secret(), options)?,
            suspects: Vec::new(),
            probed: Instant::now(),
        }))
    }

    /// Closes once the peers have all that was sent to them. What they still send is dropped.
    ///
    /// A process of another job has had its data before it disconnected, and may not call MPI again for hours.
    pub fn close(mut self, directory: &Directory) {
        let mut sink = Relay { job: self.job, directory, sink: None, suspects: &mut self.suspects };
        let (began, board, mut deaths) = (Instant::now(), self.job.board(), 0);
        loop {
            self.fabric.say_goodbye(&mut sink);
            let is_at_risk = |peer| self.fabric.completes_early() && directory.card(peer).is_none();
            if !self.fabric.unsettled().any(|peer| is_at_risk(peer) || began.elapsed() < LINGER) {
                return;
            }
            if !self.fabric.poll(&mut sink) {
                std::thread::sleep((began.elapsed() / 16).clamp(LINGER_NAPS[0], LINGER_NAPS[1]));
            }
            self.job.look_for_deaths();
            let news = std::mem::replace(&mut deaths, board.death_count())..deaths;
            news.filter_map(|entry| directory.peer_of(board.death(entry))).for_each(|peer| self.fabric.forget(peer));
        }
    }

    pub fn address(&self) -> Vec<u8> {
        self.fabric.address().to_vec()
    }

    pub fn max_payload(&self) -> usize {
        self.fabric.max_packet() - Header::BYTES
    }

    /// False if there is no room now.
    pub fn try_send(
        &mut self, directory: &Directory, peer: Peer, header: Header, bytes: usize, fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        if !self.fabric.is_connected(peer) {
            self.connect(directory, peer);
        }
        self.fabric.try_send(peer, Header::BYTES + bytes, |packet| {
            let (head, payload) = packet.split_at_mut(Header::BYTES);
            head.copy_from_slice(&header.to_bytes());
            fill(payload);
        })
    }

    #[cold]
    fn connect(&mut self, directory: &Directory, peer: Peer) {
        self.fabric.connect(peer, || address_of(self.job, directory, peer));
    }

    /// Returns the key that the sender needs.
    ///
    /// # Safety
    /// The memory is writable until the receive is reported done, or the peer is forgotten.
    pub unsafe fn expect_bulk(&mut self, peer: Peer, start: *mut u8, bytes: usize, receive: RequestId) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { self.fabric.expect_bulk(peer, start, bytes, receive.0) }
    }

    /// # Safety
    /// The memory is readable until the send is reported done, or the peer is forgotten.
    pub unsafe fn send_bulk(&mut self, peer: Peer, start: *const u8, bytes: usize, key: u64, send: RequestId) {
        // SAFETY: the caller's promise.
        unsafe { self.fabric.send_bulk(peer, start, bytes, key, send.0) }
    }

    #[inline(never)]
    pub fn poll(&mut self, directory: &Directory, sink: &mut dyn Sink) -> bool {
        if let Some(Suspect { peer, cause, .. }) = self.suspects.first().filter(|first| Instant::now() > first.deadline)
        {
            self.job.abort_alone(1, &format!("cannot reach rank {}: {cause}", peer.0));
        }
        self.fabric.guard_standard_streams(directory.adopted_peers().next().is_some());
        self.fabric.poll(&mut Relay { job: self.job, directory, sink: Some(sink), suspects: &mut self.suspects })
    }

    pub fn forget(&mut self, peer: Peer) {
        self.suspects.retain(|suspect| suspect.peer != peer);
        self.fabric.forget(peer);
    }

    pub fn is_flushed(&self) -> bool {
        self.fabric.is_flushed()
    }

    pub fn prepare_sleep(&mut self) -> Sleep {
        self.fabric.prepare_sleep()
    }

    /// Packets and bulk transfers exchanged with each peer.
    pub fn traffic(&self, directory: &Directory) -> Vec<Traffic> {
        self.fabric
            .traffic()
            .map(|(peer, sent, received)| Traffic { peer: directory.process_id(peer), sent, received })
            .collect()
    }

    pub fn counters(&self) -> Counters {
        self.fabric.counters()
    }

    pub fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    /// True once in a while.
    pub fn is_probe_due(&mut self) -> bool {
        let is_due = self.probed.elapsed() >= PROBE_EVERY;
        if is_due {
            self.probed = Instant::now();
        }
        is_due
    }

    /// Sends to those `living` processes of other jobs that matter. One that has had nothing to do with this process is
    /// left alone: it may have finalized, and would have said no goodbye.
    pub fn probe(&mut self, directory: &Directory, living: &[Peer], dead: &[Peer], awaited: &FxHashSet<Peer>) {
        let stricken: FxHashSet<_> = dead.iter().map(|&peer| directory.process_id(peer).job).collect();
        for &peer in living {
            let has_address = directory.card(peer).is_some_and(|card| !card.fabric.is_empty());
            let is_stricken = stricken.contains(&directory.process_id(peer).job);
            if has_address && (self.fabric.has_link(peer) || awaited.contains(&peer) || is_stricken) {
                self.fabric.knock(peer, || address_of(self.job, directory, peer));
            }
        }
    }
}

/// Passes the fabric's events on.
struct Relay<'a> {
    job: &'static Job,
    directory: &'a Directory,
    /// `None` while closing.
    sink: Option<&'a mut dyn Sink>,
    suspects: &'a mut Vec<Suspect>,
}

impl Events for Relay<'_> {
    fn identify(&mut self, process: ProcessId) -> Option<Peer> {
        self.directory.peer_of(process)
    }

    fn address_of(&mut self, peer: Peer) -> Result<Vec<u8>> {
        address_of(self.job, self.directory, peer)
    }

    fn packet(&mut self, from: Peer, packet: &[u8]) {
        if let (Some(sink), Some((header, payload))) = (&mut self.sink, Header::parse(packet)) {
            sink.deliver(from, header, payload, false);
        }
    }

    fn bulk_done(&mut self, token: u64, outcome: Result<()>) {
        if let Some(sink) = &mut self.sink {
            sink.direct_done(RequestId(token), outcome);
        }
    }

    fn unreachable(&mut self, peer: Peer, cause: Error) {
        let Some(sink) = &mut self.sink else { return };
        if self.directory.card(peer).is_some() {
            return sink.unreachable(peer, cause);
        }
        let detection = if self.job.survives_failures() { settings::get().host_timeout(true) } else { Duration::ZERO };
        self.suspects.push(Suspect { peer, cause, deadline: Instant::now() + GRACE + detection });
    }

    fn delayed(&mut self, peer: Peer, cause: Error) {
        static IS_SAID: Once = Once::new();
        let (me, host, rank) = (self.job.id().rank, process::host_name(), self.directory.process_id(peer).rank);
        let line = format!("tutti: rank {me} on {host}: still trying to reach rank {rank}: {cause}\n");
        // There is nowhere to report a failure to write.
        IS_SAID.call_once(|| _ = io::stderr().write_all(line.as_bytes()));
    }

    fn failed(&mut self, error: Error) {
        self.job.abort_alone(1, &error.to_string());
    }
}
