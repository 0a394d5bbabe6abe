//! The paths that a collective tries before its general algorithm.

use super::blocks::staging;
use super::direct::Role;
use super::express::ShortAllreduce;
use super::selection::Kind;
use super::*;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::pml::Rank;

pub trait Shortcut {
    const IS_BARRIER: bool = false;
    /// The kind of a call whose data all comes from the root, so that the root's length is the call's.
    const FROM_ROOT: Option<Kind> = None;

    /// Makes the whole of a blocking call, if the root has begun it on the slots with another length than ours.
    #[inline]
    fn follow_root(&self, _team: &Team) -> Option<Result<()>> {
        None
    }

    /// Makes the whole of a blocking call, or returns `None`, on all ranks alike, to have it made over messages.
    #[inline]
    fn shortcut(&self, _team: &Team) -> Option<Result<()>> {
        None
    }

    /// Whether the call runs a function of the user's.
    #[inline]
    fn calls_user(&self) -> bool {
        false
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

/// A team of two groups names its roots otherwise, and has no slots.
#[inline]
fn rank_of(root: Root) -> Option<Rank> {
    if let Root::At(rank) = root { Some(rank) } else { None }
}

impl Shortcut for Barrier {
    const IS_BARRIER: bool = true;

    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        direct::barrier(team)
    }
}

/// Takes part through a stand-in of the root's length, so that the ranks go the same way and stay in step.
#[inline]
fn follow<C: Collective>(
    team: &Team, kind: Kind, root: Root, own: &Buffer, with: impl FnOnce(Buffer) -> C,
) -> Option<Result<()>> {
    let sent = direct::root_length(team, kind, rank_of(root)?).map(|sent| sent.filter(|&sent| sent != own.bytes()));
    Some(sent.transpose()?.and_then(|sent| {
        let stand_in = staging(sent)?;
        with(stand_in.clone()).run(team)?;
        own.copy_range(0, &stand_in, 0, sent.min(own.bytes()));
        direct::fits(kind, sent, own.bytes())
    }))
}

impl Shortcut for Bcast {
    const FROM_ROOT: Option<Kind> = Some(Kind::Bcast);

    #[inline]
    fn follow_root(&self, team: &Team) -> Option<Result<()>> {
        follow(team, Kind::Bcast, self.root, &self.data, |data| Bcast { data, root: self.root })
    }

    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        direct::bcast(team, &self.data, rank_of(self.root)?)
    }
}

impl Shortcut for Reduce {
    #[inline]
    fn calls_user(&self) -> bool {
        self.op.op().is_none()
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
    fn calls_user(&self) -> bool {
        self.0.op.op().is_none()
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
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        direct::allgather(team, self.send.as_ref(), self.recv.whole()?, self.recv.block_bytes(0))
    }
}

impl Shortcut for Alltoall {
    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        let send = match &self.send {
            Some(send) => Some(send.whole()?),
            None => None,
        };
        direct::alltoall(team, send, self.recv.whole()?, self.recv.block_bytes(0))
    }
}

/// This rank's role in a gather or scatter of even blocks, and their length.
#[inline]
fn rooted<'a>(own: &'a Option<Buffer>, all: &'a Option<Blocks>, root: Root, even: bool) -> Option<(Role<'a>, usize)> {
    let root = rank_of(root).filter(|_| even)?.index();
    match (all, own.as_ref()) {
        (Some(all), own) => Some((
            Role::Root { all: all.whole().expect("the blocks of an even call lie side by side"), own },
            all.block_bytes(0),
        )),
        (None, own) => own.map(|own| (Role::Member { own, root }, own.bytes())),
    }
}

impl Shortcut for Gather {
    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        let (role, bytes) = rooted(&self.send, &self.recv, self.root, self.even)?;
        direct::gather(team, role, bytes)
    }
}

impl Shortcut for Scatter {
    const FROM_ROOT: Option<Kind> = Some(Kind::Scatter);

    #[inline]
    fn follow_root(&self, team: &Team) -> Option<Result<()>> {
        let with = |recv| Scatter { send: None, recv: Some(recv), root: self.root, even: true };
        follow(team, Kind::Scatter, self.root, self.recv.as_ref().filter(|_| self.even)?, with)
    }

    #[inline]
    fn shortcut(&self, team: &Team) -> Option<Result<()>> {
        let (role, bytes) = rooted(&self.recv, &self.send, self.root, self.even)?;
        direct::scatter(team, role, bytes)
    }
}

impl Shortcut for ReduceScatter {
    #[inline]
    fn calls_user(&self) -> bool {
        self.op.op().is_none()
    }
}

impl Shortcut for Scan {
    #[inline]
    fn calls_user(&self) -> bool {
        self.0.op.op().is_none()
    }
}

impl Shortcut for Exscan {
    #[inline]
    fn calls_user(&self) -> bool {
        self.0.op.op().is_none()
    }
}

impl Shortcut for NeighbourExchange {}
