//! Collective operations.
//!
//! A call is described by one of the structs of [`calls`], and run on a [`Team`] in blocking, nonblocking or
//! persistent form. All forms share one `async fn` per algorithm, written over the [`step::Network`] trait so that
//! the simulator runs the same code as a job does. [`selection`] holds the table that picks the algorithm.

mod algorithms;
mod blocks;
mod bytes;
mod calls;
mod direct;
mod express;
mod forms;
mod hosts;
mod patterns;
mod selection;
mod shortcuts;
#[cfg(test)]
mod simulation;
mod step;
mod team;

pub use blocks::{Blocks, starts};
pub use calls::*;
pub use direct::Express;
pub use express::ShortAllreduce;
pub use forms::Collective;
pub use selection::check_settings;
pub use team::Team;
