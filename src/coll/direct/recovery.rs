//! Keeps the ranks in step when a call fails.
//!
//! Ranks that disagree on a length plan different numbers of steps, and some never learn of the disagreement, since they
//! only post. So a call that is *void* takes the fewest steps that its kind can take, on every rank. A rank that plans
//! more finishes none of them until it knows that all agree, and its surplus posts are told by their call's number.
//! Any other failure in mid-call breaks the slots for good.

use super::call::SlotCall;
use super::control::MAX_DEPTH;
use crate::coll::selection::Kind;
use crate::error;
use crate::error::{Class, Error, Result};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Shared by the team. Any rank may write, with release, before it finishes the call's steps.
#[repr(C, align(128))]
pub struct Verdicts {
    /// The first step of a void call plus one, at that step's place. No rank gets a whole ring of steps ahead.
    void: [AtomicU64; MAX_DEPTH],
    is_broken: AtomicU64,
}

impl SlotCall<'_> {
    fn verdict(&self) -> &'static AtomicU64 {
        &self.region.verdicts.void[self.first as usize % MAX_DEPTH]
    }

    fn is_void(&self) -> bool {
        self.verdict().load(Acquire) == self.first + 1
    }

    /// The last step of the shortest plan for this kind of call.
    pub fn least_last_step(&self) -> u64 {
        let by_tree = matches!(self.kind, Kind::Barrier | Kind::Reduce | Kind::Allreduce);
        (by_tree && !self.region.geometry.shape.is_flat()).into()
    }

    /// Waits until `judge`, who reads the first post of every rank, has found that all agree.
    #[inline(never)]
    pub fn confirm(&mut self, judge: usize) -> Result<()> {
        let first = self.first;
        self.wait(judge, |region| region.controls.has_finished(judge, first))?;
        if self.is_void() { Err(void()) } else { Ok(()) }
    }

    /// Why `rank` will never bring about what we wait for, if so.
    pub fn hopeless(&self, rank: usize) -> Option<Error> {
        if self.region.verdicts.is_broken.load(Acquire) != 0 {
            return Some(broken());
        }
        (self.region.controls.has_finished(rank, self.first) && self.is_void()).then(void)
    }

    /// Ends a call that has failed.
    #[cold]
    pub fn abandon(&mut self, error: &Error) {
        if self.is_complete {
            return;
        }
        let is_disagreement = matches!(error.class(), Class::Truncate | Class::Count) || self.is_void();
        if is_disagreement && self.region.next_step == self.first {
            self.verdict().store(self.first + 1, Release);
            return self.finish(self.least_last_step());
        }
        // The others hear of a death or a revocation by themselves, and must report that.
        if !matches!(error.class(), Class::ProcFailed | Class::Revoked) {
            self.region.verdicts.is_broken.store(1, Release);
        }
        (self.region.is_broken, self.region.express_below) = (true, 0);
    }
}

fn void() -> Error {
    error!(Truncate, "the ranks disagree on the length of the data")
}

pub fn broken() -> Error {
    error!(Other, "an earlier collective call on this communicator failed on some rank after it had begun to move data")
}
