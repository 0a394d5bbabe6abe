//! The algorithms over messages, a file for each collective.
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
mod leaders;
mod neighbours;
mod on_device;
mod partial;
mod prelude;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;

pub use on_device::OnDevice;
