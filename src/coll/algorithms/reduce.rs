//! Reduce, in rank order at any root.
//!
//! On a [`Cube`], q is the number of corners. If p is not q, there are p - q more messages, and α + nβ + nγ more time.

use super::partial::{Partial, halves};
use super::prelude::*;
use super::{hierarchical, inter};

impl Perform for Reduce {
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()> {
        let root = match self.root {
            Root::At(root) if !step.is_inter() => root.index(),
            _ => return Box::pin(inter::reduce(step, self)).await,
        };
        if matches!(algorithm, Algorithm::Hierarchical | Algorithm::Pipelined) {
            return Box::pin(hierarchical::reduce(step, self, root, algorithm)).await;
        }
        let cube = Cube::new(step.size(), root);
        let mut partial = Partial::new(&self.send, self.recv.as_ref(), &self.op);
        if partial.fold(step, cube).await? {
            match algorithm {
                Algorithm::Halving => Box::pin(halving(step, cube, root, &mut partial)).await?,
                _ => binomial(step, cube, root, &mut partial).await?,
            }
        }
        partial.settle()
    }
}

/// Binomial tree: across each edge, the corner that is farther from the root sends. lg q (α + nβ + nγ), in q - 1
/// messages.
async fn binomial<N: Network>(step: Step<'_, N>, cube: Cube, root: usize, partial: &mut Partial<'_>) -> Result<()> {
    let path = cube.corner_of(step.rank()) ^ cube.corner_of(root);
    for distance in distances(cube.corners) {
        let partner = cube.partner(step.rank(), distance);
        if path & distance != 0 {
            return step.send(partner, &partial.value(partial.all())).await;
        }
        partial.absorb(step, partner).await?;
    }
    Ok(())
}

/// Reduce-scatter by halving, then a binomial gather (Rabenseifner): 2 lg q α + 2nβ + nγ, in q lg q + q - 1 messages.
async fn halving<N: Network>(step: Step<'_, N>, cube: Cube, root: usize, partial: &mut Partial<'_>) -> Result<()> {
    let (corner, count) = (cube.corner_of(step.rank()), partial.all().end);
    let start = |index| cut(count, cube.corners, index);
    partial.halve(step, cube, start).await?;
    for distance in distances(cube.corners).rev() {
        let (missing, held) = halves(cube, corner, distance, start);
        let partner = cube.partner(step.rank(), distance);
        if (corner ^ cube.corner_of(root)) & distance != 0 {
            return step.send(partner, &partial.value(held)).await;
        }
        step.recv(partner, &partial.value(missing)).await?;
    }
    Ok(())
}
