//! What the standard ABI lays out in its own way: handles, the status, and addresses with a special meaning.

#[path = "../numbered.rs"]
mod numbered;

use crate::abi::constants::Abi;
pub use numbered::*;
use std::ffi::{c_int, c_void};

pub const ABI: Abi = Abi::Standard;

pub type Raw = usize;
pub type RawFile = usize;

macro_rules! predefined {
    ($name:ident: $kind:ident = $standard:literal, $mpich:literal, $object:ident[$bytes:literal]) => {
        pub const $name: $kind = $kind($standard);
    };
}
pub(crate) use predefined;

pub const MPI_UNWEIGHTED: *mut c_int = 10 as _;
pub const MPI_WEIGHTS_EMPTY: *mut c_int = 11 as _;
pub const MPI_T_PVAR_ALL_HANDLES: *mut c_void = std::ptr::without_provenance_mut(1);

#[derive(Clone, Copy, Default)]
#[repr(C)]
#[allow(non_snake_case, non_camel_case_types)]
pub struct MPI_Status {
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
    cancelled: c_int,
    bytes: [u8; 8],
    unused: [c_int; 2],
}

#[path = "../wide_status.rs"]
mod wide_status;
