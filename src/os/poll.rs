//! Waiting for descriptors.

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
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

/// Descriptors to read, where they are too many to list for each wait. Closing one takes it out.
#[derive(Default)]
pub struct Readers(Option<OwnedFd>);

impl Readers {
    pub fn add(&mut self, file: BorrowedFd, number: usize) -> io::Result<()> {
        let set = self.0.take().map_or_else(|| epoll::create(epoll::CreateFlags::CLOEXEC), Ok)?;
        Ok(epoll::add(self.0.insert(set), file, epoll::EventData::new_u64(number as u64), epoll::EventFlags::IN)?)
    }

    pub fn register<T>(&self, set: &mut PollSet<T>, token: T) {
        if let Some(own) = &self.0 {
            set.read(own, token);
        }
    }

    /// The numbers of some that are ready, closed or broken.
    pub fn ready(&self) -> Vec<usize> {
        let mut events = Vec::with_capacity(256);
        // An interrupted call finds none.
        _ = self.0.as_ref().map(|set| epoll::wait(set, spare_capacity(&mut events), Some(&Timespec::default())));
        events.iter().map(|event| event.data.u64() as usize).collect()
    }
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
