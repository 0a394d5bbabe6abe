//! Broadcast.

use super::prelude::*;
use super::{allgather, hierarchical, inter, scatter};

impl Perform for Bcast {
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()> {
        let root = match self.root {
            Root::At(root) if !step.is_inter() => root.index(),
            _ => return Box::pin(inter::bcast(step, self)).await,
        };
        match algorithm {
            Algorithm::Hierarchical | Algorithm::Pipelined => {
                Box::pin(hierarchical::bcast(step, &self.data, root, algorithm)).await
            }
            Algorithm::ScatterAllgather => Box::pin(scatter_allgather(step, &self.data, root)).await,
            _ => binomial(step, &self.data, root).await,
        }
    }
}

/// Binomial tree: lg p (α + nβ), in p - 1 messages.
async fn binomial<N: Network>(step: Step<'_, N>, data: &Buffer, root: usize) -> Result<()> {
    let tree = Binomial::new(step.rank(), step.size(), root);
    if let Some(parent) = tree.parent() {
        step.recv_broadcast(parent, data).await?;
    }
    let data = &step.filled(data);
    InFlight::from_iter(tree.children().map(|(child, _)| step.send(child, data))).finish().await
}

/// Binomial scatter, then a ring (van de Geijn): (lg p + p - 1) α + 2nβ, in p² - 1 messages.
///
/// Ranks may describe the data by different types, so it is cut by bytes and not by elements.
async fn scatter_allgather<N: Network>(step: Step<'_, N>, data: &Buffer, root: usize) -> Result<()> {
    let (size, tree) = (step.size(), Binomial::new(step.rank(), step.size(), root));
    let (bytes, staged) = match data.as_bytes() {
        Some(bytes) => (bytes, false),
        None => (staging(data.bytes())?, true),
    };
    if staged && step.rank() == root {
        bytes.copy_from(data)?;
    }
    let start = |position| cut(bytes.count(), size, position);
    let pieces = |positions: Range<usize>| part(&bytes, start(positions.start)..start(positions.end));
    scatter::down_tree(step, tree, pieces).await?;
    // The root may have given read-only memory, so what comes round to it lands elsewhere.
    let sink = if step.rank() == root { Some(staging(start(1))?) } else { None };
    let piece_of = |rank| part(&bytes, piece(bytes.count(), size, (rank + size - root) % size));
    let landing = |rank| sink.as_ref().map_or_else(|| piece_of(rank), |sink| sink.slice(0, piece_of(rank).count()));
    allgather::ring(step, piece_of, landing).await?;
    if staged && step.rank() != root {
        data.copy_from(&bytes)?;
    }
    Ok(())
}
