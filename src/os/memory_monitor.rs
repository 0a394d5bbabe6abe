//! Tells which of this process's private memory has lost its pages, by `munmap`, `mremap`, `madvise` or a shrinking heap.
//!
//! It asks the kernel through a userfaultfd, so it sees every such call and patches no function. The memory is registered
//! for write protection, of which none is ever set, so no page fault comes here. A call that takes pages away waits until
//! the monitor's thread has read of it. That thread must therefore neither allocate nor lock.

use super::process::checked;
use super::{descriptors, threads};
use memmap2::MmapMut;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Arc, Once};
use std::thread::JoinHandle;
use std::{fs, io};

pub const THREAD: &str = "tutti-monitor";

// From linux/userfaultfd.h.
const USER_MODE_ONLY: i32 = 1;
const API: u64 = 0xaa;
const IOCTL_API: u32 = 0xc018_aa3f;
const IOCTL_REGISTER: u32 = 0xc020_aa00;
const IOCTL_WRITEPROTECT: u32 = 0xc018_aa06;
const FEATURES_REMAP_REMOVE_UNMAP: u64 = 1 << 2 | 1 << 3 | 1 << 6;
const REGISTER_WRITEPROTECT: u64 = 2;
const UNPROTECT_WITHOUT_WAKING: u64 = 2;
const EVENT_REMAP: u8 = 0x14;

const LOGGED: usize = 256;
const EVERYTHING: Range<usize> = 0..usize::MAX;

/// For a forked child to close. While anyone holds it, an unmapping waits for a reader.
static OPEN: AtomicI32 = AtomicI32::new(-1);

/// Written by the thread.
struct Log {
    ranges: [[AtomicUsize; 2]; LOGGED],
    length: AtomicUsize,
    /// Set from before an event is read, which lets its caller go on, until it is logged.
    is_behind: AtomicBool,
    is_running: AtomicBool,
    stop: OwnedFd,
}

pub struct Monitor {
    /// The thread owns it.
    events: RawFd,
    log: Arc<Log>,
    seen: usize,
    /// Mappings that are known to be registered whole.
    watched: Vec<Range<usize>>,
    /// A registered page that nothing else uses.
    page: MmapMut,
    thread: Option<JoinHandle<()>>,
}

fn control<const WORDS: usize>(events: RawFd, request: u32, mut argument: [u64; WORDS]) -> io::Result<()> {
    // SAFETY: a request's number holds the size of its argument, which is all that it touches.
    checked(unsafe { libc::ioctl(events, request as _, argument.as_mut_ptr()) }).map(drop)
}

fn register(events: RawFd, pages: &Range<usize>) -> io::Result<()> {
    control(events, IOCTL_REGISTER, [pages.start as u64, pages.len() as u64, REGISTER_WRITEPROTECT, 0])
}

fn open() -> io::Result<(OwnedFd, MmapMut)> {
    if super::valgrind::is_watching() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let flags = libc::O_CLOEXEC | libc::O_NONBLOCK;
    // SAFETY: the call takes only flags.
    let call = |flags: i32| checked(unsafe { libc::syscall(libc::SYS_userfaultfd, flags) });
    let fd = descriptors::above_standard(|| call(flags | USER_MODE_ONLY).or_else(|_| call(flags)))?;
    // SAFETY: the descriptor is new.
    let events = unsafe { OwnedFd::from_raw_fd(fd as RawFd) };
    control(events.as_raw_fd(), IOCTL_API, [API, FEATURES_REMAP_REMOVE_UNMAP, 0])?;
    let page = MmapMut::map_anon(rustix::param::page_size())?;
    register(events.as_raw_fd(), &(page.as_ptr().addr()..page.as_ptr().addr() + page.len()))?;
    Ok((events, page))
}

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Monitor {
    /// False on an old kernel, and in a container that forbids the call.
    pub fn is_possible() -> bool {
        // The descriptor closes before the page is unmapped.
        open().is_ok()
    }

    pub fn start() -> io::Result<Monitor> {
        static AT_FORK: Once = Once::new();
        extern "C" fn close_in_child() {
            // SAFETY: the child has no thread that uses it.
            unsafe { libc::close(OPEN.swap(-1, SeqCst)) };
        }
        // SAFETY: the handler makes one system call.
        AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(close_in_child)) });
        let log = Arc::new(Log {
            ranges: std::array::from_fn(|_| Default::default()),
            length: AtomicUsize::new(0),
            is_behind: AtomicBool::new(false),
            is_running: AtomicBool::new(false),
            stop: descriptors::above_standard(|| eventfd(0, EventfdFlags::CLOEXEC))?,
        });
        let (owned, page) = open()?;
        let (events, theirs) = (owned.as_raw_fd(), log.clone());
        let thread = Some(threads::start(THREAD, move || theirs.keep(owned))?);
        OPEN.store(events, SeqCst);
        while !log.is_running.load(SeqCst) {
            std::thread::yield_now();
        }
        Ok(Monitor { events, log, seen: 0, watched: Vec::new(), page, thread })
    }

    /// False unless all later losses of these bytes will be reported. Another process could take those of a shared mapping.
    pub fn watch(&mut self, bytes: Range<usize>) -> bool {
        let page = self.page.len();
        let pages = bytes.start / page * page..bytes.end.next_multiple_of(page);
        let is_known = self.watched.iter().any(|known| known.start <= pages.start && pages.end <= known.end);
        // The mappings may have changed as they were read, so the pages are registered in any case.
        (is_known || self.watch_mappings(&pages).is_some()) && register(self.events, &pages).is_ok()
    }

    /// Registering a part would split a mapping, on which the program's `mremap` would then fail.
    fn watch_mappings(&mut self, pages: &Range<usize>) -> Option<()> {
        for line in String::from_utf8_lossy(&fs::read("/proc/self/maps").ok()?).lines() {
            let mut fields = line.split(['-', ' ']).map(|field| usize::from_str_radix(field, 16).ok());
            let mapping = fields.next()??..fields.next()??;
            if overlap(&mapping, pages) {
                line.split(' ').nth(1).filter(|access| access.ends_with('p'))?;
                register(self.events, &mapping).ok()?;
                self.watched.retain(|known| !overlap(known, &mapping));
                self.watched.push(mapping);
            }
        }
        Some(())
    }

    /// What has been lost since the last call, up to this instant. It may be more than that.
    pub fn take_losses(&mut self) -> Vec<Range<usize>> {
        // Another thread can map an address anew before its loss has been read. The kernel refuses this call meanwhile.
        let probe = [self.page.as_ptr().addr() as u64, self.page.len() as u64, UNPROTECT_WITHOUT_WAKING];
        let is_settled = loop {
            match control(self.events, IOCTL_WRITEPROTECT, probe) {
                Err(why) if why.kind() != io::ErrorKind::WouldBlock => break false,
                Ok(()) if !self.log.is_behind.load(SeqCst) => break true,
                _ => std::thread::yield_now(),
            }
        };
        let entries = self.seen..self.log.length.load(SeqCst);
        let entry = |index: usize| self.log.ranges[index % LOGGED].each_ref().map(|word| word.load(SeqCst));
        let mut losses: Vec<_> = entries.clone().take(LOGGED).map(entry).map(|[start, end]| start..end).collect();
        if !is_settled || self.log.length.load(SeqCst) - entries.start >= LOGGED {
            losses = vec![EVERYTHING];
        }
        self.seen = entries.end;
        self.watched.retain(|known| !losses.iter().any(|lost| overlap(known, lost)));
        losses
    }
}

impl Log {
    fn keep(&self, events: OwnedFd) {
        self.is_running.store(true, SeqCst);
        loop {
            let mut fds = [&events, &self.stop].map(|fd| PollFd::new(fd, PollFlags::IN));
            if poll(&mut fds, None).is_ok() && fds.iter().any(|fd| fd.revents().contains(PollFlags::NVAL)) {
                // The program has closed our descriptors, and the numbers are no longer ours.
                return std::mem::forget(events);
            }
            if !fds[1].revents().is_empty() {
                _ = OPEN.compare_exchange(events.as_raw_fd(), -1, SeqCst, SeqCst);
                return;
            }
            self.is_behind.store(true, SeqCst);
            let mut message = [0usize; 4];
            if rustix::io::read(&events, bytemuck::cast_slice_mut::<_, u8>(&mut message)).is_ok() {
                let [kind, start, end, moved_bytes] = message;
                let end = if kind.to_ne_bytes()[0] == EVENT_REMAP { start + moved_bytes } else { end };
                let entry = &self.ranges[self.length.load(SeqCst) % LOGGED];
                entry[0].store(start, SeqCst);
                entry[1].store(end, SeqCst);
                self.length.fetch_add(1, SeqCst);
            }
            self.is_behind.store(false, SeqCst);
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        if rustix::io::write(&self.log.stop, &1u64.to_ne_bytes()).is_ok() {
            // A panic of the thread has been printed already.
            _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BYTES: usize = 1 << 20;

    #[test]
    fn every_way_to_lose_pages_is_reported_and_mappings_stay_whole() {
        let Ok(mut monitor) = Monitor::start() else { return assert!(!Monitor::is_possible()) };
        for way in 0..4 {
            let map = |at, flags| {
                let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
                // SAFETY: a fixed address is that of our own mapping.
                unsafe { libc::mmap(at, BYTES, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) }
            };
            let (start, elsewhere) = (map(std::ptr::null_mut(), 0), map(std::ptr::null_mut(), 0));
            let part = start.addr() + BYTES / 2..start.addr() + BYTES / 2 + 100;
            monitor.take_losses();
            assert!(monitor.watch(part.clone()));
            let mut is_lost = || monitor.take_losses().iter().any(|lost| overlap(lost, &part));
            assert!(!is_lost());
            let moving = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
            // SAFETY: the mappings are ours, and nothing refers to them.
            let has_succeeded = unsafe {
                match way {
                    0 => libc::munmap(start, BYTES) == 0,
                    1 => libc::madvise(start, BYTES, libc::MADV_DONTNEED) == 0,
                    2 => libc::mremap(start, BYTES, BYTES, moving, elsewhere) == elsewhere,
                    _ => map(start, libc::MAP_FIXED) == start,
                }
            };
            assert!(has_succeeded && is_lost(), "way {way}");
        }
    }
}
