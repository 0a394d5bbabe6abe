//! The job that this process belongs to.

use super::join::{cannot_join, join};
use super::launcher::Launcher;
use super::protocol::{Manifest, Reply, Request};
use super::sites::{Citation, annotate};
use super::{Board, Phase, ProcessId};
use crate::error::Result;
use crate::os::lock::Guarded;
use crate::os::process;
use crate::{ensure, error};
use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::io::Write;

static JOB: Guarded<OnceCell<Result<Job>>> = Guarded::new(OnceCell::new());

/// Joins on first use. A failure to join is final.
pub fn job() -> Result<&'static Job> {
    JOB.get_or_init(join).as_ref().map_err(Clone::clone)
}

/// The job, if this process has joined it already.
pub fn joined_job() -> Option<&'static Job> {
    JOB.get()?.as_ref().ok()
}

/// Ends the job over an error that no call could report. Any lane may call it.
#[cold]
pub fn fatal(error: &crate::error::Error) -> ! {
    static ONLY_ONE: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _first = ONLY_ONE.lock();
    // SAFETY: a lane keeps the engine lock out, and the mutex the other lanes.
    match unsafe { JOB.read() }.get() {
        Some(Ok(job)) => job.abort(1, &error.to_string()),
        _ => unreachable!("messaging has started"),
    }
}

pub struct Job {
    pub(super) launcher: Launcher,
    pub(super) manifest: Manifest,
    /// The `mpiexec` that a process under another launcher, or none, starts when it needs one.
    pub(super) adopter: OnceCell<super::pmi::Client>,
    has_said_goodbye: Cell<bool>,
    rank: u32,
    appnum: Option<i32>,
    local_ranks: Vec<u32>,
    local_index: usize,
    host_identity: OnceCell<u128>,
    segment: File,
    board: Board,
    pub(super) stall: RefCell<super::stall::Memory>,
    pub(super) watched: RefCell<super::deaths::Watched>,
}

impl Job {
    pub(super) fn new(
        launcher: Launcher, manifest: Manifest, rank: u32, appnum: Option<i32>, segment: File,
    ) -> Result<Self> {
        let local_ranks = manifest.placement.neighbours_of(rank);
        let local_index = local_ranks.partition_point(|&other| other < rank);
        let board = Board::map(&segment, local_ranks.len()).map_err(cannot_join)?;
        ensure!(
            board.take_seat(local_index),
            Other,
            "process {} has already been rank {rank} of this job; each MPI program needs an mpiexec of its own",
            board.pid(local_index)
        );
        let host_identity = OnceCell::new();
        Ok(Self {
            launcher,
            manifest,
            adopter: OnceCell::new(),
            has_said_goodbye: Cell::new(false),
            rank,
            appnum,
            local_ranks,
            local_index,
            host_identity,
            segment,
            board,
            stall: RefCell::default(),
            watched: RefCell::default(),
        })
    }

    #[inline]
    pub fn id(&self) -> ProcessId {
        ProcessId { job: self.manifest.identity.job, rank: self.rank }
    }

    pub fn size(&self) -> u32 {
        self.manifest.placement.size()
    }

    pub fn appnum(&self) -> Option<i32> {
        self.appnum
    }

    pub fn universe_size(&self) -> Option<u32> {
        self.manifest.universe_size
    }

    /// Random, and the same in the whole job.
    pub fn seed(&self) -> u128 {
        self.manifest.identity.seed
    }

    /// The same in all jobs of one `mpiexec`, which tells each of the others' deaths.
    pub fn launch(&self) -> u64 {
        self.manifest.identity.launch
    }

    /// The first rank of each host, ascending.
    pub fn first_ranks(&self) -> Vec<u32> {
        self.manifest.placement.first_ranks()
    }

    pub fn secret(&self) -> &[u8; 16] {
        &self.manifest.identity.secret
    }

    /// Hosts are numbered from 0, in the order of their first ranks.
    pub fn host_of(&self, rank: u32) -> u32 {
        self.manifest.placement.host_of(rank)
    }

    /// The ranks on this host, ascending. A rank's position is its local index.
    pub fn local_ranks(&self) -> &[u32] {
        &self.local_ranks
    }

    pub fn local_index(&self) -> usize {
        self.local_index
    }

    /// Equal for processes that can share memory. The first call reads `/proc`.
    pub fn host_identity(&self) -> u128 {
        *self.host_identity.get_or_init(host_identity)
    }

    /// The memory file of this job and host. It starts with the board.
    pub fn segment(&self) -> &File {
        &self.segment
    }

    #[inline]
    pub fn board(&self) -> &Board {
        &self.board
    }

    /// Whether each rank of this host has a processor. One load; the answer can change as processes start and end.
    #[inline]
    pub fn has_own_core(&self) -> bool {
        !self.board.is_crowded()
    }

    pub fn survives_failures(&self) -> bool {
        self.manifest.survives_failures
    }

    /// What the spawning process passed to [`Job::spawn`], if this job was spawned.
    pub fn parent_port(&self) -> Option<&[u8]> {
        self.manifest.parent_port.as_deref()
    }

    /// Offers `value` to the other ranks, from the next fence on. A key is a short word, and is put once.
    pub fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        match &self.launcher {
            Launcher::Own(client) => client.tell(&Request::Put { key: key.to_owned(), value: value.to_vec() }),
            Launcher::Other(exchange) => exchange.put(key, value),
        }
    }

    /// Blocks, without progress, until every live rank has called it.
    pub fn fence(&self) -> Result<()> {
        match &self.launcher {
            Launcher::Own(client) => client.ask(&Request::Fence).map(drop),
            Launcher::Other(exchange) => exchange.fence(),
        }
    }

    pub fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let value = match &self.launcher {
            Launcher::Own(client) => match client.ask(&Request::Get { rank, key: key.to_owned() })? {
                Reply::Value { value } => value,
                _ => None,
            },
            Launcher::Other(exchange) => exchange.get(rank, key)?,
        };
        value.ok_or_else(|| error!(Other, "rank {rank} has not published its {key}"))
    }

    /// Lets `mpiexec` report the profile if the job cannot. The file need not stay open.
    pub fn entrust_journal(&self, ticket: crate::os::memory::Ticket) {
        if let Launcher::Own(client) = &self.launcher {
            // A launcher that is gone is noticed elsewhere.
            _ = client.ask(&Request::Journal { ticket });
        }
    }

    /// From here on, this process's exit is no failure. It waits for no other rank.
    pub fn finalize(&self) -> Result<()> {
        self.board.set_phase(self.local_index, Phase::Finalized);
        match &self.launcher {
            Launcher::Other(exchange) if !self.has_said_goodbye.replace(true) => exchange.finalize(),
            _ => Ok(()),
        }
    }

    /// Undoes [`Job::finalize`], for a session that starts afterwards.
    pub fn rejoin(&self) -> Result<()> {
        let has_left = self.board.phase(self.local_index) == Phase::Finalized;
        let can_return = self.size() == 1 || matches!(self.launcher, Launcher::Own(_));
        ensure!(!has_left || can_return, Other, "MPI can start again after its end only under Tutti's mpiexec");
        self.board.set_phase(self.local_index, Phase::Joined);
        Ok(())
    }

    /// Ends the whole job. The user sees one line: the rank and its host, then `why`.
    pub fn abort(&self, code: i32, why: &str) -> ! {
        self.abort_citing(code, why, &[])
    }

    /// [`Job::abort`], with the places of the calls that are to blame.
    pub fn abort_citing(&self, code: i32, why: &str, citations: &[Citation]) -> ! {
        process::flush_c_output();
        if !self.tell_mpiexec(&Request::Abort { code, why: why.to_owned(), citations: citations.to_vec() }) {
            self.complain(&annotate(why, citations));
            self.launcher.exchange().abort(exit_status_of_abort(code));
        }
        process::exit_now(exit_status_of_abort(code))
    }

    /// Ends this process alone if the job survives failures, and otherwise the whole job.
    pub fn abort_alone(&self, code: i32, why: &str) -> ! {
        if !self.survives_failures() {
            self.abort(code, why);
        }
        process::flush_c_output();
        process::exit_now(exit_status_of_abort(code))
    }

    /// One line for the user, with the rank and its host.
    pub fn complain(&self, why: &str) {
        complain(&format!("rank {} on {}: {why}", self.rank, process::host_name()));
    }

    /// Returns whether Tutti's `mpiexec` started this process, and took the request.
    pub(super) fn tell_mpiexec(&self, request: &Request) -> bool {
        matches!(&self.launcher, Launcher::Own(client) if client.tell(request).is_ok())
    }
}

/// An abort never looks like success, whatever the low byte of its code.
pub fn exit_status_of_abort(code: i32) -> u8 {
    (code as u8).max(1)
}

pub(super) fn complain(line: &str) {
    // One write, so that the lines of different ranks stay apart. There is nowhere to report its failure.
    let _ = std::io::stderr().write_all(format!("tutti: {line}\n").as_bytes());
}

pub(super) fn host_identity() -> u128 {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let facts = format!("{boot} {} {}", process::pid_namespace(), process::host_name());
    siphasher::sip128::SipHasher13::new().hash(facts.as_bytes()).as_u128()
}
