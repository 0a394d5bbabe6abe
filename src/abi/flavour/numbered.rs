//! Handles that are plain numbers, the same in C and in Fortran: the standard's and MPICH's.

use crate::abi::handles::{Handle, ISSUED};
use std::ffi::c_int;

#[inline(always)]
pub fn issue(int: u32) -> usize {
    int as usize
}

#[inline(always)]
pub fn issued(bits: usize) -> Option<u32> {
    (bits as u32 & ISSUED != 0).then_some(bits as u32)
}

#[inline(always)]
pub fn to_int<H: Handle>(handle: H) -> c_int {
    handle.bits() as c_int
}

#[inline(always)]
pub fn from_int<H: Handle>(int: c_int) -> H {
    H::from_bits(int as u32 as usize)
}

/// A byte that differs between the predefined handles of a kind. MPICH's pair types differ only in the top bit.
#[inline(always)]
pub fn shortcut(bits: usize) -> u8 {
    (bits ^ (bits >> 24)) as u8
}
