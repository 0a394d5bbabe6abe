//! The port on which the head receives its agents. It is open only while one is expected.

use super::handshake::{Challenge, Greeting};
use crate::buffers::read_available;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use tutti::os::poll::{PollSet, nonblocking};
use tutti::os::{process, sockets};

/// Beyond this many unproved connections the oldest is dropped, so that strangers cannot use up our descriptors.
const MOST_VISITORS: usize = 512;

#[derive(Clone, Copy)]
pub enum DoorToken {
    Listener,
    Visitor(u64),
}

struct Visitor {
    stream: TcpStream,
    challenge: Challenge,
    said: Vec<u8>,
}

pub struct Door {
    listener: TcpListener,
    key: [u8; 32],
    /// By the order of their arrival.
    visitors: BTreeMap<u64, Visitor>,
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
        self.visitors
            .iter()
            .for_each(|(&number, visitor)| set.read(&visitor.stream, DoorToken::Visitor(number).into()));
    }

    /// Returns an expected host's number and connection once its agent has proved itself.
    pub fn handle(&mut self, token: DoorToken, is_expected: impl Fn(usize) -> bool) -> Option<(usize, TcpStream)> {
        let DoorToken::Visitor(number) = token else {
            // A visitor that fails here has gone already.
            let _ = self.admit();
            return None;
        };
        let visitor = self.visitors.get_mut(&number)?;
        if read_available(&visitor.stream, &mut visitor.said).is_some() && visitor.said.len() < Greeting::BYTES {
            return None;
        }
        let Visitor { mut stream, challenge, said } = self.visitors.remove(&number)?;
        let greeting = Greeting::verified(&said, &self.key, challenge, stream.local_addr().ok()?)?;
        let host = Some(greeting.host as usize).filter(|&host| is_expected(host))?;
        stream.write_all(&greeting.welcome(&self.key)).ok().map(|()| (host, stream))
    }

    fn admit(&mut self) -> io::Result<()> {
        let (mut stream, challenge) = (nonblocking(self.listener.accept()?.0)?, process::random()?);
        stream.write_all(&challenge)?;
        if self.visitors.len() == MOST_VISITORS {
            self.visitors.pop_first();
        }
        self.arrivals += 1;
        self.visitors.insert(self.arrivals, Visitor { stream, challenge, said: Vec::new() });
        Ok(())
    }
}
