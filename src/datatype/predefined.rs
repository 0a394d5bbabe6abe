//! The named datatypes of every ABI, as tables that are complete at compile time.

use super::shape::Shape;

/// How the bytes of a named type are read as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Signed,
    Unsigned,
    Logical,
    /// Bits that mean nothing: only bitwise operations apply.
    Bits,
    /// No operation applies.
    Opaque,
    /// IEEE 754, of the type's size.
    Real,
    /// C's `long double`, in 16 bytes: the 80-bit x87 format on x86-64, and binary128 on Arm.
    Extended,
    /// Two values of the given type.
    Complex(Predefined),
    /// A value and an index, laid out as a C struct.
    Pair(Predefined, Predefined),
    /// `MPI_LB` or `MPI_UB`.
    Marker,
}

/// A plain `char` has a sign on x86-64, and none on Arm.
const CHAR: Format = if std::ffi::c_char::MIN == 0 { Format::Unsigned } else { Format::Signed };

macro_rules! predefined {
    ($($variant:ident $name:literal $format:expr, $size:literal $external:literal;)*) => {
        /// Every named datatype. The Fortran types have gfortran's default sizes.
        // A whole word, because moving a struct that was stored as single bytes stalls the processor.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(usize)]
        pub enum Predefined { $($variant,)* }

        impl Predefined {
            /// Every type, in the order of its discriminant.
            pub const ALL: &[Predefined] = &[$(Predefined::$variant,)*];

            /// The name of the type in C.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub const fn format(self) -> Format {
                use {Format::*, Predefined as P};
                match self { $(Self::$variant => $format,)* }
            }

            /// The bytes of data, without a pair's padding.
            #[inline(always)]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }

            /// The size in the external32 representation.
            pub const fn external_size(self) -> usize {
                match self { $(Self::$variant => $external,)* }
            }
        }
    };
}

predefined! {
    Byte "MPI_BYTE" Bits, 1 1;
    Packed "MPI_PACKED" Opaque, 1 1;
    Char "MPI_CHAR" CHAR, 1 1;
    SignedChar "MPI_SIGNED_CHAR" Signed, 1 1;
    UnsignedChar "MPI_UNSIGNED_CHAR" Unsigned, 1 1;
    Wchar "MPI_WCHAR" Opaque, 4 2;
    Short "MPI_SHORT" Signed, 2 2;
    UnsignedShort "MPI_UNSIGNED_SHORT" Unsigned, 2 2;
    Int "MPI_INT" Signed, 4 4;
    Unsigned "MPI_UNSIGNED" Unsigned, 4 4;
    Long "MPI_LONG" Signed, 8 4;
    UnsignedLong "MPI_UNSIGNED_LONG" Unsigned, 8 4;
    LongLong "MPI_LONG_LONG_INT" Signed, 8 8;
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Unsigned, 8 8;
    Float "MPI_FLOAT" Real, 4 4;
    Double "MPI_DOUBLE" Real, 8 8;
    LongDouble "MPI_LONG_DOUBLE" Extended, 16 16;
    Int8 "MPI_INT8_T" Signed, 1 1;
    Int16 "MPI_INT16_T" Signed, 2 2;
    Int32 "MPI_INT32_T" Signed, 4 4;
    Int64 "MPI_INT64_T" Signed, 8 8;
    Uint8 "MPI_UINT8_T" Unsigned, 1 1;
    Uint16 "MPI_UINT16_T" Unsigned, 2 2;
    Uint32 "MPI_UINT32_T" Unsigned, 4 4;
    Uint64 "MPI_UINT64_T" Unsigned, 8 8;
    Aint "MPI_AINT" Signed, 8 8;
    Offset "MPI_OFFSET" Signed, 8 8;
    Count "MPI_COUNT" Signed, 8 8;
    CBool "MPI_C_BOOL" Logical, 1 1;
    CFloat16 "MPIX_C_FLOAT16" Real, 2 2;
    CFloatComplex "MPI_C_COMPLEX" Complex(P::Float), 8 8;
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(P::Double), 16 16;
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(P::LongDouble), 32 32;
    CxxBool "MPI_CXX_BOOL" Logical, 1 1;
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(P::Float), 8 8;
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(P::Double), 16 16;
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(P::LongDouble), 32 32;
    Character "MPI_CHARACTER" CHAR, 1 1;
    Logical "MPI_LOGICAL" Logical, 4 4;
    Logical1 "MPI_LOGICAL1" Logical, 1 1;
    Logical2 "MPI_LOGICAL2" Logical, 2 2;
    Logical4 "MPI_LOGICAL4" Logical, 4 4;
    Logical8 "MPI_LOGICAL8" Logical, 8 8;
    Logical16 "MPI_LOGICAL16" Logical, 16 16;
    Integer "MPI_INTEGER" Signed, 4 4;
    Integer1 "MPI_INTEGER1" Signed, 1 1;
    Integer2 "MPI_INTEGER2" Signed, 2 2;
    Integer4 "MPI_INTEGER4" Signed, 4 4;
    Integer8 "MPI_INTEGER8" Signed, 8 8;
    Integer16 "MPI_INTEGER16" Signed, 16 16;
    Real "MPI_REAL" Real, 4 4;
    DoublePrecision "MPI_DOUBLE_PRECISION" Real, 8 8;
    Real2 "MPI_REAL2" Real, 2 2;
    Real4 "MPI_REAL4" Real, 4 4;
    Real8 "MPI_REAL8" Real, 8 8;
    Real16 "MPI_REAL16" Real, 16 16;
    Complex "MPI_COMPLEX" Complex(P::Real), 8 8;
    DoubleComplex "MPI_DOUBLE_COMPLEX" Complex(P::DoublePrecision), 16 16;
    Complex4 "MPI_COMPLEX4" Complex(P::Real2), 4 4;
    Complex8 "MPI_COMPLEX8" Complex(P::Real4), 8 8;
    Complex16 "MPI_COMPLEX16" Complex(P::Real8), 16 16;
    Complex32 "MPI_COMPLEX32" Complex(P::Real16), 32 32;
    Lb "MPI_LB" Marker, 0 0;
    Ub "MPI_UB" Marker, 0 0;
    TwoInt "MPI_2INT" Pair(P::Int, P::Int), 8 8;
    TwoInteger "MPI_2INTEGER" Pair(P::Integer, P::Integer), 8 8;
    TwoReal "MPI_2REAL" Pair(P::Real, P::Real), 8 8;
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(P::DoublePrecision, P::DoublePrecision), 16 16;
    TwoComplex "MPI_2COMPLEX" Pair(P::Complex, P::Complex), 16 16;
    TwoDoubleComplex "MPI_2DOUBLE_COMPLEX" Pair(P::DoubleComplex, P::DoubleComplex), 32 32;
    FloatInt "MPI_FLOAT_INT" Pair(P::Float, P::Int), 8 8;
    DoubleInt "MPI_DOUBLE_INT" Pair(P::Double, P::Int), 12 12;
    LongInt "MPI_LONG_INT" Pair(P::Long, P::Int), 12 8;
    ShortInt "MPI_SHORT_INT" Pair(P::Short, P::Int), 6 6;
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(P::LongDouble, P::Int), 20 20;
}

impl Predefined {
    pub const COUNT: usize = Self::ALL.len();

    /// Whether an array of this type has no padding. The padded types close the table, so this is one comparison.
    #[inline]
    pub const fn is_gapless(self) -> bool {
        (self as u8) < Self::DoubleInt as u8
    }

    #[inline]
    pub(super) fn shape(self) -> &'static Shape {
        static SHAPES: [Shape; Predefined::COUNT] = {
            let mut shapes = [Shape::EMPTY; Predefined::COUNT];
            let mut i = 0;
            while i < shapes.len() {
                shapes[i] = Predefined::ALL[i].compute_shape();
                i += 1;
            }
            shapes
        };
        &SHAPES[self as usize]
    }

    const fn alignment(self) -> usize {
        match self.format() {
            Format::Complex(part) => part.alignment(),
            Format::Pair(value, index) if value.alignment() < index.alignment() => index.alignment(),
            Format::Pair(value, _) => value.alignment(),
            Format::Marker => 1,
            _ => self.size(),
        }
    }

    /// Where the index starts in a pair of a `self` and an `index`.
    pub(super) const fn offset_of_index(self, index: Self) -> usize {
        self.size().next_multiple_of(index.alignment())
    }

    const fn compute_shape(self) -> Shape {
        let (true_extent, elements) = match self.format() {
            Format::Pair(value, index) => (value.offset_of_index(index) + index.size(), 2),
            Format::Marker => {
                let lb_marked = matches!(self, Self::Lb);
                return Shape { lb_marked, ub_marked: !lb_marked, ..Shape::EMPTY };
            }
            _ => (self.size(), 1),
        };
        Shape {
            size: self.size(),
            elements,
            extent: true_extent.next_multiple_of(self.alignment()) as isize,
            true_extent: true_extent as isize,
            alignment: self.alignment() as u8,
            element: Some(self),
            is_one_run: true_extent == self.size(),
            ..Shape::EMPTY
        }
    }
}
