//! What the object files of Fortran modules would define: comparisons of handles, `MPI_Sizeof`, and the tables that
//! make the handle types polymorphic. Programs compiled against a vendor's modules ask for them by that vendor's names.

use super::Ref;
use super::argument::finish;
use super::descriptor::Descriptor;
use crate::abi::alias::export;
use crate::abi::prelude::*;

extern "C" fn equal(left: &c_int, right: &c_int) -> c_int {
    (left == right).into()
}

extern "C" fn differ(left: &c_int, right: &c_int) -> c_int {
    (left != right).into()
}

#[cfg(not(abi = "standard"))]
unsafe extern "C" fn size_is<const BYTES: c_int>(_: Ref, size: Ref, ierror: Ref) {
    // SAFETY: the results are integers.
    unsafe {
        size.cast::<c_int>().write(BYTES);
        finish(ierror, MPI_SUCCESS);
    }
}

extern "C" fn size_of_element(x: Descriptor, size: &mut c_int, ierror: Ref) {
    *size = x.element_bytes() as c_int;
    // SAFETY: it is an integer, or absent.
    unsafe { finish(ierror, MPI_SUCCESS) }
}

extern "C" fn assign<T: Copy>(from: &T, to: &mut T) {
    *to = *from;
}

/// gfortran's description of a derived type, which `class(*)` and `select type` use.
#[repr(C)]
struct Vtab<T> {
    hash: u32,
    size: usize,
    parent: usize,
    initial: *const T,
    copy: extern "C" fn(&T, &mut T),
    finalise: usize,
    deallocate: usize,
}

/// gfortran's hash of a type's qualified name.
const fn type_hash(name: &str) -> u32 {
    let (mut hash, mut position) = (0u32, 0);
    while position < name.len() {
        hash = hash.wrapping_mul(65599).wrapping_add(name.as_bytes()[position] as u32);
        position += 1;
    }
    hash % 100_000_000
}

macro_rules! derived_type {
    ($module:literal, $name:expr, $integers:expr) => {
        const _: () = {
            type Value = [c_int; $integers];
            #[unsafe(export_name = concat!("__", $module, "_MOD___def_init_", $module, "_", $name))]
            static INITIAL: Value = [0; $integers];
            #[unsafe(export_name = concat!("__", $module, "_MOD___vtab_", $module, "_", $name))]
            static mut VTAB: Vtab<Value> = Vtab {
                hash: type_hash(concat!($module, "_", $name)),
                size: size_of::<Value>(),
                parent: 0,
                initial: &INITIAL,
                copy: assign,
                finalise: 0,
                deallocate: 0,
            };
    export!(assign::<Value>: concat!("__", $module, "_MOD___copy_", $module, "_", $name));
        };
    };
}

/// Expands `$each!(arguments.., kind)` for each kind of handle.
macro_rules! for_handles {
    ($each:ident $arguments:tt) => {
        for_handles!($each $arguments:
            "comm" "datatype" "errhandler" "file" "group" "info" "message" "op" "request" "session" "win");
    };
    ($each:ident $arguments:tt: $($kind:literal)*) => { $($each!($arguments, $kind);)* };
}

macro_rules! handle_type {
    (($module:literal), $kind:literal) => {
        derived_type!($module, concat!("Mpi_", $kind), 1);
    };
}

/// The derived types of a module.
macro_rules! types {
    ($($module:literal)*) => {$(
        for_handles!(handle_type($module));
        derived_type!($module, "Mpi_status", MPI_F_STATUS_SIZE as usize);
    )*};
}

macro_rules! comparisons {
    (($prefix:literal, $equal:literal, $differ:literal), $kind:literal) => {
        export!(equal: concat!($prefix, $kind, $equal));
        export!(differ: concat!($prefix, $kind, $differ));
    };
}

/// Exports `$target` as `$prefix`, each word, and each suffix.
macro_rules! sizes {
    ($prefix:literal $suffixes:tt $($target:path: $($word:literal)*;)*) => {
        $($(sizes!(@one $target, $prefix, $word, $suffixes);)*)*
    };
    (@one $target:path, $prefix:literal, $word:literal, [$($suffix:literal)*]) => {
        export!($target: $(concat!($prefix, $word, $suffix)),*);
    };
}

// Tutti's own modules.
for_handles!(comparisons("tutti_", "_eq", "_ne"));
for_handles!(comparisons("tutti_", "_eq_", "_ne_"));
for_handles!(comparisons("tutti_", "_eq__", "_ne__"));
sizes!("tutti_sizeof_" ["" "_" "__"] size_of_element:
    "character" "logical1" "logical2" "logical4" "logical8" "integer1" "integer2" "integer4" "integer8" "integer16"
    "real4" "real8" "real16" "complex4" "complex8" "complex16";
);
types!("mpi_f08_types");

#[cfg(abi = "mpich")]
mod names {
    use super::*;
    use crate::abi::fortran::wrappers::{mpi_status_f2f08, mpi_status_f082f};

    types!("mpi_constants");
    for_handles!(comparisons("__mpi_constants_MOD_", "eq", "neq"));
    for_handles!(comparisons("__mpi_f08_types_MOD_mpi_", "_eq", "_neq"));
    for_handles!(comparisons("__mpi_f08_types_MOD_mpi_", "_f08_eq_f", "_f08_neq_f"));
    for_handles!(comparisons("__mpi_f08_types_MOD_mpi_", "_f_eq_f08", "_f_neq_f08"));
    derived_type!("mpi_f08_types", "Mpix_stream", 1);
    derived_type!("mpi_constants", "Mpix_stream", 1);
    comparisons!(("__mpi_constants_MOD_", "eq", "neq"), "stream");
    comparisons!(("__mpi_f08_types_MOD_mpix_", "_eq", "_neq"), "stream");
    comparisons!(("__mpi_f08_types_MOD_mpix_", "_f08_eq_f", "_f08_neq_f"), "stream");
    comparisons!(("__mpi_f08_types_MOD_mpix_", "_f_eq_f08", "_f_neq_f08"), "stream");
    export!(mpi_status_f2f08: "__mpi_f08_types_MOD_mpi_status_f2f08", "__mpi_f08_types_MOD_pmpi_status_f2f08");
    export!(mpi_status_f082f: "__mpi_f08_types_MOD_mpi_status_f082f", "__mpi_f08_types_MOD_pmpi_status_f082f");
    sizes!("__mpi_f08_types_MOD_mpi_sizeof_" [""] size_of_element:
        "character" "logical" "xint8" "xint16" "xint32" "xint64" "xreal32" "xreal64" "xreal128"
        "xcomplex32" "xcomplex64" "xcomplex128";
    );
    // MPICH 4's names, then MPICH 5's.
    sizes!("__mpi_sizeofs_MOD_mpi_sizeof_" ["" "v"]
        size_is::<1>: "ch" "i1" "ch1";
        size_is::<2>: "i2";
        size_is::<4>: "i" "l" "r" "i4" "l4" "r4";
        size_is::<8>: "d" "cx" "i8" "r8" "cx8";
        size_is::<16>: "cx16";
    );
}

#[cfg(abi = "openmpi")]
mod names {
    use super::*;

    // Open MPI 4's module, then Open MPI 5's.
    types!("mpi_types");
    for_handles!(comparisons("__mpi_f08_types_MOD_ompi_", "_op_eq", "_op_ne"));
    for_handles!(comparisons("__mpi_types_MOD_ompi_", "_op_eq", "_op_ne"));

    macro_rules! of_every_rank {
        ($($prefix:literal)*) => {$(
            sizes!($prefix [
                "_scalar_" "_r1_" "_r2_" "_r3_" "_r4_" "_r5_" "_r6_" "_r7_" "_r8_" "_r9_" "_r10_" "_r11_" "_r12_"
                "_r13_" "_r14_" "_r15_"
            ]
                size_is::<1>: "character" "int8";
                size_is::<2>: "int16";
                size_is::<4>: "logical" "int32" "real32";
                size_is::<8>: "int64" "real64" "complex32";
                size_is::<16>: "real128" "complex64";
                size_is::<32>: "complex128";
            );
        )*};
    }
    of_every_rank!("mpi_sizeof_" "pmpi_sizeof_");
}
