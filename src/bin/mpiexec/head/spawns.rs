//! A spawn succeeds or fails as a whole, and only the head is sure to live to say which.
//!
//! It is open from the root's request until the parents conclude it. Meanwhile it fails if the root ends, or if a child
//! ends or aborts before it has met the parents. Its children are then killed, and no other job is.

use super::Head;
use super::roster::{Meeting, Origin};
use crate::messages::Order;
use tutti::runtime::ProcessId;
use tutti::runtime::protocol::Reply;

impl Head {
    /// Whether `id` is a child whose spawn still depends on it.
    pub(super) fn is_awaited(&self, id: ProcessId) -> bool {
        self.roster.jobs[&id.job].meeting.as_ref().is_some_and(|meeting| meeting.awaited.contains(&id.rank))
    }

    pub(super) fn met(&mut self, child: ProcessId) {
        self.advance(child.job, |meeting| _ = meeting.awaited.remove(&child.rank));
    }

    pub(super) fn conclude(&mut self, parent: ProcessId, id: u32, keeps: bool) {
        if !keeps {
            self.cancel(id, String::new());
        }
        match self.roster.jobs.get(&id) {
            Some(job) if job.meeting.is_some() => self.advance(id, |meeting| meeting.parents.push(parent)),
            Some(job) if job.is_cancelled => self.reply(parent, &Reply::Refused { why: job.cause.clone() }),
            // The spawn has succeeded, or its root belongs to another launch.
            _ => self.reply(parent, &Reply::Done),
        }
    }

    fn advance(&mut self, job: u32, step: impl FnOnce(&mut Meeting)) {
        let is_complete = |meeting: &mut Meeting| {
            step(meeting);
            meeting.awaited.is_empty() && !meeting.parents.is_empty()
        };
        let complete = self.roster.jobs.get_mut(&job).and_then(|job| job.meeting.take_if(is_complete));
        complete.into_iter().flat_map(|meeting| meeting.parents).for_each(|parent| self.reply(parent, &Reply::Done));
    }

    /// Does nothing unless the job's spawn is open.
    pub(super) fn cancel(&mut self, id: u32, why: String) {
        let Some(job) = self.roster.jobs.get_mut(&id) else { return };
        let (Some(Meeting { mut parents, .. }), Origin::SpawnedBy(root)) = (job.meeting.take(), job.origin) else {
            return;
        };
        // The root still waits for the answer to its request.
        parents.extend((!job.starting.is_empty()).then_some(root));
        (job.is_cancelled, job.cause) = (true, why.clone());
        self.fleet.broadcast(&Order::Kill { job: id });
        parents.into_iter().for_each(|parent| self.reply(parent, &Reply::Refused { why: why.clone() }));
    }

    pub(super) fn cancel_spawns_of(&mut self, root: ProcessId) {
        let spawned = self.roster.jobs.iter().filter(|(_, job)| job.origin == Origin::SpawnedBy(root));
        for job in spawned.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.cancel(job, "the root has ended".to_owned());
        }
    }
}
