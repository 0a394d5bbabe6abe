//! What each call tells the table that chooses its algorithm.

use super::blocks::Blocks;
use super::calls::*;
use super::selection::{Kind, Selection};
use crate::datatype::{Buffer, Format};
use crate::op::Reduction;

pub trait Demand {
    const KIND: Kind;

    /// Of the vector, or of one block where there is a block for each of the `ranks`.
    #[inline(always)]
    fn bytes(&self, _ranks: usize) -> usize {
        0
    }

    /// For a call that only moves data, [`super::selection::Shape::regular`].
    #[inline(always)]
    fn is_regular(&self) -> bool {
        true
    }

    #[inline(always)]
    fn is_regular_under(&self, selection: &Selection) -> bool {
        self.reduction().map_or_else(|| self.is_regular(), |(op, _)| op.is_commutative() && !selection.reproducible)
    }

    /// The operation, and a buffer of its items.
    #[inline(always)]
    fn reduction(&self) -> Option<(&Reduction, &Buffer)> {
        None
    }

    /// Whether the call runs a function of the user's.
    #[inline(always)]
    fn calls_user(&self) -> bool {
        self.reduction().is_some_and(|(op, _)| op.op().is_none())
    }

    /// Whether the result can depend on how the operands are bracketed.
    fn may_round(&self) -> bool {
        let is_floating = |format| matches!(format, Format::Real | Format::Extended | Format::Complex(_));
        let element = self.reduction().and_then(|(_, items)| items.datatype().element());
        self.calls_user() || element.is_some_and(|element| is_floating(element.format()))
    }
}

impl Demand for Barrier {
    const KIND: Kind = Kind::Barrier;
}

impl Demand for NeighbourExchange {
    const KIND: Kind = Kind::Neighbours;
}

impl Demand for Bcast {
    const KIND: Kind = Kind::Bcast;

    #[inline(always)]
    fn bytes(&self, _: usize) -> usize {
        self.data.bytes()
    }

    #[inline(always)]
    fn is_regular(&self) -> bool {
        !Self::KIND.forgives_spare_room()
    }
}

#[inline(always)]
fn one_block(own: &Option<Buffer>, all: &Option<Blocks>) -> usize {
    all.as_ref().map_or_else(|| own.as_ref().map_or(0, Buffer::bytes), |all| all.block_bytes(0))
}

impl Demand for Gather {
    const KIND: Kind = Kind::Gather;

    #[inline(always)]
    fn bytes(&self, _: usize) -> usize {
        one_block(&self.send, &self.recv)
    }

    #[inline(always)]
    fn is_regular(&self) -> bool {
        self.even
    }
}

impl Demand for Scatter {
    const KIND: Kind = Kind::Scatter;

    #[inline(always)]
    fn bytes(&self, _: usize) -> usize {
        one_block(&self.recv, &self.send)
    }

    #[inline(always)]
    fn is_regular(&self) -> bool {
        self.even
    }
}

impl Demand for Allgather {
    const KIND: Kind = Kind::Allgather;

    #[inline(always)]
    fn bytes(&self, ranks: usize) -> usize {
        if self.recv.whole().is_some() { self.recv.block_bytes(0) } else { self.recv.total_bytes(ranks) / ranks }
    }
}

impl Demand for Alltoall {
    const KIND: Kind = Kind::Alltoall;

    #[inline(always)]
    fn bytes(&self, _: usize) -> usize {
        self.recv.block_bytes(0)
    }

    #[inline(always)]
    fn is_regular(&self) -> bool {
        self.recv.whole().is_some()
    }
}

macro_rules! reductions {
    ($($call:ident: $kind:ident, |$this:ident| $reduction:expr;)*) => {$(
        impl Demand for $call {
            const KIND: Kind = Kind::$kind;

            #[inline(always)]
            fn bytes(&self, _: usize) -> usize {
                self.reduction().map_or(0, |(_, vector)| vector.bytes())
            }

            #[inline(always)]
            fn reduction(&self) -> Option<(&Reduction, &Buffer)> {
                let $this = self;
                Some($reduction)
            }
        }
    )*};
}

reductions! {
    Reduce: Reduce, |call| (&call.op, &call.send);
    Allreduce: Allreduce, |call| (&call.0.op, &call.0.recv);
    ReduceScatter: ReduceScatter, |call| (&call.op, &call.send);
    Scan: Scan, |call| (&call.0.op, &call.0.recv);
    Exscan: Scan, |call| (&call.0.op, &call.0.recv);
}
