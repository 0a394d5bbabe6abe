//! All that depends on the instruction set. Each has a file with the same items, and `portable` is the tests' oracle.
//!
//! `system_call.rs` is no part of this crate: the auditor, which has no standard library, compiles it.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod native;
pub mod portable;
#[cfg(test)]
mod tests;

pub use native::*;

/// The bytes of the shortest cache line. Loops step by it, and [`LONGEST_LINE`] is a multiple of it.
pub const LINE: usize = 64;

/// A loop over two operands and a result, which [`vectorised`] compiles for each width of vectors.
pub trait Loop {
    /// Must be `#[inline(always)]`, or it keeps the baseline's width.
    ///
    /// # Safety
    /// Each implementation states its own terms.
    unsafe fn run(left: *const u8, right: *const u8, result: *mut u8, count: usize);
}

/// The processors whose way of copying has been measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// Up to Zen 4.
    Zen,
    Zen5,
    Skylake,
    IceLake,
    Other,
}
