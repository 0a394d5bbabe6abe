//! Chooses how long data travels between two processes, by timing the ways it has travelled lately.
//!
//! Which is fastest depends on the kernel, on whether the two cores share a cache, and in a virtual machine on the
//! minute. So no threshold is fixed: the best way is used, and the others are tried now and then.

use super::gaps;
use crate::datatype::Buffer;
use crate::os::atomic::AtomicU64;
use crate::os::{clock, copy};
use std::sync::atomic::Ordering::Relaxed;

/// Shorter pieces are bound by latency: they always go through the cache, and are not timed.
pub const LONG_PIECE: usize = 4 << 10;
/// One use in this many tries a way that is thought to be slower.
const PROBE_EVERY: u32 = 64;
/// Prime to the number of pieces in a message, so that each has its turn.
const SAMPLE_EVERY: u8 = 5;
/// A reader that gets cached pieces this many times faster than bypassed ones shares a cache with the writer. The
/// writer cannot tell: once it has bypassed the cache, its tries of the other route find their lines in main memory.
const SHARED_CACHE_PERCENT: u64 = 150;

/// How a piece of data gets from its writer's core to its reader's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Cached,
    /// By way of main memory. The writer need not take each line away from a distant cache first.
    Bypassed,
}

/// Clock ticks per MiB, or 0 before the first sample. An integer, as the program may trap floating-point exceptions.
#[derive(Clone, Copy, Default)]
pub struct Cost(pub u64);

impl Cost {
    pub const PER_BYTE: u64 = 1 << 20;
    /// Far above any real cost, and leaves room for sums and small factors.
    const MOST: u64 = 1 << 48;

    /// A page fault or an interrupt only ever adds time, so slow samples are believed slowly.
    pub fn record(&mut self, bytes: usize, ticks: u64) {
        let sample = (ticks.saturating_mul(Self::PER_BYTE) / bytes.max(1) as u64).clamp(1, Self::MOST);
        self.0 = match self.0 {
            0 => sample,
            old if sample < old => old - (old - sample) * 3 / 4,
            old => old + (sample.min(2 * old) - old).div_ceil(4),
        };
    }
}

/// Picks the pieces that are timed, as reading the clock for each would add a tenth to a short one.
#[derive(Default)]
struct Sampler {
    latest: Option<Route>,
    left: u8,
}

impl Sampler {
    #[inline]
    fn takes(&mut self, route: Route) -> bool {
        let takes = self.latest.replace(route) != Some(route) || self.left == 0;
        self.left = if takes { SAMPLE_EVERY } else { self.left } - 1;
        takes
    }
}

/// The writer's side. The reader tells it, through a word of advice, how much more a bypassed byte costs to read.
#[derive(Default)]
pub struct Writing {
    sampler: Sampler,
    costs: [Cost; 2],
    /// Of the latest pieces, whichever way they went.
    pub recent: Cost,
    pieces: u32,
}

impl Writing {
    pub fn choose(&mut self, advice: &AtomicU64) -> Route {
        let [Cost(cached), Cost(bypassed)] = self.costs;
        let is_better = bypassed > 0 && cached * 85 / 100 > bypassed.saturating_add(advice.load(Relaxed));
        self.pieces = self.pieces.wrapping_add(1);
        // If the cores move apart, the cached route shows it by itself.
        let period = if is_better { PROBE_EVERY } else { 8 * PROBE_EVERY };
        let probing = self.pieces.is_multiple_of(if self.pieces < 4 * PROBE_EVERY { 8 } else { period });
        if is_better == probing { Route::Cached } else { Route::Bypassed }
    }

    /// Fills `out` from the packed form of `from`, starting at `offset`.
    pub fn write(&mut self, route: Route, from: &Buffer, offset: usize, out: &mut [u8]) {
        assert!(offset + out.len() <= from.bytes());
        let ticks = self.sample(route, out.len(), || match (from.contiguous(), route) {
            (None, _) => gaps::pack(route, from, offset, out),
            (Some(_), Route::Cached) => from.pack(offset, out),
            (Some(start), Route::Bypassed) => {
                // SAFETY: the range is inside the buffer.
                copy::past_cache(unsafe { std::slice::from_raw_parts(start.add(offset), out.len()) }, out)
            }
        });
        ticks.inspect(|&ticks| self.costs[route as usize].record(out.len(), ticks));
    }

    /// [`Writing::write`] for lines that are in this core's cache, which says nothing about the routes.
    pub fn write_in_cache(&mut self, from: &Buffer, offset: usize, out: &mut [u8]) {
        self.sample(Route::Cached, out.len(), || from.pack(offset, out));
    }

    /// Runs `write`, and returns its clock ticks if it was its turn to be timed.
    #[inline(always)]
    fn sample(&mut self, route: Route, bytes: usize, write: impl FnOnce()) -> Option<u64> {
        let began = (bytes >= LONG_PIECE && self.sampler.takes(route)).then(clock::ticks);
        write();
        began.map(|began| clock::ticks().wrapping_sub(began)).inspect(|&ticks| self.recent.record(bytes, ticks))
    }
}

/// The reader's side.
#[derive(Default)]
pub struct Reading {
    sampler: Sampler,
    costs: [Cost; 2],
    samples: u32,
}

impl Reading {
    /// Whether the next long piece is to be timed.
    #[inline]
    pub fn wants_sample(&mut self, route: Route) -> bool {
        self.sampler.takes(route)
    }

    pub fn record(&mut self, route: Route, bytes: usize, ticks: u64, advice: &AtomicU64) {
        self.costs[route as usize].record(bytes, ticks);
        self.samples = self.samples.wrapping_add(1);
        // Each new advice costs the writer a cache miss.
        if self.samples.is_multiple_of(8) {
            let [Cost(cached), Cost(bypassed)] = self.costs;
            let shares_cache = 100 * bypassed > SHARED_CACHE_PERCENT * cached;
            let penalty = if shares_cache { u64::MAX } else { bypassed.saturating_sub(cached) };
            if advice.load(Relaxed) != penalty {
                advice.store(penalty, Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1000 pieces bypass the cache, at these costs of writing and of reading by each route.
    fn bypasses(sides: &mut (Writing, Reading, AtomicU64), writes: [u64; 2], reads: [u64; 2]) -> usize {
        let (writing, reading, advice) = sides;
        let one = |_: &usize| {
            let route = writing.choose(advice);
            writing.costs[route as usize].record(1000, writes[route as usize]);
            reading.record(route, 1000, reads[route as usize], advice);
            route == Route::Bypassed
        };
        (0..1000).filter(one).count()
    }

    #[test]
    fn the_route_that_costs_both_sides_least_wins_as_the_cores_move() {
        let sides = &mut Default::default();
        assert!(bypasses(sides, [150, 90], [100, 200]) < 70);
        assert!(bypasses(sides, [450, 90], [200, 200]) > 950);
        assert!(bypasses(sides, [150, 90], [100, 200]) < 250);
    }

    #[test]
    fn a_reader_that_shares_the_cache_overrules_a_writer_whose_lines_have_left_it() {
        assert!(bypasses(&mut Default::default(), [450, 90], [100, 200]) < 70);
    }

    #[test]
    fn one_slow_sample_counts_for_little() {
        let mut cost = Cost(Cost::PER_BYTE);
        cost.record(1000, 1_000_000);
        assert_eq!(cost.0, Cost::PER_BYTE * 5 / 4);
    }
}
