//! Sending: the ring into each peer, and the pool blocks that the peer still has to read.

use super::gauge::{LONG_PIECE, Route, Writing};
use super::parcel::Parcel;
use super::pool::BLOCK;
use super::ring::Writer;
use super::segment::{Control, Porch, Segment};
use super::trays::{TRAY, Tray};
use super::{INLINE, LENGTH_SHIFT, PARCEL, Place, Shm, slot};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::os::copy;
use crate::pml::packet::Header;
use crate::pml::{Peer, wait};
use crate::runtime::Sleeper;
use crate::{error, pml};
use std::collections::VecDeque;
use std::rc::Rc;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::compiler_fence;

pub struct Outlet {
    pub(super) ring: Writer<'static>,
    pub control: &'static Control,
    sleeper: &'static Sleeper,
    porch: Porch,
    seat: usize,
    /// Each block that the peer holds, and how many cells it must consume to be done with it.
    held: VecDeque<(usize, u64)>,
    quota: usize,
    pub gauge: Writing,
    /// Keeps the mapping that the references above point into.
    pub(super) receiver: Place,
}

impl Outlet {
    #[inline(always)]
    fn write(&mut self, header: Header, length: u64, fill: impl FnOnce(&mut [u64; 4])) {
        let mut head = header.to_words();
        head[0] |= length << LENGTH_SHIFT;
        self.ring.write(head, fill);
        // No fence, as that would stall for a whole cache miss. A receiver that stops watching or falls asleep at
        // this very instant is covered by its sweep and by the short timeout of its first nap.
        compiler_fence(std::sync::atomic::Ordering::SeqCst);
        if self.control.advice.watched.load(Relaxed) == 0 {
            self.porch.ring_bell(self.seat);
        }
        self.sleeper.wake();
    }

    #[inline(always)]
    fn write_parcel(&mut self, header: Header, parcel: Parcel) {
        self.write(header, PARCEL, |body| *body = parcel.to_words());
    }

    /// The blocks that the peer no longer needs.
    fn finished_blocks(&mut self) -> impl Iterator<Item = usize> {
        let consumed = self.ring.consumed();
        let finished = self.held.partition_point(|&(_, cells)| cells <= consumed);
        self.held.drain(..finished).map(|(block, _)| block)
    }
}

impl Shm {
    /// Sends a packet of at most [`BLOCK`] bytes, which `fill` writes. False if there is no room now, or no ring yet.
    #[inline(always)]
    pub fn try_send(&mut self, peer: Peer, header: Header, bytes: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        if bytes > INLINE {
            return self.send_short(peer, header, bytes, fill);
        }
        let Some(Some(outlet)) = self.outlets.get_mut(peer.index()) else { return false };
        if !outlet.ring.has_room() {
            return false;
        }
        outlet.write(
            header,
            bytes as u64,
            #[inline(always)]
            |body| fill(&mut bytemuck::bytes_of_mut(body)[..bytes]),
        );
        true
    }

    /// [`Shm::try_send`] for `bytes` of a buffer's packed form, from `offset` on.
    #[inline(always)]
    pub fn try_send_from(&mut self, peer: Peer, header: Header, from: &Buffer, offset: usize, bytes: usize) -> bool {
        if bytes >= LONG_PIECE {
            return self.send_long(peer, header, from, offset, bytes);
        }
        self.try_send(
            peer,
            header,
            bytes,
            #[inline(always)]
            |out| from.pack(offset, out),
        )
    }

    #[inline(never)]
    fn send_long(&mut self, peer: Peer, header: Header, from: &Buffer, offset: usize, bytes: usize) -> bool {
        if self.trays.borrow().can_carry(from.bytes())
            && let Some((outlet, tray, start)) = self.tray_for(peer, header, bytes)
        {
            // A copy is fastest if both its ends lie alike in their lines, and a receiver's buffer often lies as ours does.
            let skip = from.contiguous().map_or(0, |first| (first.addr() + offset) % copy::LINE);
            // SAFETY: we hold the tray, which its maker has allocated, and it has room for the payload after a line.
            outlet.gauge.write_in_cache(from, offset, unsafe { slice::from_raw_parts_mut(start.add(skip), bytes) });
            outlet.write_parcel(header, Parcel { tray: Some(tray), offset: skip, bytes, route: Route::Cached });
            return true;
        }
        self.send_pooled(peer, header, bytes, |outlet, out| {
            let route = outlet.gauge.choose(&outlet.control.advice.bypass_penalty);
            outlet.gauge.write(route, from, offset, out);
            route
        })
    }

    #[inline(never)]
    fn send_short(&mut self, peer: Peer, header: Header, bytes: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let Some((outlet, tray, start)) = self.tray_for(peer, header, bytes) else {
            return self.send_pooled(peer, header, bytes, |_, out| {
                fill(out);
                Route::Cached
            });
        };
        // SAFETY: we hold the tray, which its maker has allocated, and it has room for the payload.
        fill(unsafe { slice::from_raw_parts_mut(start, bytes) });
        outlet.write_parcel(header, Parcel { tray: Some(tray), offset: 0, bytes, route: Route::Cached });
        true
    }

    /// Takes a tray, which must then be sent. The ring has room for that.
    #[inline(always)]
    fn tray_for(&mut self, peer: Peer, header: Header, bytes: usize) -> Option<(&mut Outlet, Tray, *mut u8)> {
        let outlet = self.outlets.get_mut(peer.index())?.as_deref_mut()?;
        // The pool's lines for a whole message are taken ahead of time, which only lines that are ours already beat.
        let suits = (header.kind.is_piece() || copy::reader_owns_lines())
            && Rc::ptr_eq(&outlet.receiver.segment, &self.home.segment)
            && outlet.ring.has_room();
        let tray = suits.then(|| self.trays.borrow_mut().take(bytes))??;
        Some((outlet, tray, self.home.segment.tray(tray)))
    }

    /// The longest piece of a message that need not go through the pool, if there is a tray for it.
    pub fn longest_on_tray(&self, peer: Peer, message: usize) -> Option<usize> {
        let trays = self.trays.borrow();
        (trays.has_one_for(TRAY) && self.has_outlet(peer) && trays.can_carry(message)).then_some(TRAY)
    }

    #[inline(always)]
    fn send_pooled(
        &mut self, peer: Peer, header: Header, bytes: usize, fill: impl FnOnce(&mut Outlet, &mut [u8]) -> Route,
    ) -> bool {
        let is_bulk = header.kind.is_piece();
        let Some(offset) = self.pool.place_for(bytes).or_else(|| self.make_room(bytes, is_bulk)) else { return false };
        let Some(Some(outlet)) = self.outlets.get_mut(peer.index()) else { return false };
        if !outlet.ring.has_room() {
            return false;
        }
        let (block, cells) = (offset / BLOCK, outlet.ring.written() + 1);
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
        let route = fill(outlet, unsafe { slice::from_raw_parts_mut(self.pool_base.add(offset), bytes) });
        outlet.write_parcel(header, Parcel { tray: None, offset, bytes, route });
        self.pool.take(bytes);
        let may_repeat = !is_bulk && route == Route::Cached && wait::has_own_core();
        if let Some(next) = self.pool.place_for(bytes).or_else(|| self.pool.next_block()).filter(|_| may_repeat) {
            copy::prepare_to_fill(self.pool_base.wrapping_add(next), bytes);
        }
        true
    }

    #[inline(never)]
    fn make_room(&mut self, bytes: usize, is_bulk: bool) -> Option<usize> {
        if self.pool.is_short_of(bytes) && !self.pool.has_free_block() {
            self.holders.retain(|peer| {
                let Some(outlet) = &mut self.outlets[peer.index()] else { return false };
                outlet.finished_blocks().for_each(|block| self.pool.release(block));
                !outlet.held.is_empty()
            });
        }
        self.pool.make_room(bytes, is_bulk, &self.home.segment).unwrap_or_else(|error| pml::engine::fatal(&error));
        self.pool.place_for(bytes)
    }

    #[inline]
    pub fn has_outlet(&self, peer: Peer) -> bool {
        matches!(self.outlets.get(peer.index()), Some(Some(_)))
    }

    pub fn open_outlet(&mut self, peer: Peer) -> Result<()> {
        let place = self.place_of(peer).ok_or_else(|| error!(ProcFailed, "the process has ended"))?;
        let Place { segment, rank } = &place;
        let (seat, quota) = if self.guests.contains_key(&peer) {
            let claim =
                |seat: &super::AtomicU64| seat.compare_exchange(0, self.job.id().to_bits(), Acquire, Relaxed).is_ok();
            let seat = segment.guest_book(*rank).iter().position(claim);
            (segment.ranks() + seat.ok_or_else(|| error!(Other, "too many processes are connected to the peer"))?, 3)
        } else {
            (self.home.rank, Segment::quota_among(segment.ranks()))
        };
        let (control, cells) = segment.ring(*rank, seat)?;
        *slot(&mut self.outlets, peer) = Some(Box::new(Outlet {
            ring: Writer::new(cells, &control.consumed),
            control,
            sleeper: segment.sleeper(*rank),
            porch: segment.porch(*rank),
            seat,
            held: VecDeque::new(),
            quota,
            gauge: Writing::default(),
            receiver: place,
        }));
        Ok(())
    }

    /// Takes back all that a dead or finished peer holds.
    pub fn close_outlet(&mut self, peer: Peer) {
        if let Some(outlet) = slot(&mut self.outlets, peer).take() {
            outlet.held.iter().for_each(|&(block, _)| self.pool.release(block));
        }
    }

    /// Asks `peer` to wake us when it makes room.
    pub fn await_room(&self, peer: Peer) {
        if let Some(Some(outlet)) = self.outlets.get(peer.index()) {
            outlet.control.starved.store(1, Relaxed);
        }
    }
}
