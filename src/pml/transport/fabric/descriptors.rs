//! The provider's sockets, of which TCP takes one for each peer: keeps connections from stalling for lack of one, or
//! behind one that is dead.

use crate::ensure;
use crate::error::Result;
use crate::os::poll;
use rustc_hash::FxHashSet;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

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
///
/// Every number is tried, as listing `/proc/self/fd` would take a descriptor.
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

/// Has the kernel probe the connections at `listener` and to `peers` whenever they are silent.
///
/// If only one end hears of a reset, the provider at the other keeps its connection, and turns down every new one. It finds
/// out only by sending, which a rank that waits to receive never does.
pub fn keep_alive(listener: SocketAddr, peers: &FxHashSet<SocketAddr>) {
    /// So many retries outlast any outage that a job is to ride out.
    const KEEPALIVE: TcpKeepalive =
        TcpKeepalive::new().with_time(Duration::from_secs(5)).with_interval(Duration::from_secs(10)).with_retries(127);
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    for fd in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        // SAFETY: as above. It is changed only if it is a connection of the fabric's.
        let fd = unsafe { BorrowedFd::borrow_raw(fd) };
        let socket = SockRef::from(&fd);
        let is_ours = socket.peer_addr().ok().and_then(|peer| peer.as_socket()).is_some_and(|peer| {
            peers.contains(&peer) || socket.local_addr().is_ok_and(|own| own.as_socket() == Some(listener))
        });
        if is_ours && !socket.keepalive().unwrap_or(true) {
            // It may have been closed meanwhile.
            _ = socket.set_tcp_keepalive(&KEEPALIVE);
        }
    }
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
