//! Names for processes that hold across PID namespaces.
//!
//! Ranks in containers of their own may all be process 1. A bare number from another process would then name the wrong
//! one, so it travels with its namespace, and is used only from within that.

use super::process;
use std::sync::OnceLock;

/// A process id, and the PID namespace that it counts in. All zeros names nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pid(u64);

/// The inode of a namespace has 32 bits. 0 if it is unknown.
fn own_namespace() -> u32 {
    static NAMESPACE: OnceLock<u32> = OnceLock::new();
    *NAMESPACE.get_or_init(|| process::pid_namespace() as u32)
}

impl Pid {
    pub fn own() -> Pid {
        Pid::here(std::process::id())
    }

    /// The process that has this number in our namespace.
    pub fn here(number: u32) -> Pid {
        Pid(u64::from(own_namespace()) << 32 | u64::from(number))
    }

    /// The number for system calls, if it is certain to mean that process here.
    pub fn local(self) -> Option<u32> {
        let namespace = (self.0 >> 32) as u32;
        (namespace != 0 && namespace == own_namespace()).then_some(self.0 as u32)
    }

    /// False also if this process cannot tell.
    pub fn has_ended(self) -> bool {
        self.local().is_some_and(process::has_ended)
    }

    pub fn to_bits(self) -> u64 {
        self.0
    }

    pub fn from_bits(bits: u64) -> Pid {
        Pid(bits)
    }
}

/// The number that the process knows itself by.
impl std::fmt::Display for Pid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.0 as u32).fmt(f)
    }
}
