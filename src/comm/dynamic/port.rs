//! Listening on a port, and calling one. Each side proves that it knows the port's secret before anything else.
//!
//! The listener greets callers only while it is in `MPI_Comm_accept`, and admits one; the others stay in the queue. A
//! caller tries all addresses at once. Nothing here blocks.

use super::name::{PortName, Secret};
use crate::error::Result;
use crate::os::descriptors::above_standard;
use crate::runtime::frames::Connection;
use crate::runtime::handshake::{HandshakeKey, Visit, Visitor};
use crate::runtime::{self, Job, settings};
use crate::{error, os, pml};
use socket2::{Domain, SockAddr, Socket, Type};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

/// Further callers wait in the kernel's queue, where they take up no descriptor of ours.
const MOST_VISITORS: usize = 64;
/// How long a visitor may take over its greeting while others wait for its place.
const GREETING_TIME: Duration = Duration::from_secs(2);
/// How many keep-alive probes go unanswered before a connection is given up.
const PROBES: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PortScope {
    Host,
    Network,
}

pub struct Port {
    name: PortName,
    listeners: Vec<Socket>,
    visitors: Vec<Visitor>,
}

impl Port {
    pub fn open(scope: PortScope) -> Result<Self> {
        Self::try_open(scope).map_err(|error| error!(Port, "cannot open a port: {error}"))
    }

    fn try_open(scope: PortScope) -> io::Result<Self> {
        let secret = Secret::new()?;
        let mut listeners = vec![listen(&secret.local_address()?)?];
        let (mut tcp_port, addresses) =
            (0, if scope == PortScope::Network { outward_addresses()? } else { Vec::new() });
        if !addresses.is_empty() {
            let listener;
            (listener, tcp_port) = os::sockets::listen(settings::get().port_range.as_ref())?;
            listeners.push(listener);
        }
        Ok(Self { name: PortName::new(secret, tcp_port, addresses), listeners, visitors: Vec::new() })
    }

    pub fn name(&self) -> &PortName {
        &self.name
    }

    /// Admits the caller that has waited longest, if any has proved itself.
    pub fn try_accept(&mut self) -> Result<Option<Connection>> {
        self.let_in().map_err(|error| error!(Port, "cannot accept a connection: {error}"))?;
        let is_full = self.visitors.len() >= MOST_VISITORS;
        let key = self.name.secret.key();
        self.visitors.retain_mut(|visitor| {
            let is_slow = |visitor: &Visitor| visitor.proven().is_none() && visitor.since.elapsed() > GREETING_TIME;
            visitor.greet(&key).is_ok() && !(is_full && is_slow(visitor))
        });
        let first = self.visitors.iter().position(|visitor| visitor.proven().is_some());
        Ok(first.and_then(|first| self.visitors.remove(first).admit()))
    }

    fn let_in(&mut self) -> io::Result<()> {
        for listener in &self.listeners {
            while self.visitors.len() < MOST_VISITORS {
                match above_standard(|| listener.accept()) {
                    Ok((socket, _)) => self.visitors.push(Visitor::new(Connection::new(tuned(socket)?))),
                    Err(error) if error.raw_os_error() == Some(libc::EMFILE) && self.visitors.is_empty() => {
                        return Err(error);
                    }
                    Err(_) => break,
                }
            }
        }
        Ok(())
    }
}

fn dial(address: &SockAddr) -> io::Result<Visit> {
    let socket = tuned(above_standard(|| Socket::new(address.domain(), Type::STREAM, None))?)?;
    match socket.connect(address) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Visit::new(Connection::new(socket), 0),
    }
}

/// Waits until the port's owner accepts, for at most `patience`.
pub fn call(name: &PortName, patience: Duration) -> Result<Connection> {
    let began = Instant::now();
    let wait = |step: &mut dyn FnMut() -> io::Result<bool>| {
        pml::wait_outside(|| match step() {
            Ok(false) if began.elapsed() <= patience => None,
            Ok(false) => Some(Err(io::Error::other(format!("nobody accepted within {patience:?}")))),
            outcome => Some(outcome.map(drop)),
        })
    };
    let key = name.secret.key();
    let admitted = Attempts::begin(name).and_then(|mut attempts| {
        wait(&mut || attempts.choose(&key, began))?;
        let mut visit = attempts.0.remove(0);
        wait(&mut || visit.is_admitted()).map(|()| visit.connection)
    });
    admitted.map_err(|error| {
        let places: String = name.network_addresses().map(|address| format!(" or at {address}")).collect();
        error!(Port, "cannot connect to the port, on this host{places}: {error}")
    })
}

/// The connections that may still lead to the port.
struct Attempts(Vec<Visit>);

impl Attempts {
    fn begin(name: &PortName) -> io::Result<Self> {
        let mut failure = match dial(&name.secret.local_address()?) {
            Ok(local) => return Ok(Self(vec![local])),
            Err(error) => error,
        };
        // The port is not on this host, though an address may be: many hosts have the same one for their containers.
        let own = os::sockets::own_addresses()?;
        let elsewhere = name.network_addresses().filter(|address| !own.contains(&address.ip()));
        let begin = |address: SocketAddr| dial(&address.into()).map_err(|error| failure = error).ok();
        let attempts: Vec<Visit> = elsewhere.filter_map(begin).collect();
        if attempts.is_empty() { Err(failure) } else { Ok(Self(attempts)) }
    }

    /// True once only the connection on which we have signed is left.
    fn choose(&mut self, key: &HandshakeKey, began: Instant) -> io::Result<bool> {
        for index in (0..self.0.len()).rev() {
            let visit = &mut self.0[index];
            let greeted = visit.greet(key).and_then(|signature| {
                let is_unreachable = !visit.is_connected() && began.elapsed() > longest_silence();
                if is_unreachable { Err(ErrorKind::HostUnreachable.into()) } else { Ok(signature) }
            });
            match greeted {
                Ok(None) => {}
                Ok(Some(signature)) => {
                    self.0 = vec![self.0.swap_remove(index)];
                    return self.0[0].connection.try_send(&signature);
                }
                Err(error) if self.0.len() == 1 => return Err(error),
                Err(_) => drop(self.0.swap_remove(index)),
            }
        }
        Ok(false)
    }
}

/// IPv4 comes first, as a name has room for only a few.
fn outward_addresses() -> io::Result<Vec<IpAddr>> {
    let mut addresses = os::sockets::own_addresses()?;
    addresses.retain(|address| !address.is_loopback());
    addresses.sort_by_key(IpAddr::is_ipv6);
    Ok(addresses)
}

fn listen(address: &SockAddr) -> io::Result<Socket> {
    let socket = above_standard(|| Socket::new(address.domain(), Type::STREAM.nonblocking(), None))?;
    socket.bind(address)?;
    socket.listen(libc::SOMAXCONN)?;
    Ok(socket)
}

/// How long the other host may fail to answer at all.
fn longest_silence() -> Duration {
    settings::get().host_timeout(runtime::joined_job().is_some_and(Job::survives_failures)) / 2
}

fn tuned(socket: Socket) -> io::Result<Socket> {
    socket.set_nonblocking(true)?;
    if socket.domain()? != Domain::UNIX {
        socket.set_tcp_nodelay(true)?;
        let interval = (longest_silence() / PROBES).clamp(Duration::from_secs(1), Duration::from_secs(3600));
        // Notices a host that vanishes in the middle of the exchange.
        let probes = socket2::TcpKeepalive::new().with_time(interval).with_interval(interval).with_retries(PROBES);
        socket.set_tcp_keepalive(&probes)?;
    }
    Ok(socket)
}
