//! A lane's view of the fabric: peers on other hosts.
//!
//! A rank fetches another's address only when it first sends to that rank.

use super::directory::Directory;
use super::fabric::{Events, Fabric};
use super::opening::ADDRESS_KEY;
use super::other_jobs::OtherJobs;
use crate::ensure;
use crate::error::{Error, Result};
use crate::pml::ids::Peer;
use crate::pml::packet::{Header, Sink, Token};
use crate::runtime::protocol::Traffic;
use crate::runtime::{Job, ProcessId, settings};
use rustc_hash::FxHashSet;
use std::sync::Once;
use std::time::{Duration, Instant};

/// How long the launcher has to explain that a rank has died, before we report that it cannot be reached.
const GRACE: Duration = Duration::from_secs(2);
/// How long a closing process waits for peers that it need not wait for.
const LINGER: Duration = Duration::from_secs(3);
const LINGER_NAPS: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(10)];

pub struct Remote {
    job: &'static Job,
    pub fabric: Fabric,
    suspects: Vec<Suspect>,
    pub other_jobs: OtherJobs,
}

/// A rank of this job that cannot be reached. Only the launcher may call it dead, or survivors would disagree.
struct Suspect {
    peer: Peer,
    cause: Error,
    deadline: Instant,
}

fn address_of(job: &Job, directory: &Directory, peer: Peer) -> Result<Vec<u8>> {
    let Some(card) = directory.card(peer) else { return job.get(peer.0, ADDRESS_KEY) };
    ensure!(!card.fabric.is_empty(), Other, "it has not opened the fabric");
    Ok(card.fabric.clone())
}

impl Remote {
    pub fn new(job: &'static Job, fabric: Fabric) -> Box<Remote> {
        Box::new(Remote { job, fabric, suspects: Vec::new(), other_jobs: OtherJobs::default() })
    }

    /// Closes once the peers have all that was sent to them. What they still send is dropped.
    ///
    /// A process of another job has had its data before it disconnected, and may not call MPI again for hours.
    /// Gives the traffic with the peers that have not confirmed theirs.
    pub fn close(mut self, directory: &Directory) -> Vec<Traffic> {
        let mut sink = Relay { job: self.job, directory, sink: None, lost: Vec::new() };
        let (began, board, mut deaths) = (Instant::now(), self.job.board(), 0);
        loop {
            self.fabric.say_goodbye(&mut sink);
            let is_at_risk = |peer| self.fabric.completes_early() && directory.card(peer).is_none();
            if !self.fabric.unsettled().any(|peer| is_at_risk(peer) || began.elapsed() < LINGER) {
                let unsettled: FxHashSet<Peer> = self.fabric.unsettled().collect();
                return self.traffic(directory, |peer| unsettled.contains(&peer));
            }
            if !self.fabric.poll(&mut sink) {
                std::thread::sleep((began.elapsed() / 16).clamp(LINGER_NAPS[0], LINGER_NAPS[1]));
            }
            self.job.look_for_deaths();
            let news = std::mem::replace(&mut deaths, board.death_count())..deaths;
            news.filter_map(|entry| directory.peer_of(board.death(entry))).for_each(|peer| self.fabric.forget(peer));
        }
    }

    pub fn max_payload(&self) -> usize {
        self.fabric.max_packet() - Header::BYTES
    }

    /// False if there is no room now.
    pub fn try_send(
        &mut self, directory: &Directory, peer: Peer, header: Header, bytes: usize, fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        self.connect(directory, peer);
        self.fabric.try_send(peer, Header::BYTES + bytes, |packet| {
            let (head, payload) = packet.split_at_mut(Header::BYTES);
            head.copy_from_slice(&header.to_bytes());
            fill(payload);
        })
    }

    #[inline]
    pub fn connect(&mut self, directory: &Directory, peer: Peer) {
        if !self.fabric.is_connected(peer) {
            self.fabric.connect(peer, || address_of(self.job, directory, peer));
        }
    }

    #[inline(never)]
    pub fn poll(&mut self, directory: &Directory, sink: &mut dyn Sink) -> bool {
        if let Some(Suspect { peer, cause, .. }) = self.suspects.first().filter(|first| Instant::now() > first.deadline)
        {
            self.job.abort_alone(1, &format!("cannot reach rank {}: {cause}", peer.0));
        }
        self.fabric.guard_standard_streams(directory.adopted_peers().next().is_some());
        let mut relay = Relay { job: self.job, directory, sink: Some(&mut *sink), lost: Vec::new() };
        let has_moved = self.fabric.poll(&mut relay);
        relay.lost.into_iter().for_each(|(peer, cause)| self.give_up(directory, peer, cause, sink));
        has_moved
    }

    #[cold]
    fn give_up(&mut self, directory: &Directory, peer: Peer, cause: Error, sink: &mut dyn Sink) {
        match directory.card(peer) {
            Some(_) if self.fabric.has_met(peer) => sink.unreachable(peer, cause),
            Some(_) => _ = self.other_jobs.vanished.insert(peer, cause),
            None => {
                let survives = self.job.survives_failures();
                let detection = if survives { settings::get().host_timeout(true) } else { Duration::ZERO };
                self.suspects.push(Suspect { peer, cause, deadline: Instant::now() + GRACE + detection });
            }
        }
    }

    pub fn forget(&mut self, peer: Peer) {
        self.suspects.retain(|suspect| suspect.peer != peer);
        self.fabric.forget(peer);
    }

    /// The packets exchanged with each of some peers.
    pub fn traffic(&self, directory: &Directory, is_wanted: impl Fn(Peer) -> bool) -> Vec<Traffic> {
        let rows = self.fabric.traffic().filter(|&(peer, ..)| is_wanted(peer));
        rows.map(|(peer, sent, received)| Traffic { peer: directory.process_id(peer), sent, received }).collect()
    }

    pub fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }
}

/// Passes the fabric's events on.
struct Relay<'a> {
    job: &'static Job,
    directory: &'a Directory,
    /// `None` while closing.
    sink: Option<&'a mut dyn Sink>,
    lost: Vec<(Peer, Error)>,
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

    fn transferred(&mut self, peer: Peer, token: Token, has_succeeded: bool) {
        if let Some(sink) = &mut self.sink {
            sink.transferred(peer, token, has_succeeded);
        }
    }

    fn unreachable(&mut self, peer: Peer, cause: Error) {
        self.lost.push((peer, cause));
    }

    fn delayed(&mut self, peer: Peer, cause: Error) {
        static IS_SAID: Once = Once::new();
        let rank = self.directory.process_id(peer).rank;
        IS_SAID.call_once(|| self.job.complain(&format!("still trying to reach rank {rank}: {cause}")));
    }

    fn mishap(&mut self, error: Error) {
        static IS_SAID: Once = Once::new();
        IS_SAID.call_once(|| self.job.complain(&format!("{error}; whatever was lost is sent again")));
    }

    fn failed(&mut self, error: Error) {
        self.job.abort_alone(1, &error.to_string());
    }
}
