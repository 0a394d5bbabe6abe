//! The port on which the head receives its agents. It is open only while one is expected.

use super::handshake_key;
use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use tutti::os::poll::{PollSet, nonblocking};
use tutti::os::sockets;
use tutti::runtime::frames::Connection;
use tutti::runtime::handshake::{HandshakeKey, Visitor};

/// Beyond this many unproved connections the oldest is dropped, so that strangers cannot use up our descriptors.
const MOST_VISITORS: usize = 512;

#[derive(Clone, Copy)]
pub enum DoorToken {
    Listener,
    Visitor(u64),
}

pub struct Door {
    listener: TcpListener,
    key: [u8; 32],
    /// By the order of their arrival.
    visitors: BTreeMap<u64, (Visitor, HandshakeKey)>,
    arrivals: u64,
}

impl Door {
    pub fn open(key: [u8; 32]) -> io::Result<Self> {
        let listener =
            TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)).or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)))?;
        Ok(Self { listener: nonblocking(listener)?, key, visitors: BTreeMap::new(), arrivals: 0 })
    }

    pub fn addresses(&self) -> io::Result<Vec<String>> {
        let port = self.listener.local_addr()?.port();
        Ok(sockets::own_addresses()?.into_iter().map(|address| SocketAddr::new(address, port).to_string()).collect())
    }

    pub fn register<T: From<DoorToken>>(&self, set: &mut PollSet<T>) {
        set.read(&self.listener, DoorToken::Listener.into());
        for (&number, (visitor, _)) in &self.visitors {
            set.read(&visitor.connection.socket, DoorToken::Visitor(number).into());
        }
    }

    /// Returns an expected host's number and connection once its agent has proved itself.
    pub fn handle(&mut self, token: DoorToken, is_expected: impl Fn(usize) -> bool) -> Option<(usize, Connection)> {
        let DoorToken::Visitor(number) = token else {
            // A visitor that fails here has gone already.
            let _ = self.let_in();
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
        let key = handshake_key(&self.key, stream.local_addr()?);
        if self.visitors.len() == MOST_VISITORS {
            self.visitors.pop_first();
        }
        self.arrivals += 1;
        self.visitors.insert(self.arrivals, (Visitor::new(Connection::new(stream)), key));
        Ok(())
    }
}
