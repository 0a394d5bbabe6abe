//! The collectives in which each block has one reader: gather, scatter, alltoall and the neighbourhoods, even or not.
//!
//! A rank posts a piece of each of its blocks, behind a list that says whose they are and whether more is to come. So
//! nobody needs to know another's lengths. It costs α + 2nβ, for the n bytes that one rank sends.

use super::call::{OnSlots, SlotCall, Waiting, fits};
use super::region::{Audience, Geometry};
use crate::coll::blocks::Blocks;
use crate::coll::calls::{Alltoall, Gather, NeighbourExchange, Scatter};
use crate::coll::edges::MOST_PARALLEL_EDGES;
use crate::coll::selection::{Algorithm, Kind};
use crate::coll::span::Span;
use crate::datatype::Buffer;
use crate::error;
use crate::error::{Error, Result};
use crate::os::copy::{self, LINE};
use std::ops::Range;

/// A longer piece starts on a cache line.
const LONGEST_UNALIGNED: usize = 256;

/// In the list of a post: the reader, whether its block goes on, and where this piece of it is.
#[derive(Clone, Copy)]
struct Entry(u64);

impl Entry {
    #[inline(always)]
    fn new(reader: usize, goes_on: bool, start: usize, bytes: usize) -> Self {
        Self((reader as u64) << 49 | u64::from(goes_on) << 48 | (start as u64) << 24 | bytes as u64)
    }

    #[inline(always)]
    fn reader(self) -> usize {
        (self.0 >> 49) as usize
    }

    #[inline(always)]
    fn parts(self) -> (bool, usize, usize) {
        (self.0 >> 48 & 1 != 0, (self.0 >> 24 & 0xff_ffff) as usize, (self.0 & 0xff_ffff) as usize)
    }
}

/// One rank's blocks.
trait Exchange<'a>: Copy {
    /// Whether a rank that posts reads nothing, and the other way round.
    const IS_ONE_WAY: bool = false;

    /// How many blocks go out, unless this rank makes no post.
    fn sends(self) -> Option<usize>;
    /// A block and its reader, in the order of the readers.
    fn send(self, index: usize) -> (usize, Span<'a>);
    fn receives(self) -> usize;
    /// A block, its writer, and how many of that writer's blocks for us come before it.
    fn receive(self, index: usize) -> (usize, usize, Span<'a>);
    /// Whether a block must fill its room.
    fn is_exact(self) -> bool;
    /// Copies what the rank sends itself.
    fn keep_own(self) -> Result<()>;

    #[inline(always)]
    fn is_in_place(self) -> bool {
        false
    }
}

/// The longest piece of a block, and the number of posts.
#[inline(always)]
fn plan<'a, E: Exchange<'a>>(blocks: E, count: usize, geometry: &Geometry) -> (usize, u32) {
    let mut longest = 0;
    for index in 0..count {
        longest = longest.max(blocks.send(index).1.bytes());
    }
    let flowing = if E::IS_ONE_WAY { count * geometry.flowing_piece(longest) } else { usize::MAX };
    let capacity = geometry.shared_piece().min(flowing);
    if longest.saturating_mul(count) <= capacity { (longest, 1) } else { share_out(blocks, count, capacity, longest) }
}

/// Short blocks leave their share to the long ones. In place, both ends of a block must advance at one pace.
#[inline(never)]
fn share_out<'a>(blocks: impl Exchange<'a>, count: usize, capacity: usize, longest: usize) -> (usize, u32) {
    let lengths = (0..count).map(|index| blocks.send(index).1.bytes());
    let short = lengths.filter(|&bytes| bytes <= capacity / count && !blocks.is_in_place());
    let share = (capacity - short.clone().sum::<usize>()) / (count - short.count());
    let piece = if share > LINE { share / LINE * LINE } else { share };
    let piece = if blocks.is_in_place() { piece } else { copy::even_piece(longest, piece) };
    (piece, longest.div_ceil(piece) as u32)
}

/// Where a piece of `bytes` goes in a post that has come to `end`.
#[inline(always)]
fn place(end: usize, bytes: usize) -> usize {
    if bytes > LONGEST_UNALIGNED { end.next_multiple_of(LINE) } else { end }
}

/// Posts the bytes `range` of each of the `count` blocks.
#[inline(always)]
fn post<'a, W: Waiting>(
    call: &mut SlotCall<'_, W>, blocks: impl Exchange<'a>, count: usize, step: u32, range: Range<usize>,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let (mut bytes, mut audience) = (count * size_of::<Entry>(), Audience::All);
        for index in 0..count {
            let (reader, block) = blocks.send(index);
            bytes = place(bytes, block.part(range.clone()).bytes()) + block.part(range.clone()).bytes();
            if reader == call.me() {
                audience = Audience::AllAndSelf;
            } else if count == 1 {
                audience = Audience::one(reader);
            }
        }
        let (mut room, mut end) = (call.room(step, bytes, audience).await?, count * size_of::<Entry>());
        for index in 0..count {
            let (reader, block) = blocks.send(index);
            let (goes_on, part) = (block.bytes() > range.end, block.part(range.clone()));
            let start = place(end, part.bytes());
            // SAFETY: the room starts with the list, and is aligned for it.
            unsafe { room.at.cast::<Entry>().add(index).write(Entry::new(reader, goes_on, start, part.bytes())) };
            call.fill(&mut room, start, part, Some(reader));
            end = start + part.bytes();
        }
        call.publish(room);
        Ok(())
    }
}

/// Collects one piece behind the posts, so that a rank seldom waits for one.
#[inline(always)]
fn exchange<'a, W: Waiting>(call: &mut SlotCall<'_, W>, blocks: impl Exchange<'a>) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let count = blocks.sends().unwrap_or(0);
        let (piece, posts) = if blocks.sends().is_some() { plan(blocks, count, &call.region.geometry) } else { (0, 0) };
        let (mut step, mut posted, mut unfinished) = (0, 0, blocks.receives());
        call.length = count;
        loop {
            while posted < posts.min(step + 2) {
                post(call, blocks, count, posted, posted as usize * piece..(posted as usize + 1) * piece).await?;
                posted += 1;
            }
            if step == posts.saturating_sub(2) {
                call.defer(blocks.keep_own());
            }
            // After the first step, the region's numbers list each unfinished block, and how much of it has come.
            for position in 0..std::mem::take(&mut unfinished) {
                let [index, received] =
                    if step == 0 { [position, 0] } else { call.region.numbers.as_chunks().0[position] };
                let (writer, nth, block) = blocks.receive(index);
                let entries = call.arrival(writer, step).await?;
                let post = call.piece(writer, step);
                // SAFETY: a post of this kind of call starts with a list of that length.
                let list = unsafe { std::slice::from_raw_parts(post.at.cast::<Entry>(), entries) };
                let ((goes_on, start, bytes), room) = (find(list, call.me(), writer, nth)?.parts(), block.bytes());
                let end = received + bytes;
                if blocks.is_in_place() && posted < posts && end.min(room) > posted as usize * piece {
                    return Err(misplaced(writer));
                }
                // SAFETY: the entry gives the place of that many bytes.
                unsafe { call.store(post.skip(start), block.part(received..end)) };
                if !goes_on {
                    call.defer(fits(writer, end, room, || blocks.is_exact()));
                } else if end > room {
                    call.defer(Err(overflow(writer, room)));
                } else {
                    note_unfinished(&mut call.region.numbers, unfinished, [index, end]);
                    unfinished += 1;
                }
            }
            if unfinished == 0 && posted == posts {
                return Ok(());
            }
            step += 1;
            call.reach(step);
        }
    }
}

#[inline(never)]
fn note_unfinished(numbers: &mut Vec<usize>, position: usize, block: [usize; 2]) {
    numbers.resize(numbers.len().max(2 * position + 2), 0);
    numbers.as_chunks_mut().0[position] = block;
}

#[cold]
fn overflow(writer: usize, room: usize) -> Error {
    error!(Truncate, "rank {writer} sends more than the {room} bytes that are to be received")
}

#[cold]
fn misplaced(writer: usize) -> Error {
    error!(Buffer, "this rank gives MPI_IN_PLACE, but rank {writer} does not")
}

#[cold]
fn absent(writer: usize) -> Error {
    error!(Truncate, "rank {writer} sends nothing to this rank")
}

/// The entry of the `nth` block for `me`. A list with a block for every other rank needs no search.
#[inline(always)]
fn find(list: &[Entry], me: usize, writer: usize, nth: usize) -> Result<Entry> {
    let is_ours = |index: usize| list.get(index).is_some_and(|entry| entry.reader() == me);
    let guess = me - usize::from(me > writer);
    let is_first = is_ours(guess) && !is_ours(guess.wrapping_sub(1));
    let index = nth + if is_first { guess } else { list.partition_point(|entry| entry.reader() < me) };
    if is_ours(index) { Ok(list[index]) } else { Err(absent(writer)) }
}

/// The blocks of all ranks but this one.
#[derive(Clone, Copy)]
struct Others<'a> {
    blocks: &'a Blocks,
    me: usize,
    ranks: usize,
}

impl<'a> Others<'a> {
    #[inline(always)]
    fn of(blocks: &'a Blocks, call: &SlotCall<'_, impl Waiting>) -> Self {
        Self { blocks, me: call.me(), ranks: call.ranks() }
    }

    #[inline(always)]
    fn ascending(self, index: usize) -> (usize, Span<'a>) {
        let rank = index + usize::from(index >= self.me);
        (rank, self.blocks.span(rank))
    }

    /// From the next rank on, so that all do not read from the same rank at once.
    #[inline(always)]
    fn in_turn(self, index: usize) -> (usize, usize, Span<'a>) {
        let rank = self.me + 1 + index;
        let rank = if rank < self.ranks { rank } else { rank - self.ranks };
        (rank, 0, self.blocks.span(rank))
    }
}

#[inline(always)]
fn keep_block(me: usize, from: Span<'_>, to: Span<'_>, is_exact: impl FnOnce() -> bool) -> Result<()> {
    to.copy_from(from);
    fits(me, from.bytes(), to.bytes(), is_exact)
}

#[derive(Clone, Copy)]
struct Everyone<'a> {
    send: Others<'a>,
    recv: Others<'a>,
    is_in_place: bool,
}

impl<'a> Exchange<'a> for Everyone<'a> {
    #[inline(always)]
    fn sends(self) -> Option<usize> {
        Some(self.receives())
    }

    #[inline(always)]
    fn send(self, index: usize) -> (usize, Span<'a>) {
        self.send.ascending(index)
    }

    #[inline(always)]
    fn receives(self) -> usize {
        self.recv.ranks - 1
    }

    #[inline(always)]
    fn receive(self, index: usize) -> (usize, usize, Span<'a>) {
        self.recv.in_turn(index)
    }

    #[inline(always)]
    fn is_exact(self) -> bool {
        self.recv.blocks.whole().is_some()
    }

    #[inline(always)]
    fn keep_own(self) -> Result<()> {
        let me = self.recv.me;
        match self.is_in_place {
            true => Ok(()),
            false => keep_block(me, self.send.blocks.span(me), self.recv.blocks.span(me), || self.is_exact()),
        }
    }

    #[inline(always)]
    fn is_in_place(self) -> bool {
        self.is_in_place
    }
}

impl OnSlots for Alltoall {
    #[inline(always)]
    fn on_slots<W: Waiting>(&self, call: &mut SlotCall<'_, W>, _: Algorithm) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let (send, recv) =
                (Others::of(self.send.as_ref().unwrap_or(&self.recv), call), Others::of(&self.recv, call));
            exchange(call, Everyone { send, recv, is_in_place: self.send.is_none() }).await?;
            call.region.note_all_arrived();
            Ok(())
        }
    }
}

/// A gather, or a scatter. Only the root has `all`, and only it may lack `own`.
#[derive(Clone, Copy)]
struct Rooted<'a, const GATHERS: bool> {
    own: Option<&'a Buffer>,
    all: Option<Others<'a>>,
    root: usize,
    is_even: bool,
}

impl<'a, const GATHERS: bool> Rooted<'a, GATHERS> {
    #[inline(always)]
    fn own(self) -> Span<'a> {
        Span::of(self.own.expect("only a root is in place"))
    }

    #[inline(always)]
    fn count(self) -> usize {
        self.all.map_or(1, |all| all.ranks - 1)
    }
}

impl<'a, const GATHERS: bool> Exchange<'a> for Rooted<'a, GATHERS> {
    const IS_ONE_WAY: bool = true;

    #[inline(always)]
    fn sends(self) -> Option<usize> {
        (self.all.is_some() != GATHERS).then(|| self.count())
    }

    #[inline(always)]
    fn send(self, index: usize) -> (usize, Span<'a>) {
        match self.all {
            Some(all) if !GATHERS => all.ascending(index),
            _ => (self.root, self.own()),
        }
    }

    #[inline(always)]
    fn receives(self) -> usize {
        if self.all.is_some() == GATHERS { self.count() } else { 0 }
    }

    #[inline(always)]
    fn receive(self, index: usize) -> (usize, usize, Span<'a>) {
        match self.all {
            Some(all) if GATHERS => all.in_turn(index),
            _ => (self.root, 0, self.own()),
        }
    }

    #[inline(always)]
    fn is_exact(self) -> bool {
        self.is_even && (GATHERS || !Kind::Scatter.forgives_spare_room())
    }

    #[inline(always)]
    fn keep_own(self) -> Result<()> {
        let (Some(own), Some(all)) = (self.own.map(Span::of), self.all) else { return Ok(()) };
        let block = all.blocks.span(all.me);
        let (from, to) = if GATHERS { (own, block) } else { (block, own) };
        keep_block(all.me, from, to, || self.is_exact())
    }
}

impl OnSlots for Gather {
    #[inline(always)]
    fn on_slots<W: Waiting>(&self, call: &mut SlotCall<'_, W>, _: Algorithm) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let (own, all) = (self.send.as_ref(), self.recv.as_ref().map(|all| Others::of(all, call)));
            exchange(call, Rooted::<true> { own, all, root: self.root.index(), is_even: self.even }).await
        }
    }
}

impl OnSlots for Scatter {
    #[inline(always)]
    fn on_slots<W: Waiting>(&self, call: &mut SlotCall<'_, W>, _: Algorithm) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let (own, all) = (self.recv.as_ref(), self.send.as_ref().map(|all| Others::of(all, call)));
            exchange(call, Rooted::<false> { own, all, root: self.root.index(), is_even: self.even }).await
        }
    }
}

impl<'a> Exchange<'a> for &'a NeighbourExchange {
    /// A rank with no edge posts too, or it could run ahead without bound.
    #[inline(always)]
    fn sends(self) -> Option<usize> {
        Some(self.edges.sends.partition_point(|edge| edge.nth < MOST_PARALLEL_EDGES))
    }

    #[inline(always)]
    fn send(self, index: usize) -> (usize, Span<'a>) {
        let edge = self.edges.sends[index];
        (edge.rank, self.send.span(edge.block))
    }

    #[inline(always)]
    fn receives(self) -> usize {
        self.edges.receives.partition_point(|edge| edge.nth < MOST_PARALLEL_EDGES)
    }

    #[inline(always)]
    fn receive(self, index: usize) -> (usize, usize, Span<'a>) {
        let edge = self.edges.receives[index];
        (edge.rank, edge.nth, self.recv.span(edge.block))
    }

    #[inline(always)]
    fn is_exact(self) -> bool {
        false
    }

    #[inline(always)]
    fn keep_own(self) -> Result<()> {
        Ok(())
    }
}

impl OnSlots for NeighbourExchange {
    #[inline(always)]
    fn leaves_messages(&self) -> bool {
        self.edges.has_surplus()
    }

    #[inline(always)]
    fn on_slots<W: Waiting>(&self, call: &mut SlotCall<'_, W>, _: Algorithm) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            exchange(call, self).await
        }
    }
}
