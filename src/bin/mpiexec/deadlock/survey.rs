//! Takes a picture of a job in which some ranks may still run.
//!
//! The ranks answer the first question at different times, so a circle among the answers counts only if its ranks answer a
//! second one with the same epochs. Meanwhile, the ranks of a job that is out of time are asked for their stacks.

use super::report::Scene;
use super::{Answers, Occasion, circles};
use crate::head::roster::Roster;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use tutti::runtime::ProcessId;
use tutti::runtime::protocol::{Caller, StallReport};

/// Long enough for a blocked rank to wake twice.
const ROUND: Duration = Duration::from_millis(1500);

pub struct Survey {
    pub occasion: Occasion,
    /// None until the first question has gone out.
    pub round_ends_at: Option<Instant>,
    /// The answers to that, once its round is over.
    first_answers: Option<BTreeMap<ProcessId, StallReport>>,
    /// The ranks of the circles among those.
    suspects: Vec<ProcessId>,
    awaited_samples: BTreeSet<ProcessId>,
    samples: BTreeMap<ProcessId, Vec<Caller>>,
}

pub enum Step {
    Wait,
    Ask { sampled: Vec<ProcessId> },
    Done,
}

impl Survey {
    pub fn new(occasion: Occasion) -> Self {
        let (suspects, awaited_samples, samples) = Default::default();
        Self { occasion, round_ends_at: None, first_answers: None, suspects, awaited_samples, samples }
    }

    pub fn note_sample(&mut self, from: ProcessId, stack: Vec<Caller>) {
        self.awaited_samples.remove(&from);
        self.samples.insert(from, stack);
    }

    pub fn note_end(&mut self, id: ProcessId) {
        self.awaited_samples.remove(&id);
    }

    /// `answers` are those to the latest question.
    pub fn step(&mut self, answers: &Answers, roster: &Roster, now: Instant) -> Step {
        let Some(is_over) = self.round_ends_at.map(|end| end <= now) else { return self.ask(now) };
        if self.first_answers.is_some() {
            let is_complete =
                self.awaited_samples.is_empty() && self.suspects.iter().all(|id| answers.contains_key(id));
            return if is_complete || is_over { Step::Done } else { Step::Wait };
        }
        if answers.len() < roster.running_count() && !is_over {
            return Step::Wait;
        }
        self.first_answers = Some(answers.iter().map(|(&id, &report)| (id, report.clone())).collect());
        self.suspects = circles::among(answers).concat();
        if let Occasion::Timeout(_) = self.occasion {
            self.awaited_samples = roster.running().map(|(id, _)| id).filter(|id| !answers.contains_key(id)).collect();
        }
        if self.suspects.is_empty() && self.awaited_samples.is_empty() { Step::Done } else { self.ask(now) }
    }

    fn ask(&mut self, now: Instant) -> Step {
        self.round_ends_at = Some(now + ROUND);
        Step::Ask { sampled: self.awaited_samples.iter().copied().collect() }
    }

    /// After [`Step::Done`].
    pub fn scene(&self, latest: &Answers) -> Scene<'_> {
        let answers: Answers = self.first_answers.iter().flatten().map(|(&id, report)| (id, report)).collect();
        let is_unmoved = |id: &ProcessId| {
            latest
                .get(id)
                .is_some_and(|it| (it.epoch, &it.picture.needs) == (answers[id].epoch, &answers[id].picture.needs))
        };
        let unmoved = self.suspects.iter().filter(|id| is_unmoved(id)).map(|&id| (id, latest[&id])).collect();
        let samples = self.samples.iter().map(|(&id, stack)| (id, stack.as_slice())).collect();
        Scene { occasion: self.occasion, circles: circles::among(&unmoved), answers, samples }
    }
}
