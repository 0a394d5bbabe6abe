//! The layout of the memory that one job's ranks on one host share.
//!
//! ```text
//! board | porches, one per rank | rings into rank 0 | rings into rank 1 | ... | trays | pool of rank 0 | pool of rank 1 | ...
//! ```
//! A sender's ring into a rank is its *seat* there. The job's own ranks have fixed seats, and processes of other jobs
//! claim one of the rest. Pages exist only once they are used.

use super::chore::Chore;
use super::pool::BLOCK;
use super::ring::Cell;
use super::trays::{TRAY, TRAYS_PER_RANK, Tray};
use crate::error;
use crate::error::Result;
use crate::os::memory::{Mapping, PAGE};
use crate::os::skew;
use crate::runtime::{Board, Sleeper};
use std::fs::File;
use std::ops::Range;
use std::slice;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// How many processes of other jobs may be sending to one rank at a time.
pub const GUEST_SEATS: usize = 1024;
/// So many of them have rings as long as those within a job. The rest have the shortest, to spare address space.
const ROOMY_GUEST_SEATS: usize = 32;
const SHORTEST_RING: usize = 2 << 10;
/// Keeps words with different writers out of reach of the adjacent-line prefetcher.
const APART: usize = 128;
/// A tray has its pages to itself, as the prefetcher of its reader would take lines from the writer of the next.
pub const TRAY_ROOM: usize = TRAY + PAGE;

/// The words through which senders get a rank's attention.
pub struct Porch {
    /// Written by the rank: nonzero once it has finalized.
    pub closed: &'static AtomicU64,
    /// Written by the rank: how many offers it has given up while they were open.
    pub abandoned: &'static AtomicU64,
    /// One bit for each of the rank's trays that its holder has given up. Holders release; the rank swaps with acquire.
    pub returned_trays: &'static AtomicU64,
    /// Bit `w % 64` is set after `bells[w]` is. Senders release; the rank swaps with acquire.
    pub summary: &'static AtomicU64,
    /// One bit for each seat whose ring has news, ordered like `summary`.
    pub bells: &'static [AtomicU64],
}

impl Porch {
    #[inline(never)]
    pub fn ring_bell(&self, seat: usize) {
        self.bells[seat / 64].fetch_or(1 << (seat % 64), Release);
        self.summary.fetch_or(1 << (seat / 64 % 64), Release);
    }
}

/// The start of a ring.
#[repr(C, align(128))]
pub struct Control {
    /// Written by the receiver, and read by the sender only when it is short of room.
    pub consumed: crate::os::atomic::AtomicU64,
    /// Nonzero while the sender may be asleep for lack of room. Set by it, cleared by the receiver; relaxed.
    pub starved: AtomicU64,
    pub advice: Advice,
    pub chore: Chore,
}

/// Rarely written by the receiver, and read at every send; relaxed.
#[repr(C, align(128))]
pub struct Advice {
    /// Nonzero while the receiver polls this ring, so that the bell need not ring.
    pub watched: AtomicU64,
    /// See [`super::Writing`].
    pub bypass_penalty: crate::os::atomic::AtomicU64,
}

/// One job's segment, as mapped here. What it hands out is valid while it lives, despite the `'static`.
pub struct Segment {
    mapping: Mapping,
    board: Board,
    layout: Layout,
}

#[derive(Clone, Copy)]
struct Layout {
    ranks: usize,
    porches: usize,
    porch_bytes: usize,
    rings: usize,
    ring_bytes: usize,
    trays: usize,
    pools: usize,
    pool_blocks: usize,
}

impl Layout {
    fn new(ranks: usize) -> Self {
        let seats = ranks + GUEST_SEATS;
        let porches = Board::bytes(ranks);
        let porch_bytes = (2 * APART + 8 * (1 + seats.div_ceil(64))).next_multiple_of(APART);
        let rings = (porches + ranks * porch_bytes).next_multiple_of(PAGE);
        // If every pair talks, a rank's rings take at most about half a megabyte.
        let ring_bytes = ((512 << 10) / ranks.next_power_of_two()).clamp(SHORTEST_RING, 16 << 10);
        let trays = (rings + ranks * Self::ring_offset(ranks, ring_bytes, seats)).next_multiple_of(PAGE);
        let pools = trays + ranks * TRAYS_PER_RANK * TRAY_ROOM + skew::SAFE_START;
        let pool_blocks = Segment::quota_among(ranks) * (ranks + 4) + 64;
        Self { ranks, porches, porch_bytes, rings, ring_bytes, trays, pools, pool_blocks }
    }

    /// Where the ring of a seat starts, counted from its rank's guest book.
    fn ring_offset(ranks: usize, ring_bytes: usize, seat: usize) -> usize {
        let roomy = seat.min(ranks + ROOMY_GUEST_SEATS);
        8 * GUEST_SEATS + roomy * ring_bytes + (seat - roomy) * SHORTEST_RING
    }

    fn seats(&self) -> usize {
        self.ranks + GUEST_SEATS
    }

    /// A rank's guest book is followed by its rings.
    fn guest_book(&self, rank: usize) -> usize {
        self.rings + rank * Self::ring_offset(self.ranks, self.ring_bytes, self.seats())
    }

    fn pool(&self, rank: usize) -> usize {
        self.pools + rank * self.pool_blocks * BLOCK
    }
}

impl Segment {
    pub fn map(file: &File, ranks: usize) -> Result<Segment> {
        let layout = Layout::new(ranks);
        let mapping = Mapping::new(file, layout.pool(ranks)).map_err(no_memory)?;
        // SAFETY: a segment starts with the board of its ranks, and we keep the mapping as long as the view.
        let board = unsafe { Board::at(mapping.base(), ranks) };
        Ok(Segment { mapping, board, layout })
    }

    /// Maps another job's segment, which must already be as large as its rank count says.
    pub fn map_existing(file: &File, ranks: usize) -> Result<Segment> {
        let bytes = file.metadata().map_err(no_memory)?.len();
        let fits = (1..1 << 20).contains(&ranks) && Layout::new(ranks).pool(ranks) as u64 == bytes;
        crate::ensure!(
            fits,
            Other,
            "the shared memory of another job is not that of {ranks} ranks of this Tutti version"
        );
        Self::map(file, ranks)
    }

    pub fn reserve_porches(&self) -> Result<()> {
        self.mapping.reserve(self.layout.porches..self.layout.rings).map_err(no_memory)
    }

    pub fn ranks(&self) -> usize {
        self.layout.ranks
    }

    pub fn seats(&self) -> usize {
        self.layout.seats()
    }

    /// How many of a sender's blocks one receiver may hold. The pool is large enough for all to do so at once.
    pub fn quota_among(ranks: usize) -> usize {
        (128 / ranks).clamp(3, 16)
    }

    pub fn board(&self) -> Board {
        self.board
    }

    pub fn sleeper(&self, rank: usize) -> &'static Sleeper {
        // SAFETY: the sleeper is in the mapping.
        unsafe { &*std::ptr::from_ref(self.board.sleeper(rank)) }
    }

    pub fn porch(&self, rank: usize) -> Porch {
        let start = self.layout.porches + rank * self.layout.porch_bytes;
        let (own, rung) = (self.words(start, 2), self.words(start + 2 * APART, 1 + self.seats().div_ceil(64)));
        let returned_trays = &self.words(start + APART, 1)[0];
        Porch { closed: &own[0], abandoned: &own[1], returned_trays, summary: &rung[0], bells: &rung[1..] }
    }

    /// The process that holds each guest seat of `rank`, or 0. Guests claim by compare-and-swap with acquire; the
    /// rank releases a seat after clearing its ring.
    pub fn guest_book(&self, rank: usize) -> &'static [AtomicU64] {
        self.words(self.layout.guest_book(rank), GUEST_SEATS)
    }

    /// Allocates the ring from `seat` into `rank`.
    pub fn ring(&self, rank: usize, seat: usize) -> Result<(&'static Control, &'static [Cell])> {
        let range = self.ring_range(rank, seat);
        self.mapping.reserve(range.clone()).map_err(no_memory)?;
        let cells = (range.len() - size_of::<Control>()) / size_of::<Cell>();
        // SAFETY: the range is inside the mapping and aligned, and any bits are valid for atomics.
        unsafe {
            let control = self.mapping.base().add(range.start).cast::<Control>();
            Ok((&*control, slice::from_raw_parts(control.add(1).cast(), cells)))
        }
    }

    /// Makes a ring as new. Nobody may be using it.
    pub fn clear_ring(&self, rank: usize, seat: usize) {
        let range = self.ring_range(rank, seat);
        for word in self.words(range.start, range.len() / 8) {
            word.store(0, Relaxed);
        }
    }

    pub fn pool_blocks(&self) -> usize {
        self.layout.pool_blocks
    }

    pub fn pool(&self, rank: usize) -> *mut u8 {
        self.mapping.base().wrapping_add(self.layout.pool(rank))
    }

    /// Allocates a range of the pool of `rank`.
    pub fn reserve_pool(&self, rank: usize, range: Range<usize>) -> Result<()> {
        let start = self.layout.pool(rank);
        self.mapping.reserve(start + range.start..start + range.end).map_err(no_memory)
    }

    #[inline(always)]
    pub fn tray(&self, tray: Tray) -> *mut u8 {
        self.mapping.base().wrapping_add(self.tray_range(tray).start)
    }

    pub fn reserve_tray(&self, tray: Tray) -> Result<()> {
        self.mapping.reserve(self.tray_range(tray)).map_err(no_memory)
    }

    #[inline(always)]
    fn tray_range(&self, Tray(number): Tray) -> Range<usize> {
        assert!(number < self.ranks() * TRAYS_PER_RANK);
        let start = self.layout.trays + number * TRAY_ROOM;
        start..start + TRAY_ROOM
    }

    fn ring_range(&self, rank: usize, seat: usize) -> Range<usize> {
        assert!(rank < self.ranks() && seat < self.seats());
        let start_of =
            |seat| self.layout.guest_book(rank) + Layout::ring_offset(self.ranks(), self.layout.ring_bytes, seat);
        start_of(seat)..start_of(seat + 1)
    }

    fn words(&self, offset: usize, count: usize) -> &'static [AtomicU64] {
        assert!(offset + 8 * count <= self.mapping.bytes());
        // SAFETY: the range is inside the mapping and aligned, and any bits are valid for atomics.
        unsafe { slice::from_raw_parts(self.mapping.base().add(offset).cast(), count) }
    }
}

fn no_memory(cause: std::io::Error) -> error::Error {
    error!(NoMem, "cannot get shared memory for messages: {cause}")
}
