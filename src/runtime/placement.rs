//! Which host each rank of a job is on.

use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// More runs than any job has ranks.
const MOST_RUNS: u64 = 1 << 24;

/// Runs of consecutive ranks on one host. Hosts are numbered from 0, in the order of their first ranks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<Block>", try_from = "Vec<Block>")]
pub struct Placement {
    /// The rank after the run's last, and the run's host.
    runs: Arc<[(u32, u32)]>,
    /// The same, in a form that is short for the usual patterns however large the job is.
    blocks: Arc<[Block]>,
}

/// So many `rounds` over consecutive hosts, with a run of `each` ranks on every one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Block {
    first: u32,
    hosts: u32,
    each: u32,
    rounds: u32,
}

impl From<Placement> for Vec<Block> {
    fn from(placement: Placement) -> Self {
        placement.blocks.to_vec()
    }
}

impl TryFrom<Vec<Block>> for Placement {
    type Error = &'static str;

    fn try_from(blocks: Vec<Block>) -> Result<Self, Self::Error> {
        let (mut runs, mut end) = (Vec::new(), 0u32);
        for &Block { first, hosts, each, rounds } in &blocks {
            let count = u64::from(hosts) * u64::from(rounds);
            if count == 0 || each == 0 || runs.len() as u64 + count > MOST_RUNS || first.checked_add(hosts).is_none() {
                return Err("a block is empty or too large");
            }
            for host in (0..rounds).flat_map(|_| first..first + hosts) {
                end = end.checked_add(each).ok_or("there are too many ranks")?;
                runs.push((end, host));
            }
        }
        Ok(Self { runs: runs.into(), blocks: blocks.into() })
    }
}

impl Placement {
    /// Takes any name of each rank's host, in rank order.
    pub fn new<H: Ord>(hosts: impl IntoIterator<Item = H>) -> Self {
        let mut numbers = std::collections::BTreeMap::new();
        let mut runs: Vec<(u32, u32)> = Vec::new();
        for (end, host) in (1..).zip(hosts) {
            let next = numbers.len() as u32;
            let number = *numbers.entry(host).or_insert(next);
            match runs.last_mut() {
                Some(run) if run.1 == number => run.0 = end,
                _ => runs.push((end, number)),
            }
        }
        let (mut blocks, mut start) = (Vec::<Block>::new(), 0);
        for &(end, host) in &runs {
            let each = end - std::mem::replace(&mut start, end);
            match blocks.last_mut() {
                Some(last) if last.first + last.hosts == host && last.each == each => last.hosts += 1,
                _ => blocks.push(Block { first: host, hosts: 1, each, rounds: 1 }),
            }
        }
        let rounds = blocks.chunk_by(Block::eq).map(|equal| Block { rounds: equal.len() as u32, ..equal[0] });
        Self { blocks: rounds.collect(), runs: runs.into() }
    }

    /// Reads PMI's `(vector,(first host,hosts,ranks on each),...)`, which repeats until every rank is placed.
    pub fn from_process_mapping(text: &str, size: u32) -> Option<Self> {
        let blocks = text.strip_prefix("(vector,(")?.strip_suffix("))")?.split("),(").map(|block| {
            let numbers: Vec<u32> = block.split(',').map(|number| number.trim().parse().ok()).collect::<Option<_>>()?;
            let [first, hosts, each] = numbers.try_into().ok()?;
            (hosts > 0 && each > 0).then_some((first..first.checked_add(hosts)?, each as usize))
        });
        let blocks: Vec<_> = blocks.collect::<Option<_>>()?;
        let hosts = blocks
            .iter()
            .cycle()
            .flat_map(|(hosts, each)| hosts.clone().flat_map(|host| std::iter::repeat_n(host, *each)));
        Some(Self::new(hosts.take(size as usize)))
    }

    pub fn to_process_mapping(&self) -> String {
        let text =
            |Block { first, hosts, each, rounds }: &_| format!(",({first},{hosts},{each})").repeat(*rounds as usize);
        let blocks: String = self.blocks.iter().map(text).collect();
        format!("(vector{blocks})")
    }

    pub fn size(&self) -> u32 {
        self.runs.last().map_or(0, |run| run.0)
    }

    pub fn host_of(&self, rank: u32) -> u32 {
        self.runs[self.runs.partition_point(|run| run.0 <= rank)].1
    }

    /// The ranks on the host of `rank`, ascending.
    pub fn neighbours_of(&self, rank: u32) -> Vec<u32> {
        let host = self.host_of(rank);
        self.runs().filter(|run| run.1 == host).flat_map(|run| run.0).collect()
    }

    /// Of each host, ascending.
    pub fn first_ranks(&self) -> Vec<u32> {
        let mut first_ranks = Vec::new();
        for (ranks, host) in self.runs() {
            first_ranks.extend((host as usize == first_ranks.len()).then_some(ranks.start));
        }
        first_ranks
    }

    fn runs(&self) -> impl Iterator<Item = (std::ops::Range<u32>, u32)> {
        self.runs.iter().scan(0, |start, &(end, host)| Some((std::mem::replace(start, end)..end, host)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::wire::Wire;
    use proptest::prelude::*;

    #[test]
    fn a_short_mapping_repeats() {
        let placement = Placement::from_process_mapping("(vector,(0,2,2),(2,1,1))", 7).unwrap();
        assert_eq!((0..7).map(|rank| placement.host_of(rank)).collect::<Vec<_>>(), [0, 0, 1, 1, 2, 0, 0]);
        assert_eq!(placement.neighbours_of(1), [0, 1, 5, 6]);
        for bad in ["", "(vector)", "(vector,(0,0,1))", "(vector,(0,1))", "(vector,(4294967295,2,1))"] {
            assert_eq!(Placement::from_process_mapping(bad, 4), None, "{bad}");
        }
    }

    #[test]
    fn the_usual_patterns_are_short_at_any_size() {
        for host_of in [|rank: u32| rank / 128, |rank| rank % 1000] {
            assert!(Placement::new((0..127_990).map(host_of)).encode().len() < 20);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn both_outer_forms_keep_every_rank_on_its_host(hosts in prop::collection::vec(0..4u8, 1..40)) {
            let placement = Placement::new(&hosts);
            for (a, b) in (0..hosts.len()).zip((0..hosts.len()).rev()) {
                prop_assert_eq!(placement.host_of(a as u32) == placement.host_of(b as u32), hosts[a] == hosts[b]);
            }
            let parsed = Placement::from_process_mapping(&placement.to_process_mapping(), placement.size());
            prop_assert_eq!(parsed.as_ref(), Some(&placement));
            prop_assert_eq!(Placement::decode(&placement.encode()), Some(placement));
        }
    }
}
