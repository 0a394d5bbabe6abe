//! The operating system, behind safe interfaces.

pub mod cpu;
pub mod call;
pub mod futex;
pub mod lock;
pub mod memory;
pub mod poll;
pub mod process;
pub mod threads;
