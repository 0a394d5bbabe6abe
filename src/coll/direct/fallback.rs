//! Reductions over messages that round exactly as the slots do, for a team on one host that could get none.
//!
//! Otherwise a sum's bits would depend on how many other communicators are alive, or on free descriptors.

use super::reduction::{Combiner, LONGEST_BY_TREE};
use super::tree::{Shape, Tree};
use crate::coll::blocks::{split, staging};
use crate::coll::patterns::piece;
use crate::coll::{Allgather, Alltoall, Blocks, Collective, Gather, Root, Team};
use crate::datatype::Buffer;
use crate::error::Result;

/// As [`super::reduce`].
pub fn reduce(
    team: &Team, shape: Shape, combiner: Combiner<'_>, input: &Buffer, output: Option<&Buffer>, root: Option<usize>,
) -> Result<()> {
    let packed = input.packed_copy()?;
    let result = match packed.bytes() {
        ..=LONGEST_BY_TREE => whole(team, shape, combiner, packed)?,
        _ => by_slices(team, shape.ranks, combiner, packed, root)?,
    };
    output.map_or(Ok(()), |output| output.copy_from(&result))
}

/// Every rank gets all vectors, and evaluates the whole expression: an allgather and (p - 1) n γ.
fn whole(team: &Team, shape: Shape, combiner: Combiner<'_>, own: Buffer) -> Result<Buffer> {
    let each = own.bytes();
    let call = Allgather { send: Some(own), recv: Blocks::Even { all: staging(shape.ranks * each)?, each } };
    call.run(team)?;
    let vector = |rank| call.recv.block(rank);
    match Tree::at(0, shape) {
        Some(top) => fold_subtree(top, combiner, &vector),
        None => fold(combiner, (0..shape.ranks).map(vector).collect()),
    }
}

fn fold_subtree(tree: Tree, combiner: Combiner<'_>, vector: &dyn Fn(usize) -> Buffer) -> Result<Buffer> {
    let children = tree.children().map(|rank| fold_subtree(tree.moved_to(rank), combiner, vector));
    fold(combiner, std::iter::once(Ok(vector(tree.rank))).chain(children).collect::<Result<_>>()?)
}

/// Every rank reduces one slice of all vectors: an alltoall, n γ, and a gather or allgather.
fn by_slices(team: &Team, ranks: usize, combiner: Combiner<'_>, own: Buffer, root: Option<usize>) -> Result<Buffer> {
    let (me, items) = (team.channel().rank().index(), own.bytes() / combiner.item);
    let length_of = |rank| piece(items, ranks, rank).len() * combiner.item;
    let slices = Blocks::Varied(split(&own, (0..ranks).map(length_of)));
    let operands = split(&staging(ranks * length_of(me))?, std::iter::repeat_n(length_of(me), ranks));
    Alltoall { send: Some(slices.clone()), recv: Blocks::Varied(operands.clone()) }.run(team)?;
    let send = Some(fold(combiner, operands)?);
    match root {
        None => Allgather { send, recv: slices }.run(team)?,
        Some(root) => {
            Gather { send, recv: (root == me).then_some(slices), root: Root::at(root), even: false }.run(team)?
        }
    }
    Ok(own)
}

/// Combines packed operands of one length from the right, into the last.
fn fold(combiner: Combiner<'_>, mut operands: Vec<Buffer>) -> Result<Buffer> {
    let total = operands.pop().expect("there is at least one operand");
    for left in operands.iter().rev().filter(|left| left.bytes() > 0) {
        // SAFETY: both are bytes of one length, and lie apart.
        unsafe { combiner.combine(left.base(), total.base(), total.base(), total.bytes())? };
    }
    Ok(total)
}
