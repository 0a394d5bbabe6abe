//! The paths that a collective tries before its general algorithm.

use super::express::ShortAllreduce;
use super::selection::Kind;
use super::*;
use crate::error::Result;
use crate::pml::Rank;

pub trait Shortcut {
    /// Makes the whole of a blocking call, or returns `None`, on all ranks alike, to have it made over messages.
    #[inline]
    fn shortcut(&self, _team: &Team) -> Option<Result<()>> {
        None
    }

    /// The call's kind and length, if it is long and has a shortcut that gives the very same result as messages.
    #[inline]
    fn either_way(&self, _team: &Team) -> Option<(Kind, usize)> {
        None
    }

    /// The call in a compact form that sends the same messages, if it has one.
    ///
    /// # Safety
    /// This outlives the call.
    #[inline]
    unsafe fn compact(&self, _team: &Team) -> Option<ShortAllreduce> {
        None
    }
}

#[inline]
fn if_long(kind: Kind, bytes: usize) -> Option<(Kind, usize)> {
    (bytes >= direct::race::SHORTEST).then_some((kind, bytes))
}

/// A team of two groups names its roots otherwise, and has no slots.
#[inline]
fn rank_of(root: Root) -> Option<Rank> {
    if let Root::At(rank) = root { Some(rank) } else { None }
}

impl Shortcut for Barrier {
    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        direct::barrier(team)
    }
}

impl Shortcut for Bcast {
    #[inline]
    fn either_way(&self, _: &Team) -> Option<(Kind, usize)> {
        if_long(Kind::Bcast, self.data.bytes())
    }

    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        direct::bcast(team, &self.data, rank_of(self.root)?)
    }
}

impl Shortcut for Reduce {
    #[inline]
    fn either_way(&self, team: &Team) -> Option<(Kind, usize)> {
        if_long(Kind::Reduce, self.send.bytes()).filter(|_| !direct::may_round(team, &self.send, &self.op))
    }

    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        let root = rank_of(self.root)?;
        let output = self.recv.as_ref().filter(|_| root == team.channel().rank());
        direct::reduce(team, &self.send, output, &self.op, Some(root))
    }
}

impl Shortcut for Allreduce {
    #[inline]
    fn either_way(&self, team: &Team) -> Option<(Kind, usize)> {
        if_long(Kind::Allreduce, self.0.recv.bytes()).filter(|_| !direct::may_round(team, &self.0.recv, &self.0.op))
    }

    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        direct::reduce(team, self.0.input(), Some(&self.0.recv), &self.0.op, None)
    }

    #[inline]
    unsafe fn compact(&self, team: &Team) -> Option<ShortAllreduce> {
        // SAFETY: the caller's promise.
        unsafe { ShortAllreduce::of(team, &self.0) }
    }
}

impl Shortcut for Allgather {
    #[inline]
    fn either_way(&self, _: &Team) -> Option<(Kind, usize)> {
        self.recv.whole().and_then(|_| if_long(Kind::Allgather, self.recv.block_bytes(0)))
    }

    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        direct::allgather(team, self.send.as_ref(), self.recv.whole()?, self.recv.block_bytes(0))
    }
}

impl Shortcut for Alltoall {
    #[inline]
    fn either_way(&self, _: &Team) -> Option<(Kind, usize)> {
        self.recv.whole().and_then(|_| if_long(Kind::Alltoall, self.recv.block_bytes(0)))
    }

    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        let send = match &self.send {
            Some(send) => Some(send.whole()?),
            None => None,
        };
        direct::alltoall(team, send, self.recv.whole()?, self.recv.block_bytes(0))
    }
}

impl Shortcut for Gather {}
impl Shortcut for Scatter {}
impl Shortcut for ReduceScatter {}
impl Shortcut for Scan {}
impl Shortcut for Exscan {}
impl Shortcut for NeighbourExchange {}
