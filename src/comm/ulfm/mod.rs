//! User-level failure mitigation: revoke, agree, shrink, and the acknowledgement of deaths.
//!
//! The protocols are the state machines of [`crate::ft`]. Here they are fed with active messages and with news of
//! deaths. A communicator on which none of this is used pays for two words and two branches.

mod agreements;
mod failure_notices;
mod letters;
mod revocations;
mod roster;

use super::{Comm, Group, SessionId};
use crate::error::Result;
use crate::ft::{Ballot, Ending};
use crate::pml::{self, Members, Peer, Service};
use crate::{error, runtime};
use agreements::Assembly;
use roster::Roster;
use std::cell::{Cell, OnceCell};
use std::rc::Rc;

/// A communicator's share of all this.
#[derive(Default)]
pub struct State {
    /// Begun by the first agree or shrink. It outlives the communicator, for late askers.
    assembly: OnceCell<Rc<Assembly>>,
    /// How many of the dead members, in order of discovery, are acknowledged.
    acknowledged: Cell<usize>,
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(assembly) = self.assembly.get() {
            assembly.end();
        }
    }
}

/// The outcome of an agreement. Both parts are the same on all survivors of a group.
pub struct Agreed {
    /// The bitwise AND of the flags; on an intercommunicator, of the remote group's.
    pub flag: i32,
    /// An error if a member is dead and not everybody had acknowledged that. The flag is valid even so.
    pub verdict: Result<()>,
}

impl Agreed {
    #[inline]
    fn of(decision: &Ballot, roster: &Roster) -> Self {
        let unacknowledged = decision.failed.iter().find(|&seat| !decision.acknowledged.contains(seat));
        let verdict = unacknowledged.map_or(Ok(()), |seat| {
            Err(error!(ProcFailed, "{} has failed, and not every rank has acknowledged that", roster.describe(seat)))
        });
        Self { flag: !((decision.vetoes >> (32 * roster.sides().1)) as i32), verdict }
    }
}

impl Comm {
    /// Makes pending and later operations fail on every member, except agree and shrink.
    pub fn revoke(&self) {
        revocations::revoke(self.channel());
    }

    pub fn agree(&self, flag: i32) -> Agreed {
        let assembly = self.assembly();
        Agreed::of(&assembly.vote(self.ballot(assembly.roster(), flag)).wait(), assembly.roster())
    }

    /// Votes at once; the future gives the outcome.
    pub fn start_agreeing(&self, flag: i32) -> impl Future<Output = Agreed> + use<> {
        let assembly = self.assembly().clone();
        let vote = assembly.vote(self.ballot(assembly.roster(), flag));
        async move { Agreed::of(&vote.decision().await, assembly.roster()) }
    }

    /// Each group of an intercommunicator has its own half of the vetoes.
    #[inline]
    fn ballot(&self, roster: &Roster, flag: i32) -> Ballot {
        let mut ballot = Ballot { vetoes: u64::from(!flag as u32) << (32 * roster.sides().0), ..Ballot::default() };
        if self.ulfm.acknowledged.get() > 0 {
            ballot.acknowledged = self.acknowledged_peers().filter_map(|peer| roster.seat(peer)).collect();
        }
        ballot
    }

    /// Votes at once; the future gives a communicator without the members that anybody knew to be dead. There is none
    /// if that leaves an intercommunicator without a remote group.
    pub fn shrink(&self) -> impl Future<Output = Option<Rc<Comm>>> + use<> {
        let assembly = self.assembly().clone();
        let vote = assembly.vote(Ballot::default());
        let (channel, session) = (self.channel().clone(), self.session());
        async move {
            let failed = vote.decision().await.failed;
            let lives = |peer: &Peer| assembly.roster().seat(*peer).is_some_and(|seat| !failed.contains(seat));
            let survivors = |members: &Rc<Members>| match failed.is_empty() {
                true => members.clone(),
                false => Rc::new(Members::new(members.iter().filter(lives))),
            };
            let (local, remote) = (survivors(channel.local()), channel.remote().map(survivors));
            // A member that has died since may have decided otherwise, and must not be heard in the survivors' context.
            let context = channel.context().derive(("shrink", vote.number(), &failed));
            let has_peers = remote.as_ref().is_none_or(|remote| !remote.is_empty());
            has_peers.then(|| Comm::assemble(context, local, remote, session))
        }
    }

    /// The members of either group that are known to be dead, in order of discovery.
    pub fn failed(&self) -> Group {
        pml::progress();
        self.group_of(self.dead_peers())
    }

    /// Acknowledges the first `count` members of [`Comm::failed`], and returns how many are acknowledged now.
    pub fn acknowledge(&self, count: usize) -> usize {
        pml::progress();
        let total = self.dead_peers().take(count).count().max(self.ulfm.acknowledged.get());
        self.ulfm.acknowledged.set(total);
        let senders = self.channel().peers();
        let dead_senders = self.acknowledged_peers().filter(|&peer| senders.rank_of(peer).is_some());
        self.channel().acknowledged.set(dead_senders.count());
        total
    }

    pub fn acknowledged(&self) -> Group {
        self.group_of(self.acknowledged_peers())
    }

    fn dead_peers(&self) -> impl Iterator<Item = Peer> {
        pml::deaths().into_iter().filter(|&peer| self.channel().includes(peer))
    }

    fn acknowledged_peers(&self) -> impl Iterator<Item = Peer> {
        self.dead_peers().take(self.ulfm.acknowledged.get())
    }

    fn group_of(&self, peers: impl Iterator<Item = Peer>) -> Group {
        Group::new(Rc::new(Members::new(peers)), self.session())
    }

    fn assembly(&self) -> &Rc<Assembly> {
        self.ulfm.assembly.get_or_init(|| {
            let roster = Roster::of(self.channel());
            // `MPI_Finalize` keeps one job's processes together. Any others may be gone before a late question comes.
            let may_exit = self.session().is_some() || roster.spans_jobs();
            Assembly::begin(
                self.context(),
                roster,
                if may_exit { Ending::Depart } else { Ending::Stay },
                self.session(),
            )
        })
    }
}

pub(super) fn start() {
    pml::on_message(Service::Agreement, agreements::receive);
    pml::on_message(Service::Revocation, revocations::receive);
    pml::on_message(Service::Death, failure_notices::receive);
    pml::on_death(|peer| {
        failure_notices::publish(peer);
        revocations::bury(peer);
        agreements::bury(peer);
    });
}

#[inline]
pub(super) fn created(comm: &Comm) {
    revocations::catch_up(comm.channel());
}

impl Drop for Comm {
    fn drop(&mut self) {
        if self.channel().is_revoked() {
            revocations::note_freed(self.context());
        }
    }
}

/// Waits until no member of `comm` can need this process for an agreement on it.
pub(super) fn disconnect(comm: &Comm) {
    if let Some(assembly) = comm.ulfm.assembly.get() {
        assembly.end();
        pml::wait_until(|| assembly.is_over().then_some(()));
    }
}

/// The same, for all the communicators of a session.
pub(super) fn close_session(session: SessionId) {
    agreements::depart(Some(session));
}

/// Waits until no survivor can need this process for an agreement, and answers late askers meanwhile.
pub(super) fn finalize(world: &Comm) -> Result<()> {
    agreements::depart(None);
    if runtime::job()?.survives_failures() {
        Assembly::begin(world.context().derive("finalize"), Roster::of(world.channel()), Ending::Depart, None);
        agreements::depart(None);
    }
    Ok(())
}
