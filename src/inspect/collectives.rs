//! Checks that the members of a collective call agree on the call, the root, the op, the type signatures, and the
//! arguments that a call on a file or a window needs alike.
//!
//! Each member posts a claim to one of them, the judge, who compares the claims that have the same number on the same
//! communicator. A blocking call then waits for the judge's word, so it never runs with wrong arguments. Claims travel
//! outside the communicator, and so disturb none of its traffic.

use super::outline::{Outline, Parts};
use super::signature::Signature;
use super::{calls, name_of, stop_job};
use crate::coll::Root;
use crate::os::call;
use crate::os::lock::Guarded;
use crate::pml::{self, Channel, Context, Peer, Rank, Service};
use crate::runtime::sites::Site;
use crate::runtime::wire::Wire;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::cell::{LazyCell, RefCell};
use std::rc::{Rc, Weak};

/// A context, and the number of a collective call on it.
type Key = (u128, u64);

#[derive(Default)]
struct Court {
    calls_made: FxHashMap<Context, (Weak<Channel>, u64)>,
    claims: FxHashMap<Key, Vec<(Peer, Claim)>>,
    cleared: FxHashSet<Key>,
}

static COURT: Guarded<LazyCell<RefCell<Court>>> = Guarded::new(LazyCell::new(RefCell::default));

#[derive(Serialize, Deserialize)]
pub enum Letter {
    Claim { key: Key, claim: Box<Claim> },
    Cleared { key: Key },
}

/// What a call is made on, and the names and values of the arguments that all members must pass alike.
#[derive(Serialize, Deserialize)]
pub struct Subject {
    pub object: String,
    pub alike: Vec<(String, String)>,
}

/// What two members disagree on, in words, and who they are.
type Fault<'a> = (String, [&'a Claim; 2]);

/// One member's account of a call.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    subject: Subject,
    site: Site,
    members: u32,
    rank: u32,
    /// On an intercommunicator, whether the member is in the judge's group.
    side: Option<bool>,
    waits: bool,
    call: String,
    root: Option<NamedRoot>,
    op: Option<String>,
    sends: Signatures,
    receives: Signatures,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum NamedRoot {
    At { rank: u32 },
    Here,
    Beside,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub enum Signatures {
    Same { signature: Signature },
    ByRank { sorted: Vec<(u32, Signature)> },
}

pub(super) fn start() {
    pml::on_message(Service::Check, receive);
}

/// A blocking call runs `meanwhile` again and again as it waits for the others.
pub(super) fn check(
    channel: &Rc<Channel>, subject: Subject, outline: &Outline, is_blocking: bool, mut meanwhile: impl FnMut(),
) {
    let key = (channel.context().0, COURT.borrow_mut().next_number(channel));
    // After a death or a revocation, members go different ways by right.
    let is_broken = || channel.check_members().is_err();
    // Another job may be running without the check, and would never send its claims.
    if is_broken() || pml::adopted_peers().any(|stranger| channel.includes(stranger)) {
        return;
    }
    let leaders = [channel.local(), channel.peers()].map(|members| members.peer(Rank(0)));
    let judge = std::cmp::min_by_key(leaders[0], leaders[1], |&leader| pml::process_id(leader));
    let claim = Claim {
        subject,
        site: calls::current_site().as_deref().cloned().unwrap_or_default(),
        members: (channel.local().len() + channel.remote().map_or(0, |remote| remote.len())) as u32,
        rank: channel.rank().0,
        side: channel.remote().map(|_| judge == leaders[0]),
        waits: is_blocking,
        call: call::current().trim_end_matches("_c").to_owned(),
        root: outline.root.map(NamedRoot::from),
        op: outline.op.map(str::to_owned),
        sends: Signatures::of(&outline.sends),
        receives: Signatures::of(&outline.receives),
    };
    pml::post(judge, Service::Check, &[&Letter::Claim { key, claim: Box::new(claim) }.encode()]);
    if is_blocking {
        pml::wait_until(|| {
            meanwhile();
            (COURT.borrow_mut().cleared.remove(&key) || is_broken()).then_some(())
        });
    }
}

impl Subject {
    pub fn of(communicator: &Channel) -> Self {
        Self { object: name_of(communicator), alike: Vec::new() }
    }
}

impl Court {
    fn next_number(&mut self, channel: &Rc<Channel>) -> u64 {
        if self.calls_made.len() == self.calls_made.capacity() {
            self.calls_made.retain(|_, (channel, _)| channel.strong_count() > 0);
            self.calls_made.reserve(self.calls_made.len());
        }
        let (_, made) = self.calls_made.entry(channel.context()).or_insert_with(|| (Rc::downgrade(channel), 0));
        *made += 1;
        *made
    }

    /// Returns all the claims once they are in.
    fn file(&mut self, key: Key, from: Peer, claim: Claim) -> Option<Vec<(Peer, Claim)>> {
        let claims = self.claims.entry(key).or_default();
        if let Some((_, first)) = claims.first().filter(|(_, first)| first.call != claim.call) {
            let [one, other] = in_order(first, &claim);
            let (call, other_call) = (&one.call, &other.call);
            convict(key, "the call", (format!("{one} called {call}, but {other} called {other_call}"), [one, other]));
        }
        let members = claim.members as usize;
        claims.push((from, claim));
        if claims.len() < members { None } else { self.claims.remove(&key) }
    }
}

fn receive(from: Peer, bytes: &[u8]) {
    match Letter::decode(bytes) {
        Some(Letter::Claim { key, claim }) => {
            let complete = COURT.borrow_mut().file(key, from, *claim);
            if let Some(claims) = complete {
                judge(key, claims);
            }
        }
        Some(Letter::Cleared { key }) => {
            COURT.borrow_mut().cleared.insert(key);
            pml::wake(pml::me());
        }
        None => {}
    }
}

fn judge(key: Key, mut filed: Vec<(Peer, Claim)>) {
    filed.sort_by_key(|(_, claim)| claim.order());
    let claims: Vec<&Claim> = filed.iter().map(|(_, claim)| claim).collect();
    let faults = [
        ("the root", root_fault as for<'a> fn(&[&'a Claim]) -> Option<Fault<'a>>),
        ("the op", op_fault),
        ("the type signature", type_fault),
    ];
    for (subject, find) in faults {
        if let Some(fault) = find(&claims) {
            convict(key, &format!("{subject} of {}", claims[0].call), fault);
        }
    }
    if let Some((name, fault)) = argument_fault(&claims) {
        convict(key, &format!("the {name} of {}", claims[0].call), fault);
    }
    let cleared = Letter::Cleared { key }.encode();
    filed.iter().filter(|(_, claim)| claim.waits).for_each(|&(peer, _)| pml::post(peer, Service::Check, &[&cleared]));
}

fn convict((_, number): Key, subject: &str, (fault, claims): Fault) -> ! {
    let object = &claims[0].subject.object;
    let report = format!("ranks disagree on {subject}, in collective call {number} on {object}: {fault}");
    stop_job(&report, claims.map(|claim| claim.site.cite_for(claim)))
}

fn in_order<'a>(one: &'a Claim, other: &'a Claim) -> [&'a Claim; 2] {
    if one.order() <= other.order() { [one, other] } else { [other, one] }
}

fn root_fault<'a>(claims: &[&'a Claim]) -> Option<Fault<'a>> {
    // On an intercommunicator, what each must say follows from who says MPI_ROOT.
    let witness = claims.iter().find(|claim| claim.root == Some(NamedRoot::Here)).unwrap_or(&claims[0]);
    let root = witness.root?;
    if witness.side.is_some() && root != NamedRoot::Here {
        return Some((format!("{witness} passed {root}, and no rank passed MPI_ROOT"), [witness; 2]));
    }
    let expected = |claim: &Claim| match root {
        NamedRoot::Here if claim.side != witness.side => NamedRoot::At { rank: witness.rank },
        NamedRoot::Here if claim.rank != witness.rank => NamedRoot::Beside,
        _ => root,
    };
    let dissenter = claims.iter().find(|claim| claim.root != Some(expected(claim)))?;
    Some((format!("{witness} passed {root}, but {dissenter} passed {}", dissenter.root?), [witness, dissenter]))
}

fn op_fault<'a>(claims: &[&'a Claim]) -> Option<Fault<'a>> {
    let mut ops = claims.iter().filter_map(|claim| Some((claim, claim.op.as_ref()?)));
    let (witness, op) = ops.next()?;
    let (dissenter, other) = ops.find(|&(_, other)| other != op)?;
    Some((format!("{witness} passed {op}, but {dissenter} passed {other}"), [witness, dissenter]))
}

/// With the argument's name. A member whose arguments are invalid lists none.
fn argument_fault<'a>(claims: &[&'a Claim]) -> Option<(&'a str, Fault<'a>)> {
    let witness = claims.iter().find(|claim| !claim.subject.alike.is_empty())?;
    claims.iter().find_map(|dissenter| {
        let mut pairs = witness.subject.alike.iter().zip(&dissenter.subject.alike);
        let ((name, value), (_, other)) = pairs.find(|(one, other)| one != other)?;
        Some((
            name.as_str(),
            (format!("{witness} passed {value}, but {dissenter} passed {other}"), [*witness, dissenter]),
        ))
    })
}

fn type_fault<'a>(claims: &[&'a Claim]) -> Option<Fault<'a>> {
    // When all say the same of everybody, one pair stands for all.
    let is_even =
        |claim: &&Claim| matches!((&claim.sends, &claim.receives), (Signatures::Same { .. }, Signatures::Same { .. }));
    let mut distinct = claims.to_vec();
    if claims.iter().all(is_even) {
        distinct.dedup_by(|a, b| (a.side, &a.sends, &a.receives) == (b.side, &b.sends, &b.receives));
    }
    let receivers: Vec<_> = distinct.iter().filter(|claim| !claim.receives.is_empty()).collect();
    let senders = distinct.iter().filter(|claim| !claim.sends.is_empty());
    let mut pairs = senders.flat_map(|sender| receivers.iter().map(move |receiver| (sender, receiver)));
    pairs.find_map(|(sender, receiver)| {
        let (sent, expected) = (sender.sends.of_rank(receiver.rank)?, receiver.receives.of_rank(sender.rank)?);
        let are_partners = sender.side.is_none() || sender.side != receiver.side;
        (are_partners && !sent.matches(expected)).then(|| {
            (format!("{sender} sends {}, but {receiver} expects {}", sent.text, expected.text), [*sender, **receiver])
        })
    })
}

impl Claim {
    fn order(&self) -> (bool, u32) {
        (self.side == Some(false), self.rank)
    }
}

impl std::fmt::Display for Claim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let group = self.side.map_or("", |is_judges| if is_judges { " of this group" } else { " of the remote group" });
        write!(f, "rank {}{group}", self.rank)
    }
}

impl From<Root> for NamedRoot {
    fn from(root: Root) -> Self {
        match root {
            Root::At(Rank(rank)) => Self::At { rank },
            Root::Here => Self::Here,
            Root::Beside => Self::Beside,
        }
    }
}

impl std::fmt::Display for NamedRoot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::At { rank } => write!(f, "root {rank}"),
            Self::Here => f.write_str("MPI_ROOT"),
            Self::Beside => f.write_str("MPI_PROC_NULL"),
        }
    }
}

impl Signatures {
    fn of(parts: &Parts) -> Self {
        match parts {
            Parts::Shared(buffer) | Parts::Even(buffer) => Self::Same { signature: Signature::of(buffer) },
            Parts::Listed(parts) => {
                let mut sorted: Vec<_> = parts.iter().map(|(rank, buffer)| (rank.0, Signature::of(buffer))).collect();
                sorted.sort_by_key(|&(rank, _)| rank);
                Self::ByRank { sorted }
            }
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Self::ByRank { sorted } if sorted.is_empty())
    }

    /// `None` also for a neighbour that is joined by several edges, whose pairing depends on the topology.
    fn of_rank(&self, rank: u32) -> Option<&Signature> {
        match self {
            Self::Same { signature } => Some(signature),
            Self::ByRank { sorted } => {
                let rest = &sorted[sorted.partition_point(|&(other, _)| other < rank)..];
                match &rest[..rest.partition_point(|&(other, _)| other == rank)] {
                    [(_, only)] => Some(only),
                    _ => None,
                }
            }
        }
    }
}
