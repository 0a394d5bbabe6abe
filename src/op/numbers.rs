//! The arithmetic of single elements. Every result is a function of its operands' bits alone, whatever instructions
//! the compiler picks, so that all ranks agree and the length of a vector changes nothing.

/// Addition and multiplication.
pub trait Ring: Copy {
    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
}

/// A floating-point number, of which complex numbers are made.
pub trait Real: Ring {
    fn sub(self, other: Self) -> Self;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Ring for $integer {
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn mul(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 u128);

// Of two NaNs the hardware returns the first, and the compiler may swap the operands. So a NaN on the left is chosen
// explicitly.
macro_rules! floats {
    ($($float:ty)*) => {$(
        impl Ring for $float {
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                if self.is_nan() { self } else { self + other }
            }

            #[inline(always)]
            fn mul(self, other: Self) -> Self {
                if self.is_nan() { self } else { self * other }
            }
        }

        impl Real for $float {
            #[inline(always)]
            fn sub(self, other: Self) -> Self {
                self - other
            }
        }
    )*};
}
floats!(f32 f64);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Complex<T>(T, T);

impl<T: Real> Ring for Complex<T> {
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0.add(other.0), self.1.add(other.1))
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(self.0.mul(other.0).sub(self.1.mul(other.1)), self.0.mul(other.1).add(self.1.mul(other.0)))
    }
}

/// The packed form of a value and its index.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Located<V: Copy, I: Copy>(V, I);

impl<V: Copy + PartialOrd, I: Copy + PartialOrd> Located<V, I> {
    /// The one whose value `beats` the other's, or the lower index of two equal values.
    #[inline(always)]
    pub fn best(self, other: Self, beats: impl Fn(&V, &V) -> bool) -> Self {
        let (Self(value, index), Self(other_value, other_index)) = (self, other);
        if beats(&value, &other_value) || value == other_value && index < other_index { self } else { other }
    }
}
