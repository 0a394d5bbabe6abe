//! The life of an agent on another host: it calls the head, and obeys until the connection or its lease ends.

use super::call::call_any;
use super::relay::{self, Relay};
use super::{DoorToken, Link, Login, Loss, Summons};
use crate::agent::{self, Agent};
use crate::messages::{Event, Exit, Order};
use crate::{Failure, hosts, status};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::time::{Duration, Instant};
use tutti::os::poll::PollSet;
use tutti::os::signals::Signals;
use tutti::os::spawn;
use tutti::runtime::Phase;
use tutti::runtime::pmi::Line;
use tutti::runtime::protocol::Request;
use tutti::runtime::wire::{Wire, from_hex};

/// The share of the host timeout after which an agent kills its ranks. The head waits about twice as long.
const LEASE_SHARE: f64 = 0.4;
/// How long news that every rank has, and that nobody waits for, is held for company.
const LONGEST_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
enum Token {
    Head,
    Signals,
    Agent(agent::Token),
    Login(u32),
    Door(DoorToken),
    Writable,
}

impl From<agent::Token> for Token {
    fn from(token: agent::Token) -> Self {
        Self::Agent(token)
    }
}

impl From<DoorToken> for Token {
    fn from(token: DoorToken) -> Self {
        Self::Door(token)
    }
}

struct Server {
    summons: Summons,
    signals: Signals,
    link: Link,
    agent: Agent,
    /// What the head has yet to be sent, and by when.
    events: Vec<Event>,
    send_by: Option<Instant>,
    /// Of the hosts whose agents this one has started.
    logins: BTreeMap<u32, Login>,
    /// How many agents will fetch each job's next release.
    fetchers: BTreeMap<u32, u32>,
    /// One at a time. An agent that comes too late asks the head.
    relay: Option<Relay>,
}

pub fn serve() -> Result<u8, Failure> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let summons = from_hex(line.trim_end()).and_then(|bytes| Summons::decode(&bytes));
    let summons = summons.ok_or_else(|| Failure::new("this agent was not started by an mpiexec of its own version"))?;
    // Before any thread starts, so that none of them takes a signal.
    let signals = Signals::catch(&[libc::SIGCHLD, libc::SIGPIPE])?;
    let timeout = Duration::from_secs(summons.timeout_seconds);
    let connection = call_any(&summons.addresses, summons.key, own_number(&summons)?, timeout / 2)
        .map_err(|why| Failure::new(format!("the agent cannot call back to mpiexec ({why})")))?;
    let mut server = Server {
        link: Link::new(connection, timeout.mul_f64(LEASE_SHARE))?,
        agent: Agent::new(summons.key),
        summons: Summons { hosts: Vec::new(), ..summons },
        signals,
        events: Vec::new(),
        send_by: None,
        logins: BTreeMap::new(),
        fetchers: BTreeMap::new(),
        relay: None,
    };
    let loss = loop {
        if let Err(loss) = server.turn() {
            break loss;
        }
    };
    server.agent.kill_all();
    // Their agents answer to the head alone.
    server.logins.into_values().for_each(Login::release);
    Ok(if loss == Loss::Closed { 0 } else { status::FAILURE })
}

/// All agents of a job step get one summons.
fn own_number(summons: &Summons) -> Result<u32, Failure> {
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    let find = |is_ours: &dyn Fn(&str) -> bool| summons.hosts.iter().find(|(name, _)| is_ours(name));
    let own = find(&|name| summons.hosts.len() == 1 || name.eq_ignore_ascii_case(&node))
        .or_else(|| find(&|name| hosts::short_name(name) == hosts::short_name(&node)));
    own.map(|host| host.1)
        .ok_or_else(|| Failure::new(format!("SLURMD_NODENAME is \"{node}\", which is not a host of the job")))
}

fn can_wait(event: &Event) -> bool {
    match event {
        Event::Located { .. } => true,
        Event::Output { bytes, .. } => bytes.is_empty(),
        Event::Ended { exit, phase, .. } => *exit == Exit::Status { status: 0 } && *phase != Phase::Joined,
        Event::Line { line, .. } => matches!(Line(line.clone()).carried(), Some(Request::Stalled { .. })),
        _ => false,
    }
}

impl Server {
    fn turn(&mut self) -> Result<(), Loss> {
        self.report();
        self.link.beat(&vec![Event::Heartbeat])?;
        let mut set = PollSet::default();
        set.read(&self.signals, Token::Signals);
        self.logins.iter().for_each(|(&host, login)| login.register(&mut set, Token::Login(host)));
        self.relay.take_if(|relay| !relay.register(&mut set, || Token::Writable));
        let beat = self.link.register(&mut set, Token::Head);
        let deadline = self.agent.register(&mut set).into_iter().chain(self.send_by).fold(beat, Instant::min);
        for token in set.wait(Some(deadline.saturating_duration_since(Instant::now()))) {
            match token {
                Token::Head => self.link.receive()?.into_iter().for_each(|order| self.obey(order)),
                Token::Signals => self.reap(),
                Token::Agent(token) => self.agent.handle(token),
                Token::Login(host) => self.logins.get_mut(&host).into_iter().for_each(Login::listen),
                Token::Door(token) => self.relay.iter_mut().for_each(|relay| relay.handle(token)),
                Token::Writable => {}
            }
        }
        Ok(())
    }

    fn report(&mut self) {
        let (news, now) = (self.agent.take_events(), Instant::now());
        let is_urgent = !news.iter().all(can_wait) || !self.agent.has_running_ranks();
        self.events.extend(news);
        if !self.events.is_empty() && (is_urgent || *self.send_by.get_or_insert(now + LONGEST_DELAY) <= now) {
            self.link.send(&std::mem::take(&mut self.events));
            self.send_by = None;
        }
    }

    fn tell(&mut self, event: Event) {
        self.link.send(&vec![event]);
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Start { mut launch } => {
                // Keeps those variables of this host's login that the head's environment does not have.
                launch.environment.splice(..0, std::env::vars_os());
                self.agent.obey(Order::Start { launch });
            }
            Order::Login { host, command } => self.log_in(host, &command),
            Order::Logout { host } => _ = self.logins.remove(&host),
            Order::Relay { job, agents } => _ = self.fetchers.insert(job, agents),
            Order::Fetch { job, addresses } => match relay::fetch(job, &addresses, &self.summons) {
                Some(release) => self.obey(release),
                None => self.tell(Event::CannotFetch { job }),
            },
            Order::Release { job, .. } => {
                let Some(agents) = self.fetchers.remove(&job) else { return self.agent.obey(order) };
                self.relay = None;
                self.relay = Relay::open(job, agents, &order, &self.summons);
                let addresses = self.relay.as_ref().map(|relay| relay.door.addresses.clone()).unwrap_or_default();
                self.tell(Event::Relaying { job, addresses });
                self.agent.obey(order);
            }
            _ => self.agent.obey(order),
        }
    }

    fn log_in(&mut self, host: u32, command: &[OsString]) {
        match Login::start(command, &Summons { hosts: vec![(String::new(), host)], ..self.summons.clone() }, true) {
            Ok(login) => _ = self.logins.insert(host, login),
            Err(_) => self.tell(Event::LoginEnded { host }),
        }
    }

    fn reap(&mut self) {
        self.signals.take();
        while let Some((pid, status)) = spawn::reap() {
            self.agent.child_ended(pid, status.into());
            let ended: Vec<_> = self.logins.extract_if(.., |_, login| login.disown(pid)).collect();
            ended.into_iter().for_each(|(host, _)| self.tell(Event::LoginEnded { host }));
        }
    }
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
