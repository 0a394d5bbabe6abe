//! The operating system, behind safe interfaces.

pub mod futex;
pub mod lock;
pub mod memory;
