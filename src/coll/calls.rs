//! The arguments of each collective. A buffer that is `None` is in place, or means nothing on this rank.

use super::blocks::{Blocks, Starts};
use super::edges::Edges;
use crate::datatype::Buffer;
use crate::op::Reduction;
use crate::pml::Rank;
use std::ops::Range;
use std::rc::Rc;

/// The root of a collective, as this process names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank of the team, or of its remote group if it has one.
    At(Rank),
    /// This process, in a team of two groups (`MPI_ROOT`).
    Here,
    /// Another process of this group, in a team of two groups (`MPI_PROC_NULL`).
    Beside,
}

impl Root {
    pub(super) fn at(rank: usize) -> Self {
        Self::At(Rank(rank as u32))
    }

    /// The rank, in a team of one group.
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        let Self::At(rank) = self else { unreachable!("only a team of two groups has other roots") };
        rank.index()
    }
}

pub struct Barrier;

pub struct Bcast {
    pub data: Buffer,
    pub root: Root,
}

pub struct Gather {
    pub send: Option<Buffer>,
    pub recv: Option<Blocks>,
    pub root: Root,
    /// Whether every rank knows that all blocks are of one size. The root's are then [`Blocks::Even`].
    pub even: bool,
}

pub struct Scatter {
    pub send: Option<Blocks>,
    pub recv: Option<Buffer>,
    pub root: Root,
    /// Whether every rank knows that all blocks are of one size. The root's are then [`Blocks::Even`].
    pub even: bool,
}

pub struct Allgather {
    pub send: Option<Buffer>,
    pub recv: Blocks,
}

pub struct Alltoall {
    pub send: Option<Blocks>,
    pub recv: Blocks,
}

/// The operands of a reduction that gives every rank a result.
pub struct Operands {
    pub send: Option<Buffer>,
    pub recv: Buffer,
    pub op: Reduction,
}

impl Operands {
    #[inline]
    pub(super) fn input(&self) -> &Buffer {
        self.send.as_ref().unwrap_or(&self.recv)
    }
}

pub struct Reduce {
    /// The root's `recv`, if the call is in place or the root contributes nothing.
    pub send: Buffer,
    pub recv: Option<Buffer>,
    pub op: Reduction,
    pub root: Root,
}

pub struct Allreduce(pub Operands);

pub struct Scan(pub Operands);

pub struct Exscan(pub Operands);

pub struct ReduceScatter {
    /// The whole vector. In place, `recv` is its beginning.
    pub send: Buffer,
    pub recv: Buffer,
    pub op: Reduction,
    /// Rank `r` gets the elements `starts[r]..starts[r + 1]`.
    pub starts: Starts,
}

impl ReduceScatter {
    #[inline(always)]
    pub(super) fn block(&self, rank: usize) -> Range<usize> {
        self.starts[rank]..self.starts[rank + 1]
    }

    #[inline(always)]
    pub(super) fn is_in_place(&self) -> bool {
        self.send.base() == self.recv.base()
    }
}

/// An allgather or alltoall along the edges of a topology.
pub struct NeighbourExchange {
    pub send: Blocks,
    pub recv: Blocks,
    pub edges: Rc<Edges>,
}
