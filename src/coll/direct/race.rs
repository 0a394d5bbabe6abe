//! Chooses between the slots and messages for long calls, by timing both now and then.
//!
//! The slots copy each byte in and out, and messages here copy it once, through the kernel. Which is faster depends on
//! the processor, the kernel, the number of ranks and what the program has left in the caches. The ranks count their
//! calls alike and compare their timings, so they always take the same way.

use super::{movement, run};
use crate::coll::Team;
use crate::coll::selection::{self, Kind};
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::error::Result;
use crate::op::{Builtin, Reduction};
use crate::os::{clock, processor};
use crate::pml;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;

/// Shorter messages are never copied just once.
pub const SHORTEST: usize = 32 << 10;
/// The calls of a trial that go each way. The first find their memory cold, so the median of the later half counts.
const HEATS: usize = 24;
/// Long calls need fewer: about this many bytes warm the memory.
const WARMING_BYTES: usize = 24 << 20;
const FEWEST_HEATS: usize = 2;
/// A trial ends after this many calls by messages, if even the best took this many times as long as the slots do.
const EARLY_HEATS: usize = 3;
const HOPELESS: u64 = 2;
/// The calls between trials, if both ways are about as fast. Early trials also pay for memory that is new.
const FIRST_REST: u32 = 8;
const LONGEST_REST: u32 = 1024;
/// That memory costs most of a millisecond, so the first trial waits until the calls have moved this much.
const BYTES_BEFORE_TRIAL: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Slots,
    Messages,
}

/// By collective and by power of two of the length.
#[derive(Default)]
pub struct Races(FxHashMap<(u8, u32), Rc<Cell<Race>>>);

#[derive(Clone, Copy)]
struct Race {
    winner: Way,
    /// Calls until the next trial.
    resting: u32,
    rest: u32,
    /// How many calls of the trial have been made, and the clock ticks that each took here. The slots come first.
    heats: usize,
    heats_each_way: usize,
    ticks: [u64; 2 * HEATS],
}

impl Race {
    fn new(bytes: usize) -> Race {
        let heats_each_way = (WARMING_BYTES >> bytes.ilog2()).clamp(FEWEST_HEATS, HEATS);
        let resting = FIRST_REST.max((BYTES_BEFORE_TRIAL >> bytes.ilog2()) as u32);
        Race { winner: Way::Slots, resting, rest: FIRST_REST, heats: 0, heats_each_way, ticks: [0; _] }
    }

    fn is_complete(&self) -> bool {
        self.heats == 2 * self.heats_each_way
    }

    fn is_to_be_judged(&self) -> bool {
        self.is_complete() || self.heats == self.heats_each_way + EARLY_HEATS
    }

    /// Takes the ticks that each heat cost its slowest rank. The further a way is behind, the later it is tried again.
    fn judge(&mut self, mut ticks: [u64; 2 * HEATS]) {
        let warm_median = |heats: &mut [u64]| {
            let (_, warm) = heats.split_at_mut(heats.len() / 2);
            warm.sort_unstable();
            warm[(warm.len() - 1) / 2]
        };
        let (slots, messages) = ticks[..self.heats].split_at_mut(self.heats_each_way);
        let slots = warm_median(slots);
        if !self.is_complete() && messages.iter().any(|&ticks| ticks / HOPELESS <= slots) {
            return;
        }
        let messages = warm_median(messages);
        // Messages also pay for a barrier, which is not timed.
        self.winner = if messages.saturating_add(messages / 32) < slots { Way::Messages } else { Way::Slots };
        self.rest = (8 * self.rest).min(LONGEST_REST);
        let times_slower = slots.max(messages).checked_div(slots.min(messages)).unwrap_or(1).min(64) as u32;
        (self.resting, self.heats) = (self.rest * times_slower, 0);
    }

    /// The way of the next call, and its place in the trial if it is to be timed.
    fn next(&mut self) -> (Way, Option<usize>) {
        if let Some(resting) = self.resting.checked_sub(1) {
            self.resting = resting;
            return (self.winner, None);
        }
        self.heats += 1;
        (if self.heats <= self.heats_each_way { Way::Slots } else { Way::Messages }, Some(self.heats - 1))
    }
}

/// Makes a call of at least [`SHORTEST`] bytes, whose result is the same either way.
#[inline(never)]
pub fn race(team: &Team, kind: Kind, bytes: usize, make: &dyn Fn(Way) -> Result<()>) -> Result<()> {
    let Some(record) = record_of(team, kind, bytes) else { return make(Way::Slots) };
    let (mut race, void_before) = (record.get(), void_calls(team));
    // This starts the clocks together, and shows up ranks whose lengths differ and who may thus go another way.
    if race.is_to_be_judged() || race.resting == 0 || race.winner == Way::Messages {
        run(team, kind, bytes, |call| Some(movement::agree(call))).transpose()?;
    }
    if race.is_to_be_judged() {
        race.judge(slowest(team, race.ticks)?);
    }
    let (way, heat) = race.next();
    // Left to themselves, messages would try the pool too, and so spoil their heats. Only a broadcast that fits the cache
    // can gain by that: once its root moves, it goes on trays.
    let suits_trays = matches!(kind, Kind::Bcast) && bytes <= processor::caches().l2 / 2;
    let make = || if way == Way::Messages && !suits_trays { pml::with_single_copies(|| make(way)) } else { make(way) };
    let (began, result) = (heat.map(|_| clock::ticks()), make());
    heat.zip(began).inspect(|&(heat, began)| race.ticks[heat] = clock::ticks().wrapping_sub(began));
    // Ranks whose lengths differ have different records, so a void call counts in none.
    if result.is_ok() || void_calls(team) == void_before {
        record.set(race);
    }
    result
}

fn void_calls(team: &Team) -> Option<u64> {
    Some(team.direct.region.get()?.try_borrow().ok()?.void_calls)
}

/// `None` if there is to be no race. Ranks that share cores lose too much in the handshakes of messages.
fn record_of(team: &Team, kind: Kind, bytes: usize) -> Option<Rc<Cell<Race>>> {
    let mut region = team.direct.region.get()?.try_borrow_mut().ok()?;
    let (key, new) = ((kind as u8, bytes.ilog2()), || Rc::new(Cell::new(Race::new(bytes))));
    let may_race = !region.geometry.crowded && selection::get().allows_direct(kind);
    may_race.then(|| region.races.0.entry(key).or_insert_with(new).clone())
}

fn slowest(team: &Team, ticks: [u64; 2 * HEATS]) -> Result<[u64; 2 * HEATS]> {
    let (mut ticks, datatype) = (ticks, Datatype::predefined(Predefined::Uint64));
    let op = Reduction::builtin(Builtin::Max, &datatype)?;
    // SAFETY: the array outlives the buffer, and is not touched otherwise meanwhile.
    team.allreduce(None, &unsafe { Buffer::from_raw(ticks.as_mut_ptr().cast(), ticks.len(), datatype) }, &op)?;
    Ok(ticks)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 2000 calls go by messages, at these costs of the two ways.
    fn by_messages(race: &mut Race, costs: [u64; 2]) -> usize {
        let one = |_: &usize| {
            if race.is_to_be_judged() {
                race.judge(race.ticks);
            }
            let (way, heat) = race.next();
            heat.inspect(|&heat| race.ticks[heat] = costs[way as usize] * if heat % 3 == 0 { 50 } else { 1 });
            way == Way::Messages
        };
        (0..2000).filter(one).count()
    }

    #[test]
    fn neither_a_cold_start_nor_one_lucky_call_decides() {
        let (mut race, mut ticks) = (Race::new(SHORTEST), [150; 2 * HEATS]);
        race.heats = 2 * HEATS;
        ticks[HEATS - 1] = 100;
        ticks[HEATS..].fill(130);
        ticks[HEATS..][..HEATS / 2].fill(400);
        race.judge(ticks);
        assert_eq!(race.winner, Way::Messages);
    }

    #[test]
    fn only_a_hopeless_trial_ends_early() {
        assert_eq!(by_messages(&mut Race::new(2 * SHORTEST), [100, 6400]), EARLY_HEATS, "one trial");
        assert_eq!(by_messages(&mut Race::new(2 * SHORTEST), [100, 190]), 3 * HEATS, "three trials");
    }

    #[test]
    fn the_faster_way_wins_despite_slow_samples_and_can_lose_again() {
        let race = &mut Race::new(SHORTEST);
        assert!(by_messages(race, [150, 100]) < 1000, "the first trial is late");
        assert!(by_messages(race, [150, 100]) > 1900);
        assert!(by_messages(race, [100, 150]) <= LONGEST_REST as usize + 2 * HEATS, "the next trial finds the change");
        assert!(by_messages(race, [100, 900]) <= 2 * HEATS);
    }
}
