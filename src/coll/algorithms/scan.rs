//! Inclusive and exclusive prefix reductions.

use super::partial::Partial;
use super::prelude::*;

impl Perform for Scan {
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, _: Algorithm) -> Result<()> {
        doubling(step, 0, Partial::of(&self.0)).await
    }
}

impl Perform for Exscan {
    /// Shifts the inputs up by one rank, then scans them: α + nβ and p - 1 messages more than a scan of p - 1 ranks.
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, _: Algorithm) -> Result<()> {
        let (operands, rank) = (&self.0, step.rank());
        let sending = (rank + 1 < step.size()).then(|| step.send(rank + 1, operands.input()));
        let mut in_flight = InFlight::from_iter(sending);
        if rank == 0 {
            return in_flight.finish().await;
        }
        let shifted = if operands.send.is_some() { operands.recv.clone() } else { scratch_like(&operands.recv)? };
        in_flight.push(step.recv(rank - 1, &shifted));
        in_flight.finish().await?;
        doubling(step, 1, Partial::new(&shifted, Some(&operands.recv), &operands.op)).await
    }
}

/// Hillis and Steele's scan over the ranks from `first` on: lg p (α + nβ + nγ), in fewer than p lg p messages.
async fn doubling<N: Network>(step: Step<'_, N>, first: usize, mut partial: Partial<'_>) -> Result<()> {
    let (rank, all) = (step.rank(), partial.all());
    for distance in distances(step.size() - first) {
        let sending = (rank + distance < step.size()).then(|| step.send(rank + distance, &partial.value(all.clone())));
        let mut in_flight = InFlight::from_iter(sending);
        if rank < first + distance {
            in_flight.finish().await?;
            continue;
        }
        let landing = partial.landing(all.clone())?;
        in_flight.push(step.recv(rank - distance, &landing));
        in_flight.finish().await?;
        partial.merge(all.clone(), &landing, true);
    }
    partial.settle()
}
