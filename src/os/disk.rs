//! An open file: reads and writes that finish their job, range locks, and scattered writes that need no lock.

use super::memory::{PAGE, file_size_limit};
use super::skew;
use memmap2::MmapOptions;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A read that dodges the slow string move goes in pieces that stay in the cache for their second copy.
const SHIFTED_READ: Range<usize> = 8 << 10..256 << 10;
const SHIFT: usize = 64;

/// File systems whose page cache is the only one: ext4, XFS, Btrfs, F2FS, tmpfs and overlayfs.
const LOCAL_FILE_SYSTEMS: [libc::c_long; 6] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];

/// May be used from several threads.
pub struct Disk {
    file: File,
    is_local: bool,
    is_dirty: AtomicBool,
    /// The kernel's range locks do not keep two threads with one descriptor apart.
    lock_holder: parking_lot::Mutex<()>,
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

fn checked(result: isize) -> io::Result<usize> {
    result.try_into().map_err(|_| io::Error::last_os_error())
}

/// Passing the limit would also raise SIGXFSZ in the user's process.
pub fn check_size_limit(size: u64) -> io::Result<()> {
    if size > file_size_limit() { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
}

impl Disk {
    pub fn new(file: File) -> Self {
        // SAFETY: the structure is plain data, and valid for writing.
        let kind = unsafe {
            let mut about: libc::statfs = std::mem::zeroed();
            libc::fstatfs(file.as_raw_fd(), &mut about);
            about.f_type
        };
        Self {
            file,
            is_local: LOCAL_FILE_SYSTEMS.contains(&kind),
            is_dirty: false.into(),
            lock_holder: Default::default(),
        }
    }

    /// Whether the file system is known to be served by this host alone.
    pub fn is_local(&self) -> bool {
        self.is_local
    }

    pub fn size(&self) -> io::Result<u64> {
        self.file.metadata().map(|about| about.len())
    }

    pub fn set_size(&self, size: u64) -> io::Result<()> {
        if size > self.size()? {
            check_size_limit(size)?;
        }
        self.is_dirty.store(true, Relaxed);
        self.file.set_len(size)
    }

    pub fn preallocate(&self, size: u64) -> io::Result<()> {
        check_size_limit(size)?;
        self.is_dirty.store(true, Relaxed);
        // SAFETY: the call takes no pointer.
        uninterrupted(|| match unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as i64) } {
            code if code == 0 || size == 0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        })
    }

    /// Stores what this process wrote, and forgets what its host has cached of other hosts' writes.
    pub fn sync(&self) -> io::Result<()> {
        if self.is_dirty.swap(false, Relaxed) {
            match self.file.sync_data() {
                // Devices such as /dev/null have nothing to store.
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
                result => result?,
            }
        }
        if !self.is_local {
            // SAFETY: the call takes no pointer.
            unsafe { libc::posix_fadvise(self.file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) };
        }
        Ok(())
    }

    /// A network file system may report a failed write only here.
    pub fn close(self) -> io::Result<()> {
        // SAFETY: the descriptor is ours, and is not used again.
        match checked(unsafe { libc::close(self.file.into_raw_fd()) } as isize) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(()),
        }
    }

    /// Fills `out`, unless the file ends first. Returns the bytes read, and changes no others.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let is_skewed = self.is_local && skew::is_slow(offset as usize, out.as_ptr().addr());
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
        let parts = [IoSliceMut::new(&mut head), IoSliceMut::new(&mut out[..body])];
        // SAFETY: an `IoSliceMut` is laid out as an `iovec`, and both are valid for writing.
        let length = checked(unsafe { libc::preadv(self.file.as_raw_fd(), parts.as_ptr().cast(), 2, offset as i64) })?;
        let head = &head[..length.min(SHIFT)];
        out.copy_within(..length - head.len(), SHIFT);
        out[..head.len()].copy_from_slice(head);
        Ok(length)
    }

    /// The caller has checked the size limit.
    pub fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.is_dirty.store(true, Relaxed);
        self.file.write_all_at(data, offset)
    }

    /// Spreads `data` over `pieces`, which lie within `span` and within the file, and touches no byte between them.
    ///
    /// The kernel copies into a mapping of the file, so a full disk or a truncation makes the call fail where a store
    /// of our own would raise SIGBUS. On failure some pieces may be written, and `write` will tell the cause.
    pub fn scatter(&self, span: Range<u64>, pieces: impl Iterator<Item = Range<u64>>, data: &[u8]) -> io::Result<()> {
        self.is_dirty.store(true, Relaxed);
        let start = span.start - span.start % PAGE as u64;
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
            if checked(copied)? < source.iov_len.max(1) {
                return Err(io::Error::from_raw_os_error(libc::EFAULT));
            }
        }
        Ok(())
    }

    /// Runs `work` with a lock on `range`, which keeps out all other locks if `exclusive`, and else those that are.
    pub fn locked<T>(&self, range: Range<u64>, exclusive: bool, work: impl FnOnce() -> T) -> io::Result<T> {
        let _holder = self.lock_holder.lock();
        self.set_lock(&range, if exclusive { libc::F_WRLCK } else { libc::F_RDLCK }, libc::F_OFD_SETLKW)?;
        let result = work();
        self.set_lock(&range, libc::F_UNLCK, libc::F_OFD_SETLK).map(|()| result)
    }

    /// Fails if the file system has no range locks.
    pub fn check_locks(&self) -> io::Result<()> {
        self.set_lock(&(0..1), libc::F_RDLCK, libc::F_OFD_GETLK)
    }

    fn set_lock(&self, range: &Range<u64>, kind: libc::c_int, command: libc::c_int) -> io::Result<()> {
        let (l_start, l_len) = (range.start as i64, (range.end - range.start) as i64);
        let mut lock = libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
        // SAFETY: `lock` is valid for the call.
        uninterrupted(|| checked(unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } as isize))
            .map(drop)
    }
}
