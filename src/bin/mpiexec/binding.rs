//! Which processors each rank of a host gets, within the agent's own cpuset.

use crate::ranges;
use serde::{Deserialize, Serialize};
use tutti::os::cpu::{self, CpuSet, Level};

/// A kind of hardware, as the command line names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    Thread,
    Core,
    Cache { level: u8 },
    Numa,
    Package,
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

/// Some of a host's CPUs, as a user names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pick {
    /// By the kernel's number.
    Cpu {
        number: u32,
    },
    /// By its position among the usable cores or threads of a package, or of the host.
    Cell {
        package: Option<u32>,
        index: u32,
    },
    All {
        package: Option<u32>,
    },
}

/// The CPUs of one rank.
pub type Pin = Vec<Pick>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// An equal share of the cores, if every rank can have one.
    #[default]
    Share,
    Nothing,
    Units {
        unit: Unit,
        count: u32,
    },
    /// CPUs in the kernel's order.
    Consecutive {
        count: u32,
    },
    /// For the host's ranks in turn.
    Listed {
        pins: Vec<Pin>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub target: Target,
    /// Consecutive ranks go to different units of this kind.
    pub spread: Option<Unit>,
    /// So many consecutive ranks go to each unit of this kind.
    pub per_unit: Option<(Unit, u32)>,
    /// The places that are chosen go to the ranks by turns over the units of this kind.
    pub order: Option<Unit>,
    /// The only CPUs to use, and those to leave out.
    pub within: Option<Pin>,
    pub without: Vec<u32>,
    pub counts_threads: bool,
    pub report: bool,
}

type Sets = Vec<Vec<usize>>;
/// Says which processors share a unit.
type Split<'a> = &'a dyn Fn(Unit, &[usize]) -> Sets;

/// In the order of the hardware.
fn units(unit: Unit, cpus: &[usize], split: Split) -> Sets {
    match unit {
        Unit::Package | Unit::Numa => split(unit, cpus),
        Unit::Thread => units(Unit::Core, cpus, split).concat().into_iter().map(|cpu| vec![cpu]).collect(),
        // The kernel may number the packages' cores alternately.
        _ => split(Unit::Package, cpus).iter().flat_map(|package| split(unit, package)).collect(),
    }
}

impl Binding {
    /// What counts and lists of cores refer to.
    pub fn cell(&self) -> Unit {
        if self.counts_threads { Unit::Thread } else { Unit::Core }
    }

    /// A cpuset for each rank, or None to leave them unbound.
    pub fn assign(
        &self, ranks: usize, allowed: &[usize], split: impl Fn(Unit, &[usize]) -> Sets,
    ) -> Result<Option<Vec<CpuSet>>, String> {
        if allowed.is_empty() {
            return Ok(None);
        }
        let mut cpus = match &self.within {
            Some(pin) => self.resolve(std::slice::from_ref(pin), allowed, &split)?.concat(),
            None => allowed.to_vec(),
        };
        cpus.retain(|&cpu| !self.without.contains(&(cpu as u32)));
        cpus.sort_unstable();
        cpus.dedup();
        if cpus.is_empty() {
            return Err("every CPU is excluded".to_owned());
        }
        let sets = match &self.target {
            Target::Listed { pins } => Some(self.resolve(&pins[..ranks.min(pins.len())], &cpus, &split)?),
            Target::Nothing => None,
            _ => self.map(ranks, &cpus, &split),
        };
        let sets = sets.or_else(|| (cpus.len() < allowed.len()).then(|| vec![cpus]));
        Ok(sets.map(|sets| sets.iter().cycle().take(ranks).map(|set| set.iter().copied().collect()).collect()))
    }

    fn map(&self, ranks: usize, cpus: &[usize], split: Split) -> Option<Sets> {
        let first = |count, sets: Sets| sets.into_iter().cycle().take(count).collect::<Sets>();
        let sets = match (self.per_unit, self.spread) {
            (Some((unit, each)), _) => {
                let each = ranks.min(each as usize);
                let fill = |domain: Vec<usize>| first(each, self.divide(each, &domain, split).unwrap_or(vec![domain]));
                units(unit, cpus, split).into_iter().flat_map(fill).collect()
            }
            (None, Some(unit)) => interleave(self.divide(ranks, cpus, split)?, &units(unit, cpus, split)),
            (None, None) => self.divide(ranks, cpus, split)?,
        };
        let sets = first(ranks, sets);
        Some(match self.order {
            Some(unit) => interleave(sets, &units(unit, cpus, split)),
            None => sets,
        })
    }

    fn divide(&self, ranks: usize, cpus: &[usize], split: Split) -> Option<Sets> {
        Some(match self.target {
            Target::Nothing | Target::Listed { .. } => return None,
            Target::Share if ranks == 1 || ranks > cpus.len() => return None,
            // Whatever the topology, which takes time to read.
            Target::Share if cpus.len() == 2 => split(Unit::Thread, cpus),
            Target::Share => equal_shares(units(Unit::Core, cpus, split), ranks),
            Target::Units { unit, count } => {
                units(unit, cpus, split).chunks(count as usize).map(<[_]>::concat).collect()
            }
            Target::Consecutive { count } => cpus.chunks(count as usize).map(Vec::from).collect(),
        })
    }

    fn resolve(&self, pins: &[Pin], cpus: &[usize], split: Split) -> Result<Sets, String> {
        let cells = |cpus: &[usize]| units(self.cell(), cpus, split);
        let packages: Vec<Sets> = split(Unit::Package, cpus).iter().map(|package| cells(package)).collect();
        let all = packages.concat();
        let missing = |what: String| {
            format!(
                "cannot bind to {what}: the job may use only CPUs {}",
                ranges::show(cpus.iter().map(|&cpu| cpu as u32))
            )
        };
        let cells_of = |package: Option<u32>| match package {
            Some(package) => packages.get(package as usize).ok_or_else(|| missing(format!("socket {package}"))),
            None => Ok(&all),
        };
        let pick = |pick: &Pick| match *pick {
            Pick::Cpu { number } if cpus.contains(&(number as usize)) => Ok(vec![number as usize]),
            Pick::Cpu { number } => Err(missing(format!("CPU {number}"))),
            Pick::All { package } => Ok(cells_of(package)?.concat()),
            Pick::Cell { package, index } => cells_of(package)?.get(index as usize).cloned().ok_or_else(|| {
                missing(format!("{} {index}", if self.counts_threads { "hardware thread" } else { "core" }))
            }),
        };
        pins.iter().map(|pin| Ok(pin.iter().map(pick).collect::<Result<Sets, _>>()?.concat())).collect()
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
pub mod tests {
    use super::*;

    /// Two packages of two cores of two threads, numbered alternately: core `c` is threads `c` and `c + 4`.
    pub fn on_model(binding: &Binding, ranks: usize, cpus: &[usize]) -> Result<Option<Sets>, String> {
        let split = |unit, cpus: &[usize]| {
            let modulus = match unit {
                Unit::Thread => 8,
                Unit::Core => 4,
                _ => 2,
            };
            let group = |index| cpus.iter().copied().filter(|cpu| cpu % modulus == index).collect::<Vec<_>>();
            (0..modulus).map(group).filter(|group| !group.is_empty()).collect()
        };
        Ok(binding.assign(ranks, cpus, split)?.map(|sets| sets.iter().map(|set| set.iter().collect()).collect()))
    }

    fn assign(target: Target, spread: Option<Unit>, ranks: usize, cpus: &[usize]) -> Option<Sets> {
        on_model(&Binding { target, spread, ..Binding::default() }, ranks, cpus).unwrap()
    }

    pub const ALL: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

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
