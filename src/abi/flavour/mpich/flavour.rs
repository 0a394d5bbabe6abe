//! What MPICH's ABI lays out in its own way: handles, the status, and addresses with a special meaning.

#[path = "../numbered.rs"]
mod numbered;

use crate::abi::constants::Abi;
pub use numbered::*;
use std::ffi::{c_int, c_void};

pub const ABI: Abi = Abi::Mpich;

pub type Raw = u32;
pub type RawFile = usize;

macro_rules! predefined {
    ($name:ident: $kind:ident = $standard:literal, $mpich:literal, $object:ident[$bytes:literal]) => {
        pub const $name: $kind = $kind($mpich);
    };
}
pub(crate) use predefined;

/// MPICH's header declares these as variables, so their values are ours to choose.
macro_rules! exported_addresses {
    ($($name:ident: $pointee:ty = $address:literal;)*) => {$(
        pub const $name: *mut $pointee = std::ptr::without_provenance_mut($address);
        const _: () = {
            #[unsafe(export_name = stringify!($name))]
            static VARIABLE: usize = $address;
        };
    )*};
}

exported_addresses! {
    MPI_UNWEIGHTED: c_int = 10;
    MPI_WEIGHTS_EMPTY: c_int = 11;
    MPI_T_PVAR_ALL_HANDLES: c_void = 1;
}

crate::abi::attribute::export_callbacks!(duplicate: MPIR_Dup_fn);

#[derive(Clone, Copy, Default)]
#[repr(C)]
#[allow(non_snake_case, non_camel_case_types)]
pub struct MPI_Status {
    bytes_low: u32,
    bytes_high_and_cancelled: u32,
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
}

impl MPI_Status {
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        (self.bytes_high_and_cancelled as usize >> 1) << 32 | self.bytes_low as usize
    }

    #[inline(always)]
    pub fn is_cancelled(&self) -> bool {
        self.bytes_high_and_cancelled & 1 != 0
    }

    /// Writes the whole hidden part.
    #[inline(always)]
    pub fn set_outcome(&mut self, bytes: usize, cancelled: bool) {
        self.bytes_low = bytes as u32;
        self.bytes_high_and_cancelled = ((bytes >> 32) as u32) << 1 | u32::from(cancelled);
    }
}
