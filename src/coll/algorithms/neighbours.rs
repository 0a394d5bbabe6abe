//! The neighbourhood collectives.

use super::prelude::*;
use crate::coll::edges::{Edge, MOST_PARALLEL_EDGES};

impl Perform for NeighbourExchange {
    /// All transfers at once: dα + nβ for d neighbours, in one message for each edge.
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()> {
        let is_left = |edge: &&Edge| algorithm != Algorithm::Slots || edge.nth >= MOST_PARALLEL_EDGES;
        let (sends, receives) = (self.edges.sends.iter().filter(is_left), self.edges.receives.iter().filter(is_left));
        let sends = sends.map(|edge| step.send(edge.rank, &self.send.block(edge.block)));
        let receives = receives.map(|edge| step.recv_block(edge.rank, &self.recv.block(edge.block), false));
        InFlight::from_iter(sends.chain(receives)).finish().await
    }
}
