//! Described machines.

use crate::os::cpu::Place;

/// Between sockets, NUMA nodes and caches.
pub const BOUNDARIES: usize = 3;

/// The cores of a socket, of a NUMA node and of a cache. All zeros is a machine whose ranks are not bound.
#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    pub cores: [usize; BOUNDARIES],
    /// If not 0, ranks are dealt to so many sockets in turn.
    pub dealt: usize,
}

impl Machine {
    pub fn place(self, rank: usize) -> Place {
        let core = rank.checked_rem(self.dealt).map_or(rank, |socket| socket * self.cores[0] + rank / self.dealt);
        self.cores.map(|cores| Some(core.checked_div(cores)? as u32))
    }
}

/// Two sockets of 64 cores in 8 NUMA nodes, and 12 caches of 8 cores.
pub const TWO_SOCKETS: Machine = Machine { cores: [64, 16, 8], dealt: 0 };
pub const TWELVE_CACHES: Machine = Machine { cores: [96, 96, 8], dealt: 0 };
