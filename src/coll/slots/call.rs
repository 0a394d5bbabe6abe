//! One collective call on the slots: posting and reading.

use super::control::Position;
use super::region::{Audience, Geometry, Region, is_migratory};
use super::routes::Routes;
use crate::coll::demand::Demand;
use crate::coll::selection::{Algorithm, Kind, Selection, Shape};
use crate::coll::span::Span;
use crate::datatype::Buffer;
use crate::error;
use crate::error::{Class, Error, Result};
use crate::os::{clock, copy};
use crate::pml::{LONG_PIECE, Stores};
use std::ops::Range;
use std::pin::Pin;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

/// A post's label has the number of its slot, whether its data bypassed the cache, the kind of call, and a digest of
/// whatever else the ranks must agree on.
const SLOT: u32 = 0x3f;
const BYPASSED: u32 = 0x40;
const KIND: u32 = 0xf << KIND_SHIFT;
const KIND_SHIFT: u32 = 7;
const DIGEST_SHIFT: u32 = 11;

/// A collective that has an algorithm on the slots.
pub trait OnSlots: Demand {
    /// Whether some of this rank's part is left to be done over messages afterwards.
    #[inline(always)]
    fn leaves_messages(&self) -> bool {
        false
    }

    fn on_slots<W: Waiting>(
        &self, call: &mut SlotCall<'_, W>, algorithm: Algorithm,
    ) -> impl Future<Output = Result<()>>;
}

/// `None` if the call is to go by messages.
#[inline(always)]
pub fn choose<C: OnSlots>(selection: &Selection, collective: &C, region: &Region) -> Option<Algorithm> {
    let (Geometry { ranks, crowded, slot_bytes, .. }, follows_machine) = (region.geometry, region.follows_machine);
    let (bytes, regular) = (collective.bytes(ranks), collective.is_regular_under(selection));
    let item = collective.reduction().map_or(1, |(op, items)| op.item_bytes(items));
    let shape = Shape { ranks, bytes, regular, hosts: 0, one_host: true, follows_machine, item, slot_bytes, crowded };
    selection.on_slots(C::KIND, &shape)
}

/// Leaves the region's next call at once, so that the ranks which need our data get an error.
pub fn skip(region: &mut Region) -> Result<()> {
    region.call += 1;
    region.reach(Position { call: region.call + 1, step: 0 });
    Ok(())
}

/// What a rank can wait for.
#[derive(Clone, Copy)]
pub enum Need {
    Post { rank: usize, step: u32 },
    Room { step: u32, bytes: usize },
}

impl Need {
    /// The rank that is still to bring it about, if any.
    #[inline(always)]
    pub fn blocker(self, region: &mut Region, waiting: &impl Waiting) -> Option<usize> {
        match self {
            Need::Post { rank, step } => (!region.post(rank, region.at(step)).is_for(region.at(step))).then_some(rank),
            Need::Room { step, bytes } => {
                region.laggard(step, bytes, |rank, at| waiting.note_position(rank, at, false))
            }
        }
    }

    /// Why it will never come, if so. That looks at a line that the other rank writes in every call.
    pub fn hopeless(self, region: &Region) -> Option<Error> {
        let Need::Post { rank, step } = self else { return None };
        // In this order, as the rank may post just before it leaves the call.
        let (control, at) = (&region.controls[rank], region.at(step));
        let has_left = control.reached(at.call).call > at.call && !region.post(rank, at).is_for(at);
        has_left.then(|| match control.hints.failed_call.load(Relaxed) == at.call {
            true => error!(Other, "the call has failed on rank {rank}"),
            false => {
                error!(Truncate, "the ranks disagree on the length of the data, and rank {rank} has left the call")
            }
        })
    }
}

/// How a call waits: by blocking, as a task, or in the simulator.
pub trait Waiting {
    /// `need` is not met at present.
    fn poll(&self, region: &mut Region, need: Need, context: &mut Context<'_>) -> Poll<Result<()>>;

    /// A need has been met.
    #[inline(always)]
    fn note_progress(&self) {}

    /// Whether this is a barrier that all ranks are known to have begun. No post is then waited for.
    #[inline(always)]
    fn is_released(&self) -> bool {
        false
    }

    /// We read so many bytes of data that `rank` has written.
    #[inline(always)]
    fn note_read(&self, _rank: usize, _bytes: usize) {}

    /// We find a position in a post of `rank`, or else in its control block.
    #[inline(always)]
    fn note_position(&self, _rank: usize, _position: Position, _is_post: bool) {}
}

pub struct SlotCall<'a, W> {
    pub region: &'a mut Region,
    pub routes: &'a Routes,
    waiting: &'a W,
    label: u32,
    /// What our posts give as the call's length.
    pub length: usize,
    mismatch: Option<Error>,
    /// The copy of a vector with gaps.
    pub packed: Option<Box<Buffer>>,
}

/// Data in a rank's post, which stays there until we have [reached](SlotCall::reach) a later step.
#[derive(Clone, Copy)]
pub struct Piece {
    pub at: *const u8,
    /// Who wrote it, and how.
    from: usize,
    stores: Stores,
    /// [`SLOT`] if it lies in the post itself.
    slot: u32,
}

impl Piece {
    #[inline(always)]
    pub fn skip(self, bytes: usize) -> Piece {
        Piece { at: self.at.wrapping_add(bytes), ..self }
    }
}

/// Room in our own post or slot.
pub struct Room {
    pub at: *mut u8,
    bytes: usize,
    step: u32,
    slot: Option<usize>,
    /// `None` until something long has been put in for another core.
    stores: Option<Stores>,
}

impl<'a, W: Waiting> SlotCall<'a, W> {
    /// Begins the region's next call.
    #[inline(always)]
    pub fn begin(region: &'a mut Region, waiting: &'a W, kind: Kind) -> Self {
        region.call += 1;
        // With the number in the digest, a post of a much later call that is half written is never taken for ours.
        let label = (kind as u32) << KIND_SHIFT | (region.call as u32) << DIGEST_SHIFT;
        // SAFETY: the routes never change, lie outside the region's own memory, and live as long as it does.
        let routes = unsafe { &*std::ptr::from_ref(region.routes()) };
        Self { region, routes, waiting, label, length: 0, mismatch: None, packed: None }
    }

    /// Lets go of all posts of the call. A rank that still waits for one of ours gets an error.
    #[inline(always)]
    pub fn end(&mut self, result: Result<()>) -> Result<()> {
        let result = result.and_then(|()| self.mismatch.take().map_or(Ok(()), Err));
        if result.as_ref().is_err_and(|error| !self.is_told(error)) {
            return result;
        }
        let next = Position { call: self.region.call + 1, step: 0 };
        self.region.reach(next);
        if !self.region.geometry.crowded {
            // The line of our next post then crosses over while the program gets to its next call.
            copy::prepare_to_write(self.region.post(self.me(), next).inline());
        }
        result
    }

    /// The others hear of a death or a revocation by themselves, and must report that.
    #[cold]
    fn is_told(&self, error: &Error) -> bool {
        if !matches!(error.class(), Class::Truncate | Class::Count) {
            self.region.own.hints.failed_call.store(self.region.call, Relaxed);
        }
        !matches!(error.class(), Class::ProcFailed | Class::Revoked)
    }

    /// Makes lengths that vary from rank to rank a part of what the ranks must agree on. Returns the longest.
    #[inline(always)]
    pub fn agree_on(&mut self, lengths: impl Iterator<Item = usize>) -> usize {
        let (mut digest, mut longest) = (0_u64, 0);
        for length in lengths {
            digest = (digest.rotate_left(29) ^ length as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (self.length, longest) = (self.length.wrapping_add(length), length.max(longest));
        }
        self.label ^= ((digest >> 32) as u32) >> DIGEST_SHIFT << DIGEST_SHIFT;
        longest
    }

    #[inline(always)]
    pub fn me(&self) -> usize {
        self.region.me
    }

    #[inline(always)]
    pub fn ranks(&self) -> usize {
        self.region.geometry.ranks
    }

    /// We need no post of an earlier step any more. A rank must say so before it posts eight more.
    #[inline(always)]
    pub fn reach(&mut self, step: u32) {
        if step > 0 {
            self.region.reach(self.region.at(step));
        }
    }

    #[inline(always)]
    fn poll(&mut self, need: Need, context: &mut Context<'_>) -> Poll<Result<()>> {
        if need.blocker(self.region, self.waiting).is_some() {
            ready!(self.waiting.poll(self.region, need, context))?;
        }
        self.waiting.note_progress();
        Poll::Ready(Ok(()))
    }

    /// Waits until we may post `bytes` in `step`.
    #[inline(always)]
    pub fn room(&mut self, step: u32, bytes: usize, audience: Audience) -> impl Future<Output = Result<Room>> + Unpin {
        poll_fn(
            #[inline(always)]
            move |context| {
                ready!(self.poll(Need::Room { step, bytes }, context))?;
                let (slot, region) = (self.region.take(step, bytes, audience)?, &*self.region);
                let inline = || region.post(region.me, region.at(step)).inline();
                let at = slot.map_or_else(inline, |slot| region.slot(region.me, slot));
                Poll::Ready(Ok(Room { at, bytes, step, slot, stores: None }))
            },
        )
    }

    /// Copies `from` to `offset` in `room`, for one `reader` or for all. A long copy goes the way that they prefer.
    #[inline(always)]
    pub fn fill(&mut self, room: &mut Room, offset: usize, from: Span<'_>, reader: Option<usize>) {
        assert!(offset + from.bytes() <= room.bytes);
        // SAFETY: the range is inside the room.
        unsafe {
            match from.if_short() {
                Some(first) => copy::short(first, room.at.add(offset), from.bytes()),
                None if room.slot.is_some_and(is_migratory) => {
                    Span::at(room.at.add(offset), from.bytes()).copy_from(from)
                }
                None => room.stores = fill_any(self.region, room.stores, from, room.at.add(offset), reader),
            }
        }
    }

    #[inline(always)]
    pub fn publish(&mut self, room: Room) {
        let (region, at) = (&*self.region, self.region.at(room.step));
        let bypassed = if room.stores == Some(Stores::NonTemporal) { BYPASSED } else { 0 };
        let label = self.label | bypassed | room.slot.map_or(SLOT, |slot| slot as u32);
        region.post(region.me, at).publish(at, label, self.length);
        region.wake_sleepers();
        if let Some(slot) = room.slot.filter(|&slot| !region.geometry.crowded && !is_migratory(slot)) {
            copy::prepare_to_fill(region.slot(region.me, region.slot_after(slot, 2)), room.bytes);
        }
    }

    /// Posts `from` in `step`.
    #[inline(always)]
    pub fn post(&mut self, step: u32, from: Span<'_>, audience: Audience) -> impl Future<Output = Result<()>> {
        poll_fn(
            #[inline(always)]
            move |context| {
                let mut room = ready!(Pin::new(&mut self.room(step, from.bytes(), audience)).poll(context))?;
                self.fill(
                    &mut room,
                    0,
                    from,
                    if let Audience::One(rank) = audience { Some(rank.into()) } else { None },
                );
                self.publish(room);
                Poll::Ready(Ok(()))
            },
        )
    }

    /// Waits for the post of `rank` in `step`, and returns the length that it gives.
    #[inline(always)]
    pub fn arrival(&mut self, rank: usize, step: u32) -> impl Future<Output = Result<usize>> + Unpin {
        poll_fn(
            #[inline(always)]
            move |context| {
                ready!(self.poll(Need::Post { rank, step }, context))?;
                self.waiting.note_position(rank, self.region.at(step), true);
                let post = self.region.post(rank, self.region.at(step));
                if post.label() & !(SLOT | BYPASSED) != self.label && !self.waiting.is_released() {
                    return Poll::Ready(Err(disagreement(rank, post.label() ^ self.label)));
                }
                if let slot @ 0..SLOT = post.label() & SLOT
                    && is_migratory(slot as usize)
                    && !self.waiting.is_released()
                {
                    self.region.adopt(slot as usize);
                }
                Poll::Ready(Ok(post.length()))
            },
        )
    }

    /// Waits for a post that must give the same length as ours.
    #[inline(always)]
    pub fn read(&mut self, rank: usize, step: u32) -> impl Future<Output = Result<Piece>> {
        poll_fn(
            #[inline(always)]
            move |context| {
                let theirs = ready!(Pin::new(&mut self.arrival(rank, step)).poll(context))?;
                Poll::Ready(same_length(rank, theirs, self.length).map(|()| self.piece(rank, step)))
            },
        )
    }

    /// The data of a post that has arrived, or of our own.
    #[inline(always)]
    pub fn piece(&self, rank: usize, step: u32) -> Piece {
        let post = self.region.post(rank, self.region.at(step));
        let (label, slot) = (post.label(), post.label() & SLOT);
        let at = if slot == SLOT { post.inline() } else { self.region.slot(rank, slot as usize) };
        Piece { at, from: rank, stores: if label & BYPASSED == 0 { Stores::Cached } else { Stores::NonTemporal }, slot }
    }

    /// Before reading `bytes` of `piece`. Some long reads are timed, to tell writers which way to take. Data from a rank
    /// that takes turns with us, or in a migratory slot, says nothing about that.
    #[inline(always)]
    pub fn begin_reading(&mut self, piece: Piece, bytes: usize) -> Option<u64> {
        let region = &mut *self.region;
        let is_telling = bytes >= LONG_PIECE
            && !is_migratory(piece.slot as usize)
            && !region.own.shares_processor(&region.controls[piece.from]);
        (is_telling && region.reading.wants_sample(piece.stores)).then(clock::ticks)
    }

    #[inline(always)]
    pub fn end_reading(&mut self, piece: Piece, bytes: usize, began: Option<u64>) {
        if let Some(began) = began {
            let advice = &self.region.own.hints.bypass_penalty;
            self.region.reading.record(piece.stores, bytes, clock::ticks().wrapping_sub(began), advice);
        }
    }

    /// Tells the simulator that `bytes` of `piece` are read.
    #[inline(always)]
    pub fn note_read(&self, piece: Piece, bytes: usize) {
        if piece.slot != SLOT && piece.from != self.me() {
            self.waiting.note_read(piece.from, bytes);
        }
    }

    /// Copies the start of `piece` to `to`.
    ///
    /// # Safety
    /// The piece must be that long.
    #[inline(always)]
    pub unsafe fn store(&mut self, piece: Piece, to: Span<'_>) {
        self.note_read(piece, to.bytes());
        let began = self.begin_reading(piece, to.bytes());
        // SAFETY: the caller's promise.
        unsafe { to.store(piece.at) };
        self.end_reading(piece, to.bytes(), began);
    }

    /// Holds back a length error until the call ends, so that the other ranks get their data.
    #[inline(always)]
    pub fn defer(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.mismatch.get_or_insert(error);
        }
    }
}

/// Returns the way that long data has gone in this room.
#[inline(never)]
unsafe fn fill_any(
    region: &mut Region, stores: Option<Stores>, from: Span<'_>, at: *mut u8, reader: Option<usize>,
) -> Option<Stores> {
    // SAFETY: the caller gives room that nobody else touches before it is published.
    let (out, (buffer, start)) = (unsafe { slice::from_raw_parts_mut(at, from.bytes()) }, from.in_buffer());
    // The next reader on another core stands for all such. Data for one that takes turns with us stays in this cache.
    let (me, ranks) = (region.me, region.geometry.ranks);
    let readers = reader.map_or(me + 1..me + ranks, |rank| rank..rank + 1).filter(|_| from.bytes() >= LONG_PIECE);
    let Some(reader) = readers.map(|rank| &region.controls[rank % ranks]).find(|it| !region.own.shares_processor(it))
    else {
        buffer.pack(start, out);
        return stores;
    };
    let stores = stores.unwrap_or_else(|| region.writing.choose(&reader.hints.bypass_penalty));
    region.writing.write(stores, &buffer, start, out);
    Some(stores)
}

/// [`std::future::poll_fn`], of which nothing is left in a call that never has to be polled again.
#[inline(always)]
fn poll_fn<T>(poll: impl FnMut(&mut Context<'_>) -> Poll<T> + Unpin) -> impl Future<Output = T> + Unpin {
    struct Inlined<F>(F);

    impl<T, F: FnMut(&mut Context<'_>) -> Poll<T> + Unpin> Future for Inlined<F> {
        type Output = T;

        #[inline(always)]
        fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
            self.get_mut().0(context)
        }
    }
    Inlined(poll)
}

#[cold]
fn disagreement(rank: usize, differences: u32) -> Error {
    match differences & KIND {
        0 => error!(Truncate, "rank {rank} gives other lengths for the blocks than this rank does"),
        _ => error!(NotSame, "rank {rank} is in a different collective call on this communicator"),
    }
}

#[inline(always)]
pub fn same_length(rank: usize, theirs: usize, ours: usize) -> Result<()> {
    #[cold]
    fn differ(rank: usize, theirs: usize, ours: usize) -> Error {
        let class = if theirs > ours { Class::Truncate } else { Class::Count };
        Error::new(class, format_args!("rank {rank} takes part with {theirs} bytes, but this rank with {ours}"))
    }
    if theirs == ours { Ok(()) } else { Err(differ(rank, theirs, ours)) }
}

/// Checks what `rank` sends against the room for it.
#[inline(always)]
pub fn fits(rank: usize, sent: usize, room: usize, is_exact: impl FnOnce() -> bool) -> Result<()> {
    if sent < room && !is_exact() { Ok(()) } else { same_length(rank, sent, room) }
}

/// A length cut into pieces. There is always at least one.
#[derive(Clone, Copy)]
pub struct Pieces {
    pub bytes: usize,
    pub each: usize,
}

impl Pieces {
    #[inline(always)]
    pub fn count(self) -> u32 {
        if self.bytes <= self.each { 1 } else { self.bytes.div_ceil(self.each) as u32 }
    }

    #[inline(always)]
    pub fn range(self, piece: u32) -> Range<usize> {
        let start = piece as usize * self.each;
        start..self.bytes.min(start + self.each)
    }
}
