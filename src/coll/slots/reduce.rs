//! Reduce and allreduce.

use super::call::{OnSlots, Pieces, SlotCall, Waiting};
use super::fold::{MOST_PARTIALS, Target};
use super::region::Audience;
use super::slices;
use crate::coll::calls::{Allreduce, Reduce};
use crate::coll::selection::Algorithm;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::op::Reduction;
use crate::os::copy;
use crate::pml::LONG_PIECE;
use std::convert::identity;

impl OnSlots for Reduce {
    #[inline(always)]
    fn on_slots<W: Waiting>(
        &self, call: &mut SlotCall<'_, W>, algorithm: Algorithm,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let output = self.recv.as_ref().filter(|_| self.root.index() == call.me());
            reduce(call, &self.op, &self.send, output, Some(self.root.index()), algorithm).await
        }
    }
}

impl OnSlots for Allreduce {
    #[inline(always)]
    fn on_slots<W: Waiting>(
        &self, call: &mut SlotCall<'_, W>, algorithm: Algorithm,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            reduce(call, &self.0.op, self.0.input(), Some(&self.0.recv), None, algorithm).await
        }
    }
}

/// Leaders reduce the whole vectors of their domains. Those of the outermost level, or the root, read all that is left,
/// and the result goes back down: (2h - 1) α + h k n γ.
///
/// A rank collects one piece behind its posts, so that it seldom waits for one.
#[inline(always)]
fn reduce<W: Waiting>(
    call: &mut SlotCall<'_, W>, op: &Reduction, send: &Buffer, recv: Option<&Buffer>, root: Option<usize>,
    algorithm: Algorithm,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let vector = call.vector(op, send, recv)?;
        call.length = vector.bytes;
        if algorithm == Algorithm::Slices {
            Box::pin(slices::reduce(call, vector, root)).await?;
            call.deliver(recv);
            return Ok(());
        }
        let (me, routes, geometry) = (call.me(), call.routes, &call.region.geometry);
        let each = match root {
            Some(_) => geometry.flowing_piece(vector.bytes),
            None => copy::even_piece(vector.bytes, geometry.exchanged_piece()),
        };
        let pieces = Pieces { bytes: vector.bytes, each: vector.combiner.whole_items(each) };
        let longest = pieces.range(0).len();
        let spare = call.region.scratch((MOST_PARTIALS + 1) * longest)?;
        let (led, above) = (&routes.tiers[..routes.led], &routes.tiers[routes.led].leaders);
        let (top, is_on_top) = (&routes.tiers[routes.tiers.len() - 1].leaders, routes.led + 1 == routes.tiers.len());
        let audience = root.filter(|&root| is_on_top && root != me).map_or(Audience::Leaders, Audience::one);
        let (mut posted, posts) = (0, if root == Some(me) && routes.is_flat() { 0 } else { pieces.count() });
        for piece in 0..pieces.count() {
            call.reach(2 * piece);
            while posted < posts.min(piece + 2) {
                let (step, own) = (2 * posted, vector.operand(pieces.range(posted)));
                let mut room = call.room(step, own.bytes(), audience).await?;
                if led.is_empty() {
                    call.fill(&mut room, 0, own, root);
                }
                let mut partial = vector.input.wrapping_add(pieces.range(posted).start);
                for tier in led {
                    for &leader in &tier.leaders[1..] {
                        call.read(leader, step).await?;
                    }
                    let posted =
                        |call: &SlotCall<'_, W>, part| (part > 0).then(|| call.piece(tier.leaders[part], step));
                    let to = Target { at: room.at, bytes: own.bytes(), spare };
                    // SAFETY: the ranks agree on the length, so each post has this piece.
                    unsafe { call.fold(vector.combiner, tier.leaders.len(), posted, partial, to)? };
                    partial = room.at;
                }
                call.publish(room);
                posted += 1;
            }
            let (step, start, output) = (2 * piece, pieces.range(piece).start, vector.output(pieces.range(piece)));
            if root.map_or(is_on_top, |root| root == me) {
                for &leader in top {
                    if leader != me {
                        call.read(leader, step).await?;
                    }
                }
                call.region.note_all_arrived();
                // A kernel would fetch each line of the output before overwriting it.
                let is_staged = output.bytes() >= LONG_PIECE && copy::outgrows_cache(vector.bytes);
                let at = if is_staged {
                    spare.wrapping_add(MOST_PARTIALS * longest)
                } else {
                    vector.result.wrapping_add(start)
                };
                let own = if led.is_empty() { vector.input.wrapping_add(start) } else { call.piece(me, step).at };
                let posted = identity(
                    #[inline(always)]
                    move |call: &SlotCall<'_, W>, part: usize| {
                        if top[part] == me { None } else { Some(call.piece(top[part], step)) }
                    },
                );
                // SAFETY: as above.
                unsafe {
                    call.fold(vector.combiner, top.len(), posted, own, Target { at, bytes: output.bytes(), spare })?;
                    if is_staged {
                        output.store(at);
                    }
                }
            } else if root.is_none() {
                let result = call.read(above[0], step + 1).await?;
                call.region.note_all_arrived();
                // SAFETY: as above.
                unsafe { call.store(result, output) };
            }
            if root.is_none() && !led.is_empty() {
                call.post(step + 1, output, Audience::Leaders).await?;
            }
        }
        call.deliver(recv);
        Ok(())
    }
}
