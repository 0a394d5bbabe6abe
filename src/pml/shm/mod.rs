//! The shared-memory transport: packets between processes of one host, in order for each pair.
//!
//! Every queue has one writer and one reader, so a process that dies at any instant wedges nobody else.

mod chore;
mod fetching;
pub mod gaps;
mod gauge;
mod inlet;
mod outlet;
mod parcel;
mod pool;
mod ring;
mod segment;
mod single;
mod trays;
mod turns;

pub use fetching::Load;
pub use gauge::{LONG_PIECE, Reading, Route, Writing};
pub use inlet::Inlet;
pub use pool::BLOCK as MAX_PAYLOAD;
pub use trays::TRAY;

use super::Peer;
use crate::error;
use crate::error::Result;
use crate::os::memory::Ticket;
use crate::runtime::{Job, ProcessId, Sleeper};
use outlet::Outlet;
use pool::Pool;
use rustc_hash::FxHashMap;
use segment::{Porch, Segment};
use smallvec::SmallVec;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use trays::Trays;

/// The longest payload that travels in the cell itself.
const INLINE: usize = 32;
/// The second byte of a cell is the length of its inline payload, or this: its body is then a [`parcel::Parcel`].
const PARCEL: u64 = 0xff;
const LENGTH_SHIFT: u32 = 8;

/// Where a process lives: its job's segment, and its index among that job's ranks on this host.
#[derive(Clone)]
struct Place {
    segment: Rc<Segment>,
    rank: usize,
}

impl Place {
    /// `None` if the process lives in another PID namespace, where the kernel cannot be asked about it.
    fn pid(&self) -> Option<u32> {
        self.segment.board().pid(self.rank).local()
    }
}

/// What a process of another job on the same host needs in order to reach us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub segment: Ticket,
    pub ranks: u32,
    pub rank: u32,
}

pub struct Shm {
    /// By peer.
    outlets: Vec<Option<Box<Outlet>>>,
    inlets: Vec<Option<Box<Inlet>>>,
    watched: SmallVec<[Peer; inlet::WATCHED]>,
    /// Rings that were watched once.
    unwatched: VecDeque<Peer>,
    porch: Porch,
    pool: Pool,
    pool_base: *mut u8,
    trays: Rc<RefCell<Trays>>,
    /// The peers that may hold blocks of the pool.
    holders: Vec<Peer>,
    job: &'static Job,
    guests: FxHashMap<Peer, Place>,
    guest_ids: FxHashMap<ProcessId, Peer>,
    home: Place,
}

impl Shm {
    pub fn open(job: &'static Job) -> Result<Shm> {
        let rank = job.local_index();
        let segment = Rc::new(Segment::map(job.segment(), job.local_ranks().len())?);
        segment.reserve_porches()?;
        let porch = segment.porch(rank);
        Ok(Shm {
            outlets: Vec::new(),
            inlets: Vec::new(),
            watched: SmallVec::new(),
            unwatched: VecDeque::new(),
            porch,
            pool: Pool::new(rank),
            pool_base: segment.pool(rank),
            trays: Rc::new(Trays::new(segment.clone(), rank).into()),
            holders: Vec::new(),
            job,
            guests: FxHashMap::default(),
            guest_ids: FxHashMap::default(),
            home: Place { segment, rank },
        })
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

    pub fn own_sleeper(&self) -> &'static Sleeper {
        self.home.segment.sleeper(self.home.rank)
    }

    pub fn alarm(&self, peer: Peer) -> Option<Alarm> {
        self.place_of(peer).map(|Place { segment, rank }| Alarm { sleeper: segment.sleeper(rank), _segment: segment })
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
        self.job.watch(id, segment.board(), rank);
        self.guests.insert(peer, Place { segment, rank });
        self.guest_ids.insert(id, peer);
        // It may have rung while it was still a stranger.
        if let Some(guest) = self.guest_seat(id) {
            self.porch.ring_bell(self.home.segment.ranks() + guest);
        }
        Ok(())
    }

    /// The guests that have finalized.
    pub fn departed_guests(&self) -> Vec<Peer> {
        self.guests.keys().copied().filter(|&peer| self.has_closed(peer)).collect()
    }

    /// Frees the seat and the mapping of a guest that will send no more.
    pub fn dismiss(&mut self, peer: Peer, id: ProcessId) {
        self.close_outlet(peer);
        if !self.guests.contains_key(&peer) {
            return;
        }
        self.job.stop_watching(id);
        self.guests.remove(&peer);
        self.guest_ids.remove(&id);
        *slot(&mut self.inlets, peer) = None;
        self.watched.retain(|other| *other != peer);
        self.unwatched.retain(|other| *other != peer);
        if let Some(guest) = self.guest_seat(id) {
            let Place { segment, rank } = &self.home;
            segment.clear_ring(*rank, segment.ranks() + guest);
            segment.guest_book(*rank)[guest].store(0, Release);
        }
    }

    fn guest_seat(&self, id: ProcessId) -> Option<usize> {
        self.home.segment.guest_book(self.home.rank).iter().position(|seat| seat.load(Relaxed) == id.to_bits())
    }

    pub fn set_closed(&self, closed: bool) {
        self.porch.closed.store(closed.into(), Release);
    }

    pub fn has_closed(&self, peer: Peer) -> bool {
        self.place_of(peer).is_some_and(|place| place.segment.porch(place.rank).closed.load(Acquire) != 0)
    }

    /// Goes into each offer, for [`Shm::pull`] to compare.
    pub fn abandoned_offers(&self) -> u32 {
        self.porch.abandoned.load(Relaxed) as u32
    }

    /// Must be called before the memory of an offer that is still open may change.
    pub fn abandon_offer(&self) {
        self.porch.abandoned.fetch_add(1, SeqCst);
    }
}

/// Wakes one process of this host, if it is asleep in a wait.
#[derive(Clone)]
pub struct Alarm {
    sleeper: &'static Sleeper,
    _segment: Rc<Segment>,
}

impl Alarm {
    /// Whether the process has said that it is going to sleep.
    #[inline]
    pub fn is_set(&self) -> bool {
        self.sleeper.state.load(Relaxed) != Sleeper::AWAKE
    }

    #[inline]
    pub fn ring(&self) {
        self.sleeper.wake();
    }
}

fn slot<T>(table: &mut Vec<Option<T>>, peer: Peer) -> &mut Option<T> {
    if table.len() <= peer.index() {
        table.resize_with(peer.index() + 1, || None);
    }
    &mut table[peer.index()]
}
