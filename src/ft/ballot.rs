//! The value that members agree on.

use super::Seats;
use serde::{Deserialize, Serialize};

/// One member's contribution, or several combined. Combining is idempotent, so counting a ballot twice does no harm.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ballot {
    /// The bits that somebody has cleared from his flag.
    pub vetoes: u64,
    /// The members that somebody knows to be dead. In a decision: at least all whose contribution is missing.
    pub failed: Seats,
    /// The deaths that everybody had acknowledged.
    pub acknowledged: Seats,
}

impl Ballot {
    #[inline(always)]
    pub(super) fn combine(&mut self, other: &Ballot) {
        self.vetoes |= other.vetoes;
        self.failed.unite(&other.failed);
        self.acknowledged.intersect(&other.acknowledged);
    }
}
