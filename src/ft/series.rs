//! All the agreements of one group, from the first to the moment when the group can be forgotten.
//!
//! A member votes in an agreement only when it has decided the one before. So a decision proves that every survivor
//! holds the previous one, and only the latest need be kept for late askers. The latest goes with a last agreement, the
//! farewell, whose value is of no interest: anybody who has forgotten the group can answer a late asker about it.
//!
//! A process that is about to exit answers nobody, and is not reported dead. It may leave only when it knows that no
//! survivor can be left waiting. So before the farewell comes a closing agreement, after which nobody needs anything
//! but permission to go. If a death disturbs the farewell, each member gives that permission to all others, and goes.

use super::agreement::Agreement;
use super::{Ballot, Seat, Step, View};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Numbered(u64, Step),
    Farewell(Step),
    /// Every survivor has voted in the closing agreement.
    Dismissal,
}

/// What a member does with a message about a group for which it has no series.
#[derive(Debug, PartialEq, Eq)]
pub enum Unknown {
    /// The series has not begun here: keep the message for it.
    Hold,
    Answer(Message),
    Ignore,
}

impl Message {
    /// Nobody gets past the first agreement before every survivor has voted in it. That tells a series that has not
    /// begun from one that is over, with no record of either.
    pub fn without_series(&self) -> Unknown {
        match self {
            Self::Numbered(0, step) if step.is_question() => Unknown::Hold,
            Self::Farewell(step) if step.is_question() => Unknown::Answer(Self::Farewell(Step::empty_decision())),
            _ => Unknown::Ignore,
        }
    }
}

/// How a series ends. All members must choose alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    /// The members forget the group, but go on answering with [`Message::without_series`].
    Stay,
    /// The members may exit.
    Depart,
}

/// What a [`Series`] asks of its owner.
pub trait Actions {
    fn send(&mut self, to: Seat, message: &Message);
    /// Agreements are decided in the order of their numbers.
    fn decide(&mut self, number: u64, decision: &Ballot);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    Voting,
    Closing,
    Farewell,
    Over,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    view: View,
    phase: Phase,
    ending: Option<Ending>,
    /// The number of the current agreement.
    number: u64,
    current: Agreement,
    /// Reports from members that are ahead of this one. They are for the next agreement, or for the farewell.
    next: Vec<(Seat, Step)>,
    farewell: Vec<(Seat, Step)>,
    latest: Option<Ballot>,
    /// This member's votes that wait for their turn.
    queued: VecDeque<Ballot>,
}

impl Series {
    pub fn new(view: View) -> Self {
        Self {
            view,
            phase: Phase::Voting,
            ending: None,
            number: 0,
            current: Agreement::default(),
            next: Vec::new(),
            farewell: Vec::new(),
            latest: None,
            queued: VecDeque::new(),
        }
    }

    /// Whether the series has ended, and can be dropped.
    pub fn is_over(&self) -> bool {
        self.phase == Phase::Over
    }

    /// Votes in the first agreement that lacks this member's vote, and returns its number.
    pub fn vote(&mut self, ballot: Ballot, actions: &mut impl Actions) -> u64 {
        let number = self.number + u64::from(self.current.has_voted()) + self.queued.len() as u64;
        if number == self.number {
            self.current.vote(&ballot);
        } else {
            self.queued.push_back(ballot);
        }
        self.advance(actions);
        number
    }

    /// This member will vote no more. [`Ending::Stay`] needs an earlier vote.
    pub fn end(&mut self, ending: Ending, actions: &mut impl Actions) {
        self.ending = Some(ending);
        self.advance(actions);
    }

    pub fn bury(&mut self, seat: Seat, actions: &mut impl Actions) {
        if self.view.bury(seat) {
            self.advance(actions);
        }
    }

    #[inline(always)]
    pub fn receive(&mut self, from: Seat, message: Message, actions: &mut impl Actions) {
        if !self.view.is_alive(from) {
            return;
        }
        match message {
            Message::Numbered(number, step) if number < self.number => self.answer_late(from, number, &step, actions),
            Message::Numbered(number, step) if number > self.number => self.next.push((from, step)),
            Message::Farewell(step) if self.phase != Phase::Farewell => self.farewell.push((from, step)),
            Message::Numbered(_, step) | Message::Farewell(step) => self.current.receive(&self.view, from, step),
            Message::Dismissal => self.dismiss(actions),
        }
        self.advance(actions);
    }

    #[cold]
    fn answer_late(&self, asker: Seat, number: u64, step: &Step, actions: &mut impl Actions) {
        if let Some(latest) = self.latest.as_ref().filter(|_| step.is_question() && number + 1 == self.number) {
            actions.send(asker, &Message::Numbered(number, Step::Decision(latest.clone())));
        }
    }

    fn advance(&mut self, actions: &mut impl Actions) {
        while !self.is_over() && (self.current.has_voted() || self.cast_next_vote()) {
            let (number, is_farewell) = (self.number, self.phase == Phase::Farewell);
            if is_farewell && self.is_departure_disturbed() {
                return self.dismiss(actions);
            }
            let wrap = |step| if is_farewell { Message::Farewell(step) } else { Message::Numbered(number, step) };
            match self.current.advance(&self.view, &mut |to, step| actions.send(to, &wrap(step))) {
                Some(decision) => self.conclude(decision, actions),
                None => return,
            }
        }
    }

    /// Returns whether there was a vote to cast.
    #[inline]
    fn cast_next_vote(&mut self) -> bool {
        if let Some(ballot) = self.queued.pop_front() {
            self.current.vote(&ballot);
            return true;
        }
        match (self.ending, self.phase) {
            (None, _) => return false,
            (Some(Ending::Depart), Phase::Voting) => self.phase = Phase::Closing,
            _ => {
                self.phase = Phase::Farewell;
                Self::replay(&mut self.farewell, &mut self.current, &self.view);
            }
        }
        self.current.vote(&Ballot::default());
        true
    }

    fn conclude(&mut self, decision: Ballot, actions: &mut impl Actions) {
        match self.phase {
            Phase::Voting => actions.decide(self.number, &decision),
            Phase::Closing => {}
            Phase::Farewell | Phase::Over => self.phase = Phase::Over,
        }
        self.latest = Some(decision);
        self.number += 1;
        self.current.restart();
        Self::replay(&mut self.next, &mut self.current, &self.view);
    }

    #[inline]
    fn replay(held: &mut Vec<(Seat, Step)>, agreement: &mut Agreement, view: &View) {
        if held.is_empty() {
            return;
        }
        for (from, step) in held.drain(..).filter(|(from, _)| view.is_alive(*from)) {
            agreement.receive(view, from, step);
        }
    }

    /// After a death that the closing agreement did not cover, this member may be waiting for one that has exited.
    fn is_departure_disturbed(&self) -> bool {
        self.ending == Some(Ending::Depart)
            && self.latest.as_ref().is_some_and(|closing| !self.view.dead().is_subset(&closing.failed))
    }

    #[cold]
    fn dismiss(&mut self, actions: &mut impl Actions) {
        self.view.others().for_each(|seat| actions.send(seat, &Message::Dismissal));
        self.phase = Phase::Over;
    }
}
