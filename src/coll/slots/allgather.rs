//! Allgather, of even or varied blocks, and its part in a long allreduce.

use super::call::{OnSlots, Pieces, SlotCall, Waiting, fits};
use super::region::Audience;
use super::routes::{Routes, Tier};
use crate::coll::calls::Allgather;
use crate::coll::selection::Algorithm;
use crate::coll::span::Span;
use crate::error::Result;
use crate::os::copy;
use std::convert::identity;

/// Posts the slices that this rank holds in its domain on a tier, for those who are to hold them in the other parts.
#[inline(always)]
pub fn offer<'a, W: Waiting>(
    call: &mut SlotCall<'_, W>, step: u32, (number, tier): (usize, &Tier), slice: impl Fn(usize) -> Span<'a>,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let held = if tier.leaders.len() > 1 { tier.in_domain.clone() } else { 0..0 };
        let mut bytes = 0;
        for index in held.clone() {
            bytes += slice(index).bytes();
        }
        let (mut room, mut offset) = (call.room(step, bytes, Audience::Partners(number as u8)).await?, 0);
        for index in held {
            let slice = slice(index);
            call.fill(&mut room, offset, slice, None);
            offset += slice.bytes();
        }
        call.publish(room);
        Ok(())
    }
}

/// Stores, from such posts, the slices that this rank is to hold in its part. It has its own from the start.
#[inline(always)]
pub fn collect<'a, W: Waiting>(
    call: &mut SlotCall<'_, W>, step: u32, (routes, tier): (&Routes, &Tier), slice: impl Fn(usize) -> Span<'a>,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        for sharer in &tier.sharers {
            let mut piece = call.read(sharer.rank, step).await?;
            for index in sharer.in_domain.clone() {
                let slice = slice(index);
                if tier.in_part.contains(&index) && routes.owners[index] != call.me() {
                    // SAFETY: the ranks agree on the lengths, and the post has all slices that its writer holds.
                    unsafe { call.store(piece, slice) };
                }
                piece = piece.skip(slice.bytes());
            }
        }
        Ok(())
    }
}

impl OnSlots for Allgather {
    /// A rank's block is its slice. For each piece of the blocks, the slices spread from the outermost level inwards:
    /// h α + nβ, for n bytes in all.
    #[inline(always)]
    fn on_slots<W: Waiting>(&self, call: &mut SlotCall<'_, W>, _: Algorithm) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let (me, routes, recv) = (call.me(), call.routes, &self.recv);
            let (room, is_even) = (recv.block_bytes(me), recv.whole().is_some());
            call.length = if is_even { room } else { 0 };
            let longest =
                if is_even { room } else { call.agree_on((0..call.ranks()).map(|rank| recv.block_bytes(rank))) };
            // The copy's lines are dirty, and so cost more to read than the original's.
            let original = self.send.as_ref().filter(|send| send.bytes() == room);
            if let (Some(send), None) = (&self.send, original) {
                fits(me, send.bytes(), room, || is_even)?;
                recv.span(me).copy_from(Span::of(send));
            }
            let (geometry, height) = (&call.region.geometry, routes.tiers.len());
            let each =
                if routes.is_flat() { geometry.exchanged_piece() } else { geometry.slot_bytes / routes.most_held };
            let pieces = Pieces { bytes: longest, each: copy::even_piece(longest, each) };
            let landing = move |piece| {
                identity(
                    #[inline(always)]
                    move |index: usize| recv.span(routes.owners[index]).part(pieces.range(piece)),
                )
            };
            let (mut offered, outermost) = (0, (height - 1, &routes.tiers[height - 1]));
            for piece in 0..pieces.count() {
                let first = piece * height as u32;
                call.reach(first);
                // One piece ahead, so that a rank seldom waits.
                while offered < pieces.count().min(piece + 2) {
                    let range = pieces.range(offered);
                    let own = original.map_or_else(|| recv.span(me), Span::of).part(range.clone());
                    offer(call, offered * height as u32, outermost, move |_| own).await?;
                    if original.is_some() {
                        recv.span(me).part(range).copy_from(own);
                    }
                    offered += 1;
                }
                for (step, tier) in (first..).zip(routes.tiers.iter().enumerate().rev()) {
                    if step > first {
                        call.reach(step);
                        offer(call, step, tier, landing(piece)).await?;
                    }
                    collect(call, step, (routes, tier.1), landing(piece)).await?;
                }
            }
            call.region.note_all_arrived();
            Ok(())
        }
    }
}
