//! Broadcast.

use super::call::{OnSlots, Pieces, SlotCall, Waiting, fits};
use super::region::Audience;
use crate::coll::calls::Bcast;
use crate::coll::selection::{Algorithm, Kind};
use crate::coll::span::Span;
use crate::error::Result;

impl OnSlots for Bcast {
    /// The root writes each piece once, and one rank of each other domain passes it on: h α + nβ. All follow the root's
    /// length, so a rank with another one harms nobody.
    #[inline(always)]
    fn on_slots<W: Waiting>(&self, call: &mut SlotCall<'_, W>, _: Algorithm) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let (root, own) = (self.root.index(), self.data.bytes());
            if call.me() == root {
                call.length = own;
                let pieces = Pieces { bytes: own, each: call.region.geometry.flowing_piece(own) };
                for step in 0..pieces.count() {
                    call.reach(step);
                    call.post(step, Span::of(&self.data).part(pieces.range(step)), Audience::Leaders).await?;
                }
                return Ok(());
            }
            let (source, relays) = call.routes.source(root);
            call.length = call.arrival(source, 0).await?;
            let pieces = Pieces { bytes: call.length, each: call.region.geometry.flowing_piece(call.length) };
            for step in 0..pieces.count() {
                call.reach(step);
                let piece = if step == 0 { call.piece(source, 0) } else { call.read(source, step).await? };
                if relays {
                    // SAFETY: the piece is as long as its range.
                    call.post(step, unsafe { Span::at(piece.at, pieces.range(step).len()) }, Audience::Leaders).await?;
                }
                // SAFETY: as above.
                unsafe { call.store(piece, Span::of(&self.data).part(pieces.range(step))) };
            }
            fits(root, call.length, own, || !Kind::Bcast.forgives_spare_room())
        }
    }
}
