//! Fortran's `MPI_IN_PLACE` and its like: variables that are recognised by their addresses.
//!
//! `mpif.h` and the `mpi` module keep them in common blocks, and `mpi_f08` in module variables. The dynamic linker binds
//! the names here to the first copy that it finds, usually the executable's. `fortran::copies` knows the others.
//! `tools/` reads the tables below to declare the variables.
#![cfg_attr(not(feature = "fortran"), allow(dead_code))]

/// A position in a common block or a module variable.
#[derive(Clone, Copy)]
pub struct Place {
    pub variable: &'static str,
    pub offset: usize,
    /// In the copy to which this library is bound.
    pub address: *const u8,
}

/// The place in `mpif.h` and the `mpi` module, and that in `mpi_f08`.
pub type Sentinel = [Place; 2];

/// Each variable is given with its size in bytes, which must be the one that programs were compiled with.
macro_rules! variables {
    ($($name:ident[$bytes:literal])*) => {$(
        #[unsafe(no_mangle)]
        #[allow(non_upper_case_globals)]
        static mut $name: [u8; $bytes] = [0; $bytes];
    )*};
}

macro_rules! place {
    ($variable:ident + $offset:literal) => {
        super::Place {
            variable: stringify!($variable),
            offset: $offset,
            address: (&raw const $variable).cast::<u8>().wrapping_add($offset),
        }
    };
}

macro_rules! sentinels {
    ($($name:ident = $block:ident + $offset:literal, $variable:ident;)*) => {
        $(pub const $name: super::Sentinel = [place!($block + $offset), place!($variable + 0)];)*
        pub const ALL: &[super::Sentinel] = &[$($name),*];
    };
}

#[cfg(abi = "standard")]
#[allow(non_upper_case_globals)]
mod addresses {
    /// As aligned as any compiler makes a common block, or the linker warns.
    #[repr(C, align(64))]
    struct Block([u8; 128]);

    // An executable exports its block only under a name that a library has too. Compiler flags choose among these.
    #[unsafe(no_mangle)]
    static mut tutti_sentinels_: Block = Block([0; 128]);
    #[unsafe(no_mangle)]
    static mut tutti_sentinels__: Block = Block([0; 128]);
    #[unsafe(no_mangle)]
    static mut tutti_sentinels: Block = Block([0; 128]);

    /// The size of the block with `MPI_STATUS_IGNORE` where default integers have 8 bytes.
    pub const WIDE_STATUS_BLOCK: usize = 216;

    variables! {
        __mpi_f08_MOD_mpi_status_ignore[32] __mpi_f08_MOD_mpi_statuses_ignore[32] __mpi_f08_MOD_mpi_bottom[4]
        __mpi_f08_MOD_mpi_in_place[4] __mpi_f08_MOD_mpi_buffer_automatic[4] __mpi_f08_MOD_mpi_errcodes_ignore[4]
        __mpi_f08_MOD_mpi_unweighted[4] __mpi_f08_MOD_mpi_weights_empty[4] __mpi_f08_MOD_mpi_argv_null[1]
        __mpi_f08_MOD_mpi_argvs_null[1]
    }

    sentinels! {
        STATUS_IGNORE = tutti_sentinels_ + 0, __mpi_f08_MOD_mpi_status_ignore;
        STATUSES_IGNORE = tutti_sentinels_ + 32, __mpi_f08_MOD_mpi_statuses_ignore;
        BOTTOM = tutti_sentinels_ + 64, __mpi_f08_MOD_mpi_bottom;
        IN_PLACE = tutti_sentinels_ + 68, __mpi_f08_MOD_mpi_in_place;
        BUFFER_AUTOMATIC = tutti_sentinels_ + 72, __mpi_f08_MOD_mpi_buffer_automatic;
        ERRCODES_IGNORE = tutti_sentinels_ + 76, __mpi_f08_MOD_mpi_errcodes_ignore;
        UNWEIGHTED = tutti_sentinels_ + 80, __mpi_f08_MOD_mpi_unweighted;
        WEIGHTS_EMPTY = tutti_sentinels_ + 84, __mpi_f08_MOD_mpi_weights_empty;
        ARGV_NULL = tutti_sentinels_ + 88, __mpi_f08_MOD_mpi_argv_null;
        ARGVS_NULL = tutti_sentinels_ + 89, __mpi_f08_MOD_mpi_argvs_null;
    }
}

#[cfg(abi = "mpich")]
mod addresses {
    /// The size of the block with `MPI_STATUS_IGNORE` where default integers have 8 bytes.
    pub const WIDE_STATUS_BLOCK: usize = 56;

    variables! {
        mpipriv1_[28] mpipriv2_[24] mpiprivc_[2] mpifcmb5_[4] mpifcmb9_[4] mpifcmba_[4]
        MPIR_F08_MPI_STATUS_IGNORE_OBJ[20] MPIR_F08_MPI_STATUSES_IGNORE_OBJ[20] MPIR_F08_MPI_BOTTOM[4]
        MPIR_F08_MPI_IN_PLACE[4] __mpi_f08_link_constants_MOD_mpi_buffer_automatic[4]
        __mpi_f08_link_constants_MOD_mpi_errcodes_ignore[4] __mpi_f08_link_constants_MOD_mpi_unweighted[4]
        __mpi_f08_link_constants_MOD_mpi_weights_empty[4] __mpi_f08_link_constants_MOD_mpi_argv_null[1]
        __mpi_f08_link_constants_MOD_mpi_argvs_null[1]
    }

    sentinels! {
        STATUS_IGNORE = mpipriv1_ + 8, MPIR_F08_MPI_STATUS_IGNORE_OBJ;
        STATUSES_IGNORE = mpipriv2_ + 0, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
        BOTTOM = mpipriv1_ + 0, MPIR_F08_MPI_BOTTOM;
        IN_PLACE = mpipriv1_ + 4, MPIR_F08_MPI_IN_PLACE;
        BUFFER_AUTOMATIC = mpifcmba_ + 0, __mpi_f08_link_constants_MOD_mpi_buffer_automatic;
        ERRCODES_IGNORE = mpipriv2_ + 20, __mpi_f08_link_constants_MOD_mpi_errcodes_ignore;
        UNWEIGHTED = mpifcmb5_ + 0, __mpi_f08_link_constants_MOD_mpi_unweighted;
        WEIGHTS_EMPTY = mpifcmb9_ + 0, __mpi_f08_link_constants_MOD_mpi_weights_empty;
        ARGV_NULL = mpiprivc_ + 1, __mpi_f08_link_constants_MOD_mpi_argv_null;
        ARGVS_NULL = mpiprivc_ + 0, __mpi_f08_link_constants_MOD_mpi_argvs_null;
    }
}

#[cfg(abi = "openmpi")]
mod addresses {
    macro_rules! blocks {
        ($($name:ident = $block:ident[$bytes:literal];)*) => {
            variables!($($block[$bytes])*);
            sentinels!($($name = $block + 0, $block;)*);
        };
    }

    /// The size of the block with `MPI_STATUS_IGNORE` where default integers have 8 bytes.
    pub const WIDE_STATUS_BLOCK: usize = 48;

    blocks! {
        STATUS_IGNORE = mpi_fortran_status_ignore_[24];
        STATUSES_IGNORE = mpi_fortran_statuses_ignore_[24];
        BOTTOM = mpi_fortran_bottom_[4];
        IN_PLACE = mpi_fortran_in_place_[4];
        BUFFER_AUTOMATIC = mpi_fortran_buffer_automatic_[4];
        ERRCODES_IGNORE = mpi_fortran_errcodes_ignore_[4];
        UNWEIGHTED = mpi_fortran_unweighted_[4];
        WEIGHTS_EMPTY = mpi_fortran_weights_empty_[4];
        ARGV_NULL = mpi_fortran_argv_null_[1];
        ARGVS_NULL = mpi_fortran_argvs_null_[1];
    }
}

pub use addresses::*;

/// Whether this is the address of the sentinel in the copy to which this library is bound.
#[inline(always)]
pub fn is_bound<T>(sentinel: &Sentinel, address: *const T) -> bool {
    sentinel[0].address == address.cast() || sentinel[1].address == address.cast()
}

/// Whether this is an address that the variables below give to C.
#[inline]
pub fn ignores_status<T>(address: *const T) -> bool {
    is_bound(&STATUS_IGNORE, address) || is_bound(&STATUSES_IGNORE, address)
}

// How C recognises Fortran's ways to ignore statuses.
#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: *const u8 = STATUS_IGNORE[0].address;
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: *const u8 = STATUSES_IGNORE[0].address;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUS_IGNORE: *const u8 = STATUS_IGNORE[1].address;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUSES_IGNORE: *const u8 = STATUSES_IGNORE[1].address;
