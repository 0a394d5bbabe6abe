//! Chooses between the slots and messages for long calls, by timing both now and then.
//!
//! The slots copy each byte in and out, and messages may copy it once, through the kernel. Which is faster depends on
//! the processor, the kernel, the number of ranks and what the program has left in the caches. The ranks count their
//! calls alike and compare their timings, so they always take the same way.

use super::{movement, run};
use crate::coll::Team;
use crate::coll::selection::{self, Kind};
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::error::Result;
use crate::op::{Builtin, Reduction};
use crate::os::clock;
use rustc_hash::FxHashMap;

/// Shorter messages are never copied just once.
pub const SHORTEST: usize = 32 << 10;
/// The calls of a trial that go each way. The best of them counts, as the first find their memory cold.
const HEATS: usize = 8;
/// The calls between trials, if both ways are about as fast. Early trials also pay for memory that is new.
const FIRST_REST: u32 = 8;
const LONGEST_REST: u32 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Slots,
    Messages,
}

/// By collective and by power of two of the length.
#[derive(Default)]
pub struct Races(FxHashMap<(u8, u32), Race>);

#[derive(Clone, Copy)]
struct Race {
    winner: Way,
    /// Calls until the next trial.
    resting: u32,
    rest: u32,
    /// How many calls of the trial have been made, and the clock ticks that each took here. The slots come first.
    heats: usize,
    ticks: [u64; 2 * HEATS],
}

impl Race {
    const NEW: Race = Race { winner: Way::Slots, resting: FIRST_REST, rest: FIRST_REST, heats: 0, ticks: [0; _] };

    /// Takes the ticks that each heat cost all ranks together. The further a way is behind, the later it is tried again.
    fn judge(&mut self, ticks: [u64; 2 * HEATS]) {
        let [slots, messages] = [0, 1].map(|way| ticks.as_chunks::<HEATS>().0[way].into_iter().min().unwrap_or(0));
        // Messages also pay for a barrier, which is not timed.
        self.winner = if messages.saturating_add(messages / 16) < slots { Way::Messages } else { Way::Slots };
        self.rest = (4 * self.rest).min(LONGEST_REST);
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
        (if self.heats <= HEATS { Way::Slots } else { Way::Messages }, Some(self.heats - 1))
    }
}

/// Makes a call of at least [`SHORTEST`] bytes, whose result is the same either way.
#[inline(never)]
pub fn race(team: &Team, kind: Kind, bytes: usize, make: &dyn Fn(Way) -> Result<()>) -> Result<()> {
    let key = (kind as u8, bytes.ilog2());
    // Ranks that share cores lose too much in the handshakes of messages.
    let update = |change: &mut dyn FnMut(&mut Race)| {
        let mut region = team.direct.region.get()?.try_borrow_mut().ok().filter(|region| !region.geometry.crowded)?;
        let race = region.races.0.entry(key).or_insert(Race::NEW);
        change(race);
        Some(*race)
    };
    let Some(race) = update(&mut |_| ()).filter(|_| selection::get().allows_direct(kind)) else {
        return make(Way::Slots);
    };
    let verdict = (race.heats == race.ticks.len()).then(|| total(team, race.ticks)).transpose()?;
    let (mut way, mut heat) = (Way::Slots, None);
    update(&mut |race| {
        verdict.inspect(|&ticks| race.judge(ticks));
        (way, heat) = race.next();
    });
    // This starts the clocks together, and shows up ranks whose lengths differ and who may thus go another way.
    if heat.is_some() || way == Way::Messages {
        run(team, Kind::Barrier, bytes, |call| Some(movement::barrier(call))).transpose()?;
    }
    let Some(heat) = heat else { return make(way) };
    let (began, result) = (clock::ticks(), make(way));
    update(&mut |race| race.ticks[heat] = clock::ticks().wrapping_sub(began));
    result
}

fn total(team: &Team, ticks: [u64; 2 * HEATS]) -> Result<[u64; 2 * HEATS]> {
    let (mut ticks, datatype) = (ticks, Datatype::predefined(Predefined::Uint64));
    let op = Reduction::builtin(Builtin::Sum, &datatype)?;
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
            if race.heats == race.ticks.len() {
                race.judge(race.ticks);
            }
            let (way, heat) = race.next();
            heat.inspect(|&heat| race.ticks[heat] = costs[way as usize] * if heat % 3 == 0 { 50 } else { 1 });
            way == Way::Messages
        };
        (0..2000).filter(one).count()
    }

    #[test]
    fn the_faster_way_wins_despite_slow_samples_and_can_lose_again() {
        let race = &mut { Race::NEW };
        assert!(by_messages(race, [150, 100]) > 1900);
        assert!(by_messages(race, [100, 150]) < 600);
        assert!(by_messages(race, [100, 900]) <= 2 * HEATS);
    }
}
