//! Chooses how long messages from one peer travel, by timing the ways they have travelled lately.
//!
//! Which is fastest depends on the kernel, on whether the two cores share a cache, and in a virtual machine on the
//! minute. So no threshold is fixed: the best way is used, and the others are tried now and then.

use crate::os::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// How a piece of data reached us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Through the pool, by way of the sender's cache.
    Cached,
    /// Through the pool, by way of main memory.
    Bypassed,
    /// Straight from the sender's buffer, by the kernel.
    Pulled,
}

/// One use in this many tries a way that is thought to be slower.
pub const PROBE_EVERY: u32 = 48;

#[derive(Default)]
pub struct Gauge {
    /// Clock ticks per byte for each route, or 0 before its first use.
    costs: [f32; 3],
    choices: u32,
}

impl Gauge {
    pub fn record(&mut self, route: Route, bytes: usize, ticks: u64) {
        let (cost, sample) = (&mut self.costs[route as usize], ticks as f32 / bytes as f32);
        // A page fault or an interrupt only ever adds time, so slow samples are believed slowly.
        *cost = match *cost {
            0.0 => sample,
            old if sample < old => (old + sample) / 2.0,
            old => old + (sample.min(2.0 * old) - old) / 4.0,
        };
    }

    /// Tells the writer, through `word`, whether to bypass the cache. The word's line is written only for a change.
    pub fn advise(&self, word: &AtomicU64) {
        let bypass = self.prefers_bypass().into();
        if word.load(Relaxed) != bypass {
            word.store(bypass, Relaxed);
        }
    }

    fn prefers_bypass(&self) -> bool {
        let [cached, bypassed, _] = self.costs;
        bypassed > 0.0 && bypassed < 0.9 * cached
    }

    /// Whether to pull the next message. `copies` is how many of the pool's two copies delay this process: one if the
    /// sender makes its own meanwhile on an idle core, more if both have other copying to do.
    pub fn prefers_pull(&mut self, copies: f32) -> bool {
        let pooled = copies * self.costs[if self.prefers_bypass() { Route::Bypassed } else { Route::Cached } as usize];
        let pulled = self.costs[Route::Pulled as usize];
        self.choices = self.choices.wrapping_add(1);
        let close = pulled < 2.0 * pooled;
        let probing = self.choices.is_multiple_of(if close { PROBE_EVERY } else { 8 * PROBE_EVERY });
        (pulled < pooled) != probing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pulls_in(gauge: &mut Gauge, messages: usize, cached: u64, pulled: u64) -> usize {
        let one = |_: &usize| {
            let pull = gauge.prefers_pull(1.0);
            let (route, ticks) = if pull { (Route::Pulled, pulled) } else { (Route::Cached, cached) };
            gauge.record(route, 1000, ticks);
            pull
        };
        (0..messages).filter(one).count()
    }

    #[test]
    fn the_faster_route_wins_also_after_the_costs_change() {
        let gauge = &mut Gauge::default();
        assert!(pulls_in(gauge, 1000, 100, 300) < 30);
        assert!(pulls_in(gauge, 1000, 900, 300) > 950);
        pulls_in(gauge, 200, 100, 300);
        assert!(pulls_in(gauge, 1000, 100, 300) < 30);
    }

    #[test]
    fn one_slow_sample_changes_nothing() {
        let mut gauge = Gauge::default();
        gauge.record(Route::Cached, 1000, 100);
        gauge.record(Route::Bypassed, 1000, 200);
        gauge.record(Route::Cached, 1000, 1_000_000);
        assert!(!gauge.prefers_bypass());
    }
}
