//! Sending: the ring into each peer, and the pool blocks that the peer still has to read.

use super::cell::{Descriptor, Stem, Stores};
use super::migratory::Migratory;
use super::pool::Pool;
use super::ring::{Body, Cell, Writer};
use super::segment::{BLOCK, Bells, Control, Place, Segment};
use super::stores::{LONG_PIECE, Writing};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::os::copy;
use crate::os::memory::Mapped;
use crate::os::processor::tuning;
use crate::pml::ids::Peer;
use crate::pml::packet::{Header, Kind};
use crate::runtime::Sleeper;
use std::collections::VecDeque;
use std::rc::Rc;
use std::slice;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

pub struct Outlet {
    pub ring: Writer<Mapped<[Cell]>>,
    pub control: Mapped<Control>,
    sleeper: Mapped<Sleeper>,
    stem: Stem,
    bells: Bells,
    seat: usize,
    /// Each block that the peer holds, and how many cells it must consume to be done with it.
    held: VecDeque<(usize, u64)>,
    quota: usize,
    pub writing: Writing,
    is_guest: bool,
}

impl Outlet {
    #[inline(always)]
    fn has_room(&mut self) -> bool {
        self.ring.has_room(&self.control.consumed)
    }

    #[inline(always)]
    fn write(&mut self, first: u64, fill: impl FnOnce(&mut Body)) {
        self.ring.write(first, fill);
        // No fence, as that would stall for a whole cache miss. A receiver that stops watching or falls asleep at
        // this very instant is covered by its sweep and by the short timeout of its first nap.
        compiler_fence(SeqCst);
        if self.control.advice.watched.load(Relaxed) == 0 {
            self.bells.ring(self.seat);
        }
        self.sleeper.wake();
    }

    #[inline(always)]
    fn describe(&mut self, header: Header, descriptor: Descriptor) {
        let (first, words) = self.stem.described(header, descriptor);
        self.write(first, |body| *body = words);
    }

    /// The blocks that the peer no longer needs.
    fn finished_blocks(&mut self) -> impl Iterator<Item = usize> {
        let consumed = self.ring.look_at(&self.control.consumed);
        let finished = self.held.partition_point(|&(_, cells)| cells <= consumed);
        self.held.drain(..finished).map(|(block, _)| block)
    }
}

pub struct Outlets {
    by_peer: Vec<Option<Box<Outlet>>>,
    pool: Pool,
    pool_base: *mut u8,
    /// The peers that may hold blocks of the pool.
    holders: Vec<Peer>,
    pub migratory: Migratory,
    home: Rc<Segment>,
}

impl Outlets {
    pub fn new(home: &Place) -> Outlets {
        Outlets {
            by_peer: Vec::new(),
            pool: Pool::new(home.rank),
            pool_base: home.segment.pool(home.rank),
            holders: Vec::new(),
            migratory: Migratory::new(home.segment.clone(), home.rank),
            home: home.segment.clone(),
        }
    }

    #[inline(always)]
    pub fn get(&self, peer: Peer) -> Option<&Outlet> {
        self.by_peer.get(peer.index())?.as_deref()
    }

    #[inline(always)]
    fn with_room(by_peer: &mut [Option<Box<Outlet>>], peer: Peer) -> Option<&mut Outlet> {
        let outlet = by_peer.get_mut(peer.index())?.as_deref_mut()?;
        outlet.has_room().then_some(outlet)
    }

    /// Sends `bytes` of a buffer's packed form, from `offset` on, and at most a [`BLOCK`]. False if there is no room
    /// now, or no ring yet.
    #[inline(always)]
    pub fn try_send(&mut self, peer: Peer, header: Header, from: &Buffer, offset: usize, bytes: usize) -> bool {
        let Some(outlet) = Self::with_room(&mut self.by_peer, peer) else { return false };
        if !outlet.stem.admits(header, bytes) {
            return self.send_described(peer, header, from, offset, bytes);
        }
        let (first, fill) = Stem::inline(
            header,
            bytes,
            #[inline(always)]
            |out| from.pack(offset, out),
        );
        outlet.write(first, fill);
        true
    }

    /// The ring has room.
    #[inline(never)]
    fn send_described(&mut self, peer: Peer, header: Header, from: &Buffer, offset: usize, bytes: usize) -> bool {
        let Some(Some(outlet)) = self.by_peer.get_mut(peer.index()) else { return false };
        // The pool's lines for a whole message are taken ahead of time, which only lines that are ours already beat.
        let may_migrate = (header.kind == Kind::Data || tuning().reader_owns_lines)
            && !outlet.is_guest
            && self.migratory.can_carry(from.bytes());
        let Some(buffer) = may_migrate.then(|| self.migratory.take(bytes)).flatten() else {
            return self.send_pooled(peer, header, from, offset, bytes);
        };
        // A long copy is fastest if both its ends lie alike in their lines, and a receiver's buffer often lies as ours.
        let skip =
            from.contiguous().filter(|_| bytes >= LONG_PIECE).map_or(0, |first| (first.addr() + offset) % copy::LINE);
        // SAFETY: we hold the buffer, which its maker has allocated, and it has room for the payload after a line.
        let out = unsafe { slice::from_raw_parts_mut(self.home.migratory(buffer).add(skip), bytes) };
        outlet.writing.write_in_cache(from, offset, out);
        outlet.describe(header, Descriptor { buffer: Some(buffer), offset: skip, bytes, stores: Stores::Cached });
        true
    }

    #[inline(always)]
    fn send_pooled(&mut self, peer: Peer, header: Header, from: &Buffer, offset: usize, bytes: usize) -> bool {
        let is_piece = header.kind == Kind::Data;
        let Some(place) = self.pool.place_for(bytes).or_else(|| self.make_room(bytes, is_piece)) else { return false };
        let Some(Some(outlet)) = self.by_peer.get_mut(peer.index()) else { return false };
        let (block, cells) = (place / BLOCK, outlet.ring.written() + 1);
        match outlet.held.back_mut() {
            Some(last) if last.0 == block => last.1 = cells,
            last => {
                if last.is_none() && !self.holders.contains(&peer) {
                    self.holders.push(peer);
                } else if outlet.held.len() >= outlet.quota {
                    outlet.finished_blocks().for_each(|block| self.pool.release(block));
                    if outlet.held.len() >= outlet.quota {
                        return false;
                    }
                }
                self.pool.hold(block);
                outlet.held.push_back((block, cells));
            }
        }
        // SAFETY: the pool has allocated this range, and no receiver reads it before the cell below is written.
        let out = unsafe { slice::from_raw_parts_mut(self.pool_base.add(place), bytes) };
        let stores = if bytes < LONG_PIECE {
            from.pack(offset, out);
            Stores::Cached
        } else {
            let stores = outlet.writing.choose(&outlet.control.advice.non_temporal_penalty);
            outlet.writing.write(stores, from, offset, out);
            stores
        };
        outlet.describe(header, Descriptor { buffer: None, offset: place, bytes, stores });
        self.pool.take(bytes);
        let may_repeat = !is_piece && stores == Stores::Cached && !self.home.board().is_crowded();
        if let Some(next) = self.pool.place_for(bytes).or_else(|| self.pool.next_block()).filter(|_| may_repeat) {
            copy::prepare_to_fill(self.pool_base.wrapping_add(next), bytes);
        }
        true
    }

    #[inline(never)]
    fn make_room(&mut self, bytes: usize, is_piece: bool) -> Option<usize> {
        if self.pool.is_short_of(bytes) && !self.pool.has_free_block() {
            self.holders.retain(|peer| {
                let Some(outlet) = &mut self.by_peer[peer.index()] else { return false };
                outlet.finished_blocks().for_each(|block| self.pool.release(block));
                !outlet.held.is_empty()
            });
        }
        self.pool.make_room(bytes, is_piece, &self.home).unwrap_or_else(|error| crate::runtime::fatal(&error));
        self.pool.place_for(bytes)
    }

    /// `seat` is ours at the receiver, and has not been used.
    pub fn open(&mut self, peer: Peer, Place { segment, rank }: &Place, seat: usize) -> Result<()> {
        let is_guest = !Rc::ptr_eq(segment, &self.home);
        let (control, cells) = segment.ring(*rank, seat)?;
        *peer.slot(&mut self.by_peer) = Some(Box::new(Outlet {
            // SAFETY: a seat has one process, which opens it once.
            ring: unsafe { Writer::new(cells) },
            control,
            sleeper: segment.board().sleeper(*rank),
            stem: Stem::default(),
            bells: segment.bells(*rank),
            seat,
            held: VecDeque::new(),
            quota: if is_guest { 3 } else { Segment::quota_among(segment.ranks()) },
            writing: Writing::default(),
            is_guest,
        }));
        Ok(())
    }

    /// Takes back all that a dead or finished peer holds.
    pub fn close(&mut self, peer: Peer) {
        if let Some(outlet) = peer.slot(&mut self.by_peer).take() {
            outlet.held.iter().for_each(|&(block, _)| self.pool.release(block));
        }
    }

    /// Asks `peer` to wake us when it makes room.
    pub fn await_room(&self, peer: Peer) {
        self.get(peer).inspect(|outlet| outlet.control.starved.store(1, Relaxed));
    }
}
