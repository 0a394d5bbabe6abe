//! Allgather, of even or varied blocks.

use super::prelude::*;
use super::{hierarchical, inter};

impl Perform for Allgather {
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()> {
        if let (Some(send), true) = (&self.send, step.is_inter()) {
            return Box::pin(inter::allgather(step, send, &self.recv)).await;
        }
        let recv = &self.recv;
        let own = recv.block(step.rank());
        if let Some(send) = &self.send {
            step.copy_block(send, &own, recv.whole().is_some())?;
        }
        // The copy's lines are dirty, and so cost another core more to read than the original's.
        let original = self.send.as_ref().filter(|send| send.bytes() == own.bytes()).unwrap_or(&own);
        let block = |rank| if rank == step.rank() { original.clone() } else { recv.block(rank) };
        match algorithm {
            Algorithm::Hierarchical => Box::pin(hierarchical::allgather(step, recv)).await,
            Algorithm::Bruck => Box::pin(bruck(step, recv)).await,
            _ => ring(step, block, |rank| recv.block(rank)).await,
        }
    }
}

/// Each block travels round a ring: (p - 1) α + nβ, in p (p - 1) messages.
///
/// A rank's block is read from `block`, and arrives in `landing`.
pub async fn ring<N: Network>(
    step: Step<'_, N>, block: impl Fn(usize) -> Buffer, landing: impl Fn(usize) -> Buffer,
) -> Result<()> {
    for age in 1..step.size() {
        step.exchange(step.after(1), &block(step.before(age - 1)), step.before(1), &landing(step.before(age))).await?;
    }
    Ok(())
}

/// Bruck: each rank packs the blocks from its own on, and doubles them each round. lg p α + nβ, in p lg p messages.
async fn bruck<N: Network>(step: Step<'_, N>, recv: &Blocks) -> Result<()> {
    let size = step.size();
    let starts = starts((0..size).map(|distance| recv.block_bytes(step.after(distance))));
    let packed = staging(starts[size])?;
    let blocks = |first: usize, count: usize| part(&packed, starts[first]..starts[first + count]);
    step.copy(&recv.block(step.rank()), &blocks(0, 1))?;
    for held in distances(size) {
        let count = held.min(size - held);
        step.exchange(step.before(held), &blocks(0, count), step.after(held), &blocks(held, count)).await?;
    }
    (1..size).try_for_each(|distance| step.copy(&blocks(distance, 1), &recv.block(step.after(distance))))
}
