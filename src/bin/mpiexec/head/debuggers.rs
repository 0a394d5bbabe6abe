//! Works with debuggers: one that holds `mpiexec` and attaches to the ranks, or one that runs as a rank.

use super::Head;
use super::fleet::HostId;
use crate::messages::Order;
use crate::mpir;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use tutti::runtime::ProcessId;
use tutti::runtime::protocol::Reply;

/// All of it is about the first job.
#[derive(Default)]
pub struct Debuggers {
    job: u32,
    table: mpir::Table,
    /// The ranks that wait in `MPI_Init`, until all do.
    held: BTreeSet<ProcessId>,
    /// The agent of the rank that reads our input has yet to say what became of a SIGINT.
    is_interrupt_open: bool,
}

impl Debuggers {
    pub fn new(job: u32, size: usize) -> Self {
        Self { job, table: mpir::Table::new(size), ..Self::default() }
    }
}

impl Head {
    pub(super) fn located(&mut self, job: u32, host: HostId, executable: &OsStr, pids: &[(u32, u32)]) {
        if job == self.debuggers.job {
            let login = self.fleet.name(host);
            self.debuggers.table.enter(login.rsplit_once('@').map_or(login, |(_user, name)| name), executable, pids);
        }
    }

    pub(super) fn hold(&mut self, id: ProcessId) {
        self.debuggers.held.insert(id);
        self.release_held();
    }

    pub(super) fn hold_no_longer(&mut self, ended: ProcessId) {
        self.debuggers.held.remove(&ended);
        self.release_held();
    }

    fn release_held(&mut self) {
        let Debuggers { job, table, held, .. } = &mut self.debuggers;
        if !held.is_empty() && held.len() == self.roster.jobs[job].running && self.verdict.is_open() {
            table.announce();
            std::mem::take(held).into_iter().for_each(|id| self.reply(id, &Reply::Done));
        }
    }

    /// Someone who types to a debugger means SIGINT for that alone. Only the rank's agent can tell whether there is one.
    pub(super) fn on_sigint(&mut self) {
        let reader = self.options.input_rank.map(|rank| ProcessId { job: self.debuggers.job, rank });
        let may_ask = self.verdict.is_open() && !self.debuggers.is_interrupt_open && is_input_live();
        // A host that has yet to start its ranks may never answer.
        let mut host_of =
            |id| self.roster.live(id).filter(|(it, job)| !job.starting.contains(&it.host)).map(|(it, _)| it.host);
        match reader.filter(|_| may_ask).and_then(|id| Some((id, host_of(id)?))) {
            Some((id, host)) => {
                self.debuggers.is_interrupt_open = true;
                self.fleet.send(host, Order::InterruptDebugger { id });
            }
            None => self.interrupt(libc::SIGINT),
        }
    }

    pub(super) fn interrupt_answered(&mut self, has_debugger: bool) {
        self.debuggers.is_interrupt_open = false;
        if !has_debugger && self.verdict.is_open() {
            self.interrupt(libc::SIGINT);
        }
    }
}

/// Whether standard input is a terminal, or a pipe or socket as from an editor, and not a file or `/dev/null`.
fn is_input_live() -> bool {
    let about = io::stdin().as_fd().try_clone_to_owned().and_then(|fd| File::from(fd).metadata());
    io::stdin().is_terminal() || about.is_ok_and(|about| about.file_type().is_fifo() || about.file_type().is_socket())
}
