//! What one member knows of a group, and the tree that it derives from that.

use smallvec::SmallVec;

/// A position in the list of everybody who takes part. An intercommunicator seats both of its groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seat(pub u32);

/// A small set of seats, kept sorted.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Seats(SmallVec<[Seat; 4]>);

/// The derived form goes through an iterator, which costs a sixth of an agreement.
impl Clone for Seats {
    #[inline]
    fn clone(&self) -> Self {
        if self.is_empty() { Self::default() } else { Self(SmallVec::from_slice(&self.0)) }
    }
}

impl Seats {
    /// Returns whether the seat is new.
    pub fn insert(&mut self, seat: Seat) -> bool {
        self.0.binary_search(&seat).map_err(|place| self.0.insert(place, seat)).is_err()
    }

    pub fn contains(&self, seat: Seat) -> bool {
        self.0.binary_search(&seat).is_ok()
    }

    pub fn is_subset(&self, other: &Seats) -> bool {
        self.iter().all(|seat| other.contains(seat))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Seat> + '_ {
        self.0.iter().copied()
    }

    #[inline]
    pub fn unite(&mut self, other: &Seats) {
        for seat in other.iter() {
            self.insert(seat);
        }
    }

    #[inline]
    pub fn intersect(&mut self, other: &Seats) {
        if !self.is_empty() {
            self.0.retain(|seat| other.contains(*seat));
        }
    }
}

impl FromIterator<Seat> for Seats {
    fn from_iter<I: IntoIterator<Item = Seat>>(seats: I) -> Self {
        let mut set = Self::default();
        for seat in seats {
            set.insert(seat);
        }
        set
    }
}

/// One member's knowledge: its own seat, the size of the group, and the deaths it has heard of.
///
/// The seats form two binary trees, under the twins 0 and 1. The living keep their places, and close up over the dead:
/// a member's parent is its nearest live ancestor. One with no live ancestor is an orphan, and answers to the root,
/// which is the lowest live seat.
///
/// ```text
///       0 ------- 1                  1
///     2   3     4   5     without  6 7 3 4 5
///    6 7                  0 and 2
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    me: Seat,
    size: u32,
    dead: Seats,
}

const TWINS: [Seat; 2] = [Seat(0), Seat(1)];

impl View {
    pub fn new(me: Seat, size: u32) -> Self {
        Self { me, size, dead: Seats::default() }
    }

    pub fn me(&self) -> Seat {
        self.me
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn dead(&self) -> &Seats {
        &self.dead
    }

    /// Returns whether this is news.
    pub fn bury(&mut self, seat: Seat) -> bool {
        self.dead.insert(seat)
    }

    pub fn is_alive(&self, seat: Seat) -> bool {
        seat.0 < self.size && !self.dead.contains(seat)
    }

    /// The live members but this one.
    pub fn others(&self) -> impl Iterator<Item = Seat> + '_ {
        (0..self.size).map(Seat).filter(|&seat| seat != self.me && self.is_alive(seat))
    }

    /// The other twin, if this member is one and both live.
    pub(super) fn twin(&self) -> Option<Seat> {
        Some(Seat(self.me.0 ^ 1)).filter(|&twin| TWINS.contains(&twin) && self.is_alive(twin))
    }

    /// Whom this member reports to. The root has nobody.
    pub(super) fn parent(&self) -> Option<Seat> {
        let ancestors = std::iter::successors(Some(self.me.0), |seat| (seat / 2).checked_sub(1)).skip(1);
        ancestors.chain(0..self.me.0).map(Seat).find(|&seat| self.is_alive(seat))
    }

    /// The nearest live descendants.
    pub(super) fn children(&self) -> Seats {
        let mut found = Seats::default();
        self.collect_live(self.below(self.me), &mut found);
        found
    }

    /// The other members that have no live ancestor.
    pub(super) fn orphans(&self) -> Seats {
        let mut found = Seats::default();
        self.collect_live(0..self.size.min(2), &mut found);
        found
    }

    fn below(&self, seat: Seat) -> std::ops::Range<u32> {
        let first = seat.0.saturating_add(1).saturating_mul(2);
        first..first.saturating_add(2).min(self.size)
    }

    fn collect_live(&self, seats: std::ops::Range<u32>, found: &mut Seats) {
        for seat in seats.map(Seat) {
            if !self.is_alive(seat) {
                self.collect_live(self.below(seat), found);
            } else if seat != self.me {
                found.insert(seat);
            }
        }
    }
}
