//! Hands memory files to processes that may not open them through `/proc`, such as ranks in containers of their own.
//!
//! The owner listens on an abstract socket, and answers from its waits: it has to wait anyway, until the others have
//! opened what it offered. So no thread is needed, and no name is left behind.

use super::poll::PollSet;
use super::{descriptors, process, sockets};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

/// A caller sends its request right after connecting, unless it is stopped.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often a process that waits for a file serves those who wait for one of its own.
const TURN: Duration = Duration::from_millis(1);

struct Server {
    listener: UnixListener,
    /// Random. It tells this process from those with the same id in other namespaces.
    token: u32,
    /// The inode that each descriptor had when it was offered.
    offered: BTreeMap<RawFd, u32>,
}

static SERVER: Mutex<Option<Server>> = Mutex::new(None);

fn address(pid: u32, token: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("tutti-files-{pid}-{token:08x}"))
}

impl Server {
    fn start() -> io::Result<Server> {
        let token = u32::from_ne_bytes(process::random()?).max(1);
        let listener = descriptors::above_standard(|| UnixListener::bind_addr(&address(std::process::id(), token)?))?;
        listener.set_nonblocking(true)?;
        Ok(Server { listener, token, offered: BTreeMap::new() })
    }

    fn answer(&self, mut caller: UnixStream) -> io::Result<()> {
        if !sockets::is_own_user(&caller) {
            return Ok(());
        }
        let mut request = [0; size_of::<RawFd>()];
        caller.set_read_timeout(Some(PATIENCE))?;
        io::Read::read_exact(&mut caller, &mut request)?;
        let fd = RawFd::from_ne_bytes(request);
        match self.offered.get(&fd) {
            Some(&inode) if inode_of(fd) == Some(inode) => {
                // SAFETY: the descriptor is open, and is still the file that was offered.
                sockets::send_descriptor(&caller, unsafe { BorrowedFd::borrow_raw(fd) })
            }
            _ => Ok(()),
        }
    }
}

fn inode_of(fd: RawFd) -> Option<u32> {
    // SAFETY: all zeros is a valid `stat`, which the call only writes.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::fstat(fd, &mut status) == 0).then_some(status.st_ino as u32)
    }
}

/// Lets this user's other processes ask for `fd`. Returns the token that they need, or 0 if we cannot listen.
pub fn offer(fd: RawFd, inode: u32) -> u32 {
    let mut server = SERVER.lock();
    if server.is_none() {
        *server = Server::start().ok();
    }
    server.as_mut().map_or(0, |server| {
        server.offered.insert(fd, inode);
        server.token
    })
}

/// Answers those who have asked by now.
pub fn serve() {
    let Some(server) = &*SERVER.lock() else { return };
    let has_caller = || super::poll::is_readable(std::os::fd::AsFd::as_fd(&server.listener));
    while has_caller()
        && let Ok((caller, _)) = descriptors::above_standard(|| server.listener.accept())
    {
        // A caller that gets no answer reports that itself.
        _ = server.answer(caller);
    }
}

/// Asks a process for a descriptor that it has offered. Returns once it has answered or ended.
pub fn fetch(pid: u32, token: u32, fd: RawFd) -> io::Result<File> {
    let mut owner = descriptors::above_standard(|| UnixStream::connect_addr(&address(pid, token)?))?;
    if !sockets::is_own_user(&owner) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    owner.write_all(&fd.to_ne_bytes())?;
    loop {
        let mut answer = PollSet::default();
        answer.read(&owner, ());
        if answer.wait(Some(TURN)).next().is_some() {
            return descriptors::above_standard(|| sockets::receive_descriptor(&owner)).map(File::from);
        }
        serve();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory::create_file;
    use std::os::fd::AsRawFd;

    #[test]
    fn only_a_file_that_was_offered_is_handed_over() {
        let (offered, private) = (create_file().unwrap(), create_file().unwrap());
        let inode = inode_of(offered.as_raw_fd()).unwrap();
        let (pid, token) = (std::process::id(), offer(offered.as_raw_fd(), inode));
        assert_eq!(inode_of(fetch(pid, token, offered.as_raw_fd()).unwrap().as_raw_fd()), Some(inode));
        assert!(fetch(pid, token, private.as_raw_fd()).is_err());
        assert!(fetch(pid, !token, offered.as_raw_fd()).is_err());
    }
}
