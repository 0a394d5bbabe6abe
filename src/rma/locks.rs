//! Taking and letting go of targets' locks: one at a time, or all in one round of messages.

use super::control::LockKind;
use super::messages::Message;
use super::window::{Access, Target, Window};
use crate::error::Result;
use crate::pml;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

impl Window {
    /// A `kind` of `None` takes no lock. Waiting ends in an error once any rank has died, because it may hold the lock or
    /// be ahead in its queue.
    pub(super) fn acquire(&self, target: &Target, kind: Option<LockKind>) -> Result<()> {
        self.check_alive(Some(target))?;
        target.access.set(kind.map_or(Access::Trusted, Access::Locked));
        let Some(kind) = kind else { return Ok(()) };
        let outcome = if let Some(control) = self.control(target) {
            let turn = control.enqueue(kind);
            if control.has_come(turn) {
                return Ok(());
            }
            control.sleepers.fetch_add(1, SeqCst);
            let outcome = self.wait(None, || control.has_come(turn));
            control.sleepers.fetch_sub(1, SeqCst);
            outcome
        } else {
            target.send(Message::Lock { exclusive: kind == LockKind::Exclusive }, &[]);
            let outcome = self.wait(None, || target.link.granted.get());
            target.link.granted.set(false);
            outcome
        };
        outcome.inspect_err(|_| target.access.set(Access::None))
    }

    pub(super) fn release(&self, target: &Target, kind: LockKind) {
        let Some(control) = self.control(target) else {
            return target.send(Message::Unlock { exclusive: kind == LockKind::Exclusive }, &[]);
        };
        control.release(kind);
        if control.sleepers.load(SeqCst) > 0 {
            self.targets.iter().filter(|other| other.control.is_some()).for_each(|other| pml::wake(other.peer));
        }
        match control.proxied.load(SeqCst) {
            0 => {}
            _ if target.rank == self.me().rank => self.grant_turns(),
            _ => target.send(Message::Released, &[]),
        }
    }

    /// Takes a shared lock on every rank. One rank of each host tries all locks there, so with no writer in the way it
    /// takes one round.
    ///
    /// Locks are fair, so whoever waits for one must hold none of a higher rank, or two such calls could wait for each
    /// other. After a refusal we let those go, wait, and try the rest again.
    pub(super) fn acquire_all(&self) -> Result<()> {
        let (mut from, size) = (0, self.targets.len());
        while from < size {
            self.check_alive(None)?;
            for host in self.other_hosts() {
                host.link.tried.set(None);
                host.send(Message::TryLocks { from: from as u32 }, &[]);
            }
            let (here, mut unheard) = (self.try_locks(from), self.other_hosts().peekable());
            self.wait(None, || {
                while unheard.next_if(|host| host.link.tried.get().is_some()).is_some() {}
                unheard.peek().is_none()
            })?;
            let refusal = |host: &Target| host.link.tried.get().unwrap_or(size);
            let refused = self.other_hosts().map(refusal).fold(here, usize::min);
            self.release_locks(refused..here);
            for host in self.other_hosts().filter(|&host| refusal(host) > refused) {
                host.send(Message::Unlocks { from: refused as u32, to: refusal(host) as u32 }, &[]);
            }
            self.targets[from..refused].iter().for_each(|target| target.access.set(Access::Locked(LockKind::Shared)));
            self.targets.get(refused).map_or(Ok(()), |target| self.acquire(target, Some(LockKind::Shared)))?;
            from = refused + 1;
        }
        Ok(())
    }

    /// Lets go of what [`Window::acquire_all`] took.
    pub(super) fn release_all(&self) {
        self.release_locks(0..self.targets.len());
        self.other_hosts().for_each(|host| host.send(Message::Unlocks { from: 0, to: self.targets.len() as u32 }, &[]));
        self.targets.iter().for_each(|target| target.access.set(Access::None));
    }

    /// The first rank of each.
    fn other_hosts(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().filter(|target| target.leads_host && target.control.is_none())
    }

    /// Takes this host's shared locks in the order of their ranks, up to the first that is not free. Returns that rank, or
    /// the window's size.
    pub(super) fn try_locks(&self, from: usize) -> usize {
        let is_refused = |target: &&Target| self.control(target).is_some_and(|control| !control.try_share());
        self.targets.iter().skip(from).find(is_refused).map_or(self.targets.len(), |target| target.rank.index())
    }

    /// Lets go of the shared locks of those `ranks` that are on this host.
    pub(super) fn release_locks(&self, ranks: Range<usize>) {
        let here = self.targets.iter().take(ranks.end).skip(ranks.start).filter(|target| target.control.is_some());
        here.for_each(|target| self.release(target, LockKind::Shared));
    }
}
