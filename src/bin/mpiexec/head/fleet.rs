//! The head's agents, as one thing that takes orders and yields news.

use crate::agent::{self, Agent, OUTPUT_WINDOW};
use crate::messages::{Event, Exit, Order};
use crate::remote::{Door, DoorToken, Link, Login, Loss, Shell, Summons};
use crate::{Failure, hosts};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tutti::os::poll::PollSet;
use tutti::os::{process, spawn};

/// The share of the host timeout after which a silent host is lost. Its agent has killed its ranks by then.
const LEASE_SHARE: f64 = 0.8;
/// How long an ssh or srun gets to end by itself, once its agent has been dismissed.
const LOGOUT: Duration = Duration::from_secs(1);

/// An index into the fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostId(usize);

pub const THIS_HOST: HostId = HostId(0);

#[derive(Clone, Copy)]
pub enum FleetToken {
    Agent(agent::Token),
    Door(DoorToken),
    Link(HostId),
    Login(HostId),
}

pub enum News {
    Event(Event),
    /// Nothing runs there any more.
    Lost(Failure),
}

enum Contact {
    Local,
    /// Named, but not needed yet.
    Unused,
    Expected {
        orders: Vec<Order>,
        deadline: Instant,
    },
    Connected(Link),
    /// Its agent has finished, and its login has until then to end.
    Dismissed(Instant),
    Gone,
}

struct Host {
    name: String,
    contact: Contact,
    login: Option<Login>,
    /// Output that it has sent since its last credit.
    uncredited: u64,
}

/// How to reach other hosts.
pub struct Access {
    pub shell: Rc<Shell>,
    pub command: Option<String>,
    pub arguments: Vec<String>,
    pub timeout: Duration,
}

pub struct Fleet {
    pub local: Agent,
    key: [u8; 32],
    access: Access,
    hosts: Vec<Host>,
    /// By every name that has been asked for, in lower case.
    named: BTreeMap<String, HostId>,
    /// The other hosts, by the first part of their names.
    namesakes: BTreeMap<String, Vec<HostId>>,
    door: Option<Door>,
    news: Vec<(HostId, News)>,
}

impl Fleet {
    pub fn new(key: [u8; 32], access: Access) -> Self {
        let this = Host { name: process::host_name(), contact: Contact::Local, login: None, uncredited: 0 };
        Self {
            local: Agent::new(key),
            key,
            access,
            hosts: vec![this],
            named: BTreeMap::new(),
            namesakes: BTreeMap::new(),
            door: None,
            news: Vec::new(),
        }
    }

    /// Finds a host by name, or adds it. It is contacted when it first gets a job.
    pub fn host(&mut self, name: &str) -> HostId {
        *self.named.entry(name.to_ascii_lowercase()).or_insert_with(|| {
            if hosts::is_local(name, &self.hosts[THIS_HOST.0].name) {
                return THIS_HOST;
            }
            let namesakes = self.namesakes.entry(hosts::short_name(name)).or_default();
            for &id in namesakes.iter() {
                if let Some(both) = hosts::unite(&self.hosts[id.0].name, name) {
                    self.hosts[id.0].name = both;
                    return id;
                }
            }
            let id = HostId(self.hosts.len());
            namesakes.push(id);
            self.hosts.push(Host { name: name.to_owned(), contact: Contact::Unused, login: None, uncredited: 0 });
            id
        })
    }

    /// The hosts that have been named, and this one.
    pub fn size(&self) -> usize {
        self.hosts.len()
    }

    pub fn name(&self, host: HostId) -> &str {
        &self.hosts[host.0].name
    }

    pub fn is_gone(&self, host: HostId) -> bool {
        matches!(self.hosts[host.0].contact, Contact::Gone)
    }

    /// Whether every agent has finished or is lost.
    pub fn is_idle(&self) -> bool {
        self.hosts.iter().all(|host| matches!(host.contact, Contact::Unused | Contact::Gone))
    }

    fn ids(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..self.hosts.len()).map(HostId)
    }

    pub fn send(&mut self, id: HostId, order: Order) {
        match &mut self.hosts[id.0].contact {
            Contact::Local => self.local.obey(order),
            Contact::Connected(link) => link.send(&order),
            Contact::Expected { .. } if matches!(order, Order::Finish { .. }) => self.lose(id, "the job ended first"),
            Contact::Expected { orders, .. } => orders.push(order),
            Contact::Unused | Contact::Gone if matches!(order, Order::Start { .. }) => match self.summon(id) {
                Ok(()) => self.send(id, order),
                Err(failure) => self.lose(id, &failure.why),
            },
            _ => {}
        }
    }

    pub fn broadcast(&mut self, order: &Order) {
        self.ids().for_each(|id| self.send(id, order.clone()));
    }

    fn summon(&mut self, id: HostId) -> Result<(), Failure> {
        self.log_in(id, &self.access.shell.clone())?;
        self.hosts[id.0].contact =
            Contact::Expected { orders: Vec::new(), deadline: Instant::now() + self.access.timeout };
        Ok(())
    }

    fn log_in(&mut self, id: HostId, shell: &Shell) -> Result<(), Failure> {
        let door = match &mut self.door {
            Some(door) => door,
            closed => closed.insert(Door::open(self.key)?),
        };
        let Access { command, arguments, timeout, .. } = &self.access;
        let summons = Summons {
            key: self.key,
            host: id.0 as u32,
            addresses: door.addresses()?,
            timeout_seconds: timeout.as_secs(),
        };
        let host = &mut self.hosts[id.0];
        host.login = Some(Login::start(shell, command.as_deref(), arguments, &host.name, &summons)?);
        Ok(())
    }

    /// Gives up on the hosts that have not called yet, or with `all` on every other host.
    pub fn abandon(&mut self, all: bool) {
        for id in self.ids() {
            match self.hosts[id.0].contact {
                Contact::Expected { .. } => self.lose(id, "the job ended first"),
                Contact::Connected(_) if all => self.lose(id, "it did not end its ranks in time"),
                _ => {}
            }
        }
    }

    fn lose(&mut self, id: HostId, why: &str) {
        let host = &mut self.hosts[id.0];
        let said = host.login.take().map(|mut login| login.last_words()).unwrap_or_default();
        let what = match std::mem::replace(&mut host.contact, Contact::Gone) {
            Contact::Connected(_) => "lost",
            _ => "cannot reach",
        };
        self.news.push((id, News::Lost(Failure::new(format!("{what} host {}: {why}{said}", host.name)))));
    }

    fn lose_link(&mut self, id: HostId, loss: Loss) {
        let why = match loss {
            Loss::Closed => "its agent has ended",
            Loss::Garbled => "its agent sent a malformed message",
            Loss::Silent => "it has gone silent",
        };
        self.lose(id, why);
    }

    /// Lets the hosts send as much output again as they have sent.
    pub fn give_credit(&mut self) {
        for id in self.ids() {
            if self.hosts[id.0].uncredited >= OUTPUT_WINDOW / 4 {
                let bytes = std::mem::take(&mut self.hosts[id.0].uncredited);
                self.send(id, Order::Credit { bytes });
            }
        }
    }

    /// Adds what the fleet waits for, and returns when it next needs [`Fleet::take_news`] regardless.
    pub fn register<T: Copy + From<FleetToken> + From<agent::Token> + From<DoorToken>>(
        &mut self, set: &mut PollSet<T>,
    ) -> Option<Instant> {
        self.door.iter().for_each(|door| door.register(set));
        let local = self.local.register(set);
        let deadlines = self.ids().zip(&mut self.hosts).filter_map(|(id, host)| {
            host.login.iter().for_each(|login| login.register(set, FleetToken::Login(id).into()));
            match &mut host.contact {
                Contact::Connected(link) => Some(link.register(set, FleetToken::Link(id).into())),
                Contact::Expected { deadline, .. } | Contact::Dismissed(deadline) => Some(*deadline),
                _ => None,
            }
        });
        deadlines.chain(local).min()
    }

    pub fn handle(&mut self, token: FleetToken) {
        match token {
            FleetToken::Agent(token) => self.local.handle(token),
            FleetToken::Door(token) => self.answer_door(token),
            FleetToken::Login(id) => self.hosts[id.0].login.iter_mut().for_each(Login::listen),
            FleetToken::Link(id) => {
                let Contact::Connected(link) = &mut self.hosts[id.0].contact else { return };
                match link.receive() {
                    Ok(events) => self.record(id, events),
                    Err(loss) => self.lose_link(id, loss),
                }
            }
        }
    }

    fn answer_door(&mut self, token: DoorToken) {
        let is_expected = |index| matches!(self.hosts.get(index), Some(Host { contact: Contact::Expected { .. }, .. }));
        let Some((index, connection)) = self.door.as_mut().and_then(|door| door.handle(token, is_expected)) else {
            return;
        };
        match Link::new(connection, self.access.timeout.mul_f64(LEASE_SHARE)) {
            Ok(mut link) => {
                if let Contact::Expected { orders, .. } = &self.hosts[index].contact {
                    orders.iter().for_each(|order| link.send(order));
                }
                self.hosts[index].contact = Contact::Connected(link);
            }
            Err(cause) => self.lose(HostId(index), &cause.to_string()),
        }
        // Many hosts take longer than few, so the others' time counts from the latest arrival.
        for host in &mut self.hosts {
            if let Contact::Expected { deadline, .. } = &mut host.contact {
                *deadline = Instant::now() + self.access.timeout;
            }
        }
    }

    fn record(&mut self, id: HostId, events: Vec<Event>) {
        let host = &mut self.hosts[id.0];
        for event in events {
            match &event {
                Event::Output { bytes, .. } => host.uncredited += bytes.len() as u64,
                Event::Finished => host.contact = Contact::Dismissed(Instant::now() + LOGOUT),
                _ => {}
            }
            self.news.push((id, News::Event(event)));
        }
    }

    pub fn reap(&mut self) {
        while let Some((pid, status)) = spawn::reap() {
            self.local.child_ended(pid, status.into());
            for id in self.ids() {
                let host = &mut self.hosts[id.0];
                let Some(login) = &mut host.login else { continue };
                // Once the agent has called, only its connection says whether it lives.
                if login.disown(pid) && matches!(host.contact, Contact::Expected { .. }) {
                    let why = format!("{} {}", login.program, Exit::from(status));
                    if !login.is_rsh || self.log_in(id, &Shell::Ssh).is_err() {
                        self.lose(id, &why);
                    }
                }
            }
        }
    }

    /// Does what is due, and returns what has happened.
    pub fn take_news(&mut self) -> Vec<(HostId, News)> {
        let events = self.local.take_events();
        self.record(THIS_HOST, events);
        self.ids().for_each(|id| self.check_contact(id));
        if !self.hosts.iter().any(|host| matches!(host.contact, Contact::Expected { .. })) {
            self.door = None;
        }
        std::mem::take(&mut self.news)
    }

    fn check_contact(&mut self, id: HostId) {
        let host = &mut self.hosts[id.0];
        match &mut host.contact {
            Contact::Connected(link) => link.beat(&Order::Heartbeat).unwrap_or_else(|loss| self.lose_link(id, loss)),
            Contact::Expected { deadline, .. } if *deadline <= Instant::now() => {
                self.lose(
                    id,
                    &format!("no agent called within {} s (TUTTI_HOST_TIMEOUT)", self.access.timeout.as_secs()),
                );
            }
            Contact::Dismissed(deadline)
                if *deadline <= Instant::now() || !host.login.as_ref().is_some_and(Login::is_running) =>
            {
                (host.contact, host.login) = (Contact::Gone, None);
            }
            _ => {}
        }
    }
}
