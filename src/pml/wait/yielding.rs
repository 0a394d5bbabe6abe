//! Whether a waiting rank should yield its core or sleep.
//!
//! A yield to a process that is computing loses a whole time slice, where a sleeper would have been let back in. But
//! among ranks that all compute, that slice is only the other's share, and sleepers that break in slow everyone down.

use std::time::Duration;

/// A yield of this many clock ticks, about a millisecond, has given a time slice away.
pub const SLOW_YIELD: u64 = 2_500_000;
/// Slow yields may take this many times as long as the rank has worked itself.
const OTHERS_SHARE: u32 = 8;
const MOST_CREDIT: u32 = 16;
/// What a rank's work counts in.
const SLICE: Duration = Duration::from_millis(3);
/// A slow yield that was not earned outweighs this many quick ones.
const WEIGHT: u32 = 4;
const MOST_BORNE: u32 = 2 * WEIGHT;
const SLEEPS_AFTER_SLOW_YIELDS: u32 = 32;

#[derive(Clone, Copy)]
pub struct Yields {
    /// The process's time on a processor, as far as it has been turned into credit.
    worked: Duration,
    /// Slow yields that work has earned.
    credit: u32,
    grievance: u32,
    /// Waits that are still to go straight to sleep.
    pub shunned: u32,
}

impl Yields {
    pub const NONE: Yields = Yields { worked: Duration::ZERO, credit: 0, grievance: 0, shunned: 0 };

    #[inline(always)]
    pub fn after_quick(self) -> Yields {
        Yields { grievance: self.grievance.saturating_sub(1), ..self }
    }

    pub fn after_sleep(self) -> Yields {
        Yields { shunned: self.shunned.saturating_sub(1), ..self }
    }

    /// `worked` is the process's time on a processor so far.
    #[cold]
    pub fn after_slow(self, worked: Duration) -> Yields {
        let earned = worked.saturating_sub(self.worked).as_nanos() / (SLICE / OTHERS_SHARE).as_nanos();
        let earned = u32::try_from(earned).unwrap_or(u32::MAX);
        if let Some(credit) = self.credit.saturating_add(earned).min(MOST_CREDIT).checked_sub(1) {
            return Yields { worked, credit, ..self };
        }
        let grievance = self.grievance + WEIGHT;
        let shunned = if grievance > MOST_BORNE { SLEEPS_AFTER_SLOW_YIELDS } else { 0 };
        Yields { worked, credit: 0, grievance: grievance.min(MOST_BORNE), shunned }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of 100 steps in which the rank turns to sleep, if each has this much work and three slow yields.
    fn first_to_sleep(before: Duration, work: Duration) -> Option<u32> {
        let mut yields = Yields::NONE;
        (0..100).find(|&step| {
            (0..3).for_each(|_| yields = yields.after_slow(before + work * (step + 1)));
            yields.shunned > 0
        })
    }

    #[test]
    fn a_rank_that_computes_like_the_others_goes_on_yielding() {
        assert_eq!(first_to_sleep(Duration::ZERO, SLICE), None);
    }

    #[test]
    fn a_rank_that_only_passes_messages_soon_sleeps_whatever_it_did_before() {
        assert_eq!(first_to_sleep(Duration::ZERO, SLICE / 100), Some(0));
        assert_eq!(first_to_sleep(Duration::from_secs(3600), SLICE / 100), Some(6));
    }
}
