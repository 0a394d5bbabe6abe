//! Reduce-scatter, into even or varied blocks.

use super::partial::Partial;
use super::prelude::*;
use super::{hierarchical, inter};

impl Perform for ReduceScatter {
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()> {
        if step.is_inter() {
            return Box::pin(inter::reduce_scatter(step, self)).await;
        }
        match algorithm {
            Algorithm::Hierarchical => Box::pin(hierarchical::reduce_scatter(step, self)).await,
            Algorithm::Pairwise => pairwise(step, self).await,
            _ => halving(step, self).await,
        }
    }
}

impl ReduceScatter {
    /// Stores this rank's result, which in place may overlap where it goes.
    fn deliver(&self, result: &Buffer) -> Result<()> {
        if result.base() == self.recv.base() { Ok(()) } else { self.recv.copy_from(result) }
    }
}

/// Each rank sends every other its block: (p - 1) α + nβ + nγ, in p (p - 1) messages. It reorders the operands.
async fn pairwise<N: Network>(step: Step<'_, N>, call: &ReduceScatter) -> Result<()> {
    let own = part(&call.send, call.block(step.rank()));
    // In place, the receive buffer holds blocks that are still to be sent.
    let mut partial = Partial::new(&own, (!call.is_in_place()).then_some(&call.recv), &call.op);
    for distance in 1..step.size() {
        let (to, landing) = (step.after(distance), partial.landing(partial.all())?);
        step.exchange(to, &part(&call.send, call.block(to)), step.before(distance), &landing).await?;
        partial.merge(partial.all(), &landing, false);
    }
    call.deliver(&partial.value(partial.all()))
}

/// Recursive halving in rank order on a [`Cube`] of q corners, then one message to each block's owner:
/// (lg q + 1) α + nβ + nγ, in at most q lg q + p messages. If p is not q, add p - q messages and α + nβ + nγ.
async fn halving<N: Network>(step: Step<'_, N>, call: &ReduceScatter) -> Result<()> {
    let (rank, cube) = (step.rank(), Cube::new(step.size(), 0));
    let mut partial = Partial::new(&call.send, None, &call.op);
    let mirror = cube.mirror(cube.corner_of(rank));
    let mut in_flight = InFlight::new();
    if partial.fold(step, cube).await? {
        partial.halve(step, cube, |corner| call.starts[cube.first_at(corner)]).await?;
        for owner in (cube.first_at(mirror)..cube.first_at(mirror + 1)).filter(|&owner| owner != rank) {
            in_flight.push(step.send(owner, &partial.value(call.block(owner))));
        }
    }
    match cube.rank_at(mirror) {
        holder if holder == rank => call.deliver(&partial.value(call.block(rank)))?,
        holder => in_flight.push(step.recv(holder, &call.recv)),
    }
    in_flight.finish().await
}
