//! What an algorithm sees: a network of ranks, and the transfers of one collective call on it.

use super::Team;
use super::hosts::Hosts;
use super::selection::Selection;
use crate::datatype::Buffer;
use crate::ensure;
use crate::error::{Class, Error, Result};
use crate::pml::{Status, Tag};
use smallvec::SmallVec;
use std::cell::{Cell, OnceCell};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// The most transfers that an algorithm with a peer for every rank keeps in flight.
pub const WINDOW: usize = 16;

/// Ranks that exchange messages, in order between each pair. A transfer starts when it is made.
pub trait Network: Sized {
    type Transfer: Future<Output = Result<Status>> + Unpin;

    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// The size of the other group, if there are two. Messages then go to and come from its ranks.
    fn remote_size(&self) -> Option<usize>;
    fn send(&self, to: usize, tag: Tag, data: &Buffer) -> Self::Transfer;
    fn recv(&self, from: usize, tag: Tag, data: &Buffer) -> Self::Transfer;
    /// Lets a transfer go on with nobody waiting for it.
    fn detach(_transfer: &mut Self::Transfer) {}
    /// The ranks of this process's own group, in a network of two groups.
    fn own_group(&self) -> &Self;
    /// Whether there are several hosts, and some host has several ranks.
    fn is_clustered(&self) -> bool;
    fn hosts(&self) -> &Hosts<Self>;
    /// Whether this is one of the levels of another network's [`Network::hosts`].
    fn is_level(&self) -> bool;
    fn selection(&self) -> &Selection;
    /// The team whose shared memory a blocking call may use in place of messages.
    fn team(&self) -> Option<&Team>;
}

/// The state of one collective call on one rank.
pub struct Call {
    tag: Tag,
    blocking: bool,
    /// Set when ranks turn out to disagree on a length. The call goes on so that nobody hangs, but sends only empty
    /// messages, which pass the error on to every rank that would have had bad data from this one.
    mismatch: OnceCell<Error>,
    /// Set on a barrier that all ranks are known to have begun. It then starts its transfers, and waits for none.
    pub is_released: Cell<bool>,
    /// Whether the root of this broadcast or scatter may send less than there is room for.
    pub forgives_spare_room: bool,
    /// The root's length in such a broadcast, once it has turned out shorter.
    shortened: Cell<Option<usize>>,
}

impl Call {
    pub fn new(tag: Tag, blocking: bool) -> Self {
        Self {
            tag,
            blocking,
            mismatch: OnceCell::new(),
            is_released: Cell::new(false),
            forgives_spare_room: false,
            shortened: Cell::new(None),
        }
    }

    pub fn on<'a, N>(&'a self, network: &'a N) -> Step<'a, N> {
        Step { network, call: self }
    }

    pub fn outcome(&self) -> Result<()> {
        self.mismatch.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Holds a length error back until the call ends.
    fn defer(&self, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if matches!(error.class(), Class::Truncate | Class::Count) => {
                self.mismatch.get_or_init(|| error);
                Ok(())
            }
            other => other,
        }
    }
}

/// One call, on the whole of a network or on a part of it.
pub struct Step<'a, N> {
    pub network: &'a N,
    call: &'a Call,
}

impl<N> Clone for Step<'_, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<N> Copy for Step<'_, N> {}

impl<'a, N: Network> Step<'a, N> {
    pub fn rank(self) -> usize {
        self.network.rank()
    }

    pub fn size(self) -> usize {
        self.network.size()
    }

    pub fn is_inter(self) -> bool {
        self.network.remote_size().is_some()
    }

    /// The number of ranks that messages can address.
    pub fn peers(self) -> usize {
        self.network.remote_size().unwrap_or(self.size())
    }

    /// The rank `distance` places after this one, round the ring.
    pub fn after(self, distance: usize) -> usize {
        let rank = self.rank() + distance;
        if rank < self.size() { rank } else { rank - self.size() }
    }

    pub fn before(self, distance: usize) -> usize {
        self.after(self.size() - distance)
    }

    /// The same call among some of the ranks.
    pub fn among(self, part: &'a N) -> Self {
        self.call.on(part)
    }

    pub fn own_group(self) -> Self {
        self.among(self.network.own_group())
    }

    /// The team for a path through shared memory, which only a blocking call can take.
    pub fn blocking_team(self) -> Option<&'a Team> {
        self.network.team().filter(|_| self.call.blocking)
    }

    pub fn send(self, to: usize, data: &Buffer) -> Pending<'a, N> {
        let transfer = match self.call.mismatch.get() {
            None => self.network.send(to, self.call.tag, data),
            Some(_) => self.network.send(to, self.call.tag, &Buffer::empty()),
        };
        Pending { transfer, least: 0, call: self.call }
    }

    /// Receives exactly what `data` holds.
    pub fn recv(self, from: usize, data: &Buffer) -> Pending<'a, N> {
        self.recv_block(from, data, true)
    }

    /// Unless `exact`, also accepts a shorter message, as programs expect of the calls that take arrays of counts.
    pub fn recv_block(self, from: usize, data: &Buffer, exact: bool) -> Pending<'a, N> {
        let transfer = self.network.recv(from, self.call.tag, data);
        Pending { transfer, least: if exact { data.bytes() } else { 0 }, call: self.call }
    }

    pub fn forgives_spare_room(self) -> bool {
        self.call.forgives_spare_room
    }

    /// Receives the data of a broadcast, and notes its length if that may be short. An empty message tells of an error.
    pub async fn recv_broadcast(self, from: usize, data: &Buffer) -> Result<()> {
        if !self.call.forgives_spare_room || data.contiguous().is_none() {
            return self.recv_block(from, data, true).await;
        }
        let status =
            self.network.recv(from, self.call.tag, data).await.inspect(|status| self.note_length(status.bytes));
        self.call.defer(status.and_then(|status| check_length(status.bytes, data.bytes().min(1))))
    }

    pub fn note_length(self, bytes: usize) {
        self.call.shortened.set(Some(bytes).filter(|&bytes| bytes > 0 && self.call.forgives_spare_room));
    }

    /// The part of a broadcast's buffer that the root has filled, as far as is known.
    pub fn filled(self, data: &Buffer) -> Buffer {
        let shortened = self.call.shortened.get().filter(|&bytes| bytes < data.bytes());
        shortened.and_then(|bytes| Some(data.as_bytes()?.slice(0, bytes))).unwrap_or_else(|| data.clone())
    }

    /// Sends and receives at once. The result is to be awaited next.
    pub fn exchange(self, to: usize, send: &Buffer, from: usize, recv: &Buffer) -> Exchange<'a, N> {
        Exchange { send: Some(self.send(to, send)), recv: Some(self.recv_block(from, recv, true)) }
    }

    /// Makes one transfer with every rank that is not this process, a few at a time.
    pub async fn with_each_other_rank(self, transfer: impl Fn(usize) -> Pending<'a, N>) -> Result<()> {
        let mut in_flight = InFlight::new();
        for rank in (0..self.peers()).filter(|&rank| self.is_inter() || rank != self.rank()) {
            in_flight.drain_to(WINDOW - 1).await?;
            in_flight.push(transfer(rank));
        }
        in_flight.finish().await
    }

    /// Holds back the length error of a stage on the slots, so that the other hosts hear of it and do not wait.
    pub fn defer(self, result: Result<()>) -> Result<()> {
        self.call.defer(result)
    }

    pub fn has_mismatch(self) -> bool {
        self.call.mismatch.get().is_some()
    }

    /// A message to oneself.
    pub fn copy(self, from: &Buffer, to: &Buffer) -> Result<()> {
        self.copy_block(from, to, false)
    }

    /// [`Self::recv_block`] from oneself.
    pub fn copy_block(self, from: &Buffer, to: &Buffer, exact: bool) -> Result<()> {
        let least = if exact { to.bytes() } else { 0 };
        self.call.defer(to.copy_from(from).and_then(|()| check_length(from.bytes(), least)))
    }
}

/// A transfer under way.
#[must_use]
pub struct Pending<'a, N: Network> {
    transfer: N::Transfer,
    least: usize,
    call: &'a Call,
}

impl<N: Network> Future for Pending<'_, N> {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if self.call.is_released.get() {
            N::detach(&mut self.transfer);
            return Poll::Ready(Ok(()));
        }
        let result = ready!(Pin::new(&mut self.transfer).poll(context));
        Poll::Ready(self.call.defer(result.and_then(|status| check_length(status.bytes, self.least))))
    }
}

#[inline]
fn check_length(bytes: usize, least: usize) -> Result<()> {
    ensure!(bytes >= least, Truncate, "the lengths disagree: {bytes} bytes arrived where {least} were expected");
    Ok(())
}

/// A send and a receive under way.
#[must_use]
pub struct Exchange<'a, N: Network> {
    send: Option<Pending<'a, N>>,
    recv: Option<Pending<'a, N>>,
}

impl<N: Network> Future for Exchange<'_, N> {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { send, recv } = self.get_mut();
        for half in [recv, send] {
            if let Some(pending) = half {
                ready!(Pin::new(pending).poll(context))?;
                *half = None;
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Transfers under way, oldest first.
pub struct InFlight<'a, N: Network>(SmallVec<[Pending<'a, N>; 4]>);

impl<'a, N: Network> InFlight<'a, N> {
    pub fn new() -> Self {
        Self(SmallVec::new())
    }

    pub fn push(&mut self, pending: Pending<'a, N>) {
        self.0.push(pending);
    }

    /// Waits until no more than the newest `limit` transfers are left.
    pub async fn drain_to(&mut self, limit: usize) -> Result<()> {
        let excess = self.0.len().saturating_sub(limit);
        for pending in &mut self.0[..excess] {
            pending.await?;
        }
        self.0.drain(..excess);
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<()> {
        self.drain_to(0).await
    }
}

impl<'a, N: Network> FromIterator<Pending<'a, N>> for InFlight<'a, N> {
    fn from_iter<I: IntoIterator<Item = Pending<'a, N>>>(transfers: I) -> Self {
        Self(transfers.into_iter().collect())
    }
}
