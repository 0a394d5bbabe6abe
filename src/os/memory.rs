//! Anonymous shared memory. It has no name in any file system, and vanishes with its last user.

use super::{descriptors, handover};
use memmap2::{Advice, MmapOptions, MmapRaw};
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;
use std::sync::Arc;

pub use super::arch::page_size;

/// Every [`page_size`] is a multiple of it. It serves as the step in which memory is allocated, and as the period at which
/// addresses compete in a cache. What must have pages to itself goes by the real size.
pub const MIN_PAGE: usize = 4096;

/// Creates an empty memory file, closed on exec.
pub fn create_file() -> io::Result<File> {
    // SAFETY: the name is a C string.
    let create = || super::process::checked(unsafe { libc::memfd_create(c"tutti".as_ptr(), libc::MFD_CLOEXEC) });
    let fd = descriptors::above_standard(create)?;
    // SAFETY: the descriptor is new, and ours alone.
    Ok(unsafe { File::from_raw_fd(fd) })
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

/// Lets another process of the same user and host open a memory file of ours, for as long as we keep it open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Ticket {
    pid: u32,
    fd: u32,
    /// Its low bits. They prove the file, whatever process has that id in the opener's namespace.
    inode: u32,
    /// For [`handover`], or 0.
    token: u32,
}

impl Ticket {
    /// The owner must go on to wait in the library until the others have opened the file.
    pub fn of(file: &File) -> io::Result<Self> {
        Self::without_handover(file).map(|it| Self { token: handover::offer(file.as_raw_fd(), it.inode), ..it })
    }

    /// One that opens the file only through `/proc`, and so never waits for the owner.
    pub fn without_handover(file: &File) -> io::Result<Self> {
        Ok(Self {
            pid: std::process::id(),
            fd: file.as_raw_fd() as u32,
            inode: file.metadata()?.ino() as u32,
            token: 0,
        })
    }

    pub fn open(self) -> io::Result<File> {
        let file = match self.open_through_proc() {
            Err(_) if self.token != 0 => handover::fetch(self.pid, self.token, self.fd as i32)?,
            other => other?,
        };
        self.check(&file.metadata()?).map(|()| file)
    }

    /// Looks first, since opening some other file could have effects.
    fn open_through_proc(self) -> io::Result<File> {
        let path = format!("/proc/{}/fd/{}", self.pid, self.fd);
        if !std::fs::read_link(&path)?.as_os_str().as_encoded_bytes().starts_with(b"/memfd:tutti ") {
            return Err(io::ErrorKind::NotFound.into());
        }
        self.check(&std::fs::metadata(&path)?)?;
        descriptors::above_standard(|| OpenOptions::new().read(true).write(true).open(&path))
    }

    fn check(self, file: &std::fs::Metadata) -> io::Result<()> {
        if file.ino() as u32 == self.inode { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    pub fn pid(self) -> u32 {
        self.pid
    }

    /// All zeros is a ticket that opens nothing.
    pub fn to_words(self) -> [u64; 2] {
        [u64::from(self.pid) << 32 | u64::from(self.fd), u64::from(self.token) << 32 | u64::from(self.inode)]
    }

    pub fn from_words([place, proof]: [u64; 2]) -> Self {
        Self { pid: (place >> 32) as u32, fd: place as u32, inode: proof as u32, token: (proof >> 32) as u32 }
    }
}

/// A shared, writable view of a memory file. It starts as zeros, and outlives the file's descriptor.
pub struct Mapping(MmapRaw);

impl Mapping {
    /// Maps the first `bytes` of `file`, which grows to that size if it is shorter. No page is allocated yet, and
    /// none will be in a core file, which would otherwise hold every page of it.
    pub fn new(file: &File, bytes: usize) -> io::Result<Self> {
        Self::of_range(file, 0..bytes)
    }

    /// [`Mapping::new`] for a range that starts at a multiple of [`MIN_PAGE`].
    pub fn of_range(file: &File, range: Range<usize>) -> io::Result<Self> {
        if file.metadata()?.len() < range.end as u64 {
            grow(file, range.end as u64)?;
        }
        let mapping = MmapOptions::new().offset(range.start as u64).len(range.len()).map_raw(file)?;
        // Only advice, like the one below.
        _ = mapping.advise(Advice::DontDump);
        Ok(Self(mapping))
    }

    /// For a part that holds the user's data.
    pub fn include_in_core_file(&self, range: Range<usize>) {
        _ = self.0.advise_range(Advice::DoDump, range.start, range.len());
    }

    /// Allocates the pages of `range`, so that a shortage is an error here and not a SIGBUS later.
    pub fn reserve(&self, range: Range<usize>) -> io::Result<()> {
        match self.0.advise_range(Advice::PopulateWrite, range.start, range.len()) {
            // Before Linux 5.14, pages can only be allocated by touching them.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            other => other,
        }
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// The `count` items at `offset`.
    ///
    /// # Safety
    /// Any bits are a valid `T`, also while other processes write them.
    pub unsafe fn items<T>(self: &Arc<Self>, offset: usize, count: usize) -> Mapped<[T]> {
        let first = NonNull::new(self.base().wrapping_add(offset).cast::<T>()).expect("a mapping is not at 0");
        assert!(offset + count * size_of::<T>() <= self.bytes() && first.is_aligned());
        Mapped { at: NonNull::slice_from_raw_parts(first, count), mapping: self.clone() }
    }
}

/// A part of a mapping, which it keeps alive.
pub struct Mapped<T: ?Sized> {
    at: NonNull<T>,
    mapping: Arc<Mapping>,
}

// SAFETY: it is a shared reference that owns its target.
unsafe impl<T: ?Sized + Sync> Send for Mapped<T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Sync> Sync for Mapped<T> {}

impl<T: ?Sized> Mapped<T> {
    pub fn part<U: ?Sized>(&self, choose: impl FnOnce(&T) -> &U) -> Mapped<U> {
        Mapped { at: NonNull::from(choose(self)), mapping: self.mapping.clone() }
    }
}

impl<T: ?Sized> Clone for Mapped<T> {
    fn clone(&self) -> Self {
        self.part(|whole| whole)
    }
}

impl<T: ?Sized> std::ops::Deref for Mapped<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it lies in the mapping, or was borrowed from something there that can own no memory.
        unsafe { self.at.as_ref() }
    }
}

/// Unlike setting the length, this cannot undo what another process has added meanwhile.
fn grow(file: &File, bytes: u64) -> io::Result<()> {
    // Growing past the limit would raise SIGXFSZ in the user's process.
    if bytes > file_size_limit() {
        return Err(io::Error::other(format!("{bytes} bytes exceed the file size limit (ulimit -f)")));
    }
    let last = i64::try_from(bytes - 1).map_err(|_| io::Error::from_raw_os_error(libc::EFBIG))?;
    // SAFETY: the call takes no pointer.
    while unsafe { libc::fallocate(file.as_raw_fd(), 0, last, 1) } != 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

/// Whether the limits on a file's size and on the address space leave ample room for mappings of this many bytes.
pub fn is_within_limits(bytes: usize) -> bool {
    let mut space = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `space` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut space) };
    bytes as u64 <= file_size_limit().min(space.rlim_cur / 16)
}

pub(super) fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
