//! Decides that a launch is deadlocked, from the reports of blocked ranks.
//!
//! Once every running rank has reported, the detector notes their epochs and asks again. If each answers with the same
//! epoch, then all were idle when the question went out, and each has looked for work since. Shared memory hides
//! nothing from such a look, and the counts of packets show that the network holds nothing either.
//!
//! Some ranks may also wait for each other while the rest run. Reports that suggest such a circle start a survey.

mod circles;
mod report;
mod survey;

use crate::head::roster::Roster;
use report::Scene;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use survey::{Step, Survey};
use tutti::runtime::protocol::{Caller, StallReport, Traffic};
use tutti::runtime::{Phase, ProcessId};

/// Time for the other ranks to get stuck too, which makes one report of two.
const CIRCLE_PATIENCE: Duration = Duration::from_secs(3);

type Answers<'a> = BTreeMap<ProcessId, &'a StallReport>;

/// Why a picture of the ranks is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Deadlock,
    Circle,
    Timeout(Duration),
    Signal,
}

pub enum Finding {
    /// A question for all ranks, and those whose stacks are wanted.
    Ask {
        question: u32,
        sampled: Vec<ProcessId>,
    },
    Report(Occasion, String),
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
    seeks_circles: bool,
    /// When to look for circles among the reports.
    looks_at: Option<Instant>,
    /// The ranks of the circles that the user knows of.
    encircled: BTreeSet<ProcessId>,
    /// A circle has been kept quiet once, as nobody seemed to run and a report of the whole job might follow.
    has_deferred: bool,
}

impl Detector {
    /// In a job that survives failures, a rank that still runs may break a circle by a revocation.
    pub fn new(is_enabled: bool, survives_failures: bool) -> Self {
        Self { is_enabled, seeks_circles: is_enabled && !survives_failures, ..Self::default() }
    }

    pub fn note(&mut self, from: ProcessId, report: StallReport) {
        self.has_news |=
            self.reports.get(&from).is_none_or(|old| (old.epoch, &old.hope) != (report.epoch, &report.hope));
        if self.seeks_circles && !report.picture.needs.is_empty() {
            self.looks_at.get_or_insert_with(|| Instant::now() + CIRCLE_PATIENCE);
        }
        self.reports.insert(from, report);
    }

    pub fn note_sample(&mut self, from: ProcessId, stack: Vec<Caller>) {
        if let Some(survey) = &mut self.survey {
            survey.note_sample(from, stack);
        }
    }

    pub fn note_departure(&mut self, from: ProcessId, traffic: Vec<Traffic>) {
        self.departed.insert(from, traffic);
    }

    /// An end may free others, so the answers so far prove nothing.
    pub fn note_end(&mut self, id: ProcessId, phase: Phase) {
        self.reports.remove(&id);
        self.survey.iter_mut().for_each(|survey| survey.note_end(id));
        if phase != Phase::Finalized {
            self.departed.remove(&id);
        }
        (self.epochs, self.has_news) = (None, true);
    }

    pub fn survey(&mut self, occasion: Occasion) {
        if self.survey.as_ref().is_none_or(|survey| !matches!(survey.occasion, Occasion::Timeout(_))) {
            self.survey = Some(Survey::new(occasion));
        }
    }

    pub fn is_surveying(&self) -> bool {
        self.survey.is_some()
    }

    pub fn stop(&mut self) {
        (self.survey, self.looks_at) = (None, None);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.survey.as_ref().map_or(self.looks_at, |survey| survey.round_ends_at)
    }

    pub fn step(&mut self, roster: &Roster, now: Instant) -> Option<Finding> {
        if self.survey.is_none()
            && self.looks_at.take_if(|time| *time <= now).is_some()
            && self.is_any_new(&circles::among(&self.answers()))
        {
            self.survey(Occasion::Circle);
        }
        if let Some(finding) = self.step_survey(roster, now) {
            return Some(finding);
        }
        let running = roster.running_count();
        if !self.is_enabled || self.is_surveying() || running == 0 || self.reports.len() < running {
            return None;
        }
        let has_all_answers = self.reports.values().all(|report| report.question == self.question);
        let is_known = |id| roster.members.contains_key(&id);
        if self.epochs.take_if(|_| has_all_answers).is_some_and(|epochs| self.is_deadlock(&epochs, is_known)) {
            let (occasion, answers) = (Occasion::Deadlock, self.answers());
            let scene = Scene { occasion, circles: circles::among(&answers), answers, samples: BTreeMap::new() };
            let finding = Finding::Report(occasion, report::write(&scene, roster));
            self.encircled.extend(scene.circles.concat());
            return Some(finding);
        }
        if self.epochs.is_some() || !self.has_news || self.reports.values().any(|report| report.hope.is_some()) {
            return None;
        }
        (self.epochs, self.has_news) =
            (Some(self.reports.iter().map(|(id, report)| (*id, report.epoch)).collect()), false);
        Some(self.ask(Vec::new()))
    }

    fn step_survey(&mut self, roster: &Roster, now: Instant) -> Option<Finding> {
        let mut survey = self.survey.take()?;
        let finding = match survey.step(&self.answers(), roster, now) {
            Step::Wait => None,
            Step::Ask { sampled } => {
                (self.epochs, self.has_news) = (None, true);
                Some(self.ask(sampled))
            }
            Step::Done => return self.conclude(&survey.scene(&self.answers()), roster),
        };
        self.survey = Some(survey);
        finding
    }

    fn conclude(&mut self, scene: &Scene, roster: &Roster) -> Option<Finding> {
        let stuck = scene.answers.values().filter(|report| report.hope.is_none()).count();
        let mut defers = || stuck == roster.running_count() && !std::mem::replace(&mut self.has_deferred, true);
        if scene.occasion == Occasion::Circle
            && (scene.circles.is_empty() || defers() || !self.is_any_new(&scene.circles))
        {
            return None;
        }
        self.encircled.extend(scene.circles.concat());
        Some(Finding::Report(scene.occasion, report::write(scene, roster)))
    }

    fn is_any_new(&self, circles: &[circles::Circle]) -> bool {
        circles.iter().flatten().any(|id| !self.encircled.contains(id))
    }

    fn ask(&mut self, sampled: Vec<ProcessId>) -> Finding {
        self.question += 1;
        Finding::Ask { question: self.question, sampled }
    }

    fn answers(&self) -> Answers<'_> {
        let answers = self.reports.iter().filter(|(_, report)| report.question == self.question);
        answers.map(|(id, report)| (*id, report)).collect()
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
