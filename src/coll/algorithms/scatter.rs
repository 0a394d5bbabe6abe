//! Scatter.

use super::leaders;
use super::prelude::*;

impl Perform for Scatter {
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()> {
        let own = self.recv.as_ref().map_or(0, Buffer::bytes);
        let (Root::At(root), false) = (self.root, step.is_inter()) else {
            return linear(step, self).await;
        };
        let exact = self.even && !step.forgives_spare_room();
        let each = self.send.as_ref().map_or(own, |send| send.block_bytes(0));
        match algorithm {
            Algorithm::Leaders => Box::pin(leaders::scatter(step, self, root.index(), exact)).await?,
            Algorithm::Binomial => Box::pin(binomial(step, self, root.index(), each)).await?,
            _ => linear(step, self).await?,
        }
        match (&self.send, &self.recv) {
            (Some(send), Some(recv)) => step.copy_block(&send.block(step.rank()), recv, exact),
            _ => Ok(()),
        }
    }
}

/// The root sends to every rank: (p - 1) α + nβ, in p - 1 messages.
async fn linear<N: Network>(step: Step<'_, N>, call: &Scatter) -> Result<()> {
    match (&call.send, &call.recv, call.root) {
        (Some(send), ..) => step.with_each_other_rank(|rank| step.send(rank, &send.block(rank))).await,
        (None, Some(recv), Root::At(root)) => {
            step.recv_block(root.index(), recv, call.even && !step.forgives_spare_room()).await
        }
        _ => Ok(()),
    }
}

/// Binomial tree, each rank getting the packed blocks of its subtree: lg p α + nβ, in p - 1 messages.
async fn binomial<N: Network>(step: Step<'_, N>, call: &Scatter, root: usize, each: usize) -> Result<()> {
    let tree = Binomial::new(step.rank(), step.size(), root);
    let packed = Subtree::new(tree, each)?;
    if let Some(send) = &call.send {
        for position in 1..step.size() {
            step.copy(&send.block(tree.rank_at(position)), &packed.blocks(position..position + 1))?;
        }
    }
    down_tree(step, tree, |positions| packed.blocks(positions)).await?;
    match (tree.parent(), &call.recv) {
        (Some(_), Some(recv)) => step.copy(&packed.own_block(), recv),
        _ => Ok(()),
    }
}

/// Receives the blocks of this rank's subtree, and sends each child those of its own.
pub async fn down_tree<N: Network>(
    step: Step<'_, N>, tree: Binomial, blocks: impl Fn(Range<usize>) -> Buffer,
) -> Result<()> {
    if let Some(parent) = tree.parent() {
        step.recv_block(parent, &blocks(tree.subtree()), true).await?;
    }
    InFlight::from_iter(tree.children().map(|(child, below)| step.send(child, &blocks(below)))).finish().await
}

/// Room for one packed block for each position of a rank's subtree.
pub struct Subtree {
    packed: Buffer,
    first: usize,
    each: usize,
}

impl Subtree {
    pub fn new(tree: Binomial, each: usize) -> Result<Self> {
        Ok(Self { packed: staging(tree.subtree().len() * each)?, first: tree.subtree().start, each })
    }

    pub fn blocks(&self, positions: Range<usize>) -> Buffer {
        self.packed.slice((positions.start - self.first) * self.each, positions.len() * self.each)
    }

    pub fn own_block(&self) -> Buffer {
        self.packed.slice(0, self.each)
    }
}
