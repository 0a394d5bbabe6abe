//! How the ranks of a team are spread over hosts.

use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::rc::Rc;

/// The ranks of each host. Hosts are numbered by their lowest rank, so that all ranks number them alike.
pub struct Placement {
    host_of: Vec<u32>,
    ranks_on: Vec<Vec<usize>>,
}

impl Placement {
    /// `labels` has one label for each rank, equal for ranks that share a host.
    pub fn new(labels: impl Iterator<Item = impl Hash + Eq>) -> Self {
        let mut numbers = FxHashMap::default();
        let mut placement = Self { host_of: Vec::new(), ranks_on: Vec::new() };
        for (rank, label) in labels.enumerate() {
            let host = *numbers.entry(label).or_insert_with(|| {
                placement.ranks_on.push(Vec::new());
                placement.ranks_on.len() - 1
            });
            placement.host_of.push(host as u32);
            placement.ranks_on[host].push(rank);
        }
        placement
    }

    pub fn is_clustered(&self) -> bool {
        (2..self.host_of.len()).contains(&self.ranks_on.len())
    }

    pub fn host_of(&self, rank: usize) -> usize {
        self.host_of[rank] as usize
    }

    /// The ranks that share a host with `rank`, ascending. The first is their leader.
    pub fn around(&self, rank: usize) -> &[usize] {
        &self.ranks_on[self.host_of(rank)]
    }

    pub fn index_on_host(&self, rank: usize) -> usize {
        self.around(rank).partition_point(|&other| other < rank)
    }

    pub fn by_host(&self) -> impl Iterator<Item = &[usize]> {
        self.ranks_on.iter().map(Vec::as_slice)
    }

    pub fn leaders(&self) -> Vec<usize> {
        self.by_host().map(|ranks| ranks[0]).collect()
    }
}

/// The two levels of a network, as one rank sees them.
pub struct Hosts<N> {
    pub placement: Rc<Placement>,
    /// The ranks of this host.
    pub local: N,
    /// The leader of every host, if this rank is one.
    pub leaders: Option<N>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbering_does_not_depend_on_the_labels() {
        for labels in [[7, 2, 7, 0, 2], [0, 1, 0, 2, 1]] {
            let placement = Placement::new(labels.into_iter());
            assert_eq!(placement.by_host().collect::<Vec<_>>(), [&[0, 2][..], &[1, 4], &[3]]);
            assert_eq!((placement.host_of(4), placement.index_on_host(4)), (1, 1));
        }
    }
}
