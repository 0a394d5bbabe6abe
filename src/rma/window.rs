//! A window, and what this process knows of each of its ranks.

use super::control::{Control, LockKind};
use super::epochs::Epochs;
use super::hints::Hints;
use super::memory::Memory;
use super::messages::{Link, Server};
use super::outbox::{Outbox, Queue};
use super::rdma::RemoteMemory;
use super::regions::Regions;
use crate::coll::Team;
use crate::comm::Group;
use crate::error::{Error, Result};
use crate::os::lock::Guarded;
use crate::os::memory::Mapping;
use crate::os::pid::Pid;
use crate::pml::fabric::Exposure;
use crate::pml::{self, Peer, Rank, Signal};
use crate::{ensure, error};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

/// How a window was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// One rank's memory, as this process addresses it.
#[derive(Clone, Copy)]
pub struct Segment {
    pub base: *mut u8,
    pub size: usize,
    pub unit: usize,
}

/// How data reaches a target.
#[derive(Clone, Copy)]
pub(super) enum Path {
    Direct(Memory),
    Messages,
    Dead,
}

/// What lets this process access a target, apart from a fence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    None,
    /// Named in `MPI_Win_start`, but its post has not been taken yet.
    Started,
    Posted,
    Locked(LockKind),
    /// In a lock epoch that was asserted to need no lock.
    Trusted,
}

pub(super) struct Target {
    pub rank: Rank,
    pub peer: Peer,
    /// The window's number in that process.
    pub id: u64,
    pub size: usize,
    pub unit: usize,
    pub path: Cell<Path>,
    /// Its place among the control blocks of this host.
    pub control: Option<usize>,
    /// Whether it is the first of the ranks that share control blocks with it.
    pub leads_host: bool,
    pub queue: Queue,
    pub access: Cell<Access>,
    /// Its posts that no start has taken yet.
    pub posts: Cell<usize>,
    pub link: Link,
    pub remote: Cell<Option<RemoteMemory>>,
    /// What it has attached to a dynamic window: the truth for this process itself, and otherwise a copy.
    pub regions: RefCell<Regions>,
}

pub struct Window {
    pub(super) id: u64,
    pub(super) pid: Pid,
    pub(super) flavour: Flavour,
    pub(super) own: Segment,
    pub(super) group: Group,
    pub(super) team: Rc<Team>,
    pub(super) targets: Box<[Target]>,
    /// Before the memory that it opens to other hosts, so that it is dropped first.
    pub(super) exposure: Cell<Option<Exposure>>,
    /// Whether any rank has one.
    pub(super) has_exposures: Cell<bool>,
    /// Whether any target may have messages that wait for company.
    pub(super) has_queued: Cell<bool>,
    /// The control blocks of this host's ranks, then the memory that was allocated for them, or else their batches.
    pub(super) shared: Mapping,
    pub(super) outbox: Option<Outbox>,
    pub(super) epochs: Epochs,
    pub(super) server: Server,
    pub(super) hints: Hints,
    pub(super) first_death: Cell<Option<Rank>>,
    pub(super) changed: Signal,
}

type Registry = FxHashMap<u64, Weak<Window>>;

static WINDOWS: Guarded<RefCell<Registry>> = Guarded::new(RefCell::new(Registry::with_hasher(FxBuildHasher)));

impl Window {
    pub fn flavour(&self) -> Flavour {
        self.flavour
    }

    pub fn own_segment(&self) -> Segment {
        self.own
    }

    /// What its collective calls go by.
    pub fn channel(&self) -> &Rc<pml::Channel> {
        self.team.channel()
    }

    pub fn group(&self) -> &Group {
        &self.group
    }

    #[inline]
    pub fn checked_rank(&self, rank: i32) -> Result<Rank> {
        let size = self.targets.len();
        ensure!((rank as usize) < size, Rank, "rank {rank} is not in the window's 0..{size}");
        Ok(Rank(rank as u32))
    }

    /// The memory of `rank`, or of the first rank that has any. It is empty if loads and stores cannot reach it.
    pub fn shared_segment(&self, rank: Option<Rank>) -> Result<Segment> {
        ensure!(self.flavour != Flavour::Dynamic, RmaFlavor, "a dynamic window has no memory of its own to query");
        let first_with_memory = || self.targets.iter().find(|target| target.size > 0).unwrap_or(&self.targets[0]);
        let target = rank.map_or_else(first_with_memory, |rank| self.target(rank));
        // Among contiguous segments, even an empty one has a place, which programs count from.
        let has_place = target.size > 0 || (self.flavour == Flavour::Shared && !self.hints.allows_gaps());
        Ok(match target.path.get() {
            Path::Direct(Memory::Mapped(base)) if has_place => Segment { base, size: target.size, unit: target.unit },
            _ => Segment { base: std::ptr::null_mut(), size: 0, unit: target.unit },
        })
    }

    #[inline]
    pub(super) fn target(&self, rank: Rank) -> &Target {
        &self.targets[rank.index()]
    }

    pub(super) fn me(&self) -> &Target {
        self.target(self.team.channel().rank())
    }

    #[inline]
    pub(super) fn control(&self, target: &Target) -> Option<&Control> {
        // SAFETY: the mapping starts with a block for each rank of the host, and lives as long as the window.
        target.control.map(|index| unsafe { &*self.shared.base().cast::<Control>().add(index) })
    }

    /// The block of a target that is this process, or that it reaches directly.
    #[inline]
    pub(super) fn near_control(&self, target: &Target) -> &Control {
        self.control(target).expect("direct paths stay within a host")
    }

    /// Waits for `done`, unless the window is revoked or a rank that it depends on dies: `only`, or else any.
    pub(super) fn wait(&self, only: Option<&Target>, mut done: impl FnMut() -> bool) -> Result<()> {
        if done() {
            return Ok(());
        }
        pml::wait_until(|| if done() { Some(Ok(())) } else { self.check_alive(only).err().map(Err) })
    }

    #[inline]
    pub(super) fn check_not_revoked(&self) -> Result<()> {
        ensure!(!self.team.channel().is_revoked(), Revoked, "the window's communicator has been revoked");
        Ok(())
    }

    #[inline]
    pub(super) fn check_alive(&self, only: Option<&Target>) -> Result<()> {
        self.check_not_revoked()?;
        match (self.first_death.get(), only) {
            (Some(rank), None) => Err(failed(rank)),
            (Some(_), Some(target)) if matches!(target.path.get(), Path::Dead) => Err(failed(target.rank)),
            _ => Ok(()),
        }
    }

    /// Lets messages and news of deaths find the window.
    pub(super) fn register(self: &Rc<Self>) {
        WINDOWS.borrow_mut().insert(self.id, Rc::downgrade(self));
        pml::deaths().into_iter().for_each(|peer| self.mourn(peer));
    }

    pub(super) fn find(id: u64) -> Option<Rc<Self>> {
        WINDOWS.borrow().get(&id)?.upgrade()
    }

    pub(super) fn target_of(&self, peer: Peer) -> Option<&Target> {
        self.group.members().rank_of(peer).map(|rank| self.target(rank))
    }

    fn mourn(&self, peer: Peer) {
        if let Some(target) = self.target_of(peer) {
            target.path.set(Path::Dead);
            self.first_death.set(self.first_death.get().or(Some(target.rank)));
            self.changed.notify();
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        WINDOWS.borrow_mut().remove(&self.id);
    }
}

pub(super) fn on_death(peer: Peer) {
    let windows: Vec<_> = WINDOWS.borrow().values().filter_map(Weak::upgrade).collect();
    windows.iter().for_each(|window| window.mourn(peer));
}

#[cold]
pub(super) fn failed(rank: Rank) -> Error {
    error!(ProcFailed, "rank {rank} of the window has failed")
}
