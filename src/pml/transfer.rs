//! Sends and receives, and the handle of one that has been started.

use super::channel::Channel;
use super::ids::{Mode, Outcome, Rank, RequestId, Status, Tag};
use super::lane::Lane;
use super::progress::lanes;
use super::wait::{self, background::LeftRunning};
use super::wake;
use crate::datatype::Buffer;
use crate::error::{Class, Error, Result};
use crate::os::lock::{LANES, LaneKey};
use std::future::poll_fn;
use std::marker::PhantomData;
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

/// Sends word that a message cannot be read. Its receive matches that, and fails.
#[cold]
pub fn send_failure(channel: &Rc<Channel>, to: Rank, tag: Tag) {
    lanes::with(channel.lane(), |lane| lane.send_failure(channel, channel.peers().peer(to), tag));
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
///
/// It is one word, and its outcome is read where it lies. A processor stalls when it copies a struct that was just built.
#[must_use]
pub struct Transfer(Place);

/// The slot of a record and its lane, or one of the constants.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place(usize, PhantomData<LaneKey>);

impl Place {
    const EMPTY: Place = Place(0, PhantomData);
    const NOBODY: Place = Place(1, PhantomData);

    #[inline(always)]
    fn record(self) -> Option<(LaneKey, usize)> {
        // SAFETY: it was made from a key, and cannot leave its thread either.
        (self.0 >= LANES).then(|| (unsafe { LaneKey::from_index(self.0) }, self.0 / LANES - 1))
    }

    /// `None` if there is no record.
    #[inline(always)]
    fn with<T>(self, work: impl FnOnce(&mut Lane, RequestId) -> T) -> Option<T> {
        let (key, slot) = self.record()?;
        Some(lanes::with(
            key,
            #[inline(always)]
            |lane| {
                let id = lane.state.records.id_at(slot);
                work(lane, id)
            },
        ))
    }

    fn set_waker(self, waker: &Waker) {
        self.with(|lane, id| lane.state.records[id].set_waker(waker));
    }
}

impl Transfer {
    /// One that has succeeded, with an empty status.
    pub const EMPTY: Transfer = Transfer(Place::EMPTY);
    /// A receive from `MPI_PROC_NULL`.
    pub const FROM_NOBODY: Transfer = Transfer(Place::NOBODY);

    #[inline(always)]
    pub(super) fn started(key: LaneKey, id: Option<RequestId>) -> Transfer {
        Transfer(id.map_or(Place::EMPTY, |id| Place((id.slot() + 1) * LANES + key.index(), PhantomData)))
    }

    /// A send to or a receive from `MPI_PROC_NULL`.
    pub fn with_nobody(channel: &Rc<Channel>) -> Transfer {
        channel.require_unrevoked().map_or_else(
            |error| {
                Transfer::started(channel.lane(), Some(lanes::with(channel.lane(), |lane| lane.refuse(channel, error))))
            },
            |()| Transfer::FROM_NOBODY,
        )
    }

    /// Shows the outcome to `read`, if there is one yet. If it is to be `taken`, the transfer is empty afterwards. Makes no
    /// progress, and neither may `read`.
    #[inline(always)]
    pub fn if_ended<T>(&mut self, taken: bool, read: impl FnOnce(&Outcome) -> T) -> Option<T> {
        let place = self.0;
        let value = match place.record() {
            None => read(if place == Place::EMPTY { &Outcome::EMPTY } else { &Outcome::FROM_NOBODY }),
            Some((key, slot)) => lanes::with(
                key,
                #[inline(always)]
                |lane| lane.state.records.if_finished(slot, taken, read),
            )?,
        };
        if taken {
            self.0 = Place::EMPTY;
        }
        Some(value)
    }

    /// For an unmatched wildcard receive, the error of `class` that an unacknowledged death gives it.
    #[inline(always)]
    pub fn stall(&self, class: Class) -> Option<Error> {
        #[cold]
        fn after_failure(place: Place, class: Class) -> Option<Error> {
            place.with(|lane, id| lane.state.records[id].stall(class))?
        }
        if super::channel::failure_epoch() == 0 { None } else { after_failure(self.0, class) }
    }

    /// Whether it has ended, for a caller that cannot leave a stalled receive pending.
    #[inline(always)]
    fn has_ended(&mut self) -> bool {
        self.if_ended(false, |_| ()).is_some() || self.fail_if_stalled()
    }

    /// True if it was stalled.
    #[inline(always)]
    fn fail_if_stalled(&mut self) -> bool {
        #[cold]
        fn fail(place: Place, error: Error) {
            place.with(|lane, id| {
                lane.cancel(id);
                lane.state.records[id].outcome = error.into();
            });
        }
        self.stall(Class::ProcFailed).map(|error| fail(self.0, error)).is_some()
    }

    /// Gives what `read` takes from the status.
    #[inline(always)]
    fn poll_for<T>(&mut self, context: &Context<'_>, read: impl Fn(&Status) -> T) -> Poll<Result<T>> {
        let take = |outcome: &Outcome| outcome.result().map(|()| read(&outcome.status));
        let result = self.if_ended(true, take).or_else(|| self.fail_if_stalled().then(|| self.if_ended(true, take))?);
        if result.is_none() && !wake::is_idle(context.waker()) {
            self.set_waker(context.waker());
        }
        result.map_or(Poll::Pending, Poll::Ready)
    }

    /// Awaits the whole status.
    pub async fn status(mut self) -> Result<Status> {
        poll_fn(|context| self.poll_for(context, |status| *status)).await
    }

    /// Waits, and shows the outcome to `read`.
    #[inline(always)]
    pub fn wait_with<T>(mut self, read: impl FnOnce(&Outcome) -> T) -> T {
        let place = self.0;
        if let Some((key, _)) = place.record() {
            let enlist = move |waker: &Waker| {
                place.set_waker(waker);
                true
            };
            wait::wait_on(
                key,
                None,
                &enlist,
                #[inline(always)]
                || self.has_ended().then_some(()),
            );
        }
        self.if_ended(true, read).expect("it has ended")
    }

    #[inline(always)]
    pub fn wait(self) -> Result<()> {
        self.wait_with(Outcome::result)
    }

    /// Has `waker` woken when the transfer ends.
    pub fn set_waker(&self, waker: &Waker) {
        self.0.set_waker(waker);
    }

    /// What a call that returns to the program now leaves for the background.
    #[inline(always)]
    pub fn left_running(&self) -> LeftRunning {
        let is_long = |lane: &mut Lane, id| {
            let bytes = lane.state.records[id].buffer.bytes();
            lane.state.records.needs_background(id, bytes)
        };
        match self.0.record() {
            Some((key, _)) if self.0.with(is_long) == Some(true) => LeftRunning::Transfer(key),
            _ => LeftRunning::Nothing,
        }
    }

    /// Cancels the transfer unless it has been matched. Its status says which.
    pub fn cancel(&mut self) {
        self.0.with(Lane::cancel).inspect(|()| wake::wake_listeners());
    }

    /// Lets the transfer go on with nobody waiting for it.
    pub fn detach(mut self) {
        std::mem::replace(&mut self.0, Place::EMPTY).with(|lane, id| lane.state.records.detach(id));
    }
}

/// Gives the bytes that a receive has got. They stay in a register, where copying a status would stall.
impl Future for Transfer {
    type Output = Result<usize>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_for(context, |status| status.bytes)
    }
}

impl Drop for Transfer {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        fn let_go(key: LaneKey, place: Place) {
            let detach = || place.with(|lane, id| lane.let_go_of_buffer(id).then(|| lane.state.records.detach(id)))?;
            key.widened(|| wait::wait_until(detach));
        }
        if let Some((key, _)) = self.0.record() {
            let_go(key, self.0);
        }
    }
}
