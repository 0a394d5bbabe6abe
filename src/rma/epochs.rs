//! Synchronisation: fences, post-start-complete-wait, locks and flushes, and the checks that they are used in order.

use super::control::LockKind;
use super::messages::Message;
use super::window::{Access, Flavour, Path, Target, Window};
use crate::coll::Team;
use crate::comm::Group;
use crate::error::{Error, Result};
use crate::inspect::forgive_under;
use crate::os::lock;
use crate::pml::{self, Rank};
use crate::runtime::vendor::Vendor;
use crate::{bail, ensure, error};
use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

/// Programs poll a window in loops of calls that never wait. After this many, other work gets a turn.
const CALLS_BETWEEN_TURNS: u8 = 32;

/// The access epoch that this process is in.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Epoch {
    #[default]
    None,
    /// After a fence, which has opened an epoch only if an operation follows.
    AfterFence,
    Fence,
    Start,
    /// With this many targets locked.
    Lock(usize),
    LockAll,
}

impl Epoch {
    fn describe(self) -> &'static str {
        match self {
            Self::None | Self::AfterFence => "no access epoch is open",
            Self::Fence => "operations have been issued since MPI_Win_fence",
            Self::Start => "the epoch of MPI_Win_start is open",
            Self::Lock(_) => "an epoch of MPI_Win_lock is open",
            Self::LockAll => "the epoch of MPI_Win_lock_all is open",
        }
    }
}

#[derive(Default)]
pub struct Epochs {
    access: Cell<Epoch>,
    started: RefCell<Vec<Rank>>,
    /// The origins of the open exposure epoch.
    exposed_to: RefCell<Option<Vec<Rank>>>,
    completions: Cell<usize>,
    calls: Cell<u8>,
    /// Whether operations outside any epoch have been forgiven since the last fence.
    has_strays: Cell<bool>,
}

impl Epochs {
    pub fn count_completion(&self) {
        self.completions.set(self.completions.get() + 1);
    }

    #[inline]
    fn require(&self, is_right: impl FnOnce(Epoch) -> bool) -> Result<()> {
        ensure!(is_right(self.access.get()), RmaSync, "{}", self.access.get().describe());
        Ok(())
    }

    fn open(&self, epoch: Epoch) -> Result<()> {
        self.require(|current| matches!(current, Epoch::None | Epoch::AfterFence))?;
        self.access.set(epoch);
        Ok(())
    }

    /// For the collective calls, which end a fence's epoch but no other.
    fn require_at_most_fence(&self) -> Result<()> {
        ensure!(self.exposed_to.borrow().is_none(), RmaSync, "the epoch of MPI_Win_post is open");
        self.require(|current| matches!(current, Epoch::None | Epoch::AfterFence | Epoch::Fence))
    }
}

impl Window {
    /// Open MPI checks no epochs in the windows that it allocates within a host.
    #[cold]
    fn forgive(&self, breach: impl FnOnce() -> Error) -> Result<()> {
        let is_allocated = matches!(self.flavour, Flavour::Allocate | Flavour::Shared);
        forgive_under(if is_allocated { &[Vendor::OpenMpi] } else { &[] }, breach)
    }

    /// Returns once an operation may touch `target`.
    #[inline]
    pub(super) fn admit(&self, target: &Target) -> Result<()> {
        match target.access.get() {
            Access::None if self.epochs.access.get() != Epoch::Fence => self.open_fence_epoch(target),
            Access::Started => self.take_post(target),
            _ => Ok(()),
        }
    }

    /// Whether [`Window::admit`] would have nothing to do.
    #[inline(always)]
    pub(super) fn is_open_to(&self, target: &Target) -> bool {
        match target.access.get() {
            Access::None => matches!(self.epochs.access.get(), Epoch::Fence),
            access => !matches!(access, Access::Started),
        }
    }

    fn open_fence_epoch(&self, target: &Target) -> Result<()> {
        if self.epochs.access.get() != Epoch::AfterFence {
            let breach = || error!(RmaSync, "no fence, start or lock has opened an epoch on rank {}", target.rank);
            return self.forgive(breach).map(|()| self.epochs.has_strays.set(true));
        }
        self.epochs.access.set(Epoch::Fence);
        Ok(())
    }

    /// Whether operations wait for the fence that closes their epoch.
    pub fn has_unfenced_operations(&self) -> bool {
        self.epochs.access.get() == Epoch::Fence
    }

    pub fn fence(&self, is_last: bool) -> Result<()> {
        self.epochs.require_at_most_fence()?;
        let was_used =
            self.epochs.access.replace(if is_last { Epoch::None } else { Epoch::AfterFence }) == Epoch::Fence;
        let flushed = if was_used | self.epochs.has_strays.take() { self.complete_at(&self.targets) } else { Ok(()) };
        self.team.barrier().and(flushed)
    }

    /// Fails if [`Window::close`] would leave an epoch open. Locks that are forgiven are let go.
    pub fn check_closable(&self) -> Result<()> {
        if let epoch @ (Epoch::Lock(_) | Epoch::LockAll) = self.epochs.access.get() {
            self.forgive(|| error!(RmaSync, "{}", epoch.describe()))?;
            self.epochs.access.set(Epoch::None);
            self.finish_passive(&self.targets)?;
        }
        self.epochs.require_at_most_fence()
    }

    /// Collective. Afterwards no process touches this one's memory.
    pub fn close(&self) -> Result<()> {
        let outcome = self.fence(true);
        if self.has_exposures.get() {
            // Nothing stops a transfer that has begun, and a revocation may have cut the fence short.
            pml::wait_until(|| self.targets.iter().all(Target::has_ended_transfers).then_some(()));
            let channel = self.team.channel();
            let own = pml::open_channel(channel.context().derive("closing").on_lane(0), channel.local().clone(), None);
            return outcome.and(Team::new(own).barrier());
        }
        outcome
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<Rank>> {
        let translate = |(index, peer)| {
            let rank = self.group.members().rank_of(peer);
            rank.ok_or_else(|| error!(Group, "rank {index} of the group is not in the window"))
        };
        group.members().iter().enumerate().map(translate).collect()
    }

    pub fn post(&self, origins: &Group) -> Result<()> {
        ensure!(self.epochs.exposed_to.borrow().is_none(), RmaSync, "the epoch of an earlier MPI_Win_post is open");
        let origins = self.ranks_of(origins)?;
        origins.iter().for_each(|&origin| self.target(origin).send(Message::Post, &[]));
        self.epochs.exposed_to.replace(Some(origins));
        Ok(())
    }

    /// Does not wait: each target's post is awaited when it is first needed.
    pub fn start(&self, targets: &Group) -> Result<()> {
        let targets = self.ranks_of(targets)?;
        self.epochs.open(Epoch::Start)?;
        targets.iter().for_each(|&rank| self.target(rank).access.set(Access::Started));
        self.epochs.started.replace(targets);
        Ok(())
    }

    fn take_post(&self, target: &Target) -> Result<()> {
        // Another thread may take it meanwhile.
        self.wait(Some(target), || target.posts.get() > 0 || target.access.get() != Access::Started)?;
        if target.access.get() == Access::Started {
            target.posts.set(target.posts.get() - 1);
            target.access.set(Access::Posted);
        }
        Ok(())
    }

    pub fn complete(&self) -> Result<()> {
        self.epochs.require(|current| current == Epoch::Start)?;
        let finish = |outcome: Result<()>, &rank: &Rank| {
            let target = self.target(rank);
            let done = self
                .take_post(target)
                .and_then(|()| self.complete_batches(target))
                .and_then(|()| self.await_answers(target));
            target.access.set(Access::None);
            target.send(Message::Complete, &[]);
            outcome.and(done)
        };
        self.batched_targets().for_each(|target| self.offer_batches(target));
        let outcome = self.epochs.started.take().iter().fold(Ok(()), finish);
        self.epochs.access.set(Epoch::None);
        outcome
    }

    pub fn wait_for_origins(&self) -> Result<()> {
        self.poll_origins().unwrap_or_else(|| pml::wait_until(|| self.poll_origins()))
    }

    pub fn test_origins(&self) -> Result<bool> {
        pml::progress_once(lock::LaneKey::number(0));
        self.poll_origins().transpose().map(|done| done.is_some())
    }

    /// Ends the exposure epoch if every origin has completed, or one never will.
    fn poll_origins(&self) -> Option<Result<()>> {
        let mut exposed_to = self.epochs.exposed_to.borrow_mut();
        let Some(origins) = &*exposed_to else {
            return Some(Err(error!(RmaSync, "no epoch of MPI_Win_post is open")));
        };
        let outcome = match self.epochs.completions.get() >= origins.len() {
            true => Ok(()),
            false => Err(origins.iter().find_map(|&origin| self.check_alive(Some(self.target(origin))).err())?),
        };
        self.epochs.completions.set(0);
        *exposed_to = None;
        Some(outcome)
    }

    /// A `kind` of `None` asserts that no conflicting lock is held or asked for.
    pub fn lock(&self, rank: Rank, kind: Option<LockKind>) -> Result<()> {
        let target = self.target(rank);
        match self.epochs.access.get() {
            Epoch::Lock(_) if target.access.get() != Access::None => bail!(RmaSync, "rank {rank} is locked already"),
            Epoch::Lock(count) => self.epochs.access.set(Epoch::Lock(count + 1)),
            _ => self.epochs.open(Epoch::Lock(1))?,
        }
        self.acquire(target, kind).inspect_err(|_| self.count_unlock())
    }

    pub fn unlock(&self, rank: Rank) -> Result<()> {
        self.epochs.require(|current| matches!(current, Epoch::Lock(_)))?;
        let outcome = self.finish_passive(std::slice::from_ref(self.locked(rank)?));
        self.count_unlock();
        outcome
    }

    fn count_unlock(&self) {
        self.epochs.access.set(match self.epochs.access.get() {
            Epoch::Lock(count @ 2..) => Epoch::Lock(count - 1),
            _ => Epoch::None,
        });
    }

    pub fn lock_all(&self, kind: Option<LockKind>) -> Result<()> {
        self.epochs.open(Epoch::LockAll)?;
        let trust = || self.targets.iter().try_for_each(|target| self.acquire(target, None));
        kind.map_or_else(trust, |_| self.acquire_all()).inspect_err(|_| {
            self.finish_passive(&self.targets).ok();
            self.epochs.access.set(Epoch::None);
        })
    }

    pub fn unlock_all(&self) -> Result<()> {
        self.epochs.require(|current| current == Epoch::LockAll)?;
        // After a death, a host's first rank may not be there to let go for the others.
        let outcome = self.complete_at(&self.targets);
        match self.me().access.get() != Access::Trusted && self.first_death.get().is_none() {
            true => self.release_all(),
            false => self.release_each(&self.targets),
        }
        self.epochs.access.set(Epoch::None);
        outcome
    }

    fn finish_passive(&self, targets: &[Target]) -> Result<()> {
        let outcome = self.complete_at(targets);
        self.release_each(targets);
        outcome
    }

    fn release_each(&self, targets: &[Target]) {
        for target in targets {
            if let Access::Locked(kind) = target.access.replace(Access::None) {
                self.release(target, kind);
            }
        }
    }

    #[inline]
    fn locked(&self, rank: Rank) -> Result<&Target> {
        let target = self.target(rank);
        ensure!(
            matches!(target.access.get(), Access::Locked(_) | Access::Trusted),
            RmaSync,
            "rank {rank} is not locked"
        );
        Ok(target)
    }

    /// The targets of a flush: `rank`, or else all.
    #[inline]
    fn flushed(&self, rank: Option<Rank>) -> Result<&[Target]> {
        let checked = match rank {
            Some(rank) => self.locked(rank).map(drop),
            None => self.epochs.require(|it| matches!(it, Epoch::Lock(_) | Epoch::LockAll)),
        };
        checked.or_else(|breach| self.forgive(|| breach))?;
        Ok(rank.map_or(&self.targets, |rank| std::slice::from_ref(self.target(rank))))
    }

    /// Completes the operations on `rank`, or on all ranks, here and at their targets.
    pub fn flush(&self, rank: Option<Rank>) -> Result<()> {
        self.complete_at(self.flushed(rank)?)
    }

    /// Completes them here. Operands are copied when an operation is issued, so of messages only fetches are awaited.
    /// Batches are all carried out, as nothing else would move them.
    pub fn flush_local(&self, rank: Option<Rank>) -> Result<()> {
        let targets = self.flushed(rank)?;
        self.complete_all_batches(targets).and(self.settle(targets))
    }

    /// Orders this process's own loads and stores in the window.
    pub fn sync(&self) -> Result<()> {
        let batched = self.complete_all_batches(&self.targets);
        if self.has_queued.take() {
            self.targets.iter().for_each(Target::dispatch);
        }
        fence(SeqCst);
        self.share_the_core();
        batched
    }

    #[inline]
    fn complete_at(&self, targets: &[Target]) -> Result<()> {
        let batched = self.complete_all_batches(targets);
        fence(SeqCst);
        targets.iter().for_each(Target::request_confirmation);
        batched.and(self.settle(targets))
    }

    /// `targets` is one rank, or all.
    #[inline]
    fn complete_all_batches(&self, targets: &[Target]) -> Result<()> {
        match targets {
            _ if self.outbox.is_none() => Ok(()),
            [only] => self.complete_batches(only),
            _ => {
                self.batched_targets().for_each(|target| self.offer_batches(target));
                let failures = self.batched_targets().filter_map(|target| self.complete_batches(target).err());
                failures.reduce(|first, _| first).map_or(Ok(()), Err)
            }
        }
    }

    /// Waits for all answers, and reports the death of any target that is in this epoch.
    #[inline]
    fn settle(&self, targets: &[Target]) -> Result<()> {
        self.share_the_core();
        let mut outcome = Ok(());
        for target in targets {
            let done = match target.path.get() {
                Path::Direct(_) => continue,
                Path::Messages => self.await_answers(target),
                Path::Dead if target.access.get() == Access::None => continue,
                Path::Dead => self.check_alive(Some(target)),
            };
            outcome = outcome.and(done);
        }
        outcome.and_then(|()| self.check_not_revoked())
    }

    #[inline]
    fn share_the_core(&self) {
        let calls = self.epochs.calls.get().wrapping_add(1);
        self.epochs.calls.set(calls);
        if calls.is_multiple_of(CALLS_BETWEEN_TURNS) {
            give_way();
        }
    }
}

#[cold]
fn give_way() {
    pml::progress_once(lock::LaneKey::number(0));
    if !pml::has_own_core() || lock::is_threaded() {
        lock::released(std::thread::yield_now);
    }
}
