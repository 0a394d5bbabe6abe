//! What one member knows of a group, and the tree that it derives from that.

use super::{Seat, Seats};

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
    /// The nearest live descendants.
    children: Seats,
}

const TWINS: [Seat; 2] = [Seat(0), Seat(1)];

impl View {
    pub fn new(me: Seat, size: u32) -> Self {
        let mut view = Self { me, size, dead: Seats::default(), children: Seats::default() };
        view.find_children();
        view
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
        let is_news = self.dead.insert(seat);
        if self.children.contains(seat) {
            self.find_children();
        }
        is_news
    }

    #[inline]
    pub fn is_alive(&self, seat: Seat) -> bool {
        seat.0 < self.size && !self.dead.contains(seat)
    }

    /// The live members but this one.
    pub fn others(&self) -> impl Iterator<Item = Seat> + '_ {
        (0..self.size).map(Seat).filter(|&seat| seat != self.me && self.is_alive(seat))
    }

    /// The other twin, if this member is one and both live.
    #[inline]
    pub(super) fn twin(&self) -> Option<Seat> {
        Some(Seat(self.me.0 ^ 1)).filter(|&twin| TWINS.contains(&twin) && self.is_alive(twin))
    }

    /// Whom this member reports to. The root has nobody.
    pub(super) fn parent(&self) -> Option<Seat> {
        let ancestors = std::iter::successors(Some(self.me.0), |seat| (seat / 2).checked_sub(1)).skip(1);
        ancestors.chain(0..self.me.0).map(Seat).find(|&seat| self.is_alive(seat))
    }

    pub(super) fn children(&self) -> &Seats {
        &self.children
    }

    fn find_children(&mut self) {
        let mut found = Seats::default();
        self.collect_live(self.below(self.me), &mut found);
        self.children = found;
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
