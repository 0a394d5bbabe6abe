//! Typed memory: an address, a count and a datatype.

use super::copy::Copier;
use super::layout::step;
use super::{Datatype, Layout};
use crate::error::Result;
use crate::os::copy;
use crate::os::cuda::Allocation;
use crate::{ensure, error};
use std::any::{Any, TypeId};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::rc::Rc;

/// Scratch memory is aligned to a cache line, which also suits every named type.
const SCRATCH_ALIGNMENT: usize = 64;
/// A user's reduction may assign whole C structs, so scratch memory includes up to this much padding at each end.
const SCRATCH_PADDING: isize = 4096;
/// With its reference count, this still comes from the allocator's per-thread cache.
const SHORT_SCRATCH: usize = 1000;
/// The piece in which data moves between two layouts that both have gaps.
const STAGING_BYTES: usize = 8192;

/// Memory to read or write. A clone is another view of the same memory.
///
/// One that [is on a device](Buffer::is_on_device) is never contiguous, and only the methods that can fail copy it.
#[derive(Debug)]
pub struct Buffer {
    base: *mut u8,
    count: usize,
    bytes: usize,
    datatype: Datatype,
    owner: Option<Rc<Memory>>,
    kind: MemoryKind,
}

/// A whole word, since padding would be copied in overlapping parts, which stalls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(usize)]
enum MemoryKind {
    Host,
    /// The owner is an [`Allocation`].
    Device,
}

impl Clone for Buffer {
    /// A word at a time: a wider load of words that were just stored waits for every earlier store, a ring's too.
    #[inline(always)]
    fn clone(&self) -> Self {
        // SAFETY: references can be read.
        let (base, count, bytes) = unsafe {
            (ptr::read_volatile(&self.base), ptr::read_volatile(&self.count), ptr::read_volatile(&self.bytes))
        };
        Self { base, count, bytes, datatype: self.datatype.clone(), owner: self.owner.clone(), kind: self.kind }
    }
}

/// What keeps a buffer's own memory alive, or the [`Allocation`] of the program's memory on a device.
type Memory = dyn Any;

impl Buffer {
    /// # Safety
    /// The memory must stay valid while the buffer, or any view made from it, is used: for writing too, if it is
    /// written. `base` may be null if the datatype holds absolute addresses. The packed size must fit an `isize`.
    #[inline]
    pub unsafe fn from_raw(base: *mut u8, count: usize, datatype: Datatype) -> Self {
        let bytes = count.wrapping_mul(datatype.size());
        // SAFETY: the caller's promise.
        unsafe { Self::of_size(base, count, datatype, bytes) }
    }

    /// # Safety
    /// As for [`Buffer::from_raw`], and `bytes` is the packed size.
    #[inline(always)]
    pub unsafe fn of_size(base: *mut u8, count: usize, datatype: Datatype, bytes: usize) -> Self {
        Self { base, count, bytes, datatype, owner: None, kind: MemoryKind::Host }
    }

    #[inline]
    pub fn empty() -> Self {
        Self {
            base: ptr::dangling_mut(),
            count: 0,
            bytes: 0,
            datatype: Datatype::byte(),
            owner: None,
            kind: MemoryKind::Host,
        }
    }

    /// Allocates uninitialised memory, laid out as `count` items of `datatype`.
    pub fn scratch(count: usize, datatype: &Datatype) -> Result<Self> {
        let no_memory = || error!(NoMem, "cannot allocate a temporary buffer of {count} x {datatype}");
        let bytes = datatype.packed_size(count).map_err(|_| no_memory())?;
        let span = datatype.span(count).ok_or_else(no_memory)?;
        let padding = |gap: isize| gap.clamp(0, SCRATCH_PADDING);
        let before = padding(datatype.true_lb().saturating_sub(datatype.lb()));
        let after = padding(datatype.ub().saturating_sub(datatype.true_lb() + datatype.true_extent()));
        let capacity = span.len().saturating_add((before + after) as usize + SCRATCH_ALIGNMENT);
        let (start, owner) = allocate(capacity).ok_or_else(no_memory)?;
        let base = start.wrapping_offset(before.wrapping_sub(span.start));
        let base = base.wrapping_add(base.addr().wrapping_neg() % SCRATCH_ALIGNMENT);
        Ok(Self { base, count, bytes, datatype: datatype.clone(), owner: Some(owner), kind: MemoryKind::Host })
    }

    /// Takes over `bytes`, as so many `MPI_BYTE`s.
    pub fn from_bytes(mut bytes: Vec<u8>) -> Self {
        let (base, count) = (bytes.as_mut_ptr(), bytes.len());
        Self {
            base,
            count,
            bytes: count,
            datatype: Datatype::byte(),
            owner: Some(Rc::new(bytes)),
            kind: MemoryKind::Host,
        }
    }

    /// A copy of the packed form, as so many `MPI_BYTE`s.
    pub fn packed_copy(&self) -> Result<Self> {
        let copy = Self::scratch(self.bytes, &Datatype::byte())?;
        copy.transfer(0, self, 0, self.bytes).map(|()| copy)
    }

    /// [`Buffer::packed_copy`] for the library's own data, which is short.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.bytes);
        // SAFETY: the vector has room for the packed form, which fills it.
        unsafe {
            self.pack_raw(0, bytes.as_mut_ptr(), self.bytes);
            bytes.set_len(self.bytes);
        }
        bytes
    }

    /// Drops it field by field, which takes no call and no copy.
    #[inline(always)]
    pub fn discard(self) {
        let Self { datatype, owner, .. } = self;
        if let Some(owner) = owner {
            drop(owner);
        }
        datatype.discard();
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    /// The size of the packed form.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The number of basic elements.
    pub fn elements(&self) -> usize {
        self.count * self.datatype.elements()
    }

    /// For a buffer that has no owner yet. `find` gets the base, the count and the datatype.
    ///
    /// The buffer is taken apart first. Whole, it would have to lie in memory in case `find` panics, and copying it from
    /// there stalls.
    #[inline(always)]
    pub(super) fn owned_by<T: Any>(self, find: impl FnOnce(*mut u8, usize, &Datatype) -> Option<Rc<T>>) -> Self {
        let (base, count, bytes, datatype) = self.into_parts();
        let owner = find(base, count, &datatype);
        let is_on_device = owner.is_some() && TypeId::of::<T>() == TypeId::of::<Allocation>();
        let kind = if is_on_device { MemoryKind::Device } else { MemoryKind::Host };
        Self { base, count, bytes, datatype, owner: owner.map(|it| it as _), kind }
    }

    #[inline(always)]
    fn into_parts(self) -> (*mut u8, usize, usize, Datatype) {
        debug_assert!(self.owner.is_none());
        (self.base, self.count, self.bytes, self.datatype)
    }

    pub(super) fn owner<T: Any>(&self) -> Option<&T> {
        self.owner.as_ref()?.downcast_ref()
    }

    #[inline(always)]
    pub fn is_on_device(&self) -> bool {
        self.kind == MemoryKind::Device
    }

    /// The first byte, if the packed form is the memory itself, and the host can touch that.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<*mut u8> {
        let start = self.datatype.contiguous_from(self.count).filter(|_| !self.is_on_device())?;
        Some(self.base.wrapping_offset(start))
    }

    /// Where the bytes of all items lie, counted from `base`.
    pub fn layout(&self) -> Layout {
        self.datatype.layout_of(self.count)
    }

    /// A view of `count` of the items, from number `first` on.
    #[inline]
    pub fn slice(&self, first: usize, count: usize) -> Self {
        assert!(count == 0 || first.checked_add(count).is_some_and(|end| end <= self.count), "slice beyond a buffer");
        // SAFETY: the items are among this buffer's.
        unsafe { self.displaced(first as isize, count) }
    }

    /// A view of `count` items that starts `first` extents from the base.
    ///
    /// # Safety
    /// They lie in memory that is as valid as this buffer's.
    #[inline]
    pub unsafe fn displaced(&self, first: isize, count: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { self.view(step(first as usize, self.datatype.extent()), count, self.datatype.clone()) }
    }

    /// A view of `count` items of another type, `offset` bytes from the base.
    ///
    /// # Safety
    /// They lie in memory that is as valid as this buffer's.
    #[inline]
    pub unsafe fn view(&self, offset: isize, count: usize, datatype: Datatype) -> Self {
        let (base, bytes) = (self.base.wrapping_offset(offset), count.wrapping_mul(datatype.size()));
        Self { base, count, bytes, datatype, owner: self.owner.clone(), kind: self.kind }
    }

    /// The same memory as so many `MPI_BYTE`s, if it is contiguous.
    #[inline]
    pub fn as_bytes(&self) -> Option<Self> {
        // SAFETY: these are the very bytes of the buffer.
        self.datatype.contiguous_from(self.count).map(|start| unsafe { self.view(start, self.bytes, Datatype::byte()) })
    }

    /// Fills `out` from the packed form, starting `offset` bytes into it.
    #[inline(always)]
    pub fn pack(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: a slice is valid for its length.
        unsafe { self.pack_raw(offset, out.as_mut_ptr(), out.len()) }
    }

    /// Shows `read` a range of the packed form, without a copy if the memory is contiguous.
    #[inline]
    pub fn with_packed<T>(&self, range: Range<usize>, read: impl FnOnce(&[u8]) -> T) -> T {
        assert!(range.end <= self.bytes, "copy beyond the end of a buffer");
        let mut copy = Vec::new();
        read(match self.contiguous() {
            _ if range.is_empty() => &[],
            // SAFETY: the range is inside the buffer, whose maker vouched for it.
            Some(first) => unsafe { std::slice::from_raw_parts(first.add(range.start), range.len()) },
            None => {
                copy.resize(range.len(), 0);
                self.pack(range.start, &mut copy);
                &copy
            }
        })
    }

    /// Stores `from` as the bytes of the packed form that start at `offset`.
    #[inline(always)]
    pub fn unpack(&self, offset: usize, from: &[u8]) {
        // SAFETY: a slice is valid for its length.
        unsafe { self.unpack_raw(offset, from.as_ptr(), from.len()) }
    }

    /// [`Self::pack`] into memory that may be uninitialised or shared.
    ///
    /// # Safety
    /// `out` must be valid for writing `length` bytes.
    #[inline(always)]
    pub unsafe fn pack_raw(&self, offset: usize, out: *mut u8, length: usize) {
        // SAFETY: passed on from the caller.
        unsafe { self.copy::<true>(offset..offset + length, out) }
    }

    /// [`Self::unpack`] from memory that may be uninitialised or shared.
    ///
    /// # Safety
    /// `from` must be valid for reading `length` bytes.
    #[inline(always)]
    pub unsafe fn unpack_raw(&self, offset: usize, from: *const u8, length: usize) {
        // SAFETY: passed on from the caller; unpacking only reads the packed side.
        unsafe { self.copy::<false>(offset..offset + length, from.cast_mut()) }
    }

    #[inline(always)]
    unsafe fn copy<const PACK: bool>(&self, range: Range<usize>, packed: *mut u8) {
        if range.is_empty() {
            return;
        }
        assert!(range.end <= self.bytes, "copy beyond the end of a buffer");
        // SAFETY: `range` is inside the buffer, whose maker vouched for it, and the caller vouches for `packed`.
        unsafe {
            match self.contiguous() {
                Some(first) if PACK => copy::short(first.add(range.start), packed, range.len()),
                Some(first) => copy::short(packed, first.add(range.start), range.len()),
                None if PACK => self.gather(range, packed),
                None => self.scatter(range, packed),
            }
        }
    }

    // Not generic, so that the kernels are compiled once and not in every crate that packs.
    #[inline(never)]
    unsafe fn gather(&self, range: Range<usize>, packed: *mut u8) {
        assert!(!self.is_on_device(), "the host cannot touch a device's memory");
        // SAFETY: as for `copy`.
        unsafe { Copier::<true>::array(&self.datatype.layout(), self.datatype.extent(), self.base, range, packed) }
    }

    #[inline(never)]
    unsafe fn scatter(&self, range: Range<usize>, packed: *mut u8) {
        assert!(!self.is_on_device(), "the host cannot touch a device's memory");
        // SAFETY: as for `copy`.
        unsafe { Copier::<false>::array(&self.datatype.layout(), self.datatype.extent(), self.base, range, packed) }
    }

    /// Copies all of `source` to the start of this buffer. If it is too long, what fits is copied.
    pub fn copy_from(&self, source: &Buffer) -> Result<()> {
        self.transfer(0, source, 0, source.bytes.min(self.bytes))?;
        ensure!(
            source.bytes <= self.bytes,
            Truncate,
            "{} bytes do not fit a buffer of {} ({} x {})",
            source.bytes,
            self.bytes,
            self.count,
            self.datatype
        );
        Ok(())
    }

    /// Copies `length` packed bytes from `source_offset` in `source` to `offset` in this buffer.
    pub fn copy_range(&self, offset: usize, source: &Buffer, source_offset: usize, length: usize) {
        assert!(offset + length <= self.bytes && source_offset + length <= source.bytes, "copy beyond a buffer's end");
        // SAFETY: both ranges are inside their buffers, and no piece is longer than the staging area.
        unsafe {
            if let Some(from) = source.contiguous() {
                return self.unpack_raw(offset, from.wrapping_add(source_offset), length);
            }
            if let Some(to) = self.contiguous() {
                return source.pack_raw(source_offset, to.wrapping_add(offset), length);
            }
            let mut staging = MaybeUninit::<[u8; STAGING_BYTES]>::uninit();
            for done in (0..length).step_by(STAGING_BYTES) {
                let piece = STAGING_BYTES.min(length - done);
                source.pack_raw(source_offset + done, staging.as_mut_ptr().cast(), piece);
                self.unpack_raw(offset + done, staging.as_ptr().cast(), piece);
            }
        }
    }
}

/// At least `capacity` uninitialised bytes. Short ones share one allocation with their reference count.
fn allocate(capacity: usize) -> Option<(*mut u8, Rc<Memory>)> {
    if capacity <= SHORT_SCRATCH {
        let memory = Rc::<UnsafeCell<[u8; SHORT_SCRATCH]>>::new_uninit();
        return Some((UnsafeCell::raw_get(memory.as_ptr()).cast(), memory));
    }
    let mut memory = Vec::<u8>::new();
    memory.try_reserve_exact(capacity).ok()?;
    Some((memory.as_mut_ptr(), Rc::new(memory)))
}
