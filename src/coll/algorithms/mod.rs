//! The algorithms, a file for each collective.
//!
//! Costs are for p ranks and n bytes in all, where a message of m bytes takes α + mβ and reducing them takes mγ;
//! lg p is log2 p rounded up. Algorithms for long data are boxed, to keep the futures of short calls small.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod gather;
mod hierarchical;
mod inter;
mod neighbours;
mod partial;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;

use super::step::{Network, Step};
use crate::error::Result;

pub trait Perform {
    /// Chooses an algorithm, and runs it.
    async fn perform<N: Network>(&self, step: Step<'_, N>) -> Result<()>;
}

/// What every algorithm's file uses.
mod prelude {
    pub(super) use super::{Perform, hierarchical, inter};
    pub use crate::coll::Blocks;
    pub(super) use crate::coll::blocks::{part, scratch_like, split, staging, starts};
    pub use crate::coll::calls::*;
    pub use crate::coll::patterns::{Binomial, Cube, cut, distances, piece};
    pub use crate::coll::selection::{Algorithm, Kind};
    pub use crate::coll::step::{InFlight, Network, Step, WINDOW};
    pub use crate::datatype::Buffer;
    pub use crate::error::Result;
    pub use crate::op::Reduction;
    pub use std::ops::Range;
}
