//! Wakes a process that polls descriptors. It is an abstract datagram socket, so ringing needs no access to the process.

use super::{descriptors, process};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::OnceLock;

pub struct Doorbell {
    socket: UnixDatagram,
    /// What [`ring`] needs.
    pub name: u64,
}

fn address(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("tutti-bell-{name:016x}"))
}

impl Doorbell {
    /// This process's, made at the first call.
    pub fn own() -> Option<&'static Doorbell> {
        static OWN: OnceLock<Option<Doorbell>> = OnceLock::new();
        let create = || {
            let name = u64::from_ne_bytes(process::random()?);
            let socket = descriptors::above_standard(|| UnixDatagram::bind_addr(&address(name)?))?;
            socket.set_nonblocking(true).map(|()| Doorbell { socket, name })
        };
        OWN.get_or_init(|| create().ok()).as_ref()
    }

    /// Readable once the bell has rung.
    pub fn fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    pub fn reset(&self) {
        while self.socket.recv(&mut [0]).is_ok() {}
    }
}

/// A ring that is lost only delays the sleeper, whose naps are bounded.
pub fn ring(name: u64) {
    if let (Some(own), Ok(address)) = (Doorbell::own(), address(name)) {
        _ = own.socket.send_to_addr(&[0], &address);
    }
}
