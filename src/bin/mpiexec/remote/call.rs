//! How an agent calls a door.

use super::handshake_key;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;
use std::time::Duration;
use tutti::runtime::frames::Connection;
use tutti::runtime::handshake::Visit;

/// Loopback leads to the door only if this is its host under another name, and else to a stranger. So it comes last.
const LOOPBACK_DELAY: Duration = Duration::from_secs(2);

/// Tries all `addresses` at once, since some lead nowhere from here. Otherwise says what became of each.
pub fn call_any(addresses: &[String], key: [u8; 32], number: u32, timeout: Duration) -> Result<Connection, String> {
    let addresses: Vec<SocketAddr> = addresses.iter().filter_map(|address| address.parse().ok()).collect();
    let has_others = addresses.iter().any(|address| !address.ip().is_loopback());
    let (sender, outcomes) = mpsc::channel();
    for (index, address) in addresses.into_iter().enumerate() {
        let sender = sender.clone();
        let attempt = move || {
            if address.ip().is_loopback() && (has_others || index > 0) {
                std::thread::sleep(LOOPBACK_DELAY.min(timeout / 25));
            }
            // Nobody listens once another has been admitted.
            if sender.send(None).is_ok() {
                _ = sender
                    .send(Some(call(address, &key, number, timeout).map_err(|cause| format!("{address}: {cause}"))));
            }
        };
        std::thread::Builder::new().spawn(attempt).map_err(|cause| cause.to_string())?;
    }
    drop(sender);
    let mut failures = Vec::new();
    let connection = outcomes.iter().flatten().find_map(|outcome| outcome.map_err(|why| failures.push(why)).ok());
    connection.ok_or_else(|| failures.join(", "))
}

fn call(address: SocketAddr, key: &[u8; 32], number: u32, timeout: Duration) -> io::Result<Connection> {
    let stream = TcpStream::connect_timeout(&address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    let mut visit = Visit::new(Connection::new(stream), number)?;
    let signature = visit.greet(&handshake_key(key, address))?.ok_or(ErrorKind::TimedOut)?;
    let is_admitted = visit.connection.try_send(&signature)? && visit.is_admitted()?;
    if is_admitted { Ok(visit.connection) } else { Err(ErrorKind::TimedOut.into()) }
}
