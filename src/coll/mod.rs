//! Collective operations.
//!
//! A call is described by one of the structs of [`calls`], and run on a [`Team`] in blocking, nonblocking or
//! persistent form. All forms share one `async fn` per algorithm, over messages or on the slots, and the simulator runs
//! the same code as a job does. [`selection`] holds the table that picks the algorithm.
//!
//! Each group of modules below imports only from the groups before it, and no files import each other.

// Values, and who talks to whom.
mod blocks;
mod calls;
mod combiner;
mod edges;
mod hierarchy;
mod patterns;
mod span;

// The choice of an algorithm.
mod demand;
mod selection;

// The algorithms in shared memory, and the calls that take turns there.
mod slots;
mod stream;

// The algorithms over messages.
mod algorithms;
mod step;

// What runs them in a job.
mod attach;
mod team;
mod waiting;

// What the layers above call.
mod bytes;
mod consult;
mod forms;
mod mirrors;

#[cfg(test)]
mod simulation;

pub use blocks::{Blocks, Placed, Places, list, starts};
pub use calls::*;
pub use edges::{Edge, Edges};
pub use forms::Collective;
pub use selection::check_settings;
pub use team::Team;
