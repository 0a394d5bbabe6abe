//! What the standard library does not tell about sockets and interfaces.

use super::process::checked;
use std::io;
use std::net::{IpAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// The addresses of this host's interfaces that are up, without those that need a scope.
pub fn own_addresses() -> io::Result<Vec<IpAddr>> {
    let mut list = std::ptr::null_mut();
    // SAFETY: the list is ours until it is freed, and each address is of the type that its family names.
    unsafe {
        checked(libc::getifaddrs(&mut list))?;
        let interfaces = std::iter::successors(list.as_ref(), |interface| interface.ifa_next.as_ref());
        let addresses =
            interfaces.filter(|interface| interface.ifa_flags & libc::IFF_UP as u32 != 0).filter_map(|interface| {
                let address = interface.ifa_addr;
                match i32::from(address.as_ref()?.sa_family) {
                    libc::AF_INET => {
                        Some(IpAddr::from((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes()))
                    }
                    libc::AF_INET6 => Some(IpAddr::from((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr)),
                    _ => None,
                }
            });
        let addresses =
            addresses.filter(|address| !matches!(address, IpAddr::V6(six) if six.is_unicast_link_local())).collect();
        libc::freeifaddrs(list);
        Ok(addresses)
    }
}

/// # Safety
/// Any bytes must be a valid `T`.
unsafe fn option<T>(socket: BorrowedFd, level: i32, name: i32) -> io::Result<T> {
    let (mut value, mut length) = (std::mem::MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the length is that of the value, which starts as zeros.
    unsafe {
        checked(libc::getsockopt(socket.as_raw_fd(), level, name, value.as_mut_ptr().cast(), &mut length))?;
        Ok(value.assume_init())
    }
}

/// How long ago the other host's kernel last acknowledged anything. It does so for a stopped process too.
pub fn since_last_acknowledgement(stream: &TcpStream) -> Option<Duration> {
    // SAFETY: `tcp_info` holds only integers.
    let info: libc::tcp_info = unsafe { option(stream.as_fd(), libc::IPPROTO_TCP, libc::TCP_INFO) }.ok()?;
    Some(Duration::from_millis(info.tcpi_last_ack_recv.into()))
}

/// Whether the other end belongs to the user who runs this process.
pub fn is_own_user(stream: &UnixStream) -> bool {
    // SAFETY: `ucred` holds only integers.
    let peer = unsafe { option::<libc::ucred>(stream.as_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED) };
    peer.is_ok_and(|peer| peer.uid == super::process::user_id())
}
