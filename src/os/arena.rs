//! The memory of `MPI_Alloc_mem`. Blocks of a page or more lie in one memory file, so that other processes of the host
//! can map them. Smaller ones, and any that the file cannot take, come from the heap.

use super::lock::Guarded;
use super::memory::{self, PAGE, Ticket};
use memmap2::{MmapOptions, MmapRaw};
use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

const HEAP_ALIGNMENT: usize = 64;

enum Block {
    Heap(Layout),
    Shared { mapping: MmapRaw, offset: u64 },
}

struct Arena {
    file: Option<(File, Ticket)>,
    /// Offsets are never used twice, so a stale mapping in another process cannot reach a later block.
    end: u64,
    blocks: BTreeMap<usize, Block>,
}

static ARENA: Guarded<RefCell<Arena>> =
    Guarded::new(RefCell::new(Arena { file: None, end: 0, blocks: BTreeMap::new() }));

impl Arena {
    fn grow(&mut self, bytes: usize) -> io::Result<(*mut u8, Block)> {
        let (offset, end) = (self.end, self.end + bytes.next_multiple_of(PAGE) as u64);
        if end > memory::file_size_limit() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let (file, _) = match &mut self.file {
            Some(file) => file,
            none => none.insert(memory::create_file().and_then(|file| Ticket::of(&file).map(|ticket| (file, ticket)))?),
        };
        file.set_len(end)?;
        let mapping = MmapOptions::new().offset(offset).len(bytes).map_raw(&*file)?;
        self.end = end;
        Ok((mapping.as_mut_ptr(), Block::Shared { mapping, offset }))
    }
}

/// Whether the host could ever hold this many bytes. Memory files escape the kernel's own check of that.
pub fn is_plausible(bytes: usize) -> bool {
    // SAFETY: all zeros is a valid `sysinfo`, which the call only writes.
    let host = unsafe {
        let mut host: libc::sysinfo = std::mem::zeroed();
        libc::sysinfo(&mut host);
        host
    };
    bytes as u128 <= (u128::from(host.totalram) + u128::from(host.totalswap)) * u128::from(host.mem_unit)
}

/// Uninitialised memory at a multiple of `alignment`, which is a power of two.
pub fn allocate(bytes: usize, alignment: usize) -> Option<*mut u8> {
    let mut arena = ARENA.borrow_mut();
    let shareable = bytes >= PAGE && alignment <= PAGE && is_plausible(bytes);
    let (base, block) = shareable.then(|| arena.grow(bytes).ok()).flatten().or_else(|| {
        let layout = Layout::from_size_align(bytes.max(1), alignment.max(HEAP_ALIGNMENT)).ok()?;
        // SAFETY: the size is not zero.
        let base = unsafe { alloc::alloc(layout) };
        (!base.is_null()).then_some((base, Block::Heap(layout)))
    })?;
    arena.blocks.insert(base.addr(), block);
    Some(base)
}

/// Returns false if `base` is not the start of a live block.
///
/// # Safety
/// The block must not be used again.
pub unsafe fn free(base: *mut u8) -> bool {
    let mut arena = ARENA.borrow_mut();
    match (arena.blocks.remove(&base.addr()), &arena.file) {
        // SAFETY: the block came from `alloc` with this layout.
        (Some(Block::Heap(layout)), _) => unsafe { alloc::dealloc(base, layout) },
        (Some(Block::Shared { mapping, offset }), Some((file, _))) => {
            let (mode, bytes) = (libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE, mapping.len());
            // SAFETY: the call takes no pointer, and the hole covers this block alone.
            unsafe { libc::fallocate(file.as_raw_fd(), mode, offset as _, bytes.next_multiple_of(PAGE) as _) };
        }
        _ => return false,
    }
    true
}

/// The file and offset at which other processes find these bytes, if they lie within one shared block.
pub fn locate(base: *const u8, bytes: usize) -> Option<(Ticket, u64)> {
    let arena = ARENA.borrow();
    let (start, Block::Shared { mapping, offset }) = arena.blocks.range(..=base.addr()).next_back()? else {
        return None;
    };
    let skip = base.addr() - start;
    (skip.checked_add(bytes)? <= mapping.len()).then_some(())?;
    Some((arena.file.as_ref()?.1, offset + skip as u64))
}

/// Maps what [`locate`] found in another process.
pub fn map(ticket: Ticket, offset: u64, bytes: usize) -> io::Result<MmapRaw> {
    MmapOptions::new().offset(offset).len(bytes).map_raw(&ticket.open()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_mapping_sees_the_block_and_a_freed_block_is_unknown() {
        let _held = crate::os::lock::acquire();
        let base = allocate(3 * PAGE, 1).unwrap();
        let inside = base.wrapping_add(PAGE + 5);
        assert!(locate(inside, 2 * PAGE).is_none());
        let (ticket, offset) = locate(inside, PAGE).unwrap();
        // SAFETY: the byte lies in the block, which is freed once and not used afterwards.
        unsafe {
            inside.write(42);
            assert_eq!(map(ticket, offset, PAGE).unwrap().as_ptr().read(), 42);
            assert_eq!([inside, base, base].map(|address| free(address)), [false, true, false]);
        }
        assert!(allocate(usize::MAX / 4, 1).is_none());
    }
}
