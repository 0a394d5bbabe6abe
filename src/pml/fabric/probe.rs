//! Tells a peer that cannot be reached from one that is only busy.
//!
//! The TCP providers answer "try again" in both cases, for ever: a connection completes only when the peer polls. Its
//! kernel, though, accepts a plain connection at once, even while the process is stopped.

use crate::error;
use crate::error::Result;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LATER_PAUSE: Duration = Duration::from_secs(10);
/// Long enough for the kernel to repeat a lost SYN three times.
const PATIENCE: Duration = Duration::from_secs(8);

pub enum Probe {
    Due(Instant),
    Connecting(JoinHandle<io::Result<()>>),
}

impl Probe {
    pub fn new() -> Probe {
        Probe::Due(Instant::now() + FIRST_PAUSE)
    }

    /// To be called again and again while the provider refuses to send to `address`.
    pub fn check(self, address: SocketAddr) -> Result<Probe> {
        let later = || Probe::Due(Instant::now() + LATER_PAUSE);
        match self {
            Probe::Due(time) if Instant::now() >= time => {
                let attempt =
                    thread::Builder::new().spawn(move || TcpStream::connect_timeout(&address, PATIENCE).map(drop));
                Ok(attempt.map_or_else(|_| later(), Probe::Connecting))
            }
            Probe::Connecting(attempt) if attempt.is_finished() => match attempt.join() {
                Ok(Err(why)) => Err(error!(Other, "no connection to {address}: {why}")),
                _ => Ok(later()),
            },
            waiting => Ok(waiting),
        }
    }
}
