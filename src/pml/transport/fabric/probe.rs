//! Tells a peer that cannot be reached from one that is only busy, or behind a network that is out for a while.
//!
//! The TCP providers answer "try again" in all these cases, for ever: a connection completes only when the peer polls.
//! Its kernel, though, accepts a plain connection at once, even while the process is stopped.

use crate::error;
use crate::error::Error;
use crate::os::poll;
use socket2::{Domain, Socket, Type};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// The time of one attempt, in which the kernel repeats a lost SYN twice.
const ATTEMPT: Duration = Duration::from_secs(4);
/// After this many, a user who has a firewall in the way should not be left to wonder.
const FAILURES_IN_SILENCE: u32 = 5;

pub enum Finding {
    Delayed(Error),
    Unreachable(Error),
}

pub struct Probe {
    attempt: Option<Socket>,
    /// When this attempt ends, and the next may begin.
    due: Instant,
    /// The attempts that have failed in a row. They measure an outage, without the time spent outside MPI.
    failures: u32,
    successes: u32,
}

impl Probe {
    pub fn new() -> Probe {
        Probe { attempt: None, due: Instant::now() + FIRST_PAUSE, failures: 0, successes: 0 }
    }

    /// To be called again and again while the provider refuses to send to `address`. The peer is unreachable as soon as
    /// a connection is refused, and otherwise when none could be made for as long as `patience`.
    pub fn check(&mut self, address: SocketAddr, patience: Duration) -> Option<Finding> {
        let now = Instant::now();
        let failure = match &self.attempt {
            Some(socket) if poll::is_writable(socket.as_fd()) => socket.take_error().unwrap_or_else(Some),
            _ if now < self.due => return None,
            Some(_) => Some(io::Error::from_raw_os_error(libc::ETIMEDOUT)),
            None => {
                self.due = now + ATTEMPT;
                // Without a descriptor, nothing is learnt about the peer.
                let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None).ok()?;
                match socket.connect(&address.into()) {
                    Err(why) if why.raw_os_error() == Some(libc::EINPROGRESS) => {
                        self.attempt = Some(socket);
                        return None;
                    }
                    outcome => outcome.err(),
                }
            }
        };
        self.attempt = None;
        self.judge(failure, address, patience)
    }

    fn judge(&mut self, failure: Option<io::Error>, address: SocketAddr, patience: Duration) -> Option<Finding> {
        let Some(why) = failure else {
            // Each success stays in a busy peer's listen queue, so they get ever rarer.
            (self.failures, self.successes) = (0, self.successes + 1);
            self.due = Instant::now() + ATTEMPT * (1 << self.successes.min(16));
            return None;
        };
        match why.kind() {
            ErrorKind::ConnectionRefused => {
                return Some(Finding::Unreachable(error!(Other, "no connection to {address}: {why}")));
            }
            // A peer whose listen queue has filled up is silent too.
            ErrorKind::TimedOut if self.successes > 0 => return None,
            _ => self.failures += 1,
        }
        let waited = ATTEMPT * self.failures;
        let explain = || {
            let advice = "is a firewall in the way, or the network down? TUTTI_HOST_TIMEOUT limits the wait";
            error!(Other, "no connection to {address} in {} s: {why}; {advice}", waited.as_secs())
        };
        if waited > patience {
            return Some(Finding::Unreachable(explain()));
        }
        (self.failures == FAILURES_IN_SILENCE).then(|| Finding::Delayed(explain()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 1);
    const PATIENCE: Duration = Duration::from_secs(120);

    /// How long attempts may end with this error before the peer is given up, if it ever is.
    fn tolerated(probe: &mut Probe, code: i32) -> Option<Duration> {
        let mut fail = || probe.judge(Some(io::Error::from_raw_os_error(code)), ADDRESS, PATIENCE);
        (0..1000).find(|_| matches!(fail(), Some(Finding::Unreachable(_)))).map(|attempts| ATTEMPT * attempts)
    }

    #[test]
    fn an_outage_is_ridden_out_but_no_refusal() {
        for code in [libc::ETIMEDOUT, libc::EHOSTUNREACH, libc::ENETUNREACH] {
            assert_eq!(tolerated(&mut Probe::new(), code), Some(PATIENCE));
        }
        assert_eq!(tolerated(&mut Probe::new(), libc::ECONNREFUSED), Some(Duration::ZERO));
    }

    #[test]
    fn a_long_wait_is_explained_once() {
        let mut probe = Probe::new();
        let findings = (0..20).filter_map(|_| probe.judge(Some(ErrorKind::TimedOut.into()), ADDRESS, PATIENCE));
        assert!(
            matches!(&findings.collect::<Vec<_>>()[..], [Finding::Delayed(why)] if why.to_string().contains("firewall"))
        );
    }

    #[test]
    fn a_peer_that_has_answered_may_be_silent_but_not_gone() {
        let mut probe = Probe::new();
        assert!(probe.judge(None, ADDRESS, PATIENCE).is_none());
        assert_eq!(tolerated(&mut probe, libc::ETIMEDOUT), None);
        assert_eq!(tolerated(&mut probe, libc::EHOSTUNREACH), Some(PATIENCE));
    }
}
