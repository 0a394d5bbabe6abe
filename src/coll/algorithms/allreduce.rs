//! Allreduce. In every algorithm all ranks get the same bits.
//!
//! On a [`Cube`], q is the number of corners. If p is not q, there are 2 (p - q) more messages, and 2 (α + nβ) + nγ
//! more time.

use super::partial::{Partial, halves};
use super::prelude::*;
use super::{allgather, hierarchical, inter};

impl Perform for Allreduce {
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()> {
        let operands = &self.0;
        if step.is_inter() {
            return Box::pin(inter::allreduce(step, operands)).await;
        }
        match algorithm {
            Algorithm::Hierarchical | Algorithm::Pipelined => {
                Box::pin(hierarchical::allreduce(step, operands, algorithm)).await
            }
            Algorithm::Ring => Box::pin(ring(step, operands)).await,
            Algorithm::Halving => Box::pin(halving(step, operands)).await,
            _ => doubling(step, operands).await,
        }
    }
}

/// Recursive doubling, in rank order: lg q (α + nβ + nγ), in q lg q messages.
async fn doubling<N: Network>(step: Step<'_, N>, operands: &Operands) -> Result<()> {
    let (cube, mut partial) = (Cube::new(step.size(), 0), Partial::of(operands));
    if partial.fold(step, cube).await? {
        for distance in distances(cube.corners) {
            partial.trade(step, cube.partner(step.rank(), distance), partial.all(), partial.all()).await?;
        }
        partial.settle()?;
    }
    unfold(step, cube, &operands.recv).await
}

/// Reduce-scatter by halving, then allgather by doubling (Rabenseifner), in rank order: 2 lg q α + 2nβ + nγ, in
/// 2q lg q messages.
async fn halving<N: Network>(step: Step<'_, N>, operands: &Operands) -> Result<()> {
    let (cube, mut partial) = (Cube::new(step.size(), 0), Partial::of(operands));
    let recv = &operands.recv;
    if partial.fold(step, cube).await? {
        let start = |index| cut(recv.count(), cube.corners, index);
        partial.halve(step, cube, start).await?;
        partial.settle()?;
        for distance in distances(cube.corners).rev() {
            let (missing, held) = halves(cube, cube.corner_of(step.rank()), distance, start);
            let partner = cube.partner(step.rank(), distance);
            step.exchange(partner, &part(recv, held), partner, &part(recv, missing)).await?;
        }
    }
    unfold(step, cube, recv).await
}

/// Passes the result to the ranks that stood aside.
async fn unfold<N: Network>(step: Step<'_, N>, cube: Cube, result: &Buffer) -> Result<()> {
    match cube.twin(step.rank()) {
        None => Ok(()),
        Some(twin) if cube.stands(step.rank()) => step.send(twin, result).await,
        Some(twin) => step.recv_block(twin, result, true).await,
    }
}

/// Each piece is reduced on one trip round a ring, and spread on a second: 2 (p - 1) α + 2nβ + nγ for any p, in
/// 2p (p - 1) messages. It reorders the operands.
async fn ring<N: Network>(step: Step<'_, N>, operands: &Operands) -> Result<()> {
    let (input, recv, size) = (operands.input(), &operands.recv, step.size());
    if size == 1 {
        return Partial::of(operands).settle();
    }
    let piece_of = |buffer, rank| part(buffer, piece(recv.count(), size, rank));
    let spare = scratch_like(&piece_of(recv, 0))?;
    let mut outgoing = piece_of(input, step.before(1));
    for owner in (2..=size).map(|age| step.before(age)) {
        let result = piece_of(recv, owner);
        let landing = spare.slice(0, result.count());
        step.exchange(step.after(1), &outgoing, step.before(1), &landing).await?;
        operands.op.combine(&landing, &piece_of(input, owner), &result);
        outgoing = result;
    }
    allgather::ring(step, |rank| piece_of(recv, rank), |rank| piece_of(recv, rank)).await
}
