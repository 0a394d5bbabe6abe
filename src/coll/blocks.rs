//! A buffer that is divided among ranks.

use crate::datatype::{Buffer, Datatype};
use crate::error::Result;

/// One block for each rank.
#[derive(Clone)]
pub enum Blocks {
    /// Blocks of `each` elements, side by side in `all`.
    Even {
        all: Buffer,
        each: usize,
    },
    Varied(Vec<Buffer>),
}

impl Blocks {
    #[inline]
    pub fn block(&self, rank: usize) -> Buffer {
        match self {
            Self::Even { all, each } => all.slice(rank * each, *each),
            Self::Varied(blocks) => blocks[rank].clone(),
        }
    }

    pub(super) fn block_bytes(&self, rank: usize) -> usize {
        match self {
            Self::Even { all, each } => each * all.datatype().size(),
            Self::Varied(blocks) => blocks[rank].bytes(),
        }
    }

    pub(super) fn total_bytes(&self) -> usize {
        match self {
            Self::Even { all, .. } => all.bytes(),
            Self::Varied(blocks) => blocks.iter().map(Buffer::bytes).sum(),
        }
    }

    /// All blocks as one buffer, if they are even.
    #[inline]
    pub(super) fn whole(&self) -> Option<&Buffer> {
        match self {
            Self::Even { all, .. } => Some(all),
            Self::Varied(_) => None,
        }
    }
}

/// The elements `range` of a buffer.
pub(super) fn part(buffer: &Buffer, range: std::ops::Range<usize>) -> Buffer {
    buffer.slice(range.start, range.len())
}

/// Room for packed data.
pub(super) fn staging(bytes: usize) -> Result<Buffer> {
    Buffer::scratch(bytes, &Datatype::byte())
}

/// Room for a buffer of the same shape.
pub(super) fn scratch_like(buffer: &Buffer) -> Result<Buffer> {
    Buffer::scratch(buffer.count(), buffer.datatype())
}

/// The running totals of `lengths`, from 0 to their sum.
pub fn starts(lengths: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let totals = lengths.into_iter().scan(0, |total, length| {
        *total += length;
        Some(*total)
    });
    std::iter::once(0).chain(totals).collect()
}

/// Cuts a buffer into consecutive parts of these numbers of elements.
pub(super) fn split(buffer: &Buffer, counts: impl IntoIterator<Item = usize>) -> Vec<Buffer> {
    starts(counts).windows(2).map(|ends| part(buffer, ends[0]..ends[1])).collect()
}
