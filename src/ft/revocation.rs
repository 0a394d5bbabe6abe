//! Reliable broadcast of a revocation: if one survivor hears of it, all do.
//!
//! A member that hears tells those at distances 1, 2, 4... on either side of it in the ring of seats. That takes
//! log2(p) steps and at most 2p log2(p) messages, and goes round members that are busy outside the library. When one of
//! them dies it tells the next live one instead, so no number of deaths cuts the ring. It keeps that watch until an
//! agreement, in which each member votes on hearing, shows that every survivor has heard.

use super::agreement::Agreement;
use super::{Ballot, Seat, Seats, Step, View};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Notice {
    /// Always the first message to a member, unless that member is known to have heard.
    Revoked,
    Confirmation(Step),
}

impl Notice {
    /// The reply of a member whose part in the revocation is over.
    pub fn late_answer(&self) -> Option<Notice> {
        matches!(self, Self::Confirmation(step) if step.is_question())
            .then(|| Self::Confirmation(Step::empty_decision()))
    }
}

/// The part of a member that has heard.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Revocation {
    view: View,
    informed: Seats,
    confirmation: Agreement,
    is_over: bool,
}

impl Revocation {
    /// This member revokes the group, or has just heard from `source` that somebody did.
    pub fn start(view: View, source: Option<Seat>, send: &mut dyn FnMut(Seat, &Notice)) -> Self {
        let informed = source.into_iter().collect();
        let mut revocation = Self { view, informed, confirmation: Agreement::default(), is_over: false };
        revocation.confirmation.vote(&Ballot::default());
        revocation.spread(send);
        revocation
    }

    /// Whether every survivor has heard, so that this can be dropped.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn receive(&mut self, from: Seat, notice: Notice, send: &mut dyn FnMut(Seat, &Notice)) {
        self.informed.insert(from);
        if let (Notice::Confirmation(step), true) = (notice, self.view.is_alive(from)) {
            self.confirmation.receive(&self.view, from, step);
            self.confirm(send);
        }
    }

    pub fn bury(&mut self, seat: Seat, send: &mut dyn FnMut(Seat, &Notice)) {
        if self.view.bury(seat) {
            self.spread(send);
        }
    }

    fn spread(&mut self, send: &mut dyn FnMut(Seat, &Notice)) {
        for seat in neighbours(&self.view) {
            if self.informed.insert(seat) {
                send(seat, &Notice::Revoked);
            }
        }
        self.confirm(send);
    }

    fn confirm(&mut self, send: &mut dyn FnMut(Seat, &Notice)) {
        let decision = self.confirmation.advance(&self.view, &mut |to, step| {
            if self.informed.insert(to) {
                send(to, &Notice::Revoked);
            }
            send(to, &Notice::Confirmation(step));
        });
        self.is_over = decision.is_some();
    }
}

/// For each power of two and each direction, the first live member at that distance or beyond.
fn neighbours(view: &View) -> impl Iterator<Item = Seat> + '_ {
    let (me, size) = (i64::from(view.me().0), i64::from(view.size()));
    let distances = (0..u32::BITS).map(|power| 1 << power).take_while(move |&distance| distance < size);
    distances.flat_map(move |distance| {
        [1, -1].into_iter().filter_map(move |direction| {
            let seats = (distance..size).map(|offset| Seat((me + direction * offset).rem_euclid(size) as u32));
            seats.into_iter().find(|&seat| view.is_alive(seat))
        })
    })
}
