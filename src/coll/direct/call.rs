//! One collective call on the slots: posting, reading, and the waiting and waking that go with them.

use super::control::INLINE;
use super::region::Region;
use crate::coll::selection::Kind;
use crate::datatype::Buffer;
use crate::error;
use crate::error::{Class, Error, Result};
use crate::os::{clock, copy, cpu};
use crate::pml::{self, Awaited, Channel, LONG_PIECE, Rank, Stores, Tag};
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

/// A post's label is the call's length in bytes, then the low bits of its number, then its kind, then whether the
/// data for other cores bypassed the cache.
const BYPASSED: u64 = 1;
const KIND_SHIFT: u32 = 1;
const NUMBER_SHIFT: u32 = 8;
const LENGTH_SHIFT: u32 = 16;

/// Above this, looking at every rank's control block costs more than the context switches that it can save.
const MOST_RANKS_TO_ASK: usize = 64;

pub struct SlotCall<'a> {
    pub region: &'a mut Region,
    channel: &'a Channel,
    pub kind: Kind,
    label: u64,
    /// Steps are counted from here.
    pub first: u64,
    /// Set once all steps are done, by a call that may still report an error.
    pub is_complete: bool,
    /// The latest step in which we have posted or read.
    reached: u64,
}

/// Data in another rank's slot, which stays there until we finish its step.
#[derive(Clone, Copy)]
pub struct Piece {
    pub at: *const u8,
    /// `None` if reading it is not worth timing.
    route: Option<Stores>,
}

/// Whom data in our own slot is for.
#[derive(Clone, Copy)]
pub enum Readers {
    All,
    One(usize),
}

/// Room in our own slot.
pub struct Room {
    pub at: *mut u8,
    bytes: usize,
    step: u64,
    /// `None` for a piece that is too short to time.
    route: Option<Stores>,
}

impl Piece {
    #[inline(always)]
    pub fn own(at: *const u8) -> Piece {
        Piece { at, route: None }
    }

    #[inline(always)]
    pub fn untimed(self) -> Piece {
        Piece { route: None, ..self }
    }

    #[inline(always)]
    pub fn skip(self, bytes: usize) -> Piece {
        Piece { at: self.at.wrapping_add(bytes), ..self }
    }
}

impl<'a> SlotCall<'a> {
    #[inline(always)]
    pub fn new(region: &'a mut Region, channel: &'a Channel, kind: Kind, bytes: usize) -> Self {
        let first = region.next_step;
        region.calls = region.calls.wrapping_add(1);
        let label =
            (bytes as u64) << LENGTH_SHIFT | u64::from(region.calls) << NUMBER_SHIFT | (kind as u64) << KIND_SHIFT;
        SlotCall { region, channel, kind, label, first, is_complete: false, reached: 0 }
    }

    /// `algorithm` gives `None` if it has left the slots as they were.
    #[inline(always)]
    pub fn make(mut self, algorithm: impl FnOnce(&mut Self) -> Option<Result<()>>) -> Option<Result<()>> {
        let Some(result) = algorithm(&mut self) else {
            self.region.calls = self.region.calls.wrapping_sub(1);
            return None;
        };
        if let Err(error) = &result {
            self.abandon(error);
        }
        if !self.region.geometry.crowded {
            // The line of our next post then crosses over while the program gets to its next call.
            copy::prepare_to_write(self.region.controls.inline(self.me(), self.region.next_step));
        }
        Some(result)
    }

    #[inline(always)]
    pub fn me(&self) -> usize {
        self.region.controls.me
    }

    #[inline(always)]
    pub fn ranks(&self) -> usize {
        self.region.geometry.ranks
    }

    /// The ranks after this one, wrapping round, so that all do not read from the same rank at once.
    #[inline(always)]
    pub fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let ranks = self.ranks();
        (self.me() + 1..self.me() + ranks).map(move |rank| if rank < ranks { rank } else { rank - ranks })
    }

    /// The next of `readers` on another core, who stands for all such. Data for a rank that takes turns with us stays in
    /// this core's cache, and its speed would say nothing about the routes between cores.
    #[inline(always)]
    fn on_another_core(&self, readers: Readers) -> Option<usize> {
        let is_elsewhere = |&rank: &usize| !self.region.controls.shares_processor(rank);
        match readers {
            Readers::All => self.others().find(is_elsewhere),
            Readers::One(rank) => Some(rank).filter(is_elsewhere),
        }
    }

    /// Waits until we may post `bytes` in `step`. A long copy takes the route that `readers` prefer.
    #[inline(always)]
    pub fn room(&mut self, step: u64, bytes: usize, readers: Option<Readers>) -> Result<Room> {
        self.reached = self.reached.max(step);
        let step = self.first + step;
        while let Some(laggard) = self.region.controls.laggard(step) {
            self.wait(laggard, |region| region.controls.laggard(step) != Some(laggard))?;
        }
        if bytes <= INLINE {
            return Ok(Room { at: self.region.controls.inline(self.me(), step), bytes, step, route: None });
        }
        let route = readers
            .filter(|_| bytes >= LONG_PIECE)
            .and_then(|readers| self.on_another_core(readers))
            .map(|reader| self.region.writing.choose(&self.region.controls.all[reader].hints.bypass_penalty));
        Ok(Room { at: self.region.own_slot(step, bytes)?, bytes, step, route })
    }

    /// Copies the bytes `range` of a buffer's packed form to `offset` in `room`.
    #[inline(always)]
    pub fn fill(&mut self, room: &Room, offset: usize, from: &Buffer, range: Range<usize>, readers: Readers) {
        assert!(offset + range.len() <= room.bytes);
        // SAFETY: the range is inside the room, which nobody else touches before it is published.
        let out = unsafe { slice::from_raw_parts_mut(room.at.add(offset), range.len()) };
        match room.route.filter(|_| range.len() >= LONG_PIECE && self.on_another_core(readers).is_some()) {
            Some(route) => self.region.writing.write(route, from, range.start, out),
            None => from.pack(range.start, out),
        }
    }

    #[inline(always)]
    pub fn publish(&mut self, room: Room) {
        self.region.controls.publish(room.step, self.label | u64::from(room.route == Some(Stores::NonTemporal)));
        self.wake_sleepers();
        if room.bytes > INLINE && !self.region.geometry.crowded {
            // A rank may post in every step or in every other.
            copy::prepare_to_fill(self.region.slot(self.me(), room.step + 2), room.bytes);
        }
    }

    /// Posts the bytes `range` of a buffer's packed form.
    #[inline(always)]
    pub fn post(&mut self, step: u64, from: &Buffer, range: Range<usize>, readers: Readers) -> Result<()> {
        let room = self.room(step, range.len(), Some(readers))?;
        self.fill(&room, 0, from, range, readers);
        self.publish(room);
        Ok(())
    }

    /// Waits for the `bytes` that `rank` posts in `step`.
    #[inline(always)]
    pub fn read(&mut self, rank: usize, step: u64, bytes: usize) -> Result<Piece> {
        let label = self.label_of(rank, step)?;
        if label & !BYPASSED != self.label {
            return Err(self.disagreement(rank, label));
        }
        Ok(self.piece(rank, step, bytes, label))
    }

    #[inline(always)]
    fn piece(&self, rank: usize, step: u64, bytes: usize, label: u64) -> Piece {
        let route = if label & BYPASSED == 0 { Stores::Cached } else { Stores::NonTemporal };
        let is_telling = || bytes >= LONG_PIECE && !self.region.controls.shares_processor(rank);
        match bytes {
            ..=INLINE => Piece::own(self.region.controls.inline(rank, self.first + step)),
            _ => Piece { at: self.region.slot(rank, self.first + step), route: is_telling().then_some(route) },
        }
    }

    /// Waits for the first post of `rank`, and tells whether it is for the same call, with the same length.
    #[inline(always)]
    pub fn agrees_with(&mut self, rank: usize) -> Result<bool> {
        Ok(self.label_of(rank, 0)? == self.label)
    }

    /// The data of that post, if it is too short to be timed.
    #[inline(always)]
    pub fn short_post(&self, rank: usize, bytes: usize) -> *const u8 {
        self.piece(rank, 0, bytes, self.label).at
    }

    #[inline(always)]
    fn label_of(&mut self, rank: usize, step: u64) -> Result<u64> {
        self.reached = self.reached.max(step);
        let (step, number) = (self.first + step, (self.label >> NUMBER_SHIFT) as u8);
        // A post of an earlier call is left over from a void one.
        let is_current = move |label: &u64| number.wrapping_sub((label >> NUMBER_SHIFT) as u8).cast_signed() <= 0;
        loop {
            if let Some(label) = self.region.controls.posted(rank, step).filter(is_current) {
                return Ok(label);
            }
            self.wait(
                rank,
                #[inline(always)]
                |region| region.controls.posted(rank, step).filter(is_current).is_some(),
            )?;
        }
    }

    /// The length that `rank` gives, if it is in the same call.
    pub fn length_of(&mut self, rank: usize) -> Result<Option<usize>> {
        let label = self.label_of(rank, 0)? & !BYPASSED;
        Ok((label as u16 == self.label as u16).then_some((label >> LENGTH_SHIFT) as usize))
    }

    /// Takes over the length that `rank` gave, so that the ranks stay in step. Returns it, and an error if it differs.
    #[inline(always)]
    pub fn follow(&mut self, rank: usize) -> Result<(usize, Result<()>)> {
        let label = self.label_of(rank, 0)? & !BYPASSED;
        let agreed = if label == self.label { Ok(()) } else { Err(self.disagreement(rank, label)) };
        if label as u16 == self.label as u16 {
            self.label = label;
        }
        Ok(((self.label >> LENGTH_SHIFT) as usize, agreed))
    }

    #[cold]
    fn disagreement(&self, rank: usize, label: u64) -> Error {
        let (theirs, ours) = (label >> LENGTH_SHIFT, self.label >> LENGTH_SHIFT);
        if (label & !BYPASSED) as u16 != self.label as u16 {
            return error!(NotSame, "rank {rank} is in a different collective call on this communicator");
        }
        let class = if theirs > ours { Class::Truncate } else { Class::Count };
        Error::new(class, format_args!("rank {rank} takes part with {theirs} bytes, but this rank with {ours}"))
    }

    /// Runs `work`, which reads `bytes` of `piece`, and learns from its speed.
    #[inline(always)]
    pub fn consume(&mut self, piece: Piece, bytes: usize, work: impl FnOnce()) {
        let sampled = piece.route.filter(|&route| bytes >= LONG_PIECE && self.region.reading.wants_sample(route));
        let timed = sampled.map(|route| (route, clock::ticks()));
        work();
        if let Some((route, began)) = timed {
            let advice = &self.region.controls.own.hints.bypass_penalty;
            self.region.reading.record(route, bytes, clock::ticks().wrapping_sub(began), advice);
        }
    }

    /// Stores `piece` as the bytes `range` of a buffer's packed form.
    ///
    /// # Safety
    /// The piece must be that long.
    #[inline(always)]
    pub unsafe fn store(&mut self, piece: Piece, to: &Buffer, range: Range<usize>) {
        // SAFETY: the caller's promise.
        let from = unsafe { slice::from_raw_parts(piece.at, range.len()) };
        self.consume(
            piece,
            range.len(),
            #[inline(always)]
            || pml::unpack_long(from, to, range.start),
        );
    }

    #[inline(always)]
    pub fn finish(&mut self, step: u64) {
        self.region.controls.finish(self.first + step);
        self.region.next_step = self.first + step + 1;
        self.wake_sleepers();
    }

    /// For a call in which this rank has heard from every other, if only through a third.
    #[inline(always)]
    pub fn note_all_arrived(&mut self) {
        self.region.controls.note_all_reached(self.first);
    }

    #[inline(always)]
    fn wake_sleepers(&self) {
        // As with messages, a rank that falls asleep at this very instant is covered by the timeout of its nap.
        compiler_fence(SeqCst);
        if self.region.controls.own.sleepers.0.load(Relaxed) != 0 {
            self.wake_now();
        }
    }

    #[inline(never)]
    fn wake_now(&self) {
        let sleepers = self.region.controls.own.sleepers.0.swap(0, SeqCst);
        let asleep = self.region.sleepers.iter().enumerate().filter(|(rank, _)| sleepers >> (rank % 64) & 1 != 0);
        asleep.for_each(|(_, sleeper)| sleeper.wake());
    }

    /// Waits for something that `rank` brings about.
    #[inline(always)]
    pub fn wait(&mut self, rank: usize, mut ready: impl FnMut(&mut Region) -> bool) -> Result<()> {
        if !self.region.geometry.crowded
            && pml::spin_until(
                #[inline(always)]
                || ready(self.region),
            )
        {
            Ok(())
        } else {
            self.wait_long(rank, &mut ready)
        }
    }

    #[inline(never)]
    fn wait_long(&mut self, rank: usize, ready: &mut dyn FnMut(&mut Region) -> bool) -> Result<()> {
        let (me, channel, step) = (self.me(), self.channel, self.first + self.reached);
        let is_short = (self.label >> LENGTH_SHIFT) as usize <= INLINE;
        let mut may_linger = is_short && self.region.geometry.crowded && self.ranks() <= MOST_RANKS_TO_ASK;
        // If every rank on this core waits too, yielding would only make them all take a turn in vain.
        let mut is_ready = |region: &mut Region| {
            if ready(region) {
                return true;
            }
            if may_linger && region.controls.is_last_to_wait(step, cpu::current().unwrap_or_default() as u16) {
                may_linger = false;
                pml::linger_until(|| ready(region));
            }
            ready(region)
        };
        if self.region.geometry.crowded && pml::spin_until(|| is_ready(self.region)) {
            return Ok(());
        }
        pml::wait_for(Awaited { channel, from: Some(Rank(rank as u32)), tag: Tag::collective(0, 0) }, || {
            if self.region.sleepers[me].is_asleep() {
                self.region.controls.all[rank].sleepers.0.fetch_or(1 << (me % 64), SeqCst);
            }
            // Asked first, as the rank may post just before it leaves the call.
            let hopeless = self.hopeless(rank);
            if is_ready(self.region) { Some(Ok(())) } else { channel.check_members().err().or(hopeless).map(Err) }
        })
    }
}

/// A length cut into pieces that each take a step. There is always at least one.
#[derive(Clone, Copy)]
pub struct Pieces {
    pub bytes: usize,
    pub each: usize,
}

impl Pieces {
    #[inline(always)]
    pub fn count(self) -> u64 {
        if self.bytes <= self.each { 1 } else { self.bytes.div_ceil(self.each) as u64 }
    }

    #[inline(always)]
    pub fn range(self, piece: u64) -> Range<usize> {
        let start = piece as usize * self.each;
        start..self.bytes.min(start + self.each)
    }
}
