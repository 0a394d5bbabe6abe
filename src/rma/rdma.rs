//! Puts and gets that the fabric carries out, between contiguous memory on two hosts. What it fails at goes by messages.
//!
//! Accumulates never come here. A provider's atomic that meets a reset may or may not have happened, and `ofi_rxm` and
//! `efa` do theirs in the target's software anyway.

use super::memory::Action;
use super::operations::PIECE_BYTES;
use super::window::{Path, Target, Window};
use crate::datatype::Buffer;
use crate::os::lock::Guarded;
use crate::os::process_memory::Extent;
use crate::pml::fabric::{Direction, Place};
use crate::pml::{self, Key, Peer, Rank};
use slab::Slab;
use std::cell::RefCell;

/// Through the kernel, shorter operations gain more from sharing a packet than from saving the copies.
const SHORTEST_WITHOUT_CARD: usize = 16 << 10;

/// How to reach a target's memory through the fabric.
#[derive(Clone, Copy)]
pub struct RemoteMemory {
    pub start: u64,
    pub key: Key,
    /// Of an operation that is to go this way.
    pub shortest: usize,
}

impl RemoteMemory {
    pub fn shortest() -> usize {
        if pml::fabric_route().is_some_and(|route| route.is_card) { 1 } else { SHORTEST_WITHOUT_CARD }
    }
}

struct Transfer {
    window: u64,
    target: Rank,
    action: Action,
    origin: Buffer,
    extent: Extent,
}

static UNDER_WAY: Guarded<RefCell<Slab<Transfer>>> = Guarded::new(RefCell::new(Slab::new()));

impl Window {
    /// Begins a put or a get of the first bytes of `origin`. False if it must go by messages.
    pub(super) fn begin_transfer(&self, target: &Target, action: Action, origin: &Buffer, extent: Extent) -> bool {
        let bytes = extent.length as usize;
        let direction = match action {
            Action::Read => Direction::Read,
            Action::Write => Direction::Write,
            _ => return false,
        };
        let remote = target.remote.get().filter(|remote| bytes >= remote.shortest);
        let (Some(RemoteMemory { start, key, .. }), Some(here)) = (remote, origin.contiguous()) else { return false };
        let (id, place) = (UNDER_WAY.borrow().vacant_key() as u64, Place { start, offset: extent.start, key });
        // SAFETY: the user keeps the buffer until the operation is complete here, which waits for the report.
        let has_begun = unsafe { pml::begin_transfer(target.peer, direction, here, bytes, place, id) };
        if has_begun {
            let transfer = Transfer { window: self.id, target: target.rank, action, origin: origin.clone(), extent };
            UNDER_WAY.borrow_mut().insert(transfer);
            target.link.transfers.update(|count| count + 1);
        }
        has_begun
    }
}

impl Target {
    /// Even after a revocation, the fabric holds the user's buffers until then.
    pub(super) fn has_ended_transfers(&self) -> bool {
        self.link.transfers.get() == 0 || matches!(self.path.get(), Path::Dead)
    }
}

pub fn on_report(_: Peer, report: &[u8]) {
    let Some((id, has_succeeded)) = pml::report_of(report) else { return };
    let Some(Transfer { window, target, action, origin, extent }) = UNDER_WAY.borrow_mut().try_remove(id as usize)
    else {
        return;
    };
    let Some(window) = Window::find(window) else { return };
    let target = window.target(target);
    if !has_succeeded {
        for done in (0..extent.length as usize).step_by(PIECE_BYTES) {
            let piece = done..(extent.length as usize).min(done + PIECE_BYTES);
            let extents = [Extent { start: extent.start + done as u64, length: piece.len() as u64 }];
            match action {
                Action::Read => target.send_operation(action, &extents, &[], Some((&origin, done))),
                _ => origin.with_packed(piece, |data| target.send_operation(action, &extents, data, None)),
            }
        }
        target.request_confirmation();
    }
    target.link.transfers.update(|count| count - 1);
    window.changed.notify();
}
