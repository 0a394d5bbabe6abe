//! The one table that chooses among algorithms, and the `TUTTI_COLL` setting that overrides it.

use crate::error::Result;
use crate::runtime::settings;
use crate::runtime::vendor::{self, Vendor};
use crate::{bail, error};
use Algorithm::*;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Barrier,
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Neighbours,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Binomial,
    Bruck,
    Dissemination,
    Doubling,
    Halving,
    Hierarchical,
    Leaders,
    Linear,
    Pairwise,
    Pipelined,
    Ring,
    ScatterAllgather,
    Slices,
    Slots,
}

impl Algorithm {
    fn name(self) -> &'static str {
        match self {
            Binomial => "binomial",
            Bruck => "bruck",
            Dissemination => "dissemination",
            Doubling => "doubling",
            Halving => "halving",
            Hierarchical => "hierarchical",
            Leaders => "leaders",
            Linear => "linear",
            Pairwise => "pairwise",
            Pipelined => "pipelined",
            Ring => "ring",
            ScatterAllgather => "scatter_allgather",
            Slices => "slices",
            Slots => "slots",
        }
    }

    #[inline(always)]
    fn is_on_slots(self) -> bool {
        matches!(self, Slices | Slots)
    }
}

/// What the choice depends on. It is the same on every rank of a correct program.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub ranks: usize,
    /// Of the vector, or of one block where there is a block for each rank.
    pub bytes: usize,
    /// Whether the call meets the precondition that some of its algorithms have: for a reduction, that operands may
    /// be reordered; for a broadcast, that all know the root's length; otherwise, that the blocks are even.
    pub regular: bool,
    /// The number of hosts, if there are several and some host has several ranks. Otherwise 0.
    pub hosts: usize,
    /// Whether all ranks share memory. Messages must then bracket a reduction as the slots do.
    pub one_host: bool,
    /// Whether a reduction is to follow the sockets, NUMA nodes and caches of that host.
    pub follows_machine: bool,
    /// On the slots: the bytes of a reduction's item, those of a slot, and whether ranks share cores.
    pub item: usize,
    pub slot_bytes: usize,
    pub crowded: bool,
}

impl Shape {
    #[inline(always)]
    fn is_clustered(&self) -> bool {
        self.hosts > 0
    }

    /// Reading all vectors whole costs (p - 1) n. Reading a slice of each, and then the results, costs at most
    /// 2 n (p - 1) / p and a step more, which is worth some kibibytes. Many ranks read whole vectors only up a tree.
    #[inline(always)]
    fn favours_slices(&self) -> bool {
        let (step, flat) = if self.crowded { (16 * KIB, 63) } else { (4 * KIB, 15) };
        match self.ranks {
            ..=2 => false,
            ranks if ranks > flat => self.bytes > 4 * KIB,
            ranks => self.bytes.saturating_mul((ranks - 1) * (ranks - 2)) > ranks * step,
        }
    }
}

type Test = fn(&Shape) -> bool;

/// An algorithm, the calls that it is right for, and those of them that it is the best for.
struct Rule(Algorithm, Test, Test);

const KIB: usize = 1024;
/// A longer block does not travel through the hosts' leaders, in an alltoall and in a gather or scatter.
pub const LONGEST_EXCHANGED: usize = 256;
pub const LONGEST_GATHERED: usize = 2 * KIB;

const ANY: Test = |_| true;
const REGULAR: Test = |s| s.regular;
const CLUSTERED: Test = |s| s.is_clustered();
const REGULAR_CLUSTERED: Test = |s| s.regular && s.is_clustered();
const REDUCES_BY_LEVELS: Test = |s| s.regular && (s.is_clustered() || s.follows_machine);
const REDUCES_WHOLE: Test = |s| (s.regular || !s.follows_machine) && s.item <= s.slot_bytes;
const REDUCES_SLICES: Test = |s| (s.regular || !s.follows_machine) && s.item.saturating_mul(s.ranks) <= s.slot_bytes;

const ROOTED: &[Rule] = &[
    Rule(Slots, ANY, ANY),
    Rule(Leaders, CLUSTERED, |s| s.ranks >= 8 && (!s.regular || s.bytes <= LONGEST_GATHERED)),
    Rule(Binomial, REGULAR, |s| s.ranks > 8 && s.bytes <= 2 * KIB),
    Rule(Linear, ANY, ANY),
];

/// For each [`Kind`], in order: its name, and its rules. The first rule that suits a call is taken, of those for the
/// slots if the team has any, and otherwise of those for messages. No length decides between slots and messages, so
/// ranks that disagree on one still meet.
const TABLE: [(&str, &[Rule]); 11] = [
    ("barrier", &[Rule(Slots, ANY, ANY), Rule(Hierarchical, CLUSTERED, ANY), Rule(Dissemination, ANY, ANY)]),
    (
        "bcast",
        &[
            Rule(Slots, ANY, ANY),
            Rule(Pipelined, REGULAR_CLUSTERED, |s| s.bytes >= 1024 * KIB),
            Rule(Hierarchical, CLUSTERED, ANY),
            Rule(ScatterAllgather, ANY, |s| s.ranks > 4 && s.bytes >= s.ranks * 32 * KIB),
            Rule(Binomial, ANY, ANY),
        ],
    ),
    ("gather", ROOTED),
    ("scatter", ROOTED),
    (
        "allgather",
        &[
            Rule(Slots, ANY, ANY),
            Rule(Hierarchical, CLUSTERED, |s| s.bytes <= 64 * KIB),
            Rule(Bruck, ANY, |s| s.ranks > 3 && s.bytes <= 4 * KIB),
            Rule(Ring, ANY, ANY),
        ],
    ),
    (
        "alltoall",
        &[
            Rule(Slots, ANY, ANY),
            Rule(Leaders, CLUSTERED, |s| {
                s.ranks >= 8 && (!s.regular || s.bytes <= LONGEST_EXCHANGED && s.hosts * s.hosts <= 16 * s.ranks)
            }),
            Rule(Bruck, REGULAR, |s| s.ranks > 12 && s.bytes <= 256),
            Rule(Pairwise, REGULAR, |s| s.bytes >= 256 * KIB),
            Rule(Linear, ANY, ANY),
        ],
    ),
    (
        "reduce",
        &[
            Rule(Slices, REDUCES_SLICES, Shape::favours_slices),
            Rule(Slots, REDUCES_WHOLE, ANY),
            Rule(Pipelined, REGULAR_CLUSTERED, |s| s.bytes >= 1024 * KIB),
            Rule(Hierarchical, REDUCES_BY_LEVELS, ANY),
            Rule(Halving, ANY, |s| s.ranks > 3 && s.bytes >= 64 * KIB),
            Rule(Binomial, ANY, ANY),
        ],
    ),
    (
        "allreduce",
        &[
            Rule(Slices, REDUCES_SLICES, Shape::favours_slices),
            Rule(Slots, REDUCES_WHOLE, ANY),
            Rule(Pipelined, REGULAR_CLUSTERED, |s| s.bytes >= 1024 * KIB),
            Rule(Hierarchical, REDUCES_BY_LEVELS, ANY),
            Rule(Ring, REGULAR, |s| !s.one_host && !s.ranks.is_power_of_two() && s.bytes >= s.ranks * 32 * KIB),
            Rule(Halving, ANY, |s| s.bytes >= if s.ranks < 4 { 512 * KIB } else { 8 * KIB }),
            Rule(Doubling, ANY, ANY),
        ],
    ),
    (
        "reduce_scatter",
        &[
            Rule(Slots, REDUCES_SLICES, ANY),
            Rule(Hierarchical, REDUCES_BY_LEVELS, |s| s.follows_machine || s.ranks >= 8 && s.bytes <= 64 * KIB),
            Rule(Pairwise, REGULAR, |s| s.ranks <= 2 || !s.one_host && (s.ranks == 3 || s.bytes >= s.ranks * 8 * KIB)),
            Rule(Halving, ANY, ANY),
        ],
    ),
    ("scan", &[Rule(Slots, |s| s.item <= s.slot_bytes, ANY), Rule(Doubling, ANY, ANY)]),
    ("neighbor", &[Rule(Slots, ANY, ANY), Rule(Linear, ANY, ANY)]),
];

/// What the settings say about the choice.
#[derive(Clone, Default)]
pub struct Selection {
    forced: [Option<Algorithm>; TABLE.len()],
    /// Reductions keep to the algorithms that evaluate the one expression of [`super::patterns::Cube`].
    pub reproducible: bool,
}

impl Selection {
    /// Reads a list such as `allreduce=ring,bcast=binomial`.
    pub fn parse(list: &str, reproducible: bool) -> Result<Self> {
        let mut selection = Self { reproducible, ..Self::default() };
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (collective, algorithm) =
                item.split_once('=').ok_or_else(|| error!(Arg, "'{item}' is not of the form collective=algorithm"))?;
            let kind = position("collective", collective, TABLE.iter().map(|row| row.0))?;
            let rules = TABLE[kind].1;
            let what = format!("{collective} algorithm");
            let rule = position(&what, algorithm, rules.iter().map(|rule| rule.0.name()))?;
            selection.forced[kind] = Some(rules[rule].0);
        }
        Ok(selection)
    }

    /// Whether the settings force this collective onto the slots, or off them.
    #[inline(always)]
    pub fn forces_slots(&self, kind: Kind) -> Option<bool> {
        self.forced[kind as usize].map(Algorithm::is_on_slots)
    }

    #[inline(always)]
    pub fn on_slots(&self, kind: Kind, shape: &Shape) -> Option<Algorithm> {
        if self.forces_slots(kind) == Some(false) { None } else { self.choose(kind, shape, true) }
    }

    #[inline(always)]
    pub fn over_messages(&self, kind: Kind, shape: &Shape) -> Algorithm {
        self.choose(kind, shape, false).expect("the last rule takes any call")
    }

    /// A forced algorithm gives way to the table in calls for which it would be wrong.
    #[inline(always)]
    fn choose(&self, kind: Kind, shape: &Shape, on_slots: bool) -> Option<Algorithm> {
        let (forced, mut best) = (self.forced[kind as usize], None);
        for &Rule(algorithm, is_right, is_best) in TABLE[kind as usize].1 {
            if algorithm.is_on_slots() == on_slots && is_right(shape) {
                if forced == Some(algorithm) {
                    return forced;
                }
                if best.is_none() && is_best(shape) {
                    best = Some(algorithm);
                }
            }
        }
        best
    }
}

fn position(what: &str, name: &str, known: impl Iterator<Item = &'static str>) -> Result<usize> {
    let known: Vec<_> = known.collect();
    match known.iter().position(|&candidate| candidate == name) {
        Some(index) => Ok(index),
        None => bail!(Arg, "there is no {what} '{name}': choose from {}", known.join(", ")),
    }
}

fn from_settings() -> Result<Selection> {
    let settings = settings::get();
    Selection::parse(settings.coll.as_deref().unwrap_or_default(), settings.reproducible)
        .map_err(|error| error.context("TUTTI_COLL"))
}

impl Kind {
    /// Whether the root may send less than its receivers have room for.
    #[inline(always)]
    pub fn forgives_spare_room(self) -> bool {
        match self {
            Kind::Bcast => vendor::is_among(&[Vendor::OpenMpi]),
            Kind::Scatter => vendor::is_among(&[Vendor::Mpich, Vendor::OpenMpi]),
            _ => false,
        }
    }
}

/// Fails if `TUTTI_COLL` cannot be understood.
pub fn check_settings() -> Result<()> {
    from_settings().map(drop)
}

#[inline]
pub fn get() -> &'static Selection {
    static SELECTION: LazyLock<Selection> = LazyLock::new(|| from_settings().unwrap_or_default());
    &SELECTION
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forced_algorithm_is_taken_only_where_it_is_right() {
        let selection = Selection::parse("bcast=binomial, allreduce=ring", false).unwrap();
        let shape = Shape { ranks: 4, bytes: 8, ..Shape::default() };
        let choose = |regular| selection.over_messages(Kind::Allreduce, &Shape { regular, ..shape });
        assert_eq!((choose(true), choose(false)), (Ring, Doubling));
        assert_eq!([Kind::Bcast, Kind::Barrier].map(|kind| selection.on_slots(kind, &shape)), [None, Some(Slots)]);
    }

    #[test]
    fn a_mistyped_name_lists_the_choices() {
        let message = |list| Selection::parse(list, false).err().unwrap().to_string();
        assert_eq!(message("scan=ring"), "there is no scan algorithm 'ring': choose from slots, doubling");
        assert!(message("alreduce=ring").contains("reduce, allreduce"));
        assert!(message("ring").contains("collective=algorithm"));
    }
}
