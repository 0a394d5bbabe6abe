//! Long pieces into and out of shared memory, and whether they go through the cache or past it.

use super::cell::Stores;
use super::gaps;
use crate::datatype::Buffer;
use crate::os::atomic::AtomicU64;
use crate::os::{clock, copy};
use crate::pml::tuner::{Cost, Tuner};
use std::sync::atomic::Ordering::Relaxed;

/// Shorter pieces are bound by latency: they always go through the cache, and are not timed.
pub const LONG_PIECE: usize = 4 << 10;
/// Stores past the cache push more of the cost to the reader than its timings show.
const CACHED_PERCENT: u64 = 85;
/// Shorter pieces are not worth writing past the cache into a receive's buffer.
const SHORTEST_UNCACHED: usize = 16 << 10;
/// Prime to the number of pieces in a message, so that each has its turn.
const SAMPLE_EVERY: u8 = 5;
/// A reader that gets cached pieces this many times faster than bypassed ones shares a cache with the writer. The
/// writer cannot tell: once it has bypassed the cache, its tries of the other kind find their lines in main memory.
const SHARED_CACHE_PERCENT: u64 = 150;

/// Picks the pieces that are timed, as reading the clock for each would add a tenth to a short one.
#[derive(Default)]
struct Sampler {
    latest: Option<Stores>,
    left: u8,
}

impl Sampler {
    #[inline]
    fn takes(&mut self, stores: Stores) -> bool {
        let takes = self.latest.replace(stores) != Some(stores) || self.left == 0;
        self.left = if takes { SAMPLE_EVERY } else { self.left } - 1;
        takes
    }
}

/// The writer's side. The reader tells it, through a word of advice, how much more a bypassed byte costs to read.
#[derive(Default)]
pub struct Writing {
    sampler: Sampler,
    tuner: Tuner<1, 32>,
    /// Of the latest pieces, whichever way they went.
    pub recent: Cost,
}

impl Writing {
    pub fn choose(&mut self, advice: &AtomicU64) -> Stores {
        let (cached, bypassed) = (self.tuner.usual.0 * CACHED_PERCENT / 100, self.tuner.other.0 + advice.load(Relaxed));
        if self.tuner.takes_other(cached, bypassed) { Stores::NonTemporal } else { Stores::Cached }
    }

    fn record(&mut self, stores: Stores, bytes: usize, ticks: u64) {
        if stores == Stores::Cached { &mut self.tuner.usual } else { &mut self.tuner.other }.record(bytes, ticks);
    }

    /// Fills `out` from the packed form of `from`, starting at `offset`.
    pub fn write(&mut self, stores: Stores, from: &Buffer, offset: usize, out: &mut [u8]) {
        assert!(offset + out.len() <= from.bytes());
        let ticks = self.sample(stores, out.len(), || match (from.contiguous(), stores) {
            (None, _) => gaps::pack(stores, from, offset, out),
            (Some(_), Stores::Cached) => from.pack(offset, out),
            (Some(start), Stores::NonTemporal) => {
                // SAFETY: the range is inside the buffer.
                copy::past_cache(unsafe { std::slice::from_raw_parts(start.add(offset), out.len()) }, out)
            }
        });
        ticks.inspect(|&ticks| self.record(stores, out.len(), ticks));
    }

    /// [`Writing::write`] for lines that are in this core's cache, which says nothing about either kind of store.
    #[inline(always)]
    pub fn write_in_cache(&mut self, from: &Buffer, offset: usize, out: &mut [u8]) {
        self.sample(Stores::Cached, out.len(), || from.pack(offset, out));
    }

    /// Runs `write`, and returns its clock ticks if it was its turn to be timed.
    #[inline(always)]
    fn sample(&mut self, stores: Stores, bytes: usize, write: impl FnOnce()) -> Option<u64> {
        let began = (bytes >= LONG_PIECE && self.sampler.takes(stores)).then(clock::ticks);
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
    pub fn wants_sample(&mut self, stores: Stores) -> bool {
        self.sampler.takes(stores)
    }

    pub fn record(&mut self, stores: Stores, bytes: usize, ticks: u64, advice: &AtomicU64) {
        self.costs[stores as usize].record(bytes, ticks);
        self.samples = self.samples.wrapping_add(1);
        // Each new advice costs the writer a cache miss.
        if self.samples.is_multiple_of(8) {
            let [Cost(cached), Cost(bypassed)] = self.costs;
            let shares_cache = 100 * bypassed > SHARED_CACHE_PERCENT * cached;
            let penalty = if shares_cache { Cost::MOST } else { bypassed.saturating_sub(cached) };
            if advice.load(Relaxed) != penalty {
                advice.store(penalty, Relaxed);
            }
        }
    }
}

/// Unpacks a piece of what may be a long message. A buffer too large for the cache is written past it.
#[inline(always)]
pub fn unpack_long(piece: &[u8], to: &Buffer, offset: usize) {
    if piece.len() >= LONG_PIECE && to.contiguous().is_none() {
        return gaps::unpack(piece, to, offset);
    }
    let is_long =
        piece.len() >= SHORTEST_UNCACHED && copy::outgrows_cache(to.bytes()) && offset + piece.len() <= to.bytes();
    match to.contiguous().filter(|_| is_long) {
        Some(start) => {
            // SAFETY: the piece ends within the buffer.
            copy::past_cache(piece, unsafe { std::slice::from_raw_parts_mut(start.add(offset), piece.len()) })
        }
        None => to.unpack(offset, piece),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1000 pieces bypass the cache, at these costs of writing and of reading by each kind of store.
    fn bypasses(sides: &mut (Writing, Reading, AtomicU64), writes: [u64; 2], reads: [u64; 2]) -> usize {
        let (writing, reading, advice) = sides;
        let one = |_: &usize| {
            let stores = writing.choose(advice);
            writing.record(stores, 1000, writes[stores as usize]);
            reading.record(stores, 1000, reads[stores as usize], advice);
            stores == Stores::NonTemporal
        };
        (0..1000).filter(one).count()
    }

    #[test]
    fn the_kind_of_store_that_costs_both_sides_least_wins_as_the_cores_move() {
        let sides = &mut Default::default();
        assert!(bypasses(sides, [150, 90], [100, 200]) < 70);
        assert!(bypasses(sides, [450, 90], [200, 200]) > 950);
        assert!(bypasses(sides, [150, 90], [100, 200]) < 250);
    }

    #[test]
    fn a_reader_that_shares_the_cache_overrules_a_writer_whose_lines_have_left_it() {
        assert!(bypasses(&mut Default::default(), [450, 90], [100, 200]) < 70);
    }
}
