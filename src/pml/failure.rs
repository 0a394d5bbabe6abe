//! Deaths and revocations, and the transfers that they doom.

use super::engine::{self, Engine};
use super::ledger::{Id, Phase};
use super::receive::Reach;
use super::{Channel, Context, Peer, Tag, closed, wait};
use crate::error::{Class, Error, Result};
use crate::os::lock::Guarded;
use crate::runtime::Board;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};

type Handler = fn(Peer);

static STRIKES: Guarded<Cell<u64>> = Guarded::new(Cell::new(0));

/// Changes whenever a request may have failed or stalled because of a death or a revocation.
pub fn strikes() -> u64 {
    STRIKES.get()
}

pub fn count_strike() {
    STRIKES.update(|count| count + 1);
}

static HANDLERS: Guarded<RefCell<Vec<Handler>>> = Guarded::new(RefCell::new(Vec::new()));

#[derive(Default)]
pub struct Failures {
    /// Whether anyone has died or anything has been revoked.
    any: bool,
    /// Entries of the board that we have read.
    read: usize,
    /// Deaths that we know of but have not acted on.
    reported: Vec<(Peer, Option<Error>)>,
    /// In order of discovery.
    dead: Vec<Peer>,
    /// For each of the dead, why we think so if it was not the launcher that said it.
    causes: FxHashMap<Peer, Option<Error>>,
    /// How many of the dead the handlers have been told of.
    dispatched: usize,
}

impl Failures {
    #[inline(always)]
    pub fn are_none(&self) -> bool {
        !self.any
    }

    #[inline]
    pub fn is_dead(&self, peer: Peer) -> bool {
        self.any && self.causes.contains_key(&peer)
    }

    #[inline]
    pub fn has_news(&self, board: &Board) -> bool {
        board.death_count() != self.read || !self.reported.is_empty()
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.dispatched < self.dead.len()
    }

    pub fn report(&mut self, peer: Peer, cause: Option<Error>) {
        self.reported.push((peer, cause));
    }

    /// A process that has just become a peer may be on the board already.
    pub fn recheck_board(&mut self) {
        self.read = 0;
    }

    /// Why a transfer with this peer and tag cannot succeed. A collective depends on every member.
    #[inline]
    pub fn dooming(&self, channel: &Channel, peer: Option<Peer>, tag: Tag) -> Option<Error> {
        if self.any { self.find_doom(channel, peer, tag).inspect(|_| count_strike()) } else { None }
    }

    #[cold]
    fn find_doom(&self, channel: &Channel, peer: Option<Peer>, tag: Tag) -> Option<Error> {
        if let Err(revoked) = channel.require_unrevoked() {
            return Some(revoked);
        }
        let member =
            || self.dead.iter().copied().find(|&dead| tag.is_collective() && channel.outermost().includes(dead));
        let dead = peer.filter(|&peer| self.is_dead(peer)).or_else(member)?;
        Some(self.describe(Class::ProcFailed, channel, dead))
    }

    /// The error of a wildcard receive while a possible sender's death is not acknowledged.
    #[inline]
    pub fn stalling(&self, channel: &Channel, class: Class) -> Option<Error> {
        let mut senders = self.dead.iter().filter(|&&dead| channel.peers().rank_of(dead).is_some());
        senders.nth(channel.acknowledged.get()).map(|&dead| self.describe(class, channel, dead))
    }

    #[cold]
    fn describe(&self, class: Class, channel: &Channel, dead: Peer) -> Error {
        let channel = channel.outermost();
        let rank = channel.peers().rank_of(dead).or(channel.local().rank_of(dead)).unwrap_or_default();
        match &self.causes[&dead] {
            None => Error::new(class, format_args!("rank {rank} of the communicator has died")),
            Some(cause) => {
                Error::new(class, format_args!("rank {rank} of the communicator cannot be reached: {cause}"))
            }
        }
    }
}

impl Engine {
    #[cold]
    pub fn learn_of_deaths(&mut self) {
        let (board, failures) = (self.job.board(), &mut self.state.failures);
        let posted = std::mem::replace(&mut failures.read, board.death_count())..failures.read;
        failures
            .reported
            .extend(posted.filter_map(|entry| Some((self.wires.directory.peer_of(board.death(entry))?, None))));
        let reported = std::mem::take(&mut failures.reported);
        // What a process on this host sent before it died is whole, and is still delivered.
        self.wires.shm.poll(&mut self.state.deliverer(Reach::All));
        for (peer, cause) in reported {
            if !self.state.failures.is_dead(peer) {
                self.bury(peer, cause);
            }
        }
        self.accept_matched();
        self.fail_doomed();
    }

    fn bury(&mut self, peer: Peer, cause: Option<Error>) {
        let Engine { wires, state, .. } = self;
        wires.shm.drain(peer, &mut state.deliverer(Reach::All));
        wires.shm.dismiss(peer, wires.directory.process_id(peer));
        if let Some(remote) = &mut wires.remote {
            remote.forget(peer);
        }
        state.outboxes.discard(peer);
        state.throttle.set_held_back(peer, false);
        state.mail.discard_partial(peer);
        state.failures.any = true;
        state.failures.dead.push(peer);
        count_strike();
        state.failures.causes.insert(peer, cause);
    }

    fn fail_doomed(&mut self) {
        let state = &self.state;
        let doomed = state.ledger.unfinished().filter_map(|(id, record)| {
            Some((id, state.failures.dooming(&record.channel, record.peer, record.envelope.tag)?))
        });
        for (id, error) in doomed.collect::<Vec<_>>() {
            self.fail(id, error);
        }
    }

    /// The other side is not told, for the same news dooms its half.
    fn fail(&mut self, id: Id, error: Error) {
        let record = &mut self.state.ledger[id];
        record.outcome.error = Some(error);
        let phase = record.phase;
        let living = record.peer.filter(|&peer| !self.state.failures.is_dead(peer));
        match (phase, living) {
            (Phase::Posted, _) => drop(self.state.posted.remove_keyed(id.0.into())),
            (Phase::InBulk, Some(_)) => return,
            (Phase::Offered | Phase::Withdrawing | Phase::Sending { .. }, Some(peer)) => {
                if let Phase::Offered = phase {
                    self.ask_to_withdraw(id);
                }
                // Over the fabric, the receiver may already have lent out its buffer, and needs our answer.
                if !self.wires.shares_memory(peer) && !matches!(phase, Phase::Sending { .. }) {
                    return;
                }
                self.wires.shm.abandon_offer();
            }
            _ => {}
        }
        self.state.ledger.finish(id);
    }
}

pub fn after_revocation(context: Context) {
    closed::close(context);
    engine::with(|engine| {
        engine.state.failures.any = true;
        engine.state.drop_messages(|other| other == context);
        engine.fail_doomed();
    });
    wait::wake_own_threads();
}

/// Tells the handlers of deaths that they have not heard of.
pub fn dispatch() {
    let next = |engine: &mut Engine| {
        let failures = &mut engine.state.failures;
        failures.dead.get(failures.dispatched).copied().inspect(|_| failures.dispatched += 1)
    };
    while let Some(peer) = engine::with(next) {
        let handlers = HANDLERS.borrow().clone();
        handlers.iter().for_each(|handler| handler(peer));
    }
}

/// Has progress call `handler` once for each later death. It must not wait.
pub fn on_death(handler: Handler) {
    HANDLERS.borrow_mut().push(handler);
}

/// Acts as on the launcher's news of a death.
pub fn declare_dead(peer: Peer) {
    engine::with(|engine| {
        engine.state.failures.report(peer, None);
        engine.learn_of_deaths();
    });
    wait::wake_own_threads();
}

pub fn is_dead(peer: Peer) -> bool {
    engine::with(|engine| engine.state.failures.is_dead(peer))
}

/// Whether any process has died or any channel has been revoked.
#[inline]
pub fn has_anything_failed() -> bool {
    engine::with(|engine| engine.state.failures.any)
}

/// In order of discovery.
pub fn deaths() -> Vec<Peer> {
    engine::with(|engine| engine.state.failures.dead.clone())
}

/// Fails if the channel is revoked or any member is known to be dead.
#[inline]
pub fn check_members(channel: &Channel) -> Result<()> {
    engine::with(|engine| engine.state.failures.dooming(channel, None, Tag::collective(0, 0))).map_or(Ok(()), Err)
}
