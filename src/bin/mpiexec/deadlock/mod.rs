//! Decides that a launch is deadlocked, from the reports of blocked ranks.
//!
//! Once every running rank has reported, the detector notes their epochs and asks again. If each answers with the same
//! epoch, then all were idle when the question went out, and each has looked for work since. Shared memory hides
//! nothing from such a look, and the counts of packets show that the network holds nothing either.

mod report;

use crate::head::roster::Roster;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use tutti::runtime::protocol::{StallReport, Traffic};
use tutti::runtime::{Phase, ProcessId};

/// Long enough for a blocked rank to wake twice.
const SURVEY_TIME: Duration = Duration::from_millis(1500);

/// Why a picture of the ranks is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Deadlock,
    Timeout(Duration),
    Signal,
}

pub enum Finding {
    Ask(u32),
    Report(Occasion, String),
}

/// A picture that the user has asked for.
struct Survey {
    occasion: Occasion,
    /// None until the question has gone out.
    ends_at: Option<Instant>,
}

#[derive(Default)]
pub struct Detector {
    is_enabled: bool,
    /// The latest from each running rank, which may be long out of date.
    reports: BTreeMap<ProcessId, StallReport>,
    /// The final counts of ranks that have finalized.
    departed: BTreeMap<ProcessId, Vec<Traffic>>,
    question: u32,
    /// Each rank's epoch from before the question, while its answers are awaited.
    epochs: Option<BTreeMap<ProcessId, u64>>,
    /// Whether a new question could have new answers.
    has_news: bool,
    survey: Option<Survey>,
}

impl Detector {
    pub fn new(is_enabled: bool) -> Self {
        Self { is_enabled, ..Self::default() }
    }

    pub fn note(&mut self, from: ProcessId, report: StallReport) {
        self.has_news |=
            self.reports.get(&from).is_none_or(|old| (old.epoch, &old.hope) != (report.epoch, &report.hope));
        self.reports.insert(from, report);
    }

    pub fn note_departure(&mut self, from: ProcessId, traffic: Vec<Traffic>) {
        self.departed.insert(from, traffic);
    }

    /// An end may free others, so the answers so far prove nothing.
    pub fn note_end(&mut self, id: ProcessId, phase: Phase) {
        self.reports.remove(&id);
        if phase != Phase::Finalized {
            self.departed.remove(&id);
        }
        (self.epochs, self.has_news) = (None, true);
    }

    pub fn survey(&mut self, occasion: Occasion) {
        if self.survey.as_ref().is_none_or(|survey| survey.occasion == Occasion::Signal) {
            self.survey = Some(Survey { occasion, ends_at: None });
        }
    }

    pub fn is_surveying(&self) -> bool {
        self.survey.is_some()
    }

    pub fn stop(&mut self) {
        self.survey = None;
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.survey.as_ref()?.ends_at
    }

    pub fn step(&mut self, roster: &Roster) -> Option<Finding> {
        let running = roster.running_count();
        let has_all_answers = self.reports.len() == running && self.answers().count() == running;
        if let Some(survey) = &mut self.survey {
            let Some(ends_at) = survey.ends_at else {
                survey.ends_at = Some(Instant::now() + SURVEY_TIME);
                (self.epochs, self.has_news) = (None, true);
                return Some(self.ask());
            };
            let occasion = self.survey.take_if(|_| has_all_answers || ends_at <= Instant::now())?.occasion;
            return Some(self.report(occasion, roster));
        }
        if !self.is_enabled || running == 0 || self.reports.len() < running {
            return None;
        }
        let is_known = |id| roster.members.contains_key(&id);
        if self.epochs.take_if(|_| has_all_answers).is_some_and(|epochs| self.is_deadlock(&epochs, is_known)) {
            return Some(self.report(Occasion::Deadlock, roster));
        }
        if self.epochs.is_some() || !self.has_news || self.reports.values().any(|report| report.hope.is_some()) {
            return None;
        }
        (self.epochs, self.has_news) =
            (Some(self.reports.iter().map(|(id, report)| (*id, report.epoch)).collect()), false);
        Some(self.ask())
    }

    fn ask(&mut self) -> Finding {
        self.question += 1;
        Finding::Ask(self.question)
    }

    fn answers(&self) -> impl Iterator<Item = (ProcessId, &StallReport)> {
        self.reports.iter().filter(|(_, report)| report.question == self.question).map(|(id, report)| (*id, report))
    }

    fn report(&self, occasion: Occasion, roster: &Roster) -> Finding {
        Finding::Report(occasion, report::write(occasion, &self.answers().collect(), roster))
    }

    fn is_deadlock(&self, epochs: &BTreeMap<ProcessId, u64>, is_known: impl Fn(ProcessId) -> bool) -> bool {
        let is_stuck = |(id, report): (&ProcessId, &StallReport)| {
            epochs.get(id) == Some(&report.epoch)
                && report.hope.is_none()
                && report.picture.traffic.iter().all(|row| is_known(row.peer))
        };
        self.reports.iter().all(is_stuck) && !self.has_packets_in_flight()
    }

    /// Whether a running rank has yet to receive something that was sent to it.
    fn has_packets_in_flight(&self) -> bool {
        let running = || self.reports.iter().map(|(id, report)| (id, &report.picture.traffic));
        let received: BTreeMap<_, _> =
            running().flat_map(|(&to, rows)| rows.iter().map(move |row| ((row.peer, to), row.received))).collect();
        running().chain(&self.departed).any(|(&from, rows)| {
            let mut to_running = rows.iter().filter(|row| self.reports.contains_key(&row.peer));
            to_running.any(|row| row.sent > received.get(&(from, row.peer)).copied().unwrap_or(0))
        })
    }
}

#[cfg(test)]
mod tests;
