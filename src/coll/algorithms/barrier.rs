//! Barrier.

use super::prelude::*;

impl Perform for Barrier {
    async fn perform<N: Network>(&self, step: Step<'_, N>) -> Result<()> {
        if step.is_inter() {
            return Box::pin(inter::barrier(step)).await;
        }
        match step.choose(Kind::Barrier, 0, true) {
            Algorithm::Hierarchical => Box::pin(hierarchical::barrier(step)).await,
            _ => dissemination(step).await,
        }
    }
}

/// Dissemination (Hensgen, Finkel and Manber): lg p α, in p lg p messages.
async fn dissemination<N: Network>(step: Step<'_, N>) -> Result<()> {
    let nothing = Buffer::empty();
    for distance in distances(step.size()) {
        step.exchange(step.after(distance), &nothing, step.before(distance), &nothing).await?;
    }
    Ok(())
}
