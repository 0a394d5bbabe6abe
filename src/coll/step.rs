//! What an algorithm sees: a network of ranks, and the transfers of one collective call on it.

use super::hierarchy::{Hierarchy, Level};
use super::selection::{Algorithm, Kind, Selection, Shape};
use super::slots::OnSlots;
use super::stream::Stream;
use crate::datatype::Buffer;
use crate::error::{Class, Error, Result};
use crate::pml::Tag;
use crate::{ensure, error};
use smallvec::SmallVec;
use std::cell::{Cell, OnceCell};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// The most transfers that an algorithm with a peer for every rank keeps in flight.
pub const WINDOW: usize = 16;

/// Ranks that exchange messages, in order between each pair. A transfer starts when it is made.
pub trait Network: Sized {
    /// Gives the bytes that a receive has got.
    type Transfer: Future<Output = Result<usize>> + Unpin;

    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// The size of the other group, if there are two. Messages then go to and come from its ranks.
    fn remote_size(&self) -> Option<usize>;
    fn send(&self, to: usize, tag: Tag, data: &Buffer) -> Self::Transfer;

    /// A message that fails its receive, even one that accepts any length.
    fn send_failure(&self, to: usize, tag: Tag) -> Self::Transfer {
        self.send(to, tag, &Buffer::empty())
    }

    fn recv(&self, from: usize, tag: Tag, data: &Buffer) -> Self::Transfer;
    /// Lets a transfer go on with nobody waiting for it.
    fn detach(_transfer: &mut Self::Transfer) {}
    /// The ranks of this process's own group, in a network of two groups.
    fn own_group(&self) -> &Self;
    fn spread(&self) -> Spread;
    /// The hierarchy of a network on one host, once all of its ranks have said where they run.
    async fn locate(&self) -> Result<&Hierarchy>;
    /// For a network that is clustered, or located and not flat.
    fn levels(&self) -> &Levels<Self>;
    fn selection(&self) -> &Selection;
    /// Counts a call, and tells whether it is to try the slots.
    fn admits(&self, call: &Call<'_>, kind: Kind) -> bool;
    /// Makes an admitted call on the slots, or returns `None`, on all ranks alike, to have it made over messages.
    async fn on_slots<C: OnSlots>(step: Step<'_, Self>, collective: &C) -> Option<Result<()>>;
}

/// Where the ranks of a network are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spread {
    /// All share memory.
    OneHost,
    /// On so many hosts, of which some have several.
    Clustered(usize),
    Apart,
}

/// The outermost level of a network's hierarchy, as one rank sees it.
pub struct Levels<N> {
    pub level: Level,
    /// The ranks of this rank's domain, which may be divided again.
    pub domain: N,
    /// The leader of every domain, if this rank is one.
    pub leaders: Option<N>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Domain,
    Leaders,
}

impl<N> Levels<N> {
    /// `make` makes a network of some of the ranks. It gets their hierarchy, unless they are a host, which has its own.
    pub fn new(
        hierarchy: &Hierarchy, me: usize, spread: Spread, make: impl Fn(Part, &[usize], Option<Hierarchy>) -> N,
    ) -> Self {
        let level = hierarchy.outermost().expect("the network is not flat").clone();
        let here = level.around(me);
        let domain = make(Part::Domain, here, (spread == Spread::OneHost).then(|| hierarchy.among(here)));
        let leaders = (here[0] == me).then(|| make(Part::Leaders, &level.leaders(), Some(Hierarchy::default())));
        Self { level, domain, leaders }
    }
}

/// A collective that has algorithms over messages.
pub trait Perform: OnSlots + Sized {
    /// With [`Algorithm::Slots`], it does just what the slots have left.
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()>;

    /// Chooses an algorithm, and runs it. The part on the slots is boxed, as a blocking call seldom comes to it this way.
    async fn perform<N: Network>(&self, step: Step<'_, N>) -> Result<()> {
        if step.network.admits(step.call, Self::KIND)
            && let Some(result) = Box::pin(N::on_slots(step, self)).await
        {
            return after_slots(self, step, result).await;
        }
        self.by_messages(step).await
    }

    /// [`Perform::perform`] with the part over messages boxed instead, which is many times larger.
    async fn perform_as_task<N: Network>(&self, step: Step<'_, N>) -> Result<()> {
        if step.network.admits(step.call, Self::KIND)
            && let Some(result) = N::on_slots(step, self).await
        {
            return after_slots(self, step, result).await;
        }
        Box::pin(self.by_messages(step)).await
    }

    async fn by_messages<N: Network>(&self, step: Step<'_, N>) -> Result<()> {
        let (network, ranks, selection) = (step.network, step.size(), step.network.selection());
        let spread = if ranks > 2 && !step.is_inter() { network.spread() } else { Spread::Apart };
        let (one_host, regular) = (spread == Spread::OneHost, self.is_regular_under(selection));
        let follows_machine = one_host && regular && self.may_round() && network.locate().await?.outermost().is_some();
        let hosts = if let Spread::Clustered(hosts) = spread { hosts } else { 0 };
        let bytes = self.bytes(step.peers());
        let shape = Shape { ranks, bytes, regular, hosts, one_host, follows_machine, ..Shape::default() };
        self.over_messages(step, selection.over_messages(Self::KIND, &shape)).await
    }
}

/// A length error is held back, so that the later stages go on and no other host waits.
async fn after_slots<N: Network>(collective: &impl Perform, step: Step<'_, N>, result: Result<()>) -> Result<()> {
    step.call.defer(result)?;
    if collective.leaves_messages() { Box::pin(collective.over_messages(step, Algorithm::Slots)).await } else { Ok(()) }
}

#[derive(Clone, Copy)]
pub enum Form<'a> {
    Blocking,
    Nonblocking,
    Persistent(&'a Stream),
    /// One that keeps to messages, as it may begin at any time.
    Messages,
}

/// The state of one collective call on one rank.
pub struct Call<'a> {
    pub tag: Tag,
    pub form: Form<'a>,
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

impl<'f> Call<'f> {
    #[inline(always)]
    pub fn new(tag: Tag, form: Form<'f>) -> Self {
        Self {
            tag,
            form,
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

    /// This rank has no data to give. It still takes part, so that the others hear of it and later calls meet.
    #[cold]
    pub fn fail(&self, error: Error) {
        self.mismatch.get_or_init(|| error);
    }

    /// Holds a length error back until the call ends.
    #[inline(always)]
    fn defer(&self, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if is_of_length(&error) => {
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
    pub call: &'a Call<'a>,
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

    #[inline(always)]
    pub fn send(self, to: usize, data: &Buffer) -> Pending<'a, N> {
        let transfer = match self.call.mismatch.get() {
            None => self.network.send(to, self.call.tag, data),
            Some(error) if is_of_length(error) => self.network.send(to, self.call.tag, &Buffer::empty()),
            Some(_) => self.network.send_failure(to, self.call.tag),
        };
        Pending { transfer, least: 0, call: self.call }
    }

    /// Sends the algorithm's own data, which no mismatch spoils.
    pub fn send_intact(self, to: usize, data: &Buffer) -> Pending<'a, N> {
        Pending { transfer: self.network.send(to, self.call.tag, data), least: 0, call: self.call }
    }

    /// Receives exactly what `data` holds.
    #[inline(always)]
    pub fn recv(self, from: usize, data: &Buffer) -> Pending<'a, N> {
        self.recv_block(from, data, true)
    }

    /// Unless `exact`, also accepts a shorter message, as programs expect of the calls that take arrays of counts.
    #[inline(always)]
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
        let bytes = self.network.recv(from, self.call.tag, data).await.inspect(|&bytes| self.note_length(bytes));
        self.call.defer(bytes.and_then(|bytes| check_length(bytes, data.bytes().min(1))))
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
        Exchange::of(Some(self.send(to, send)), self.recv(from, recv))
    }

    /// Makes one transfer with every rank that is not this process, a few at a time.
    pub async fn with_each_other_rank(self, transfer: impl Fn(usize) -> Pending<'a, N>) -> Result<()> {
        self.with_each((0..self.peers()).filter(|&rank| self.is_inter() || rank != self.rank()), transfer).await
    }

    pub async fn with_each(
        self, ranks: impl Iterator<Item = usize>, transfer: impl Fn(usize) -> Pending<'a, N>,
    ) -> Result<()> {
        let mut in_flight = InFlight::new();
        for rank in ranks {
            in_flight.drain_to(WINDOW - 1).await?;
            in_flight.push(transfer(rank));
        }
        in_flight.finish().await
    }

    pub fn has_mismatch(self) -> bool {
        self.call.mismatch.get().is_some()
    }

    /// A message to oneself.
    pub fn copy(self, from: &Buffer, to: &Buffer) -> Result<()> {
        self.copy_block(from, to, false)
    }

    /// [`Self::recv_block`] of data that has come another way.
    pub fn store_block(self, data: &[u8], to: &Buffer, exact: bool) -> Result<()> {
        to.unpack(0, &data[..data.len().min(to.bytes())]);
        self.call.defer(match (data.len(), to.bytes()) {
            (sent, room) if sent > room => Err(error!(Truncate, "{sent} bytes arrived, but the buffer holds {room}")),
            (sent, room) => check_length(sent, if exact { room } else { 0 }),
        })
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
    call: &'a Call<'a>,
}

impl<N: Network> Future for Pending<'_, N> {
    type Output = Result<()>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if self.call.is_released.get() {
            N::detach(&mut self.transfer);
            return Poll::Ready(Ok(()));
        }
        let result = ready!(Pin::new(&mut self.transfer).poll(context));
        Poll::Ready(self.call.defer(result.and_then(|bytes| check_length(bytes, self.least))))
    }
}

#[inline]
fn is_of_length(error: &Error) -> bool {
    matches!(error.class(), Class::Truncate | Class::Count)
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

impl<'a, N: Network> Exchange<'a, N> {
    #[inline(always)]
    pub fn of(send: Option<Pending<'a, N>>, recv: Pending<'a, N>) -> Self {
        Self { send, recv: Some(recv) }
    }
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
