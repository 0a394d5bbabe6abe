//! Makes an intercommunicator from two groups whose leaders can talk to each other.
//!
//! In each round the leaders swap a message and broadcast what they got. The first round swaps the groups and a nonce
//! each, and is the only one within a job. Across jobs, a second round swaps the cards by which processes reach each
//! other, and a third confirms that everyone has taken them. An error travels in place of any message.

use super::mailbox::{self, Subject};
use super::{Comm, Group, wire};
use crate::error::Result;
use crate::pml::{self, Context, Members, Peer, Rank};
use crate::runtime::{self, ProcessId, wire::Wire};
use crate::{ensure, error};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// A leader's connection to the other leader.
pub(super) trait Link {
    /// Sends `message`, and waits for the other's.
    fn swap(&mut self, message: &[u8]) -> Result<Vec<u8>>;
    /// Sends a last message, if that is possible without waiting.
    fn give_up(&mut self, message: &[u8]);
    /// The first round is over, and has given the conversation a name of its own.
    fn rename(&mut self, _context: Context) {}
}

struct Letters<'a> {
    subject: Subject<'a>,
    other: Peer,
}

impl Link for Letters<'_> {
    fn swap(&mut self, message: &[u8]) -> Result<Vec<u8>> {
        self.subject.send(self.other, message);
        self.subject.receive(self.other)
    }

    fn give_up(&mut self, message: &[u8]) {
        self.subject.send(self.other, message);
    }

    /// A letter that a failure leaves unread must not be taken for the start of the next call with the same tag.
    fn rename(&mut self, context: Context) {
        self.subject.id = context;
    }
}

impl Comm {
    /// `MPI_Intercomm_create`. Only the leader looks at `peers`, `remote_leader` and `tag`.
    pub fn create_inter(&self, leader: i32, peers: Result<Rc<Comm>>, remote_leader: i32, tag: i32) -> Result<Rc<Comm>> {
        self.require_intra()?;
        bridge(self, self.group().checked_rank(leader)?, || {
            let peers = peers.as_ref().map_err(Clone::clone)?;
            let other = peers.channel().peers().peer(peers.peer_rank(remote_leader)?);
            ensure!(tag >= 0, Tag, "tag {tag} is negative");
            self.letters_to(other, Subject { id: peers.context().derive((b'i', tag)), parent: Some(peers) })
        })
    }

    /// `MPI_Intercomm_create_from_groups`. Only the leader looks at `remote` and `remote_leader`.
    pub fn from_groups(
        local: &Group, leader: i32, remote: Result<Group>, remote_leader: i32, tag: &str,
    ) -> Result<Option<Rc<Comm>>> {
        if local.is_empty() || remote.as_ref().is_ok_and(|remote| remote.is_empty()) {
            return Ok(None);
        }
        let leader = local.checked_rank(leader)?;
        let side = Comm::from_tagged_group(local, ("inter", tag))?;
        let link = || {
            let remote = remote?;
            let other = remote.members().peer(remote.checked_rank(remote_leader)?);
            side.letters_to(other, Subject { id: Context(0).derive(("leaders", tag)), parent: None })
        };
        bridge(&side, leader, link).map(Some)
    }

    fn letters_to<'a>(&self, other: Peer, subject: Subject<'a>) -> Result<Letters<'a>> {
        ensure!(self.channel().local().rank_of(other).is_none(), Rank, "the remote leader is in the local group");
        Ok(Letters { subject, other })
    }
}

/// Collective over `local` and the other side. Only the leader calls `open`.
pub(super) fn bridge<L: Link>(local: &Comm, leader: Rank, open: impl FnOnce() -> Result<L>) -> Result<Rc<Comm>> {
    Side { local, leader, link: (local.rank() == leader).then(open) }.join()
}

struct Side<'a, L> {
    local: &'a Comm,
    leader: Rank,
    /// Present on the leader.
    link: Option<Result<L>>,
}

impl<L: Link> Side<'_, L> {
    fn join(&mut self) -> Result<Rc<Comm>> {
        let terms = self.lead(|local, link| negotiate(local, link))?;
        let local = self.local.channel().local();
        let job = runtime::job()?.id().job;
        let mut everyone = local.iter().map(pml::process_id).chain(terms.remote.iter().copied());
        if everyone.any(|id| id.job != job) {
            let adopted = self.round(pml::card(terms.needs_fabric))?.iter().try_for_each(|card| adopt(card));
            self.round(adopted.map(|()| true))?;
        }
        let remote = terms.remote.iter().map(|&id| pml::peer_of(id).ok_or_else(wire::malformed));
        let remote = Members::new(remote.collect::<Result<Vec<_>>>()?);
        Ok(Comm::assemble(terms.context, local.clone(), Some(Rc::new(remote)), self.local.session()))
    }

    /// Gives everyone what all processes of the other side pass, or else an error of either side.
    fn round<T: Wire>(&mut self, mine: Result<T>) -> Result<Vec<T>> {
        let gathered = self.local.team().allgatherv_bytes(&mine.encode());
        self.lead(|_, link| swap(link, gathered.and_then(|all| all.iter().map(|one| wire::outcome(one)).collect())))
    }

    /// Runs `talk` on the leader, and gives everyone the outcome.
    fn lead<T: Wire>(&mut self, talk: impl FnOnce(&Comm, &mut L) -> Result<T>) -> Result<T> {
        let outcome = self.link.as_mut().map(|link| talk(self.local, link.as_mut().map_err(|error| error.clone())?));
        let shared = share(self.local, self.leader, outcome.as_ref());
        if let (Err(error), Some(Ok(_)), Some(Ok(link))) = (&shared, outcome, &mut self.link) {
            // The other side may go on to another round, in which it must not wait for ever.
            link.give_up(&Result::<T>::Err(error.clone()).encode());
        }
        shared
    }
}

/// The leaders' half of the first round.
fn negotiate(local: &Comm, link: &mut impl Link) -> Result<Terms> {
    let members = local.channel().local();
    let is_on_one_host = members.iter().all(|peer| pml::host(peer) == pml::host(pml::me()));
    let (nonce, host) = (mailbox::fresh_context()?, is_on_one_host.then_some(runtime::job()?.host_identity()));
    let theirs = swap(link, Ok(Offer { nonce, host, members: members.iter().map(pml::process_id).collect() }))?;
    let context = Context(nonce.0 ^ theirs.nonce.0).derive("bridge");
    link.rename(context);
    ensure!(!theirs.members.is_empty(), Other, "the remote leader named no members");
    match theirs.members.iter().position(|&id| pml::peer_of(id).is_some_and(|peer| members.rank_of(peer).is_some())) {
        Some(rank) => Err(error!(Comm, "rank {rank} of the remote group is also in the local group")),
        None => Ok(Terms { context, needs_fabric: host.is_none() || host != theirs.host, remote: theirs.members }),
    }
}

fn swap<T: Wire>(link: &mut impl Link, ours: Result<T>) -> Result<T> {
    let theirs = link.swap(&ours.encode());
    ours.and_then(|_| wire::outcome(&theirs?))
}

fn adopt(card: &[u8]) -> Result<()> {
    let peer = pml::adopt(card)?;
    ensure!(pml::is_reachable(peer), Other, "no transport reaches rank {} of another job", pml::process_id(peer).rank);
    Ok(())
}

/// Gives every member the value or the error that `root` passes.
pub(super) fn share<T: Wire>(comm: &Comm, root: Rank, outcome: Option<&Result<T>>) -> Result<T> {
    wire::outcome(&comm.team().bcast_bytes(outcome.map(Wire::encode), root)?)
}

/// What a leader tells the other about its group.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    nonce: Context,
    // None if the group spans several.
    host: Option<u128>,
    members: Vec<ProcessId>,
}

/// What a leader tells its own group after the first round.
#[derive(Serialize, Deserialize)]
pub struct Terms {
    context: Context,
    needs_fabric: bool,
    remote: Vec<ProcessId>,
}
