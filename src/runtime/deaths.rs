//! Notices the deaths on this host that no launcher will announce: under other launchers, and in connected jobs.

use super::launcher::Launcher;
use super::{Board, Job, Phase, ProcessId};
use crate::os::handover;
use crate::os::pid::Pid;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Watched {
    strangers: Vec<Seat>,
    last_look: Option<Instant>,
}

#[derive(Clone)]
struct Seat {
    id: ProcessId,
    board: Board,
    local_index: usize,
}

impl Seat {
    fn is_dead(&self) -> bool {
        let is_joined = || self.board.phase(self.local_index) == Phase::Joined;
        // Asked again because the process may finalize and exit in between.
        is_joined() && self.board.pid(self.local_index).has_ended() && is_joined()
    }
}

impl Job {
    /// Adds a process of another job on this host to those that [`Job::look_for_deaths`] looks at.
    pub fn watch(&self, id: ProcessId, board: Board, local_index: usize) {
        self.watched.borrow_mut().strangers.push(Seat { id, board, local_index });
    }

    pub fn stop_watching(&self, id: ProcessId) {
        self.watched.borrow_mut().strangers.retain(|seat| seat.id != id);
    }

    /// Whether a process of this host has ended. For one in another PID namespace, only the launcher can tell.
    pub fn has_ended(&self, pid: Pid) -> bool {
        let board = self.board();
        let seat_of = |dead: ProcessId| self.local_ranks().binary_search(&dead.rank).ok();
        let deaths = (0..board.death_count()).map(|i| board.death(i)).filter(|dead| dead.job == self.id().job);
        pid.has_ended() || deaths.filter_map(seat_of).any(|seat| board.pid(seat) == pid)
    }

    /// Puts on this job's board those that have ended without finalizing, and answers those that ask for a memory file.
    /// Slow waits call it as often as they like.
    pub fn look_for_deaths(&self) {
        handover::serve();
        let mut watched = self.watched.borrow_mut();
        let unguarded = if matches!(self.launcher, Launcher::Own(_)) { &[] } else { self.local_ranks() };
        if (unguarded.len() < 2 && watched.strangers.is_empty())
            || watched.last_look.is_some_and(|at| at.elapsed() < INTERVAL)
        {
            return;
        }
        watched.last_look = Some(Instant::now());
        let board = self.board();
        let seat =
            |(local_index, &rank)| Seat { id: ProcessId { rank, ..self.id() }, board: board.clone(), local_index };
        let is_news = |seat: &Seat| (0..board.death_count()).all(|i| board.death(i) != seat.id);
        let seats = unguarded.iter().enumerate().map(seat).chain(watched.strangers.iter().cloned());
        seats.filter(is_news).filter(Seat::is_dead).for_each(|seat| board.announce_death(seat.id));
    }
}
