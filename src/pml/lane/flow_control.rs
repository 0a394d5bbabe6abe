//! Bounds the memory that unreceived messages take. A lane that holds too many throttles their senders: they then use a
//! rendezvous even for short messages, so that each further send waits for its receive.

use crate::pml::ids::Peer;
use crate::pml::wake;
use crate::runtime::settings;
use rustc_hash::FxHashSet;

/// Fewer bytes of unreceived messages are not worth a sweep for those of closed channels.
const LEAST_SWEPT: usize = 64 << 10;

pub struct FlowControl {
    held: usize,
    limit: usize,
    /// Peers that we throttle, and peers that throttle us.
    throttled: Vec<Peer>,
    throttled_by: FxHashSet<Peer>,
    /// The bytes above which an arrival, or a closing, calls for a sweep. Each is twice what its last sweep left, so
    /// sweeps cost a constant for each message.
    arrival_mark: usize,
    closing_mark: usize,
}

impl Default for FlowControl {
    fn default() -> Self {
        let limit = (settings::get().unexpected_mib as usize).saturating_mul(1 << 20);
        let (throttled, throttled_by) = Default::default();
        FlowControl { held: 0, limit, throttled, throttled_by, arrival_mark: LEAST_SWEPT, closing_mark: LEAST_SWEPT }
    }
}

impl FlowControl {
    #[inline(always)]
    pub fn is_throttled_by(&self, peer: Peer) -> bool {
        !self.throttled_by.is_empty() && self.throttled_by.contains(&peer)
    }

    pub fn set_throttled_by(&mut self, peer: Peer, is_throttled: bool) {
        _ = if is_throttled { self.throttled_by.insert(peer) } else { self.throttled_by.remove(&peer) };
    }

    #[inline(always)]
    pub fn held(&self) -> usize {
        self.held
    }

    /// True if `from` is now to be throttled.
    #[inline]
    pub fn hold(&mut self, from: Peer, bytes: usize) -> bool {
        self.held += bytes;
        let throttles = self.held > self.limit && !self.throttled.contains(&from);
        if throttles {
            self.throttled.push(from);
            self.arrival_mark = 0;
        }
        if self.held > self.arrival_mark {
            wake::request_service();
        }
        throttles
    }

    /// Gives the peers that are no longer to be throttled.
    #[inline]
    pub fn release(&mut self, bytes: usize) -> Option<Vec<Peer>> {
        self.held -= bytes;
        (!self.throttled.is_empty() && self.held <= self.limit / 2).then(|| std::mem::take(&mut self.throttled))
    }

    #[inline]
    pub fn is_sweep_due(&self, has_closed_any: bool) -> bool {
        self.held > self.arrival_mark
            || (has_closed_any && (self.held > self.closing_mark || !self.throttled.is_empty()))
    }

    pub fn note_sweep(&mut self, has_closed_any: bool) {
        self.arrival_mark = 2 * self.held + LEAST_SWEPT;
        if has_closed_any {
            self.closing_mark = self.arrival_mark;
        }
    }
}
