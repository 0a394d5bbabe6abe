//! Allreduce. In every algorithm all ranks get the same bits.
//!
//! On a [`Cube`], q is the number of corners. If p is not q, there are 2 (p - q) more messages, and 2 (α + nβ) + nγ
//! more time.

use super::partial::{Partial, halves};
use super::prelude::*;
use super::{allgather, hierarchical, inter};
use crate::coll::combiner::Combiner;
use crate::coll::step::Exchange;
use crate::datatype::RawBytes;
use std::mem::MaybeUninit;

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

/// A vector of up to so many bytes needs no allocation.
const SHORT: usize = 128;

/// Recursive doubling, in rank order: lg q (α + nβ + nγ), in q lg q messages.
///
/// It is what a new communicator does most, so it works on the packed form, and builds next to nothing.
#[inline(always)]
#[expect(clippy::manual_async_fn, reason = "only a block can be marked for inlining")]
fn doubling<N: Network>(step: Step<'_, N>, operands: &Operands) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let (me, cube, bytes) = (step.rank(), Cube::new(step.size(), 0), operands.recv.bytes());
        let combiner = Combiner::new(&operands.op, &operands.recv);
        let (mut packed, mut short, mut long) = (None, MaybeUninit::<[u8; SHORT]>::uninit(), None);
        let (mut own, result) = match operands.input().contiguous().zip(operands.recv.contiguous()) {
            Some(both) => both,
            None => {
                let copy = packed.insert(Box::new(operands.input().packed_copy()?));
                (copy.base(), copy.base())
            }
        };
        let spare =
            if bytes <= SHORT { short.as_mut_ptr().cast() } else { long.insert(Box::new(staging(bytes)?)).base() };
        // SAFETY: each of the three places has so many bytes, and outlives the transfers.
        let at = move |place| Buffer::from(unsafe { RawBytes::new(place, bytes) });
        let twin = cube.twin(me);
        if let Some(twin) = twin.filter(|_| !cube.stands(me)) {
            let sending = step.send(twin, &at(own));
            sending.await?;
            let receiving = step.recv(twin, &at(result));
            receiving.await?;
        } else {
            for round in usize::from(twin.is_none())..=cube.corners.ilog2() as usize {
                let partner = if round == 0 { me ^ 1 } else { cube.partner(me, 1 << (round - 1)) };
                let sending = (round > 0).then(|| step.send(partner, &at(own)));
                let exchange = Exchange::of(sending, step.recv(partner, &at(spare)));
                exchange.await?;
                let (left, right) = if partner < me { (spare, own) } else { (own, spare) };
                // SAFETY: the result is our own operand, or overlaps neither.
                unsafe { combiner.combine(left, right, result, bytes)? };
                own = result;
            }
            if own != result {
                at(result).copy_from(&at(own))?;
            }
            if let Some(twin) = twin {
                let sending = step.send(twin, &at(result));
                sending.await?;
            }
        }
        packed.map_or(Ok(()), |packed| operands.recv.copy_from(&packed))
    }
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
