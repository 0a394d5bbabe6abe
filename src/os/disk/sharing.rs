//! Using a file together with other processes: range locks, and getting round a cache that other hosts do not share.

use super::{Disk, FileSystem, checked, file_system, page_size, uninterrupted};
use rustix::fs::{self, Advice, OFlags};
use std::io;
use std::num::NonZero;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

/// An access, as far as it concerns other processes.
pub struct Intent {
    pub span: Range<u64>,
    pub is_write: bool,
    pub is_atomic: bool,
}

/// What keeps processes from writing stale bytes of a cached block over each other's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// The file system, or direct I/O. Where both fail, so does a write.
    Inherent,
    /// Each access locks the blocks that it touches.
    Locks,
    /// The user's word that none is needed.
    Waived,
}

const UNPROTECTED: &str = "its file system is unknown, and has neither direct I/O nor range locks that all ranks see, so \
    writes from different hosts could undo each other; if it keeps them apart itself, put ufs: before the file's name";

impl Disk {
    /// Runs `work`, which reads or writes within the span, so that no cache hides or undoes another host's write.
    /// It may run twice.
    pub fn access<T>(&self, intent: Intent, mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let Intent { mut span, is_write, is_atomic } = intent;
        let is_unknown = self.file_system == FileSystem::Unknown;
        let locks = is_atomic || self.protection == Protection::Locks;
        if !locks && !is_unknown {
            return work();
        }
        let _alone = self.one_thread.lock();
        if is_unknown {
            span = span.start - span.start % self.cache_block..span.end.next_multiple_of(self.cache_block);
        }
        let _lock = locks.then(|| self.lock(span.clone(), is_write)).transpose()?;
        if !is_unknown {
            return work();
        }
        if self.is_direct() {
            match work() {
                // It wants aligned accesses.
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => self.set_direct(false)?,
                result => return result,
            }
        }
        if is_write && self.protection == Protection::Inherent {
            return Err(io::Error::new(io::ErrorKind::Unsupported, UNPROTECTED));
        }
        self.forget(span);
        let result = work();
        let flushed = if is_write { self.flush() } else { Ok(()) };
        result.and_then(|value| flushed.map(|()| value))
    }

    pub(super) fn bypass_cache(&mut self) {
        if self.set_direct(true).is_err() {
            self.file_system = FileSystem::Unknown;
        }
        self.cache_block = self.file.metadata().map_or(0, |about| about.blksize()).max(page_size() as u64);
        // Reading ahead would cache blocks outside the lock.
        self.advise(0..0, Advice::Random);
    }

    /// Whether `path` leads here. A client may have remembered the file that had the name before another host deleted
    /// or renamed it. After this call, it knows better.
    pub fn is_named(&self, path: &Path) -> bool {
        if matches!(self.file_system, FileSystem::Local | FileSystem::Coherent) {
            return true;
        }
        file_system::revalidate(&self.file);
        file_system::revalidate_folders(path);
        if self.file_system == FileSystem::Nfs {
            file_system::look_up_anew(path);
        }
        let (named, own) = (path.metadata(), self.file.metadata());
        named.is_ok_and(|named| own.is_ok_and(|own| own.ino() == named.ino() && own.nlink() > 0))
    }

    /// Whether reads and writes pass the cache by.
    pub fn is_direct(&self) -> bool {
        self.is_direct.load(Relaxed)
    }

    fn set_direct(&self, is_direct: bool) -> io::Result<()> {
        fs::fcntl_setfl(&self.file, if is_direct { OFlags::DIRECT } else { OFlags::empty() })?;
        self.is_direct.store(is_direct, Relaxed);
        Ok(())
    }

    /// Drops what this host has cached of `range`. An empty one reaches to the end of the file.
    pub(super) fn forget(&self, range: Range<u64>) {
        file_system::revalidate(&self.file);
        self.advise(range, Advice::DontNeed);
    }

    fn advise(&self, range: Range<u64>, advice: Advice) {
        _ = fs::fadvise(&self.file, range.start, NonZero::new(range.end - range.start), advice);
    }

    /// Waits for a lock that keeps out all other locks if `exclusive`, and else those that are.
    fn lock(&self, range: Range<u64>, exclusive: bool) -> io::Result<RangeLock<'_>> {
        let kind = if exclusive { libc::F_WRLCK } else { libc::F_RDLCK };
        match self.control_lock(&range, kind, libc::F_OFD_SETLKW) {
            Ok(_) => Ok(RangeLock { disk: self, range }),
            Err(cause) => Err(io::Error::other(format!("a range lock was refused: {cause}"))),
        }
    }

    /// Takes a lock of whichever kind the descriptor allows, without waiting.
    pub fn try_lock(&self, range: Range<u64>) -> io::Result<RangeLock<'_>> {
        let take = |kind| self.control_lock(&range, kind, libc::F_OFD_SETLK);
        take(libc::F_RDLCK).or_else(|_| take(libc::F_WRLCK))?;
        Ok(RangeLock { disk: self, range })
    }

    /// Whether another descriptor is seen to hold a lock on `range`.
    pub fn is_locked(&self, range: Range<u64>) -> io::Result<bool> {
        self.control_lock(&range, libc::F_WRLCK, libc::F_OFD_GETLK).map(|found| found != libc::F_UNLCK)
    }

    /// Returns the kind of lock that the kernel answers with.
    fn control_lock(&self, range: &Range<u64>, kind: libc::c_int, command: libc::c_int) -> io::Result<libc::c_int> {
        let (l_start, l_len) = (range.start as i64, (range.end - range.start) as i64);
        let mut lock = libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
        // SAFETY: `lock` is valid for the call.
        uninterrupted(|| checked(unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) }))?;
        Ok(lock.l_type.into())
    }
}

pub struct RangeLock<'a> {
    disk: &'a Disk,
    range: Range<u64>,
}

impl Drop for RangeLock<'_> {
    fn drop(&mut self) {
        // A lock that cannot be given back goes when the file is closed.
        let _ = self.disk.control_lock(&self.range, libc::F_UNLCK, libc::F_OFD_SETLK);
    }
}
