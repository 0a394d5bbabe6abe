//! An open file: reads and writes that finish their job, and scattered writes that need no lock.

mod file_system;
mod sharing;

pub use file_system::{FileSystem, is_on_nfs, revalidate_folders};
pub use sharing::{Intent, Protection};

use super::memory::{file_size_limit, page_size};
use super::process::checked;
use super::skew;
use memmap2::MmapOptions;
use rustix::fs::{self, FallocateFlags};
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A read that dodges the slow string move goes in pieces that stay in the cache for their second copy.
const SHIFTED_READ: Range<usize> = 8 << 10..256 << 10;
const SHIFT: usize = 64;

/// Preallocation writes this many zeros at a time, where the file system has no call for it.
const ZEROS: usize = 1 << 20;

/// May be used from several threads. Reads and writes belong inside [`Disk::access`].
pub struct Disk {
    file: File,
    file_system: FileSystem,
    pub protection: Protection,
    /// The most that a cache may write back for one changed byte.
    cache_block: u64,
    is_direct: AtomicBool,
    is_dirty: AtomicBool,
    /// The kernel's range locks do not keep two threads with one descriptor apart.
    one_thread: parking_lot::Mutex<()>,
}

/// Calls `call` again for as long as a signal interrupts it.
fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Passing the limit would also raise SIGXFSZ in the user's process.
pub fn check_size_limit(size: u64) -> io::Result<()> {
    if size > file_size_limit() { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
}

impl Disk {
    pub fn new(file: File) -> Self {
        let mut disk = Self {
            file_system: FileSystem::of(&file),
            file,
            protection: Protection::Inherent,
            cache_block: page_size() as u64,
            is_direct: false.into(),
            is_dirty: false.into(),
            one_thread: Default::default(),
        };
        if matches!(disk.file_system, FileSystem::Nfs | FileSystem::Unknown) {
            disk.bypass_cache();
        }
        disk
    }

    pub fn file_system(&self) -> FileSystem {
        self.file_system
    }

    /// Whether the file system is known to be served by this host alone.
    pub fn is_local(&self) -> bool {
        self.file_system == FileSystem::Local
    }

    pub fn size(&self) -> io::Result<u64> {
        if !self.is_local() {
            file_system::revalidate(&self.file);
        }
        self.file.metadata().map(|about| about.len())
    }

    pub fn set_size(&self, size: u64) -> io::Result<()> {
        if size > self.size()? {
            check_size_limit(size)?;
        }
        self.mark_dirty();
        self.file.set_len(size)
    }

    pub fn preallocate(&self, size: u64) -> io::Result<()> {
        check_size_limit(size)?;
        self.mark_dirty();
        match uninterrupted(|| Ok(fs::fallocate(&self.file, FallocateFlags::empty(), 0, size)?)) {
            _ if size == 0 => Ok(()),
            // The C library's stand-in trusts a cached size, and would write zeros into other hosts' data.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => self.append_zeros(self.size()?..size),
            result => result,
        }
    }

    fn append_zeros(&self, span: Range<u64>) -> io::Result<()> {
        let zeros = MmapOptions::new().len(ZEROS).map_anon()?;
        span.clone().step_by(ZEROS).try_for_each(|start| {
            let end = span.end.min(start + ZEROS as u64);
            let intent = Intent { span: start..end, is_write: true, is_atomic: false };
            self.access(intent, || self.write(start, &zeros[..(end - start) as usize]))
        })
    }

    /// Stores what this process wrote, and forgets what its host has cached of other hosts' writes.
    pub fn sync(&self) -> io::Result<()> {
        self.flush()?;
        if !self.is_local() {
            self.forget(0..0);
        }
        Ok(())
    }

    /// Gives the next `sync` something to store, be it written by another process.
    pub fn mark_dirty(&self) {
        self.is_dirty.store(true, Relaxed);
    }

    fn flush(&self) -> io::Result<()> {
        match self.is_dirty.swap(false, Relaxed).then(|| self.file.sync_data()) {
            // Devices such as /dev/null have nothing to store.
            Some(Err(error)) if error.raw_os_error() != Some(libc::EINVAL) => {
                self.mark_dirty();
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// A network file system may report a failed write only here.
    pub fn close(self) -> io::Result<()> {
        // SAFETY: the descriptor is ours, and is not used again.
        match checked(unsafe { libc::close(self.file.into_raw_fd()) }) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(()),
        }
    }

    /// Fills `out`, unless the file ends first. Returns the bytes read, and changes no others.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let is_skewed = self.is_local() && skew::is_slow(offset as usize, out.as_ptr().addr());
        let mut done = 0;
        while done < out.len() {
            let (offset, rest) = (offset + done as u64, &mut out[done..]);
            let length = uninterrupted(|| match rest.len() {
                length if is_skewed && length >= SHIFTED_READ.start => {
                    self.read_shifted(offset, &mut rest[..length.min(SHIFTED_READ.end)])
                }
                _ => self.file.read_at(rest, offset),
            })?;
            if length == 0 {
                break;
            }
            done += length;
        }
        Ok(done)
    }

    /// Has the kernel put the data a cache line too low, and moves it up.
    fn read_shifted(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let (mut head, body) = ([0; SHIFT], out.len() - SHIFT);
        let mut parts = [IoSliceMut::new(&mut head), IoSliceMut::new(&mut out[..body])];
        let length = rustix::io::preadv(&self.file, &mut parts, offset)?;
        let head = &head[..length.min(SHIFT)];
        out.copy_within(..length - head.len(), SHIFT);
        out[..head.len()].copy_from_slice(head);
        Ok(length)
    }

    /// The caller has checked the size limit.
    pub fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.mark_dirty();
        self.file.write_all_at(data, offset)
    }

    /// Spreads `data` over `pieces`, which lie within `span` and within the file, and touches no byte between them.
    ///
    /// The kernel copies into a mapping of the file, so a full disk or a truncation makes the call fail where a store
    /// of our own would raise SIGBUS. On failure some pieces may be written, and `write` will tell the cause.
    pub fn scatter(&self, span: Range<u64>, pieces: impl Iterator<Item = Range<u64>>, data: &[u8]) -> io::Result<()> {
        self.mark_dirty();
        let start = span.start - span.start % page_size() as u64;
        let mapping = MmapOptions::new().offset(start).len((span.end - start) as usize).map_raw(&self.file)?;
        let mut pieces = pieces.map(|piece| {
            assert!(span.start <= piece.start && piece.end <= span.end);
            let iov_base = mapping.as_mut_ptr().wrapping_add((piece.start - start) as usize).cast();
            libc::iovec { iov_base, iov_len: (piece.end - piece.start) as usize }
        });
        let (mut batch, mut rest) = (Vec::new(), data);
        while !rest.is_empty() {
            batch.clear();
            batch.extend(pieces.by_ref().take(libc::UIO_MAXIOV as usize));
            let source = libc::iovec {
                iov_base: rest.as_ptr().cast_mut().cast(),
                iov_len: batch.iter().map(|piece| piece.iov_len).sum(),
            };
            rest = &rest[source.iov_len..];
            // SAFETY: the source lies in `data` and the pieces in our own mapping.
            let copied =
                unsafe { libc::process_vm_readv(libc::getpid(), batch.as_ptr(), batch.len() as u64, &source, 1, 0) };
            if (checked(copied)? as usize) < source.iov_len.max(1) {
                return Err(io::Error::from_raw_os_error(libc::EFAULT));
            }
        }
        Ok(())
    }
}
