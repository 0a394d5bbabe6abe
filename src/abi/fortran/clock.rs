//! The results of `MPI_Wtime` and `MPI_Wtick`, for callers that expect 8 bytes and for those that expect 16.
//!
//! Open MPI's `mpif.h` declares them as `DOUBLE PRECISION`, which `-fdefault-real-8` makes quadruple. Both precisions
//! are returned in the same register: a double in its lower half, where a quadruple has only its last digits.

pub use tutti::os::arch::Register as Real;

/// As a quadruple, a positive time keeps 49 of its 53 bits.
pub fn real(seconds: f64) -> Real {
    const DIFFERENCE_OF_BIASES: u64 = 16383 - 1023;
    let double = seconds.to_bits();
    // The exponent is 4 bits wider.
    let upper = if double == 0 { 0 } else { (double >> 4) + (DIFFERENCE_OF_BIASES << 48) };
    // SAFETY: any 16 bytes are a vector.
    unsafe { std::mem::transmute([double, upper]) }
}
