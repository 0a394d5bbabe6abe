//! How the ranks of a team are grouped: by host, or within one by socket, NUMA node and shared cache.

use super::patterns::Cube;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// A team of at most so many ranks takes no notice of the machine.
pub const MOST_FLAT_RANKS: usize = crate::os::cpu::MOST_UNPLACED_RANKS;

/// Ranks divided into domains. Domains are numbered by their lowest rank, so that all ranks number them alike.
#[derive(Clone)]
pub struct Level {
    domain_of: Vec<u32>,
    ranks_in: Vec<Vec<usize>>,
}

impl Level {
    /// `labels` has one label for each rank, equal for ranks that share a domain.
    pub fn new(labels: impl Iterator<Item = impl Hash + Eq>) -> Self {
        let mut numbers = FxHashMap::default();
        let mut level = Self { domain_of: Vec::new(), ranks_in: Vec::new() };
        for (rank, label) in labels.enumerate() {
            let domain = *numbers.entry(label).or_insert_with(|| {
                level.ranks_in.push(Vec::new());
                level.ranks_in.len() - 1
            });
            level.domain_of.push(domain as u32);
            level.ranks_in[domain].push(rank);
        }
        level
    }

    pub fn count(&self) -> usize {
        self.ranks_in.len()
    }

    pub fn domain_of(&self, rank: usize) -> usize {
        self.domain_of[rank] as usize
    }

    /// Ascending. The first is their leader.
    pub fn ranks_in(&self, domain: usize) -> &[usize] {
        &self.ranks_in[domain]
    }

    /// The ranks that share a domain with `rank`.
    pub fn around(&self, rank: usize) -> &[usize] {
        self.ranks_in(self.domain_of(rank))
    }

    pub fn index_in_domain(&self, rank: usize) -> usize {
        self.around(rank).partition_point(|&other| other < rank)
    }

    pub fn domains(&self) -> impl Iterator<Item = &[usize]> {
        self.ranks_in.iter().map(Vec::as_slice)
    }

    pub fn leaders(&self) -> Vec<usize> {
        self.domains().map(|ranks| ranks[0]).collect()
    }

    /// The leaders of this level's domains among `ranks`.
    pub fn leaders_among(&self, ranks: &[usize]) -> Vec<usize> {
        ranks.iter().copied().filter(|&rank| self.around(rank)[0] == rank).collect()
    }
}

/// Levels that lie each within the one before, between the whole team and its single ranks.
///
/// A reduction that follows it combines the ranks of each innermost domain by a [`Cube`], then those results within each
/// domain of the next level, and so on outwards.
#[derive(Clone, Default)]
pub struct Hierarchy {
    levels: Vec<Level>,
}

impl Hierarchy {
    /// `levels` gives the label of each rank, outermost first. A level that divides nothing, or everything, is left out.
    pub fn new<L: Hash + Eq>(ranks: usize, levels: impl IntoIterator<Item = impl Fn(usize) -> L>) -> Self {
        let mut kept: Vec<Level> = Vec::new();
        for label in levels {
            let outer = kept.last();
            let level = Level::new((0..ranks).map(|rank| (outer.map(|outer| outer.domain_of(rank)), label(rank))));
            if (outer.map_or(1, Level::count) + 1..ranks).contains(&level.count()) {
                kept.push(level);
            }
        }
        Self { levels: kept }
    }

    /// For ranks of one host, from the instance of each level that each is confined to.
    pub fn of_machine<const N: usize>(places: &[[Option<u32>; N]]) -> Self {
        let is_known = |&level: &usize| places.len() > MOST_FLAT_RANKS && places.iter().all(|it| it[level].is_some());
        Self::new(places.len(), (0..N).filter(is_known).map(|level| move |rank: usize| places[rank][level]))
    }

    pub fn outermost(&self) -> Option<&Level> {
        self.levels.first()
    }

    /// That of some of the ranks.
    pub fn among(&self, ranks: &[usize]) -> Self {
        Self::new(ranks.len(), self.levels.iter().map(|level| |index: usize| level.domain_of(ranks[index])))
    }

    /// All levels from the single ranks out to the whole team, with more between them where a domain has many parts.
    ///
    /// An added level groups the parts at `corners` neighbouring corners of their cube, and so changes no result.
    pub fn widened(&self, ranks: usize, corners: usize) -> Vec<Level> {
        let mut levels = vec![Level::new(0..ranks)];
        for outer in self.levels.iter().rev().cloned().chain([Level::new((0..ranks).map(|_| ()))]) {
            loop {
                let inner = &levels[levels.len() - 1];
                let parts: Vec<_> = outer.domains().map(|ranks| inner.leaders_among(ranks)).collect();
                if parts.iter().all(|parts| parts.len() < 2 * corners) {
                    break;
                }
                let group = |rank| {
                    let parts = &parts[outer.domain_of(rank)];
                    let part = parts.partition_point(|&leader| leader < inner.around(rank)[0]);
                    (outer.domain_of(rank), Cube::new(parts.len(), 0).corner_of(part) / corners)
                };
                levels.push(Level::new((0..ranks).map(group)));
            }
            levels.push(outer);
        }
        levels
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbering_does_not_depend_on_the_labels() {
        for labels in [[7, 2, 7, 0, 2], [0, 1, 0, 2, 1]] {
            let level = Level::new(labels.into_iter());
            assert_eq!(level.domains().collect::<Vec<_>>(), [&[0, 2][..], &[1, 4], &[3]]);
            assert_eq!((level.domain_of(4), level.index_in_domain(4)), (1, 1));
        }
    }

    #[test]
    fn only_levels_that_every_rank_is_confined_to_and_that_divide_count() {
        let counts = |hierarchy: Hierarchy| hierarchy.levels.iter().map(Level::count).collect::<Vec<_>>();
        let mut places: Vec<_> = (0..32).map(|rank| [0, rank / 16, rank / 32, rank / 4].map(Some)).collect();
        assert_eq!(counts(Hierarchy::of_machine(&places)), [2, 8]);
        assert_eq!(counts(Hierarchy::of_machine(&places[..MOST_FLAT_RANKS])), [0usize; 0]);
        places[9][3] = None;
        assert_eq!(counts(Hierarchy::of_machine(&places)), [2]);
    }

    #[test]
    fn no_widened_domain_has_many_parts() {
        for ranks in 2..600 {
            for pair in Hierarchy::default().widened(ranks, 8).windows(2) {
                assert!(pair[1].domains().all(|ranks| (2..=16).contains(&pair[0].leaders_among(ranks).len())));
            }
        }
    }
}
