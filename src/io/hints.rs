//! A file's hints, and the choice of aggregators that follows from them. The leader's hints hold for all ranks.

use super::party::Party;
use crate::comm::{Info, MEMORY_KINDS};
use crate::os::processor;
use crate::pml::{self, Rank};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// More than this many ranks of a host gain nothing from writing to one file at once.
const AGGREGATORS_PER_HOST: usize = 8;
/// A network file system wants few, large requests.
const REMOTE_BUFFER: u64 = 4 << 20;
const LARGEST_BUFFER: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Switch {
    Automatic,
    Enable,
    Disable,
}

impl Switch {
    const NAMES: [(Self, &str); 3] =
        [(Self::Automatic, "automatic"), (Self::Enable, "enable"), (Self::Disable, "disable")];

    fn update(&mut self, value: Option<&str>) {
        if let Some((switch, _)) =
            Self::NAMES.iter().find(|(_, name)| value.is_some_and(|value| value.trim().eq_ignore_ascii_case(name)))
        {
            *self = *switch;
        }
    }

    fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hints {
    /// The ranks that access the file for all in two-phase calls.
    pub aggregators: Vec<u32>,
    /// The most bytes that an aggregator accesses in one cycle.
    pub buffer_size: u64,
    pub stripe: Option<u64>,
    pub collective_read: Switch,
    pub collective_write: Switch,
    pub sieve_read: Switch,
    pub sieve_write: Switch,
    /// One host's page cache serves all ranks, so system calls are cheap.
    pub is_local: bool,
}

impl Hints {
    pub fn new(party: &Party, is_local_disk: bool) -> Self {
        let hosts = ranks_by_host(party);
        let is_local = is_local_disk && hosts.len() == 1;
        Self {
            aggregators: spread(&hosts, hosts.len() * AGGREGATORS_PER_HOST),
            // The data of a cycle is copied twice, and should stay in the cache in between.
            buffer_size: if is_local { processor::caches().l2 as u64 / 2 } else { REMOTE_BUFFER },
            stripe: None,
            collective_read: Switch::Automatic,
            collective_write: Switch::Automatic,
            sieve_read: Switch::Automatic,
            sieve_write: Switch::Automatic,
            is_local,
        }
    }

    /// Takes the known hints that have valid values. Others keep the values that they had.
    pub fn updated(mut self, party: &Party, info: &Info) -> Self {
        let positive = |key| info.parsed::<u64>(key).filter(|&value| value > 0);
        if let Some(count) = positive("cb_nodes") {
            self.aggregators = spread(&ranks_by_host(party), count as usize);
        }
        self.buffer_size = positive("cb_buffer_size").map_or(self.buffer_size, |size| size.min(LARGEST_BUFFER));
        self.stripe = positive("striping_unit").filter(|&size| size <= u32::MAX.into()).or(self.stripe);
        if let Some(is_wanted) = info.parsed::<bool>("collective_buffering") {
            let switch = if is_wanted { Switch::Automatic } else { Switch::Disable };
            (self.collective_read, self.collective_write) = (switch, switch);
        }
        self.collective_read.update(info.get("romio_cb_read"));
        self.collective_write.update(info.get("romio_cb_write"));
        self.sieve_read.update(info.get("romio_ds_read"));
        self.sieve_write.update(info.get("romio_ds_write"));
        self
    }

    pub fn report(&self) -> Info {
        let mut info = Info::default();
        info.set("cb_nodes", self.aggregators.len());
        info.set("cb_buffer_size", self.buffer_size);
        info.set("collective_buffering", [self.collective_read, self.collective_write] != [Switch::Disable; 2]);
        if let Some(stripe) = self.stripe {
            info.set("striping_unit", stripe);
        }
        info.set("romio_cb_read", self.collective_read.name());
        info.set("romio_cb_write", self.collective_write.name());
        info.set("romio_ds_read", self.sieve_read.name());
        info.set("romio_ds_write", self.sieve_write.name());
        info.set(MEMORY_KINDS.0, MEMORY_KINDS.1);
        info
    }

    pub fn aggregator(&self, index: usize) -> Rank {
        Rank(self.aggregators[index])
    }
}

fn ranks_by_host(party: &Party) -> Vec<Vec<u32>> {
    let (mut hosts, mut index_of) = (Vec::<Vec<u32>>::new(), FxHashMap::default());
    for (rank, peer) in (0..).zip(party.channel().local().iter()) {
        let index = *index_of.entry(pml::host(peer)).or_insert(hosts.len());
        hosts.resize(hosts.len().max(index + 1), Vec::new());
        hosts[index].push(rank);
    }
    hosts
}

/// Up to `count` ranks: the first of every host, then the second of every host, and so on.
fn spread(hosts: &[Vec<u32>], count: usize) -> Vec<u32> {
    let deepest = hosts.iter().map(Vec::len).max().unwrap_or(0);
    (0..deepest).flat_map(|place| hosts.iter().filter_map(move |ranks| ranks.get(place).copied())).take(count).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn aggregators_cover_every_host_before_any_gets_two() {
        let hosts = [vec![0, 1, 2], vec![3], vec![4, 5]];
        assert_eq!(super::spread(&hosts, 4), [0, 3, 4, 1]);
        assert_eq!(super::spread(&hosts, 99), [0, 3, 4, 1, 5, 2]);
    }
}
