//! The neighbourhood collectives.

use super::prelude::*;

impl Perform for NeighbourExchange {
    /// All transfers at once: dα + nβ for d neighbours, in one message for each edge.
    async fn perform<N: Network>(&self, step: Step<'_, N>) -> Result<()> {
        let mut in_flight = InFlight::new();
        for (to, block) in &self.sends {
            if let Some(to) = to {
                in_flight.push(step.send(to.index(), block));
            }
        }
        // What is sent downwards along a dimension arrives from above. The order tells the two directions apart
        // when one rank lies in both.
        for index in 0..self.receives.len() {
            if let (Some(from), block) = &self.receives[index ^ usize::from(self.cartesian)] {
                in_flight.push(step.recv_block(from.index(), block, false));
            }
        }
        in_flight.finish().await
    }
}
