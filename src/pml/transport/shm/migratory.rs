//! Migratory buffers: memory for payloads that stays with whoever has received in it, for that rank's own next send.
//!
//! A block of the pool must first be taken back from the cache of the core that read it. A migratory buffer is written by
//! the core that has just read it, so where traffic flows both ways its lines cross between cores once, not twice.
//!
//! A buffer has one holder, and passes on with the cell that names it. Its number is its maker's rank, times
//! [`MIGRATORY_PER_RANK`], plus its place among that rank's. Those that a dead rank holds are lost, which only leaves more
//! to the pool. They never leave their segment.

use super::segment::{MIGRATORY, MIGRATORY_PER_RANK, Segment};
use crate::os::processor;
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::num::NonZero;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A rank that has received this many bytes of one class through pools may get a buffer for that class. So traffic that
/// is never answered in kind has none, and new pages are paid for gradually.
const PRICE: usize = 4 * MIGRATORY;
const MOST_CREDIT: usize = 8 * PRICE;
const CLASSES: usize = class_of(MIGRATORY) + 1;
/// What the buffers of all ranks of a host may take.
const BUDGET: usize = 32 << 20;

/// A buffer carries a payload only if its last one was about as long. Lines beyond that one are in another core's cache.
#[inline(always)]
const fn class_of(bytes: usize) -> usize {
    (bytes.saturating_sub(1) | 1).ilog2() as usize
}

#[derive(Clone, Copy, Default)]
struct Class {
    held: usize,
    credit: usize,
}

/// The buffers in one rank's hands.
pub struct Migratory {
    segment: Rc<Segment>,
    rank: usize,
    /// With their classes. The one that was read last, and is thus the likeliest to be in the cache, is at the back.
    held: VecDeque<(usize, usize)>,
    classes: [Class; CLASSES],
    made: usize,
    most_made: OnceCell<usize>,
    /// The places of those of ours that others have given up.
    returned: u64,
}

impl Migratory {
    pub fn new(segment: Rc<Segment>, rank: usize) -> Migratory {
        let (held, classes, made, most_made, returned) = Default::default();
        Migratory { segment, rank, held, classes, made, most_made, returned }
    }

    /// As many as fill the second-level cache.
    #[inline]
    fn most_made(&self) -> usize {
        let bytes = || processor::caches().l2.min(BUDGET / self.segment.ranks());
        *self.most_made.get_or_init(|| (bytes() / MIGRATORY).clamp(1, MIGRATORY_PER_RANK))
    }

    /// Its own and as many of a partner's.
    #[inline]
    fn most_held(&self) -> usize {
        2 * self.most_made()
    }

    /// Whether a message of this length can go in such buffers alone. A longer one would push them out of the cache.
    #[inline]
    pub fn can_carry(&self, bytes: usize) -> bool {
        bytes <= self.most_held() * MIGRATORY
    }

    #[inline(always)]
    pub fn has_one_for(&self, bytes: usize) -> bool {
        self.classes.get(class_of(bytes)).is_some_and(|class| class.held > 0 || class.credit >= PRICE)
    }

    #[inline(always)]
    pub fn take(&mut self, bytes: usize) -> Option<usize> {
        let class = self.has_one_for(bytes).then(|| class_of(bytes))?;
        match self.held.pop_back_if(|last| last.1 == class) {
            Some(last) => Some(self.let_go(last)),
            None => self.find(class),
        }
    }

    #[inline(never)]
    fn find(&mut self, class: usize) -> Option<usize> {
        if let Some(position) = self.held.iter().rposition(|held| held.1 == class) {
            return self.held.remove(position).map(|held| self.let_go(held));
        }
        self.classes[class].credit -= PRICE;
        self.take_returned().or_else(|| self.make()).or_else(|| self.take_oldest())
    }

    fn take_returned(&mut self) -> Option<usize> {
        let flags = self.segment.flags(self.rank);
        let home = &flags.returned_buffers.0;
        if self.returned == 0 && home.load(Relaxed) != 0 {
            self.returned = home.swap(0, Acquire);
        }
        let place = NonZero::new(self.returned)?.trailing_zeros() as usize;
        self.returned &= !(1 << place);
        Some(self.rank * MIGRATORY_PER_RANK + place)
    }

    /// Without memory for it, the pool serves as before.
    fn make(&mut self) -> Option<usize> {
        let new = (self.made < self.most_made()).then_some(self.rank * MIGRATORY_PER_RANK + self.made)?;
        self.segment.reserve_migratory(new).ok()?;
        self.made += 1;
        Some(new)
    }

    fn take_oldest(&mut self) -> Option<usize> {
        self.held.pop_front().map(|held| self.let_go(held))
    }

    #[inline(always)]
    fn let_go(&mut self, (buffer, class): (usize, usize)) -> usize {
        self.classes[class].held -= 1;
        buffer
    }

    /// For a payload that has been read, from `buffer` or else from a pool.
    #[inline(always)]
    pub fn note_read(&mut self, buffer: Option<usize>, bytes: usize) {
        let class = class_of(bytes.min(MIGRATORY));
        let Class { held, credit } = &mut self.classes[class];
        let Some(buffer) = buffer else { return *credit = (*credit + bytes).min(MOST_CREDIT) };
        *held += 1;
        self.held.push_back((buffer, class));
        if self.held.len() > self.most_held() {
            self.return_oldest();
        }
    }

    /// Otherwise a rank that mostly receives would end up with all buffers.
    #[inline(never)]
    fn return_oldest(&mut self) {
        if let Some(number) = self.take_oldest() {
            let (maker, place) = (number / MIGRATORY_PER_RANK, number % MIGRATORY_PER_RANK);
            self.segment.flags(maker).returned_buffers.0.fetch_or(1 << place, Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory;

    fn ranks(count: usize) -> Vec<Migratory> {
        let segment = Rc::new(Segment::map(&memory::create_file().unwrap(), count, 0, None).unwrap());
        (0..count).map(|rank| Migratory::new(segment.clone(), rank)).collect()
    }

    fn send(ranks: &mut [Migratory], from: usize, to: usize, bytes: usize) -> Option<usize> {
        let buffer = ranks[from].take(bytes);
        ranks[to].note_read(buffer, bytes);
        buffer
    }

    #[test]
    fn traffic_that_is_not_answered_in_kind_makes_no_buffer() {
        let ranks = &mut ranks(2);
        assert!((0..1000).all(|_| send(ranks, 0, 1, MIGRATORY).or(send(ranks, 1, 0, MIGRATORY / 2)).is_none()));
    }

    #[test]
    fn each_length_comes_back_in_the_buffer_that_it_went_in() {
        let ranks = &mut ranks(2);
        let mut there_and_back =
            || [0, 1].map(|from| [MIGRATORY, 1000].map(|bytes| send(ranks, from, 1 - from, bytes)));
        let [there, back] = (0..500).map(|_| there_and_back()).last().unwrap();
        assert!(there == back && there[0] != there[1] && !there.contains(&None));
    }

    #[test]
    fn buffers_go_over_to_a_new_length() {
        let ranks = &mut ranks(2);
        for bytes in (10..=MIGRATORY.ilog2()).map(|power| 1 << power) {
            let window = ranks[0].most_made();
            let mut burst = |from: usize| (0..window).filter_map(|_| send(ranks, from, 1 - from, bytes)).count();
            assert_eq!((0..2000).map(|round| burst(round % 2)).last(), Some(window), "{bytes}");
        }
    }

    #[test]
    fn a_rank_that_only_receives_does_not_keep_the_others_from_their_buffers() {
        let ranks = &mut ranks(6);
        for _ in 0..10 * MIGRATORY_PER_RANK {
            let mut round_the_ring = || (1..6).filter_map(|rank| send(ranks, rank, rank % 5 + 1, MIGRATORY)).count();
            assert!((0..40).map(|_| round_the_ring()).last() >= Some(4));
            (1..6).for_each(|rank| while send(ranks, rank, 0, MIGRATORY).is_some() {});
        }
    }

    #[test]
    fn no_buffer_is_lost_or_has_two_holders_in_random_traffic() {
        let (ranks, mut random) = (&mut ranks(5), fastrand::Rng::with_seed(8));
        for step in 0..20_000 {
            let to = if random.bool() { step / 1000 % 5 } else { random.usize(..5) };
            send(ranks, random.usize(..5), to, random.usize(1..=2 * MIGRATORY));
        }
        let (mut found, mut made) = (Vec::new(), Vec::new());
        for buffers in ranks {
            let own = buffers.rank * MIGRATORY_PER_RANK;
            made.extend(own..own + buffers.made);
            found.extend(std::iter::from_fn(|| buffers.take_oldest().or_else(|| buffers.take_returned())));
        }
        found.sort();
        assert!(made.len() >= 5);
        assert_eq!(found, made);
    }
}
