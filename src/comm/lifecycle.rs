//! The start and end of MPI in a process.
//!
//! The world model and any number of sessions share one engine, which the first of them starts. Most launchers let
//! a process leave its job only once. `MPI_Finalize` does so if no session has been opened; otherwise another might
//! follow, and the process leaves as it exits.

use super::{Comm, dynamic, mailbox, ulfm};
use crate::error::Result;
use crate::os::lock::{self, Guarded};
use crate::pml::{self, Context, Members, Peer};
use crate::runtime::sites::{Citation, annotate};
use crate::runtime::{self, Job};
use crate::{coll, ensure, error, os};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Acquire, Ordering::Release};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

impl ThreadLevel {
    pub const ALL: [ThreadLevel; 4] = [Self::Single, Self::Funneled, Self::Serialized, Self::Multiple];

    pub fn name(self) -> &'static str {
        ["MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", "MPI_THREAD_MULTIPLE"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.name() == name.trim())
    }
}

// Any thread may ask about these at any thread level, so they are not under the engine lock.
static INITIALIZED: OnceLock<(ThreadLevel, os::caller::Thread)> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);
static OPEN_SESSIONS: AtomicUsize = AtomicUsize::new(0);

struct Predefined {
    world: Rc<Comm>,
    own: Rc<Comm>,
}

static PREDEFINED: Guarded<RefCell<Option<Predefined>>> = Guarded::new(RefCell::new(None));
static IS_ENGINE_RUNNING: Guarded<Cell<bool>> = Guarded::new(Cell::new(false));
/// The process that opened the first session. A child that it forks inherits its exit handler, but is no rank.
static SESSION_OWNER: Guarded<Cell<Option<u32>>> = Guarded::new(Cell::new(None));

pub fn is_initialized() -> bool {
    INITIALIZED.get().is_some()
}

pub fn is_finalized() -> bool {
    FINALIZED.load(Acquire)
}

/// Whether the world model or a session is open.
pub fn is_active() -> bool {
    (is_initialized() && !is_finalized()) || OPEN_SESSIONS.load(Acquire) > 0
}

/// The level of the world model. Without one, any thread may call.
pub fn thread_level() -> ThreadLevel {
    INITIALIZED.get().map_or(ThreadLevel::Multiple, |&(level, _)| level)
}

pub fn is_main_thread() -> bool {
    INITIALIZED.get().is_some_and(|&(_, main)| main == os::caller::Thread::current())
}

pub fn world() -> Result<Rc<Comm>> {
    predefined(|comms| &comms.world)
}

/// `MPI_COMM_SELF`.
pub fn own() -> Result<Rc<Comm>> {
    predefined(|comms| &comms.own)
}

fn predefined(choose: fn(&Predefined) -> &Rc<Comm>) -> Result<Rc<Comm>> {
    PREDEFINED.borrow().as_ref().map(choose).cloned().ok_or_else(|| {
        error!(
            Other,
            "{}",
            if is_finalized() { "MPI_Finalize has been called" } else { "MPI_Init has not been called" }
        )
    })
}

/// Opens the world model. Every thread level is granted as asked.
pub fn init(level: ThreadLevel) -> Result<()> {
    ensure!(!is_initialized(), Other, "MPI can be initialised only once");
    if level == ThreadLevel::Multiple {
        lock::expect_threads();
    }
    let job = start_engine()?;
    PREDEFINED.replace(Some(Predefined { world: whole_job(job, "world"), own: alone()? }));
    INITIALIZED.get_or_init(|| (level, os::caller::Thread::current()));
    Ok(())
}

/// Closes the world model, once every member that is alive has come to do so.
pub fn finalize() -> Result<()> {
    let (job, world) = (runtime::job()?, world()?);
    ulfm::finalize(&world)?;
    if !job.survives_failures() {
        // The user may have revoked the world's own context.
        whole_job(job, "finalize").team().barrier()?;
    }
    pml::flush();
    PREDEFINED.take();
    FINALIZED.store(true, Release);
    if SESSION_OWNER.get().is_none() { stop_engine(job) } else { Ok(()) }
}

pub fn abort(code: i32, why: &str, citations: &[Citation]) -> ! {
    match runtime::job() {
        Ok(job) => job.abort_citing(code, why, citations),
        Err(_) => {
            eprintln!("tutti: {}", annotate(why, citations));
            std::process::exit(code)
        }
    }
}

impl Comm {
    /// Ends the job, or only this process if it is the only member and the job survives failures.
    pub fn abort(&self, code: i32, why: &str, citations: &[Citation]) -> ! {
        match runtime::joined_job() {
            Some(job) if job.survives_failures() && self.size() == 1 && !self.is_inter() => job.abort_alone(code, why),
            _ => abort(code, why, citations),
        }
    }
}

pub(super) fn open_session() -> Result<()> {
    lock::expect_threads();
    start_engine()?;
    if SESSION_OWNER.replace(Some(std::process::id())).is_none() {
        os::caller::at_exit(leave_at_exit);
    }
    OPEN_SESSIONS.fetch_add(1, Release);
    Ok(())
}

pub(super) fn close_session() {
    pml::flush();
    OPEN_SESSIONS.fetch_sub(1, Release);
}

fn start_engine() -> Result<&'static Job> {
    let job = runtime::job()?;
    if !IS_ENGINE_RUNNING.get() {
        coll::check_settings()?;
        // The fabric opens only for a whole job at once, and has been closed.
        let needs_fabric = || (0..job.size()).any(|rank| !pml::shares_memory(Peer(rank)));
        ensure!(
            !(is_finalized() && needs_fabric()),
            Other,
            "across hosts, the first session must open before MPI_Finalize"
        );
        job.rejoin()?;
        pml::start()?;
        mailbox::open();
        ulfm::start();
        IS_ENGINE_RUNNING.set(true);
    }
    Ok(job)
}

fn stop_engine(job: &Job) -> Result<()> {
    IS_ENGINE_RUNNING.set(false);
    dynamic::close_all_ports();
    pml::stop();
    job.finalize()
}

/// A new communicator of this process alone.
pub(super) fn alone() -> Result<Rc<Comm>> {
    Ok(Comm::assemble(mailbox::fresh_context()?.on_lane(0), Rc::new(Members::new([pml::me()])), None, None))
}

fn whole_job(job: &Job, purpose: &str) -> Rc<Comm> {
    Comm::assemble(Context(job.seed()).derive(purpose).on_lane(0), Rc::new(Members::range(job.size())), None, None)
}

/// With a session or the world model still open, the exit is premature, and the launcher reports it.
extern "C" fn leave_at_exit() {
    if is_active() || SESSION_OWNER.get() != Some(std::process::id()) {
        return;
    }
    let _held = lock::acquire();
    let left = std::panic::catch_unwind(|| runtime::job().and_then(stop_engine));
    if let Ok(Err(error)) = left {
        eprintln!("tutti: leaving the job: {error}");
    }
}
