//! `MPI_Comm_split`, and the exchange that all splits share: each member says a row of integers, the first of which
//! is its key, and then picks its companions from everyone's rows.

use super::creation::first_id;
use super::{Comm, Creation};
use crate::error::Result;
use crate::pml::{Members, Peer};
use smallvec::SmallVec;
use std::rc::Rc;

/// Stands in a row for no colour or no place, which are never negative.
pub(super) const NONE: i32 = -1;

/// The rows of all members, of both groups if the parent has two.
pub(super) struct Census<'a, const N: usize> {
    creation: Creation<'a>,
    local: Vec<u8>,
    remote: Vec<u8>,
}

impl<'a> Creation<'a> {
    /// A process without a colour gets no communicator.
    pub fn split(self, colour: Option<u32>, key: i32) -> Result<Option<Rc<Comm>>> {
        // `MPI_UNDEFINED` in every ABI. Any other negative number can be a colour under MPICH's.
        const NO_COLOUR: i32 = -32766;
        let census = self.census([key, colour.map_or(NO_COLOUR, |colour| colour as i32)])?;
        Ok(colour.and_then(|colour| census.child(|_, [_, theirs]| theirs == colour as i32)))
    }

    pub(super) fn census<const N: usize>(self, row: [i32; N]) -> Result<Census<'a, N>> {
        let gathered = self.parent.team().allgather_bytes(row.map(i32::to_le_bytes).as_flattened())?;
        // Each side of an intercommunicator has gathered the other side's rows, and hands them back.
        let (local, remote) =
            if self.parent.is_inter() { (self.swap_with_remote(&gathered)?, gathered) } else { (gathered, Vec::new()) };
        Ok(Census { creation: self, local, remote })
    }
}

impl<const N: usize> Census<'_, N> {
    pub fn everyone(&self) -> impl Iterator<Item = (Peer, [i32; N])> {
        let channel = self.creation.parent.channel();
        rows(channel.local(), &self.local).chain(rows(channel.peers(), &self.remote))
    }

    /// The communicator of the chosen members, who include this one and all choose alike. There is none if that
    /// leaves an intercommunicator without a remote group.
    pub fn child(&self, is_chosen: impl Fn(Peer, [i32; N]) -> bool) -> Option<Rc<Comm>> {
        let channel = self.creation.parent.channel();
        let local = chosen(channel.local(), &self.local, &is_chosen);
        let Some(remote) = channel.remote() else { return Some(self.creation.intra_child(local)) };
        let remote = Some(chosen(remote, &self.remote, &is_chosen)).filter(|remote| !remote.is_empty())?;
        Some(self.creation.child(first_id(&local).min(first_id(&remote)), local, Some(remote)))
    }
}

fn rows<const N: usize>(members: &Members, bytes: &[u8]) -> impl Iterator<Item = (Peer, [i32; N])> {
    members.iter().zip(bytes.as_chunks().0.as_chunks::<N>().0.iter().map(|row| row.map(i32::from_le_bytes)))
}

/// In the order of their keys, and then of their ranks.
fn chosen<const N: usize>(
    members: &Rc<Members>, bytes: &[u8], is_chosen: impl Fn(Peer, [i32; N]) -> bool,
) -> Rc<Members> {
    let mut chosen: SmallVec<[(i32, Peer); 16]> =
        rows(members, bytes).filter(|&(peer, row)| is_chosen(peer, row)).map(|(peer, row)| (row[0], peer)).collect();
    if chosen.len() == members.len() && chosen.is_sorted_by_key(|&(key, _)| key) {
        return members.clone();
    }
    chosen.sort_by_key(|&(key, _)| key);
    Rc::new(Members::new(chosen.iter().map(|&(_, peer)| peer)))
}
