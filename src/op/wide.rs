//! The floating-point formats that Rust lacks: half and quad precision in software, and C's `long double`.

use super::numbers::{Real, Ring};
use crate::os::arch::{LongDoubleFormat, long_double};
use rustc_apfloat::Float;
use rustc_apfloat::ieee;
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

/// C's `long double`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Extended(u128);

impl From<bool> for Extended {
    fn from(truth: bool) -> Self {
        Self(LongDoubleFormat::from_u128(truth.into()).value.to_bits())
    }
}

impl Ring for Extended {
    #[inline]
    fn add(self, other: Self) -> Self {
        Self(long_double::add(self.0, other.0))
    }

    #[inline]
    fn mul(self, other: Self) -> Self {
        Self(long_double::mul(self.0, other.0))
    }
}

impl Real for Extended {
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(long_double::sub(self.0, other.0))
    }
}

impl PartialEq for Extended {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Extended {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        long_double::compare(self.0, other.0)
    }
}
