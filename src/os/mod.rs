//! The operating system, behind safe interfaces.

pub mod arena;
pub mod atomic;
pub mod call;
pub mod caller;
pub mod clock;
pub mod copy;
pub mod cpu;
pub mod descriptors;
pub mod disk;
pub mod environment;
pub mod futex;
pub mod lock;
pub mod memory;
pub mod pmix;
pub mod poll;
pub mod process;
pub mod process_memory;
pub mod processor;
pub mod signals;
pub mod skew;
pub mod sockets;
pub mod spawn;
pub mod streams;
pub mod threads;
