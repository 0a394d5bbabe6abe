//! How a call on the slots waits in a job: a blocking one where it stands, and any other as a task.

use super::slots::{Need, Region, Waiting};
use crate::error::Result;
use crate::os::cpu;
use crate::pml::{self, Awaited, Channel, Rank, Tag};
use std::cell::Cell;
use std::task::{Context, Poll};

/// Above this, looking at every rank's control block costs more than the context switches that it can save.
const MOST_RANKS_TO_ASK: usize = 64;
/// Longer calls have copying to do, for which the other ranks on a core need it.
const LONGEST_TO_LINGER: usize = 64;
/// A task asks this seldom whether the rank that it waits for has left the call.
const POLLS_BETWEEN_DOUBTS: u8 = 32;

/// The error that ends a wait for `need`, if any. With no `doubt`, it leaves the other rank's lines alone.
#[inline(always)]
fn give_up(channel: &Channel, region: &Region, need: Need, blocker: usize, doubt: bool) -> Result<()> {
    let hopeless = if region.ask_to_be_woken(blocker) || doubt { need.hopeless(region) } else { None };
    channel.check_members()?;
    hopeless.map_or(Ok(()), Err)
}

pub struct Blocking<'a> {
    pub channel: &'a Channel,
    /// Of the call.
    pub bytes: usize,
}

impl Waiting for Blocking<'_> {
    #[inline(always)]
    fn poll(&self, region: &mut Region, need: Need, _: &mut Context<'_>) -> Poll<Result<()>> {
        let has_come = !region.geometry.crowded
            && pml::spin_until(
                #[inline(always)]
                || need.blocker(region, self).is_none(),
            );
        Poll::Ready(if has_come { Ok(()) } else { self.wait_long(region, need) })
    }
}

impl Blocking<'_> {
    #[inline(never)]
    fn wait_long(&self, region: &mut Region, need: Need) -> Result<()> {
        let (Need::Post { step, .. } | Need::Room { step, .. }) = need;
        let crowded = region.geometry.crowded;
        let mut may_linger = crowded && self.bytes <= LONGEST_TO_LINGER && region.geometry.ranks <= MOST_RANKS_TO_ASK;
        // If every rank on this core waits too, yielding would only make them all take a turn in vain.
        let mut blocker = |region: &mut Region| {
            let (blocker, processor) = (need.blocker(region, self)?, || cpu::current().unwrap_or_default() as u16);
            if may_linger && region.own.is_last_to_wait(region.controls, region.at(step), processor()) {
                may_linger = false;
                return (!pml::linger_until(|| need.blocker(region, self).is_none())).then_some(blocker);
            }
            Some(blocker)
        };
        if crowded && pml::spin_until(|| blocker(region).is_none()) {
            return Ok(());
        }
        let Some(first) = blocker(region) else { return Ok(()) };
        let post_of =
            |rank| Awaited { channel: self.channel, from: Some(Rank(rank as u32)), tag: Tag::collective(0, 0) };
        let awaited = Cell::new(post_of(first));
        pml::wait_for(&awaited, || {
            let Some(rank) = blocker(region) else { return Some(Ok(())) };
            awaited.set(post_of(rank));
            let hope = give_up(self.channel, region, need, rank, true);
            // It may have come before the other rank saw our wish to be woken.
            if need.blocker(region, self).is_none() { Some(Ok(())) } else { hope.err().map(Err) }
        })
    }
}

pub struct Polled<'a> {
    channel: &'a Channel,
    is_released: &'a Cell<bool>,
    has_advanced: Cell<bool>,
    polls: Cell<u8>,
}

impl<'a> Polled<'a> {
    pub fn new(channel: &'a Channel, is_released: &'a Cell<bool>) -> Self {
        Self { channel, is_released, has_advanced: Cell::new(false), polls: Cell::new(0) }
    }
}

impl Waiting for Polled<'_> {
    #[inline(never)]
    fn poll(&self, region: &mut Region, need: Need, context: &mut Context<'_>) -> Poll<Result<()>> {
        let is_waived = self.is_released.get() && matches!(need, Need::Post { .. });
        let Some(rank) = need.blocker(region, self).filter(|_| !is_waived) else { return Poll::Ready(Ok(())) };
        self.polls.update(|polls| polls.wrapping_add(1));
        let hope = give_up(self.channel, region, need, rank, self.polls.get().is_multiple_of(POLLS_BETWEEN_DOUBTS));
        match need.blocker(region, self) {
            None => return Poll::Ready(Ok(())),
            Some(other) if other != rank => self.has_advanced.set(true),
            Some(_) => {}
        }
        hope?;
        pml::poll_again(context, self.has_advanced.take());
        Poll::Pending
    }

    #[inline(always)]
    fn note_progress(&self) {
        self.has_advanced.set(true);
    }

    #[inline(always)]
    fn is_released(&self) -> bool {
        self.is_released.get()
    }
}
