//! The sender's memory for payloads that do not fit in a cell.
//!
//! Payloads are cut from the current block one after another. A block is reused once every receiver with a payload in
//! it has moved on. All accounting is private to the sender, so a dying receiver cannot corrupt it.

use super::segment::{BLOCK, Segment};
use crate::error::Result;
use crate::os::copy::{self, LINE};
use crate::os::memory::MIN_PAGE;
use std::collections::VecDeque;

/// Short payloads go round this many blocks. They are prefetched, and new pages would cost them more than they gain.
const FEWEST_BLOCKS: usize = 2;
/// Long messages start with this many blocks, whose pages are allocated in one go.
const FIRST_CIRCUIT: usize = 8;
/// New pages cost about ten times what sending their bytes does, so each further block is earned by this many uses.
const USES_PER_BLOCK: usize = 32;

pub struct Pool {
    rank: usize,
    /// For each block in use so far, how many receivers hold it, plus one while it is current.
    holders: Vec<u32>,
    /// Oldest first. Overwriting lines that have left the reader's cache is cheaper than taking them back from it.
    free: VecDeque<usize>,
    /// Blocks that long messages go round before any is reused, once they have earned them all.
    working_set: usize,
    bulk_uses: usize,
    /// The offsets of the next payload and of the current block's end.
    next: usize,
    end: usize,
    /// Pages below this offset are allocated.
    reserved: usize,
}

impl Pool {
    pub fn new(rank: usize) -> Pool {
        Pool {
            rank,
            holders: Vec::new(),
            free: VecDeque::new(),
            working_set: 0,
            bulk_uses: 0,
            next: 0,
            end: 0,
            reserved: 0,
        }
    }

    /// Where a payload of this size would go, if the current block has room for it.
    #[inline]
    pub fn place_for(&self, bytes: usize) -> Option<usize> {
        (self.next + bytes <= self.end.min(self.reserved)).then_some(self.next)
    }

    #[inline]
    pub fn take(&mut self, bytes: usize) {
        self.next += bytes.next_multiple_of(LINE);
    }

    /// Whether a payload of this size must go to another block.
    pub fn is_short_of(&self, bytes: usize) -> bool {
        self.next + bytes > self.end
    }

    /// Where the block after the current one starts, if it is known.
    pub fn next_block(&self) -> Option<usize> {
        self.free.front().map(|block| block * BLOCK)
    }

    pub fn has_free_block(&self) -> bool {
        !self.free.is_empty()
    }

    /// Makes `place_for(bytes)` succeed, unless every block is held.
    pub fn make_room(&mut self, bytes: usize, is_bulk: bool, segment: &Segment) -> Result<()> {
        if self.is_short_of(bytes) {
            let Some(block) = self.another_block(is_bulk, segment) else { return Ok(()) };
            if self.end > 0 {
                self.release(self.end / BLOCK - 1);
            }
            self.hold(block);
            (self.next, self.end) = (block * BLOCK, (block + 1) * BLOCK);
        }
        if self.next + bytes > self.reserved {
            // A job that sends little pays for few pages, and one that streams pays for many at a time.
            let wanted = (self.next + bytes).max(2 * self.reserved).next_multiple_of(MIN_PAGE).min(self.end);
            let wanted = if is_bulk { wanted.max(FIRST_CIRCUIT.min(self.working_set) * BLOCK) } else { wanted };
            segment.reserve_pool(self.rank, self.reserved..wanted)?;
            self.reserved = wanted;
        }
        Ok(())
    }

    fn another_block(&mut self, is_bulk: bool, segment: &Segment) -> Option<usize> {
        let used = self.holders.len();
        if used == 1 {
            let among_ranks = (64 << 20) / segment.ranks();
            self.working_set = copy::best_circuit().min(among_ranks).min(4 << 20) / BLOCK;
        }
        self.bulk_uses += usize::from(is_bulk);
        let earned = self.working_set.min(FIRST_CIRCUIT + self.bulk_uses / USES_PER_BLOCK);
        if (used < if is_bulk { earned } else { FEWEST_BLOCKS } || self.free.is_empty()) && used < segment.pool_blocks()
        {
            self.holders.push(0);
            return Some(used);
        }
        self.free.pop_front()
    }

    #[inline]
    pub fn hold(&mut self, block: usize) {
        self.holders[block] += 1;
    }

    pub fn release(&mut self, block: usize) {
        self.holders[block] -= 1;
        if self.holders[block] == 0 {
            self.free.push_back(block);
        }
    }
}
