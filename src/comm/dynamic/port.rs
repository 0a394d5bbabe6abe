//! Listening on a port, and calling one. Each side proves that it knows the port's secret before anything else.
//!
//! ```text
//! caller    challenge ->              <- challenge, signature    listener, once in MPI_Comm_accept
//!           signature ->              <- admission               to one caller; the others stay in the queue
//! ```
//!
//! A caller tries all addresses at once, and signs on only one connection. Nothing here blocks, so a stranger that
//! says nothing, or too much, delays nobody.

use super::name::{PortName, Secret};
use super::stream::Stream;
use crate::error::Result;
use crate::os::descriptors::above_standard;
use crate::runtime::{self, Job, settings};
use crate::{error, os, pml};
use socket2::{Domain, SockAddr, Socket, Type};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

const CHALLENGE: usize = 16;
const LONGEST_GREETING: usize = 64;
const CALLER: &str = "caller";
const LISTENER: &str = "listener";
/// Further callers wait in the kernel's queue, where they take up no descriptor of ours.
const MOST_VISITORS: usize = 64;
/// How long a visitor may take over its greeting while others wait for its place.
const GREETING_TIME: Duration = Duration::from_secs(2);
/// How many keep-alive probes go unanswered before a connection is given up.
const PROBES: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Host,
    Network,
}

pub struct Port {
    name: PortName,
    listeners: Vec<Socket>,
    visitors: Vec<Visitor>,
}

struct Visitor {
    stream: Stream,
    since: Instant,
    stage: Stage,
}

enum Stage {
    New,
    /// Holds both challenges.
    Challenged(Vec<u8>),
    Proven,
}

impl Port {
    pub fn open(reach: Reach) -> Result<Self> {
        Self::try_open(reach).map_err(|error| error!(Port, "cannot open a port: {error}"))
    }

    fn try_open(reach: Reach) -> io::Result<Self> {
        let secret = Secret::new()?;
        let mut listeners = vec![listen(&secret.local_address()?)?];
        let (mut tcp_port, addresses) = (0, if reach == Reach::Network { outward_addresses()? } else { Vec::new() });
        if !addresses.is_empty() {
            let has_ipv6 = addresses.iter().any(IpAddr::is_ipv6);
            let any: IpAddr = if has_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
            let listener = listen(&SocketAddr::new(any, 0).into())?;
            tcp_port = listener.local_addr()?.as_socket().map_or(0, |address| address.port());
            listeners.push(listener);
        }
        Ok(Self { name: PortName::new(secret, tcp_port, addresses), listeners, visitors: Vec::new() })
    }

    pub fn name(&self) -> &PortName {
        &self.name
    }

    /// Admits the caller that has waited longest, if any has proved itself.
    pub fn try_accept(&mut self) -> Result<Option<Stream>> {
        self.let_in().map_err(|error| error!(Port, "cannot accept a connection: {error}"))?;
        let is_full = self.visitors.len() >= MOST_VISITORS;
        self.visitors.retain_mut(|visitor| {
            let is_slow = |visitor: &Visitor| !visitor.is_proven() && visitor.since.elapsed() > GREETING_TIME;
            visitor.greet(&self.name.secret).is_ok() && !(is_full && is_slow(visitor))
        });
        let Some(first) = self.visitors.iter().position(Visitor::is_proven) else { return Ok(None) };
        Ok(Some(self.visitors.remove(first).stream).filter(|stream| stream.try_send(&[]).is_ok_and(|sent| sent)))
    }

    fn let_in(&mut self) -> io::Result<()> {
        for listener in &self.listeners {
            while self.visitors.len() < MOST_VISITORS {
                match above_standard(|| listener.accept()) {
                    Ok((socket, _)) => self.visitors.push(Visitor {
                        stream: Stream::new(tuned(socket)?),
                        since: Instant::now(),
                        stage: Stage::New,
                    }),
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

impl Visitor {
    fn is_proven(&self) -> bool {
        matches!(self.stage, Stage::Proven)
    }

    /// Fails for a stranger, and for a caller that has given up.
    fn greet(&mut self, secret: &Secret) -> io::Result<()> {
        while let Some(frame) = self.stream.try_receive(LONGEST_GREETING)? {
            self.stage = match &self.stage {
                Stage::New if frame.len() == CHALLENGE => {
                    let ours = os::process::random::<CHALLENGE>()?;
                    let both = [&frame[..], &ours].concat();
                    self.stream.try_send(&[&ours[..], &secret.sign(LISTENER, &both)].concat())?;
                    self.since = Instant::now();
                    Stage::Challenged(both)
                }
                Stage::Challenged(both) if secret.verify(CALLER, both, &frame) => Stage::Proven,
                _ => return Err(ErrorKind::PermissionDenied.into()),
            };
        }
        Ok(())
    }
}

/// One connection of a caller.
struct Attempt {
    stream: Stream,
    challenge: [u8; CHALLENGE],
    is_connected: bool,
}

impl Attempt {
    fn begin(address: &SockAddr) -> io::Result<Self> {
        let socket = tuned(above_standard(|| Socket::new(address.domain(), Type::STREAM, None))?)?;
        match socket.connect(address) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(Self { stream: Stream::new(socket), challenge: os::process::random()?, is_connected: false }),
        }
    }

    /// Gives the signature to send, once the listener has proved itself.
    fn greet(&mut self, secret: &Secret, began: Instant) -> io::Result<Option<[u8; 32]>> {
        self.is_connected = self.is_connected || self.stream.try_send(&self.challenge)?;
        if !self.is_connected {
            return if began.elapsed() > longest_silence() { Err(ErrorKind::HostUnreachable.into()) } else { Ok(None) };
        }
        let Some(frame) = self.stream.try_receive(LONGEST_GREETING)? else { return Ok(None) };
        let (theirs, signature) = frame.split_at(CHALLENGE.min(frame.len()));
        let both = [&self.challenge, theirs].concat();
        if !secret.verify(LISTENER, &both, signature) {
            return Err(io::Error::other("the listener does not know the port's secret"));
        }
        Ok(Some(secret.sign(CALLER, &both)))
    }
}

/// Waits until the port's owner accepts, for at most `patience`.
pub fn call(name: &PortName, patience: Duration) -> Result<Stream> {
    let began = Instant::now();
    let wait = |step: &mut dyn FnMut() -> io::Result<bool>| {
        pml::wait_outside(|| match step() {
            Ok(false) if began.elapsed() <= patience => None,
            Ok(false) => Some(Err(io::Error::other(format!("nobody accepted within {patience:?}")))),
            outcome => Some(outcome.map(drop)),
        })
    };
    let admitted = Call::begin(name).and_then(|mut call| {
        wait(&mut || call.choose(&name.secret, began))?;
        let mut stream = call.0.remove(0).stream;
        wait(&mut || Ok(stream.try_receive(0)?.is_some())).map(|()| stream)
    });
    admitted.map_err(|error| {
        let places: String = name.network_addresses().map(|address| format!(" or at {address}")).collect();
        error!(Port, "cannot connect to the port, on this host{places}: {error}")
    })
}

/// The connections that may still lead to the port.
struct Call(Vec<Attempt>);

impl Call {
    fn begin(name: &PortName) -> io::Result<Self> {
        let mut failure = match Attempt::begin(&name.secret.local_address()?) {
            Ok(local) => return Ok(Self(vec![local])),
            Err(error) => error,
        };
        // The port is not on this host, though an address may be: many hosts have the same one for their containers.
        let own = os::sockets::own_addresses()?;
        let elsewhere = name.network_addresses().filter(|address| !own.contains(&address.ip()));
        let begin = |address: SocketAddr| Attempt::begin(&address.into()).map_err(|error| failure = error).ok();
        let attempts: Vec<Attempt> = elsewhere.filter_map(begin).collect();
        if attempts.is_empty() { Err(failure) } else { Ok(Self(attempts)) }
    }

    /// True once only the connection on which we have signed is left.
    fn choose(&mut self, secret: &Secret, began: Instant) -> io::Result<bool> {
        for index in (0..self.0.len()).rev() {
            match self.0[index].greet(secret, began) {
                Ok(None) => {}
                Ok(Some(signature)) => {
                    self.0 = vec![self.0.swap_remove(index)];
                    return self.0[0].stream.try_send(&signature);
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
    if address.domain() == Domain::IPV6 {
        socket.set_only_v6(false)?;
    }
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
