//! Sends and receives, and the handle of one that has been started.

use super::channel::Channel;
use super::ids::{Mode, Outcome, Rank, RequestId, Status, Tag};
use super::lane::records::Phase;
use super::progress::lanes;
use super::protocol::receiver::Receiver;
use super::wait::{self, background};
use super::wake;
use crate::datatype::Buffer;
use crate::error::{Class, Error, Result};
use crate::os::lock::LaneKey;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

/// Starts a send.
#[inline(always)]
pub fn isend(channel: &Rc<Channel>, to: Rank, tag: Tag, buffer: &Buffer, mode: Mode) -> Transfer {
    let started = lanes::with(
        channel.lane(),
        #[inline(always)]
        |lane| lane.send(channel, to, tag, buffer, mode),
    );
    Transfer::started(channel.lane(), started)
}

/// Starts a receive. `None` stands for any source.
#[inline(always)]
pub fn irecv(channel: &Rc<Channel>, from: Option<Rank>, tag: Tag, buffer: &Buffer) -> Transfer {
    let started = lanes::with(
        channel.lane(),
        #[inline(always)]
        |lane| lane.receive(channel, from, tag, buffer),
    );
    Transfer::started(channel.lane(), started)
}

/// Whether no transfer on `channel` is unfinished.
pub fn is_quiet(channel: &Channel) -> bool {
    lanes::with(channel.lane(), |lane| {
        !lane.state.records.iter().any(|(_, it)| it.envelope.context == channel.context())
    })
}

/// Once this is dropped, its buffer is no longer used: an unfinished receive is cancelled, and a send goes on from a
/// copy. On a lane that is held alone, it must not outlive all other references to its channel.
#[must_use]
pub struct Transfer {
    /// `None` once `outcome` holds.
    pending: Option<(LaneKey, RequestId)>,
    outcome: Outcome,
}

impl Transfer {
    #[inline(always)]
    pub fn finished(outcome: impl Into<Outcome>) -> Transfer {
        Transfer { pending: None, outcome: outcome.into() }
    }

    #[inline(always)]
    pub(super) fn started(key: LaneKey, started: std::result::Result<RequestId, Outcome>) -> Transfer {
        match started {
            Ok(id) => Transfer { pending: Some((key, id)), outcome: Status::EMPTY.into() },
            Err(outcome) => Transfer::finished(outcome),
        }
    }

    /// The outcome, if there is one yet. Makes no progress.
    #[inline(always)]
    pub fn outcome(&mut self) -> Option<&mut Outcome> {
        if let Some((key, id)) = self.pending {
            lanes::with(
                key,
                #[inline(always)]
                |lane| {
                    let record = Some(&mut lane.state.records[id]).filter(|record| record.is_finished)?;
                    // A pending transfer holds no error, so there is nothing to drop.
                    std::mem::forget(std::mem::replace(&mut self.outcome, record.outcome.take()));
                    self.pending = None;
                    lane.state.records.close(id);
                    Some(())
                },
            )?;
        }
        Some(&mut self.outcome)
    }

    /// For an unmatched wildcard receive, the error of `class` that an unacknowledged death gives it.
    #[inline(always)]
    pub fn stall(&self, class: Class) -> Option<Error> {
        if super::channel::failure_epoch() == 0 { None } else { self.stall_after_failure(class) }
    }

    #[cold]
    fn stall_after_failure(&self, class: Class) -> Option<Error> {
        let (key, id) = self.pending?;
        lanes::with(key, |lane| {
            let record = &lane.state.records[id];
            (record.phase == Phase::Receive(Receiver::Posted) && record.peer.is_none())
                .then(|| record.channel.stall(class))?
        })
    }

    /// Takes the outcome, for a caller that cannot leave a stalled receive pending.
    #[inline(always)]
    fn conclude(&mut self) -> Option<Outcome> {
        if let Some(outcome) = self.outcome() {
            return Some(outcome.take());
        }
        let error = self.stall(Class::ProcFailed)?;
        self.cancel();
        self.outcome();
        Some(error.into())
    }

    #[inline(always)]
    pub fn wait(mut self) -> Outcome {
        let Some((key, id)) = self.pending else { return self.outcome.take() };
        let enlist = move |waker: &Waker| set_waker(key, id, waker);
        wait::wait_on(
            key,
            None,
            &enlist,
            #[inline(always)]
            || self.conclude(),
        )
    }

    /// Has `waker` woken when the transfer ends. False if it has.
    pub fn set_waker(&self, waker: &Waker) -> bool {
        self.pending.is_some_and(|(key, id)| set_waker(key, id, waker))
    }

    /// For a call that returns to the program now. A long transfer then goes on in the background.
    #[inline(always)]
    pub fn leave_running(&self) {
        if let Some((key, id)) = self.pending
            && lanes::with(key, |lane| lane.state.records[id].is_long())
        {
            background::leave_transfer(key);
        }
    }

    /// Cancels the transfer unless it has been matched. Its status says which.
    pub fn cancel(&mut self) {
        if let Some((key, id)) = self.pending {
            lanes::with(key, |lane| lane.cancel(id));
            wake::wake_listeners();
        }
    }

    /// Lets the transfer go on with nobody waiting for it.
    pub fn detach(mut self) {
        if let Some((key, id)) = self.pending.take() {
            lanes::with(key, |lane| lane.state.records.detach(id));
        }
    }
}

fn set_waker(key: LaneKey, id: RequestId, waker: &Waker) -> bool {
    lanes::with(key, |lane| match &mut lane.state.records[id].waker {
        Some(old) => old.clone_from(waker),
        empty => *empty = Some(waker.clone()),
    });
    true
}

impl Future for Transfer {
    type Output = Result<Status>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(outcome) = self.conclude() {
            return Poll::Ready(outcome.into_result());
        }
        self.set_waker(context.waker());
        Poll::Pending
    }
}

impl Drop for Transfer {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn let_go(key: LaneKey, id: RequestId) {
            let detach = || lanes::with(key, |lane| lane.let_go_of_buffer(id).then(|| lane.state.records.detach(id)));
            key.widened(|| wait::wait_until(detach));
        }
        if let Some((key, id)) = self.pending {
            let_go(key, id);
        }
    }
}
