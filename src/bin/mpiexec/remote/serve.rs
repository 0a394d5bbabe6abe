//! The life of an agent on another host: it calls the head, and obeys until the connection or its lease ends.

use super::{Link, Loss, Summons, handshake_key};
use crate::agent::{self, Agent};
use crate::messages::{Event, Order};
use crate::{Failure, status};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use tutti::os::poll::PollSet;
use tutti::os::signals::Signals;
use tutti::os::spawn;
use tutti::runtime::frames::Connection;
use tutti::runtime::handshake::Visit;
use tutti::runtime::wire::{Wire, from_hex};

/// The share of the host timeout after which an agent kills its ranks. The head waits about twice as long.
const LEASE_SHARE: f64 = 0.4;

#[derive(Clone, Copy)]
enum Token {
    Head,
    Signals,
    Agent(agent::Token),
}

impl From<agent::Token> for Token {
    fn from(token: agent::Token) -> Self {
        Self::Agent(token)
    }
}

pub fn serve() -> Result<u8, Failure> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let summons = from_hex(line.trim_end()).and_then(|bytes| Summons::decode(&bytes));
    let summons = summons.ok_or_else(|| Failure::new("this agent was not started by an mpiexec of its own version"))?;
    // Before any thread starts, so that none of them takes a signal.
    let signals = Signals::catch(&[libc::SIGCHLD, libc::SIGPIPE])?;
    let timeout = Duration::from_secs(summons.timeout_seconds);
    let mut link = Link::new(call_head(&summons, timeout / 2)?, timeout.mul_f64(LEASE_SHARE))?;
    let mut agent = Agent::new(summons.key);
    let loss = loop {
        if let Err(loss) = turn(&mut agent, &mut link, &signals) {
            break loss;
        }
    };
    agent.kill_all();
    Ok(if loss == Loss::Closed { 0 } else { status::FAILURE })
}

fn turn(agent: &mut Agent, link: &mut Link, signals: &Signals) -> Result<(), Loss> {
    agent.take_events().iter().for_each(|event| link.send(event));
    link.beat(&Event::Heartbeat)?;
    let mut set = PollSet::default();
    set.read(signals, Token::Signals);
    let beat = link.register(&mut set, Token::Head);
    let deadline = agent.register(&mut set).map_or(beat, |deadline| deadline.min(beat));
    for token in set.wait(Some(deadline.saturating_duration_since(Instant::now()))) {
        match token {
            Token::Head => link.receive()?.into_iter().for_each(|order| agent.obey(over_own_environment(order))),
            Token::Signals => {
                signals.take();
                std::iter::from_fn(spawn::reap).for_each(|(pid, status)| agent.child_ended(pid, status.into()));
            }
            Token::Agent(token) => agent.handle(token),
        }
    }
    Ok(())
}

/// Keeps those variables of this host's login that the head's environment does not have.
fn over_own_environment(mut order: Order) -> Order {
    if let Order::Start { launch } = &mut order {
        launch.environment.splice(..0, std::env::vars_os());
    }
    order
}

/// Tries all of the head's addresses at once, since some lead nowhere from here. The head admits one.
fn call_head(summons: &Summons, timeout: Duration) -> Result<Connection, Failure> {
    let (sender, outcomes) = mpsc::channel();
    for address in summons.addresses.iter().filter_map(|address| address.parse::<SocketAddr>().ok()) {
        let (sender, summons) = (sender.clone(), summons.clone());
        std::thread::Builder::new().spawn(move || {
            // Loopback leads to the head only if this is its host under another name, and else to a stranger.
            if address.ip().is_loopback() {
                std::thread::sleep(timeout / 50);
            }
            sender.send(call(address, &summons, timeout).map_err(|cause| format!("{address}: {cause}")))
        })?;
    }
    drop(sender);
    let mut failures = Vec::new();
    let connection = outcomes.iter().find_map(|outcome| outcome.map_err(|why| failures.push(why)).ok());
    connection.ok_or_else(|| Failure::new(format!("the agent cannot call back to mpiexec ({})", failures.join(", "))))
}

fn call(address: SocketAddr, summons: &Summons, timeout: Duration) -> io::Result<Connection> {
    let stream = TcpStream::connect_timeout(&address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    let mut visit = Visit::new(Connection::new(stream), summons.host)?;
    let signature = visit.greet(&handshake_key(&summons.key, address))?.ok_or(ErrorKind::TimedOut)?;
    let is_admitted = visit.connection.try_send(&signature)? && visit.is_admitted()?;
    if is_admitted { Ok(visit.connection) } else { Err(ErrorKind::TimedOut.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tutti::runtime::settings::Settings;

    #[test]
    fn only_a_job_that_survives_failures_gives_up_on_an_outage_of_two_minutes() {
        let lease = |survives| Settings::default().host_timeout(survives).mul_f64(LEASE_SHARE).as_secs();
        let (outage, longest_retransmission_timeout) = (120, 120);
        assert!(lease(false) > outage + longest_retransmission_timeout);
        assert_eq!(lease(true), 4);
    }
}
