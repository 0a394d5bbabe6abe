//! The words that synchronise access to one rank's part of a window. Every process of its host maps them.

use crate::os::pid::Pid;
use crate::runtime;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

impl LockKind {
    /// Writers count in the low half of a word and readers in the high half. A carry between the halves is harmless,
    /// because it reaches both of the words that are compared.
    fn increment(self) -> u64 {
        match self {
            Self::Exclusive => 1,
            Self::Shared => 1 << 32,
        }
    }
}

/// A place in the queue of a lock.
#[derive(Clone, Copy)]
pub struct Turn {
    kind: LockKind,
    earlier: u64,
}

/// All zeros is the initial state.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Control {
    /// Mellor-Crummey and Scott's fair reader-writer lock: how many have asked for it, and how many have let it go.
    /// Any origin adds to them, or the owner does for an origin on another host.
    requests: AtomicU64,
    releases: AtomicU64,
    /// How many processes of this host wait for their turn, and may be asleep. Each adds and removes itself.
    pub sleepers: AtomicU32,
    /// How many turns the owner waits for on behalf of other hosts. Written by the owner.
    pub proxied: AtomicU32,
    /// The [`Pid`] of the mutex's holder, or 0.
    holder: AtomicU64,
    /// Where a dynamic window's log of changes is in its owner, and how far it goes. Written by the owner, under the mutex.
    pub log: AtomicU64,
    pub log_version: AtomicU64,
    /// How many offers of batches the owner has found taken back. Written by the owner; relaxed.
    pub offers_seen: AtomicU64,
    /// 1 once the owner has attached device memory. Written by the owner, before it can tell anyone the address.
    pub has_device_memory: AtomicU32,
}

impl Control {
    pub fn enqueue(&self, kind: LockKind) -> Turn {
        Turn { kind, earlier: self.requests.fetch_add(kind.increment(), SeqCst) }
    }

    /// Takes a shared lock, if no writer holds it or waits for it.
    pub fn try_share(&self) -> bool {
        let take = |earlier| {
            self.has_come(Turn { kind: LockKind::Shared, earlier })
                .then(|| earlier.wrapping_add(LockKind::Shared.increment()))
        };
        self.requests.fetch_update(SeqCst, SeqCst, take).is_ok()
    }

    pub fn has_come(&self, turn: Turn) -> bool {
        let releases = self.releases.load(SeqCst);
        match turn.kind {
            LockKind::Exclusive => releases == turn.earlier,
            LockKind::Shared => releases as u32 == turn.earlier as u32,
        }
    }

    pub fn release(&self, kind: LockKind) {
        self.releases.fetch_add(kind.increment(), SeqCst);
    }

    /// Runs `work`, which must not wait, while no other process does. `pid` is this process's id.
    #[inline]
    pub fn atomically<T>(&self, pid: Pid, work: impl FnOnce() -> T) -> T {
        let pid = pid.to_bits();
        if self.holder.compare_exchange(0, pid, Acquire, Relaxed).is_err() {
            self.contend(pid);
        }
        let result = work();
        self.holder.store(0, Release);
        result
    }

    /// Asks the kernel whether the holder lives, because message handlers come here and cannot wait for the news.
    #[cold]
    fn contend(&self, pid: u64) {
        let has_ended = |pid: Pid| runtime::joined_job().map_or_else(|| pid.has_ended(), |job| job.has_ended(pid));
        const SPINS: u32 = 200;
        loop {
            for _ in 0..SPINS {
                if self.holder.load(Relaxed) == 0 && self.holder.compare_exchange(0, pid, Acquire, Relaxed).is_ok() {
                    return;
                }
                std::hint::spin_loop();
            }
            let holder = self.holder.load(Relaxed);
            if holder != 0
                && has_ended(Pid::from_bits(holder))
                && self.holder.compare_exchange(holder, pid, Acquire, Relaxed).is_ok()
            {
                return;
            }
            std::thread::yield_now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LockKind::*;
    use super::*;

    #[test]
    fn turns_come_in_order_also_when_the_counters_wrap() {
        for start in [0, u64::from(u32::MAX), u64::MAX] {
            let control = Control { requests: start.into(), releases: start.into(), ..Control::default() };
            let turns = [Shared, Shared, Exclusive, Shared].map(|kind| control.enqueue(kind));
            let holders = || turns.map(|turn| control.has_come(turn));
            assert_eq!((holders(), control.try_share()), ([true, true, false, false], false));
            control.release(Shared);
            assert!(!holders()[2]);
            control.release(Shared);
            assert_eq!(holders()[2..], [true, false]);
            control.release(Exclusive);
            assert!(holders()[3] && control.try_share());
        }
    }

    #[test]
    fn a_dead_holder_loses_the_mutex() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        let control = Control { holder: Pid::here(child.id()).to_bits().into(), ..Control::default() };
        assert_eq!(control.atomically(Pid::own(), || control.holder.load(Relaxed)), Pid::own().to_bits());
    }
}
