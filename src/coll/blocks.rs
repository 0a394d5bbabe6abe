//! A buffer that is divided among ranks.

use super::span::Span;
use crate::datatype::{Buffer, Datatype};
use crate::error::Result;
use smallvec::SmallVec;
use std::ops::Range;

/// One block for each rank.
#[derive(Clone)]
pub enum Blocks {
    /// Blocks of `each` elements, side by side in `all`.
    Even {
        all: Buffer,
        each: usize,
    },
    Placed(Placed),
    Varied(Vec<Buffer>),
    /// One buffer that is sent to every rank.
    Same(Buffer),
}

/// Blocks of one type, each at a displacement in extents from one address, and with a count.
#[derive(Clone)]
pub struct Placed {
    origin: Buffer,
    places: Places,
}

pub type Places = SmallVec<[(isize, usize); 4]>;

impl Placed {
    /// # Safety
    /// Each block lies in memory that is as valid as `origin`'s.
    #[inline(always)]
    pub unsafe fn new(origin: Buffer, places: Places) -> Self {
        Self { origin, places }
    }
}

impl Blocks {
    #[inline]
    pub fn block(&self, rank: usize) -> Buffer {
        match self {
            Self::Even { all, each } => all.slice(rank * each, *each),
            // SAFETY: the promise of the blocks' maker.
            Self::Placed(Placed { origin, places }) => unsafe { origin.displaced(places[rank].0, places[rank].1) },
            Self::Varied(blocks) => blocks[rank].clone(),
            Self::Same(block) => block.clone(),
        }
    }

    /// How many there are. Blocks that are all empty, or all the same, may count as none.
    pub(super) fn count(&self) -> usize {
        match self {
            Self::Even { all, each } => all.count().checked_div(*each).unwrap_or(0),
            Self::Placed(placed) => placed.places.len(),
            Self::Varied(blocks) => blocks.len(),
            Self::Same(_) => 0,
        }
    }

    /// Like [`Blocks::block`], and cheaper.
    #[inline(always)]
    pub(super) fn span(&self, rank: usize) -> Span<'_> {
        match self {
            Self::Even { all, each } => {
                let bytes = each * all.datatype().size();
                Span::of(all).part(rank * bytes..(rank + 1) * bytes)
            }
            Self::Placed(Placed { origin, places }) => {
                let ((place, count), datatype) = (places[rank], origin.datatype());
                // SAFETY: the promise of the blocks' maker.
                unsafe {
                    Span::of_items(
                        origin.base().wrapping_offset(place.wrapping_mul(datatype.extent())),
                        count,
                        datatype,
                    )
                }
            }
            Self::Varied(blocks) => Span::of(&blocks[rank]),
            Self::Same(block) => Span::of(block),
        }
    }

    #[inline(always)]
    pub(super) fn block_bytes(&self, rank: usize) -> usize {
        match self {
            Self::Even { all, each } => each * all.datatype().size(),
            Self::Placed(Placed { origin, places }) => places[rank].1 * origin.datatype().size(),
            Self::Varied(blocks) => blocks[rank].bytes(),
            Self::Same(block) => block.bytes(),
        }
    }

    pub(super) fn total_bytes(&self, ranks: usize) -> usize {
        self.whole().map_or_else(|| (0..ranks).map(|rank| self.block_bytes(rank)).sum(), Buffer::bytes)
    }

    /// All blocks as one buffer, if they are even.
    #[inline(always)]
    pub(super) fn whole(&self) -> Option<&Buffer> {
        if let Self::Even { all, .. } = self { Some(all) } else { None }
    }
}

/// The elements `range` of a buffer.
pub fn part(buffer: &Buffer, range: Range<usize>) -> Buffer {
    buffer.slice(range.start, range.len())
}

/// Room for packed data.
pub fn staging(bytes: usize) -> Result<Buffer> {
    Buffer::scratch(bytes, &Datatype::byte())
}

/// Room for a buffer of the same shape.
pub fn scratch_like(buffer: &Buffer) -> Result<Buffer> {
    Buffer::scratch(buffer.count(), buffer.datatype())
}

/// A list that is built in registers if it is short.
#[inline(always)]
pub fn list<T: Copy + Default, const N: usize>(length: usize, item: impl Fn(usize) -> T) -> SmallVec<[T; N]> {
    if length > N {
        return SmallVec::from_vec((0..length).map(item).collect());
    }
    let mut items = [T::default(); N];
    for (index, place) in items.iter_mut().enumerate() {
        if index < length {
            *place = item(index);
        }
    }
    SmallVec::from_buf_and_len(items, length)
}

pub type Starts = SmallVec<[usize; 5]>;

/// The running totals of `lengths`, from 0 to their sum.
#[inline(always)]
pub fn starts(lengths: impl IntoIterator<Item = usize>) -> Starts {
    let (mut starts, mut total) = (Starts::new(), 0_usize);
    starts.push(total);
    for length in lengths {
        total = total.saturating_add(length);
        starts.push(total);
    }
    starts
}

/// Cuts a buffer into consecutive parts of these numbers of elements.
pub fn split(buffer: &Buffer, counts: impl IntoIterator<Item = usize>) -> Vec<Buffer> {
    starts(counts).windows(2).map(|ends| part(buffer, ends[0]..ends[1])).collect()
}
