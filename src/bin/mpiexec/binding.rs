//! Which processors each rank of a host gets, within the agent's own cpuset.

use tutti::os::cpu::{self, CpuSet, Level};
use tutti::{wire_enum, wire_struct};

wire_enum! {
    /// A kind of hardware, as the command line names it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Unit {
        Thread,
        Core,
        Cache { level: u8 },
        Numa,
        Package,
    }
}

impl Unit {
    pub const NAMES: [(&str, Unit); 8] = [
        ("core", Unit::Core),
        ("hwthread", Unit::Thread),
        ("socket", Unit::Package),
        ("package", Unit::Package),
        ("numa", Unit::Numa),
        ("l1cache", Unit::Cache { level: 1 }),
        ("l2cache", Unit::Cache { level: 2 }),
        ("l3cache", Unit::Cache { level: 3 }),
    ];

    /// Splits `cpus` by this host's hardware.
    pub fn groups(self, cpus: &[usize]) -> Vec<Vec<usize>> {
        let level = match self {
            Self::Thread => Level::Thread,
            Self::Core => Level::Core,
            Self::Cache { level } => Level::Cache(level),
            Self::Numa => Level::Numa,
            Self::Package => Level::Package,
        };
        cpu::groups(cpus, level)
    }
}

wire_enum! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub enum Target {
        /// An equal share of the cores, if every rank can have one.
        #[default]
        Share,
        Nothing,
        Units { unit: Unit, count: u32 },
    }
}

wire_struct! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Binding {
        pub target: Target,
        /// Consecutive ranks go to different units of this kind.
        pub spread: Option<Unit>,
        pub report: bool,
    }
}

impl Binding {
    /// A cpuset for each rank, or None to leave them unbound. `split` says which processors share a unit.
    pub fn assign(
        self, ranks: usize, cpus: &[usize], split: impl Fn(Unit, &[usize]) -> Vec<Vec<usize>>,
    ) -> Option<Vec<CpuSet>> {
        let units = |unit| match unit {
            Unit::Package | Unit::Numa => split(unit, cpus),
            // The kernel may number the packages' cores alternately.
            _ => split(Unit::Package, cpus).iter().flat_map(|package| split(unit, package)).collect(),
        };
        let mut sets = match self.target {
            _ if cpus.is_empty() => return None,
            Target::Nothing => return None,
            Target::Share if ranks == 1 || ranks > cpus.len() => return None,
            // Whatever the topology, which takes time to read.
            Target::Share if cpus.len() == 2 => split(Unit::Thread, cpus),
            Target::Share => equal_shares(units(Unit::Core), ranks),
            Target::Units { unit: Unit::Thread, count } => {
                units(Unit::Core).concat().chunks(count as usize).map(Vec::from).collect()
            }
            Target::Units { unit, count } => units(unit).chunks(count as usize).map(<[_]>::concat).collect(),
        };
        if let Some(unit) = self.spread {
            sets = interleave(sets, &split(unit, cpus));
        }
        Some(sets.iter().cycle().take(ranks).map(|set| set.iter().copied().collect()).collect())
    }
}

/// Whole cores while there are enough, and hardware threads beyond that.
fn equal_shares(cores: Vec<Vec<usize>>, ranks: usize) -> Vec<Vec<usize>> {
    let units = if ranks <= cores.len() { cores } else { cores.concat().into_iter().map(|cpu| vec![cpu]).collect() };
    let boundary = |rank: usize| rank * units.len() / ranks;
    (0..ranks).map(|rank| units[boundary(rank)..boundary(rank + 1)].concat()).collect()
}

/// Orders `sets` so as to take one from each domain in turn.
fn interleave(sets: Vec<Vec<usize>>, domains: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut taken = vec![0; domains.len()];
    let turn_of = |set: Vec<usize>| {
        let domain = domains.iter().position(|domain| domain.contains(&set[0])).unwrap_or(0);
        taken[domain] += 1;
        (taken[domain], domain, set)
    };
    let mut turns: Vec<_> = sets.into_iter().map(turn_of).collect();
    turns.sort();
    turns.into_iter().map(|(_, _, set)| set).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages of two cores of two threads, numbered alternately: core `c` is threads `c` and `c + 4`.
    fn assign(target: Target, spread: Option<Unit>, ranks: usize, cpus: &[usize]) -> Option<Vec<Vec<usize>>> {
        let split = |unit, cpus: &[usize]| {
            let modulus = match unit {
                Unit::Thread => 8,
                Unit::Core => 4,
                _ => 2,
            };
            let group = |index| cpus.iter().copied().filter(|cpu| cpu % modulus == index).collect::<Vec<_>>();
            (0..modulus).map(group).filter(|group| !group.is_empty()).collect()
        };
        let sets = Binding { target, spread, report: false }.assign(ranks, cpus, split)?;
        Some(sets.iter().map(|set| set.iter().collect()).collect())
    }

    const ALL: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

    #[test]
    fn ranks_share_the_cores_within_the_cpuset() {
        let share = |ranks, cpus: &[usize]| assign(Target::Share, None, ranks, cpus);
        assert_eq!(share(2, &ALL).unwrap(), [[0, 2, 4, 6], [1, 3, 5, 7]]);
        assert_eq!(share(3, &ALL).unwrap(), [vec![0, 4], vec![2, 6], vec![1, 3, 5, 7]]);
        assert_eq!(share(8, &ALL).unwrap(), [[0], [4], [2], [6], [1], [5], [3], [7]]);
        assert_eq!(share(2, &[1, 3, 5]).unwrap(), [vec![1, 5], vec![3]]);
        assert_eq!((share(1, &ALL), share(9, &ALL)), (None, None));
    }

    #[test]
    fn named_units_are_dealt_in_turn() {
        let cores = |count| Target::Units { unit: Unit::Core, count };
        assert_eq!(assign(cores(1), None, 5, &ALL).unwrap(), [[0, 4], [2, 6], [1, 5], [3, 7], [0, 4]]);
        assert_eq!(assign(cores(1), Some(Unit::Package), 3, &ALL).unwrap(), [[0, 4], [1, 5], [2, 6]]);
        assert_eq!(assign(cores(2), None, 1, &ALL).unwrap(), [[0, 2, 4, 6]]);
    }
}
