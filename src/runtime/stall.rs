//! A blocked rank's part in finding deadlocks.
//!
//! A rank that has been blocked for a while tells `mpiexec`. Once all have, `mpiexec` puts a numbered question on the
//! boards. A rank answers only after each of its blocked threads has seen the question and then looked for work in
//! vain, so an answer with an unchanged epoch proves that nothing sent before the question could move the rank.

use super::Job;
use super::launcher::Launcher;
use super::protocol::{Call, Caller, POLLING, Picture, Request, StallReport, Traffic};
use crate::os::threads::{self, Parked, ThreadId, interrupts};
use crate::os::{crash, memory_monitor, process};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// The name of a thread that only serves other ranks, and so never ends a deadlock.
pub const PROGRESS_THREAD: &str = "tutti-progress";

const PATIENCE: Duration = Duration::from_secs(2);

/// The state of a wait that has slept, looked for work again and found none.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    /// Such as `MPI_Recv`.
    pub call: &'static str,
    /// Changes whenever anything is sent, arrives or completes, or any thread's wait begins or ends.
    pub epoch: u64,
    /// What outside the job the process waits for, such as "file I/O" or "a connection to a port".
    pub outside: Option<&'static str>,
    /// Whether other threads may call MPI meanwhile.
    pub thread_multiple: bool,
}

#[derive(Default)]
pub struct Memory {
    epoch: Option<(u64, Instant)>,
    blocked: BTreeMap<ThreadId, Questions>,
    /// Of the blocked threads, once a report is in sight.
    calls: BTreeMap<ThreadId, Call>,
    /// The epoch and the hope of the last report, which need no repeating.
    told: Option<(u64, Option<&'static str>)>,
    answered: u32,
}

/// What one thread saw on the board at its last two calls.
#[derive(Clone, Copy)]
struct Questions {
    seen: u32,
    /// The thread has looked for work since it saw this one.
    considered: Option<u32>,
}

impl Job {
    pub fn has_deadlocks_reported(&self) -> bool {
        matches!(self.launcher, Launcher::Own(_)) && super::settings::get().deadlock
    }

    /// Every wait calls this about four times a second while it gets nowhere, each time after looking for work.
    pub fn stalled(&self, stall: Stall, describe: impl FnOnce() -> Picture) {
        if !matches!(self.launcher, Launcher::Own(_)) {
            return;
        }
        let mut memory = self.stall.borrow_mut();
        let seen = self.board().question();
        let (considered, since) = memory.note(stall.epoch, seen);
        let is_overdue = since.elapsed() >= PATIENCE;
        if is_overdue || seen != memory.answered {
            memory.calls.entry(threads::current()).or_insert_with(|| this_call(stall.call));
        }
        let Some(question) = considered.filter(|&question| is_overdue || question != memory.answered) else { return };
        let (epoch, hope) = match self.look_for_hope(stall, &memory) {
            Ok(sleeps) => (stall.epoch.wrapping_add(sleeps << 32), None),
            Err(hope) => (stall.epoch, Some(hope)),
        };
        if question == memory.answered && memory.told == Some((epoch, hope)) {
            return;
        }
        let (mut calls, mut picture) = (Vec::from_iter(memory.calls.values().cloned()), describe());
        calls.sort();
        if hope.is_some() || memory.blocked.len() > 1 {
            // The process may make another call without this wait ending.
            picture.needs.clear();
        }
        self.report(&mut memory, question, (epoch, hope), calls, picture);
    }

    /// A test has found nothing. The program is free to stop testing, so this never counts towards a deadlock.
    pub fn polled(&self, question: u32, call: &str, describe: impl FnOnce() -> Picture) {
        let mut memory = self.stall.borrow_mut();
        if question != memory.answered {
            self.report(
                &mut memory,
                question,
                (0, Some(POLLING)),
                vec![this_call(call)],
                Picture { needs: Vec::new(), ..describe() },
            );
        }
    }

    fn report(
        &self, memory: &mut Memory, question: u32, (epoch, hope): (u64, Option<&'static str>), calls: Vec<Call>,
        picture: Picture,
    ) {
        if question != memory.answered {
            // The launcher may be about to end the job, and what the program printed shows how far it came.
            process::flush_c_output();
        }
        (memory.answered, memory.told) = (question, Some((epoch, hope)));
        let report = StallReport { question, epoch, hope: hope.map(str::to_owned), calls, picture };
        self.tell_mpiexec(&Request::Stalled { report });
    }

    /// Gives `mpiexec` the final counts of packets sent over the fabric, before [`Job::finalize`].
    pub fn leave(&self, traffic: Vec<Traffic>) {
        if !traffic.is_empty() {
            self.tell_mpiexec(&Request::Leaving { traffic });
        }
    }

    /// Either a reason why the process may go on, or a count that grows whenever one of its parked threads has run.
    fn look_for_hope(&self, stall: Stall, memory: &Memory) -> Result<u64, &'static str> {
        const THREAD: &str = "another thread";
        if let Some(outside) = stall.outside {
            return Err(outside);
        }
        // Where the job survives it, the end of this process frees those that wait for it.
        let end_matters = self.survives_failures();
        let has_effect = |signal| end_matters || crash::is_handled_by_program(signal);
        // Before the threads, which show the effect of a signal that has come meanwhile.
        if interrupts::from_timers().into_iter().any(has_effect) {
            return Err("a timer");
        }
        if interrupts::from_children().into_iter().any(has_effect) {
            return Err("a child process");
        }
        if !stall.thread_multiple && !end_matters {
            return Ok(0);
        }
        let all = threads::all().ok_or(THREAD)?;
        let is_free = |id: &&ThreadId| {
            let name = || threads::name(**id);
            !memory.blocked.contains_key(id)
                && !matches!(name().as_deref(), Some(PROGRESS_THREAD | memory_monitor::THREAD))
        };
        let free = all.iter().filter(is_free).map(|&id| threads::parked(id, &all));
        let parked: Vec<Parked> = free.collect::<Option<_>>().ok_or(THREAD)?;
        // A handler may not call MPI, but it may wake a thread that does.
        let may_be_woken = stall.thread_multiple && parked.iter().any(|thread| !thread.is_joining);
        if may_be_woken && interrupts::from_outside().any(crash::is_handled_by_program) {
            return Err("a signal handler");
        }
        Ok(parked.iter().map(|thread| thread.sleeps + 1).sum())
    }
}

fn this_call(name: &str) -> Call {
    let stack = threads::outside_callers().into_iter().map(|(file, address)| Caller { file: file.into(), address });
    Call { name: name.to_owned(), stack: stack.collect() }
}

impl Memory {
    /// Returns the latest question that every blocked thread has considered, and when the stall began.
    fn note(&mut self, epoch: u64, seen: u32) -> (Option<u32>, Instant) {
        if self.epoch.take_if(|(known, _)| *known != epoch).is_some() {
            self.blocked.clear();
            self.calls.clear();
        }
        let (_, since) = *self.epoch.get_or_insert_with(|| (epoch, Instant::now()));
        let thread = threads::current();
        let considered = self.blocked.get(&thread).map(|before| before.seen);
        self.blocked.insert(thread, Questions { seen, considered });
        (self.blocked.values().map(|questions| questions.considered).min().flatten(), since)
    }
}
