//! All that messages need to know of a communicator.

use super::overtaking::Barriers;
use super::{Context, Members, Peer, Rank, Status, Tag, closed, engine, failure};
use crate::ensure;
use crate::error::Result;
use crate::os::lock::Guarded;
use slab::Slab;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

static LIVE: Guarded<RefCell<Slab<Weak<Channel>>>> = Guarded::new(RefCell::new(Slab::new()));

pub struct Channel {
    context: Context,
    rank: Rank,
    peers: Rc<Members>,
    /// Only an intercommunicator's own group differs from `peers`.
    local: Option<Rc<Members>>,
    /// The channel whose failures this one shares.
    parent: Option<Rc<Channel>>,
    slot: usize,
    /// How many partitioned sends (true) and receives have been set up with each rank and tag.
    pairings: RefCell<BTreeMap<(Rank, i64, bool), u32>>,
    revoked: Cell<bool>,
    /// How many of the dead among `peers`, in order of discovery, no longer disturb wildcard receives.
    pub acknowledged: Cell<usize>,
    pub barriers: Barriers,
    /// For reports.
    pub name: RefCell<String>,
}

impl Channel {
    /// This process must be in `local`.
    pub fn new(context: Context, local: Rc<Members>, remote: Option<Rc<Members>>) -> Rc<Channel> {
        Self::create(context, local, remote, None)
    }

    /// A channel among some members of `parent`, whose collectives fail whenever the parent's would.
    pub fn within(parent: &Rc<Channel>, label: &str, members: Rc<Members>) -> Rc<Channel> {
        Self::create(parent.context.derive(label), members, None, Some(parent.clone()))
    }

    fn create(
        context: Context, local: Rc<Members>, remote: Option<Rc<Members>>, parent: Option<Rc<Channel>>,
    ) -> Rc<Channel> {
        let rank = local.rank_of(engine::me()).expect("a process is a member of its own channels");
        let (peers, local) = match remote {
            Some(remote) => (remote, Some(local)),
            None => (local, None),
        };
        let (pairings, revoked, acknowledged, barriers, name) = Default::default();
        let mut live = LIVE.borrow_mut();
        let entry = live.vacant_entry();
        let channel = Rc::new(Channel {
            context,
            rank,
            peers,
            local,
            parent,
            slot: entry.key(),
            pairings,
            revoked,
            acknowledged,
            barriers,
            name,
        });
        entry.insert(Rc::downgrade(&channel));
        channel
    }

    /// This channel, or the one that it is within.
    #[inline]
    pub fn outermost(&self) -> &Channel {
        std::iter::successors(Some(self), |channel| channel.parent.as_deref()).last().unwrap_or(self)
    }

    #[inline]
    pub fn context(&self) -> Context {
        self.context
    }

    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    #[inline]
    pub fn local(&self) -> &Rc<Members> {
        self.local.as_ref().unwrap_or(&self.peers)
    }

    #[inline]
    pub fn remote(&self) -> Option<&Rc<Members>> {
        self.local.is_some().then_some(&self.peers)
    }

    /// The group that sources and destinations are ranks of.
    #[inline]
    pub fn peers(&self) -> &Rc<Members> {
        &self.peers
    }

    /// Partitioned requests match in the order in which they were set up.
    pub(super) fn next_pairing(&self, peer: Rank, tag: Tag, is_send: bool) -> u32 {
        *self
            .pairings
            .borrow_mut()
            .entry((peer, tag.0, is_send))
            .and_modify(|last| *last = last.wrapping_add(1))
            .or_default()
    }

    /// Whether `peer` is in either group.
    pub fn includes(&self, peer: Peer) -> bool {
        self.peers.rank_of(peer).is_some() || self.local.as_ref().is_some_and(|local| local.rank_of(peer).is_some())
    }

    #[inline]
    pub fn is_revoked(&self) -> bool {
        self.outermost().revoked.get()
    }

    #[inline]
    pub fn require_unrevoked(&self) -> Result<()> {
        ensure!(!self.is_revoked(), Revoked, "the communicator has been revoked");
        Ok(())
    }

    /// What a transfer with `MPI_PROC_NULL` gives.
    pub fn with_nobody(&self) -> Result<Status> {
        self.require_unrevoked().map(|()| Status::FROM_NOBODY)
    }

    /// Fails this process's pending and later transfers. Telling the other members is the caller's job.
    pub fn revoke(&self) {
        if !self.revoked.replace(true) {
            failure::after_revocation(self.context);
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        LIVE.borrow_mut().remove(self.slot);
        closed::close(self.context);
    }
}

/// The live channel with this context. It looks at them all, so it is for rare events.
pub fn channel_of(context: Context) -> Option<Rc<Channel>> {
    LIVE.borrow().iter().filter_map(|(_, channel)| channel.upgrade()).find(|channel| channel.context == context)
}
