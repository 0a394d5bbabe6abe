//! A group of members and everything that may happen to them next.
//!
//! Messages keep their order between two members and no other. News of a death reaches each survivor on its own, at
//! any time, and so races with what the dead member sent: that covers a death between two sends.

use crate::ft::Seat;
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

pub type Verdict = Result<(), String>;
pub type Outbox<M> = Vec<(Seat, M)>;

/// A process, as the simulator sees it.
pub trait Member: Clone + Hash {
    type Message: Clone + Hash;
    /// How many calls the program makes.
    fn calls(&self) -> usize;
    fn call(&mut self, outbox: &mut Outbox<Self::Message>);
    fn receive(&mut self, from: Seat, message: Self::Message, outbox: &mut Outbox<Self::Message>);
    fn bury(&mut self, seat: Seat, outbox: &mut Outbox<Self::Message>);
    /// Judges a run in which nothing more can happen. The dead are `None`.
    fn judge(members: &[Option<&Self>]) -> Verdict;
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Event {
    Call(Seat),
    Arrival { from: Seat, to: Seat },
    News { of: Seat, to: Seat },
}

#[derive(Clone)]
pub struct World<M: Member> {
    members: Vec<Option<Rc<M>>>,
    links: BTreeMap<(Seat, Seat), VecDeque<M::Message>>,
    pending: Vec<Event>,
    pub sent: usize,
}

impl<M: Member> World<M> {
    pub fn new(size: u32, member: impl Fn(Seat) -> M) -> Self {
        let seats = (0..size).map(Seat);
        let members: Vec<M> = seats.clone().map(member).collect();
        let pending = seats.zip(&members).flat_map(|(seat, member)| vec![Event::Call(seat); member.calls()]).collect();
        Self { members: members.into_iter().map(Rc::new).map(Some).collect(), links: BTreeMap::new(), pending, sent: 0 }
    }

    pub fn survivors(&self) -> impl Iterator<Item = Seat> + '_ {
        (0..).map(Seat).zip(&self.members).filter_map(|(seat, member)| member.as_ref().and(Some(seat)))
    }

    pub fn kill(&mut self, victim: Seat) {
        if self.members[victim.0 as usize].take().is_some() {
            self.links.retain(|&(_, to), _| to != victim);
            self.pending.retain(|event| event.target() != victim);
            let news: Vec<_> = self.survivors().map(|to| Event::News { of: victim, to }).collect();
            self.pending.extend(news);
        }
    }

    /// Lets a random event happen, if there is one. Events at a `slow` member are mostly put off.
    pub fn step(&mut self, random: &mut fastrand::Rng, slow: impl Fn(Seat) -> bool) -> bool {
        if self.pending.is_empty() {
            return false;
        }
        let mut index = random.usize(..self.pending.len());
        for _ in 0..8 {
            if slow(self.pending[index].target()) {
                index = random.usize(..self.pending.len());
            }
        }
        let event = self.pending.swap_remove(index);
        self.happen(event);
        true
    }

    /// Runs to the end with every message taking one unit of time, and returns the time taken.
    pub fn run_in_lockstep(&mut self) -> u32 {
        let mut time = 0;
        loop {
            std::mem::take(&mut self.pending).into_iter().for_each(|event| self.happen(event));
            if self.pending.is_empty() {
                return time;
            }
            time += 1;
        }
    }

    pub fn judge(&self) -> Verdict {
        M::judge(&self.members.iter().map(Option::as_deref).collect::<Vec<_>>())
    }

    /// Judges every order of events, with up to `deaths` deaths at every point. Returns the number of states.
    pub fn explore(self, deaths: usize) -> Result<usize, String> {
        let least_survivors = self.members.len().saturating_sub(deaths).max(1);
        let mut seen = FxHashSet::default();
        let mut frontier = vec![self];
        while let Some(world) = frontier.pop() {
            if world.pending.is_empty() {
                world.judge()?;
            }
            let mut branch = |change: &dyn Fn(&mut Self)| {
                let mut next = world.clone();
                change(&mut next);
                next.pending.sort_unstable();
                if seen.insert(next.fingerprint()) {
                    frontier.push(next);
                }
            };
            for index in 0..world.pending.len() {
                branch(&|next| {
                    let event = next.pending.swap_remove(index);
                    next.happen(event);
                });
            }
            if world.survivors().count() > least_survivors {
                world.survivors().for_each(|victim| branch(&|next| next.kill(victim)));
            }
        }
        Ok(seen.len())
    }

    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.members, &self.links, &self.pending).hash(&mut hasher);
        hasher.finish()
    }

    fn happen(&mut self, event: Event) {
        let actor = event.target();
        let member = Rc::make_mut(self.members[actor.0 as usize].as_mut().expect("the dead have no events"));
        let mut outbox = Vec::new();
        match event {
            Event::Call(_) => member.call(&mut outbox),
            Event::News { of, .. } => member.bury(of, &mut outbox),
            Event::Arrival { from, to } => {
                let link = self.links.get_mut(&(from, to)).expect("an arrival has a link");
                member.receive(from, link.pop_front().expect("a link is never empty"), &mut outbox);
                if link.is_empty() {
                    self.links.remove(&(from, to));
                }
            }
        }
        self.sent += outbox.len();
        for (to, message) in outbox.into_iter().filter(|(to, _)| self.members[to.0 as usize].is_some()) {
            self.links.entry((actor, to)).or_default().push_back(message);
            self.pending.push(Event::Arrival { from: actor, to });
        }
    }
}

impl Event {
    fn target(self) -> Seat {
        match self {
            Self::Call(to) | Self::Arrival { to, .. } | Self::News { to, .. } => to,
        }
    }
}
