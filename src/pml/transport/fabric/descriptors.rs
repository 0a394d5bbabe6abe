//! Keeps connections from stalling for lack of file descriptors. TCP takes one for each peer.

use crate::ensure;
use crate::error::Result;
use crate::os::poll;
use socket2::{Domain, SockRef, Socket, Type};
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, RawFd};

/// Another thread of the program may be about to close its files.
const MOST_CHECKS_IN_VAIN: u32 = 3;

fn limit() -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit
}

/// Raises the soft limit on open files by `count`, or as far as it goes. False if it stays.
pub fn allow_more(count: u64) -> bool {
    let old = limit();
    let new = libc::rlimit { rlim_cur: old.rlim_cur.saturating_add(count).min(old.rlim_max), ..old };
    // SAFETY: `new` is valid for reading.
    new.rlim_cur > old.rlim_cur && unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &new) } == 0
}

pub fn is_shortage(code: i32) -> bool {
    [libc::EMFILE, libc::ENFILE].contains(&code)
}

/// Whether a peer waits at `listener` in vain. The providers try to accept it again and again, and tell nobody.
pub fn keeps_out_a_peer(listener: SocketAddr) -> bool {
    let is_waited_at = |fd| {
        // SAFETY: the descriptor is only asked about, which fails if it is closed or no socket.
        let fd = unsafe { BorrowedFd::borrow_raw(fd) };
        let socket = SockRef::from(&fd);
        let has_port = |address: SocketAddr| (address.ip(), address.port()) == (listener.ip(), listener.port());
        socket.is_listener().unwrap_or(false)
            && socket.local_addr().is_ok_and(|address| address.as_socket().is_some_and(has_port))
            && poll::is_readable(fd)
    };
    Socket::new(Domain::UNIX, Type::DGRAM, None).is_err_and(|why| why.raw_os_error().is_some_and(is_shortage))
        && (0..limit().rlim_cur as RawFd).any(is_waited_at)
}

/// For how many checks in a row a connection has lacked a descriptor, at the hard limit.
#[derive(Default)]
pub struct Shortage(u32);

impl Shortage {
    pub fn check(&mut self, is_short: bool) -> Result<()> {
        let files = limit().rlim_cur;
        self.0 = if is_short && !allow_more(files) { self.0 + 1 } else { 0 };
        ensure!(
            self.0 <= MOST_CHECKS_IN_VAIN,
            Other,
            "too many open files: no descriptor is left for a connection to another rank, and the hard limit is \
             {files}; raise it (ulimit -Hn), or keep fewer files open"
        );
        Ok(())
    }
}
