//! Inclusive and exclusive prefix reductions.

use super::call::{OnSlots, Pieces, SlotCall, Waiting};
use super::fold::Target;
use super::region::Audience;
use crate::coll::calls::{Exscan, Operands, Scan};
use crate::coll::patterns::distances;
use crate::coll::selection::Algorithm;
use crate::error::Result;

impl OnSlots for Scan {
    #[inline(always)]
    fn on_slots<W: Waiting>(&self, call: &mut SlotCall<'_, W>, _: Algorithm) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            scan(call, &self.0, 0).await
        }
    }
}

impl OnSlots for Exscan {
    #[inline(always)]
    fn on_slots<W: Waiting>(&self, call: &mut SlotCall<'_, W>, _: Algorithm) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            scan(call, &self.0, 1).await
        }
    }
}

/// Hillis and Steele's scan of each piece, over the ranks from `first` on: lg p (α + nβ + nγ). If that is rank 1, a step
/// before it shifts the inputs up by one rank.
#[inline(always)]
fn scan<W: Waiting>(call: &mut SlotCall<'_, W>, operands: &Operands, first: usize) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let (me, ranks) = (call.me(), call.ranks());
        let recv = (me >= first).then_some(&operands.recv);
        let vector = call.vector(&operands.op, operands.input(), recv)?;
        let each = vector.combiner.whole_items(call.region.geometry.flowing_piece(vector.bytes));
        let (pieces, mut step) = (Pieces { bytes: vector.bytes, each }, 0);
        call.length = vector.bytes;
        for piece in 0..pieces.count() {
            let start = pieces.range(piece).start;
            let (input, output) = (vector.operand(pieces.range(piece)), vector.output(pieces.range(piece)));
            let (mut has_merged, at) = (false, vector.result.wrapping_add(start));
            for round in 0..first + distances(ranks - first).count() {
                let (distance, is_shift) = (1 << round.saturating_sub(first), round < first);
                call.reach(step);
                let lowest = if is_shift { 0 } else { first };
                if me >= lowest && me + distance < ranks {
                    call.post(step, if has_merged { output } else { input }, Audience::one(me + distance)).await?;
                }
                if me >= lowest + distance {
                    let left = call.read(me - distance, step).await?;
                    let own = if has_merged { at } else { vector.input.wrapping_add(start) };
                    let to = Target { at, bytes: output.bytes(), spare: std::ptr::null_mut() };
                    let posted = |_: &SlotCall<'_, W>, part| (part == 0).then_some(left);
                    // SAFETY: the ranks agree on the length, and two operands need no spare room.
                    unsafe { call.fold(vector.combiner, if is_shift { 1 } else { 2 }, posted, own, to)? };
                    has_merged = true;
                }
                step += 1;
            }
            if !has_merged && vector.input != vector.result {
                output.copy_from(input);
            }
        }
        call.deliver(recv);
        Ok(())
    }
}
