//! A ring of cache lines from one process to another.
//!
//! The first word of a cell carries the lap in which it was written, so the reader polls the very line that holds the
//! data. That word is written last: a writer killed half way leaves a cell that is never read.
//!
//! Both ends are given the count of cells that the reader is done with. It releases that, and the writer acquires it.

use crate::os::atomic::AtomicU64;
use crate::os::copy;
use std::cell::UnsafeCell;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The bits of a cell's first word that belong to the ring.
const LAP_MASK: u64 = 0xff;

/// In a run of cells, each side prefetches this far ahead, so that its cache misses overlap.
pub const AHEAD: usize = 6;

pub type Body = [u64; 7];

/// Written by the writer. The first word is released, and orders the rest.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Cell {
    first: AtomicU64,
    body: UnsafeCell<Body>,
}

/// A place in the ring that counts laps from 1, as memory starts out zero.
struct Cursor<C> {
    cells: C,
    index: usize,
    lap: u8,
    passed: u64,
}

impl<C: Deref<Target = [Cell]>> Cursor<C> {
    fn new(cells: C) -> Self {
        assert!(!cells.is_empty());
        Self { cells, index: 0, lap: 1, passed: 0 }
    }

    #[inline(always)]
    fn cell(&self) -> &Cell {
        // SAFETY: `advance` keeps the index below the length.
        unsafe { self.cells.get_unchecked(self.index) }
    }

    /// Only for prefetching: it may lie past the end.
    #[inline(always)]
    fn ahead(&self, cells: usize) -> *const u8 {
        self.cells.as_ptr().wrapping_add(self.index + cells).cast()
    }

    #[inline(always)]
    fn advance(&mut self) {
        self.passed += 1;
        self.index += 1;
        if self.index == self.cells.len() {
            self.index = 0;
            self.lap = self.lap.wrapping_add(1);
        }
    }
}

pub struct Writer<C> {
    cursor: Cursor<C>,
    /// We may write this many cells in all before looking at the reader's count again.
    limit: u64,
}

impl<C: Deref<Target = [Cell]>> Writer<C> {
    /// # Safety
    /// The cells are all zeros, and have no other writer.
    pub unsafe fn new(cells: C) -> Self {
        Self { limit: cells.len() as u64, cursor: Cursor::new(cells) }
    }

    #[inline(always)]
    pub fn has_room(&mut self, consumed: &AtomicU64) -> bool {
        self.cursor.passed < self.limit || self.written() - self.look_at(consumed) < self.cursor.cells.len() as u64
    }

    /// Needs [room](Self::has_room). The lowest byte of `first` must be zero.
    #[inline(always)]
    pub fn write(&mut self, first: u64, fill: impl FnOnce(&mut Body)) {
        assert!(self.cursor.passed < self.limit);
        let cell = self.cursor.cell();
        // SAFETY: there is room, so the reader is done with this cell, and does not look again before the release.
        fill(unsafe { &mut *cell.body.get() });
        cell.first.store(first | u64::from(self.cursor.lap), Release);
        copy::prepare_to_write(self.cursor.ahead(AHEAD));
        self.cursor.advance();
    }

    /// Starts taking the next cell's line back from the reader.
    #[inline(always)]
    pub fn prepare(&self) {
        copy::prepare_to_write(self.cursor.ahead(0));
    }

    #[inline]
    pub fn written(&self) -> u64 {
        self.cursor.passed
    }

    /// How many cells the reader is done with, along with whatever they point to.
    #[inline]
    pub fn look_at(&mut self, consumed: &AtomicU64) -> u64 {
        let consumed = consumed.load(Acquire);
        self.limit = consumed + self.cursor.cells.len() as u64;
        consumed
    }
}

pub struct Reader<C> {
    cursor: Cursor<C>,
}

impl<C: Deref<Target = [Cell]>> Reader<C> {
    /// # Safety
    /// The cells have had no other reader.
    pub unsafe fn new(cells: C) -> Self {
        Self { cursor: Cursor::new(cells) }
    }

    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.peek().is_some()
    }

    /// The first word and the body of the next cell, if it has been written.
    #[inline(always)]
    pub fn peek(&self) -> Option<(u64, &Body)> {
        self.if_written(self.cursor.cell())
    }

    #[inline(always)]
    fn if_written<'a>(&'a self, cell: &'a Cell) -> Option<(u64, &'a Body)> {
        let first = cell.first.load(Acquire);
        // SAFETY: the writer leaves a ready cell alone until we consume it, which ends this borrow.
        (first as u8 == self.cursor.lap).then(|| (first & !LAP_MASK, unsafe { &*cell.body.get() }))
    }

    /// Like [`Self::peek`], for the cell after that one, unless it is in the next lap.
    #[inline(always)]
    pub fn peek_second(&self) -> Option<(u64, &Body)> {
        self.if_written(self.cursor.cells.get(self.cursor.index + 1)?)
    }

    /// Starts fetching what follows the next cell, up to so many `cells` in all. A line that is still to be filled costs
    /// the writer a cache miss.
    #[inline(always)]
    pub fn read_ahead(&self, cells: usize) {
        (1..cells).for_each(|cells| copy::prepare_to_read(self.cursor.ahead(cells)));
    }

    /// Hands the ready cell back to the writer.
    #[inline(always)]
    pub fn consume(&mut self, consumed: &AtomicU64) {
        self.cursor.advance();
        consumed.store(self.cursor.passed, Release);
    }

    #[inline(always)]
    pub fn read(&self) -> u64 {
        self.cursor.passed
    }

    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.cursor.cells.len()
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::thread;

    /// Each cell points to a block of the pool, which loom watches for races.
    #[derive(Default)]
    struct Shared {
        cells: [Cell; 2],
        consumed: AtomicU64,
        blocks: [UnsafeCell<u64>; 2],
    }

    #[test]
    fn cells_and_their_blocks_arrive_whole_and_in_order_over_several_laps() {
        const CELLS: u64 = 4;
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(|| {
            let shared = Arc::new(Shared::default());
            let theirs = shared.clone();
            let writer = thread::spawn(move || {
                // SAFETY: the cells are new.
                let mut writer = unsafe { Writer::new(&theirs.cells[..]) };
                for number in 1..=CELLS {
                    while !writer.has_room(&theirs.consumed) {
                        thread::yield_now();
                    }
                    // SAFETY: loom fails the test if this races.
                    theirs.blocks[number as usize % 2].with_mut(|block| unsafe { *block = number });
                    writer.write(number << 8, |body| *body = [number; 7]);
                }
            });
            // SAFETY: the cells are new.
            let mut reader = unsafe { Reader::new(&shared.cells[..]) };
            for number in 1..=CELLS {
                while !reader.is_ready() {
                    thread::yield_now();
                }
                assert_eq!(reader.peek(), Some((number << 8, &[number; 7])));
                // SAFETY: loom fails the test if this races.
                assert_eq!(shared.blocks[number as usize % 2].with(|block| unsafe { *block }), number);
                reader.consume(&shared.consumed);
            }
            writer.join().unwrap();
        });
    }
}
