//! The floating-point formats that Rust lacks: x87 extended precision in hardware, half and quad in software.

use super::numbers::{Real, Ring};
use rustc_apfloat::Float;
use rustc_apfloat::ieee;
use std::arch::asm;
use std::cmp::Ordering;

macro_rules! software_float {
    ($name:ident, $bits:ty, $format:ty) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($bits);

        impl $name {
            fn value(self) -> $format {
                <$format>::from_bits(self.0.into())
            }
        }

        impl From<bool> for $name {
            fn from(truth: bool) -> Self {
                Self(<$format>::from_u128(truth.into()).value.to_bits() as $bits)
            }
        }

        impl Ring for $name {
            fn add(self, other: Self) -> Self {
                Self((self.value() + other.value()).value.to_bits() as $bits)
            }

            fn mul(self, other: Self) -> Self {
                Self((self.value() * other.value()).value.to_bits() as $bits)
            }
        }

        impl Real for $name {
            fn sub(self, other: Self) -> Self {
                Self((self.value() - other.value()).value.to_bits() as $bits)
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.value() == other.value()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.value().partial_cmp(&other.value())
            }
        }
    };
}

software_float!(Half, u16, ieee::Half);
software_float!(Quad, u128, ieee::Quad);

/// C's `long double`: ten bytes of value and six of padding.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Extended(u128);

/// Runs x87 instructions with `$left` in `st(0)` and `$right` in `st(1)`. They must leave the stack empty.
macro_rules! x87 {
    ($left:expr, $right:expr, $instructions:literal, $($operands:tt)*) => {
        // SAFETY: the operands have the ten bytes that are loaded, and the x87 stack is empty before and after.
        unsafe {
            asm!(
                "fld tbyte ptr [{right}]", "fld tbyte ptr [{left}]", $instructions,
                left = in(reg) &$left.0, right = in(reg) &$right.0, $($operands)*,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        }
    };
}

macro_rules! x87_arithmetic {
    ($name:ident, $instructions:literal) => {
        #[inline]
        fn $name(self, other: Self) -> Self {
            let mut result = 0u128;
            x87!(self, other, $instructions, result = in(reg) &mut result);
            Self(result)
        }
    };
}

impl From<bool> for Extended {
    fn from(truth: bool) -> Self {
        Self(ieee::X87DoubleExtended::from_u128(truth.into()).value.to_bits())
    }
}

impl Ring for Extended {
    x87_arithmetic!(add, "fadd st, st(1); fstp tbyte ptr [{result}]; fstp st(0)");
    x87_arithmetic!(mul, "fmul st, st(1); fstp tbyte ptr [{result}]; fstp st(0)");
}

impl Real for Extended {
    x87_arithmetic!(sub, "fsub st, st(1); fstp tbyte ptr [{result}]; fstp st(0)");
}

impl PartialEq for Extended {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Extended {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let (unordered, above, below): (u8, u8, u8);
        x87!(
            self, other, "fucomip st, st(1); fstp st(0); setp {unordered}; seta {above}; setb {below}",
            unordered = out(reg_byte) unordered, above = out(reg_byte) above, below = out(reg_byte) below
        );
        (unordered == 0).then(|| above.cmp(&below))
    }
}
