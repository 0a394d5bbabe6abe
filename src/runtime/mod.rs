//! The job around a process: settings, launchers and news of failures.

mod board;
pub mod crash;
mod deaths;
mod dynamic;
pub mod frames;
pub mod handshake;
mod job;
mod join;
mod launcher;
mod placement;
pub mod pmi;
mod pmix;
pub mod protocol;
pub mod settings;
pub mod spelling;
mod stall;
pub mod symbols;
pub mod vendor;
pub mod wire;

use serde::{Deserialize, Serialize};

pub use board::{Board, Phase, Sleeper};
pub use dynamic::{ADOPT_FLAG, service_address};
pub use job::{Job, exit_status_of_abort, fatal, job, joined_job};
pub use placement::Placement;
pub use stall::{PROGRESS_THREAD, Stall};

/// Names a process among all jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    /// Random, and never zero.
    pub job: u32,
    /// In the job's `MPI_COMM_WORLD`.
    pub rank: u32,
}

impl ProcessId {
    #[inline]
    pub const fn to_bits(self) -> u64 {
        (self.job as u64) << 32 | self.rank as u64
    }

    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self { job: (bits >> 32) as u32, rank: bits as u32 }
    }
}
