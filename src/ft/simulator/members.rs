//! The simulated programs, and what must hold when they have run.

use super::world::{Member, Outbox, Verdict};
use crate::ft::{Actions, Ballot, Ending, Message, Notice, Revocation, Seat, Series, Step, Unknown, View};

/// A deliberate fault, which the simulator must catch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flaw {
    /// A member that has decided tells a new root that it has not.
    HidesDecision,
    /// A member drops its decision as soon as it has returned it.
    IgnoresLateAskers,
    /// A member exits after the farewell meant for those who stay.
    LeavesEarly,
}

/// Makes some agreements, and then perhaps ends the series.
#[derive(Clone, Hash)]
pub struct Voter {
    view: View,
    agreements: usize,
    ending: Option<Ending>,
    flaw: Option<Flaw>,
    calls_made: usize,
    series: Option<Series>,
    held: Vec<(Seat, Message)>,
    decisions: Vec<Ballot>,
}

struct Recorder<'a> {
    outbox: &'a mut Outbox<Message>,
    decisions: &'a mut Vec<Ballot>,
}

impl Actions for Recorder<'_> {
    fn send(&mut self, to: Seat, message: &Message) {
        self.outbox.push((to, message.clone()));
    }

    fn decide(&mut self, number: u64, decision: &Ballot) {
        assert_eq!(number, self.decisions.len() as u64, "each agreement is decided once, in order");
        self.decisions.push(decision.clone());
    }
}

/// The bit that a member clears. It differs between agreements, so that a vote in the wrong one shows.
fn veto(seat: usize, agreement: usize) -> u64 {
    1 << ((seat + 8 * agreement) % 64)
}

impl Voter {
    pub fn new(view: View, agreements: usize, ending: Option<Ending>, flaw: Option<Flaw>) -> Self {
        Self { view, agreements, ending, flaw, calls_made: 0, series: None, held: Vec::new(), decisions: Vec::new() }
    }

    fn drive(&mut self, outbox: &mut Outbox<Message>, event: impl FnOnce(&mut Series, &mut Recorder<'_>)) {
        if let Some(series) = &mut self.series {
            event(series, &mut Recorder { outbox, decisions: &mut self.decisions });
            self.series.take_if(|series| series.is_over());
        }
    }

    fn has_exited(&self) -> bool {
        let exits = self.ending == Some(Ending::Depart) || self.flaw == Some(Flaw::LeavesEarly);
        exits && self.calls_made > 0 && self.series.is_none()
    }

    /// Returns whether the flaw has dealt with the message.
    fn misbehave(&self, from: Seat, message: &Message, outbox: &mut Outbox<Message>) -> bool {
        match (self.flaw, message) {
            (Some(Flaw::HidesDecision), &Message::Numbered(number, Step::Ask)) => {
                let decision = self.decisions.get(number as usize);
                outbox.extend(decision.map(|known| (from, Message::Numbered(number, Step::Report(known.clone())))));
                decision.is_some()
            }
            (Some(Flaw::IgnoresLateAskers), &Message::Numbered(number, _)) => (number as usize) < self.decisions.len(),
            _ => false,
        }
    }

    /// Every vote is counted unless its voter is declared dead, no vote is made up, and no survivor is declared dead.
    fn judge_decision(members: &[Option<&Self>], agreement: usize, decision: &Ballot) -> Verdict {
        let mut cast = 0;
        for (seat, member) in members.iter().enumerate() {
            let is_declared_dead = decision.failed.contains(Seat(seat as u32));
            if is_declared_dead && member.is_some() {
                return Err(format!("validity: survivor {seat} is declared dead"));
            }
            if !is_declared_dead && decision.vetoes & veto(seat, agreement) == 0 {
                return Err(format!("validity: the vote of {seat} is lost"));
            }
            cast |= veto(seat, agreement);
        }
        if decision.vetoes & !cast == 0 { Ok(()) } else { Err(format!("validity: stray vote in {decision:?}")) }
    }
}

impl Member for Voter {
    type Message = Message;

    fn calls(&self) -> usize {
        self.agreements + usize::from(self.ending.is_some())
    }

    fn call(&mut self, outbox: &mut Outbox<Message>) {
        if self.calls_made == 0 {
            self.series = Some(Series::new(self.view.clone()));
            for (from, message) in std::mem::take(&mut self.held) {
                self.receive(from, message, outbox);
            }
        }
        let (seat, call) = (self.view.me().0 as usize, self.calls_made);
        self.calls_made += 1;
        match self.ending.filter(|_| call == self.agreements) {
            Some(ending) => self.drive(outbox, |series, actions| series.end(ending, actions)),
            None => self.drive(outbox, |series, actions| {
                let ballot = Ballot { vetoes: veto(seat, call), ..Ballot::default() };
                assert_eq!(series.vote(ballot, actions), call as u64);
            }),
        }
    }

    fn receive(&mut self, from: Seat, message: Message, outbox: &mut Outbox<Message>) {
        if self.has_exited() || self.misbehave(from, &message, outbox) {
            return;
        }
        if self.series.is_some() {
            return self.drive(outbox, |series, actions| series.receive(from, message, actions));
        }
        match message.without_series() {
            Unknown::Hold if self.view.is_alive(from) => self.held.push((from, message)),
            Unknown::Answer(answer) => outbox.push((from, answer)),
            Unknown::Hold | Unknown::Ignore => {}
        }
    }

    fn bury(&mut self, seat: Seat, outbox: &mut Outbox<Message>) {
        self.view.bury(seat);
        self.held.retain(|(from, _)| *from != seat);
        self.drive(outbox, |series, actions| series.bury(seat, actions));
    }

    fn judge(members: &[Option<&Self>]) -> Verdict {
        let Some(first) = members.iter().flatten().next() else { return Ok(()) };
        for member in members.iter().flatten() {
            let seat = member.view.me().0;
            if member.decisions.len() < member.agreements || (member.ending.is_some() && member.series.is_some()) {
                return Err(format!("termination: {seat} waits for ever"));
            }
            if member.decisions != first.decisions {
                return Err(format!("agreement: {:?} against {:?} at {seat}", first.decisions, member.decisions));
            }
            if !member.held.is_empty() {
                return Err(format!("leak: {seat} holds {:?}", member.held));
            }
        }
        first.decisions.iter().enumerate().try_for_each(|(n, decision)| Self::judge_decision(members, n, decision))
    }
}

/// Relays a revocation, and perhaps starts one.
#[derive(Clone, Hash)]
pub struct Relay {
    view: View,
    revokes: bool,
    has_heard: bool,
    revocation: Option<Revocation>,
}

impl Relay {
    pub fn new(view: View, revokes: bool) -> Self {
        Self { view, revokes, has_heard: false, revocation: None }
    }

    fn hear(&mut self, source: Option<Seat>, outbox: &mut Outbox<Notice>) {
        if !std::mem::replace(&mut self.has_heard, true) {
            let started = Revocation::start(self.view.clone(), source, &mut collect(outbox));
            self.revocation = Some(started).filter(|revocation| !revocation.is_over());
        }
    }
}

fn collect(outbox: &mut Outbox<Notice>) -> impl FnMut(Seat, &Notice) {
    |to, notice| outbox.push((to, notice.clone()))
}

impl Member for Relay {
    type Message = Notice;

    fn calls(&self) -> usize {
        usize::from(self.revokes)
    }

    fn call(&mut self, outbox: &mut Outbox<Notice>) {
        self.hear(None, outbox);
    }

    fn receive(&mut self, from: Seat, notice: Notice, outbox: &mut Outbox<Notice>) {
        if !self.view.is_alive(from) {
            return;
        }
        assert!(self.has_heard || notice == Notice::Revoked, "the revocation comes before its confirmation");
        self.hear(Some(from), outbox);
        match &mut self.revocation {
            Some(revocation) => revocation.receive(from, notice, &mut collect(outbox)),
            None => outbox.extend(notice.late_answer().map(|answer| (from, answer))),
        }
        self.revocation.take_if(|revocation| revocation.is_over());
    }

    fn bury(&mut self, seat: Seat, outbox: &mut Outbox<Notice>) {
        self.view.bury(seat);
        if let Some(revocation) = &mut self.revocation {
            revocation.bury(seat, &mut collect(outbox));
        }
        self.revocation.take_if(|revocation| revocation.is_over());
    }

    fn judge(members: &[Option<&Self>]) -> Verdict {
        let anybody_has_heard = members.iter().flatten().any(|member| member.has_heard);
        match members.iter().flatten().find(|one| one.has_heard != anybody_has_heard || one.revocation.is_some()) {
            Some(member) if member.has_heard => Err(format!("leak: {:?} keeps watch for ever", member.view.me())),
            Some(member) => Err(format!("reliability: {:?} never hears", member.view.me())),
            None => Ok(()),
        }
    }
}
