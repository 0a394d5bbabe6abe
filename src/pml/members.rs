//! The map from a group's ranks to processes.

use super::ids::{Context, Peer, Rank};
use rustc_hash::FxHashMap;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

/// An ordered set of processes. An arithmetic sequence takes constant space.
#[derive(Debug)]
pub struct Members {
    len: u32,
    first: u32,
    stride: i32,
    listed: Option<Box<Listed>>,
    fingerprint: OnceLock<Context>,
}

#[derive(Debug)]
struct Listed {
    peers: Vec<Peer>,
    ranks: OnceLock<FxHashMap<Peer, Rank>>,
}

impl Members {
    /// The processes must be distinct.
    pub fn new(peers: impl IntoIterator<Item = Peer>) -> Self {
        let mut members = Self::range(0);
        let mut peers = peers.into_iter();
        while let Some(peer) = peers.next() {
            match members.len {
                0 => members.first = peer.0,
                1 => members.stride = peer.0.wrapping_sub(members.first) as i32,
                len if members.peer(Rank(len)) == peer => {}
                _ => {
                    let peers: Vec<Peer> = members.iter().chain([peer]).chain(peers).collect();
                    members.len = peers.len() as u32;
                    members.listed = Some(Box::new(Listed { peers, ranks: OnceLock::new() }));
                    break;
                }
            }
            members.len += 1;
        }
        members
    }

    /// The first `len` processes, in order.
    pub fn range(len: u32) -> Self {
        Self { len, first: 0, stride: 1, listed: None, fingerprint: OnceLock::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// `rank` must be below `len()`.
    #[inline]
    pub fn peer(&self, rank: Rank) -> Peer {
        match &self.listed {
            None => Peer(self.first.wrapping_add(rank.0.wrapping_mul(self.stride as u32))),
            Some(listed) => listed.peers[rank.index()],
        }
    }

    pub fn rank_of(&self, peer: Peer) -> Option<Rank> {
        if let Some(listed) = &self.listed {
            let ranks = listed.ranks.get_or_init(|| listed.peers.iter().copied().zip((0..).map(Rank)).collect());
            return ranks.get(&peer).copied();
        }
        let distance = peer.0.wrapping_sub(self.first) as i32;
        let steps = match self.stride {
            1 => distance,
            stride if distance % stride == 0 => distance / stride,
            _ => return None,
        };
        ((steps as u32) < self.len).then_some(Rank(steps as u32))
    }

    /// A hash that all processes find alike, if `name` gives each peer a name that they share. It is computed once.
    #[inline]
    pub(super) fn fingerprint(&self, name: fn(Peer) -> u64) -> Context {
        struct Named<'a>(&'a Members, fn(Peer) -> u64);
        impl Hash for Named<'_> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.0.iter().for_each(|peer| state.write_u64(self.1(peer)));
            }
        }
        *self.fingerprint.get_or_init(|| Context(0).derive(Named(self, name)))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Peer> + DoubleEndedIterator + Clone + '_ {
        (0..self.len).map(|rank| self.peer(Rank(rank)))
    }
}

impl PartialEq for Members {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.iter().eq(other.iter())
    }
}

impl Eq for Members {}

impl Hash for Members {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // The ends tell most sets apart, in constant time.
        (self.len, self.iter().next(), self.iter().next_back()).hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_list_maps_both_ways() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut list: Vec<Peer> = (0..7).map(Peer).collect();
            random.shuffle(&mut list);
            list.truncate(random.usize(..6));
            let members = Members::new(list.iter().copied());
            assert_eq!(members.iter().collect::<Vec<_>>(), list);
            for peer in (0..9).map(Peer) {
                assert_eq!(members.rank_of(peer).map(Rank::index), list.iter().position(|&other| other == peer));
            }
        }
    }

    #[test]
    fn a_falling_sequence_is_not_listed() {
        assert!(Members::new((0..1000).rev().step_by(3).map(Peer)).listed.is_none());
    }
}
