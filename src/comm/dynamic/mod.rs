//! Dynamic processes: ports, spawn, join and disconnect.
//!
//! All of them give two roots a socket, over which [`super::bridge`] builds the intercommunicator. The socket is then
//! closed, and messages take the usual transports.

mod name;
mod port;
mod spawn;
mod stream;

pub use spawn::{Command, meet_parent};

use super::bridge::bridge;
use super::{Comm, Info, lifecycle, ulfm};
use crate::error::Result;
use crate::os::lock::Guarded;
use crate::pml::{self, Rank};
use crate::runtime::frames::Connection;
use crate::runtime::settings;
use crate::{ensure, error};
use name::PortName;
use port::{Port, PortScope};
use socket2::SockRef;
use std::cell::RefCell;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::Duration;

/// The ports that the user has opened.
static PORTS: Guarded<RefCell<Vec<Port>>> = Guarded::new(RefCell::new(Vec::new()));

pub fn open_port() -> Result<String> {
    let port = Port::open(if settings::get().network_ports { PortScope::Network } else { PortScope::Host })?;
    let name = port.name().to_string();
    PORTS.borrow_mut().push(port);
    Ok(name)
}

pub fn close_port(name: &str) -> Result<()> {
    let position = position_of(&PortName::parse(name)?)?;
    PORTS.borrow_mut().remove(position);
    Ok(())
}

/// Tells the callers that still wait that nobody will accept.
pub(super) fn close_all_ports() {
    PORTS.take();
}

fn position_of(name: &PortName) -> Result<usize> {
    let position = PORTS.borrow().iter().position(|port| port.name().secret == name.secret);
    position.ok_or_else(|| error!(Port, "this process has no open port of that name"))
}

impl Comm {
    /// Only the root calls `name`.
    pub fn accept(&self, root: i32, name: impl FnOnce() -> Result<String>) -> Result<Rc<Comm>> {
        self.require_intra()?;
        bridge(self, self.root(root)?, || {
            let name = PortName::parse(&name()?)?;
            // Another thread may close the port meanwhile.
            self.wait_for_caller(|| position_of(&name).and_then(|position| PORTS.borrow_mut()[position].try_accept()))
        })
    }

    /// Only the root calls `arguments`, which gives the port's name and the hints.
    pub fn connect(&self, root: i32, arguments: impl FnOnce() -> Result<(String, Info)>) -> Result<Rc<Comm>> {
        self.require_intra()?;
        bridge(self, self.root(root)?, || {
            let (name, hints) = arguments()?;
            let patience = hints.parsed("timeout").and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            port::call(
                &PortName::parse(&name)?,
                patience.unwrap_or(Duration::from_secs(settings::get().connect_timeout)),
            )
        })
    }

    /// Joins this process with the one at the other end of the user's socket, which is left as it was.
    pub fn join(socket: BorrowedFd) -> Result<Rc<Comm>> {
        let unusable = |error| error!(Arg, "the descriptor is not a connected socket: {error}");
        let socket = SockRef::from(&socket);
        let was_nonblocking = socket.peer_addr().and_then(|_| socket.nonblocking()).map_err(unusable)?;
        ensure!(lifecycle::is_active(), Other, "MPI is not initialised");
        let own = lifecycle::alone()?;
        let joined = bridge(&own, Rank(0), || {
            socket.set_nonblocking(true).and_then(|()| socket.try_clone()).map(Connection::new).map_err(unusable)
        });
        socket.set_nonblocking(was_nonblocking).map_err(unusable)?;
        joined
    }

    /// Waits until neither this process nor another needs the other for anything on this communicator.
    pub fn disconnect(&self) -> Result<()> {
        pml::wait_until(|| pml::is_quiet(self.channel()).then_some(()));
        let met = self.team().barrier();
        ulfm::disconnect(self);
        pml::flush();
        met
    }

    fn wait_for_caller(&self, mut try_accept: impl FnMut() -> Result<Option<Connection>>) -> Result<Connection> {
        pml::wait_outside(|| self.channel().check_members().and_then(|()| try_accept()).transpose())
    }
}
