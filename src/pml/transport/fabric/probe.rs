//! Tells a peer that cannot be reached from one that is only busy, or behind a network that is out for a while.
//!
//! The TCP providers answer "try again" in all these cases, for ever: a connection completes only when the peer polls.
//! Its kernel, though, accepts a plain connection at once, even while the process is stopped. That connection is then
//! kept, since it ends when the peer does, or its host stops answering.

use crate::error;
use crate::error::Error;
use crate::os::poll;
use socket2::{Domain, Socket, TcpKeepalive, Type};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// The time of one attempt, in which the kernel repeats a lost SYN twice.
const ATTEMPT: Duration = Duration::from_secs(4);
/// After this many, a user who has a firewall in the way should not be left to wonder.
const FAILURES_IN_SILENCE: u32 = 5;
/// One for each `FIRST_PAUSE`.
const MOST_REFUSALS: u32 = 20;
/// A kept connection ends after about one attempt's time of silence.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(2)).with_interval(Duration::from_secs(1)).with_retries(3);

pub enum Finding {
    Delayed(Error),
    Unreachable(Error),
}

pub struct Probe {
    attempt: Option<Socket>,
    is_connected: bool,
    refusals_left: u32,
    /// When this attempt ends, and the next may begin.
    due: Instant,
    /// The attempts that have failed in a row. They measure an outage, without the time spent outside MPI.
    failures: u32,
}

impl Probe {
    pub fn new(bears_refusals: bool) -> Probe {
        let refusals_left = if bears_refusals { MOST_REFUSALS } else { 0 };
        Probe { attempt: None, is_connected: false, refusals_left, due: Instant::now() + FIRST_PAUSE, failures: 0 }
    }

    /// To be called again and again while there is doubt of the peer at `address`. It is unreachable once
    /// connections are refused, and otherwise when none could be made for as long as `patience`.
    pub fn check(&mut self, address: SocketAddr, patience: Duration) -> Option<Finding> {
        let now = Instant::now();
        let failure = match &self.attempt {
            Some(_) if self.is_connected && now < self.due => return None,
            Some(socket) if self.is_connected => {
                self.due = now + FIRST_PAUSE;
                if !poll::is_readable(socket.as_fd()) {
                    return None;
                }
                // The next attempt tells what an end means.
                let why = socket.take_error().ok().flatten().filter(|why| why.kind() != ErrorKind::ConnectionReset);
                (self.attempt, self.is_connected) = (None, false);
                return self.judge(why?, address, patience);
            }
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
                    outcome => Some(outcome.err()?),
                }
            }
        };
        let Some(why) = failure else {
            (self.failures, self.is_connected) = (0, true);
            // Without it, the provider's own connection is the only sign.
            _ = self.attempt.as_ref()?.set_tcp_keepalive(&KEEPALIVE);
            return None;
        };
        self.attempt = None;
        self.judge(why, address, patience)
    }

    fn judge(&mut self, why: io::Error, address: SocketAddr, patience: Duration) -> Option<Finding> {
        if why.kind() == ErrorKind::ConnectionRefused {
            let Some(left) = self.refusals_left.checked_sub(1) else {
                return Some(Finding::Unreachable(error!(Other, "no connection to {address}: {why}")));
            };
            (self.refusals_left, self.due) = (left, Instant::now() + FIRST_PAUSE);
            return None;
        }
        self.failures += 1;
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
        let mut fail = || probe.judge(io::Error::from_raw_os_error(code), ADDRESS, PATIENCE);
        (0..1000).find(|_| matches!(fail(), Some(Finding::Unreachable(_)))).map(|attempts| ATTEMPT * attempts)
    }

    #[test]
    fn an_outage_is_ridden_out_but_no_refusal() {
        for code in [libc::ETIMEDOUT, libc::EHOSTUNREACH, libc::ENETUNREACH] {
            assert_eq!(tolerated(&mut Probe::new(false), code), Some(PATIENCE));
        }
        assert_eq!(tolerated(&mut Probe::new(false), libc::ECONNREFUSED), Some(Duration::ZERO));
    }

    #[test]
    fn a_long_wait_is_explained_once() {
        let mut probe = Probe::new(false);
        let findings = (0..20).filter_map(|_| probe.judge(ErrorKind::TimedOut.into(), ADDRESS, PATIENCE));
        assert!(
            matches!(&findings.collect::<Vec<_>>()[..], [Finding::Delayed(why)] if why.to_string().contains("firewall"))
        );
    }

    #[test]
    fn a_peer_that_was_connected_may_refuse_for_a_while() {
        assert_eq!(tolerated(&mut Probe::new(true), libc::ECONNREFUSED), Some(ATTEMPT * MOST_REFUSALS));
    }
}
