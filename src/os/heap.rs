//! The C library's heap. The memory of `MPI_Alloc_mem` comes from it, so it is as cheap, and a forked child gets a copy of its own.

use super::lock::Guarded;
use crate::ensure;
use crate::error::Result;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::RefCell;

/// Every block starts a cache line.
const LEAST_ALIGNMENT: usize = super::arch::LONGEST_LINE;

/// What `malloc` gave for each live block, by the block's address.
static BLOCKS: Guarded<RefCell<FxHashMap<usize, *mut libc::c_void>>> =
    Guarded::new(RefCell::new(FxHashMap::with_hasher(FxBuildHasher)));

/// Uninitialised memory at a multiple of `alignment`, which is a power of two.
pub fn allocate(bytes: usize, alignment: usize) -> Option<*mut u8> {
    let (mut blocks, alignment) = (BLOCKS.borrow_mut(), alignment.max(LEAST_ALIGNMENT));
    blocks.try_reserve(1).ok()?;
    // Aligned here, since `posix_memalign` is slower, and fragments the heap of a program that calls it in a loop.
    // SAFETY: any size may be asked for.
    let whole = unsafe { libc::malloc(bytes.checked_add(alignment)?) };
    let base = (!whole.is_null()).then(|| whole.map_addr(|address| address.next_multiple_of(alignment)))?;
    blocks.insert(base.addr(), whole);
    Some(base.cast())
}

/// Fails unless `count` times `bytes_each` can be had now. For a call that builds tables from a user's long arrays:
/// Rust's collections would end the process if memory ran out.
pub fn require_room(count: usize, bytes_each: usize) -> Result<()> {
    const TRIVIAL: usize = 1 << 20;
    let bytes = count.saturating_mul(bytes_each);
    let is_there = || std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok();
    ensure!(bytes <= TRIVIAL || is_there(), NoMem, "there is no memory for a table of {count} entries");
    Ok(())
}

/// Returns false if `base` is not the start of a live block.
///
/// # Safety
/// The block must not be used again.
pub unsafe fn free(base: *mut u8) -> bool {
    // SAFETY: the pointer came from `malloc`, and has just left the table.
    BLOCKS.borrow_mut().remove(&base.addr()).inspect(|&whole| unsafe { libc::free(whole) }).is_some()
}
