//! This process's lanes: opening them, and reaching their state.

use crate::error::Result;
use crate::os::lock::{self, Guarded, LANES, LaneKey, PerLane};
use crate::os::memory;
use crate::per_lane;
use crate::pml::ids::{Context, Peer};
use crate::pml::lane::{Lane, labels};
use crate::pml::members::Members;
use crate::pml::transport::shm;
use crate::pml::wake;
use crate::runtime::settings::{self, Choice, Transport};
use crate::runtime::{Board, Job};
use std::cell::{Cell, RefCell};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

static STATE: PerLane<RefCell<Option<Lane>>> = per_lane!(RefCell::new(None));
/// One bit for each lane. Written under the engine lock.
static OPEN: AtomicU32 = AtomicU32::new(0);
static JOB: Guarded<Cell<Option<&'static Job>>> = Guarded::new(Cell::new(None));
static PROCESS: OnceLock<Process> = OnceLock::new();

/// What any thread may know.
struct Process {
    me: Peer,
    board: Board,
    has_lanes: bool,
}

/// What other threads may see of a lane without holding it. Written by its holder.
#[repr(align(128))]
pub struct Activity {
    /// Steps of progress so far, wrapping.
    pub steps: AtomicU32,
    /// Set when a call leaves long requests under way, and cleared when none is left.
    pub is_left_running: AtomicBool,
}

pub static ACTIVITY: [Activity; LANES] =
    [const { Activity { steps: AtomicU32::new(0), is_left_running: AtomicBool::new(false) } }; LANES];

/// Opens lane 0. A process that `expects_threads` proposes to its host that there be more.
pub fn start(job: &'static Job, expects_threads: bool) -> Result<()> {
    let (settings, lane) = (settings::get(), Lane::open(job, 0)?);
    let is_wanted = if settings.lanes == Choice::Auto { expects_threads } else { settings.lanes == Choice::On };
    let is_possible =
        || settings.transport == Transport::Auto && memory::is_within_limits(LANES * shm::bytes_per_lane(job));
    let has_lanes = job.board().agree_on_lanes(if is_wanted && is_possible() { LANES as u32 } else { 1 }) > 1;
    PROCESS.get_or_init(|| Process { me: Peer(job.id().rank), board: job.board().clone(), has_lanes });
    wake::set_sleeper(job.board().sleeper(job.local_index()));
    JOB.set(Some(job));
    install(LaneKey::number(0), lane);
    Ok(())
}

fn install(key: LaneKey, lane: Lane) {
    STATE.get(key).replace(Some(lane));
    OPEN.fetch_or(1 << key.index(), Relaxed);
    review(key);
}

/// Decides whether a thread may hold a lane alone. The fabric and a watcher use state that is not the lane's.
pub fn review(key: LaneKey) {
    with(key, |lane| {
        if labels::is_watched() {
            lane.label_all_messages();
        }
        lock::share_lane(key, process().has_lanes && !labels::is_watched() && !lane.transports.has_fabric());
    });
}

fn number_for<'a>(context: Context, mut groups: impl Iterator<Item = &'a Members>) -> usize {
    let job = job();
    let is_whole_world =
        || job.local_ranks().len() == job.size() as usize && first(|lane| lane.transports.directory.is_alone());
    let is_here = |group: &Members| group.iter().all(|peer| job.local_ranks().binary_search(&peer.0).is_ok());
    if process().has_lanes && (is_whole_world() || groups.all(is_here)) { context.lane() } else { 0 }
}

/// The lane of a channel among these groups, and whether it has just been opened. Every member finds the same: the
/// context's own if all are ranks of one job on one host, and otherwise lane 0.
pub fn open_for<'a>(context: Context, groups: impl Iterator<Item = &'a Members>) -> Result<(LaneKey, bool)> {
    let key = LaneKey::number(number_for(context, groups));
    let is_new = !is_open(key);
    if is_new {
        install(key, Lane::open(job(), key.index())?);
    }
    Ok((key, is_new))
}

#[inline]
pub fn is_started() -> bool {
    OPEN.load(Relaxed) != 0
}

#[inline(always)]
fn process() -> &'static Process {
    PROCESS.get().expect("messaging has started")
}

#[inline]
pub fn me() -> Peer {
    process().me
}

#[inline(always)]
pub fn board() -> &'static Board {
    &process().board
}

/// Whether each rank on this host has a core to itself.
#[inline(always)]
pub fn has_own_core() -> bool {
    PROCESS.get().is_some_and(|process| !process.board.is_crowded())
}

pub fn job() -> &'static Job {
    JOB.get().expect("messaging has started")
}

/// Runs `work` on a lane. It must not reach that lane again, wait, or run a user's code.
#[inline(always)]
pub fn with<T>(key: LaneKey, work: impl FnOnce(&mut Lane) -> T) -> T {
    work(STATE.get(key).borrow_mut().as_mut().expect("the lane is open"))
}

#[inline(always)]
pub fn if_open<T>(key: LaneKey, work: impl FnOnce(&mut Lane) -> T) -> Option<T> {
    let mut lane = STATE.get(key).borrow_mut();
    Some(work(lane.as_mut()?))
}

#[inline(always)]
pub fn is_open(key: LaneKey) -> bool {
    OPEN.load(Relaxed) & 1 << key.index() != 0
}

#[inline(always)]
pub fn is_first_the_only() -> bool {
    OPEN.load(Relaxed) == 1
}

/// Lane 0 has the active messages, the fabric and the other jobs.
#[inline(always)]
pub fn first<T>(work: impl FnOnce(&mut Lane) -> T) -> T {
    with(LaneKey::number(0), work)
}

/// The numbers of the open lanes.
#[inline(always)]
pub fn numbers() -> impl Iterator<Item = usize> {
    let mut open = OPEN.load(Relaxed);
    std::iter::from_fn(move || {
        let number = (open != 0).then(|| open.trailing_zeros() as usize);
        open &= open.wrapping_sub(1);
        number
    })
}

/// Runs `work` on each open lane, as the results are asked for.
#[inline(always)]
pub fn map<T>(mut work: impl FnMut(&mut Lane) -> T) -> impl Iterator<Item = T> {
    numbers().map(move |number| with(LaneKey::number(number), &mut work))
}

#[inline(always)]
pub fn each(work: impl FnMut(&mut Lane)) {
    map(work).for_each(drop);
}
