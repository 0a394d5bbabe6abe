//! The processes that opened a file together, and the order of their collective calls on it.

use crate::coll::Team;
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::pml::{self, Channel, Peer, Rank, Signal};
use crate::runtime::wire::Wire;
use crate::{ensure, error};
use std::cell::Cell;
use std::fmt::Debug;
use std::rc::Rc;

/// The rank that acts for all: it creates and resizes the file, and keeps the shared pointer.
pub const LEADER: Rank = Rank(0);

pub struct Party {
    pub team: Rc<Team>,
    queue: Rc<Queue>,
}

/// A collective call on a file is many on its team, so each call waits until those before it have ended.
#[derive(Default)]
struct Queue {
    issued: Cell<u64>,
    served: Cell<u64>,
    moved: Signal,
}

/// A place in the queue. It must be awaited, and dropping it then lets the next call in.
pub struct Turn {
    queue: Rc<Queue>,
    number: u64,
}

impl Turn {
    pub async fn come(&self) {
        self.queue.moved.until(|| (self.queue.served.get() == self.number).then_some(())).await
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.queue.served.set(self.number + 1);
        self.queue.moved.notify();
    }
}

/// Decodes what another rank sent.
pub fn decode<T: Wire>(bytes: &[u8]) -> Result<T> {
    T::decode(bytes).ok_or_else(different_call)
}

fn different_call() -> Error {
    error!(NotSame, "another rank is in a different collective call on this file")
}

/// Checks that all ranks have the same value, which is called `name`.
pub fn all_same<T: PartialEq + Debug>(name: &str, all: &[T]) -> Result<()> {
    for (rank, value) in all.iter().enumerate() {
        ensure!(*value == all[0], NotSame, "{name} is {:?} on rank 0, but {value:?} on rank {rank}", all[0]);
    }
    Ok(())
}

impl Party {
    /// Its calls fail when those on `comm` would, after a death or a revocation.
    pub fn new(comm: &Comm) -> Result<Self> {
        let label = format!("file {:x}", comm.dup()?.context().0);
        let channel = Channel::within(comm.channel(), &label, comm.channel().local().clone());
        Ok(Self { team: Team::new(channel), queue: Rc::default() })
    }

    pub fn channel(&self) -> &Rc<Channel> {
        self.team.channel()
    }

    pub fn rank(&self) -> Rank {
        self.channel().rank()
    }

    pub fn size(&self) -> usize {
        self.channel().local().len()
    }

    pub fn is_leader(&self) -> bool {
        self.rank() == LEADER
    }

    pub fn peer(&self, rank: Rank) -> Peer {
        self.channel().local().peer(rank)
    }

    pub fn next_turn(&self) -> Turn {
        Turn { queue: self.queue.clone(), number: self.queue.issued.replace(self.queue.issued.get() + 1) }
    }

    /// Waits for the earlier collective calls.
    pub fn take_turn(&self) -> Turn {
        let turn = self.next_turn();
        pml::block_on(turn.come());
        turn
    }

    /// Everyone's value. If any rank has an error, all get one: their own, or else the lowest rank's.
    pub fn gather<T: Wire>(&self, mine: Result<T>) -> Result<Vec<T>> {
        // A small number encodes as a flag does, so the width tells one call's value from another's.
        let mine = mine.map(|value| (size_of::<T>(), value));
        let all = self.team.allgatherv_bytes(&mine.encode());
        mine?;
        let value = |(rank, bytes): (usize, &Vec<u8>)| {
            let sent = decode::<Result<(usize, T)>>(bytes)?;
            let (width, value) = sent.map_err(|error| error.context(format_args!("on rank {rank}")))?;
            if width == size_of::<T>() { Ok(value) } else { Err(different_call()) }
        };
        all?.iter().enumerate().map(value).collect()
    }

    /// Succeeds only if all ranks did.
    pub fn agree(&self, outcome: Result<()>) -> Result<()> {
        self.gather(outcome.map(|()| true)).map(drop)
    }

    /// Succeeds only if all ranks have the same value, which is called `name`.
    pub fn same<T: Wire + PartialEq + Debug>(&self, name: &str, mine: Result<T>) -> Result<T> {
        let mut all = self.gather(mine)?;
        all_same(name, &all)?;
        Ok(all.swap_remove(0))
    }

    /// The leader's result of `work`.
    pub fn led<T: Wire>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = self.is_leader().then(|| work().encode());
        decode(&self.team.bcast_bytes(result, LEADER)?)?
    }
}
