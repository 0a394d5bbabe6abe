//! All that messages need to know of a communicator.

use super::barriers::Barriers;
use super::closed;
use super::ids::{Context, Peer, Rank, Status, Tag};
use super::members::Members;
use super::packet::Envelope;
use crate::ensure;
use crate::error::{Class, Error, Result};
use crate::os::lock::{Guarded, LaneKey};
use rustc_hash::FxHashMap;
use slab::Slab;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static LIVE: Guarded<RefCell<Slab<Weak<Channel>>>> = Guarded::new(RefCell::new(Slab::new()));
static FAILURE_EPOCH: AtomicU64 = AtomicU64::new(0);

/// Changes whenever a request may have failed or stalled because of a death or a revocation. Zero until then.
#[inline(always)]
pub fn failure_epoch() -> u64 {
    FAILURE_EPOCH.load(Relaxed)
}

pub fn advance_failure_epoch() {
    FAILURE_EPOCH.fetch_add(1, Relaxed);
}

/// It belongs to its lane, but is made and dropped under the engine lock.
pub struct Channel {
    context: Context,
    rank: Rank,
    lane: LaneKey,
    /// Whether it is revoked, or has a dead member.
    is_troubled: Cell<bool>,
    is_revoked: Cell<bool>,
    peers: Rc<Members>,
    /// Only an intercommunicator's own group differs from `peers`.
    local: Option<Rc<Members>>,
    /// The outermost channel that this one is within. Its failures stand for this one's.
    outer: Option<Rc<Channel>>,
    slot: usize,
    /// How many partitioned sends (true) and receives have been set up with each rank and tag.
    pairings: RefCell<FxHashMap<(Rank, i64, bool), u32>>,
    /// In order of discovery, each with why we think so if it was not the launcher that said it.
    dead: RefCell<Vec<(Peer, Option<Error>)>>,
    /// How many of the dead among `peers` no longer disturb wildcard receives.
    pub acknowledged: Cell<usize>,
    pub barriers: Barriers,
    /// For reports.
    pub name: RefCell<String>,
}

impl Channel {
    /// `me` must be in `local`.
    pub(super) fn new(
        context: Context, lane: LaneKey, me: Peer, local: Rc<Members>, remote: Option<Rc<Members>>,
        outer: Option<Rc<Channel>>,
    ) -> Rc<Channel> {
        let rank = local.rank_of(me).expect("a process is a member of its own channels");
        let (peers, local) = match remote {
            Some(remote) => (remote, Some(local)),
            None => (local, None),
        };
        Rc::new_cyclic(|channel| {
            let slot = LIVE.borrow_mut().insert(channel.clone());
            let (is_troubled, is_revoked, pairings, dead, acknowledged, barriers, name) = Default::default();
            Channel {
                context,
                rank,
                lane,
                is_troubled,
                is_revoked,
                peers,
                local,
                outer,
                slot,
                pairings,
                dead,
                acknowledged,
                barriers,
                name,
            }
        })
    }

    /// A channel among some members of `parent`, on its lane, whose collectives fail whenever the parent's would.
    pub fn within(parent: &Rc<Channel>, label: &str, members: Rc<Members>) -> Rc<Channel> {
        let (me, outer) = (parent.local().peer(parent.rank), parent.outer.as_ref().unwrap_or(parent));
        Self::new(parent.context.derive(label), parent.lane, me, members, None, Some(outer.clone()))
    }

    /// This channel, or the one that it is within.
    #[inline(always)]
    pub fn outermost(&self) -> &Channel {
        self.outer.as_deref().unwrap_or(self)
    }

    #[inline]
    pub fn context(&self) -> Context {
        self.context
    }

    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    #[inline(always)]
    pub fn lane(&self) -> LaneKey {
        self.lane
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

    /// Of a message from this process.
    #[inline(always)]
    pub(super) fn envelope(&self, tag: Tag) -> Envelope {
        Envelope { context: self.context, tag, source: self.rank.0 }
    }

    /// Of a receive. `None` stands for any source.
    #[inline(always)]
    pub(super) fn pattern(&self, from: Option<Rank>, tag: Tag) -> Envelope {
        Envelope { context: self.context, tag, source: from.map_or(Envelope::ANY_SOURCE, |rank| rank.0) }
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

    /// Whether the channel is revoked or any member is known to be dead.
    #[inline(always)]
    pub fn is_troubled(&self) -> bool {
        self.outermost().is_troubled.get()
    }

    #[inline]
    pub fn is_revoked(&self) -> bool {
        self.outermost().is_revoked.get()
    }

    #[inline]
    pub fn require_unrevoked(&self) -> Result<()> {
        ensure!(!self.is_revoked(), Revoked, "the communicator has been revoked");
        Ok(())
    }

    /// Fails if the channel [is troubled](Self::is_troubled).
    #[inline]
    pub fn check_members(&self) -> Result<()> {
        self.doom(None, Tag::collective(0, 0)).map_or(Ok(()), Err)
    }

    /// What a probe of `MPI_PROC_NULL` gives.
    pub fn with_nobody(&self) -> Result<Status> {
        self.require_unrevoked().map(|()| Status::FROM_NOBODY)
    }

    /// False if it was revoked already.
    pub(super) fn note_revocation(&self) -> bool {
        self.is_troubled.set(true);
        !self.is_revoked.replace(true)
    }

    pub(super) fn note_death(&self, peer: Peer, cause: &Option<Error>) {
        if self.outer.is_none() && self.includes(peer) {
            self.is_troubled.set(true);
            self.dead.borrow_mut().push((peer, cause.clone()));
        }
    }

    /// Why a transfer with this peer and tag cannot succeed. A collective depends on every member.
    #[inline(always)]
    pub(super) fn doom(&self, peer: Option<Peer>, tag: Tag) -> Option<Error> {
        if self.is_troubled() { self.find_doom(peer, tag).inspect(|_| advance_failure_epoch()) } else { None }
    }

    #[cold]
    fn find_doom(&self, peer: Option<Peer>, tag: Tag) -> Option<Error> {
        if let Err(revoked) = self.require_unrevoked() {
            return Some(revoked);
        }
        let dead = self.outermost().dead.borrow();
        let fatal = dead.iter().find(|death| Some(death.0) == peer).or(dead.first().filter(|_| tag.is_collective()))?;
        Some(self.describe(Class::ProcFailed, fatal))
    }

    /// The error of a wildcard receive while a possible sender's death is not acknowledged.
    pub(super) fn stall(&self, class: Class) -> Option<Error> {
        let dead = self.outermost().dead.borrow();
        let mut senders = dead.iter().filter(|death| self.peers.rank_of(death.0).is_some());
        senders.nth(self.acknowledged.get()).map(|death| self.describe(class, death))
    }

    #[cold]
    fn describe(&self, class: Class, (dead, cause): &(Peer, Option<Error>)) -> Error {
        let channel = self.outermost();
        let rank = channel.peers().rank_of(*dead).or(channel.local().rank_of(*dead)).unwrap_or_default();
        match cause {
            None => Error::new(class, format_args!("rank {rank} of the communicator has died")),
            Some(cause) => {
                Error::new(class, format_args!("rank {rank} of the communicator cannot be reached: {cause}"))
            }
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        LIVE.borrow_mut().remove(self.slot);
        closed::close(self.context);
    }
}

/// For rare events.
pub fn live_channels() -> Vec<Rc<Channel>> {
    LIVE.borrow().iter().filter_map(|(_, channel)| channel.upgrade()).collect()
}

/// The live channel with this context. It looks at them all, so it is for rare events.
pub fn channel_of(context: Context) -> Option<Rc<Channel>> {
    LIVE.borrow().iter().filter_map(|(_, channel)| channel.upgrade()).find(|channel| channel.context == context)
}
