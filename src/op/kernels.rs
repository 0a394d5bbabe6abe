//! The loops of the predefined operations, and the table of which operation takes which type.
//!
//! A loop that vectorises is compiled for each width of vectors that `os::arch` uses: SSE2 and AVX2, or NEON.

use super::numbers::{Complex, Located, Ring};
use super::wide::{Extended, Half, Quad};
use super::{Builtin, Kernel};
use crate::datatype::{Format, Predefined};
use crate::os::arch::{self, Loop};
use crate::os::copy::{self, AHEAD, read_ahead};
use crate::os::streams;
use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, BitXor};

/// The bytes of each operand that one turn of a vector loop takes.
const BLOCK_BYTES: usize = copy::LINE;

/// The kernel of `op` on the packed form of `element`, if the operation is defined for it.
#[inline]
pub fn find(op: Builtin, element: Predefined) -> Option<Kernel> {
    // Types of one representation share a row, which keeps the table's load-time relocations few.
    static ROW_OF: [Option<Number>; Predefined::COUNT] = {
        let mut rows = [None; Predefined::COUNT];
        let mut i = 0;
        while i < rows.len() {
            rows[i] = Number::of(Predefined::ALL[i]);
            i += 1;
        }
        rows
    };
    KERNELS[ROW_OF[element as usize]? as usize][op as usize]
}

trait Operation<T> {
    fn of(left: T, right: T) -> T;
}

macro_rules! operations {
    ($($name:ident [$($bounds:tt)*] for $element:ty: |$left:pat_param, $right:pat_param| $result:expr;)*) => {$(
        struct $name;

        impl<$($bounds)*> Operation<$element> for $name {
            #[inline(always)]
            fn of($left: $element, $right: $element) -> $element {
                $result
            }
        }
    )*};
}

operations! {
    Max [T: PartialOrd] for T: |a, b| if a > b { a } else { b };
    Min [T: PartialOrd] for T: |a, b| if a < b { a } else { b };
    Sum [T: Ring] for T: |a, b| a.add(b);
    Prod [T: Ring] for T: |a, b| a.mul(b);
    Land [T: From<bool> + PartialEq] for T: |a, b| T::from(is_true(a) & is_true(b));
    Lor [T: From<bool> + PartialEq] for T: |a, b| T::from(is_true(a) | is_true(b));
    Lxor [T: From<bool> + PartialEq] for T: |a, b| T::from(is_true(a) ^ is_true(b));
    Band [T: BitAnd<Output = T>] for T: |a, b| a & b;
    Bor [T: BitOr<Output = T>] for T: |a, b| a | b;
    Bxor [T: BitXor<Output = T>] for T: |a, b| a ^ b;
    Minloc [V: Copy + PartialOrd, I: Copy + PartialOrd] for Located<V, I>: |a, b| a.best(b, V::lt);
    Maxloc [V: Copy + PartialOrd, I: Copy + PartialOrd] for Located<V, I>: |a, b| a.best(b, V::gt);
    Replace [T] for T: |a, _| a;
    NoOp [T] for T: |_, b| b;
}

#[inline(always)]
fn is_true<T: From<bool> + PartialEq>(value: T) -> bool {
    value != T::from(false)
}

/// One element at a time. The contract of this and the other loops is that of [`Kernel`].
#[inline(always)]
unsafe fn scalar<T, O: Operation<T>>(left: *const u8, right: *const u8, result: *mut u8, count: usize) {
    let (left, right, result) = (left.cast::<T>(), right.cast::<T>(), result.cast::<T>());
    for i in 0..count {
        // SAFETY: each operand has `count` elements.
        unsafe { result.add(i).write_unaligned(O::of(left.add(i).read_unaligned(), right.add(i).read_unaligned())) }
    }
}

/// A block is loaded whole before it is stored, so the loop vectorises even though `result` may be an operand.
#[inline(always)]
unsafe fn block<T, O: Operation<T>>(left: *const u8, right: *const u8, result: *mut u8) {
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Block([u8; BLOCK_BYTES]);
    // SAFETY: each operand has a block's bytes.
    unsafe {
        let (a, mut b) = (left.cast::<Block>().read(), right.cast::<Block>().read());
        let b_lanes = b.0.as_mut_ptr();
        scalar::<T, O>(a.0.as_ptr(), b_lanes, b_lanes, BLOCK_BYTES / size_of::<T>());
        result.cast::<Block>().write(b);
    }
}

#[inline(always)]
unsafe fn blocked<T, O: Operation<T>>(left: *const u8, right: *const u8, result: *mut u8, count: usize) {
    let lanes = BLOCK_BYTES / size_of::<T>();
    let is_long = count * size_of::<T>() > AHEAD;
    // Stores that straddle two lines are slow.
    let lead = if is_long { result.addr().wrapping_neg() % BLOCK_BYTES / size_of::<T>() } else { 0 };
    let mut at = lead * size_of::<T>();
    let blocked_bytes = at + (count - lead) / lanes * BLOCK_BYTES;
    let in_halves = is_long && streams::halves_are_faster();
    let read_ahead_until =
        if is_long && !in_halves && crate::os::processor::tuning().reads_ahead { blocked_bytes } else { 0 };
    // SAFETY: the lead, the blocks and the remainder make up the `count` elements of each operand.
    unsafe {
        scalar::<T, O>(left, right, result, lead);
        if in_halves {
            at = streams::side_by_side(
                at,
                blocked_bytes,
                #[inline(always)]
                |at| block::<T, O>(left.add(at), right.add(at), result.add(at)),
            );
        }
        while at < blocked_bytes {
            if at + AHEAD < read_ahead_until {
                read_ahead(left.add(at + AHEAD));
                read_ahead(right.add(at + AHEAD));
            }
            block::<T, O>(left.add(at), right.add(at), result.add(at));
            at += BLOCK_BYTES;
        }
        scalar::<T, O>(left.add(at), right.add(at), result.add(at), (count - lead) % lanes);
    }
}

#[inline(never)]
unsafe fn long<T, O: Operation<T>>(left: *const u8, right: *const u8, result: *mut u8, count: usize) {
    struct Blocked<T, O>(PhantomData<(T, O)>);
    impl<T, O: Operation<T>> Loop for Blocked<T, O> {
        #[inline(always)]
        unsafe fn run(left: *const u8, right: *const u8, result: *mut u8, count: usize) {
            // SAFETY: passed on from the caller.
            unsafe { blocked::<T, O>(left, right, result, count) }
        }
    }
    // SAFETY: passed on from the caller.
    unsafe { arch::vectorised::<Blocked<T, O>>(left, right, result, count) }
}

unsafe fn vector<T, O: Operation<T>>(left: *const u8, right: *const u8, result: *mut u8, count: usize) {
    // SAFETY: passed on from the caller.
    unsafe {
        if count == 1 { scalar::<T, O>(left, right, result, 1) } else { long::<T, O>(left, right, result, count) }
    }
}

type Row = [Option<Kernel>; Builtin::ALL.len()];

/// Declares the representations, each with its loop and the Rust type that each group of operations works on.
macro_rules! numbers {
    ($($number:ident: $kernel:ident $([$element:ty: $($op:ident)*])*;)*) => {
        #[derive(Clone, Copy)]
        enum Number { $($number,)* }

        static KERNELS: [Row; [$(Number::$number),*].len()] = [$({
            let mut row: Row = [None; Builtin::ALL.len()];
            $($(row[Builtin::$op as usize] = Some($kernel::<$element, $op>);)*)*
            row
        }),*];
    };
}

// Only comparisons tell a signed integer from an unsigned one, so the two share their other loops. The standard has
// no logical operations on reals, but MPICH does, so programs built for it may use them.
numbers! {
    Bits: vector [u8: Band Bor Bxor Replace NoOp];
    I8: vector [i8: Max Min] [u8: Sum Prod Land Lor Lxor Band Bor Bxor];
    I16: vector [i16: Max Min] [u16: Sum Prod Land Lor Lxor Band Bor Bxor];
    I32: vector [i32: Max Min] [u32: Sum Prod Land Lor Lxor Band Bor Bxor];
    I64: vector [i64: Max Min] [u64: Sum Prod Land Lor Lxor Band Bor Bxor];
    I128: scalar [i128: Max Min] [u128: Sum Prod Land Lor Lxor Band Bor Bxor];
    U8: vector [u8: Max Min Sum Prod Land Lor Lxor Band Bor Bxor];
    U16: vector [u16: Max Min Sum Prod Land Lor Lxor Band Bor Bxor];
    U32: vector [u32: Max Min Sum Prod Land Lor Lxor Band Bor Bxor];
    U64: vector [u64: Max Min Sum Prod Land Lor Lxor Band Bor Bxor];
    Logical8: vector [u8: Land Lor Lxor];
    Logical16: vector [u16: Land Lor Lxor];
    Logical32: vector [u32: Land Lor Lxor];
    Logical64: vector [u64: Land Lor Lxor];
    Logical128: scalar [u128: Land Lor Lxor];
    F16: scalar [Half: Max Min Sum Prod Land Lor Lxor];
    F32: vector [f32: Max Min Sum Prod Land Lor Lxor];
    F64: vector [f64: Max Min Sum Prod Land Lor Lxor];
    Extended: scalar [Extended: Max Min Sum Prod Land Lor Lxor];
    F128: scalar [Quad: Max Min Sum Prod Land Lor Lxor];
    ComplexF16: scalar [Complex<Half>: Sum Prod];
    ComplexF32: vector [Complex<f32>: Sum Prod];
    ComplexF64: vector [Complex<f64>: Sum Prod];
    ComplexExtended: scalar [Complex<Extended>: Sum Prod];
    ComplexF128: scalar [Complex<Quad>: Sum Prod];
    I16AndI32: scalar [Located<i16, i32>: Minloc Maxloc];
    I32AndI32: scalar [Located<i32, i32>: Minloc Maxloc];
    I64AndI32: scalar [Located<i64, i32>: Minloc Maxloc];
    F32AndI32: scalar [Located<f32, i32>: Minloc Maxloc];
    F64AndI32: scalar [Located<f64, i32>: Minloc Maxloc];
    ExtendedAndI32: scalar [Located<Extended, i32>: Minloc Maxloc];
    F32AndF32: scalar [Located<f32, f32>: Minloc Maxloc];
    F64AndF64: scalar [Located<f64, f64>: Minloc Maxloc];
}

impl Number {
    const fn of(named: Predefined) -> Option<Self> {
        use Number::*;
        let width = named.size().trailing_zeros() as usize;
        Some(match named.format() {
            Format::Bits => Bits,
            Format::Signed => [I8, I16, I32, I64, I128][width],
            Format::Unsigned => [U8, U16, U32, U64][width],
            Format::Logical => [Logical8, Logical16, Logical32, Logical64, Logical128][width],
            Format::Real => [F16, F32, F64, F128][width - 1],
            Format::Extended => Extended,
            Format::Complex(Predefined::LongDouble) => ComplexExtended,
            Format::Complex(_) => [ComplexF16, ComplexF32, ComplexF64, ComplexF128][width - 2],
            Format::Pair(value, index) => match (Self::of(value), Self::of(index)) {
                (Some(I16), Some(I32)) => I16AndI32,
                (Some(I32), Some(I32)) => I32AndI32,
                (Some(I64), Some(I32)) => I64AndI32,
                (Some(F32), Some(I32)) => F32AndI32,
                (Some(F64), Some(I32)) => F64AndI32,
                (Some(Extended), Some(I32)) => ExtendedAndI32,
                (Some(F32), Some(F32)) => F32AndF32,
                (Some(F64), Some(F64)) => F64AndF64,
                _ => return None,
            },
            Format::Opaque | Format::Marker => return None,
        })
    }
}
