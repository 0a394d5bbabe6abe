//! Drives one [`Series`] of agreements for each communicator that has had any.

use super::letters::{self, ByContext, Held};
use super::roster::Roster;
use crate::comm::SessionId;
use crate::ft::{Actions, Ballot, Ending, Message, Seat, Series, Unknown};
use crate::pml::{self, Context, Peer, Service, Signal};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

static ASSEMBLIES: ByContext<Rc<Assembly>> = letters::by_context();
static EARLY: Held = Held::new();

pub(super) struct Assembly {
    context: Context,
    roster: Roster,
    ending: Ending,
    session: Option<SessionId>,
    series: RefCell<Series>,
    /// This process's undecided votes, oldest first.
    open: RefCell<VecDeque<Rc<Outcome>>>,
    spare: Cell<Option<Rc<Outcome>>>,
}

#[derive(Default)]
struct Outcome {
    decision: Cell<Option<Ballot>>,
    signal: Signal,
}

/// A vote that has been cast.
pub(super) struct Vote {
    assembly: Rc<Assembly>,
    number: u64,
    outcome: Rc<Outcome>,
}

impl Assembly {
    pub fn begin(context: Context, roster: Roster, ending: Ending, session: Option<SessionId>) -> Rc<Self> {
        let series = RefCell::new(Series::new(roster.view()));
        let (open, spare) = Default::default();
        let assembly = Rc::new(Self { context, roster, ending, session, series, open, spare });
        ASSEMBLIES.borrow_mut().insert(context, assembly.clone());
        EARLY.replay(context, receive);
        assembly
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    #[inline]
    pub fn vote(self: &Rc<Self>, ballot: Ballot) -> Vote {
        let outcome = self.spare.take().unwrap_or_default();
        self.open.borrow_mut().push_back(outcome.clone());
        let number = self.drive(|series, actions| series.vote(ballot, actions));
        Vote { assembly: self.clone(), number, outcome }
    }

    /// This process will vote no more. The rest happens in the background.
    pub fn end(&self) {
        self.drive(|series, actions| series.end(self.ending, actions));
    }

    pub fn is_over(&self) -> bool {
        self.series.borrow().is_over()
    }

    #[inline(always)]
    fn drive<T>(mut self: &Self, event: impl FnOnce(&mut Series, &mut &Self) -> T) -> T {
        let result = event(&mut self.series.borrow_mut(), &mut self);
        if self.is_over() {
            ASSEMBLIES.borrow_mut().remove(&self.context);
            pml::wake(pml::me());
        }
        result
    }
}

impl Actions for &Assembly {
    fn send(&mut self, to: Seat, message: &Message) {
        letters::post(self.roster.peer(to), Service::Agreement, self.context, message, &[]);
    }

    fn decide(&mut self, _number: u64, decision: &Ballot) {
        let outcome = self.open.borrow_mut().pop_front().expect("a decision needs this process's vote");
        outcome.decision.set(Some(decision.clone()));
        outcome.signal.notify();
    }
}

impl Vote {
    /// Counts the agreements on one communicator, alike on all members.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Waits for the decision. The deaths that it names are known here from then on, even if their news is late.
    pub async fn decision(&self) -> Ballot {
        self.accept(self.outcome.signal.until(|| self.outcome.decision.take()).await)
    }

    /// [`Vote::decision`] for a blocking call.
    #[inline]
    pub fn wait(self) -> Ballot {
        let decision = self.accept(pml::wait_until(|| self.outcome.decision.take()));
        self.assembly.spare.set(Some(self.outcome));
        decision
    }

    #[inline]
    fn accept(&self, decision: Ballot) -> Ballot {
        decision.failed.iter().for_each(|seat| pml::declare_dead(self.assembly.roster.peer(seat)));
        decision
    }
}

pub(super) fn receive(from: Peer, bytes: &[u8]) {
    let Some((context, message, _)) = letters::open::<Message>(bytes) else { return };
    let Some(assembly) = ASSEMBLIES.borrow().get(&context).cloned() else {
        return match message.without_series() {
            Unknown::Hold if !pml::is_dead(from) => EARLY.keep(context, from, bytes),
            Unknown::Answer(answer) => letters::post(from, Service::Agreement, context, &answer, &[]),
            Unknown::Hold | Unknown::Ignore => {}
        };
    };
    if let Some(seat) = assembly.roster.seat(from) {
        assembly.drive(|series, actions| series.receive(seat, message, actions));
    }
}

pub(super) fn bury(peer: Peer) {
    for assembly in all() {
        if let Some(seat) = assembly.roster.seat(peer) {
            assembly.drive(|series, actions| series.bury(seat, actions));
        }
    }
}

/// Ends the assemblies of a session, or of the world model, whose members may exit, and waits until they are over.
pub(super) fn depart(session: Option<SessionId>) {
    let mut departing = all();
    departing.retain(|assembly| assembly.ending == Ending::Depart && assembly.session == session);
    departing.iter().for_each(|assembly| assembly.end());
    pml::wait_until(|| departing.iter().all(|assembly| assembly.is_over()).then_some(()));
}

fn all() -> Vec<Rc<Assembly>> {
    ASSEMBLIES.borrow().values().cloned().collect()
}
