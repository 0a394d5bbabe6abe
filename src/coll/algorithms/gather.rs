//! Gather.

use super::leaders;
use super::prelude::*;
use super::scatter::Subtree;
use crate::pml::EAGER_LIMIT;

impl Perform for Gather {
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()> {
        let (Root::At(root), false) = (self.root, step.is_inter()) else {
            return linear(step, self).await;
        };
        let own = self.send.as_ref().map_or(0, Buffer::bytes);
        let each = self.recv.as_ref().map_or(own, |recv| recv.block_bytes(0));
        let keep_own = || match (&self.send, &self.recv) {
            (Some(send), Some(recv)) => step.copy_block(send, &recv.block(step.rank()), self.even),
            _ => Ok(()),
        };
        if algorithm == Algorithm::Leaders {
            return Box::pin(leaders::gather(step, self, root.index())).await.and_then(|()| keep_own());
        }
        // The others are writing their blocks meanwhile. With longer ones they would be waiting for us.
        let keeps_first = own <= EAGER_LIMIT;
        if keeps_first {
            keep_own()?;
        }
        match algorithm {
            Algorithm::Binomial => Box::pin(binomial(step, self, root.index(), each)).await?,
            _ => linear(step, self).await?,
        }
        if keeps_first { Ok(()) } else { keep_own() }
    }
}

/// Every rank sends to the root: (p - 1) α + nβ, in p - 1 messages.
async fn linear<N: Network>(step: Step<'_, N>, call: &Gather) -> Result<()> {
    match (&call.recv, &call.send, call.root) {
        (Some(recv), ..) => step.with_each_other_rank(|rank| step.recv_block(rank, &recv.block(rank), call.even)).await,
        (None, Some(send), Root::At(root)) => step.send(root.index(), send).await,
        _ => Ok(()),
    }
}

/// Binomial tree, each rank passing on the packed blocks of its subtree: lg p α + nβ, in p - 1 messages.
async fn binomial<N: Network>(step: Step<'_, N>, call: &Gather, root: usize, each: usize) -> Result<()> {
    let tree = Binomial::new(step.rank(), step.size(), root);
    let packed = Subtree::new(tree, each)?;
    InFlight::from_iter(tree.children().map(|(child, below)| step.recv(child, &packed.blocks(below)))).finish().await?;
    if let (Some(parent), Some(send)) = (tree.parent(), &call.send) {
        step.copy(send, &packed.own_block())?;
        step.send(parent, &packed.blocks(tree.subtree())).await?;
    }
    if let Some(recv) = &call.recv {
        for position in 1..step.size() {
            step.copy(&packed.blocks(position..position + 1), &recv.block(tree.rank_at(position)))?;
        }
    }
    Ok(())
}
