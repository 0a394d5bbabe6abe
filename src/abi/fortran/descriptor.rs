//! The array descriptors of gfortran and flang. Both compilers call a procedure by the same name, so each descriptor has
//! to say whose it is.

use super::Ref;
use std::ffi::c_int;
use std::ops::Range;

/// gfortran's own, since version 8. Each dimension follows: a stride, a lower bound and an upper bound.
#[repr(C)]
struct Gfortran {
    base: Ref,
    offset: isize,
    element_bytes: usize,
    version: c_int,
    rank: u8,
    element_type: u8,
    attribute: u16,
    /// The bytes that a stride of 1 stands for.
    span: isize,
}

/// flang's `CFI_cdesc_t`, which it also passes without `BIND(C)`. Each dimension follows: a lower bound, a length and a
/// stride in bytes.
#[repr(C)]
struct Flang {
    base: Ref,
    element_bytes: usize,
    /// A date.
    version: c_int,
    rank: u8,
    /// Never 0.
    element_type: i8,
    attributes: [u8; 2],
}

const DATES: Range<c_int> = 20000000..21000000;
/// The values of `CFI_VERSION` that have the layout above.
const FLANG_VERSIONS: [c_int; 2] = [20180515, 20240719];

enum Layout<'a> {
    Gfortran(&'a Gfortran),
    Flang(&'a Flang),
}

#[derive(Clone, Copy)]
pub struct Axis {
    /// The last axis of an assumed-size array has none, which reads as 0.
    pub length: usize,
    pub stride_bytes: isize,
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Descriptor(Ref);

impl Descriptor {
    /// # Safety
    /// The argument is an array of assumed rank, and the result is used only during its call.
    pub unsafe fn new(argument: Ref) -> Self {
        Self(argument)
    }

    /// flang's version and type lie where gfortran has the size of an element, and would make that a terabyte or more.
    #[inline]
    fn layout(&self) -> Layout<'_> {
        // SAFETY: flang's header is the shorter one, and any bytes are valid for it.
        let flang = unsafe { &*self.0.cast::<Flang>() };
        if flang.element_type != 0 && DATES.contains(&flang.version) {
            return Layout::Flang(flang);
        }
        // SAFETY: the descriptor is not flang's.
        Layout::Gfortran(unsafe { &*self.0.cast() })
    }

    /// That of a later flang. The standard fixes only where the address, the size of an element and the version lie.
    pub fn unknown_version(&self) -> Option<c_int> {
        let Layout::Flang(flang) = self.layout() else { return None };
        Some(flang.version).filter(|version| !FLANG_VERSIONS.contains(version))
    }

    pub fn base(&self) -> Ref {
        match self.layout() {
            Layout::Gfortran(Gfortran { base, .. }) | Layout::Flang(Flang { base, .. }) => *base,
        }
    }

    pub fn element_bytes(&self) -> usize {
        match self.layout() {
            Layout::Gfortran(Gfortran { element_bytes, .. }) | Layout::Flang(Flang { element_bytes, .. }) => {
                *element_bytes
            }
        }
    }

    pub fn axes(&self) -> impl Iterator<Item = Axis> {
        let (rank, header, span) = match self.layout() {
            Layout::Gfortran(it) => (it.rank, size_of::<Gfortran>(), Some(it.span)),
            Layout::Flang(it) => (it.rank, size_of::<Flang>(), None),
        };
        // SAFETY: the dimensions follow the header.
        let dimensions =
            unsafe { std::slice::from_raw_parts(self.0.byte_add(header).cast::<[isize; 3]>(), rank.into()) };
        dimensions.iter().map(move |&dimension| {
            let (length, stride_bytes) = match (span, dimension) {
                (Some(span), [stride, lower, upper]) => (upper - lower + 1, stride * span),
                (None, [_, length, stride_bytes]) => (length, stride_bytes),
            };
            Axis { length: length.max(0) as usize, stride_bytes }
        })
    }
}
