//! Memory for payloads that stays with whoever has received on it, for that rank's own next send.
//!
//! A block of the pool must first be taken back from the cache of the core that read it. A tray is written by the core
//! that has just read it, so where traffic flows both ways its lines cross between cores once, not twice.
//!
//! A tray has one holder, and passes on with the cell that names it. Those that a dead rank holds are lost, which only
//! leaves more to the pool. They never leave their job's segment.

use super::segment::Segment;
use crate::os::processor;
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::num::NonZero;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The longest payload on a tray.
pub const TRAY: usize = 32 << 10;
/// The room for each rank's trays. They have one bit each in a word of its porch.
pub const TRAYS_PER_RANK: usize = 32;
/// A rank that has received this many bytes of one class through pools may get a tray for that class. So traffic that
/// is never answered in kind has none, and new pages are paid for gradually.
const PRICE: usize = 4 * TRAY;
const MOST_CREDIT: usize = 8 * PRICE;
const CLASSES: usize = class_of(TRAY) + 1;
/// What the trays of all ranks of a host may take.
const BUDGET: usize = 32 << 20;

/// The rank that made it, times [`TRAYS_PER_RANK`], plus its place among that rank's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tray(pub usize);

/// A tray carries a payload only if its last one was about as long. Lines beyond that one are in another core's cache.
#[inline(always)]
const fn class_of(bytes: usize) -> usize {
    (bytes.saturating_sub(1) | 1).ilog2() as usize
}

#[derive(Clone, Copy, Default)]
struct Class {
    held: usize,
    credit: usize,
}

/// The trays in one rank's hands.
pub struct Trays {
    segment: Rc<Segment>,
    rank: usize,
    /// With their classes. The one that was read last, and is thus the likeliest to be in the cache, is at the back.
    held: VecDeque<(Tray, usize)>,
    classes: [Class; CLASSES],
    made: usize,
    most_made: OnceCell<usize>,
    /// The places of those of ours that others have given up.
    returned: u64,
}

impl Trays {
    pub fn new(segment: Rc<Segment>, rank: usize) -> Trays {
        let (held, classes, made, most_made, returned) = Default::default();
        Trays { segment, rank, held, classes, made, most_made, returned }
    }

    /// As many as fill the second-level cache.
    #[inline]
    fn most_made(&self) -> usize {
        let bytes = || processor::caches().l2.min(BUDGET / self.segment.ranks());
        *self.most_made.get_or_init(|| (bytes() / TRAY).clamp(1, TRAYS_PER_RANK))
    }

    /// Its own and as many of a partner's.
    #[inline]
    fn most_held(&self) -> usize {
        2 * self.most_made()
    }

    /// Whether a message of this length can go on trays alone. A longer one would push them out of the cache.
    #[inline]
    pub fn can_carry(&self, bytes: usize) -> bool {
        bytes <= self.most_held() * TRAY
    }

    #[inline(always)]
    pub fn has_one_for(&self, bytes: usize) -> bool {
        self.classes.get(class_of(bytes)).is_some_and(|class| class.held > 0 || class.credit >= PRICE)
    }

    #[inline(always)]
    pub fn take(&mut self, bytes: usize) -> Option<Tray> {
        let class = self.has_one_for(bytes).then(|| class_of(bytes))?;
        match self.held.pop_back_if(|last| last.1 == class) {
            Some(last) => Some(self.let_go(last)),
            None => self.find(class),
        }
    }

    #[inline(never)]
    fn find(&mut self, class: usize) -> Option<Tray> {
        if let Some(position) = self.held.iter().rposition(|held| held.1 == class) {
            return self.held.remove(position).map(|held| self.let_go(held));
        }
        self.classes[class].credit -= PRICE;
        self.take_returned().or_else(|| self.make()).or_else(|| self.take_oldest())
    }

    fn take_returned(&mut self) -> Option<Tray> {
        let home = self.segment.porch(self.rank).returned_trays;
        if self.returned == 0 && home.load(Relaxed) != 0 {
            self.returned = home.swap(0, Acquire);
        }
        let place = NonZero::new(self.returned)?.trailing_zeros() as usize;
        self.returned &= !(1 << place);
        Some(Tray(self.rank * TRAYS_PER_RANK + place))
    }

    /// Without memory for it, the pool serves as before.
    fn make(&mut self) -> Option<Tray> {
        let new = (self.made < self.most_made()).then_some(Tray(self.rank * TRAYS_PER_RANK + self.made))?;
        self.segment.reserve_tray(new).ok()?;
        self.made += 1;
        Some(new)
    }

    fn take_oldest(&mut self) -> Option<Tray> {
        self.held.pop_front().map(|held| self.let_go(held))
    }

    #[inline(always)]
    fn let_go(&mut self, (tray, class): (Tray, usize)) -> Tray {
        self.classes[class].held -= 1;
        tray
    }

    /// For a payload that has been read, from `tray` or else from a pool.
    #[inline(always)]
    pub fn note_read(&mut self, tray: Option<Tray>, bytes: usize) {
        let class = class_of(bytes.min(TRAY));
        let Class { held, credit } = &mut self.classes[class];
        let Some(tray) = tray else { return *credit = (*credit + bytes).min(MOST_CREDIT) };
        *held += 1;
        self.held.push_back((tray, class));
        if self.held.len() > self.most_held() {
            self.return_oldest();
        }
    }

    /// Otherwise a rank that mostly receives would end up with all trays.
    #[inline(never)]
    fn return_oldest(&mut self) {
        if let Some(Tray(number)) = self.take_oldest() {
            let (maker, place) = (number / TRAYS_PER_RANK, number % TRAYS_PER_RANK);
            self.segment.porch(maker).returned_trays.fetch_or(1 << place, Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory;

    fn ranks(count: usize) -> Vec<Trays> {
        let segment = Rc::new(Segment::map(&memory::create_file().unwrap(), count).unwrap());
        (0..count).map(|rank| Trays::new(segment.clone(), rank)).collect()
    }

    fn send(ranks: &mut [Trays], from: usize, to: usize, bytes: usize) -> Option<Tray> {
        let tray = ranks[from].take(bytes);
        ranks[to].note_read(tray, bytes);
        tray
    }

    #[test]
    fn traffic_that_is_not_answered_in_kind_makes_no_tray() {
        let ranks = &mut ranks(2);
        assert!((0..1000).all(|_| send(ranks, 0, 1, TRAY).or(send(ranks, 1, 0, TRAY / 2)).is_none()));
    }

    #[test]
    fn each_length_comes_back_on_the_tray_that_it_went_on() {
        let ranks = &mut ranks(2);
        let mut there_and_back = || [0, 1].map(|from| [TRAY, 1000].map(|bytes| send(ranks, from, 1 - from, bytes)));
        let [there, back] = (0..500).map(|_| there_and_back()).last().unwrap();
        assert!(there == back && there[0] != there[1] && !there.contains(&None));
    }

    #[test]
    fn trays_go_over_to_a_new_length() {
        let ranks = &mut ranks(2);
        for bytes in (10..=TRAY.ilog2()).map(|power| 1 << power) {
            let window = ranks[0].most_made();
            let mut burst = |from: usize| (0..window).filter_map(|_| send(ranks, from, 1 - from, bytes)).count();
            assert_eq!((0..2000).map(|round| burst(round % 2)).last(), Some(window), "{bytes}");
        }
    }

    #[test]
    fn a_rank_that_only_receives_does_not_keep_the_others_from_their_trays() {
        let ranks = &mut ranks(6);
        for _ in 0..10 * TRAYS_PER_RANK {
            let mut round_the_ring = || (1..6).filter_map(|rank| send(ranks, rank, rank % 5 + 1, TRAY)).count();
            assert!((0..40).map(|_| round_the_ring()).last() >= Some(4));
            (1..6).for_each(|rank| while send(ranks, rank, 0, TRAY).is_some() {});
        }
    }

    #[test]
    fn no_tray_is_lost_or_has_two_holders_in_random_traffic() {
        let (ranks, mut random) = (&mut ranks(5), fastrand::Rng::with_seed(8));
        for step in 0..20_000 {
            let to = if random.bool() { step / 1000 % 5 } else { random.usize(..5) };
            send(ranks, random.usize(..5), to, random.usize(1..=2 * TRAY));
        }
        let (mut found, mut made) = (Vec::new(), Vec::new());
        for trays in ranks {
            let own = trays.rank * TRAYS_PER_RANK;
            made.extend(own..own + trays.made);
            found.extend(
                std::iter::from_fn(|| trays.take_oldest().or_else(|| trays.take_returned())).map(|tray| tray.0),
            );
        }
        found.sort();
        assert!(made.len() >= 5);
        assert_eq!(found, made);
    }
}
