//! Chooses between the pool and a single copy for a long message, by timing both for messages like it.

use super::gauge::Cost;
use std::ops::Range;

/// Lengths are told apart in steps of four from here, as the cost of a system call and the caches' sizes matter.
const SHORTEST: usize = 16 << 10;
const LENGTHS: usize = 6;
/// A way is tried this many times in a row, as the first finds the caches as the other way left them.
const TRIES: u32 = 3;
/// The messages from one try of the slower way to the next, for each eighth by which it is behind. The total is
/// rounded up to a power of two.
const REST: u32 = 128;
const LONGEST_REST: u32 = 2048;
const CLEAR_LOSS_PERCENT: u64 = 150;
/// A copy that both sides share leaves half of the data in the sender's cache. Its own time does not show that, and the
/// pool's tries that follow it pay for it.
const POOL_AGAINST_SHARED_COPY_PERCENT: u64 = 75;

/// What else the two sides have to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Load {
    /// The receiver only receives, so the sender's copying is likely to be free.
    OneWay,
    /// The receiver has messages of its own to send.
    BothWays,
    /// Ranks take turns on a core.
    Crowded,
}

#[derive(Clone, Copy, Default)]
struct Record {
    /// Of a message through the pool if it flows one way, and else of reading a piece of it.
    pooled: Cost,
    /// Of a whole single copy.
    pulled: Cost,
    messages: u32,
    /// The number of the message at which the latest try began.
    tried_at: u32,
}

struct Flow {
    since: u64,
    bytes: usize,
    /// The length of the latest message, which makes one sample.
    message: usize,
}

#[derive(Default)]
pub struct Fetching {
    records: [Record; 2 * LENGTHS],
    /// The record of the latest message.
    latest: usize,
    /// For one-way traffic through the pool, which is timed from end to end.
    flow: Option<Flow>,
}

impl Fetching {
    /// For a message whose bytes `missing`, up to its end, are still to come. `writing` is what our own pieces for that
    /// peer cost, if any were timed. `now` is in clock ticks, like all times here.
    pub fn prefers_pull(&mut self, missing: Range<usize>, load: Load, writing: Cost, now: u64) -> bool {
        let bytes = missing.end;
        self.flow = (load == Load::OneWay).then_some(Flow { since: now, bytes: 0, message: missing.len() });
        let length = ((bytes / SHORTEST).max(1).ilog2() as usize / 2).min(LENGTHS - 1);
        self.latest = 2 * length + usize::from(load == Load::OneWay);
        // What the pool costs in all, given what was timed.
        let in_all = |Cost(timed)| {
            let both_copies = timed + if writing.0 > 0 { writing.0 } else { timed };
            match load {
                Load::OneWay => POOL_AGAINST_SHARED_COPY_PERCENT * timed / 100,
                Load::BothWays => both_copies,
                Load::Crowded => 3 * timed,
            }
        };
        // A new length skips its first tries if pulling lost clearly at the one before, and not by the cost of the call.
        if self.records[self.latest].messages == 0 && length > 1 {
            let shorter = self.records[self.latest - 2];
            if shorter.messages >= 2 * TRIES && 100 * shorter.pulled.0 > CLEAR_LOSS_PERCENT * in_all(shorter.pooled) {
                self.records[self.latest] = Record { messages: 2 * TRIES, tried_at: 0, ..shorter };
            }
        }
        let Record { pooled, pulled, messages, tried_at } = &mut self.records[self.latest];
        let (pooled, pulled, number) = (in_all(*pooled), pulled.0, *messages);
        *messages = messages.wrapping_add(1);
        if number < 2 * TRIES {
            return number < TRIES;
        }
        let eighths_behind = (8 * pulled.abs_diff(pooled) / pulled.min(pooled).max(1)).clamp(1, 64) as u32;
        let rest = (REST * eighths_behind).clamp(REST, LONGEST_REST);
        // The pool's first tries pay for new pages, so it soon gets more.
        let rest = if pulled < pooled { rest.min((*tried_at).max(4 * TRIES)) } else { rest };
        // Trays come back only while both sides of a dialogue use the pool, so they try it at the same round numbers.
        if number.is_multiple_of(rest.next_power_of_two()) {
            *tried_at = number;
        }
        (pulled < pooled) != (number.wrapping_sub(*tried_at) < TRIES)
    }

    /// `ticks` is how long the piece took to read, if that was timed.
    pub fn record_piece(&mut self, bytes: usize, ticks: Option<u64>, clock: impl FnOnce() -> u64) {
        let pooled = &mut self.records[self.latest].pooled;
        let Some(flow) = &mut self.flow else { return ticks.into_iter().for_each(|ticks| pooled.record(bytes, ticks)) };
        flow.bytes += bytes;
        if flow.bytes >= flow.message {
            let now = clock();
            pooled.record(flow.bytes, now.wrapping_sub(flow.since));
            (flow.since, flow.bytes) = (now, 0);
        }
    }

    pub fn record_pull(&mut self, bytes: usize, ticks: u64) {
        self.records[self.latest].pulled.record(bytes, ticks);
        // Pieces of earlier messages may have waited meanwhile, through no fault of the pool.
        if let Some(flow) = &mut self.flow {
            flow.since = flow.since.wrapping_add(ticks);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the next message is pulled, at these costs for each byte.
    fn pull_once(fetching: &mut Fetching, bytes: usize, pooled: u64, pulled: u64) -> bool {
        let pull = fetching.prefers_pull(0..bytes, Load::OneWay, Cost(0), 0);
        if pull {
            fetching.record_pull(bytes, pulled * bytes as u64)
        } else {
            fetching.record_piece(bytes, None, || pooled * bytes as u64)
        }
        pull
    }

    fn pulls(fetching: &mut Fetching, bytes: usize, pooled: u64, pulled: u64) -> usize {
        (0..2000).filter(|_| pull_once(fetching, bytes, pooled, pulled)).count()
    }

    #[test]
    fn messages_are_pulled_only_while_that_is_faster_at_their_length() {
        let fetching = &mut Fetching::default();
        assert!(pulls(fetching, 20_000, 100, 300) < 30);
        assert!(pulls(fetching, 1 << 30, 900, 300) > 1950);
        assert!(pulls(fetching, 20_000, 100, 300) < 30);
        assert!(pulls(fetching, 1 << 30, 900, 2000) < 150);
    }

    #[test]
    fn the_side_that_tries_the_pool_less_often_does_so_together_with_the_other() {
        let [often, seldom] = [170, 230].map(|pooled| {
            let fetching = &mut Fetching::default();
            (0..5000).filter(|_| !pull_once(fetching, 1 << 17, pooled, 100)).collect::<Vec<_>>()
        });
        assert!(seldom.len() < often.len() && seldom.last() > Some(&LONGEST_REST));
        assert!(seldom.iter().all(|number| often.contains(number)));
    }

    #[test]
    fn a_shared_copy_must_win_clearly() {
        assert!(pulls(&mut Fetching::default(), 1 << 20, 100, 90) < 60);
        assert!(pulls(&mut Fetching::default(), 1 << 20, 100, 60) > 1900);
    }

    #[test]
    fn a_clear_loss_carries_over_to_the_next_length_until_the_pool_slows() {
        let fetching = &mut Fetching::default();
        pulls(fetching, 100_000, 100, 300);
        assert!(!pull_once(fetching, 400_000, 100, 300));
        assert!(pulls(fetching, 400_000, 900, 300) > 1900);
    }

    #[test]
    fn a_piece_is_not_charged_for_a_pull_that_came_between() {
        let mut fetching = Fetching::default();
        fetching.prefers_pull(0..SHORTEST, Load::OneWay, Cost(0), 0);
        fetching.record_pull(SHORTEST, 3 * SHORTEST as u64);
        fetching.record_piece(SHORTEST, None, || 4 * SHORTEST as u64);
        assert_eq!(fetching.records[fetching.latest].pooled.0, Cost::PER_BYTE);
    }

    #[test]
    fn an_exchange_is_charged_for_its_own_writes_at_their_cost() {
        let pulls_at = |writing| {
            let mut fetching = Fetching::default();
            let is_pulled = |_: &usize| {
                let pull = fetching.prefers_pull(0..SHORTEST, Load::BothWays, Cost(writing * Cost::PER_BYTE), 0);
                fetching.record_pull(SHORTEST, 15 * SHORTEST as u64);
                fetching.record_piece(SHORTEST, Some(10 * SHORTEST as u64), || 0);
                pull
            };
            (0..1000).filter(is_pulled).count()
        };
        assert!(pulls_at(3) < 50 && pulls_at(7) > 950);
    }

    #[test]
    fn a_pool_that_began_cold_soon_wins() {
        let fetching = &mut Fetching::default();
        (0..2 * TRIES).for_each(|_| _ = pull_once(fetching, 20_000, 5000, 300));
        assert!(pulls(fetching, 20_000, 100, 300) < 40);
    }
}
