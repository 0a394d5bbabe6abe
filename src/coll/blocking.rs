//! The paths that a blocking collective tries before it takes a sequence number and sends messages.

use super::*;
use crate::error::Result;

pub trait Shortcut {
    /// Makes the whole call, or returns `None`, on all ranks alike, to have it made over messages.
    #[inline]
    fn shortcut(&self, _team: &Team) -> Option<Result<()>> {
        None
    }
}

impl Shortcut for Barrier {}
impl Shortcut for Bcast {}
impl Shortcut for Reduce {}
impl Shortcut for Allreduce {}
impl Shortcut for Allgather {}
impl Shortcut for Alltoall {}
impl Shortcut for Gather {}
impl Shortcut for Scatter {}
impl Shortcut for ReduceScatter {}
impl Shortcut for Scan {}
impl Shortcut for Exscan {}
impl Shortcut for NeighbourExchange {}
