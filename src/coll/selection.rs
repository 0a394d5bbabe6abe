//! The one table that chooses among algorithms, and the `TUTTI_COLL` setting that overrides it.

use super::step::{Network, Step};
use crate::error::Result;
use crate::runtime::settings;
use crate::runtime::vendor::{self, Vendor};
use crate::{bail, error};
use Algorithm::*;
use std::sync::LazyLock;

/// The collectives that have more than one algorithm.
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Binomial,
    Bruck,
    Dissemination,
    Doubling,
    Halving,
    Hierarchical,
    Linear,
    Pairwise,
    Ring,
    ScatterAllgather,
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
            Linear => "linear",
            Pairwise => "pairwise",
            Ring => "ring",
            ScatterAllgather => "scatter_allgather",
        }
    }
}

/// What the choice depends on. It is the same on every rank of a correct program.
struct Shape {
    ranks: usize,
    /// Of the vector, or of one block where there is a block for each rank.
    bytes: usize,
    clustered: bool,
    /// Whether the call meets the precondition that some of its algorithms have: for a reduction, that operands may
    /// be reordered; otherwise, that the blocks are even.
    regular: bool,
}

struct Rule {
    algorithm: Algorithm,
    needs_regular: bool,
    suits: fn(&Shape) -> bool,
}

const fn any(algorithm: Algorithm, suits: fn(&Shape) -> bool) -> Rule {
    Rule { algorithm, needs_regular: false, suits }
}

const fn regular(algorithm: Algorithm, suits: fn(&Shape) -> bool) -> Rule {
    Rule { algorithm, needs_regular: true, suits }
}

const KIB: usize = 1024;

/// For each [`Kind`], in order: its name, and its rules. The first rule that suits a call is taken, or else the last.
const TABLE: [(&str, &[Rule]); 9] = [
    ("barrier", &[any(Hierarchical, |s| s.clustered), any(Dissemination, |_| true)]),
    (
        "bcast",
        &[
            any(Hierarchical, |s| s.clustered),
            any(ScatterAllgather, |s| s.ranks > 4 && s.bytes >= s.ranks * 32 * KIB),
            any(Binomial, |_| true),
        ],
    ),
    ("gather", &[regular(Binomial, |s| s.ranks > 8 && s.bytes <= 2 * KIB), any(Linear, |_| true)]),
    ("scatter", &[regular(Binomial, |s| s.ranks > 8 && s.bytes <= 2 * KIB), any(Linear, |_| true)]),
    (
        "allgather",
        &[
            any(Hierarchical, |s| s.clustered && s.bytes <= 64 * KIB),
            any(Bruck, |s| s.ranks > 3 && s.bytes <= 4 * KIB),
            any(Ring, |_| true),
        ],
    ),
    (
        "alltoall",
        &[
            regular(Bruck, |s| s.ranks > 12 && s.bytes <= 256),
            regular(Pairwise, |s| s.bytes >= 256 * KIB),
            any(Linear, |_| true),
        ],
    ),
    (
        "reduce",
        &[
            regular(Hierarchical, |s| s.clustered),
            any(Halving, |s| s.ranks > 3 && s.bytes >= 64 * KIB),
            any(Binomial, |_| true),
        ],
    ),
    (
        "allreduce",
        &[
            regular(Hierarchical, |s| s.clustered),
            regular(Ring, |s| !s.ranks.is_power_of_two() && s.bytes >= s.ranks * 32 * KIB),
            any(Halving, |s| s.bytes >= if s.ranks < 4 { 512 * KIB } else { 8 * KIB }),
            any(Doubling, |_| true),
        ],
    ),
    ("reduce_scatter", &[regular(Pairwise, |s| s.ranks <= 3 || s.bytes >= s.ranks * 8 * KIB), any(Halving, |_| true)]),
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
            let rule = position(&what, algorithm, rules.iter().map(|rule| rule.algorithm.name()))?;
            selection.forced[kind] = Some(rules[rule].algorithm);
        }
        Ok(selection)
    }

    /// Whether the settings leave this collective free to go through shared memory.
    #[inline]
    pub fn allows_direct(&self, kind: Kind) -> bool {
        let reduces = matches!(kind, Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter);
        self.forced[kind as usize].is_none() && !(reduces && self.reproducible)
    }

    pub fn allows_all_direct(&self) -> bool {
        self.forced.iter().all(Option::is_none) && !self.reproducible
    }

    /// A forced algorithm gives way to the table in calls for which it would be wrong.
    #[inline]
    fn choose(&self, kind: Kind, shape: &Shape, flat: bool) -> Algorithm {
        let rules = TABLE[kind as usize].1;
        let valid = |rule: &&Rule| (shape.regular || !rule.needs_regular) && !(flat && rule.algorithm == Hierarchical);
        let forced = self.forced[kind as usize].and_then(|it| rules.iter().filter(valid).find(|r| r.algorithm == it));
        let chosen = forced.or_else(|| rules.iter().filter(valid).find(|rule| (rule.suits)(shape)));
        chosen.unwrap_or(&rules[rules.len() - 1]).algorithm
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

/// The algorithm for a call that moves data. `even` says that all blocks are known to be of one size.
#[inline]
fn choose(network: &impl Network, kind: Kind, bytes: usize, even: bool) -> Algorithm {
    let flat = network.is_level();
    let shape = Shape { ranks: network.size(), bytes, clustered: !flat && network.is_clustered(), regular: even };
    network.selection().choose(kind, &shape, flat)
}

#[inline]
pub fn choose_reduction(network: &impl Network, kind: Kind, bytes: usize, commutes: bool) -> Algorithm {
    choose(network, kind, bytes, commutes && !network.selection().reproducible)
}

impl<N: Network> Step<'_, N> {
    #[inline]
    pub fn choose(self, kind: Kind, bytes: usize, even: bool) -> Algorithm {
        choose(self.network, kind, bytes, even)
    }

    #[inline]
    pub fn choose_reduction(self, kind: Kind, bytes: usize, op: &crate::op::Reduction) -> Algorithm {
        choose_reduction(self.network, kind, bytes, op.is_commutative())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forced_algorithm_is_taken_only_where_it_is_right() {
        let selection = Selection::parse("bcast=binomial, allreduce=ring", false).unwrap();
        let choose = |regular| {
            selection.choose(Kind::Allreduce, &Shape { ranks: 4, bytes: 8, clustered: false, regular }, false)
        };
        assert_eq!((choose(true), choose(false)), (Ring, Doubling));
        assert!(!selection.allows_direct(Kind::Bcast) && selection.allows_direct(Kind::Barrier));
    }

    #[test]
    fn a_mistyped_name_lists_the_choices() {
        let message = |list| Selection::parse(list, false).err().unwrap().to_string();
        assert_eq!(message("gather=ring"), "there is no gather algorithm 'ring': choose from binomial, linear");
        assert!(message("alreduce=ring").contains("reduce, allreduce"));
        assert!(message("ring").contains("collective=algorithm"));
    }
}
