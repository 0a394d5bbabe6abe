//! Barrier.

use super::prelude::*;
use super::{hierarchical, inter};

impl Perform for Barrier {
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()> {
        if step.is_inter() {
            return Box::pin(inter::barrier(step)).await;
        }
        match algorithm {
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
