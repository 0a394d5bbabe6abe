//! What Open MPI's ABI lays out in its own way: handles, the status, and addresses with a special meaning.
//!
//! A predefined handle is the address of an exported object, which an executable copies into itself when it is
//! loaded. The objects hold nothing: only their addresses and sizes count. Other handles are odd numbers.

use crate::abi::constants::Abi;
use crate::abi::handles::{Handle, ISSUED};
use std::ffi::{c_int, c_void};

pub const ABI: Abi = Abi::OpenMpi;

pub type Raw = *const u8;
pub type RawFile = Raw;

macro_rules! objects {
    ($($object:ident[$bytes:literal]),*) => {$(
        #[unsafe(no_mangle)]
        #[allow(non_upper_case_globals)]
        static mut $object: [u64; $bytes / 8] = [0; $bytes / 8];
    )*};
}
pub(crate) use objects;

macro_rules! predefined {
    ($name:ident: $kind:ident = $standard:literal, $mpich:literal, $object:ident[$bytes:literal]) => {
        $crate::flavour::objects!($object[$bytes]);
        pub const $name: $kind = $kind((&raw const $object).cast());
    };
}
pub(crate) use predefined;

// Programs must load even if they mention these, which no call accepts.
objects!(
    ompi_mpi_c_complex[512],
    ompi_mpi_ldblcplex[512],
    ompi_mpi_c_short_float_complex[512],
    ompi_mpi_cxx_sfltcplex[512],
    ompi_mpi_unavailable[512],
    ompi_mpi_errors_throw_exceptions[1024]
);

#[inline(always)]
pub fn issue(int: u32) -> usize {
    (int as usize) << 1 | 1
}

#[inline(always)]
pub fn issued(bits: usize) -> Option<u32> {
    (bits & 1 != 0).then_some((bits >> 1) as u32)
}

#[inline]
pub fn to_int<H: Handle>(handle: H) -> c_int {
    match handle.issued() {
        Some(int) => int as c_int,
        None => H::NAMED.iter().find(|named| named.handle == handle).map_or(-1, |named| named.int),
    }
}

#[inline]
pub fn from_int<H: Handle>(int: c_int) -> H {
    let by_value = const {
        let mut rows = [u8::MAX; 128];
        let mut row = 0;
        while row < H::NAMED.len() {
            rows[H::NAMED[row].int as usize] = row as u8;
            row += 1;
        }
        rows
    };
    match by_value.get(int as usize).and_then(|&row| H::NAMED.get(row as usize)) {
        Some(named) => named.handle,
        None if int as u32 & ISSUED != 0 => H::from_issued(int as u32),
        None => H::from_bits(0),
    }
}

/// A byte that differs between neighbouring objects. Datatypes are the most numerous, and take 512 bytes each.
#[inline(always)]
pub fn shortcut(bits: usize) -> u8 {
    (bits >> 9) as u8
}

pub const MPI_UNWEIGHTED: *mut c_int = 2 as _;
pub const MPI_WEIGHTS_EMPTY: *mut c_int = 3 as _;
pub const MPI_T_PVAR_ALL_HANDLES: *mut c_void = usize::MAX as _;

use crate::abi::attribute::export_callbacks;
export_callbacks!(duplicate: OMPI_C_MPI_DUP_FN OMPI_C_MPI_COMM_DUP_FN OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_WIN_DUP_FN);
export_callbacks!(skip: OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_COPY_FN);
export_callbacks!(skip: OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_COPY_FN);
export_callbacks!(forget: OMPI_C_MPI_NULL_DELETE_FN OMPI_C_MPI_COMM_NULL_DELETE_FN);
export_callbacks!(forget: OMPI_C_MPI_TYPE_NULL_DELETE_FN OMPI_C_MPI_WIN_NULL_DELETE_FN);

#[derive(Clone, Copy, Default)]
#[repr(C)]
#[allow(non_snake_case, non_camel_case_types)]
pub struct MPI_Status {
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
    cancelled: c_int,
    bytes: [u8; 8],
}

#[path = "../wide_status.rs"]
mod wide_status;
