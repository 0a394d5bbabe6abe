//! Chooses between two ways of moving data, by timing both.
//!
//! Which is faster depends on the kernel, on whether two cores share a cache, and in a virtual machine on the minute. So
//! no threshold is fixed: the faster way is used, and the other is tried the less often the further it is behind.

/// The longest rest, in shortest ones.
const MOST_RESTS: u32 = 16;

/// Clock ticks per MiB, or 0 before the first sample. An integer, as the program may trap floating-point exceptions.
#[derive(Clone, Copy, Default)]
pub struct Cost(pub u64);

impl Cost {
    const PER_BYTE: u64 = 1 << 20;
    /// Far above any real cost, and leaves room for sums and small factors.
    pub const MOST: u64 = 1 << 48;

    /// A page fault or an interrupt only ever adds time, so slow samples are believed slowly.
    pub fn record(&mut self, bytes: usize, ticks: u64) {
        let sample = (ticks.saturating_mul(Self::PER_BYTE) / bytes.max(1) as u64).clamp(1, Self::MOST);
        self.0 = match self.0 {
            0 => sample,
            old if sample < old => old - (old - sample) * 3 / 4,
            old => old + (sample.min(2 * old) - old).div_ceil(4),
        };
    }
}

/// A trial is `TRIES` uses in a row. Between trials lie `REST` uses for each eighth by which the slower way is behind.
#[derive(Clone, Copy, Default)]
pub struct Tuner<const TRIES: u32, const REST: u32> {
    /// What was timed of the usual way, which goes through memory of ours, and of the other.
    pub usual: Cost,
    pub other: Cost,
    uses: u32,
    /// The number of the use at which the latest trial began.
    tried_at: u32,
}

impl<const TRIES: u32, const REST: u32> Tuner<TRIES, REST> {
    /// Whether the next use takes the other way, given what each costs in all.
    pub fn takes_other(&mut self, usual: u64, other: u64) -> bool {
        let number = self.uses;
        self.uses = number.wrapping_add(1);
        if number < 2 * TRIES {
            return number < TRIES;
        }
        let eighths_behind = (8 * other.abs_diff(usual) / other.min(usual).max(1)).clamp(1, MOST_RESTS.into()) as u32;
        let rest = REST * eighths_behind;
        // The usual way's first tries pay for new pages, so it soon gets more.
        let rest = if other < usual { rest.min(self.tried_at.max(4 * TRIES)) } else { rest };
        // Two ranks that exchange affect each other's times, so they hold their trials at the same round numbers.
        if number.is_multiple_of(rest.next_power_of_two()) {
            self.tried_at = number;
        }
        (other < usual) != (number.wrapping_sub(self.tried_at) < TRIES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Tested = Tuner<3, 128>;

    fn takes_other(tuner: &mut Tested, usual: u64, other: u64) -> bool {
        let takes_other = tuner.takes_other(tuner.usual.0, tuner.other.0);
        if takes_other {
            tuner.other.record(1000, other)
        } else {
            tuner.usual.record(1000, usual)
        }
        takes_other
    }

    fn others(tuner: &mut Tested, usual: u64, other: u64) -> usize {
        (0..4000).filter(|_| takes_other(tuner, usual, other)).count()
    }

    #[test]
    fn the_faster_way_wins_and_can_lose_again() {
        let tuner = &mut Tested::default();
        assert!(others(tuner, 100, 300) < 10);
        assert!(others(tuner, 900, 300) > 3950);
        assert!(others(tuner, 900, 2000) < 30);
    }

    #[test]
    fn a_loser_that_has_become_faster_is_found_by_a_trial() {
        let tuner = &mut Tested::default();
        others(tuner, 100, 300);
        assert!(others(tuner, 100, 50) > 3000);
    }

    #[test]
    fn the_side_that_tries_less_often_does_so_together_with_the_other() {
        let [often, seldom] = [130, 230].map(|usual| {
            let tuner = &mut Tested::default();
            (0..5000).filter(|_| !takes_other(tuner, usual, 100)).collect::<Vec<_>>()
        });
        assert!(seldom.len() < often.len() && seldom.last() > Some(&2048));
        assert!(seldom.iter().all(|number| often.contains(number)));
    }

    #[test]
    fn a_way_that_began_cold_soon_wins() {
        let tuner = &mut Tested::default();
        (0..6).for_each(|_| _ = takes_other(tuner, 5000, 300));
        assert!(others(tuner, 100, 300) < 40);
    }

    #[test]
    fn one_slow_sample_counts_for_little() {
        let mut cost = Cost(Cost::PER_BYTE);
        cost.record(1000, 1_000_000);
        assert_eq!(cost.0, Cost::PER_BYTE * 5 / 4);
    }
}
