//! The head's agents, as one thing that takes orders and yields news.
//!
//! Each agent has its own connection to the head, so that the loss of a host takes no other with it. A turn of the
//! event loop touches only those that have something to say or to hear.

mod logins;

use crate::agent::{self, Agent, OUTPUT_WINDOW};
use crate::messages::{Event, Order};
use crate::remote::{Door, DoorToken, Gate, Link, Loss, Shell};
use crate::{Failure, hosts};
use logins::{Session, Starter};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};
use tutti::os::poll::{PollSet, Readers};
use tutti::os::process;
use tutti::runtime::frames::{Connection, framed};
use tutti::runtime::wire::Wire;

/// The share of the host timeout after which a silent host is lost. Its agent has killed its ranks by then.
const LEASE_SHARE: f64 = 0.8;

/// An index into the fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostId(usize);

pub const THIS_HOST: HostId = HostId(0);

#[derive(Clone, Copy)]
pub enum FleetToken {
    Agent(agent::Token),
    Door(DoorToken),
    Readable,
    Writable,
    Session(usize),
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
    /// With the frames of its orders so far.
    Expected(Vec<Rc<[u8]>>),
    Connected(Link),
    Gone,
}

struct Host {
    name: String,
    contact: Contact,
    starter: Option<Starter>,
    /// Output that it has sent since its last credit.
    uncredited: u64,
}

impl Host {
    fn new(name: String, contact: Contact) -> Self {
        Self { name, contact, starter: None, uncredited: 0 }
    }
}

/// How to reach other hosts.
pub struct Access {
    pub shell: Shell,
    pub command: Option<String>,
    pub arguments: Vec<String>,
    pub timeout: Duration,
    pub gate: Gate,
    /// How many others one process starts, or passes a release to.
    pub fan_out: usize,
}

/// What has crossed the connections, without the heartbeats.
#[derive(Default)]
struct Tally {
    received: u64,
    sent: u64,
    bytes_sent: u64,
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
    /// The hosts that have an agent, or are to get one.
    active: usize,
    /// Open while an agent is expected, which it must be by the deadline.
    door: Option<(Door, Instant)>,
    sessions: slab::Slab<Session>,
    readers: Readers,
    unflushed: BTreeSet<HostId>,
    owed_credit: BTreeSet<HostId>,
    next_beat: Option<Instant>,
    tally: Tally,
    news: Vec<(HostId, News)>,
}

impl Fleet {
    pub fn new(key: [u8; 32], access: Access) -> Self {
        Self {
            local: Agent::new(key),
            key,
            access,
            hosts: vec![Host::new(process::host_name(), Contact::Local)],
            named: BTreeMap::new(),
            namesakes: BTreeMap::new(),
            active: 1,
            door: None,
            sessions: slab::Slab::new(),
            readers: Readers::default(),
            unflushed: BTreeSet::new(),
            owed_credit: BTreeSet::new(),
            next_beat: None,
            tally: Tally::default(),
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
            self.hosts.push(Host::new(name.to_owned(), Contact::Unused));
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

    /// Whether its agent is in this process.
    pub fn is_local(&self, host: HostId) -> bool {
        matches!(self.hosts[host.0].contact, Contact::Local)
    }

    fn is_expected(&self, host: HostId) -> bool {
        matches!(self.hosts.get(host.0), Some(Host { contact: Contact::Expected(_), .. }))
    }

    /// Whether every agent has finished or is lost.
    pub fn is_idle(&self) -> bool {
        self.active == 0 && self.sessions.is_empty()
    }

    fn ids(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..self.hosts.len()).map(HostId)
    }

    /// Keeps the counts of hosts right.
    fn set_contact(&mut self, id: HostId, contact: Contact) {
        let is_active = |contact: &Contact| usize::from(!matches!(contact, Contact::Unused | Contact::Gone));
        let is_expected = |contact: &Contact| usize::from(matches!(contact, Contact::Expected(_)));
        let former = std::mem::replace(&mut self.hosts[id.0].contact, contact);
        let now = &self.hosts[id.0].contact;
        self.active = self.active + is_active(now) - is_active(&former);
        if let Some((door, _)) = &mut self.door {
            door.expected = door.expected + is_expected(now) - is_expected(&former);
        }
    }

    /// Splits `hosts` into those that the head serves itself, and those that each other one serves.
    pub fn tree(&self, hosts: &[HostId], is_flat: bool) -> (Vec<HostId>, BTreeMap<HostId, Vec<HostId>>) {
        let (mut direct, others): (Vec<_>, Vec<_>) = hosts.iter().partition(|&&host| self.is_local(host));
        let mut generations = others.chunks(if is_flat { usize::MAX } else { self.access.fan_out });
        direct.extend(generations.next().unwrap_or_default());
        (direct, others.iter().copied().zip(generations.map(<[_]>::to_vec)).collect())
    }

    pub fn send(&mut self, id: HostId, order: Order) {
        match &mut self.hosts[id.0].contact {
            Contact::Local => self.local.obey(order),
            _ => self.multicast([id], &order),
        }
    }

    pub fn broadcast(&mut self, order: &Order) {
        if matches!(order, Order::Finish { .. }) {
            self.abandon(false);
        }
        self.multicast(self.ids(), order);
    }

    pub fn multicast(&mut self, ids: impl IntoIterator<Item = HostId>, order: &Order) {
        let frame = std::cell::LazyCell::new(|| Rc::<[u8]>::from(framed(&order.encode())));
        for id in ids {
            match &mut self.hosts[id.0].contact {
                Contact::Connected(link) => {
                    link.share(&frame);
                    self.unflushed.insert(id);
                }
                Contact::Expected(frames) => frames.push(frame.clone()),
                Contact::Local => {
                    self.local.obey(order.clone());
                    continue;
                }
                Contact::Unused | Contact::Gone => continue,
            }
            self.tally.sent += 1;
            self.tally.bytes_sent += frame.len() as u64;
        }
    }

    /// Gives up on the hosts that have not called yet, or with `all` on every other host.
    pub fn abandon(&mut self, all: bool) {
        self.door = None;
        for id in self.ids() {
            match self.hosts[id.0].contact {
                Contact::Expected(_) => self.lose(id, "the job ended first"),
                Contact::Connected(_) if all => self.lose(id, "it did not end its ranks in time"),
                _ => {}
            }
        }
    }

    fn lose(&mut self, id: HostId, why: &str) {
        let what = if matches!(self.hosts[id.0].contact, Contact::Connected(_)) { "lost" } else { "cannot reach" };
        let said = self.log_out(id, false);
        let failure = Failure::new(format!("{what} host {}: {why}{said}", self.name(id)));
        self.set_contact(id, Contact::Gone);
        self.news.push((id, News::Lost(failure)));
        self.adopt_orphans_of(id);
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
        for id in std::mem::take(&mut self.owed_credit) {
            let bytes = std::mem::take(&mut self.hosts[id.0].uncredited);
            self.send(id, Order::Credit { bytes });
        }
    }

    /// Adds what the fleet waits for, and returns when it next needs [`Fleet::take_news`] regardless.
    pub fn register<T: Copy + From<FleetToken> + From<agent::Token> + From<DoorToken>>(
        &mut self, set: &mut PollSet<T>,
    ) -> Option<Instant> {
        self.door.iter().for_each(|(door, _)| door.register(set));
        self.readers.register(set, FleetToken::Readable.into());
        self.unflushed.retain(|id| {
            let Contact::Connected(link) = &mut self.hosts[id.0].contact else { return false };
            (!link.flush()).then(|| set.write(link.socket(), FleetToken::Writable.into())).is_some()
        });
        let sessions = self.sessions.iter().filter_map(|(key, it)| it.register(set, FleetToken::Session(key).into()));
        let deadlines = [sessions.min(), self.local.register(set), self.next_beat, self.door.as_ref().map(|it| it.1)];
        deadlines.into_iter().flatten().min()
    }

    pub fn handle(&mut self, token: FleetToken) {
        match token {
            FleetToken::Agent(token) => self.local.handle(token),
            FleetToken::Door(token) => self.answer_door(token),
            FleetToken::Session(key) => self.sessions.get_mut(key).into_iter().for_each(Session::listen),
            FleetToken::Readable => self.readers.ready().into_iter().for_each(|index| self.receive(HostId(index))),
            FleetToken::Writable => {}
        }
    }

    fn receive(&mut self, id: HostId) {
        let Contact::Connected(link) = &mut self.hosts[id.0].contact else { return };
        match link.receive::<Vec<Event>>() {
            Ok(frames) => {
                self.tally.received += frames.iter().filter(|&events| *events != [Event::Heartbeat]).count() as u64;
                frames.into_iter().for_each(|events| self.record(id, events));
            }
            Err(loss) => self.lose_link(id, loss),
        }
    }

    fn answer_door(&mut self, token: DoorToken) {
        let is_expected = |index| matches!(self.hosts.get(index), Some(Host { contact: Contact::Expected(_), .. }));
        let Some((door, deadline)) = &mut self.door else { return };
        let Some((index, connection)) = door.handle(token, is_expected) else { return };
        // Many hosts take longer than few, so the others' time counts from the latest arrival.
        *deadline = Instant::now() + self.access.timeout;
        if let Err(cause) = self.connect(HostId(index), connection) {
            self.lose(HostId(index), &cause.to_string());
        }
    }

    fn connect(&mut self, id: HostId, connection: Connection) -> std::io::Result<()> {
        let mut link = Link::new(connection, self.access.timeout.mul_f64(LEASE_SHARE))?;
        self.readers.add(link.socket(), id.0)?;
        if let Contact::Expected(frames) = &self.hosts[id.0].contact {
            frames.iter().for_each(|frame| link.share(frame));
        }
        self.set_contact(id, Contact::Connected(link));
        self.unflushed.insert(id);
        self.next_beat.get_or_insert_with(Instant::now);
        Ok(())
    }

    fn record(&mut self, id: HostId, events: Vec<Event>) {
        for event in events {
            match &event {
                Event::Output { bytes, .. } => {
                    let uncredited = &mut self.hosts[id.0].uncredited;
                    *uncredited += bytes.len() as u64;
                    self.owed_credit.extend((*uncredited >= OUTPUT_WINDOW / 4).then_some(id));
                }
                &Event::LoginEnded { host } => self.take_over_login(HostId(host as usize), id),
                Event::Finished => {
                    self.log_out(id, true);
                    self.set_contact(id, Contact::Gone);
                }
                _ => {}
            }
            self.news.push((id, News::Event(event)));
        }
    }

    /// Does what is due, and returns what has happened.
    pub fn take_news(&mut self) -> Vec<(HostId, News)> {
        let (events, now) = (self.local.take_events(), Instant::now());
        self.record(THIS_HOST, events);
        if self.next_beat.is_some_and(|due| due <= now) {
            self.beat();
        }
        self.check_logins(now);
        std::mem::take(&mut self.news)
    }

    fn beat(&mut self) {
        for id in self.ids() {
            if let Contact::Connected(link) = &mut self.hosts[id.0].contact {
                self.unflushed.insert(id);
                link.beat(&Order::Heartbeat).unwrap_or_else(|loss| self.lose_link(id, loss));
            }
        }
        self.next_beat = Some(Instant::now() + Link::pause_between_beats(self.access.timeout.mul_f64(LEASE_SHARE)));
    }

    /// What this process has needed so far.
    pub fn costs(&self) -> String {
        let Tally { received, sent, bytes_sent } = self.tally;
        let descriptors = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let memory = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default().trim();
        format!(
            "{} agents; {received} messages received, {sent} sent, of {bytes_sent} bytes; {descriptors} descriptors; \
             at most {memory} of memory",
            self.active
        )
    }
}
