//! An in-memory network. A send completes only when it is received, and is read only then, so an algorithm that
//! relies on buffering deadlocks and one that reuses a buffer too early gives wrong results. Ranks run in a seeded
//! random order. Slots are real shared memory, and what is read there is counted.

use super::machine::{BOUNDARIES, Machine};
use crate::coll::calls::Barrier;
use crate::coll::hierarchy::Hierarchy;
use crate::coll::selection::{Kind, Selection};
use crate::coll::slots::{self, Geometry, Need, OnSlots, Position, Region, SlotCall, Waiting};
use crate::coll::step::{Call, Form, Levels, Network, Part, Perform, Spread, Step};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::os::copy::LINE;
use crate::os::lock;
use crate::os::memory::{self, Mapping};
use crate::pml::Tag;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub messages: usize,
    /// The longest chain of messages in which each was sent after the one before had arrived.
    pub rounds: usize,
    pub between_hosts: usize,
    /// The most transfers that any rank had under way at once.
    pub in_flight: usize,
    /// The most ranks of other hosts that any rank exchanged messages with.
    pub connections: usize,
    /// The cache lines that were read from slots across each kind of boundary, as if no two readers shared a cache.
    pub lines: [usize; BOUNDARIES],
}

/// Which of a process's networks a message travels on: the way there from the whole, a digit for each part.
type Lane = u32;

#[derive(Default)]
struct Process {
    round: Cell<usize>,
    in_flight: Cell<usize>,
    runnable: Cell<bool>,
    connected: RefCell<FxHashSet<usize>>,
    has_advanced: Cell<bool>,
    /// The processes that wait for it on the slots.
    waiters: RefCell<Vec<usize>>,
    /// A line that has not changed is read from this process's own cache.
    seen: RefCell<FxHashSet<(usize, u64, u32, bool)>>,
}

/// A transfer's result, and the round in which its data was sent.
type Completion = Rc<Cell<Option<(Result<usize>, usize)>>>;

struct Posted {
    is_send: bool,
    data: Buffer,
    round: usize,
    completion: Completion,
}

struct Wire {
    processes: Vec<Process>,
    unmatched: RefCell<FxHashMap<(Lane, usize, usize), VecDeque<Posted>>>,
    runnable: RefCell<Vec<usize>>,
    cost: Cell<Cost>,
    selection: Selection,
    setup: Setup,
    /// By the first process of the network that has them.
    mappings: RefCell<FxHashMap<usize, Rc<Mapping>>>,
}

impl Wire {
    fn count(&self, change: impl FnOnce(&mut Cost)) {
        let mut cost = self.cost.get();
        change(&mut cost);
        self.cost.set(cost);
    }

    fn wake(&self, process: usize) {
        if !self.processes[process].runnable.replace(true) {
            self.runnable.borrow_mut().push(process);
        }
    }

    fn post(&self, route @ (_, from, to): (Lane, usize, usize), posted: Posted) {
        let mut unmatched = self.unmatched.borrow_mut();
        let queue = unmatched.entry(route).or_default();
        if queue.front().is_none_or(|first| first.is_send == posted.is_send) {
            return queue.push_back(posted);
        }
        let other = queue.pop_front().unwrap();
        if queue.is_empty() {
            unmatched.remove(&route);
        }
        let (send, recv) = if posted.is_send { (posted, other) } else { (other, posted) };
        let bytes = send.data.bytes();
        recv.completion.set(Some((recv.data.copy_from(&send.data).map(|()| bytes), send.round + 1)));
        send.completion.set(Some((Ok(bytes), 0)));
        self.count(|cost| {
            cost.messages += 1;
            cost.rounds = cost.rounds.max(send.round + 1);
        });
        if self.setup.host_of(from) != self.setup.host_of(to) {
            self.count(|cost| cost.between_hosts += 1);
            for (one, other) in [(from, to), (to, from)] {
                let mut connected = self.processes[one].connected.borrow_mut();
                connected.insert(other);
                self.count(|cost| cost.connections = cost.connections.max(connected.len()));
            }
        }
        self.wake(from);
        self.wake(to);
    }
}

pub struct Transfer {
    wire: Rc<Wire>,
    process: usize,
    completion: Completion,
}

impl Future for Transfer {
    type Output = Result<usize>;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        let Some((result, round)) = self.completion.take() else { return Poll::Pending };
        let process = &self.wire.processes[self.process];
        process.round.set(process.round.get().max(round));
        process.in_flight.set(process.in_flight.get() - 1);
        Poll::Ready(result)
    }
}

struct Node {
    wire: Rc<Wire>,
    lane: Lane,
    rank: usize,
    local: Rc<[usize]>,
    remote: Option<Rc<[usize]>>,
    group: OnceCell<Box<Node>>,
    may_attach: bool,
    is_counted: Cell<bool>,
    hierarchy: OnceCell<Hierarchy>,
    levels: OnceCell<Box<Levels<Node>>>,
    region: Cell<Option<Box<Region>>>,
}

impl Node {
    fn new(wire: &Rc<Wire>, lane: Lane, process: usize, local: Rc<[usize]>) -> Self {
        let rank = local.partition_point(|&other| other < process);
        let (remote, group, hierarchy, levels, region) = Default::default();
        let may_attach = wire.setup.slots && local.len() > 1;
        Self {
            wire: wire.clone(),
            lane,
            rank,
            local,
            remote,
            group,
            may_attach,
            is_counted: true.into(),
            hierarchy,
            levels,
            region,
        }
    }

    fn hierarchy(&self) -> &Hierarchy {
        let setup = self.wire.setup;
        self.hierarchy.get_or_init(|| match self.spread() {
            Spread::OneHost => {
                Hierarchy::of_machine(&Vec::from_iter(self.local.iter().map(|&it| setup.machine.place(it))))
            }
            _ => Hierarchy::new(self.size(), [|rank| setup.host_of(self.local[rank])]),
        })
    }

    fn attach(&self) -> Box<Region> {
        let map = || Rc::new(Mapping::new(&memory::create_file().unwrap(), Geometry::bytes_for(self.size())).unwrap());
        let mut geometry = Geometry::new(self.size(), self.wire.setup.crowded);
        geometry.migrates = self.size() == 2;
        let mapping = self.wire.mappings.borrow_mut().entry(self.local[0]).or_insert_with(map).clone();
        Box::new(Region::new(mapping, self.rank, geometry, self.hierarchy()))
    }

    fn count_lines(&self, writer: usize, lines: usize) {
        let places = [self.process(), self.local[writer]].map(|process| self.wire.setup.machine.place(process));
        let crossed = (0..BOUNDARIES).skip_while(|&level| places[0][level] == places[1][level]);
        self.wire
            .count(|cost| crossed.for_each(|level| cost.lines[level] += if self.is_counted.get() { lines } else { 0 }));
    }

    fn process(&self) -> usize {
        self.local[self.rank]
    }

    fn transfer(&self, is_send: bool, peer: usize, data: &Buffer) -> Transfer {
        let (me, peer) = (self.process(), self.remote.as_ref().unwrap_or(&self.local)[peer]);
        let (process, completion) = (&self.wire.processes[me], Completion::default());
        process.in_flight.set(process.in_flight.get() + 1);
        self.wire.count(|cost| cost.in_flight = cost.in_flight.max(process.in_flight.get()));
        let posted = Posted { is_send, data: data.clone(), round: process.round.get(), completion: completion.clone() };
        self.wire.post(if is_send { (self.lane, me, peer) } else { (self.lane, peer, me) }, posted);
        Transfer { wire: self.wire.clone(), process: me, completion }
    }
}

impl Waiting for Node {
    fn poll(&self, region: &mut Region, need: Need, _: &mut Context<'_>) -> Poll<Result<()>> {
        let blocker = need.blocker(region, self).expect("nothing has run meanwhile");
        self.wire.processes[self.local[blocker]].waiters.borrow_mut().push(self.process());
        need.hopeless(region).map_or(Poll::Pending, |error| Poll::Ready(Err(error)))
    }

    fn note_progress(&self) {
        self.wire.processes[self.process()].has_advanced.set(true);
    }

    fn note_read(&self, rank: usize, bytes: usize) {
        self.count_lines(rank, bytes.div_ceil(LINE));
    }

    fn note_position(&self, rank: usize, Position { call, step }: Position, is_post: bool) {
        if self.wire.processes[self.process()].seen.borrow_mut().insert((rank, call, step, is_post)) {
            self.count_lines(rank, 1);
        }
    }
}

impl Network for Node {
    type Transfer = Transfer;

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.local.len()
    }

    fn remote_size(&self) -> Option<usize> {
        self.remote.as_ref().map(|remote| remote.len())
    }

    fn send(&self, to: usize, _: Tag, data: &Buffer) -> Transfer {
        self.transfer(true, to, data)
    }

    fn recv(&self, from: usize, _: Tag, data: &Buffer) -> Transfer {
        self.transfer(false, from, data)
    }

    fn own_group(&self) -> &Self {
        self.group.get_or_init(|| Box::new(Self::new(&self.wire, 3, self.process(), self.local.clone())))
    }

    fn spread(&self) -> Spread {
        let setup = self.wire.setup;
        if setup.hosts == 0 {
            return Spread::Apart;
        }
        match FxHashSet::from_iter(self.local.iter().map(|&process| setup.host_of(process))).len() {
            1 => Spread::OneHost,
            hosts if (2..self.size()).contains(&hosts) => Spread::Clustered(hosts),
            _ => Spread::Apart,
        }
    }

    async fn locate(&self) -> Result<&Hierarchy> {
        Ok(self.hierarchy())
    }

    fn levels(&self) -> &Levels<Self> {
        self.levels.get_or_init(|| {
            Box::new(Levels::new(self.hierarchy(), self.rank, self.spread(), |part, ranks, inner| {
                let lane = 4 * self.lane + if part == Part::Leaders { 1 } else { 2 };
                let mut node =
                    Self::new(&self.wire, lane, self.process(), ranks.iter().map(|&it| self.local[it]).collect());
                node.may_attach &= inner.is_none();
                node.hierarchy = inner.map_or_else(OnceCell::new, OnceCell::from);
                node
            }))
        })
    }

    fn selection(&self) -> &Selection {
        &self.wire.selection
    }

    fn admits(&self, _: &Call<'_>, _: Kind) -> bool {
        self.may_attach && self.remote.is_none() && self.spread() == Spread::OneHost
    }

    async fn on_slots<C: OnSlots>(step: Step<'_, Self>, collective: &C) -> Option<Result<()>> {
        let node = step.network;
        let mut region = node.region.take().unwrap_or_else(|| node.attach());
        let result = match slots::choose(node.selection(), collective, &region) {
            None => None,
            Some(_) if step.has_mismatch() => Some(slots::skip(&mut region)),
            Some(algorithm) => {
                let mut call = SlotCall::begin(&mut region, node, C::KIND);
                let result = collective.on_slots(&mut call, algorithm).await;
                Some(call.end(result))
            }
        };
        node.note_progress();
        node.region.set(Some(region));
        result
    }
}

/// The ranks of a simulated job, and its settings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub ranks: usize,
    /// As `TUTTI_COLL`.
    pub forced: &'static str,
    pub reproducible: bool,
    /// Ranks are dealt in pairs to this many hosts, so that hosts are uneven and not ranges. With none, they share no
    /// memory.
    pub hosts: usize,
    /// Whether the ranks of a host have slots from the start, and whether they share cores.
    pub slots: bool,
    pub crowded: bool,
    pub machine: Machine,
    /// The items of a short block or vector are multiplied by this, if it is not 0.
    pub unit: usize,
    /// How often the call is made again, with no pause between.
    pub repeats: usize,
    /// If not 0, the ranks below this and the rest are the two groups of an intercommunicator.
    pub split: usize,
}

impl Setup {
    pub fn new(ranks: usize, forced: &'static str) -> Self {
        Self { ranks, forced, ..Self::default() }
    }

    pub fn on_slots(ranks: usize, forced: &'static str) -> Self {
        Self { hosts: 1, slots: true, ..Self::new(ranks, forced) }
    }

    fn host_of(self, process: usize) -> usize {
        process.div_ceil(2) % self.hosts.max(1)
    }

    /// Makes one call on every rank, all of which must succeed.
    pub fn run(self, calls: &[impl Perform]) -> Cost {
        let (cost, results) = self.attempt(calls);
        assert!(results.iter().all(Result::is_ok), "{self:?}: {results:?}");
        cost
    }

    /// Makes one call on every rank, all of which must end with nothing left in flight.
    pub fn attempt(self, calls: &[impl Perform]) -> (Cost, Vec<Result<()>>) {
        let _held = lock::acquire();
        let wire = self.wire();
        let mut tasks: Vec<_> = (self.nodes(&wire).into_iter().zip(calls))
            .map(|(node, collective)| {
                Box::pin(async move {
                    let mut result = Ok(());
                    for _ in 0..=self.repeats {
                        let call = Call::new(Tag::default(), Form::Messages);
                        result = result.and(collective.perform(call.on(&node)).await.and_then(|()| call.outcome()));
                    }
                    // Whatever came of it, the slots still work.
                    if self.slots && self.split == 0 && self.hosts == 1 {
                        node.is_counted.set(false);
                        Barrier.perform(Call::new(Tag::default(), Form::Messages).on(&node)).await.unwrap();
                    }
                    result
                })
            })
            .collect();
        let mut results = vec![None; self.ranks];
        let mut random = fastrand::Rng::with_seed(self.ranks as u64);
        (0..self.ranks).for_each(|process| wire.wake(process));
        while let Some(process) = take_any(&wire.runnable, &mut random) {
            wire.processes[process].runnable.set(false);
            if results[process].is_none()
                && let Poll::Ready(result) = tasks[process].as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                results[process] = Some(result);
            }
            if wire.processes[process].has_advanced.take() {
                wire.processes[process].waiters.take().into_iter().for_each(|waiter| wire.wake(waiter));
            }
        }
        assert!(wire.unmatched.borrow().is_empty(), "{self:?}: a deadlock or a stray message");
        assert!(results.iter().all(Option::is_some), "{self:?}: a deadlock");
        (wire.cost.get(), results.into_iter().map(Option::unwrap).collect())
    }

    fn wire(self) -> Rc<Wire> {
        Rc::new(Wire {
            processes: (0..self.ranks).map(|_| Process::default()).collect(),
            unmatched: RefCell::default(),
            runnable: RefCell::default(),
            cost: Cell::default(),
            selection: Selection::parse(self.forced, self.reproducible).unwrap(),
            setup: self,
            mappings: RefCell::default(),
        })
    }

    fn nodes(self, wire: &Rc<Wire>) -> Vec<Node> {
        let groups: [Rc<[usize]>; 2] = [(0..self.split).collect(), (self.split..self.ranks).collect()];
        let node = |process| {
            let side = usize::from(process >= self.split);
            let remote = (self.split > 0).then(|| groups[1 - side].clone());
            Node { remote, ..Node::new(wire, 0, process, groups[side].clone()) }
        };
        (0..self.ranks).map(node).collect()
    }
}

fn take_any(runnable: &RefCell<Vec<usize>>, random: &mut fastrand::Rng) -> Option<usize> {
    let mut runnable = runnable.borrow_mut();
    let count = runnable.len();
    (count > 0).then(|| runnable.swap_remove(random.usize(..count)))
}

impl Cost {
    /// Holds the cost to an algorithm's stated number of messages, and its stated bound on rounds.
    #[track_caller]
    pub fn expect(self, messages: usize, rounds: usize) {
        assert_eq!(self.messages, messages, "messages");
        assert!(self.rounds <= rounds, "{} rounds, but {rounds} are stated", self.rounds);
    }
}
