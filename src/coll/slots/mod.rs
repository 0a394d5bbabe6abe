//! Collectives among the ranks of one host, through slots in shared memory and without messages.
//!
//! Costs are for p ranks and n bytes, where waiting for a post takes α, copying m bytes mβ, and reducing them mγ. The
//! hierarchy has h levels, each with at most k parts in a domain; for few ranks, h is 1 and k is p.
//!
//! A blocking call waits where it stands, so its future is ready at the first poll. The futures here are inlined and hold
//! only plain values, which lets the compiler make straight code of such a call.

#![expect(clippy::manual_async_fn, reason = "only a block can be marked for inlining")]

// The shared memory and its protocol; who reads whom.
mod control;
mod region;
mod routes;

// One call.
mod call;
mod fold;

// The algorithms.
mod allgather;
mod barrier;
mod bcast;
mod exchange;
mod reduce;
mod scan;
mod slices;

pub use call::{Need, OnSlots, SlotCall, Waiting, choose, skip};
#[cfg(test)]
pub use control::Position;
pub use region::{Geometry, MOST_RANKS, Region};
