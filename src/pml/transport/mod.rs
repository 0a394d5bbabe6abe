//! The transports of one lane, and which of them leads to each peer. They carry packets, and know nothing of matching.

pub mod directory;
pub mod fabric;
mod remote;
pub mod shm;

pub use fabric::Sleep;

use crate::datatype::Buffer;
use crate::ensure;
use crate::error::Result;
use crate::pml::ids::{Peer, RequestId};
use crate::pml::packet::{Header, Reach, Sink};
use crate::runtime::Job;
use crate::runtime::protocol::Traffic;
use crate::runtime::settings::{self, Transport};
use directory::{Card, Directory};
use remote::Remote;
use rustc_hash::FxHashSet;
use shm::Shm;

/// A process's packets to itself take none of these: its lane delivers them.
pub struct Transports {
    pub shm: Shm,
    /// Opened on lane 0, when a peer is off this host.
    remote: Option<Box<Remote>>,
    /// Only lane 0 knows of other jobs.
    pub directory: Directory,
    job: &'static Job,
    /// The setting that sends everything through the fabric.
    fabric_only: bool,
    dead: FxHashSet<Peer>,
}

impl Transports {
    pub fn open(job: &'static Job, lane: usize) -> Result<Transports> {
        let fabric_only = settings::get().transport == Transport::Fabric;
        let shm = Shm::open(job, lane)?;
        let needs_fabric = job.local_ranks().len() < job.size() as usize || (fabric_only && job.size() > 1);
        let remote = (needs_fabric && lane == 0).then(|| Remote::open_for_job(job)).transpose()?;
        Ok(Transports { shm, remote, directory: Directory::new(job), job, fabric_only, dead: FxHashSet::default() })
    }

    pub fn close(&mut self) {
        if let Some(remote) = self.remote.take() {
            remote.close(&self.directory);
        }
        self.shm.set_closed(true);
    }

    #[inline(always)]
    pub fn has_fabric(&self) -> bool {
        self.remote.is_some()
    }

    pub fn shares_memory(&self, peer: Peer) -> bool {
        self.shm.has_outlet(peer) || peer.0 == self.job.id().rank || (!self.fabric_only && self.shm.reaches(peer))
    }

    /// Whether the fabric is the way to `peer`.
    pub fn is_remote(&self, peer: Peer) -> bool {
        self.has_fabric() && !self.shares_memory(peer)
    }

    /// The longest payload of one packet to `peer`.
    pub fn max_payload(&self, peer: Peer) -> usize {
        self.remote.as_ref().filter(|_| self.is_remote(peer)).map_or(shm::MAX_PAYLOAD, |remote| remote.max_payload())
    }

    /// Sends `bytes` of a buffer's packed form, from `offset` on. False if there is no room now. An error means that
    /// `peer` cannot be reached.
    pub fn try_send(&mut self, peer: Peer, header: Header, from: &Buffer, offset: usize, bytes: usize) -> Result<bool> {
        if !self.shm.has_outlet(peer) {
            let is_remote = self.is_remote(peer);
            match &mut self.remote {
                Some(remote) if is_remote => {
                    return Ok(remote.try_send(&self.directory, peer, header, bytes, |out| from.pack(offset, out)));
                }
                _ => self.shm.open_outlet(peer)?,
            }
        }
        Ok(self.shm.try_send(peer, header, from, offset, bytes))
    }

    /// Lends the contiguous buffer of a receive to the fabric. Returns the key that the sender needs.
    ///
    /// # Safety
    /// The buffer stays valid until the sink hears that the request is done, or the peer is buried.
    pub unsafe fn expect_direct(&mut self, peer: Peer, to: &Buffer, bytes: usize, receive: RequestId) -> Option<u64> {
        let (remote, start) = (self.remote.as_mut()?, to.contiguous().filter(|_| bytes <= to.bytes())?);
        // SAFETY: the caller's promise.
        Some(unsafe { remote.expect_bulk(peer, start, bytes, receive) })
    }

    /// The sender's side of [`Transports::expect_direct`]. `None` if the fabric cannot take the buffer.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn send_direct(
        &mut self, peer: Peer, from: &Buffer, bytes: usize, key: u64, send: RequestId,
    ) -> Option<()> {
        let (remote, start) = (self.remote.as_mut()?, from.contiguous().filter(|_| bytes <= from.bytes())?);
        // SAFETY: the caller's promise.
        unsafe { remote.send_bulk(peer, start, bytes, key, send) };
        Some(())
    }

    /// True if anything happened.
    #[inline(always)]
    pub fn poll(&mut self, reach: Reach, sink: &mut impl Sink) -> bool {
        self.shm.poll(reach, sink) | self.remote.as_mut().is_some_and(|remote| remote.poll(&self.directory, sink))
    }

    /// Spins until a packet may have come, for at most so many `looks`. Only a poll can tell that of the fabric.
    #[inline(always)]
    pub fn await_packet(&self, looks: u32) {
        if !self.has_fabric() {
            self.shm.await_packet(looks);
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.remote.as_ref().is_none_or(|remote| remote.is_flushed())
    }

    /// `None` without a fabric.
    pub fn prepare_fabric_for_sleep(&mut self) -> Option<Sleep> {
        self.remote.as_mut().map(|remote| remote.prepare_sleep())
    }

    #[inline]
    pub fn is_dead(&self, peer: Peer) -> bool {
        !self.dead.is_empty() && self.dead.contains(&peer)
    }

    /// Delivers what a dead process on this host has sent, which is whole, and takes back all that it holds.
    pub fn bury(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.shm.drain(peer, sink);
        self.shm.dismiss(peer, self.directory.process_id(peer));
        self.remote.iter_mut().for_each(|remote| remote.forget(peer));
        self.dead.insert(peer);
    }

    /// This process's business card. Processes of other hosts need one `with_fabric`, which opens a network port.
    pub fn card(&mut self, with_fabric: bool) -> Result<Card> {
        if (with_fabric || self.fabric_only) && self.remote.is_none() {
            self.remote = Some(Remote::open(self.job)?);
        }
        let fabric = self.remote.as_ref().map(|remote| remote.address()).unwrap_or_default();
        Ok(Card { id: self.job.id(), host: self.job.host_identity(), memory: self.shm.address()?, fabric })
    }

    /// Makes a peer of the card's process. Adopting one again only updates its fabric address.
    pub fn adopt(&mut self, card: Card, sink: &mut impl Sink) -> Result<Peer> {
        if let Some(peer) = self.directory.peer_of(card.id) {
            self.directory.update(peer, card.fabric);
            return Ok(peer);
        }
        ensure!(card.id.job != self.job.id().job, Other, "this job has no rank {}", card.id.rank);
        // This keeps a program that spawns again and again from running out of seats and memory.
        let departed = self.shm.departed_guests();
        self.poll(Reach::Ring, sink);
        for peer in departed {
            self.shm.drain(peer, sink);
            self.shm.dismiss(peer, self.directory.process_id(peer));
        }
        let (id, memory, is_here) = (card.id, card.memory, card.host == self.job.host_identity());
        let peer = self.directory.add(card);
        if is_here && let Err(error) = self.shm.admit(peer, id, memory) {
            sink.unreachable(peer, error);
        }
        Ok(peer)
    }

    /// False if `peer` is on another host, and one of us has not opened the fabric or shown its address.
    pub fn is_reachable(&self, peer: Peer) -> bool {
        self.directory.card(peer).is_none_or(|card| {
            let is_near = card.host == self.job.host_identity() && !self.fabric_only;
            is_near || (self.has_fabric() && !card.fabric.is_empty())
        })
    }

    /// Whether a rank is about to be reported as out of reach.
    pub fn has_suspects(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.has_suspects())
    }

    /// Only a send shows that a whole job on other hosts is gone. Slow waits call this as often as they like, and
    /// `awaited` gives the peers of their requests.
    pub fn probe_other_jobs(&mut self, awaited: impl FnOnce() -> FxHashSet<Peer>) {
        if self.remote.as_mut().is_some_and(|remote| remote.is_probe_due()) {
            let far = self.directory.adopted_peers().filter(|&peer| !self.shares_memory(peer));
            let (dead, living): (Vec<Peer>, Vec<Peer>) = far.partition(|&peer| self.is_dead(peer));
            if let Some(remote) = self.remote.as_mut().filter(|_| !living.is_empty()) {
                remote.probe(&self.directory, &living, &dead, &awaited());
            }
        }
    }

    /// The packets exchanged over the fabric, and a row for each living process of another job.
    pub fn traffic(&self) -> Vec<Traffic> {
        let directory = &self.directory;
        let mut traffic = self.remote.as_ref().map(|remote| remote.traffic(directory)).unwrap_or_default();
        let living = |&peer: &Peer| !self.shm.has_closed(peer) && !self.is_dead(peer);
        for peer in directory.adopted_peers().filter(living).map(|peer| directory.process_id(peer)) {
            if !traffic.iter().any(|row| row.peer == peer) {
                traffic.push(Traffic { peer, sent: 0, received: 0 });
            }
        }
        traffic
    }

    /// All zeros while the fabric is not open.
    pub fn fabric_counters(&self) -> fabric::Counters {
        self.remote.as_ref().map(|remote| remote.counters()).unwrap_or_default()
    }
}
