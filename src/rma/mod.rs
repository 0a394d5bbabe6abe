//! One-sided communication.
//!
//! An origin reaches each target by the fastest of three paths: loads and stores in a mapping; batches that the target
//! carries out if it polls, and otherwise the kernel's copy between processes; or messages that the target's progress
//! thread serves, beside which the fabric carries out contiguous puts and gets. Locks, and the mutex that makes
//! accumulates atomic, live in a [`control`] block that all three paths share.

mod batch;
mod control;
mod create;
mod device;
mod epochs;
mod hints;
mod locks;
mod memory;
mod messages;
mod operations;
mod outbox;
mod plain;
mod rdma;
mod regions;
mod window;

pub use control::LockKind;
pub use create::Backing;
pub use hints::alignment_hint;
pub use operations::{Place, Receipt};
pub use plain::Plain;
pub use window::{Flavour, Window};
