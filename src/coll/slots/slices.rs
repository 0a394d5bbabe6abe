//! Reductions in which every rank reduces one slice: reduce-scatter, and the long reduce and allreduce.

use super::allgather;
use super::call::{OnSlots, Pieces, SlotCall, Waiting};
use super::fold::{MOST_PARTIALS, Target, Vector};
use super::region::Audience;
use super::routes::{Holder, Routes, Tier};
use crate::coll::calls::ReduceScatter;
use crate::coll::selection::Algorithm;
use crate::coll::span::Span;
use crate::error::Result;
use crate::os::copy::{self, LINE};
use std::convert::identity;
use std::ops::Range;

/// Reduces a vector round by round. A round takes a piece of every slice, in one step for each level.
#[derive(Clone, Copy)]
struct Rounds<'a, F> {
    routes: &'a Routes,
    vector: Vector<'a>,
    /// Where a round's piece of a slice lies in the vector.
    slice: F,
    /// From one round's first step to the next round's.
    steps: u32,
    /// The longest piece.
    each: usize,
    /// Room for partial results of a fold, for a piece of the result, and twice for a piece of every slice.
    scratch: *mut u8,
}

#[inline(always)]
fn scratch_for(call: &mut SlotCall<'_, impl Waiting>, each: usize) -> Result<*mut u8> {
    let held = if call.routes.is_flat() { 0 } else { 2 * call.ranks() };
    call.region.scratch((MOST_PARTIALS + 1 + held) * each)
}

impl<F: Fn(u32, usize) -> Range<usize> + Copy> Rounds<'_, F> {
    #[inline(always)]
    fn spare_result(self) -> *mut u8 {
        self.scratch.wrapping_add(MOST_PARTIALS * self.each)
    }

    /// Where this rank keeps a slice that it holds on a tier, or for the tier before the first, its own operand.
    #[inline(always)]
    fn held(self, tier: Option<usize>, round: u32, index: usize) -> *mut u8 {
        let Some(tier) = tier else {
            return self.vector.input.wrapping_add((self.slice)(round, index).start).cast_mut();
        };
        self.spare_result().wrapping_add((1 + tier % 2 * self.routes.owners.len() + index) * self.each)
    }

    /// Posts the slices that this rank holds in its part, and not in the domain.
    #[inline(always)]
    fn offer<W: Waiting>(
        self, call: &mut SlotCall<'_, W>, round: u32, number: usize,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let Tier { in_part, in_domain, .. } = &self.routes.tiers[number];
            let mut bytes = 0;
            for index in in_part.clone() {
                bytes += if in_domain.contains(&index) { 0 } else { (self.slice)(round, index).len() };
            }
            let step = round * self.steps + number as u32;
            let (mut room, mut offset) = (call.room(step, bytes, Audience::Partners(number as u8)).await?, 0);
            for index in in_part.clone() {
                if in_domain.contains(&index) {
                    continue;
                }
                // SAFETY: the place has that slice's piece.
                let piece = unsafe {
                    Span::at(self.held(number.checked_sub(1), round, index), (self.slice)(round, index).len())
                };
                call.fill(&mut room, offset, piece, self.routes.is_flat().then_some(index));
                offset += piece.bytes();
            }
            call.publish(room);
            Ok(())
        }
    }

    /// Leaves this round's piece of our own slice at `result`. The first offer of the round has been made.
    #[inline(always)]
    fn reduce<W: Waiting>(
        self, call: &mut SlotCall<'_, W>, round: u32, result: *mut u8,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let (me, ranks, starts) = (call.me(), call.ranks(), &mut call.region.numbers);
            starts.resize(ranks + 1, 0);
            starts[0] = 0;
            for index in 0..ranks {
                starts[index + 1] = starts[index] + (self.slice)(round, index).len();
            }
            for (number, tier) in self.routes.tiers.iter().enumerate() {
                let step = round * self.steps + number as u32;
                call.reach(step);
                if number > 0 {
                    self.offer(call, round, number).await?;
                }
                for (index, holders) in tier.in_domain.clone().zip(tier.operands.chunks(tier.leaders.len())) {
                    for holder in holders {
                        if holder.rank != me {
                            call.read(holder.rank, step).await?;
                        }
                    }
                    let posted = identity(
                        #[inline(always)]
                        move |call: &SlotCall<'_, W>, part: usize| {
                            let (Holder { rank, in_part, in_domain }, starts) = (&holders[part], &call.region.numbers);
                            let before = |slice: usize| starts[slice.max(in_part.start).min(index)];
                            let (start, end) = (before(in_domain.start), before(in_domain.end));
                            let offset = starts[index] - starts[in_part.start] - (end - start);
                            (*rank != me).then(|| call.piece(*rank, step).skip(offset))
                        },
                    );
                    let is_last = number + 1 == self.routes.tiers.len();
                    let at = if is_last { result } else { self.held(Some(number), round, index) };
                    let to = Target { at, bytes: (self.slice)(round, index).len(), spare: self.scratch };
                    let own = self.held(number.checked_sub(1), round, index);
                    // SAFETY: the ranks agree on the lengths, so each operand is that slice's piece.
                    unsafe { call.fold(self.vector.combiner, holders.len(), posted, own, to)? };
                }
            }
            Ok(())
        }
    }
}

impl OnSlots for ReduceScatter {
    /// A rank's block is its slice: h α + n (β + γ).
    #[inline(always)]
    fn on_slots<W: Waiting>(&self, call: &mut SlotCall<'_, W>, _: Algorithm) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let (me, routes) = (call.me(), call.routes);
            let (vector, size) = (call.vector(&self.op, &self.send, Some(&self.recv))?, self.send.datatype().size());
            let longest = call.agree_on((0..call.ranks()).map(|rank| self.block(rank).len() * size));
            let capacity = call.region.geometry.shared_piece();
            let fits_one_post = longest.saturating_mul(call.ranks() - 1) <= capacity;
            let each = if fits_one_post {
                longest
            } else {
                vector.combiner.whole_items(copy::even_piece(longest, capacity / (call.ranks() - 1)))
            };
            let pieces = Pieces { bytes: longest, each };
            let slice = move |round, index: usize| {
                let (block, piece) = (self.block(routes.owners[index]), pieces.range(round));
                let (start, end) = (block.start * size, block.end * size);
                end.min(start + piece.start)..end.min(start + piece.end)
            };
            let (count, steps) = (pieces.count(), routes.tiers.len() as u32);
            let scratch = scratch_for(call, each)?;
            let rounds = Rounds { routes, vector, slice, steps, each, scratch };
            let mut offered = 0;
            for round in 0..count {
                while offered < count.min(round + 2) {
                    rounds.offer(call, offered, 0).await?;
                    offered += 1;
                }
                // In place, a piece of the result covers only operands of rounds up to its own, but may overlap ours.
                let output = vector.output(pieces.range(round));
                let is_staged = vector.input == vector.result && self.block(me).start > 0;
                let result = if is_staged {
                    rounds.spare_result()
                } else {
                    vector.result.wrapping_add(pieces.range(round).start)
                };
                rounds.reduce(call, round, result).await?;
                if is_staged {
                    // SAFETY: the fold has left that piece there.
                    unsafe { output.store(result) };
                }
            }
            call.region.note_all_arrived();
            call.deliver(Some(&self.recv));
            Ok(())
        }
    }
}

/// For each piece of the vector, a reduce-scatter, and then an allgather or a gather: 2h α + n (2β + γ).
pub async fn reduce<W: Waiting>(call: &mut SlotCall<'_, W>, vector: Vector<'_>, root: Option<usize>) -> Result<()> {
    let (me, ranks, routes) = (call.me(), call.ranks(), call.routes);
    // Slices of less than a line would only add cache misses.
    let most = vector.combiner.whole_items(call.region.geometry.slot_bytes / ranks);
    let each = vector.bytes.div_ceil(ranks).next_multiple_of(LINE).next_multiple_of(vector.combiner.item).min(most);
    let slice = move |round, index: usize| {
        let start = (round as usize * ranks + index) * each;
        vector.bytes.min(start)..vector.bytes.min(start + each)
    };
    let (height, count) = (routes.tiers.len() as u32, Pieces { bytes: vector.bytes, each: ranks * each }.count());
    let scratch = scratch_for(call, each)?;
    let rounds = Rounds { routes, vector, slice, steps: 2 * height, each, scratch };
    let own = routes.tiers[routes.tiers.len() - 1].in_domain.start;
    rounds.offer(call, 0, 0).await?;
    for round in 0..count {
        let (first, output) = (round * rounds.steps + height, move |index| vector.output(slice(round, index)));
        let gets_result = root.is_none_or(|root| root == me);
        let result =
            if gets_result { vector.result.wrapping_add(slice(round, own).start) } else { rounds.spare_result() };
        rounds.reduce(call, round, result).await?;
        call.region.note_all_arrived();
        for (step, tier) in (first..).zip(routes.tiers.iter().enumerate().rev()) {
            call.reach(step);
            match root {
                None => allgather::offer(call, step, tier, output).await?,
                Some(root) if step == first && root != me => {
                    // SAFETY: the fold has left our slice there.
                    call.post(step, unsafe { Span::at(result, slice(round, own).len()) }, Audience::one(root)).await?;
                }
                Some(_) => {}
            }
            if step == first && round + 1 < count {
                rounds.offer(call, round + 1, 0).await?;
            }
            if root.is_none() {
                allgather::collect(call, step, (routes, tier.1), output).await?;
            } else if gets_result && step == first {
                for index in (0..ranks).filter(|&index| index != own) {
                    let piece = call.read(routes.owners[index], step).await?;
                    // SAFETY: each rank posts its whole slice.
                    unsafe { call.store(piece, output(index)) };
                }
            }
        }
    }
    Ok(())
}
