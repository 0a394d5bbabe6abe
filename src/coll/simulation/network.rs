//! An in-memory network. A send completes only when it is received, and is read only then, so an algorithm that
//! relies on buffering deadlocks and one that reuses a buffer too early gives wrong results. Ranks run in a seeded
//! random order.

use crate::coll::Team;
use crate::coll::algorithms::Perform;
use crate::coll::hosts::{Hosts, Placement};
use crate::coll::selection::Selection;
use crate::coll::step::{Call, Network};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::os::lock;
use crate::pml::{Status, Tag};
use rustc_hash::FxHashMap;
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
}

/// Which of a process's networks a message travels on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lane {
    Whole,
    Group,
    Host,
    Leaders,
}

#[derive(Default)]
struct Process {
    round: Cell<usize>,
    in_flight: Cell<usize>,
    runnable: Cell<bool>,
}

/// A transfer's result, and the round in which its data was sent.
type Completion = Rc<Cell<Option<(Result<Status>, usize)>>>;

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
    placement: Rc<Placement>,
    leaders: Rc<[usize]>,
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
        let status = Status::of_bytes(send.data.bytes());
        recv.completion.set(Some((recv.data.copy_from(&send.data).map(|()| status), send.round + 1)));
        send.completion.set(Some((Ok(status), 0)));
        self.count(|cost| {
            cost.messages += 1;
            cost.rounds = cost.rounds.max(send.round + 1);
            cost.between_hosts += usize::from(self.placement.host_of(from) != self.placement.host_of(to));
        });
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
    type Output = Result<Status>;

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
    hosts: OnceCell<Box<Hosts<Node>>>,
}

impl Node {
    fn new(wire: &Rc<Wire>, lane: Lane, process: usize, local: Rc<[usize]>) -> Self {
        let rank = local.partition_point(|&other| other < process);
        Self { wire: wire.clone(), lane, rank, local, remote: None, group: OnceCell::new(), hosts: OnceCell::new() }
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
        self.group.get_or_init(|| Box::new(Self::new(&self.wire, Lane::Group, self.process(), self.local.clone())))
    }

    fn is_clustered(&self) -> bool {
        self.wire.placement.is_clustered()
    }

    fn hosts(&self) -> &Hosts<Self> {
        self.hosts.get_or_init(|| {
            let (wire, me) = (&self.wire, self.process());
            let local = Self::new(wire, Lane::Host, me, wire.placement.around(me).into());
            let leaders = (local.rank == 0).then(|| Self::new(wire, Lane::Leaders, me, wire.leaders.clone()));
            Box::new(Hosts { placement: wire.placement.clone(), local, leaders })
        })
    }

    fn is_level(&self) -> bool {
        matches!(self.lane, Lane::Host | Lane::Leaders)
    }

    fn selection(&self) -> &Selection {
        &self.wire.selection
    }

    fn team(&self) -> Option<&Team> {
        None
    }
}

/// The ranks of a simulated job, and its settings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub ranks: usize,
    /// As `TUTTI_COLL`.
    pub forced: &'static str,
    pub reproducible: bool,
    /// Ranks are dealt in pairs to this many hosts, so that hosts are uneven and not ranges. 0 stands for 1.
    pub hosts: usize,
    /// If not 0, the ranks below this and the rest are the two groups of an intercommunicator.
    pub split: usize,
}

impl Setup {
    pub fn new(ranks: usize, forced: &'static str) -> Self {
        Self { ranks, forced, ..Self::default() }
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
                    let call = Call::new(Tag::default(), false);
                    collective.perform(call.on(&node)).await.and_then(|()| call.outcome())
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
        }
        assert!(wire.unmatched.borrow().is_empty(), "{self:?}: a deadlock or a stray message");
        (wire.cost.get(), results.into_iter().map(Option::unwrap).collect())
    }

    fn wire(self) -> Rc<Wire> {
        let placement = Placement::new((0..self.ranks).map(|rank| rank.div_ceil(2) % self.hosts.max(1)));
        Rc::new(Wire {
            processes: (0..self.ranks).map(|_| Process::default()).collect(),
            unmatched: RefCell::default(),
            runnable: RefCell::default(),
            cost: Cell::default(),
            selection: Selection::parse(self.forced, self.reproducible).unwrap(),
            leaders: placement.leaders().into(),
            placement: Rc::new(placement),
        })
    }

    fn nodes(self, wire: &Rc<Wire>) -> Vec<Node> {
        let groups: [Rc<[usize]>; 2] = [(0..self.split).collect(), (self.split..self.ranks).collect()];
        let node = |process| {
            let side = usize::from(process >= self.split);
            let remote = (self.split > 0).then(|| groups[1 - side].clone());
            Node { remote, ..Node::new(wire, Lane::Whole, process, groups[side].clone()) }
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
