//! Reports the profile of a job that has not come as far as to do so itself.

use super::roster::Roster;
use std::collections::BTreeMap;
use tutti::profile::{self, Ending, Record};
use tutti::runtime::wire::Wire;
use tutti::runtime::{Phase, ProcessId};

/// The records of ranks that have ended without finalizing, by job and rank.
#[derive(Default)]
pub struct Profiles(BTreeMap<u32, BTreeMap<u32, Record>>);

impl Profiles {
    pub fn keep(&mut self, id: ProcessId, record: &[u8]) {
        self.0.entry(id.job).or_default().extend(Record::decode(record).map(|record| (id.rank, record)));
    }

    /// Once all ranks have ended. Returns the lines for the user.
    pub fn report(&mut self, roster: &Roster) -> String {
        // No rank gets through MPI_Finalize before the job's own report is out.
        let has_reported = |job| roster.members.iter().any(|(id, it)| id.job == job && it.phase == Phase::Finalized);
        let jobs = std::mem::take(&mut self.0).into_iter().filter(|&(job, _)| !has_reported(job));
        jobs.map(|(_, records)| profile::report(&Vec::from_iter(records.into_values()), Ending::CutShort)).collect()
    }
}
