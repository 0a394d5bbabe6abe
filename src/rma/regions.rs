//! The memory that is attached to a dynamic window.
//!
//! An origin on the same host checks its accesses against a copy of the target's table. It keeps that up to date by
//! reading the new entries of the target's log of changes, straight out of the target's memory.

use super::memory::Memory;
use super::window::{Flavour, Target, Window};
use crate::error::Result;
use crate::os::process_memory::Extent;
use crate::{ensure, error};
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A region's start and end, and how often it is attached now. Only an empty one can be so more than once.
type Change = [u64; 3];

/// A log may be this much longer than twice its table before it is begun anew.
const SLACK: usize = 64;

#[derive(Default)]
pub struct Regions {
    table: BTreeMap<[u64; 2], u64>,
    /// Only the owner keeps one.
    log: Vec<Change>,
    /// How often the log has been begun anew, above 32 bits of its length.
    version: u64,
}

impl Regions {
    fn insert(&mut self, start: u64, end: u64) -> Result<()> {
        let neighbours =
            self.table.range(..[start, end]).next_back().into_iter().chain(self.table.range([start, end]..).next());
        let overlaps = neighbours.into_iter().any(|(&[first, last], _)| first < end && start < last);
        ensure!(
            !overlaps,
            RmaAttach,
            "the {} bytes at {start:#x} overlap memory that is attached already",
            end - start
        );
        self.record([start, end, self.table.get(&[start, end]).map_or(1, |times| times + 1)]);
        Ok(())
    }

    fn remove(&mut self, start: u64) -> Result<()> {
        let found = self.table.range([start, 0]..=[start, u64::MAX]).next();
        let (&[_, end], times) = found.ok_or_else(|| error!(Arg, "no memory is attached at {start:#x}"))?;
        self.record([start, end, times - 1]);
        Ok(())
    }

    fn apply(&mut self, [start, end, times]: Change) {
        match times {
            0 => self.table.remove(&[start, end]),
            _ => self.table.insert([start, end], times),
        };
    }

    fn record(&mut self, change: Change) {
        self.apply(change);
        self.log.push(change);
        let mut beginnings = self.version >> 32;
        if self.log.len() > 2 * self.table.len() + SLACK {
            self.log = self.as_changes().collect();
            beginnings += 1;
        }
        self.version = beginnings << 32 | self.log.len() as u64;
    }

    /// Catches up with an owner's `version`. `read` fills changes from a position in its log.
    fn follow(&mut self, version: u64, read: impl FnOnce(usize, &mut [Change]) -> io::Result<()>) -> io::Result<()> {
        let is_same_log = version >> 32 == self.version >> 32;
        let known = if is_same_log { self.version as u32 as usize } else { 0 };
        let mut changes = vec![Change::default(); version as u32 as usize - known];
        read(known, &mut changes)?;
        if !is_same_log {
            self.table.clear();
        }
        if changes.len() < self.table.len() {
            changes.into_iter().for_each(|change| self.apply(change));
        } else {
            self.rebuild(changes);
        }
        self.version = version;
        Ok(())
    }

    /// Applies many changes at once. A tree is built from a sorted list far faster than by insertions.
    fn rebuild(&mut self, mut changes: Vec<Change>) {
        changes.splice(..0, self.as_changes());
        changes.sort_by_key(|&[start, end, _]| [start, end]);
        let latest = changes.chunk_by(|one, next| one[..2] == next[..2]).filter_map(<[_]>::last);
        self.table = latest.filter(|change| change[2] > 0).map(|&[start, end, times]| ([start, end], times)).collect();
    }

    fn as_changes(&self) -> impl Iterator<Item = Change> {
        self.table.iter().map(|(&[start, end], &times)| [start, end, times])
    }

    /// Whether every byte is attached, in one region or in several that touch.
    fn covers(&self, extent: Extent) -> bool {
        let Some(end) = extent.start.checked_add(extent.length) else { return false };
        let mut reached = extent.start;
        while reached < end {
            match self.table.range(..=[reached, u64::MAX]).next_back() {
                Some((&[_, last], _)) if last > reached => reached = last,
                _ => return false,
            }
        }
        true
    }
}

impl Window {
    pub fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        let start = base.expose_provenance() as u64;
        self.change_regions(|regions| regions.insert(start, start.saturating_add(size as u64)))?;
        if super::device::is_on_device(base, size) {
            self.admit_device_memory();
        }
        Ok(())
    }

    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.change_regions(|regions| regions.remove(base.addr() as u64))
    }

    fn change_regions(&self, change: impl FnOnce(&mut Regions) -> Result<()>) -> Result<()> {
        ensure!(self.flavour == Flavour::Dynamic, RmaFlavor, "the window was not made by MPI_Win_create_dynamic");
        let (control, mut regions) = (self.near_control(self.me()), self.me().regions.borrow_mut());
        control.atomically(self.pid, || {
            change(&mut regions)?;
            control.log.store(regions.log.as_ptr().expose_provenance() as u64, Relaxed);
            control.log_version.store(regions.version, Release);
            Ok(())
        })
    }

    /// Brings the copy of a target's table up to date.
    pub(super) fn refresh_regions(&self, target: &Target, memory: Memory) -> io::Result<()> {
        let (control, mut regions) = (self.near_control(target), target.regions.borrow_mut());
        if control.log_version.load(Acquire) == regions.version {
            return Ok(());
        }
        control.atomically(self.pid, || {
            regions.follow(control.log_version.load(Relaxed), |first, changes| {
                let start = control.log.load(Relaxed) + (first * size_of::<Change>()) as u64;
                let extent = Extent { start, length: size_of_val(changes) as u64 };
                if changes.is_empty() { Ok(()) } else { memory.read(&[extent], bytemuck::cast_slice_mut(changes)) }
            })
        })
    }

    /// The first of `extents` that is not all in the target's window.
    pub(super) fn first_outside(&self, target: &Target, extents: &[Extent]) -> Option<Extent> {
        let regions = target.regions.borrow();
        extents.iter().copied().find(|&extent| match self.flavour {
            Flavour::Dynamic => !regions.covers(extent),
            _ => extent.start.saturating_add(extent.length) > target.size as u64,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_follows_by_reading_about_as_many_changes_as_were_made() {
        [2, 300].into_iter().for_each(follow_one_change_in);
    }

    fn follow_one_change_in(odds: u32) {
        let (mut owner, mut copy, mut read) = (Regions::default(), Regions::default(), 0);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let start = 10 * random.u64(..500);
            owner.insert(start, start + 10).or_else(|_| owner.remove(start)).unwrap();
            let from_log = |first: usize, changes: &mut [Change]| {
                read += changes.len();
                changes.copy_from_slice(&owner.log[first..]);
                Ok(())
            };
            if random.u32(..odds) == 0 {
                copy.follow(owner.version, from_log).unwrap();
                assert_eq!(copy.table, owner.table);
                assert_eq!(copy.covers(Extent { start, length: 10 }), owner.covers(Extent { start, length: 10 }));
            }
        }
        assert!(owner.version >> 32 > 0 && read < 2 * 5000, "{read} changes were read");
    }

    #[test]
    fn regions_may_touch_but_not_overlap() {
        let mut regions = Regions::default();
        for (start, end, accepted) in [(20, 30, true), (10, 20, true), (40, 50, true), (29, 31, false), (5, 60, false)]
        {
            assert_eq!(regions.insert(start, end).is_ok(), accepted);
        }
        let covers = |regions: &Regions, start, length| regions.covers(Extent { start, length });
        assert!(covers(&regions, 10, 20) && covers(&regions, 49, 1));
        assert!(!covers(&regions, 9, 2) && !covers(&regions, 25, 20) && !covers(&regions, 45, u64::MAX));
        assert!(regions.remove(21).is_err() && regions.remove(20).is_ok() && !covers(&regions, 10, 11));
    }
}
