//! The layout of the memory that one job's ranks on one host share. Each lane has a segment, one after another in a file:
//!
//! ```text
//! board | flags of each rank | rings into rank 0 | rings into rank 1 | ... | migratory buffers | pool of rank 0 | ...
//! ```
//! A sender's ring into a rank is its *seat* there. The job's own ranks have fixed seats, and processes of other jobs
//! claim one of the rest. Only lane 0 uses its board. Pages exist only once they are used.

use super::ring::Cell;
use super::validity::Validity;
use crate::error;
use crate::error::Result;
use crate::os::lock::LANES;
use crate::os::memory::{MIN_PAGE, Mapped, Mapping, page_size};
use crate::os::skew;
use crate::runtime::Board;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

/// The unit of a pool, and the longest payload.
pub const BLOCK: usize = 64 << 10;
/// The longest payload in a migratory buffer.
pub const MIGRATORY: usize = 32 << 10;
/// Such a buffer has its pages to itself, as the prefetcher of its reader would take lines from the writer of the next.
pub const MIGRATORY_ROOM: usize = MIGRATORY + MIN_PAGE;
/// They have one bit each in [`Flags::returned_buffers`].
pub const MIGRATORY_PER_RANK: usize = 32;
/// How many processes of other jobs may be sending to one rank at a time.
const GUEST_SEATS: usize = 1024;
/// So many of them have rings as long as those within a job. The rest have the shortest, to spare address space.
const ROOMY_GUEST_SEATS: usize = 32;
const SHORTEST_RING: usize = 2 << 10;

/// Keeps words with different writers out of reach of the adjacent-line prefetcher.
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

/// One for each rank.
#[repr(C)]
pub struct Flags {
    /// Written by the rank, with release: nonzero once it has finalized.
    pub closed: AtomicU64,
    pub validity: Validity,
    /// One bit for each of the rank's buffers that its holder has given up. Holders release; the rank swaps with acquire.
    pub returned_buffers: Apart<AtomicU64>,
}

/// How senders get a rank's attention. Senders release; the rank swaps with acquire.
#[derive(Clone)]
pub struct Bells(Mapped<[AtomicU64]>);

impl Bells {
    /// Bit `w % 64` is set after word `w` is.
    #[inline(always)]
    pub fn summary(&self) -> &AtomicU64 {
        &self.0[0]
    }

    /// One bit for each seat whose ring has news.
    pub fn words(&self) -> &[AtomicU64] {
        &self.0[1..]
    }

    #[inline(never)]
    pub fn ring(&self, seat: usize) {
        self.words()[seat / 64].fetch_or(1 << (seat % 64), Release);
        self.summary().fetch_or(1 << (seat / 64 % 64), Release);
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
}

/// Rarely written by the receiver, and read at every send; relaxed.
#[repr(C, align(128))]
pub struct Advice {
    /// Nonzero while the receiver polls this ring, so that the bell need not ring.
    pub watched: AtomicU64,
    /// See [`super::Writing`].
    pub non_temporal_penalty: crate::os::atomic::AtomicU64,
    pub single_copy: Choices,
}

/// How many ranges of message length choose between get and pipeline, each for itself.
pub const LENGTHS: usize = 6;

/// A pair's leader's latest choice for each range: whether to get in the lowest bit, and above it a count of its messages.
pub type Choices = [AtomicU8; LENGTHS];

/// One lane of one job, as mapped here.
pub struct Segment {
    mapping: Arc<Mapping>,
    board: Board,
    layout: Layout,
}

#[derive(Clone, Copy)]
struct Layout {
    ranks: usize,
    flags: usize,
    flags_bytes: usize,
    rings: usize,
    ring_bytes: usize,
    migratory: usize,
    pools: usize,
    pool_blocks: usize,
}

impl Layout {
    fn new(ranks: usize) -> Self {
        let seats = ranks + GUEST_SEATS;
        let flags = Board::bytes(ranks);
        let flags_bytes = (size_of::<Flags>() + 8 * (1 + seats.div_ceil(64))).next_multiple_of(align_of::<Flags>());
        let rings = (flags + ranks * flags_bytes).next_multiple_of(page_size());
        // If every pair talks, a rank's rings take at most about half a megabyte.
        let ring_bytes = ((512 << 10) / ranks.next_power_of_two()).clamp(SHORTEST_RING, 16 << 10);
        let migratory = (rings + ranks * Self::ring_offset(ranks, ring_bytes, seats)).next_multiple_of(page_size());
        let pools = migratory + ranks * MIGRATORY_PER_RANK * MIGRATORY_ROOM + skew::SAFE_START;
        let pool_blocks = Segment::quota_among(ranks) * (ranks + 4) + 64;
        Self { ranks, flags, flags_bytes, rings, ring_bytes, migratory, pools, pool_blocks }
    }

    /// Where the ring of a seat starts, counted from its rank's table of guests.
    fn ring_offset(ranks: usize, ring_bytes: usize, seat: usize) -> usize {
        let roomy = seat.min(ranks + ROOMY_GUEST_SEATS);
        8 * GUEST_SEATS + roomy * ring_bytes + (seat - roomy) * SHORTEST_RING
    }

    fn seats(&self) -> usize {
        self.ranks + GUEST_SEATS
    }

    /// A rank's table of guests is followed by its rings.
    fn guests(&self, rank: usize) -> usize {
        self.rings + rank * Self::ring_offset(self.ranks, self.ring_bytes, self.seats())
    }

    fn pool(&self, rank: usize) -> usize {
        self.pools + rank * self.pool_blocks * BLOCK
    }
}

impl Segment {
    /// The length of one lane's segment.
    pub fn bytes(ranks: usize) -> usize {
        Layout::new(ranks).pool(ranks).next_multiple_of(page_size())
    }

    /// `board` is the one at the start of the file, if that is mapped already.
    pub fn map(file: &File, ranks: usize, lane: usize, board: Option<&Board>) -> Result<Segment> {
        let bytes = Self::bytes(ranks);
        let mapping = Arc::new(Mapping::of_range(file, lane * bytes..(lane + 1) * bytes).map_err(no_memory)?);
        let board = board.cloned().unwrap_or_else(|| Board::within(&mapping, ranks));
        Ok(Segment { mapping, board, layout: Layout::new(ranks) })
    }

    /// Maps lane 0 of another job, whose file must already be as large as its rank count says.
    pub fn map_existing(file: &File, ranks: usize) -> Result<Segment> {
        let bytes = file.metadata().map_err(no_memory)?.len() as usize;
        let fits = (1..1 << 20).contains(&ranks) && (1..=LANES).any(|lanes| lanes * Self::bytes(ranks) == bytes);
        crate::ensure!(
            fits,
            Other,
            "the shared memory of another job is not that of {ranks} ranks of this Tutti version"
        );
        Self::map(file, ranks, 0, None)
    }

    pub fn reserve_flags(&self) -> Result<()> {
        self.mapping.reserve(self.layout.flags..self.layout.rings).map_err(no_memory)
    }

    pub fn ranks(&self) -> usize {
        self.layout.ranks
    }

    /// How many of a sender's blocks one receiver may hold. The pool is large enough for all to do so at once.
    pub fn quota_among(ranks: usize) -> usize {
        (128 / ranks).clamp(3, 16)
    }

    pub fn board(&self) -> &Board {
        &self.board
    }

    pub fn flags(&self, rank: usize) -> Mapped<Flags> {
        // SAFETY: they are all atomics.
        unsafe { self.mapping.items::<Flags>(self.layout.flags + rank * self.layout.flags_bytes, 1) }
            .part(|only| &only[0])
    }

    pub fn bells(&self, rank: usize) -> Bells {
        let start = self.layout.flags + rank * self.layout.flags_bytes + size_of::<Flags>();
        Bells(self.words(start, 1 + self.layout.seats().div_ceil(64)))
    }

    /// The process that holds each guest seat of `rank`, or 0. Guests claim by compare-and-swap with acquire; the
    /// rank releases a seat after clearing its ring.
    pub fn guests(&self, rank: usize) -> Mapped<[AtomicU64]> {
        self.words(self.layout.guests(rank), GUEST_SEATS)
    }

    /// Allocates the ring from `seat` into `rank`.
    pub fn ring(&self, rank: usize, seat: usize) -> Result<(Mapped<Control>, Mapped<[Cell]>)> {
        let range = self.ring_range(rank, seat);
        self.mapping.reserve(range.clone()).map_err(no_memory)?;
        let cells = (range.len() - size_of::<Control>()) / size_of::<Cell>();
        // SAFETY: both hold only atomics and `UnsafeCell`s of integers.
        unsafe {
            let control = self.mapping.items::<Control>(range.start, 1).part(|only| &only[0]);
            Ok((control, self.mapping.items(range.start + size_of::<Control>(), cells)))
        }
    }

    /// Makes a ring as new. Nobody may be using it.
    pub fn clear_ring(&self, rank: usize, seat: usize) {
        let range = self.ring_range(rank, seat);
        self.words(range.start, range.len() / 8).iter().for_each(|word| word.store(0, Relaxed));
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
    pub fn migratory(&self, number: usize) -> *mut u8 {
        self.mapping.base().wrapping_add(self.migratory_range(number).start)
    }

    pub fn reserve_migratory(&self, number: usize) -> Result<()> {
        self.mapping.reserve(self.migratory_range(number)).map_err(no_memory)
    }

    #[inline(always)]
    fn migratory_range(&self, number: usize) -> Range<usize> {
        assert!(number < self.ranks() * MIGRATORY_PER_RANK);
        let start = self.layout.migratory + number * MIGRATORY_ROOM;
        start..start + MIGRATORY_ROOM
    }

    fn ring_range(&self, rank: usize, seat: usize) -> Range<usize> {
        assert!(rank < self.ranks() && seat < self.layout.seats());
        let start_of =
            |seat| self.layout.guests(rank) + Layout::ring_offset(self.ranks(), self.layout.ring_bytes, seat);
        start_of(seat)..start_of(seat + 1)
    }

    fn words(&self, offset: usize, count: usize) -> Mapped<[AtomicU64]> {
        // SAFETY: any bits are valid for atomics.
        unsafe { self.mapping.items(offset, count) }
    }
}

/// Where a process lives: its job's segment, and its index among that job's ranks on this host.
#[derive(Clone)]
pub struct Place {
    pub segment: std::rc::Rc<Segment>,
    pub rank: usize,
}

fn no_memory(cause: std::io::Error) -> error::Error {
    error!(NoMem, "cannot get shared memory for messages: {cause}")
}
