//! A port's name: its secret, and where it listens.
//!
//! `tutti:SECRET` names a port that only its own host can reach, and `tutti:SECRET:TCP_PORT:ADDRESS,...` one that
//! others can too. The secret itself is never sent.

use crate::error::Result;
use crate::runtime::handshake::HandshakeKey;
use crate::runtime::wire::{from_hex, to_hex};
use crate::{error, os};
use hmac_sha256::HMAC;
use socket2::SockAddr;
use std::fmt;
use std::io;
use std::net::{IpAddr, SocketAddr};

const SCHEME: &str = "tutti:";
/// With its terminator, a name fits the shortest `MPI_MAX_PORT_NAME` of any ABI.
const LONGEST_NAME: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Secret([u8; 16]);

impl Secret {
    pub fn new() -> io::Result<Self> {
        os::process::random().map(Self)
    }

    pub fn key(&self) -> HandshakeKey {
        HandshakeKey::new(&self.0, "port")
    }

    /// An abstract socket, which leaves no file behind. Anybody on the host can list its name.
    pub fn local_address(&self) -> io::Result<SockAddr> {
        SockAddr::unix(format!("\0tutti-port-{}", to_hex(&HMAC::mac("socket", self.0)[..16])))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortName {
    pub secret: Secret,
    tcp_port: u16,
    addresses: Vec<IpAddr>,
}

impl PortName {
    /// Keeps as many addresses as fit.
    pub fn new(secret: Secret, tcp_port: u16, addresses: Vec<IpAddr>) -> Self {
        let mut name = Self { secret, tcp_port, addresses };
        while name.to_string().len() > LONGEST_NAME {
            name.addresses.pop();
        }
        name
    }

    pub fn parse(text: &str) -> Result<Self> {
        Self::try_parse(text.trim()).ok_or_else(|| error!(Port, "{text:?} is not a name that MPI_Open_port gave"))
    }

    fn try_parse(text: &str) -> Option<Self> {
        let mut fields = text.strip_prefix(SCHEME).filter(|_| text.len() <= LONGEST_NAME)?.splitn(3, ':');
        let secret = Secret(from_hex(fields.next()?)?.try_into().ok()?);
        let Some(tcp_port) = fields.next() else { return Some(Self::new(secret, 0, Vec::new())) };
        let addresses = fields.next()?.split(',').map(|address| address.parse().ok()).collect::<Option<_>>()?;
        Some(Self { secret, tcp_port: tcp_port.parse().ok()?, addresses })
    }

    pub fn network_addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.addresses.iter().map(|&address| SocketAddr::new(address, self.tcp_port))
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}", to_hex(&self.secret.0))?;
        let addresses: Vec<String> = self.addresses.iter().map(IpAddr::to_string).collect();
        if addresses.is_empty() { Ok(()) } else { write!(f, ":{}:{}", self.tcp_port, addresses.join(",")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(addresses: usize) -> PortName {
        let all = ["192.0.2.1", "2001:db8::7"].map(|address| address.parse().unwrap());
        PortName::new(
            Secret([7; 16]),
            if addresses > 0 { 4711 } else { 0 },
            all.into_iter().cycle().take(addresses).collect(),
        )
    }

    #[test]
    fn names_fit_and_read_back() {
        for name in [0, 1, 2, 100].map(name) {
            assert!(name.to_string().len() <= LONGEST_NAME);
            assert_eq!(PortName::parse(&name.to_string()), Ok(name));
        }
    }

    #[test]
    fn a_damaged_name_is_refused_or_reads_back() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let mut text: Vec<char> = name(2).to_string().chars().collect();
            let damaged = random.usize(..text.len());
            text[damaged] = random.choice([':', ',', '0', 'f', 'é', '\0', '-']).unwrap();
            text.truncate(random.usize(..2 * text.len()));
            match PortName::parse(&String::from_iter(text)) {
                Ok(parsed) => assert_eq!(PortName::parse(&parsed.to_string()), Ok(parsed)),
                Err(error) => assert_eq!(error.class(), crate::error::Class::Port),
            }
        }
    }
}
