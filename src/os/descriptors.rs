//! Keeps our descriptors off the numbers of the standard streams.
//!
//! A program that has closed its standard output may still print. If a file of ours had taken the number, the text
//! would land in shared memory, a connection or the user's data.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

/// Runs `open`, during which no new descriptor gets a number below 3.
pub fn above_standard<T>(open: impl FnOnce() -> T) -> T {
    let _placeholders = fill_closed();
    open()
}

/// Takes the closed ones among the standard descriptors for good: for a library that opens files when it likes.
pub fn reserve_standard() {
    fill_closed().into_iter().for_each(std::mem::forget);
}

/// Reading or writing a placeholder fails with `EBADF`, as it did while the descriptor was closed.
fn fill_closed() -> Vec<OwnedFd> {
    let mut standard = [0, 1, 2].map(|fd| libc::pollfd { fd, events: 0, revents: 0 });
    // SAFETY: the length is that of the array.
    unsafe { libc::poll(standard.as_mut_ptr(), 3, 0) };
    let closed = standard.iter().filter(|stream| stream.revents & libc::POLLNVAL != 0);
    let placeholders = closed.filter_map(|_| File::options().read(true).custom_flags(libc::O_PATH).open("/").ok());
    placeholders.map(OwnedFd::from).filter(|placeholder| placeholder.as_raw_fd() <= libc::STDERR_FILENO).collect()
}
