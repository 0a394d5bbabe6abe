//! Passes the release of a fence from agent to agent.

use super::call::call_any;
use super::link::LARGEST_FRAME;
use super::{Door, DoorToken, Link, Summons};
use crate::messages::Order;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tutti::os::poll::PollSet;
use tutti::runtime::frames::framed;
use tutti::runtime::wire::Wire;

/// How long an agent bears with a silent one, before it asks the head.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long the door stays open for those that have not come.
const OPEN_FOR: Duration = Duration::from_secs(20);

pub struct Relay {
    job: u32,
    pub door: Door,
    release: Rc<[u8]>,
    /// The connections that are still being written to. An agent that calls two addresses may be admitted twice.
    links: Vec<Link>,
    closes_at: Instant,
}

impl Relay {
    pub fn open(job: u32, agents: u32, release: &Order, summons: &Summons) -> Option<Self> {
        let mut door = Door::open(summons.key, &summons.gate).ok()?;
        door.expected = agents as usize;
        let (release, closes_at) = (framed(&release.encode()).into(), Instant::now() + OPEN_FOR);
        Some(Self { job, door, release, links: Vec::new(), closes_at })
    }

    /// False once it has nothing more to do.
    pub fn register<T: From<DoorToken>>(&mut self, set: &mut PollSet<T>, writable: impl Fn() -> T) -> bool {
        self.links.retain_mut(|link| !link.flush());
        self.links.iter().for_each(|link| set.write(link.socket(), writable()));
        let is_open = Instant::now() < self.closes_at;
        if is_open {
            self.door.register(set);
        }
        is_open || !self.links.is_empty()
    }

    pub fn handle(&mut self, token: DoorToken) {
        let visit = self.door.handle(token, |job| job == self.job as usize);
        if let Some(mut link) = visit.and_then(|(_, connection)| Link::new(connection, PATIENCE).ok()) {
            link.share(&self.release);
            self.links.push(link);
        }
    }
}

/// Waits for it. The ranks of this host have nothing else to do meanwhile.
pub fn fetch(job: u32, addresses: &[String], summons: &Summons) -> Option<Order> {
    let frame = call_any(addresses, summons.key, job, PATIENCE).ok()?.try_receive(LARGEST_FRAME).ok()??;
    Order::decode(&frame).filter(|order| matches!(order, Order::Release { job: theirs, .. } if *theirs == job))
}
