//! A ring of cache lines from one process to another.
//!
//! The first word of a cell carries the lap in which it was written, so the reader polls the very line that holds the
//! data. That word is written last: a writer killed half way leaves a cell that is never read.

use crate::os::atomic::AtomicU64;
use crate::os::copy;
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The bits of a cell's first word that belong to the ring.
pub const LAP_MASK: u64 = 0xff;

/// In a run of cells, each side prefetches this far ahead, so that its cache misses overlap.
const AHEAD: usize = 6;

/// Written by the writer. The first word is released, and orders the rest.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Cell {
    head: [AtomicU64; 4],
    body: UnsafeCell<[u64; 4]>,
}

/// A place in the ring that counts laps from 1, as memory starts out zero.
struct Cursor<'a> {
    cells: &'a [Cell],
    index: usize,
    lap: u8,
    passed: u64,
}

impl<'a> Cursor<'a> {
    fn new(cells: &'a [Cell]) -> Self {
        Self { cells, index: 0, lap: 1, passed: 0 }
    }

    #[inline(always)]
    fn cell(&self) -> &'a Cell {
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

pub struct Writer<'a> {
    cursor: Cursor<'a>,
    /// Cells that the reader is done with: released by it, acquired here.
    consumed: &'a AtomicU64,
    /// We may write this many cells in all before looking at `consumed` again.
    limit: u64,
}

impl<'a> Writer<'a> {
    pub fn new(cells: &'a [Cell], consumed: &'a AtomicU64) -> Self {
        assert!(!cells.is_empty());
        Self { cursor: Cursor::new(cells), consumed, limit: cells.len() as u64 }
    }

    #[inline(always)]
    pub fn has_room(&mut self) -> bool {
        self.cursor.passed < self.limit || self.written() - self.consumed() < self.cursor.cells.len() as u64
    }

    /// Needs room. The bits of [`LAP_MASK`] in `head[0]` must be zero.
    #[inline(always)]
    pub fn write(&mut self, head: [u64; 4], fill: impl FnOnce(&mut [u64; 4])) {
        let cell = self.cursor.cell();
        // SAFETY: there is room, so the reader is done with this cell, and does not look again before the release.
        fill(unsafe { &mut *cell.body.get() });
        let [first, second, third, fourth] = &cell.head;
        second.store(head[1], Relaxed);
        third.store(head[2], Relaxed);
        fourth.store(head[3], Relaxed);
        first.store(head[0] | u64::from(self.cursor.lap), Release);
        copy::prepare_to_write(self.cursor.ahead(AHEAD));
        self.cursor.advance();
    }

    /// Only for prefetching.
    #[inline(always)]
    pub fn next_cell(&self) -> *const u8 {
        self.cursor.ahead(0)
    }

    #[inline]
    pub fn written(&self) -> u64 {
        self.cursor.passed
    }

    /// How many cells the reader is done with, along with whatever they point to.
    #[inline]
    pub fn consumed(&mut self) -> u64 {
        let consumed = self.consumed.load(Acquire);
        self.limit = consumed + self.cursor.cells.len() as u64;
        consumed
    }
}

pub struct Reader<'a> {
    cursor: Cursor<'a>,
    consumed: &'a AtomicU64,
}

impl<'a> Reader<'a> {
    pub fn new(cells: &'a [Cell], consumed: &'a AtomicU64) -> Self {
        assert!(!cells.is_empty());
        Self { cursor: Cursor::new(cells), consumed }
    }

    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.cursor.cell().head[0].load(Acquire) as u8 == self.cursor.lap
    }

    /// The head and body of the next cell, which must be ready.
    #[inline(always)]
    pub fn peek(&self) -> ([u64; 4], &[u64; 4]) {
        let word = |index: usize| self.cursor.cell().head[index].load(Relaxed);
        // SAFETY: the writer leaves a ready cell alone until we consume it.
        ([word(0) & !LAP_MASK, word(1), word(2), word(3)], unsafe { &*self.cursor.cell().body.get() })
    }

    /// For a reader that has fallen behind. One that keeps up would take lines that the writer is about to fill.
    #[inline(always)]
    pub fn read_ahead(&self) {
        (1..AHEAD).for_each(|cells| copy::prepare_to_read(self.cursor.ahead(cells)));
    }

    /// For a reader that takes one ready cell in each call, and may be close behind the writer. The very next line would
    /// come too late to help.
    #[inline(always)]
    pub fn read_on(&self) {
        copy::prepare_to_read(self.cursor.ahead(2));
    }

    /// Hands the cell back to the writer.
    #[inline(always)]
    pub fn consume(&mut self) {
        self.cursor.advance();
        self.consumed.store(self.cursor.passed, Release);
    }

    #[inline(always)]
    pub fn read(&self) -> u64 {
        self.cursor.passed
    }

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
                let mut writer = Writer::new(&theirs.cells, &theirs.consumed);
                for number in 1..=CELLS {
                    while !writer.has_room() {
                        thread::yield_now();
                    }
                    // SAFETY: loom fails the test if this races.
                    theirs.blocks[number as usize % 2].with_mut(|block| unsafe { *block = number });
                    writer.write([number << 8; 4], |body| *body = [number; 4]);
                }
            });
            let mut reader = Reader::new(&shared.cells, &shared.consumed);
            for number in 1..=CELLS {
                while !reader.is_ready() {
                    thread::yield_now();
                }
                assert_eq!(reader.peek(), ([number << 8; 4], &[number; 4]));
                // SAFETY: loom fails the test if this races.
                assert_eq!(shared.blocks[number as usize % 2].with(|block| unsafe { *block }), number);
                reader.consume();
            }
            writer.join().unwrap();
        });
    }
}
