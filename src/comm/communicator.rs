//! The communicator: a team, and the little that its users and its children need beside it.

use super::group::checked_rank;
use super::subgroup::Repeats;
use super::{Creation, Group, Hints, Likeness, SessionId, Topology, ulfm};
use crate::coll::Team;
use crate::error::Result;
use crate::pml::{Channel, Context, Members, Rank};
use crate::{bail, ensure};
use std::cell::{Cell, OnceCell};
use std::rc::Rc;

pub struct Comm {
    channel: Rc<Channel>,
    team: Rc<Team>,
    session: Option<SessionId>,
    /// How many creations on this communicator have begun.
    pub(super) creations: Cell<u64>,
    pub(super) repeats: Repeats,
    pub(super) topology: OnceCell<Rc<Topology>>,
    hints: Hints,
    pub(super) ulfm: ulfm::State,
}

impl Comm {
    /// Makes this process's end of a communicator. Every member must pass the same context, which is never reused.
    pub fn assemble(
        context: Context, local: Rc<Members>, remote: Option<Rc<Members>>, session: Option<SessionId>,
    ) -> Rc<Comm> {
        let channel = crate::pml::open_channel(context, local, remote);
        let comm = Rc::new(Comm {
            team: Team::new(channel.clone()),
            channel,
            session,
            creations: Cell::new(0),
            repeats: Repeats::default(),
            topology: OnceCell::new(),
            hints: Hints::default(),
            ulfm: ulfm::State::default(),
        });
        ulfm::created(&comm);
        comm
    }

    #[inline]
    pub fn channel(&self) -> &Rc<Channel> {
        &self.channel
    }

    #[inline]
    pub fn team(&self) -> &Rc<Team> {
        &self.team
    }

    #[inline]
    pub fn context(&self) -> Context {
        self.channel.context()
    }

    /// The session that the communicator derives from, or none in the world model.
    #[inline]
    pub fn session(&self) -> Option<SessionId> {
        self.session
    }

    #[inline]
    pub fn rank(&self) -> Rank {
        self.channel.rank()
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.channel.local().len()
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.channel.remote().is_some()
    }

    pub fn group(&self) -> Group {
        Group::new(self.channel.local().clone(), self.session)
    }

    pub fn remote_group(&self) -> Result<Group> {
        Ok(Group::new(self.remote()?.clone(), self.session))
    }

    /// Checks a rank that the user gave as a source or a destination.
    #[inline]
    pub fn peer_rank(&self, rank: i32) -> Result<Rank> {
        checked_rank(rank, self.channel.peers().len())
    }

    /// Checks a rank of the local group that the user gave as a root or a leader.
    pub(super) fn root(&self, root: i32) -> Result<Rank> {
        ensure!((root as usize) < self.size(), Root, "root {root} is not among the {} ranks", self.size());
        Ok(Rank(root as u32))
    }

    pub fn topology(&self) -> Option<&Topology> {
        self.topology.get().map(Rc::as_ref)
    }

    pub fn hints(&self) -> &Hints {
        &self.hints
    }

    /// Begins a call that makes communicators from this one. Every member does so once per call, before it checks
    /// any argument, so that the members' counts stay in step.
    #[inline]
    pub fn creation(&self) -> Creation<'_> {
        Creation::begin(self)
    }

    pub fn dup(&self) -> Result<Rc<Comm>> {
        self.creation().dup()
    }

    pub fn compare(&self, other: &Comm) -> Likeness {
        if std::ptr::eq(self, other) {
            return Likeness::Identical;
        }
        let remote = match (self.remote_group(), other.remote_group()) {
            (Ok(ours), Ok(theirs)) => ours.compare(&theirs),
            (Err(_), Err(_)) => Likeness::Identical,
            _ => Likeness::Unequal,
        };
        self.group().compare(&other.group()).max(remote).max(Likeness::Congruent)
    }

    pub fn require_intra(&self) -> Result<()> {
        ensure!(!self.is_inter(), Comm, "the call needs an intracommunicator, but got an intercommunicator");
        Ok(())
    }

    pub(super) fn remote(&self) -> Result<&Rc<Members>> {
        match self.channel.remote() {
            Some(remote) => Ok(remote),
            None => bail!(Comm, "the call needs an intercommunicator, but got an intracommunicator"),
        }
    }
}
