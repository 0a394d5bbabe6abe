//! Reads and writes of a peer's memory, straight to and from the program's buffers.
//!
//! Neither can be called off once it has begun, so they are only for peers that cannot die alone. Whatever the provider
//! will not take, or fails at, is the caller's to send in frames.

use super::domain::{Exposure, Place, Region};
use super::endpoint::{Endpoint, Refusal, Verb};
use super::link::{Direction, Local, Posted, State, Transfer};
use super::sys::{FI_READ, FI_REMOTE_READ, FI_REMOTE_WRITE, FI_WRITE};
use super::{Fabric, Notice, datagrams};
use crate::error::Result;
use crate::pml::ids::Peer;
use crate::pml::packet::Token;
use std::rc::Rc;

/// When so many connections in a row have ended under a transfer, no more are tried with that peer.
const MOST_FAILURES: u32 = 8;
/// Of one link in the provider's queue, so that a stuck peer leaves room for the others.
const MOST_POSTED: u32 = 32;
const LONGEST_BOUNCED: usize = 16 << 10;

impl Fabric {
    pub fn has_rdma(&self) -> bool {
        !self.options.outlives_peers && !datagrams::carry(&self.route.provider)
    }

    /// Lets go of what is pinned for no present need if that makes `pin` succeed.
    pub(super) fn with_room_to_pin<T>(&mut self, pin: impl Fn(&Endpoint<Posted>) -> Result<T>) -> Result<T> {
        pin(&self.endpoint).or_else(|_| {
            self.cache.clear();
            self.blocks.free_spare();
            pin(&self.endpoint)
        })
    }

    /// # Safety
    /// The memory is valid for `access` until the region is dropped.
    unsafe fn region(&mut self, start: *mut u8, bytes: usize, access: u32, may_cache: bool) -> Option<Rc<Region>> {
        let (purpose, domain) = ((start.addr()..start.addr() + bytes, access), self.endpoint.domain());
        let is_cached = may_cache && domain.pins() && domain.must_register(access);
        if is_cached && let Some(region) = self.cache.get(&purpose) {
            return Some(region);
        }
        // SAFETY: the caller's promise. The cache hands a region out only while its pages are the same.
        let region = self.with_room_to_pin(|endpoint| unsafe { endpoint.register(start, bytes, access) });
        let region = Rc::new(region.inspect_err(|_| self.counters.fallbacks += 1).ok()?);
        if is_cached {
            self.cache.keep(purpose, &region);
        }
        Some(region)
    }

    /// Opens a send buffer to reads, or a window to reads and writes.
    ///
    /// # Safety
    /// The memory is valid for that until the exposure is dropped.
    pub unsafe fn expose(&mut self, start: *mut u8, bytes: usize, is_window: bool) -> Option<Exposure> {
        let access = FI_REMOTE_READ | if is_window { FI_REMOTE_WRITE } else { 0 };
        // SAFETY: the caller's promise.
        let region = self.has_rdma().then(|| unsafe { self.region(start, bytes, access, !is_window) })??;
        Some(Exposure { key: region.key?, _region: region })
    }

    /// Starts to move `bytes` between here and a connected peer. False if it cannot be done this way.
    ///
    /// # Safety
    /// The memory is valid until `token` is reported done, or the peer is forgotten.
    pub unsafe fn transfer(
        &mut self, peer: Peer, direction: Direction, start: *mut u8, bytes: usize, place: Place, token: Token,
    ) -> bool {
        let link = self.links.entry(peer);
        if link.state != State::Open || link.failed_transfers >= MOST_FAILURES || bytes == 0 {
            return false;
        }
        // SAFETY: the caller's promise; the transfer drops its side as it ends.
        let Some(local) = (unsafe { self.local_side(direction, start, bytes) }) else { return false };
        let (address, key) = (self.endpoint.domain().base_of(place.start) + place.offset, place.key.get());
        let part = 0..bytes.min(self.limits.message_bytes);
        self.queue_transfer(Transfer { peer, direction, local, bytes, part, address, key, token });
        true
    }

    /// # Safety
    /// The memory is valid until the result is dropped.
    unsafe fn local_side(&mut self, direction: Direction, start: *mut u8, bytes: usize) -> Option<Local> {
        if bytes > LONGEST_BOUNCED || !self.endpoint.domain().pins() {
            let access = if direction == Direction::Read { FI_READ } else { FI_WRITE };
            // SAFETY: the caller's promise.
            return unsafe { self.region(start, bytes, access, true) }.map(Local::Registered);
        }
        let block = self.block_for(bytes).ok()?;
        if direction == Direction::Write {
            // SAFETY: the caller's promise; the block is long enough, and only we have it.
            unsafe { block.region.start.copy_from_nonoverlapping(start, bytes) };
        }
        Some(Local::Bounced(block, start))
    }

    fn queue_transfer(&mut self, transfer: Transfer) {
        let (peer, link) = (transfer.peer, self.links.entry(transfer.peer));
        link.transfers.push_back(transfer);
        link.transferring += 1;
        self.transferring += 1;
        if !self.post_transfers(peer) {
            self.list(peer);
        }
    }

    /// False if the provider wants to be asked again. What waits for room goes when another transfer ends.
    pub(super) fn post_transfers(&mut self, peer: Peer) -> bool {
        loop {
            let link = self.links.entry(peer);
            let has_room = link.transferring - (link.transfers.len() as u32) < MOST_POSTED;
            let Some((target, next)) = link.target.zip(link.transfers.pop_front_if(|_| has_room)) else { return true };
            let (other, address, key) = (target.destination, next.address + next.part.start as u64, next.key);
            let verb = match next.direction {
                Direction::Read => Verb::Read { from: other, address, key },
                Direction::Write => Verb::Write { to: other, address, key },
            };
            match self.endpoint.post(verb, Posted::Transfer(next)) {
                Ok(()) => {}
                Err(Refusal::TryAgain(Posted::Transfer(next))) => {
                    link.transfers.push_front(next);
                    return false;
                }
                Err(Refusal::Failed(Posted::Transfer(next), _)) => self.end_transfer(next, false),
                Err(_) => unreachable!("a transfer was posted"),
            }
        }
    }

    /// A part of a transfer has completed.
    pub(super) fn transfer_has_moved(&mut self, transfer: Transfer, has_succeeded: bool) {
        let (peer, done, bytes) = (transfer.peer, transfer.part.end, transfer.bytes);
        let link = self.links.entry(peer);
        if has_succeeded && done < bytes && link.is_live() {
            let part = done..bytes.min(done.saturating_add(self.limits.message_bytes));
            link.transfers.push_front(Transfer { part, ..transfer });
        } else {
            self.end_transfer(transfer, has_succeeded && done == bytes);
        }
        if !self.post_transfers(peer) {
            self.list(peer);
        }
    }

    fn end_transfer(&mut self, Transfer { peer, direction, local, bytes, token, .. }: Transfer, has_succeeded: bool) {
        let link = self.links.entry(peer);
        if let Local::Bounced(block, start) = local {
            if has_succeeded && direction == Direction::Read && link.state != State::Forgotten {
                // SAFETY: the caller of `transfer` keeps the memory until it hears of the end.
                unsafe { start.copy_from_nonoverlapping(block.region.start, bytes) };
            }
            self.blocks.give_back(block);
        }
        let is_last = link.transferring == 1;
        link.failed_transfers = if has_succeeded { 0 } else { link.failed_transfers + u32::from(is_last) };
        link.quiet *= u32::from(!link.kept.is_empty());
        link.transferring -= 1;
        self.transferring -= 1;
        *if has_succeeded { &mut self.counters.transfers } else { &mut self.counters.fallbacks } += 1;
        self.notices.push_back(Notice::Transferred(peer, token, has_succeeded));
    }
}
