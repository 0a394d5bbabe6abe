//! Answers what ranks ask: PMI-1, and Tutti's own requests within it.

use super::Head;
use super::store::Outcome;
use crate::messages::Order;
use tutti::runtime::pmi::Line;
use tutti::runtime::protocol::{Reply, Request};
use tutti::runtime::{Phase, ProcessId, crash};

impl Head {
    pub(super) fn serve(&mut self, from: ProcessId, line: Line) {
        let Some((member, job)) = self.roster.live(from) else { return };
        if let Some(request) = line.carried() {
            return self.grant(from, request);
        }
        if let Some(frame) = crash::frame_in(&line) {
            return member.stack.push(frame);
        }
        if line.0 == crash::END_OF_SAMPLE.trim_end() {
            return self.detector.note_sample(from, std::mem::take(&mut member.stack));
        }
        match job.store.serve(&line, member.appnum) {
            Outcome::Answer(answer) => self.answer(from, answer),
            Outcome::Init(answer) => {
                member.phase = Phase::Joined;
                self.answer(from, answer);
            }
            Outcome::Finalize(answer) => {
                member.phase = Phase::Finalized;
                self.answer(from, answer);
            }
            Outcome::Barrier => {
                job.in_barrier.insert(from);
                self.release_barrier(from.job);
            }
            Outcome::Abort(code) => self.aborted(from, code, &format!("aborted with code {code}")),
            Outcome::Nothing => {}
        }
    }

    fn grant(&mut self, from: ProcessId, request: Request) {
        let reply = match request {
            Request::Wrapped { .. } | Request::Put { .. } | Request::Fence | Request::Get { .. } => return,
            Request::Hold => return self.hold(from),
            Request::Met => return self.met(from),
            Request::Conclude { job, keeps } => return self.conclude(from, job, keeps),
            Request::Abort { code, why } => return self.aborted(from, code, &why),
            Request::Stalled { report } => return self.detector.note(from, report),
            Request::Leaving { traffic } => return self.detector.note_departure(from, traffic),
            Request::Spawn { apps, origin, parent_port } => return self.spawn(from, apps, origin, parent_port),
            Request::Publish { service, port } => self.names.publish(from, service, port),
            Request::Unpublish { service } => self.names.unpublish(&service),
            Request::Lookup { service } => self.names.lookup(&service),
        };
        self.reply(from, &reply);
    }

    /// Ranks that have ended are not waited for.
    pub(super) fn release_barrier(&mut self, job: u32) {
        let Some(job) = self.roster.jobs.get_mut(&job).filter(|job| job.in_barrier.len() == job.running) else {
            return;
        };
        std::mem::take(&mut job.in_barrier).into_iter().for_each(|id| self.answer(id, "cmd=barrier_out".to_owned()));
    }

    pub(super) fn reply(&mut self, to: ProcessId, reply: &Reply) {
        self.answer(to, Line::carrying(reply).0);
    }

    fn answer(&mut self, to: ProcessId, line: String) {
        self.fleet.send(self.roster.members[&to].host, Order::Answer { to, line });
    }
}
