//! Hints to the compiler.

/// Marks the branch that calls it as rare, like `std::hint::cold_path` from Rust 1.95 on.
#[cold]
#[inline(always)]
pub fn cold_path() {}
