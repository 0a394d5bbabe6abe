//! Finds the faults that a provider keeps quiet about. An idle poll looks for them a few times a second.

use super::{Events, Fabric, descriptors};
use crate::os;
use std::mem;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(250);
/// Every so many looks also count the descriptors and sweep the cache.
const LOOKS_PER_SURVEY: u32 = 4;
/// A rank that has heard nothing for this long has its connections probed.
const SILENCE: Duration = Duration::from_secs(2);
/// Credit and the ends of transfers free pinned memory, given time.
const MOST_SURVEYS_WITHOUT_BLOCKS: u32 = 20;

impl Fabric {
    #[inline]
    pub(super) fn keep_up(&mut self, events: &mut impl Events) {
        let now = Instant::now();
        if mem::take(&mut self.has_moved) {
            self.moved = now;
        }
        if now - self.kept_up >= INTERVAL {
            self.look_for_faults(events);
        }
    }

    #[cold]
    pub(super) fn look_for_faults(&mut self, events: &mut impl Events) {
        (self.kept_up, self.looks) = (Instant::now(), self.looks.wrapping_add(1));
        os::descriptors::reserve_standard();
        self.links.peers().into_iter().for_each(|peer| self.look_after(peer));
        if !self.looks.is_multiple_of(LOOKS_PER_SURVEY) {
            return;
        }
        self.cache.sweep();
        if let Some(listener) = self.listener.filter(|_| self.kept_alive < self.moved && self.moved.elapsed() > SILENCE)
        {
            self.kept_alive = self.moved;
            descriptors::keep_alive(listener, &self.links.iter().filter_map(|(_, link)| link.target?.socket).collect());
        }
        let is_short =
            mem::take(&mut self.lacks_descriptor) || self.listener.is_some_and(descriptors::keeps_out_a_peer);
        if let Err(error) = self.shortage.check(is_short) {
            events.failed(error);
        }
        let lack = self.lack_of_blocks.take();
        self.surveys_without_blocks = if lack.is_some() { self.surveys_without_blocks + 1 } else { 0 };
        if let Some(error) = lack.filter(|_| self.surveys_without_blocks > MOST_SURVEYS_WITHOUT_BLOCKS) {
            events.failed(error);
        }
    }
}
