//! The transports of one lane, and which of them leads to each peer. They carry packets, and know nothing of matching.

pub mod directory;
pub mod fabric;
mod opening;
mod other_jobs;
mod remote;
pub mod shm;

pub use fabric::Sleep;

use crate::datatype::Buffer;
use crate::ensure;
use crate::error::Result;
use crate::pml::ids::Peer;
use crate::pml::members::Members;
use crate::pml::packet::{Header, PollDepth, Sink, Token};
use crate::runtime::Job;
use crate::runtime::protocol::Traffic;
use crate::runtime::settings::{self, Transport};
use directory::{Card, Directory};
use fabric::{Direction, Exposure, Place, Route};
use other_jobs::Interest;
use remote::Remote;
use rustc_hash::FxHashSet;
use shm::Shm;
use std::rc::Rc;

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
        let remote = (needs_fabric && lane == 0)
            .then(|| opening::for_job(job).map(|fabric| Remote::new(job, fabric)))
            .transpose()?;
        Ok(Transports { shm, remote, directory: Directory::new(job), job, fabric_only, dead: FxHashSet::default() })
    }

    /// Gives the traffic with those peers that may have yet to receive some of it.
    pub fn close(&mut self) -> Vec<Traffic> {
        let unconfirmed = self.remote.take().map(|remote| remote.close(&self.directory));
        self.shm.set_closed(true);
        unconfirmed.unwrap_or_default()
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

    /// Only a rank of this job cannot die alone, and so leave a buffer with the provider.
    pub fn has_rdma_to(&self, peer: Peer) -> bool {
        self.is_remote(peer) && self.directory.card(peer).is_none()
    }

    /// Opens a send buffer to reads by `peer`, or a window to reads and writes.
    ///
    /// # Safety
    /// The memory is valid for that until the exposure is dropped.
    pub unsafe fn expose(&mut self, peer: Peer, start: *mut u8, bytes: usize, is_window: bool) -> Option<Exposure> {
        let has_rdma = self.has_rdma_to(peer);
        // SAFETY: the caller's promise.
        unsafe { self.remote.as_mut().filter(|_| has_rdma)?.fabric.expose(start, bytes, is_window) }
    }

    /// Begins to read or write what `peer` has exposed. False if it cannot.
    ///
    /// # Safety
    /// The memory is valid until the sink hears of `token`, or the peer is buried.
    pub unsafe fn transfer(
        &mut self, peer: Peer, direction: Direction, start: *mut u8, bytes: usize, place: Place, token: Token,
    ) -> bool {
        let has_rdma = self.has_rdma_to(peer);
        self.remote.as_mut().filter(|_| has_rdma).is_some_and(|remote| {
            remote.connect(&self.directory, peer);
            // SAFETY: the caller's promise.
            unsafe { remote.fabric.transfer(peer, direction, start, bytes, place, token) }
        })
    }

    pub fn route(&self) -> Option<&Route> {
        self.remote.as_ref().map(|remote| remote.fabric.route())
    }

    /// True if anything happened.
    #[inline(always)]
    pub fn poll(&mut self, depth: PollDepth, sink: &mut impl Sink) -> bool {
        self.shm.poll(depth, sink) | self.remote.as_mut().is_some_and(|remote| remote.poll(&self.directory, sink))
    }

    /// Spins until a packet may have come, for at most so many `looks`. Only a poll can tell that of the fabric.
    #[inline(always)]
    pub fn await_packet(&self, looks: u32) {
        if !self.has_fabric() {
            self.shm.await_packet(looks);
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.remote.as_ref().is_none_or(|remote| remote.fabric.is_flushed())
    }

    /// `None` without a fabric.
    pub fn prepare_fabric_for_sleep(&mut self) -> Option<Sleep> {
        self.remote.as_mut().map(|remote| remote.fabric.prepare_sleep())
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
            self.remote = Some(Remote::new(self.job, opening::for_other_jobs(self.job)?));
        }
        let fabric = self.remote.as_ref().map(|remote| remote.fabric.address().to_vec()).unwrap_or_default();
        let (id, launch, host) = (self.job.id(), self.job.launch(), self.job.host_identity());
        Ok(Card { id, launch, host, memory: self.shm.address()?, fabric })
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
        self.poll(PollDepth::Ring, sink);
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

    /// Whether a transfer is under way, or a rank is about to be reported as out of reach.
    pub fn awaits_network(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.has_suspects() || remote.fabric.is_transferring())
    }

    /// True once in a while, if there are other jobs.
    pub fn is_probe_due(&mut self) -> bool {
        !self.directory.is_alone() && self.remote.as_mut().is_some_and(|remote| remote.other_jobs.is_probe_due())
    }

    /// Only a send shows that a whole job on other hosts is gone. Requests wait for the `named` peers, and for any
    /// one of each `wild` group.
    pub fn probe_other_jobs(&mut self, named: &FxHashSet<Peer>, wild: &[Rc<Members>], sink: &mut impl Sink) {
        let far: Vec<Peer> = self.directory.adopted_peers().filter(|&peer| !self.shares_memory(peer)).collect();
        if let Some(remote) = &mut self.remote {
            let interest = Interest { far: &far, dead: &self.dead, named, wild };
            let lost = remote.other_jobs.probe(self.job, &mut remote.fabric, &self.directory, interest);
            lost.into_iter().for_each(|(peer, cause)| sink.unreachable(peer, cause));
        }
    }

    /// The packets exchanged over the fabric, and a row for each living process of another job.
    pub fn traffic(&self) -> Vec<Traffic> {
        let directory = &self.directory;
        let mut traffic = self.remote.as_ref().map(|remote| remote.traffic(directory, |_| true)).unwrap_or_default();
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
        self.remote.as_ref().map(|remote| remote.fabric.counters()).unwrap_or_default()
    }
}
