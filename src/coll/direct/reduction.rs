//! Reduce and allreduce, straight from the other ranks' slots and always in rank order. `n` is the bytes of the
//! vector, and `p` the number of ranks.

use super::call::{Piece, Pieces, Readers, SlotCall};
use super::movement::{Exchange, post_to_root};
use super::region::Geometry;
use super::tree::Tree;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::op::{Kernel, Reduction};
use crate::os::copy::{self, LINE};
use crate::pml::{self, LONG_PIECE};
use smallvec::SmallVec;
use std::ops::Range;

/// What waiting for one more step costs, as bytes that could be reduced in that time.
const STEP_AS_BYTES: usize = 4 << 10;
pub const LONGEST_BY_TREE: usize = STEP_AS_BYTES;

impl Geometry {
    /// Reading all posts whole costs (p - 1) * n. Reading a slice of each, and then the results, costs at most
    /// 2 * n * (p - 1) / p and a step more.
    pub fn longest_whole_vector(&self) -> usize {
        let step = if self.crowded { 4 * STEP_AS_BYTES } else { STEP_AS_BYTES };
        (self.ranks * step).checked_div((self.ranks - 1) * (self.ranks - 2)).unwrap_or(usize::MAX)
    }
}

/// One rank's part in a reduction. Both buffers are contiguous.
pub struct Vector<'a> {
    input: &'a Buffer,
    start: *const u8,
    /// Null on a rank that gets no result.
    result: *mut u8,
    output: Option<&'a Buffer>,
    /// `None` for an allreduce.
    root: Option<usize>,
    combiner: Combiner<'a>,
}

/// Where the other ranks' operands are: at an offset in their posts of a step, which are `bytes` long.
#[derive(Clone, Copy)]
struct InPosts {
    step: u64,
    bytes: usize,
    offset: usize,
}

impl InPosts {
    #[inline(always)]
    fn whole(step: u64, bytes: usize) -> InPosts {
        InPosts { step, bytes, offset: 0 }
    }
}

impl SlotCall<'_> {
    #[inline(always)]
    fn operand(&mut self, rank: usize, own: *const u8, place: InPosts) -> Result<Piece> {
        Ok(if rank == self.me() {
            Piece::own(own)
        } else {
            self.read(rank, place.step, place.bytes)?.skip(place.offset)
        })
    }
}

/// An operation on packed data.
#[derive(Clone, Copy)]
pub struct Combiner<'a> {
    op: &'a Reduction,
    kernel: Option<Kernel>,
    /// The user's buffer, for the type of its items.
    like: &'a Buffer,
    /// The bytes of an item. Vectors are cut only between items.
    pub item: usize,
}

impl<'a> Combiner<'a> {
    #[inline(always)]
    pub fn new(op: &'a Reduction, like: &'a Buffer) -> Self {
        let (kernel, item) = op.packed_kernel().unzip();
        Combiner { op, kernel, like, item: item.unwrap_or_else(|| like.datatype().size().max(1)) }
    }

    /// # Safety
    /// All three have `bytes`. `result` is one of the others, or overlaps neither.
    #[inline(always)]
    pub unsafe fn combine(&self, left: *const u8, right: *const u8, result: *mut u8, bytes: usize) -> Result<()> {
        let count = if self.item.is_power_of_two() { bytes >> self.item.trailing_zeros() } else { bytes / self.item };
        // SAFETY: the caller's promise.
        unsafe {
            match self.kernel {
                Some(kernel) => kernel(left, right, result, count),
                None => self.call_user(left, right, result, count)?,
            }
        }
        Ok(())
    }

    /// A user's function gets copies, laid out and aligned as its type says, that it may even write to.
    #[inline(never)]
    unsafe fn call_user(&self, left: *const u8, right: *const u8, result: *mut u8, count: usize) -> Result<()> {
        let (a, b) = (Buffer::scratch(count, self.like.datatype())?, Buffer::scratch(count, self.like.datatype())?);
        // SAFETY: the caller provides `count` packed items at each address.
        unsafe {
            a.unpack_raw(0, left, a.bytes());
            b.unpack_raw(0, right, b.bytes());
            self.op.apply(&a, &b);
            b.pack_raw(0, result, b.bytes());
        }
        Ok(())
    }

    #[inline(always)]
    fn whole_items(&self, bytes: usize) -> usize {
        if self.item.is_power_of_two() {
            (bytes & !(self.item - 1)).max(self.item)
        } else {
            (bytes / self.item).max(1) * self.item
        }
    }
}

/// Reduces `input` over all ranks into `output`, which is `None` where no result is wanted.
#[inline(always)]
pub fn reduce(
    call: &mut SlotCall<'_>, combiner: Combiner<'_>, input: &Buffer, output: Option<&Buffer>, root: Option<usize>,
) -> Result<()> {
    match (input.contiguous(), output.map_or(Some(std::ptr::null_mut()), Buffer::contiguous)) {
        (Some(start), Some(result)) => Vector { input, start, result, output, root, combiner }.reduce(call),
        _ => reduce_packed(call, combiner, input, output, root),
    }
}

#[inline(never)]
fn reduce_packed(
    call: &mut SlotCall<'_>, combiner: Combiner<'_>, input: &Buffer, output: Option<&Buffer>, root: Option<usize>,
) -> Result<()> {
    let packed = input.packed_copy()?;
    let (start, in_place) = (packed.base(), output.map(|_| &packed));
    let result = output.map_or(std::ptr::null_mut(), |_| start);
    Vector { input: &packed, start, result, output: in_place, root, combiner }.reduce(call)?;
    output.map_or(Ok(()), |output| output.copy_from(&packed))
}

impl Exchange for Vector<'_> {
    #[inline(always)]
    fn post(&self, call: &mut SlotCall<'_>, step: u64, range: Range<usize>) -> Result<()> {
        call.post(step, self.input, range, Readers::All)
    }

    #[inline(always)]
    fn collect(&self, call: &mut SlotCall<'_>, step: u64, range: Range<usize>) -> Result<()> {
        let out = self.result.wrapping_add(range.start);
        match self.output.filter(|output| range.len() >= LONG_PIECE && copy::outgrows_cache(output.bytes())) {
            Some(output) => self.collect_past_cache(call, step, range, output),
            None => self.fold(call, 0..call.ranks(), InPosts::whole(step, range.len()), range, out),
        }
    }
}

impl Vector<'_> {
    /// A kernel would fetch each line of the output before overwriting it.
    #[inline(never)]
    fn collect_past_cache(
        &self, call: &mut SlotCall<'_>, step: u64, range: Range<usize>, output: &Buffer,
    ) -> Result<()> {
        let mut staging = std::mem::take(&mut call.region.staging);
        staging.resize(range.len(), 0);
        self.fold(call, 0..call.ranks(), InPosts::whole(step, range.len()), range.clone(), staging.as_mut_ptr())?;
        pml::unpack_long(&staging, output, range.start);
        call.region.staging = staging;
        Ok(())
    }

    #[inline(always)]
    fn reduce(&self, call: &mut SlotCall<'_>) -> Result<()> {
        let bytes = self.input.bytes();
        match Tree::of(call) {
            Some(tree) if bytes <= LONGEST_BY_TREE => self.by_tree(call, tree),
            None if bytes <= call.region.geometry.longest_whole_vector() => self.whole(call),
            _ => self.by_slices(call),
        }
    }

    /// Each rank that wants the result reads all posts: alpha + (p - 1) * n * gamma.
    #[inline(always)]
    fn whole(&self, call: &mut SlotCall<'_>) -> Result<()> {
        let (bytes, geometry) = (self.input.bytes(), call.region.geometry);
        let each = self.root.map_or(geometry.exchanged_piece(), |_| geometry.flowing_piece(bytes));
        let pieces = Pieces { bytes, each: self.combiner.whole_items(each) };
        let Some(root) = self.root else { return self.run(call, pieces) };
        if call.me() != root {
            return post_to_root(call, self.input, pieces, root);
        }
        for step in 0..pieces.count() {
            self.collect(call, step, pieces.range(step))?;
            call.finish(step);
        }
        Ok(())
    }

    /// A fan-in and a fan-out: 2 * log p * (alpha + radix * n * gamma).
    #[inline(never)]
    fn by_tree(&self, call: &mut SlotCall<'_>, tree: Tree) -> Result<()> {
        let bytes = self.input.bytes();
        let family: SmallVec<[usize; 64]> = std::iter::once(call.me()).chain(tree.children()).collect();
        let room = call.room(tree.parent().is_none().into(), bytes, None)?;
        let mut total = Piece::own(room.at);
        self.fold(call, family.iter().copied(), InPosts::whole(0, bytes), 0..bytes, room.at)?;
        call.publish(room);
        if let (Some(parent), Some(output)) = (tree.parent(), self.output) {
            total = call.read(if self.root.is_some() { 0 } else { parent }, 1, bytes)?;
            call.note_all_arrived();
            // SAFETY: the post is the whole vector.
            unsafe { call.store(total, output, 0..bytes) };
            if self.root.is_none() && family.len() > 1 {
                call.post(1, output, 0..bytes, Readers::All)?;
            }
        } else if let Some(output) = self.output {
            // SAFETY: our own post is the whole vector.
            unsafe { call.store(total, output, 0..bytes) };
        }
        call.finish(1);
        Ok(())
    }

    /// For each piece, every rank reduces one slice, and the results are gathered: 2 * alpha + n * (2 * beta + gamma).
    #[inline(never)]
    fn by_slices(&self, call: &mut SlotCall<'_>) -> Result<()> {
        let each = self.combiner.whole_items(call.region.geometry.slot_bytes);
        let pieces = Pieces { bytes: self.input.bytes(), each };
        self.post_operands(call, 0, pieces.range(0))?;
        for piece in 0..pieces.count() {
            let (range, step) = (pieces.range(piece), 2 * piece);
            let own = self.slice(&range, call.me(), call.ranks());
            // A rank that reduces nothing would not find out by itself that lengths differ. Rank 0 always has a slice.
            let is_unsure = piece == 0 && own.is_empty();
            if is_unsure {
                call.read(0, 0, range.len())?;
            }
            self.post_result(call, InPosts { step, bytes: range.len(), offset: own.start - range.start }, own)?;
            if piece + 1 < pieces.count() {
                self.post_operands(call, step + 2, pieces.range(piece + 1))?;
            }
            for rank in call.others() {
                let part = self.slice(&range, rank, call.ranks());
                if let Some(output) = self.output.filter(|_| !part.is_empty()) {
                    // Its speed would mislead, as another rank may have fetched it into our cache.
                    let result = call.read(rank, step + 1, part.len())?.untimed();
                    // SAFETY: each rank posts its whole slice.
                    unsafe { call.store(result, output, part) };
                }
            }
            if is_unsure && self.output.is_none() {
                call.confirm(0)?;
            }
            call.finish(step + 1);
        }
        Ok(())
    }

    /// Where the slice of `rank` lies in the vector. Slices of less than a line would only add cache misses.
    #[inline(always)]
    fn slice(&self, piece: &Range<usize>, rank: usize, ranks: usize) -> Range<usize> {
        let each = piece.len().div_ceil(ranks).next_multiple_of(LINE).next_multiple_of(self.combiner.item);
        piece.end.min(piece.start + rank * each)..piece.end.min(piece.start + (rank + 1) * each)
    }

    /// Posts the other ranks' slices of `piece`. Long ones each take the route that suits their reader's core.
    fn post_operands(&self, call: &mut SlotCall<'_>, step: u64, piece: Range<usize>) -> Result<()> {
        let (me, ranks, others) = (call.me(), call.ranks(), call.others());
        let routes_differ = call.region.geometry.crowded && piece.len() >= ranks * LONG_PIECE;
        let room = call.room(step, piece.len(), Some(Readers::All))?;
        let mut fill = |part: Range<usize>, to| call.fill(&room, part.start - piece.start, self.input, part, to);
        if routes_differ {
            others.for_each(|rank| fill(self.slice(&piece, rank, ranks), Readers::One(rank)));
        } else {
            let own = self.slice(&piece, me, ranks);
            fill(piece.start..own.start, Readers::All);
            fill(own.end..piece.end, Readers::All);
        }
        call.publish(room);
        Ok(())
    }

    /// Reduces the bytes `own` of all vectors, and posts the result in the next step, for the ranks that want it.
    #[inline(always)]
    fn post_result(&self, call: &mut SlotCall<'_>, place: InPosts, own: Range<usize>) -> Result<()> {
        let fold_into = |call: &mut SlotCall<'_>, out| match own.is_empty() {
            true => Ok(()),
            false => self.fold(call, 0..call.ranks(), place, own.clone(), out).map(|()| call.note_all_arrived()),
        };
        if let Some(output) = self.output.filter(|_| own.len() >= LONG_PIECE) {
            // The output's lines are our own, and from there the result can take the better route.
            fold_into(call, self.result.wrapping_add(own.start))?;
            return if self.root.is_none() { call.post(place.step + 1, output, own, Readers::All) } else { Ok(()) };
        }
        let room = call.room(place.step + 1, own.len(), None)?;
        let reduced = Piece::own(room.at);
        fold_into(call, room.at)?;
        call.publish(room);
        if let Some(output) = self.output.filter(|_| !own.is_empty()) {
            // SAFETY: our post is the whole slice.
            unsafe { call.store(reduced, output, own) };
        }
        Ok(())
    }

    /// Combines the bytes `range` of the vectors of `ranks`, at least one, into `out`.
    #[inline(always)]
    fn fold(
        &self, call: &mut SlotCall<'_>, ranks: impl DoubleEndedIterator<Item = usize>, place: InPosts,
        range: Range<usize>, out: *mut u8,
    ) -> Result<()> {
        let (me, bytes, mut own) = (call.me(), range.len(), self.start.wrapping_add(range.start));
        if own == out && me + 2 < call.ranks() && bytes > 0 {
            call.region.staging.clear();
            // SAFETY: the range is inside the input.
            call.region.staging.extend_from_slice(unsafe { std::slice::from_raw_parts(own, bytes) });
            own = call.region.staging.as_ptr();
        }
        let mut ranks = ranks.rev();
        let mut right = call.operand(ranks.next().unwrap_or(me), own, place)?;
        for rank in ranks {
            let (left, mut result) = (call.operand(rank, own, place)?, Ok(()));
            call.consume(
                if rank == me { right } else { left },
                bytes,
                #[inline(always)]
                || {
                    // SAFETY: each operand has `bytes`, and `out` is one of them or overlaps neither.
                    result = unsafe { self.combiner.combine(left.at, right.at, out, bytes) };
                },
            );
            result?;
            right = Piece::own(out);
        }
        if right.at != out {
            // SAFETY: there was one operand, of `bytes`.
            unsafe { right.at.copy_to(out, bytes) };
        }
        Ok(())
    }
}
