//! Plain versions: the oracle of the tests, and what an instruction set uses where it has nothing better.

use super::{LINE, LongDoubleFormat};
use rustc_apfloat::Float;

/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`] of a [`LINE`].
pub unsafe fn copy_line(from: *const u8, to: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { from.copy_to_nonoverlapping(to, LINE) }
}

/// The bytes of the first processor's data cache of this level, if the kernel says.
pub fn cache_bytes(level: u8) -> Option<usize> {
    // Index 1 is the instruction cache.
    let index = if level == 1 { 0 } else { level };
    let size = std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")).ok()?;
    size.trim()
        .strip_suffix('K')?
        .parse()
        .ok()
        .filter(|&kibibytes| kibibytes > 0)
        .map(|kibibytes: usize| kibibytes << 10)
}

/// C's `long double` in software, on the 16 bytes that hold one. It always rounds to the nearest.
pub mod long_double {
    use super::{Float, LongDoubleFormat};
    use std::cmp::Ordering;

    /// Ignores any padding.
    pub fn value(bits: u128) -> LongDoubleFormat {
        LongDoubleFormat::from_bits(bits & u128::MAX >> (u128::BITS as usize - LongDoubleFormat::BITS))
    }

    pub fn add(left: u128, right: u128) -> u128 {
        (value(left) + value(right)).value.to_bits()
    }

    pub fn sub(left: u128, right: u128) -> u128 {
        (value(left) - value(right)).value.to_bits()
    }

    pub fn mul(left: u128, right: u128) -> u128 {
        (value(left) * value(right)).value.to_bits()
    }

    pub fn compare(left: u128, right: u128) -> Option<Ordering> {
        value(left).partial_cmp(&value(right))
    }
}
