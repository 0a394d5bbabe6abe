//! The start of a job's shared segment on one host: who has joined, who sleeps, and who has died.

use super::ProcessId;
use crate::os::cpu::{self, CPU_SET_WORDS, CpuSet, Place};
use crate::os::memory::{Mapped, Mapping, page_size};
use crate::os::pid::Pid;
use crate::os::{doorbell, futex};
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// Pages of the log cost nothing until a death is written to them.
const MOST_DEATHS: usize = 1 << 16;

/// Set and cleared by the agent, or under another launcher by the host's first rank.
const HOST_IS_FULL: u32 = 1;
/// Set by the last rank to join, if the ranks together may use fewer processors than they are.
const CPUSETS_OVERLAP: u32 = 2;

#[repr(C, align(128))]
struct Header {
    /// Raised with Release by whoever has filled an entry of the log.
    deaths: AtomicU32,
    /// The number of the launcher's latest question to stalled ranks. Written by the agent, with Release.
    question: AtomicU32,
    /// Raised by each rank as it joins, with AcqRel, after it has added to `cpus`.
    joined: AtomicU32,
    /// The reasons not to spin, as bits. Relaxed: they are only advice.
    crowded: AtomicU32,
    /// How many lanes the ranks use among themselves. It goes once from zero to the first proposal; relaxed.
    lanes: AtomicU32,
    /// Whether the ranks take the host to have a GPU, plus one. Written like `lanes`.
    gpus: AtomicU32,
    /// The union of the ranks' cpusets.
    cpus: [AtomicU64; CPU_SET_WORDS],
}

#[repr(C, align(128))]
struct Seat {
    sleeper: Sleeper,
    /// A [`Pid`]. Written by the seat's rank, before it leaves `Phase::Started`.
    pid: AtomicU64,
    /// Written by the seat's rank, with Release.
    phase: AtomicU32,
    /// A [`Place`], each instance plus one. Written like `pid`, so that it stays the same if the rank moves.
    place: [AtomicU32; 3],
}

/// How far a process has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Phase {
    /// It has not called MPI.
    Started,
    Joined,
    Finalized,
}

/// A view of the start of a segment. All zeros is a valid, empty board.
#[derive(Clone)]
pub struct Board {
    header: Mapped<Header>,
    seats: Mapped<[Seat]>,
    /// Each entry goes once from zero to a process id, by compare-and-swap, so a writer's death harms nobody.
    log: Mapped<[AtomicU64]>,
}

impl Board {
    /// A multiple of the page size. Most of it is the log of deaths, which should stay untouched.
    pub fn bytes(local_count: usize) -> usize {
        (Self::log_offset(local_count) + MOST_DEATHS * size_of::<AtomicU64>()).next_multiple_of(page_size())
    }

    const fn log_offset(local_count: usize) -> usize {
        size_of::<Header>() + local_count * size_of::<Seat>()
    }

    /// The segment grows to hold the board, if it must.
    pub fn map(segment: &File, local_count: usize) -> std::io::Result<Self> {
        Ok(Self::within(&Arc::new(Mapping::new(segment, Self::bytes(local_count))?), local_count))
    }

    /// The board at the start of a segment that is mapped already.
    pub fn within(segment: &Arc<Mapping>, local_count: usize) -> Self {
        // SAFETY: the three parts hold only atomics.
        unsafe {
            Self {
                header: segment.items::<Header>(0, 1).part(|only| &only[0]),
                seats: segment.items(size_of::<Header>(), local_count),
                log: segment.items(Self::log_offset(local_count), MOST_DEATHS),
            }
        }
    }

    pub fn sleeper(&self, local_index: usize) -> Mapped<Sleeper> {
        self.seats.part(|seats| &seats[local_index].sleeper)
    }

    /// How many lanes the ranks of this host use. The first to ask decides for all, so nobody waits.
    pub fn agree_on_lanes(&self, proposal: u32) -> u32 {
        self.header.lanes.compare_exchange(0, proposal, Relaxed, Relaxed).err().unwrap_or(proposal)
    }

    /// Likewise, whether the host has a GPU.
    pub fn agree_on_gpus(&self, proposal: bool) -> bool {
        self.header
            .gpus
            .compare_exchange(0, 1 + u32::from(proposal), Relaxed, Relaxed)
            .map_or_else(|it| it > 1, |_| proposal)
    }

    #[inline]
    pub fn death_count(&self) -> usize {
        self.header.deaths.load(Acquire) as usize
    }

    /// `i` is below `death_count()`. The log names each process once, and may name processes of other jobs.
    pub fn death(&self, i: usize) -> ProcessId {
        ProcessId::from_bits(self.log[i].load(Relaxed))
    }

    /// Adds to the log of deaths, and wakes every rank.
    pub fn announce_death(&self, dead: ProcessId) {
        let bits = dead.to_bits();
        let holds_it =
            |entry: &AtomicU64| entry.compare_exchange(0, bits, AcqRel, Acquire).err().is_none_or(|old| old == bits);
        if let Some(index) = self.log.iter().position(holds_it) {
            self.header.deaths.fetch_max(index as u32 + 1, Release);
        }
        self.wake_all();
    }

    pub fn question(&self) -> u32 {
        self.header.question.load(Acquire)
    }

    pub fn ask(&self, question: u32) {
        self.header.question.store(question, Release);
    }

    fn wake_all(&self) {
        fence(SeqCst);
        self.seats.iter().for_each(|seat| seat.sleeper.wake());
    }

    pub fn phase(&self, local_index: usize) -> Phase {
        match self.seats[local_index].phase.load(Acquire) {
            0 => Phase::Started,
            1 => Phase::Joined,
            _ => Phase::Finalized,
        }
    }

    pub fn set_phase(&self, local_index: usize, phase: Phase) {
        self.seats[local_index].phase.store(phase as u32, Release);
    }

    /// Nobody until the rank has joined.
    pub fn pid(&self, local_index: usize) -> Pid {
        Pid::from_bits(self.seats[local_index].pid.load(Relaxed))
    }

    /// Where the rank ran when it joined, once it has.
    pub fn place(&self, local_index: usize) -> Option<Place> {
        let place = || self.seats[local_index].place.each_ref().map(|instance| instance.load(Relaxed).checked_sub(1));
        (self.phase(local_index) != Phase::Started).then(place)
    }

    /// Seats the calling process. Returns false if another process has had the seat.
    pub fn take_seat(&self, local_index: usize) -> bool {
        if self.seats[local_index].pid.compare_exchange(0, Pid::own().to_bits(), AcqRel, Acquire).is_err() {
            return false;
        }
        let is_placed = self.seats.len() > cpu::MOST_UNPLACED_RANKS;
        for (shared, own) in self.seats[local_index].place.iter().zip(is_placed.then(cpu::place).unwrap_or_default()) {
            shared.store(own.map_or(0, |instance| instance + 1), Relaxed);
        }
        self.set_phase(local_index, Phase::Joined);
        for (shared, own) in self.header.cpus.iter().zip(CpuSet::allowed().0).filter(|(_, own)| *own != 0) {
            shared.fetch_or(own, Relaxed);
        }
        let is_last = self.header.joined.fetch_add(1, AcqRel) as usize + 1 == self.seats.len();
        if is_last && CpuSet(self.header.cpus.each_ref().map(|word| word.load(Relaxed))).count() < self.seats.len() {
            self.header.crowded.fetch_or(CPUSETS_OVERLAP, Relaxed);
        }
        true
    }

    pub fn have_all_joined(&self) -> bool {
        self.header.joined.load(Acquire) as usize == self.seats.len()
    }

    /// Whether the host has more ranks than processors for them.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.header.crowded.load(Relaxed) != 0
    }

    pub fn set_host_crowded(&self, is_crowded: bool) {
        let reasons = &self.header.crowded;
        if is_crowded {
            reasons.fetch_or(HOST_IS_FULL, Relaxed)
        } else {
            reasons.fetch_and(!HOST_IS_FULL, Relaxed)
        };
    }
}

/// How to wake a rank. The rank announces its sleep here; anyone may end it.
#[repr(C)]
pub struct Sleeper {
    pub state: AtomicU32,
    /// The name of the doorbell that the rank polls, written before `state` first becomes `ON_DOORBELL`.
    pub doorbell: AtomicU64,
}

impl Sleeper {
    pub const AWAKE: u32 = 0;
    pub const ON_FUTEX: u32 = 1;
    pub const ON_DOORBELL: u32 = 2;

    /// Whether the rank has said that it is going to sleep.
    #[inline]
    pub fn is_asleep(&self) -> bool {
        self.state.load(Relaxed) != Self::AWAKE
    }

    /// The caller orders its news before this call, against the sleeper's last look.
    #[inline]
    pub fn wake(&self) {
        if self.is_asleep() {
            self.rouse();
        }
    }

    #[inline(never)]
    fn rouse(&self) {
        match self.state.swap(Self::AWAKE, AcqRel) {
            Self::ON_FUTEX => futex::wake_all(&self.state),
            Self::ON_DOORBELL => doorbell::ring(self.doorbell.load(Relaxed)),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory::create_file;

    #[test]
    fn a_death_is_logged_once_and_wakes_sleepers() {
        let board = Board::map(&create_file().unwrap(), 3).unwrap();
        board.sleeper(2).state.store(Sleeper::ON_FUTEX, Relaxed);
        let [first, second] = [0, 5].map(|rank| ProcessId { job: 9, rank });
        [first, second, first].into_iter().for_each(|dead| board.announce_death(dead));
        assert_eq!((board.death_count(), board.death(0), board.death(1)), (2, first, second));
        assert_eq!(board.sleeper(2).state.load(Relaxed), Sleeper::AWAKE);
        assert_eq!((board.take_seat(1), board.take_seat(1), board.phase(1)), (true, false, Phase::Joined));
    }
}
