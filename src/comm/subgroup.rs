//! The constructors that only the members of a group call: `MPI_Comm_create_group` and `MPI_Comm_create_from_group`.
//!
//! No parent counts these calls for all members, so they agree on a nonce, in one sweep up and down a tree. In that
//! sweep they also learn whether each has room to remember the call. If so, they count its repetitions from then on,
//! and send nothing.

use super::creation::require_subset;
use super::mailbox::{self, Subject};
use super::{Comm, Group, context, wire};
use crate::ensure;
use crate::error::Result;
use crate::pml::{self, Context, Members, Peer, Rank};
use crate::runtime::wire::Wire;
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// How many pairs of group and tag a parent remembers. None is ever forgotten, as members could not agree on when.
const REMEMBERED_CALLS: usize = 256;
/// A colour that no child of the first communicator has: those are 0, or a process's id with its nonzero job.
const REPETITION: u64 = 1;
const TREE_RADIX: usize = 8;

/// A call's group, by its fingerprint, and its tag.
type Arguments = (Context, i32);
/// The context that a call got first, and how often the call has been repeated since.
type History = (Context, u64);

/// The calls that a parent remembers.
#[derive(Default)]
pub(super) struct Repeats(OnceCell<Box<RefCell<FxHashMap<Arguments, History>>>>);

impl Comm {
    /// A process outside `group` gets no communicator, at once.
    pub fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Rc<Comm>>> {
        self.require_intra()?;
        ensure!(tag >= 0, Tag, "tag {tag} is negative");
        require_subset(group, self)?;
        let Some(rank) = group.rank() else { return Ok(None) };
        let members = group.members();
        let call = (pml::fingerprint(members), tag);
        let repeats = self.repeats.0.get_or_init(Box::default);
        let repeated = repeats.borrow_mut().get_mut(&call).map(|(first, count)| {
            *count += 1;
            context::child(*first, *count, REPETITION)
        });
        let context = match repeated {
            Some(context) => context,
            None => {
                let has_room = repeats.borrow().len() < REMEMBERED_CALLS;
                let subject = Subject { id: self.context().derive((b'g', call)), parent: Some(self) };
                let (context, all_have_room) = agree(subject, members, rank, has_room)?;
                if all_have_room {
                    repeats.borrow_mut().insert(call, (context, 0));
                }
                context
            }
        };
        self.channel().require_unrevoked()?;
        let child = Comm::assemble(context, members.clone(), None, self.session());
        child.channel().check_members().map(|()| Some(child))
    }

    /// An empty group gives no communicator.
    pub fn from_group(group: &Group, tag: &str) -> Result<Option<Rc<Comm>>> {
        if group.is_empty() { Ok(None) } else { Self::from_tagged_group(group, ("intra", tag)).map(Some) }
    }

    pub(super) fn from_tagged_group(group: &Group, tag: (&str, &str)) -> Result<Rc<Comm>> {
        let rank = group.rank().ok_or_else(|| crate::error!(Group, "the calling process is not in the group"))?;
        let subject = Subject { id: pml::fingerprint(group.members()).derive(tag), parent: None };
        let (context, _) = agree(subject, group.members(), rank, false)?;
        Ok(Comm::assemble(context, group.members().clone(), None, group.session()))
    }
}

/// Gives all members a fresh context and the conjunction of their votes. An error travels in place of a value, so
/// no member waits for one that has given up.
fn agree(subject: Subject, members: &Members, rank: Rank, vote: bool) -> Result<(Context, bool)> {
    let peer = |rank: usize| -> Peer { members.peer(Rank(rank as u32)) };
    let first_child = rank.index() * TREE_RADIX + 1;
    let children = (first_child..members.len().min(first_child + TREE_RADIX)).map(peer);
    let mut tally = Ok(vote);
    for child in children.clone() {
        let theirs = subject.receive(child).and_then(|letter| wire::outcome::<bool>(&letter));
        tally = tally.and_then(|ours| Ok(ours & theirs?));
    }
    let decision = match rank.index().checked_sub(1).map(|rank| peer(rank / TREE_RADIX)) {
        Some(parent) => {
            subject.send(parent, &tally.encode());
            subject.receive(parent).and_then(|letter| wire::outcome(&letter))
        }
        None => tally.and_then(|tally| Ok((mailbox::fresh_context()?, tally))),
    };
    children.for_each(|child| subject.send(child, &decision.encode()));
    decision
}
