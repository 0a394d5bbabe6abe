//! Finding a named type by its precision, its size or its parts.

use super::Format;
use super::Predefined::{self, *};
use crate::error;
use crate::error::Result;

/// The arguments of Fortran's `selected_int_kind` or `selected_real_kind`. `None` is `MPI_UNDEFINED`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FortranKind {
    Integer { range: i32 },
    Real { precision: Option<i32>, range: Option<i32> },
    Complex { precision: Option<i32>, range: Option<i32> },
}

/// gfortran's kinds: the decimal range of each integer, and the precision and range of each real and complex.
/// On Arm, the last two reals are one kind.
const INTEGER_KINDS: [(i32, Predefined); 5] =
    [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)];
const REAL_KINDS: [(i32, i32, Predefined, Predefined); 4] = [
    (6, 37, Real4, Complex8),
    (15, 307, Real8, Complex16),
    (18, 4931, LongDouble, CLongDoubleComplex),
    (33, 4931, Real16, Complex32),
];

impl FortranKind {
    pub fn select(self) -> Result<Predefined> {
        match self {
            Self::Integer { range } => (INTEGER_KINDS.iter().find(|kind| range <= kind.0).map(|kind| kind.1))
                .ok_or_else(|| error!(Arg, "no integer kind has a range of {range} digits")),
            Self::Real { precision, range } => Ok(select_real(precision, range)?.0),
            Self::Complex { precision, range } => Ok(select_real(precision, range)?.1),
        }
    }
}

fn select_real(precision: Option<i32>, range: Option<i32>) -> Result<(Predefined, Predefined)> {
    crate::ensure!(precision.or(range).is_some(), Arg, "precision and range are both MPI_UNDEFINED");
    let (precision, range) = (precision.unwrap_or(0), range.unwrap_or(0));
    let kind = REAL_KINDS.iter().find(|kind| precision <= kind.0 && range <= kind.1);
    kind.map(|kind| (kind.2, kind.3))
        .ok_or_else(|| error!(Arg, "no real kind has a precision of {precision} digits and a range of {range}"))
}

/// The classes of `MPI_Type_match_size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Integer,
    Real,
    Complex,
}

impl Predefined {
    /// The Fortran type of a class that has `size` bytes.
    pub fn of_size(class: TypeClass, size: i64) -> Result<Self> {
        let candidates: &[Self] = match class {
            TypeClass::Integer => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            TypeClass::Real => &[Real2, Real4, Real8, Real16],
            TypeClass::Complex => &[Complex4, Complex8, Complex16, Complex32],
        };
        let found = candidates.iter().find(|candidate| candidate.size() as i64 == size);
        found.copied().ok_or_else(|| error!(Arg, "no {class:?} type has {size} bytes"))
    }

    /// The pair type that `MPI_MINLOC` and `MPI_MAXLOC` take for this value and index, if there is one.
    pub fn pair(value: Self, index: Self) -> Option<Self> {
        let is_ordered = !matches!(value.format(), Format::Complex(_));
        Self::ALL.iter().copied().find(|pair| is_ordered && pair.format() == Format::Pair(value, index))
    }
}
