//! The jobs of a launch and their ranks, as far as the head knows.

use super::fence::Fence;
use super::fleet::HostId;
use super::store::Store;
use crate::messages::Exit;
use std::collections::{BTreeMap, BTreeSet};
use tutti::runtime::protocol::Caller;
use tutti::runtime::{Phase, ProcessId};

pub struct Member {
    pub host: HostId,
    pub appnum: usize,
    /// Known for certain only once it has ended.
    pub phase: Phase,
    pub exit: Option<Exit>,
    /// Where it has crashed, innermost first.
    pub stack: Vec<Caller>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    CommandLine,
    SpawnedBy(ProcessId),
    /// A running process that started us.
    Adopted,
}

/// A spawn that is open.
pub struct Meeting {
    /// The ranks that have yet to meet their parents.
    pub awaited: BTreeSet<u32>,
    /// Those that wait to hear the outcome.
    pub parents: Vec<ProcessId>,
}

pub struct Job {
    /// Counts from 0, and names the job to the user.
    pub number: u32,
    pub origin: Origin,
    pub store: Store,
    /// Hosts that have not yet said whether their ranks started.
    pub starting: BTreeSet<HostId>,
    pub meeting: Option<Meeting>,
    /// Its spawn has failed, so its ranks' ends mean nothing.
    pub is_cancelled: bool,
    /// Why so. Empty if the parents know better.
    pub cause: String,
    pub size: usize,
    pub running: usize,
    /// Those that speak plain PMI-1 meet here, and Tutti's own in the fence.
    pub in_barrier: BTreeSet<ProcessId>,
    pub fence: Fence,
}

impl Job {
    pub fn new(number: u32, origin: Origin, store: Store) -> Self {
        let (starting, in_barrier) = (BTreeSet::new(), BTreeSet::new());
        Self {
            number,
            origin,
            store,
            starting,
            meeting: None,
            is_cancelled: false,
            cause: String::new(),
            size: 0,
            running: 0,
            in_barrier,
            fence: Fence::default(),
        }
    }
}

#[derive(Default)]
pub struct Roster {
    pub jobs: BTreeMap<u32, Job>,
    pub members: BTreeMap<ProcessId, Member>,
}

impl Roster {
    pub fn enrol(&mut self, id: ProcessId, host: HostId, appnum: usize) {
        self.members.insert(id, Member { host, appnum, phase: Phase::Started, exit: None, stack: Vec::new() });
        self.jobs.entry(id.job).and_modify(|job| {
            (job.size, job.running) = (job.size + 1, job.running + 1);
            job.fence.enrol(host);
        });
    }

    /// A rank that has not ended, with its job.
    pub fn live(&mut self, id: ProcessId) -> Option<(&mut Member, &mut Job)> {
        self.members.get_mut(&id).filter(|member| member.exit.is_none()).zip(self.jobs.get_mut(&id.job))
    }

    pub fn running(&self) -> impl Iterator<Item = (ProcessId, &Member)> {
        self.members.iter().filter(|(_, member)| member.exit.is_none()).map(|(id, member)| (*id, member))
    }

    pub fn running_count(&self) -> usize {
        self.jobs.values().map(|job| job.running).sum()
    }

    /// What follows a rank's number to say which job it is in.
    pub fn job_suffix(&self, job: u32) -> String {
        match self.jobs.get(&job) {
            Some(Job { number: 0, .. }) => String::new(),
            Some(Job { number, .. }) => format!(" of spawned job {number}"),
            None => " of a connected job".to_owned(),
        }
    }

    pub fn name(&self, id: ProcessId) -> String {
        format!("rank {}{}", id.rank, self.job_suffix(id.job))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::head::fleet::THIS_HOST;

    /// Job 1, running on this host.
    pub fn roster_of(size: u32) -> Roster {
        let mut roster = Roster::default();
        roster.jobs.insert(1, Job::new(0, Origin::CommandLine, Store::new(1, Default::default(), size)));
        (0..size).for_each(|rank| roster.enrol(ProcessId { job: 1, rank }, THIS_HOST, 0));
        roster
    }
}
