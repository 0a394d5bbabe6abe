//! The memory that is attached to a dynamic window.
//!
//! An origin on the same host checks its accesses against a copy of the target's table, which it reads out of the
//! target's memory whenever the table's version has changed.

use super::memory::Memory;
use super::window::{Flavour, Target, Window};
use crate::error::Result;
use crate::os::process_memory::Extent;
use crate::{ensure, error};
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The start and end of each region, in ascending order.
#[derive(Default)]
pub struct Regions {
    table: Vec<[u64; 2]>,
    version: u64,
}

impl Regions {
    fn insert(&mut self, start: u64, end: u64) -> Result<()> {
        let index = self.table.partition_point(|&region| region < [start, end]);
        let neighbours = &self.table[index.saturating_sub(1)..self.table.len().min(index + 1)];
        let overlaps = neighbours.iter().any(|&[first, last]| first < end && start < last);
        ensure!(
            !overlaps,
            RmaAttach,
            "the {} bytes at {start:#x} overlap memory that is attached already",
            end - start
        );
        self.table.insert(index, [start, end]);
        Ok(())
    }

    fn remove(&mut self, start: u64) -> Result<()> {
        let index = self.table.binary_search_by_key(&start, |region| region[0]);
        self.table.remove(index.map_err(|_| error!(Arg, "no memory is attached at {start:#x}"))?);
        Ok(())
    }

    /// Whether every byte is attached, in one region or in several that touch.
    fn covers(&self, extent: Extent) -> bool {
        let Some(end) = extent.start.checked_add(extent.length) else { return false };
        let mut reached = extent.start;
        let regions = self.table[self.table.partition_point(|region| region[1] <= reached)..].iter();
        for &[first, last] in regions {
            if first > reached || reached >= end {
                break;
            }
            reached = last;
        }
        reached >= end
    }
}

impl Window {
    pub fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        let start = base.expose_provenance() as u64;
        self.change_regions(|regions| regions.insert(start, start.saturating_add(size as u64)))
    }

    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.change_regions(|regions| regions.remove(base.addr() as u64))
    }

    fn change_regions(&self, change: impl FnOnce(&mut Regions) -> Result<()>) -> Result<()> {
        ensure!(self.flavour == Flavour::Dynamic, RmaFlavor, "the window was not made by MPI_Win_create_dynamic");
        let (control, mut regions) = (self.near_control(self.me()), self.me().regions.borrow_mut());
        control.atomically(self.pid, || {
            change(&mut regions)?;
            regions.version += 1;
            control.table.store(regions.table.as_ptr().expose_provenance() as u64, Relaxed);
            control.table_length.store(regions.table.len() as u64, Relaxed);
            control.table_version.store(regions.version, Release);
            Ok(())
        })
    }

    /// Brings the copy of a target's table up to date.
    pub(super) fn refresh_regions(&self, target: &Target, memory: Memory) -> io::Result<()> {
        let (control, mut regions) = (self.near_control(target), target.regions.borrow_mut());
        if control.table_version.load(Acquire) == regions.version {
            return Ok(());
        }
        control.atomically(self.pid, || {
            let mut bytes = vec![0; control.table_length.load(Relaxed) as usize * size_of::<[u64; 2]>()];
            memory.read(&[Extent { start: control.table.load(Relaxed), length: bytes.len() as u64 }], &mut bytes)?;
            let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
            *regions = Regions { table: words.as_chunks().0.to_vec(), version: control.table_version.load(Relaxed) };
            Ok(())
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
