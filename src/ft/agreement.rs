//! One early-returning agreement (Herault et al., SC15), on the tree of a [`View`].
//!
//! Ballots are combined on the way up, the decision comes down, and a member returns as soon as it has passed the
//! decision on. When its parent dies, a member reports again, to the next one. That parent may have returned long
//! ago, so whoever owns an agreement must keep the decision for late askers.
//!
//! Survivors agree because a decision enters a live member's subtree only through that member, and nobody listens to
//! those he knows to be dead. So a report proves that no survivor in the sender's subtree holds a decision, and a root
//! that has reports from all its children and all orphans is free to make one. An orphan that has decided will never
//! report, so the root asks each of them.
//!
//! While both twins live there is no single root: they swap reports and both combine the same two, which saves a step.
//! Without deaths p members send 2(p - 1) messages, in at most 2 log2(p) steps.

use super::{Ballot, Seat, Seats, View};
use serde::{Deserialize, Serialize};

/// A message within one agreement.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Step {
    /// The combined ballots of the sender's subtree. The sender waits for the decision.
    Report(Ballot),
    /// The sender is the root, and wants the decision if there is one.
    Ask,
    Decision(Ballot),
}

impl Step {
    /// Whether the sender waits for the decision.
    pub(super) fn is_question(&self) -> bool {
        !matches!(self, Self::Decision(_))
    }

    /// The decision of an agreement that matters only for having ended.
    pub(super) fn empty_decision() -> Self {
        Self::Decision(Ballot::default())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Agreement {
    combined: Option<Ballot>,
    has_voted: bool,
    /// Members that have reported to this one.
    heard: Seats,
    /// Members that are owed the decision.
    waiting: Seats,
    asked: Seats,
    reported_to: Option<Seat>,
    /// The two reports that the twins swap, exactly as they were sent.
    to_twin: Option<Ballot>,
    from_twin: Option<Ballot>,
    /// A decision that somebody else has made.
    adopted: Option<Ballot>,
}

impl Agreement {
    pub fn has_voted(&self) -> bool {
        self.has_voted
    }

    /// Makes this a new agreement, in the memory of the old one.
    #[inline]
    pub fn restart(&mut self) {
        let Self { combined, has_voted, heard, waiting, asked, reported_to, to_twin, from_twin, adopted } = self;
        (*has_voted, *reported_to) = (false, None);
        for ballot in [combined, to_twin, from_twin, adopted] {
            *ballot = None;
        }
        for seats in [heard, waiting, asked] {
            seats.clear();
        }
    }

    #[inline]
    pub fn vote(&mut self, ballot: &Ballot) {
        self.has_voted = true;
        self.count(ballot);
    }

    /// Takes in a message from a member that is not known to be dead.
    #[inline(always)]
    pub fn receive(&mut self, view: &View, from: Seat, step: Step) {
        match step {
            Step::Report(ballot) if view.twin() == Some(from) => self.from_twin = Some(ballot),
            Step::Report(ballot) => {
                self.count(&ballot);
                self.heard.insert(from);
                self.waiting.insert(from);
            }
            Step::Ask => _ = self.waiting.insert(from),
            Step::Decision(decision) => self.adopted = Some(decision),
        }
    }

    /// Sends what the events so far call for. Once this returns the decision, the agreement is over.
    #[inline(always)]
    pub fn advance(&mut self, view: &View, send: &mut impl FnMut(Seat, Step)) -> Option<Ballot> {
        if !self.has_voted {
            return None;
        }
        let decision = match (self.adopted.take(), view.twin()) {
            (Some(decision), _) => decision,
            (None, Some(twin)) => self.swap_with_twin(view, twin, send)?,
            (None, None) => match view.parent() {
                Some(parent) => {
                    self.report(view, parent, send);
                    return None;
                }
                None => self.decide_as_root(view, send)?,
            },
        };
        for seat in self.waiting.iter().filter(|&seat| view.is_alive(seat)) {
            send(seat, Step::Decision(decision.clone()));
        }
        Some(decision)
    }

    #[inline(always)]
    fn count(&mut self, ballot: &Ballot) {
        match &mut self.combined {
            Some(combined) => combined.combine(ballot),
            None => self.combined = Some(ballot.clone()),
        }
    }

    /// The ballots so far, once all children have reported. The dead are added, since their votes may be missing.
    #[inline(always)]
    fn tally(&self, view: &View) -> Option<Ballot> {
        let mut ballot = self.combined.as_ref().filter(|_| view.children().is_subset(&self.heard))?.clone();
        ballot.failed.unite(view.dead());
        Some(ballot)
    }

    /// Reports to `parent` if that is due, and returns what was sent.
    #[inline(always)]
    fn report(&mut self, view: &View, parent: Seat, send: &mut impl FnMut(Seat, Step)) -> Option<Ballot> {
        if self.reported_to == Some(parent) {
            return None;
        }
        let ballot = self.tally(view)?;
        self.reported_to = Some(parent);
        send(parent, Step::Report(ballot.clone()));
        Some(ballot)
    }

    #[inline(always)]
    fn swap_with_twin(&mut self, view: &View, twin: Seat, send: &mut impl FnMut(Seat, Step)) -> Option<Ballot> {
        if self.to_twin.is_none() {
            self.to_twin = self.report(view, twin, send);
        }
        let theirs = self.from_twin.as_ref()?;
        let mut decision = self.to_twin.take()?;
        decision.combine(theirs);
        Some(decision)
    }

    #[cold]
    fn decide_as_root(&mut self, view: &View, send: &mut impl FnMut(Seat, Step)) -> Option<Ballot> {
        let orphans = view.orphans();
        for orphan in orphans.iter().filter(|&orphan| !self.heard.contains(orphan)) {
            if self.asked.insert(orphan) {
                send(orphan, Step::Ask);
            }
        }
        self.tally(view).filter(|_| orphans.is_subset(&self.heard))
    }
}
