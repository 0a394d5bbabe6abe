//! The atomics of the shared-memory protocols: the standard library's, or loom's when it checks them.

#[cfg(all(loom, test))]
pub use loom::sync::atomic::AtomicU64;
#[cfg(not(all(loom, test)))]
pub use std::sync::atomic::AtomicU64;
