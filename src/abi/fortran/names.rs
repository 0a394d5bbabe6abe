//! The symbols of Fortran's names, and the macros with which the generated file defines wrappers and names them.

/// Defines a wrapper that evaluates a call. Temporaries in it write their results back as they are dropped.
macro_rules! wrapper {
    ($name:ident($($argument:ident)*; $($length:ident)*) $(-> $result:ty)? = $call:expr) => {
        #[allow(improper_ctypes_definitions, reason = "see `clock`")]
        pub(super) unsafe extern "C-unwind" fn $name($($argument: Ref,)* $($length: usize,)*) $(-> $result)? {
            // SAFETY: the calling program vouches for its arguments.
            unsafe { $call }
        }
    };
}

/// Defines a wrapper that takes its buffers as descriptors, and passes them on as addresses.
macro_rules! section_wrapper {
    ($name:ident($($argument:ident)*; $($length:ident)*) = $plain:ident, $call:expr) => {
        unsafe extern "C-unwind" fn $name($($argument: Ref,)* $($length: usize,)*) {
            // SAFETY: the calling program vouches for its arguments, and `resolve` keeps their number.
            unsafe {
                section::resolve(&const { $call }, &mut [$($argument),*], &|resolved| {
                    let &[$($argument),*] = resolved else { std::hint::unreachable_unchecked() };
                    $plain($($argument,)* $($length,)*)
                })
            }
        }
    };
}

/// Exports functions under the names that Fortran compilers give to `MPI_X` and `PMPI_X`.
macro_rules! classic_names {
    ($($target:path, $lower:literal $upper:literal)*) => {$(
        $crate::abi::alias::export!($target:
            $lower, concat!($lower, "_"), concat!($lower, "__"), $upper,
            concat!("p", $lower), concat!("p", $lower, "_"), concat!("p", $lower, "__"), concat!("P", $upper));
    )*};
}

/// Exports a function as an external procedure that a module declares. Tutti's own modules also serve programs that are
/// compiled with `-fno-underscoring` or `-fsecond-underscore`, which do not link with a vendor's library.
macro_rules! external {
    ($target:path: $($name:expr),*) => {
        $crate::abi::alias::export!($target: $(concat!($name, "_")),*);
        #[cfg(abi = "standard")]
        $crate::abi::alias::export!($target: $($name, concat!($name, "__")),*);
    };
}

/// Exports functions under their specific names in `mpi_f08`, which are given as `mpi` or `mpix`, and the rest.
macro_rules! f08_names {
    ($($target:ident $prefix:literal $name:literal)*) => {$(
        external!($target: concat!($prefix, $name), concat!("p", $prefix, $name));
        #[cfg(abi = "mpich")]
        $crate::abi::alias::export!($target: concat!("p", $prefix, "r", $name, "_"));
    )*};
}

/// Exports predefined handles as the variables that older versions of gfortran, and of Open MPI, make of them.
macro_rules! handle_variables {
    ($($name:literal $standard:literal $mpich:literal $open_mpi:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("__mpi_f08_MOD_", $name))]
            static VALUE: u32 = pick($standard, $mpich, $open_mpi);
            #[cfg(not(abi = "standard"))]
            #[cfg_attr(abi = "mpich", unsafe(export_name = concat!("__mpi_f08_compile_constants_MOD_", $name)))]
            #[cfg_attr(abi = "openmpi", unsafe(export_name = concat!("__mpi_f08_types_MOD_", $name)))]
            static VENDORS: u32 = VALUE;
            #[cfg(abi = "openmpi")]
            #[unsafe(export_name = concat!("ompi_f08_", $name))]
            static BOUND: u32 = VALUE;
        };
    )*};
}

/// The symbols that compilers and their flags make of an external name, which is given as gfortran's default has it.
pub fn spellings(name: &str) -> Vec<String> {
    match name.strip_suffix('_') {
        Some(stem) => vec![name.into(), format!("{name}_"), stem.into(), stem.to_uppercase()],
        None => vec![name.into()],
    }
}
