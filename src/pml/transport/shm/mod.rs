//! The shared-memory transport of one lane: packets between processes of one host, in order for each pair.
//!
//! Every queue has one writer and one reader, so a process that dies at any instant wedges nobody else.

mod cell;
mod gaps;
mod inlet;
mod migratory;
mod outlet;
mod pool;
mod ring;
mod segment;
mod single_copy;
mod stores;
mod turns;
mod validity;

pub use cell::Stores;
pub use segment::{BLOCK as MAX_PAYLOAD, MIGRATORY};
pub use stores::{LONG_PIECE, Reading, Writing, unpack_long};
pub use validity::before_reuse;

use crate::datatype::Buffer;
use crate::error;
use crate::error::Result;
use crate::os::copy;
use crate::os::memory::{Mapped, Ticket};
use crate::pml::ids::Peer;
use crate::pml::packet::{Header, PollDepth, Rts, Sink};
use crate::pml::tuner::Cost;
use crate::runtime::{Job, ProcessId, Sleeper};
use inlet::Inlets;
use outlet::Outlets;
use rustc_hash::FxHashMap;
use segment::{Flags, Place, Segment};
use single_copy::Role;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use validity::Validity;

/// What a process of another job on the same host needs in order to reach us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub segment: Ticket,
    pub ranks: u32,
    pub rank: u32,
}

pub struct Shm {
    outlets: Outlets,
    inlets: Inlets,
    flags: Mapped<Flags>,
    job: &'static Job,
    /// The processes of other jobs.
    guests: FxHashMap<Peer, Place>,
    guest_ids: FxHashMap<ProcessId, Peer>,
    home: Place,
}

/// The address space that each lane of `job` takes.
pub fn bytes_per_lane(job: &Job) -> usize {
    Segment::bytes(job.local_ranks().len())
}

impl Shm {
    pub fn open(job: &'static Job, lane: usize) -> Result<Shm> {
        let segment = Rc::new(Segment::map(job.segment(), job.local_ranks().len(), lane, Some(job.board()))?);
        segment.reserve_flags()?;
        let home = Place { segment, rank: job.local_index() };
        Ok(Shm {
            outlets: Outlets::new(&home),
            inlets: Inlets::new(home.segment.bells(home.rank)),
            flags: home.segment.flags(home.rank),
            job,
            guests: FxHashMap::default(),
            guest_ids: FxHashMap::default(),
            home,
        })
    }

    /// See [`Outlets::try_send`].
    #[inline(always)]
    pub fn try_send(&mut self, peer: Peer, header: Header, from: &Buffer, offset: usize, bytes: usize) -> bool {
        self.outlets.try_send(peer, header, from, offset, bytes)
    }

    /// Delivers packets that have arrived. True if there were any.
    #[inline(always)]
    pub fn poll(&mut self, depth: PollDepth, sink: &mut impl Sink) -> bool {
        let any = self.inlets.poll(depth, &mut self.outlets, sink);
        any | (self.inlets.bells.summary().load(Relaxed) != 0 && self.answer_bells(sink))
    }

    #[inline(always)]
    pub fn await_packet(&self, looks: u32) {
        for _ in 0..looks {
            if self.inlets.has_news() {
                return;
            }
            std::hint::spin_loop();
        }
    }

    /// Delivers all that `peer` had sent when this was called.
    pub fn drain(&mut self, peer: Peer, sink: &mut impl Sink) -> bool {
        self.inlets.drain(peer, &mut self.outlets, sink)
    }

    /// See [`Inlets::deliver_piece`].
    pub fn deliver_piece(&mut self, peer: Peer, sink: &mut impl Sink) {
        self.inlets.deliver_piece(peer, &mut self.outlets, sink);
    }

    #[inline(never)]
    fn answer_bells(&mut self, sink: &mut impl Sink) -> bool {
        let mut any = false;
        for seat in self.inlets.take_rung() {
            let Some(peer) = self.open_inlet(seat) else { continue };
            any |= self.drain(peer, sink);
            self.inlets.consider_watching(peer);
        }
        any
    }

    /// The peer in `seat`, with its ring ready for reading. `None` for a guest that we have not adopted yet.
    fn open_inlet(&mut self, seat: usize) -> Option<Peer> {
        let Place { segment, rank } = &self.home;
        let peer = match seat.checked_sub(segment.ranks()) {
            None => Peer(self.job.local_ranks()[seat]),
            Some(guest) => *self.guest_ids.get(&ProcessId::from_bits(segment.guests(*rank)[guest].load(Relaxed)))?,
        };
        if self.inlets.get(peer).is_none() {
            let sender = self.place_of(peer)?;
            self.inlets.open(peer, sender, &self.home, seat).unwrap_or_else(|error| crate::runtime::fatal(&error));
        }
        Some(peer)
    }

    #[inline(always)]
    pub fn has_outlet(&self, peer: Peer) -> bool {
        self.outlets.get(peer).is_some()
    }

    pub fn open_outlet(&mut self, peer: Peer) -> Result<()> {
        let place = self.place_of(peer).ok_or_else(|| error!(ProcFailed, "the process has ended"))?;
        if !self.guests.contains_key(&peer) {
            return self.outlets.open(peer, &place, self.home.rank);
        }
        let claim = |seat: &AtomicU64| seat.compare_exchange(0, self.job.id().to_bits(), Acquire, Relaxed).is_ok();
        let seat = place.segment.guests(place.rank).iter().position(claim);
        let seat = seat.ok_or_else(|| error!(Other, "too many processes are connected to the peer"))?;
        self.outlets.open(peer, &place, place.segment.ranks() + seat)
    }

    /// The length of the pieces of a message of `bytes`, if they need not go through the pool.
    pub fn migratory_piece(&self, peer: Peer, bytes: usize) -> Option<usize> {
        let buffers = &self.outlets.migratory;
        (buffers.has_one_for(MIGRATORY) && self.has_outlet(peer) && buffers.can_carry(bytes))
            .then(|| copy::even_piece(bytes, MIGRATORY))
    }

    /// For a rank that is going to sleep with something to send to `peers`. False if it has a packet to read first.
    pub fn prepare_sleep(&self, peers: impl Iterator<Item = Peer>) -> bool {
        peers.for_each(|peer| self.outlets.await_room(peer));
        !self.inlets.has_missed_packet()
    }

    /// Whether the kernel may be willing to copy from the memory of `peer`.
    pub fn can_get(&mut self, peer: Peer) -> bool {
        self.inlets.get(peer).is_some_and(|inlet| inlet.single_copy.is_allowed())
    }

    /// See [`single_copy::SingleCopy::stop_timing`].
    pub fn stop_timing(&mut self, peer: Peer) {
        if let Some(inlet) = self.inlets.get(peer) {
            inlet.single_copy.stop_timing();
        }
    }

    /// Whether a get has lately been faster than the pipeline, for a message like this. What follows is then timed.
    pub fn is_get_faster(&mut self, peer: Peer, bytes: usize) -> bool {
        let (back, is_crowded) = (self.outlets.get(peer), self.is_crowded());
        let writing = back.map(|outlet| outlet.writing.recent.0);
        // A rank that exchanges pays for its own pieces too, and one that shares its core for the sender's turns.
        let pipeline = |Cost(reading)| {
            if is_crowded { 3 * reading } else { reading + writing.filter(|&it| it > 0).unwrap_or(reading) }
        };
        self.inlets.get(peer).is_some_and(|inlet| {
            let role = match back {
                Some(_) if self.home.rank < inlet.sender.rank => Role::Leader(&inlet.control.advice.single_copy),
                Some(back) if self.home.rank > inlet.sender.rank => Role::Follower(&back.control.advice.single_copy),
                _ => Role::Alone,
            };
            inlet.single_copy.is_faster(bytes, role, pipeline)
        })
    }

    /// See [`single_copy::SingleCopy::get`].
    pub fn get(&mut self, peer: Peer, rts: Rts, to: &Buffer, bytes: usize) -> bool {
        let inlet = self.inlets.get(peer).filter(|inlet| inlet.single_copy.is_allowed());
        inlet.is_some_and(|inlet| inlet.single_copy.get(&inlet.sender, rts, to, bytes))
    }

    /// Of this rank's own buffers, for those who get from them.
    pub fn validity(&self) -> &Validity {
        &self.flags.validity
    }

    /// Whether the host has more ranks than processors for them.
    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.home.segment.board().is_crowded()
    }

    /// Whether `peer` is on this host, and its memory is mapped here.
    pub fn reaches(&self, peer: Peer) -> bool {
        self.job.local_ranks().binary_search(&peer.0).is_ok() || self.guests.contains_key(&peer)
    }

    fn place_of(&self, peer: Peer) -> Option<Place> {
        match self.job.local_ranks().binary_search(&peer.0) {
            Ok(rank) => Some(Place { segment: self.home.segment.clone(), rank }),
            Err(_) => self.guests.get(&peer).cloned(),
        }
    }

    pub fn sleeper(&self, peer: Peer) -> Option<Mapped<Sleeper>> {
        self.place_of(peer).map(|Place { segment, rank }| segment.board().sleeper(rank))
    }

    pub fn processors_of(&self, peer: Peer) -> Option<crate::os::cpu::Place> {
        self.place_of(peer).and_then(|Place { segment, rank }| segment.board().place(rank))
    }

    pub fn address(&self) -> Result<Address> {
        let segment = Ticket::of(self.job.segment()).map_err(|cause| error!(Other, "cannot share memory: {cause}"))?;
        Ok(Address { segment, ranks: self.home.segment.ranks() as u32, rank: self.home.rank as u32 })
    }

    /// Lets a process of another job on this host send and receive.
    pub fn admit(&mut self, peer: Peer, id: ProcessId, address: Address) -> Result<()> {
        let (ranks, rank) = (address.ranks as usize, address.rank as usize);
        let colleague =
            self.guest_ids.iter().find(|(other, _)| other.job == id.job).map(|(_, peer)| &self.guests[peer]);
        let segment = match colleague {
            Some(place) => place.segment.clone(),
            None => {
                let unreadable =
                    |cause| error!(Other, "cannot open the memory of process {}: {cause}", address.segment.pid());
                Rc::new(Segment::map_existing(&address.segment.open().map_err(unreadable)?, ranks)?)
            }
        };
        crate::ensure!(rank < segment.ranks(), Other, "a process claims to be number {rank} of {ranks} on its host");
        self.job.watch(id, segment.board().clone(), rank);
        self.guests.insert(peer, Place { segment, rank });
        self.guest_ids.insert(id, peer);
        // It may have rung while it was still a stranger.
        if let Some(guest) = self.guest_seat(id) {
            self.inlets.bells.ring(self.home.segment.ranks() + guest);
        }
        Ok(())
    }

    /// The guests that have finalized.
    pub fn departed_guests(&self) -> Vec<Peer> {
        self.guests.keys().copied().filter(|&peer| self.has_closed(peer)).collect()
    }

    /// Takes back what a process holds that will neither send nor receive again, and a guest's seat and mapping.
    pub fn dismiss(&mut self, peer: Peer, id: ProcessId) {
        self.outlets.close(peer);
        if self.guests.remove(&peer).is_none() {
            return;
        }
        self.job.stop_watching(id);
        self.guest_ids.remove(&id);
        self.inlets.close(peer);
        if let Some(guest) = self.guest_seat(id) {
            let Place { segment, rank } = &self.home;
            segment.clear_ring(*rank, segment.ranks() + guest);
            segment.guests(*rank)[guest].store(0, Release);
        }
    }

    fn guest_seat(&self, id: ProcessId) -> Option<usize> {
        self.home.segment.guests(self.home.rank).iter().position(|seat| seat.load(Relaxed) == id.to_bits())
    }

    pub fn set_closed(&self, closed: bool) {
        self.flags.closed.store(closed.into(), Release);
    }

    pub fn has_closed(&self, peer: Peer) -> bool {
        self.place_of(peer).is_some_and(|place| place.segment.flags(place.rank).closed.load(Acquire) != 0)
    }
}
