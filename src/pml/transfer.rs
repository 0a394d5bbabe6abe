//! The handle of a send or receive that has been started.

use super::engine::{self, Engine};
use super::ledger::{Id, Outcome, Phase};
use super::receive::Reach;
use super::{Channel, Status, wait};
use crate::error::{Class, Error, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

/// Once this is dropped, its buffer is no longer used: an unfinished receive is cancelled, and a send goes on from a
/// copy.
#[must_use]
pub struct Transfer {
    /// `None` once `outcome` holds.
    id: Option<Id>,
    outcome: Outcome,
}

impl Transfer {
    #[inline]
    pub fn finished(outcome: impl Into<Outcome>) -> Transfer {
        Transfer { id: None, outcome: outcome.into() }
    }

    #[inline]
    pub(super) fn pending(id: Id) -> Transfer {
        Transfer { id: Some(id), outcome: Status::EMPTY.into() }
    }

    /// The outcome, if there is one yet. Makes no progress.
    #[inline(always)]
    pub fn outcome(&mut self) -> Option<&mut Outcome> {
        if let Some(id) = self.id {
            engine::with(|engine| matches!(engine.state.ledger[id].phase, Phase::Finished))
                .then(|| self.collect(id))?;
        }
        Some(&mut self.outcome)
    }

    #[inline(never)]
    fn collect(&mut self, id: Id) {
        engine::with(|Engine { state, .. }| {
            (self.id, self.outcome) = (None, state.ledger[id].outcome.take());
            state.ledger.close(id);
        });
    }

    /// True after showing a success to `report`, where it lies; the transfer is then spent. False, with nothing
    /// changed, if it has failed or might. `None` if it is just pending.
    #[inline(always)]
    pub fn take_success(&mut self, report: impl FnOnce(&Status)) -> Option<bool> {
        let Some(id) = self.id else { return Some(self.outcome.show_success(report)) };
        engine::with(
            #[inline(always)]
            |Engine { state, .. }| {
                let record = &state.ledger[id];
                if !matches!(record.phase, Phase::Finished) {
                    return (!state.failures.are_none()).then_some(false);
                }
                let succeeded = record.outcome.show_success(report);
                if succeeded {
                    state.ledger.close(id);
                    self.id = None;
                }
                Some(succeeded)
            },
        )
    }

    /// For an unmatched wildcard receive, the error of `class` that an unacknowledged death gives it.
    #[inline(always)]
    pub fn stall(&self, class: Class) -> Option<Error> {
        if super::has_anything_failed() { self.stall_after_failure(class) } else { None }
    }

    #[cold]
    fn stall_after_failure(&self, class: Class) -> Option<Error> {
        let id = self.id?;
        engine::with(|Engine { state, .. }| {
            let record = &state.ledger[id];
            let unmatched = matches!(record.phase, Phase::Posted) && record.peer.is_none();
            unmatched.then(|| state.failures.stalling(&record.channel, class))?
        })
    }

    /// Takes the outcome, for a caller that cannot leave a stalled receive pending.
    #[inline]
    fn conclude(&mut self) -> Option<Outcome> {
        if let Some(outcome) = self.outcome() {
            return Some(outcome.take());
        }
        let error = self.stall(Class::ProcFailed)?;
        self.cancel();
        Some(error.into())
    }

    #[inline]
    pub fn wait(mut self) -> Outcome {
        wait::wait_until(|| self.conclude())
    }

    /// Cancels the transfer unless it has been matched. Its status says which.
    pub fn cancel(&mut self) {
        if let Some(id) = self.id {
            engine::with(|engine| engine.cancel(id));
            wait::wake_own_threads();
        }
    }

    /// Lets the transfer go on with nobody waiting for it.
    pub fn detach(mut self) {
        if let Some(id) = self.id.take() {
            engine::with(|engine| engine.detach(id));
        }
    }
}

impl Future for Transfer {
    type Output = Result<Status>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(outcome) = self.conclude() {
            return Poll::Ready(outcome.into_result());
        }
        if let Some(id) = self.id {
            engine::with(|engine| match &mut engine.state.ledger[id].waker {
                Some(waker) => waker.clone_from(context.waker()),
                empty => *empty = Some(context.waker().clone()),
            });
        }
        Poll::Pending
    }
}

impl Drop for Transfer {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn let_go(id: Id) {
            wait::wait_until(|| engine::with(|engine| engine.let_go_of_buffer(id).then(|| engine.detach(id))));
        }
        if let Some(id) = self.id {
            let_go(id);
        }
    }
}

/// Whether no transfer on `channel` is unfinished.
pub fn is_quiet(channel: &Channel) -> bool {
    engine::with(|engine| {
        !engine.state.ledger.unfinished().any(|(_, record)| record.envelope.context == channel.context())
    })
}

impl Engine {
    fn cancel(&mut self, id: Id) {
        let record = &self.state.ledger[id];
        match record.phase {
            Phase::Offered => {
                let is_own = record.peer == Some(engine::me());
                self.ask_to_withdraw(id);
                // Programs expect to learn at once what became of a message to themselves.
                while is_own && matches!(self.state.ledger[id].phase, Phase::Withdrawing) && self.advance(Reach::All) {}
            }
            Phase::Queued => self.state.ledger.finish_with(id, Status::CANCELLED),
            Phase::Posted => {
                self.state.posted.remove_keyed(id.0.into());
                self.state.ledger.finish_with(id, Status::CANCELLED);
            }
            _ => {}
        }
    }

    fn detach(&mut self, id: Id) {
        let record = &mut self.state.ledger[id];
        record.detached = true;
        if let Phase::Finished = record.phase {
            self.state.ledger.close(id);
        }
    }

    /// False while the fabric has the buffer, or a send has no memory for a copy.
    fn let_go_of_buffer(&mut self, id: Id) -> bool {
        let record = &mut self.state.ledger[id];
        match (record.phase, record.peer) {
            (Phase::InBulk, _) => return false,
            (Phase::Finished, _) => {}
            (Phase::Receiving { offer, .. }, Some(peer)) => self.release_sender(id, peer, offer),
            _ if record.is_send => {
                let Ok(copy) = record.buffer.packed_copy() else { return false };
                record.buffer = copy;
                self.wires.shm.abandon_offer();
            }
            _ => self.cancel(id),
        }
        true
    }
}
