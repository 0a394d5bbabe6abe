//! What the end of a rank or a host means for the launch, and the status that `mpiexec` exits with.

use super::Head;
use super::fleet::HostId;
use super::roster::Origin;
use crate::messages::{Exit, Order};
use crate::options::OnDeath;
use crate::symbols::Symbols;
use crate::{Failure, mpir, status};
use std::time::{Duration, Instant};
use tutti::os::signals;
use tutti::runtime::{Phase, ProcessId, exit_status_of_abort};

/// How long ranks have to act on a signal that asks them to end.
const SIGNAL_GRACE: Duration = Duration::from_secs(5);
/// A second signal sooner than this is an echo: `timeout` signals both its child and its group.
const SIGNAL_ECHO: Duration = Duration::from_millis(300);
/// How long other hosts have to confirm that they have killed their ranks.
const KILL_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Open,
    Interrupted {
        signal: i32,
        at: Instant,
    },
    /// Everything has been told to die, and the status is final.
    Failed {
        give_up_at: Option<Instant>,
    },
}

#[derive(Default)]
pub struct Verdict {
    state: State,
    /// The first status that was not 0.
    status: u8,
    /// The same among the deaths that the job survived.
    death_status: u8,
    has_anyone_finalized: bool,
}

impl Verdict {
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    fn note(place: &mut u8, status: u8) {
        if *place == 0 {
            *place = status;
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Open => None,
            State::Interrupted { at, .. } => Some(at + SIGNAL_GRACE),
            State::Failed { give_up_at } => give_up_at,
        }
    }

    pub fn exit_status(&self, on_death: OnDeath) -> u8 {
        let forgives_deaths = on_death == OnDeath::Report && self.has_anyone_finalized;
        if self.status != 0 || forgives_deaths { self.status } else { self.death_status }
    }
}

impl Head {
    /// Kills every rank. Only the first failure is shown.
    pub(super) fn fail(&mut self, status: u8, text: Option<String>) {
        if matches!(self.verdict.state, State::Failed { .. }) {
            return;
        }
        (self.verdict.state, self.verdict.status) =
            (State::Failed { give_up_at: Some(Instant::now() + KILL_GRACE) }, status);
        mpir::announce_abort(text.as_deref().unwrap_or_default());
        text.into_iter().for_each(|text| self.console.say(&text));
        self.fleet.abandon(false);
        self.roster.jobs.keys().for_each(|&job| self.fleet.broadcast(&Order::Kill { job }));
    }

    fn place_of(&self, id: ProcessId) -> String {
        format!("{} on {}", self.roster.name(id), self.fleet.name(self.roster.members[&id].host))
    }

    pub(super) fn aborted(&mut self, id: ProcessId, code: i32, why: &str) {
        let text = format!("{}: {why}", self.place_of(id));
        if self.is_awaited(id) {
            self.cancel(id.job, text);
        } else if !self.roster.jobs[&id.job].is_cancelled {
            self.fail(exit_status_of_abort(code), Some(format!("tutti: {text}")));
        }
    }

    /// Forwards a signal that asks for the end. A second one, or a few seconds, bring the end by force.
    pub(super) fn interrupt(&mut self, signal: i32) {
        match self.verdict.state {
            State::Open => {
                self.verdict.state = State::Interrupted { signal, at: Instant::now() };
                self.fleet.broadcast(&Order::Signal { signal });
                self.fleet.abandon(false);
            }
            State::Interrupted { at, .. } if at.elapsed() > SIGNAL_ECHO => self.grace_over(),
            _ => {}
        }
    }

    /// To be called at the verdict's deadline.
    pub(super) fn grace_over(&mut self) {
        if let State::Interrupted { signal, .. } = self.verdict.state {
            let text = format!("mpiexec: killing the ranks that have not ended on {}", signals::describe(signal));
            return self.fail(status::of_signal(signal), Some(text));
        }
        self.verdict.state = State::Failed { give_up_at: None };
        // A slow reader of our output is no reason to give up on hosts whose ranks have all ended.
        self.fleet.abandon(self.roster.running_count() > 0);
    }

    pub(super) fn host_lost(&mut self, host: HostId, failure: Failure) {
        let starting = self.roster.jobs.iter().filter(|(_, job)| job.starting.contains(&host));
        for job in starting.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.started(job, host, Some(failure.clone()));
        }
        let ranks: Vec<_> = self.roster.running().filter(|(_, member)| member.host == host).map(|(id, _)| id).collect();
        for &id in &ranks {
            if self.is_awaited(id) {
                self.cancel(id.job, failure.why.clone());
            }
        }
        if self.verdict.is_open() && ranks.iter().any(|id| !self.roster.jobs[&id.job].is_cancelled) {
            let text = format!("mpiexec: {}", failure.why);
            match self.options.on_death {
                OnDeath::EndJob => self.fail(failure.status, Some(text)),
                OnDeath::Report => self.console.say(&text),
                OnDeath::KeepQuiet => {}
            }
        }
        ranks.into_iter().for_each(|id| self.ended(id, Exit::HostLost, Phase::Joined));
    }

    pub(super) fn ended(&mut self, id: ProcessId, exit: Exit, phase: Phase) {
        let Some((member, job)) = self.roster.live(id) else { return };
        (member.exit, member.phase) = (Some(exit), member.phase.max(phase));
        let stack = std::mem::take(&mut member.stack);
        job.running -= 1;
        job.in_barrier.remove(&id);
        job.fence.rank_has_ended(id.job, member.host, &mut self.fleet);
        let (phase, origin, was_cancelled) = (member.phase, job.origin, job.is_cancelled);
        // The root has been told the job's id, and may be waiting for its ranks.
        let is_known = job.starting.is_empty();
        self.detector.note_end(id, phase);
        self.cancel_spawns_of(id);
        let is_awaited = self.is_awaited(id);
        if is_awaited {
            self.cancel(id.job, self.describe_end(id));
        }
        let is_death = self.options.on_death != OnDeath::EndJob && phase != Phase::Finalized;
        let is_told = self.verdict.is_open() && self.options.on_death != OnDeath::KeepQuiet;
        match self.verdict.state {
            State::Open if is_awaited && is_death => self.survive(id, exit, phase),
            State::Open if (is_awaited || was_cancelled) && is_known => self.announce(id),
            State::Open if is_awaited || was_cancelled => {}
            State::Open if origin == Origin::Adopted && phase == Phase::Finalized => {}
            // Whoever started that process reports on it.
            State::Open if origin == Origin::Adopted => self.fail(status::FAILURE, None),
            State::Open if self.options.on_death == OnDeath::EndJob => self.judge(id, exit, phase),
            State::Open => self.survive(id, exit, phase),
            State::Interrupted { signal, .. } => {
                let is_unclean = exit.status() == 0 && phase == Phase::Joined;
                Verdict::note(
                    &mut self.verdict.status,
                    if is_unclean { status::of_signal(signal) } else { exit.status() },
                );
            }
            State::Failed { .. } => {}
        }
        if is_told && !stack.is_empty() {
            let places = Symbols::of([&*stack]).describe(&stack).join("\n  from ");
            self.console.say(&format!("mpiexec: {} crashed\n  in {places}", self.roster.name(id)));
        }
        self.release_barrier(id.job);
        self.hold_no_longer(id);
    }

    fn judge(&mut self, id: ProcessId, exit: Exit, phase: Phase) {
        let is_crash = matches!(exit, Exit::Signal { .. });
        // The only rank of a launch leaves nobody waiting, and its status says all.
        let deserts = phase == Phase::Started && exit.status() != 0 && self.roster.members.len() > 1;
        if is_crash || phase == Phase::Joined || deserts {
            return self.fail_for(id);
        }
        Verdict::note(&mut self.verdict.status, exit.status());
    }

    fn fail_for(&mut self, id: ProcessId) {
        let status = self.roster.members[&id].exit.map_or(0, Exit::status).max(status::FAILURE);
        self.fail(status, Some(format!("mpiexec: {}", self.describe_end(id))));
    }

    fn describe_end(&self, id: ProcessId) -> String {
        let member = &self.roster.members[&id];
        let exit = member.exit.unwrap_or(Exit::Unknown);
        let when = match (exit, member.phase) {
            (Exit::Signal { .. } | Exit::HostLost, _) | (_, Phase::Finalized) => "",
            (_, Phase::Started) => " without calling MPI_Init",
            (_, Phase::Joined) => " without calling MPI_Finalize",
        };
        format!("{} {exit}{when}", self.place_of(id))
    }

    fn announce(&mut self, id: ProcessId) {
        self.fleet.broadcast(&Order::Died { id });
        self.names.withdraw(id);
    }

    fn survive(&mut self, id: ProcessId, exit: Exit, phase: Phase) {
        let is_failure = match phase {
            Phase::Finalized => matches!(exit, Exit::Signal { .. }),
            Phase::Joined => true,
            Phase::Started => exit.status() != 0,
        };
        if phase == Phase::Finalized {
            self.verdict.has_anyone_finalized = true;
            Verdict::note(&mut self.verdict.status, exit.status());
        } else {
            self.announce(id);
        }
        if is_failure {
            Verdict::note(&mut self.verdict.death_status, exit.status().max(status::FAILURE));
            if self.options.on_death == OnDeath::Report {
                self.console.say(&format!("mpiexec: {}", self.describe_end(id)));
            }
        }
    }
}
