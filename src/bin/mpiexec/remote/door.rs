//! The port on which the head receives its agents, or an agent those that it relays to. It is open only while one is
//! expected.

use super::handshake_key;
use serde::{Deserialize, Serialize};
use socket2::Socket;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use tutti::os::poll::{PollSet, nonblocking};
use tutti::os::sockets;
use tutti::runtime::frames::Connection;
use tutti::runtime::handshake::{HandshakeKey, Visitor};

/// Beyond this many more unproved connections than are expected, the oldest is dropped, so that strangers cannot use up
/// our descriptors.
const MOST_STRANGERS: usize = 512;
/// How many are let in before those that have come are served.
const MOST_AT_ONCE: usize = 64;

/// Where a site lets us listen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gate {
    pub interface: Option<String>,
    pub ports: Option<RangeInclusive<u16>>,
}

#[derive(Clone, Copy)]
pub enum DoorToken {
    Listener,
    Visitor(u64),
}

pub struct Door {
    listener: Socket,
    /// Each with the port.
    pub addresses: Vec<String>,
    /// How many agents have yet to come.
    pub expected: usize,
    key: [u8; 32],
    /// By the order of their arrival.
    visitors: BTreeMap<u64, (Visitor, HandshakeKey)>,
    arrivals: u64,
}

impl Door {
    pub fn open(key: [u8; 32], gate: &Gate) -> io::Result<Self> {
        let (mut interfaces, name) = (sockets::interfaces()?, gate.interface.as_ref());
        if let Some(name) = name.filter(|&name| interfaces.iter().all(|interface| interface.name != *name)) {
            let names = BTreeSet::from_iter(interfaces.iter().map(|interface| interface.name.as_str()));
            let names = Vec::from_iter(names).join(", ");
            return Err(io::Error::other(format!(
                "-iface (TUTTI_IP_INTERFACE) is {name}, but this host has only {names}"
            )));
        }
        interfaces.retain(|interface| name.is_none_or(|name| interface.name == *name));
        let (listener, port) = sockets::listen(gate.ports.as_ref())?;
        let addresses =
            interfaces.iter().map(|interface| SocketAddr::new(interface.address, port).to_string()).collect();
        Ok(Self { listener, addresses, key, visitors: BTreeMap::new(), arrivals: 0, expected: 0 })
    }

    pub fn register<T: From<DoorToken>>(&self, set: &mut PollSet<T>) {
        set.read(&self.listener, DoorToken::Listener.into());
        for (&number, (visitor, _)) in &self.visitors {
            set.read(&visitor.connection.socket, DoorToken::Visitor(number).into());
        }
    }

    /// Returns the number that an expected agent has given, and its connection, once it has proved itself.
    pub fn handle(&mut self, token: DoorToken, is_expected: impl Fn(usize) -> bool) -> Option<(usize, Connection)> {
        let DoorToken::Visitor(number) = token else {
            // A visitor that fails here has gone already.
            let _ = (0..MOST_AT_ONCE).try_for_each(|_| self.let_in());
            return None;
        };
        let (visitor, key) = self.visitors.get_mut(&number)?;
        let greeted = visitor.greet(key);
        if greeted.is_ok() && visitor.proven().is_none() {
            return None;
        }
        let (visitor, _) = self.visitors.remove(&number)?;
        let host = greeted.ok().and(visitor.proven()).map(|host| host as usize).filter(|&host| is_expected(host))?;
        visitor.admit().map(|connection| (host, connection))
    }

    fn let_in(&mut self) -> io::Result<()> {
        let stream = nonblocking(self.listener.accept()?.0)?;
        let key = handshake_key(&self.key, stream.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidData)?);
        // Each agent calls all of our addresses at once.
        if self.visitors.len() >= MOST_STRANGERS + self.expected * self.addresses.len() {
            self.visitors.pop_first();
        }
        self.arrivals += 1;
        self.visitors.insert(self.arrivals, (Visitor::new(Connection::new(stream)), key));
        Ok(())
    }
}
