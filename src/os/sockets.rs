//! What the standard library does not tell about sockets and interfaces.

use super::process::checked;
use rustix::cmsg_space;
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use socket2::{Domain, Socket, Type};
use std::ffi::CStr;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// One address of a network interface.
pub struct Interface {
    pub name: String,
    pub address: IpAddr,
    /// The length of the subnet's prefix.
    pub prefix: u32,
}

pub fn own_addresses() -> io::Result<Vec<IpAddr>> {
    Ok(interfaces()?.into_iter().map(|interface| interface.address).collect())
}

/// # Safety
/// `address` is null, or of the type that its family names.
unsafe fn ip_address(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the caller's promise.
    unsafe {
        match i32::from(address.as_ref()?.sa_family) {
            libc::AF_INET => Some(IpAddr::from((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes())),
            libc::AF_INET6 => Some(IpAddr::from((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr)),
            _ => None,
        }
    }
}

/// The addresses of this host's interfaces that are up, without those that need a scope.
pub fn interfaces() -> io::Result<Vec<Interface>> {
    let mut list = std::ptr::null_mut();
    // SAFETY: the list is ours until it is freed, and each address is of the type that its family names.
    unsafe {
        checked(libc::getifaddrs(&mut list))?;
        let interfaces = std::iter::successors(list.as_ref(), |interface| interface.ifa_next.as_ref());
        let describe = |interface: &libc::ifaddrs| {
            let address = ip_address(interface.ifa_addr)?;
            let prefix = match ip_address(interface.ifa_netmask)? {
                IpAddr::V4(mask) => mask.to_bits().count_ones(),
                IpAddr::V6(mask) => mask.to_bits().count_ones(),
            };
            let name = CStr::from_ptr(interface.ifa_name).to_string_lossy().into_owned();
            let needs_scope = matches!(address, IpAddr::V6(six) if six.is_unicast_link_local());
            (interface.ifa_flags & libc::IFF_UP as u32 != 0 && !needs_scope).then_some(Interface {
                name,
                address,
                prefix,
            })
        };
        let found = interfaces.filter_map(describe).collect();
        libc::freeifaddrs(list);
        Ok(found)
    }
}

/// Listens on all addresses without blocking, at a free one of `ports`, or else at any port. Gives the port too.
pub fn listen(ports: Option<&RangeInclusive<u16>>) -> io::Result<(Socket, u16)> {
    let open = |address: IpAddr, port| {
        let address = SocketAddr::new(address, port);
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.listen(i32::MAX)?;
        let port = socket.local_addr()?.as_socket().map_or(port, |bound| bound.port());
        Ok((socket, port))
    };
    let at = |port| -> io::Result<_> {
        open(Ipv6Addr::UNSPECIFIED.into(), port).or_else(|_: io::Error| open(Ipv4Addr::UNSPECIFIED.into(), port))
    };
    super::descriptors::above_standard(|| match ports {
        None => at(0),
        Some(ports) => ports.clone().find_map(|port| at(port).ok()).ok_or_else(|| {
            io::Error::other(format!("no port from {} to {} is free (TUTTI_PORT_RANGE)", ports.start(), ports.end()))
        }),
    })
}

/// # Safety
/// Any bytes must be a valid `T`.
unsafe fn option<T>(socket: BorrowedFd, level: i32, name: i32) -> io::Result<T> {
    let (mut value, mut length) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the length is that of the value, which starts as zeros.
    unsafe {
        checked(libc::getsockopt(socket.as_raw_fd(), level, name, value.as_mut_ptr().cast(), &mut length))?;
        Ok(value.assume_init())
    }
}

/// How long ago the other host's kernel last acknowledged anything. It does so for a stopped process too.
pub fn since_last_acknowledgement(stream: impl AsFd) -> Option<Duration> {
    // SAFETY: `tcp_info` holds only integers.
    let info: libc::tcp_info = unsafe { option(stream.as_fd(), libc::IPPROTO_TCP, libc::TCP_INFO) }.ok()?;
    Some(Duration::from_millis(info.tcpi_last_ack_recv.into()))
}

pub fn send_descriptor(stream: &UnixStream, fd: BorrowedFd) -> io::Result<()> {
    let (mut space, fds) = ([MaybeUninit::uninit(); cmsg_space!(ScmRights(1))], [fd]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&fds));
    net::sendmsg(stream, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub fn receive_descriptor(stream: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let received = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    received.ok_or_else(|| io::Error::other("no descriptor has come"))
}

/// Whether the other end belongs to the user who runs this process.
pub fn is_own_user(stream: &UnixStream) -> bool {
    // Not rustix's call, whose process id cannot be 0, as that of a peer in another PID namespace is.
    // SAFETY: `ucred` holds only integers.
    let peer = unsafe { option::<libc::ucred>(stream.as_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED) };
    peer.is_ok_and(|peer| peer.uid == super::process::user_id() && !may_be_unmapped(peer.uid))
}

/// Inside a user namespace, all users that it does not map look like one.
fn may_be_unmapped(uid: u32) -> bool {
    const OVERFLOW_UID: u32 = 65534;
    let maps_everyone = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
    uid == OVERFLOW_UID && !std::fs::read_to_string("/proc/self/uid_map").is_ok_and(maps_everyone)
}
