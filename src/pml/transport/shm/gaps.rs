//! Moving long pieces of data with gaps to and from shared memory, whose lines lie in another core's cache.

use super::cell::Stores;
use crate::datatype::Buffer;
use crate::os::copy;
use crate::os::processor::{Packing, tuning};
use std::mem::MaybeUninit;

/// What is packed at a time in the first-level cache, to be moved as a whole.
const STAGING: usize = 8 << 10;

#[repr(C, align(64))]
struct Staging(MaybeUninit<[u8; STAGING]>);

/// Fills `out` from the packed form of `from`, starting at `offset`.
#[inline(never)]
pub fn pack(stores: Stores, from: &Buffer, offset: usize, out: &mut [u8]) {
    match (stores, tuning().packing) {
        (Stores::NonTemporal, _) | (_, Packing::Staged) => pack_staged(stores, from, offset, out),
        (_, Packing::Plain) => from.pack(offset, out),
        (_, Packing::Prefetched) => {
            copy::in_prefetched_parts(out.as_ptr(), out.len(), copy::prepare_to_write, |part| {
                from.pack(offset + part.start, &mut out[part])
            })
        }
    }
}

fn pack_staged(stores: Stores, from: &Buffer, offset: usize, out: &mut [u8]) {
    let mut staging = Staging(MaybeUninit::uninit());
    for (offset, out) in (offset..).step_by(STAGING).zip(out.chunks_mut(STAGING)) {
        // SAFETY: packing fills as much of the staging area as is then read.
        let packed = unsafe {
            from.pack_raw(offset, staging.0.as_mut_ptr().cast(), out.len());
            std::slice::from_raw_parts(staging.0.as_ptr().cast(), out.len())
        };
        match stores {
            Stores::Cached => out.copy_from_slice(packed),
            Stores::NonTemporal => copy::past_cache(packed, out),
        }
    }
}

/// The reverse of [`pack`].
#[inline(never)]
pub fn unpack(piece: &[u8], to: &Buffer, offset: usize) {
    if !tuning().prefetches_unpacking {
        return to.unpack(offset, piece);
    }
    copy::in_prefetched_parts(piece.as_ptr(), piece.len(), copy::prepare_to_read, |part| {
        to.unpack(offset + part.start, &piece[part])
    });
}
