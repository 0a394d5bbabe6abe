//! Waiting for descriptors.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

/// Makes reads and writes of `file` return at once, for every process that shares its description.
pub fn nonblocking<F: AsFd>(file: F) -> io::Result<F> {
    fcntl_setfl(&file, OFlags::NONBLOCK)?;
    Ok(file)
}

/// Whether a short write to `fd` would return at once.
pub fn is_writable(fd: BorrowedFd) -> bool {
    is_ready(fd, PollFlags::OUT)
}

/// Whether a read of `fd` would return at once.
pub fn is_readable(fd: BorrowedFd) -> bool {
    is_ready(fd, PollFlags::IN)
}

fn is_ready(fd: BorrowedFd, events: PollFlags) -> bool {
    poll(&mut [PollFd::new(&fd, events)], Some(&Timespec::default())) == Ok(1)
}

/// Descriptors to wait for, each with a token that says what it is.
pub struct PollSet<T> {
    entries: Vec<libc::pollfd>,
    tokens: Vec<T>,
}

impl<T> Default for PollSet<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), tokens: Vec::new() }
    }
}

impl<T> PollSet<T> {
    pub fn read(&mut self, file: impl AsFd, token: T) {
        self.add(file.as_fd(), libc::POLLIN, token);
    }

    pub fn write(&mut self, file: impl AsFd, token: T) {
        self.add(file.as_fd(), libc::POLLOUT, token);
    }

    fn add(&mut self, fd: BorrowedFd, events: i16, token: T) {
        self.entries.push(libc::pollfd { fd: fd.as_raw_fd(), events, revents: 0 });
        self.tokens.push(token);
    }

    /// Returns the tokens of those that are ready, closed or broken. May return early with none.
    pub fn wait(mut self, timeout: Option<Duration>) -> impl Iterator<Item = T> {
        let millis = timeout.map_or(-1, |time| time.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX));
        // SAFETY: the count is that of the vector.
        unsafe { libc::poll(self.entries.as_mut_ptr(), self.entries.len() as _, millis) };
        self.entries.into_iter().zip(self.tokens).filter(|(entry, _)| entry.revents != 0).map(|(_, token)| token)
    }
}
