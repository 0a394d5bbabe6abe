//! Barrier.

use super::call::{OnSlots, SlotCall, Waiting};
use super::region::Audience;
use crate::coll::calls::Barrier;
use crate::coll::selection::Algorithm;
use crate::error::Result;

impl OnSlots for Barrier {
    /// Leaders hear from their domains, those of the outermost level from each other, and the word goes back down:
    /// (2h - 1) α.
    #[inline(always)]
    fn on_slots<W: Waiting>(&self, call: &mut SlotCall<'_, W>, _: Algorithm) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let (me, routes) = (call.me(), call.routes);
            let (led, above) = (&routes.tiers[..routes.led], &routes.tiers[routes.led].leaders);
            for tier in led {
                for &leader in &tier.leaders[1..] {
                    call.arrival(leader, 0).await?;
                }
            }
            let room = call.room(0, 0, Audience::Leaders).await?;
            call.publish(room);
            if routes.led + 1 < routes.tiers.len() {
                call.arrival(above[0], 1).await?;
            } else {
                for &leader in above {
                    if leader != me {
                        call.arrival(leader, 0).await?;
                    }
                }
            }
            call.region.note_all_arrived();
            if !led.is_empty() {
                let room = call.room(1, 0, Audience::Leaders).await?;
                call.publish(room);
            }
            Ok(())
        }
    }
}
