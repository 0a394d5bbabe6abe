//! Ordered sets of processes, and the set operations on them. Each operation is one pass over its operands.

use super::SessionId;
use crate::error::Result;
use crate::pml::{self, Members, Peer, Rank};
use crate::{ensure, error};
use std::rc::Rc;

#[derive(Clone)]
pub struct Group {
    members: Rc<Members>,
    session: Option<SessionId>,
}

/// How alike two groups or communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Identical,
    Congruent,
    Similar,
    Unequal,
}

/// The ranks `first`, `first + stride`, ... that do not pass `last`.
pub type RankRange = [i32; 3];

impl Group {
    pub fn new(members: Rc<Members>, session: Option<SessionId>) -> Self {
        Self { members, session }
    }

    pub fn empty() -> Self {
        Self::new(Rc::new(Members::range(0)), None)
    }

    #[inline]
    pub fn members(&self) -> &Rc<Members> {
        &self.members
    }

    /// The session that the group derives from, or none in the world model.
    pub fn session(&self) -> Option<SessionId> {
        self.session
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.size() == 0
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<Rank> {
        if self.is_empty() { None } else { self.members.rank_of(pml::me()) }
    }

    /// Checks a rank that the user gave.
    pub fn checked_rank(&self, rank: i32) -> Result<Rank> {
        checked_rank(rank, self.size())
    }

    /// The rank in `other` of the process that has `rank` here.
    pub fn translate(&self, rank: Rank, other: &Group) -> Option<Rank> {
        other.members.rank_of(self.members.peer(rank))
    }

    pub fn compare(&self, other: &Group) -> Likeness {
        if same_order(&self.members, &other.members) {
            Likeness::Identical
        } else if self.size() == other.size() && self.members.iter().all(|peer| other.contains(peer)) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    pub fn union(&self, other: &Group) -> Group {
        let added = other.members.iter().filter(|&peer| !self.contains(peer));
        Group::new(Rc::new(Members::new(self.members.iter().chain(added))), self.session.or(other.session))
    }

    pub fn intersection(&self, other: &Group) -> Group {
        self.with(self.members.iter().filter(|&peer| other.contains(peer)))
    }

    pub fn difference(&self, other: &Group) -> Group {
        self.with(self.members.iter().filter(|&peer| !other.contains(peer)))
    }

    pub fn include(&self, ranks: &[i32]) -> Result<Group> {
        self.mark(ranks.iter().copied())?;
        Ok(self.with(ranks.iter().map(|&rank| self.members.peer(Rank(rank as u32)))))
    }

    pub fn exclude(&self, ranks: &[i32]) -> Result<Group> {
        let named = self.mark(ranks.iter().copied())?;
        Ok(self.with(self.members.iter().zip(named).filter(|&(_, named)| !named).map(|(peer, _)| peer)))
    }

    pub fn include_ranges(&self, ranges: &[RankRange]) -> Result<Group> {
        self.include(&self.expand(ranges)?)
    }

    pub fn exclude_ranges(&self, ranges: &[RankRange]) -> Result<Group> {
        self.exclude(&self.expand(ranges)?)
    }

    fn contains(&self, peer: Peer) -> bool {
        self.members.rank_of(peer).is_some()
    }

    fn with(&self, peers: impl Iterator<Item = Peer>) -> Group {
        Group::new(Rc::new(Members::new(peers)), self.session)
    }

    /// Says for each rank whether it is among `ranks`, which must be valid and distinct.
    fn mark(&self, ranks: impl Iterator<Item = i32>) -> Result<Vec<bool>> {
        let mut named = vec![false; self.size()];
        for rank in ranks {
            let seen = std::mem::replace(&mut named[self.checked_rank(rank)?.index()], true);
            ensure!(!seen, Rank, "rank {rank} is named twice");
        }
        Ok(named)
    }

    fn expand(&self, ranges: &[RankRange]) -> Result<Vec<i32>> {
        let mut ranks = Vec::new();
        for range in ranges {
            let [first, last, stride] = range.map(i64::from);
            ensure!(stride != 0, Arg, "the range {range:?} has a stride of 0");
            ensure!((last - first) * stride.signum() >= 0, Arg, "the range {range:?} never reaches its last rank");
            let steps = (last - first) / stride;
            self.checked_rank(first as i32)?;
            self.checked_rank((first + steps * stride) as i32)?;
            ranks.extend((0..=steps).map(|step| (first + step * stride) as i32));
            // Some rank is named twice by now, which the caller reports.
            if ranks.len() > self.size() {
                break;
            }
        }
        Ok(ranks)
    }
}

#[inline]
pub(super) fn checked_rank(rank: i32, size: usize) -> Result<Rank> {
    if (rank as usize) < size { Ok(Rank(rank as u32)) } else { Err(no_such_rank(rank, size)) }
}

#[cold]
fn no_such_rank(rank: i32, size: usize) -> crate::error::Error {
    error!(Rank, "rank {rank} is not among the {size} ranks of the group")
}

pub(super) fn same_order(one: &Rc<Members>, other: &Rc<Members>) -> bool {
    Rc::ptr_eq(one, other) || one == other
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Class;

    fn group(peers: &[u32]) -> Group {
        Group::new(Rc::new(Members::new(peers.iter().copied().map(Peer))), None)
    }

    fn peers(group: &Group) -> Vec<u32> {
        group.members().iter().map(|peer| peer.0).collect()
    }

    fn random_peers(random: &mut fastrand::Rng) -> Vec<u32> {
        let mut all: Vec<u32> = (random.u32(..4)..24).step_by(random.usize(1..4)).collect();
        match random.u8(..3) {
            0 => random.shuffle(&mut all),
            1 => all.reverse(),
            _ => {}
        }
        all.truncate(random.usize(..=all.len()));
        all
    }

    #[test]
    fn set_operations_match_a_list_model() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (a, b) = (random_peers(&mut random), random_peers(&mut random));
            let (both, only_a): (Vec<u32>, Vec<u32>) = a.iter().partition(|peer| b.contains(peer));
            let either: Vec<u32> = a.iter().chain(b.iter().filter(|peer| !a.contains(peer))).copied().collect();
            assert_eq!(peers(&group(&a).union(&group(&b))), either);
            assert_eq!(peers(&group(&a).intersection(&group(&b))), both);
            assert_eq!(peers(&group(&a).difference(&group(&b))), only_a);
            let likeness = match (a == b, a.len() == b.len() && only_a.is_empty()) {
                (true, _) => Likeness::Identical,
                (_, true) => Likeness::Similar,
                _ => Likeness::Unequal,
            };
            assert_eq!(group(&a).compare(&group(&b)), likeness);
        }
    }

    #[test]
    fn ranges_run_both_ways_and_may_overshoot() {
        let all = group(&[10, 11, 12, 13, 14, 15]);
        assert_eq!(peers(&all.include_ranges(&[[5, 0, -2], [0, 6, 4]]).unwrap()), [15, 13, 11, 10, 14]);
        assert_eq!(peers(&all.exclude_ranges(&[[1, 4, 3], [2, 2, i32::MIN]]).unwrap()), [10, 13, 15]);
    }

    #[test]
    fn bad_ranks_and_ranges_are_refused() {
        let all = group(&[0, 1, 2]);
        let class = |result: Result<Group>| result.err().map(|error| error.class());
        assert_eq!(class(all.include(&[0, 0])), Some(Class::Rank));
        assert_eq!(class(all.exclude(&[-1])), Some(Class::Rank));
        assert_eq!(class(all.include_ranges(&[[0, i32::MAX, 1]])), Some(Class::Rank));
        assert_eq!(class(all.include_ranges(&[[0, 2, 1], [1, 1, 1]])), Some(Class::Rank));
        assert_eq!(class(all.include_ranges(&[[0, 2, 0]])), Some(Class::Arg));
        assert_eq!(class(all.exclude_ranges(&[[2, 0, 1]])), Some(Class::Arg));
    }
}
