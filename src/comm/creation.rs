//! The constructors that every member of a parent calls: dup, create and merge.
//!
//! A child's context is a hash of its parent's context, the number of the creation on that parent, and a colour that
//! tells siblings apart. Members count creations alike, so the context needs no message, and only split, merge, and
//! create on an intercommunicator exchange anything.

use super::group::same_order;
use super::{Comm, Group, context, wire};
use crate::error::Result;
use crate::pml::{self, Members, Rank};
use crate::{ensure, error};
use std::rc::Rc;

/// One call that makes communicators from a parent.
pub struct Creation<'a> {
    pub(super) parent: &'a Comm,
    number: u64,
}

impl<'a> Creation<'a> {
    #[inline]
    pub(super) fn begin(parent: &'a Comm) -> Self {
        Self { parent, number: parent.creations.replace(parent.creations.get() + 1) }
    }

    pub fn dup(self) -> Result<Rc<Comm>> {
        self.require_usable_parent()?;
        let channel = self.parent.channel();
        let child = self.child(0, channel.local().clone(), channel.remote().cloned());
        if let Some(topology) = self.parent.topology.get() {
            child.topology.get_or_init(|| topology.clone());
        }
        Ok(child)
    }

    /// On an intracommunicator, members may pass different groups if those are disjoint.
    pub fn create(self, group: &Group) -> Result<Option<Rc<Comm>>> {
        if self.parent.is_inter() {
            return self.create_inter(group);
        }
        self.require_usable_parent()?;
        require_subset(group, self.parent)?;
        Ok(group.rank().map(|_| self.intra_child(group.members().clone())))
    }

    fn create_inter(self, group: &Group) -> Result<Option<Rc<Comm>>> {
        let (local, remote) = (self.parent.group(), self.parent.remote_group()?);
        let ranks = (0..group.size() as u32).filter_map(|rank| group.translate(Rank(rank), &local));
        let theirs = self.swap_with_remote(&wire::from_ints(ranks.map(|rank| rank.0 as i32)))?;
        require_subset(group, self.parent)?;
        let theirs = remote.include(&wire::ints(&theirs).collect::<Vec<_>>())?;
        let takes_part = group.rank().is_some() && !theirs.is_empty();
        Ok(takes_part.then(|| self.child(0, group.members().clone(), Some(theirs.members().clone()))))
    }

    /// Joins the two groups of an intercommunicator. The side that says `high` comes second.
    pub fn merge(self, high: bool) -> Result<Rc<Comm>> {
        let (local, remote) = (self.parent.channel().local(), self.parent.remote()?);
        let remote_high = self.swap_with_remote(&[high.into()])? == [1];
        let (first, second) =
            if (high, first_id(local)) < (remote_high, first_id(remote)) { (local, remote) } else { (remote, local) };
        Ok(self.child(0, Rc::new(Members::new(first.iter().chain(second.iter()))), None))
    }

    /// Gives every process what rank 0 of the other side passes.
    pub(super) fn swap_with_remote(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mine = if self.parent.rank() == Rank(0) { bytes } else { &[] };
        Ok(self.parent.team().allgatherv_bytes(mine)?.swap_remove(0))
    }

    /// A creation that sends nothing fails on what is known here. The child's first use reports the rest.
    pub(super) fn require_usable_parent(&self) -> Result<()> {
        self.parent.channel().check_members()
    }

    /// One of several children with disjoint groups, which their first members tell apart.
    pub(super) fn intra_child(&self, members: Rc<Members>) -> Rc<Comm> {
        self.child(first_id(&members), members, None)
    }

    pub(super) fn child(&self, colour: u64, local: Rc<Members>, remote: Option<Rc<Members>>) -> Rc<Comm> {
        Comm::assemble(context::child(self.parent.context(), self.number, colour), local, remote, self.parent.session())
    }
}

pub(super) fn first_id(members: &Members) -> u64 {
    pml::process_id(members.peer(Rank(0))).to_bits()
}

pub(super) fn require_subset(group: &Group, parent: &Comm) -> Result<()> {
    let local = parent.channel().local();
    if same_order(group.members(), local) {
        return Ok(());
    }
    ensure!(
        group.size() <= local.len(),
        Group,
        "a group of {} exceeds a communicator of {}",
        group.size(),
        local.len()
    );
    match group.members().iter().position(|peer| local.rank_of(peer).is_none()) {
        Some(rank) => Err(error!(Group, "rank {rank} of the group is not in the communicator")),
        None => Ok(()),
    }
}
