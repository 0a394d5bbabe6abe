//! Keeps the program's buffers registered from one transfer to the next, where that pins their pages.
//!
//! An entry serves only the same bytes and the same access, so that a key opens nothing but the buffer that was sent.

use super::domain::Region;
use crate::os::memory_monitor::{Monitor, overlap};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;

const MOST_ENTRIES: usize = 1024;

/// The bytes, and libfabric's flags of access.
pub type Use = (Range<usize>, u32);

#[derive(Default)]
pub struct Cache {
    /// Each says whether it has been used since the last sweep.
    entries: FxHashMap<Use, (Rc<Region>, bool)>,
    /// Started for the first entry. Without it nothing is kept, as a region would outlast its pages.
    monitor: Option<Option<Monitor>>,
}

impl Cache {
    pub fn get(&mut self, wanted: &Use) -> Option<Rc<Region>> {
        for lost in self.monitor.as_mut()?.as_mut()?.take_losses() {
            self.entries.retain(|(bytes, _), _| !overlap(bytes, &lost));
        }
        let (region, is_used) = self.entries.get_mut(wanted)?;
        *is_used = true;
        Some(region.clone())
    }

    /// The buffer must be in use by a transfer, so that it cannot have been unmapped since it was registered.
    pub fn keep(&mut self, purpose: Use, region: &Rc<Region>) {
        let monitor = self.monitor.get_or_insert_with(|| Monitor::start().ok());
        if self.entries.len() < MOST_ENTRIES && monitor.as_mut().is_some_and(|it| it.watch(purpose.0.clone())) {
            self.entries.insert(purpose, (region.clone(), true));
        }
    }

    /// Drops what has not been used since the last sweep.
    pub fn sweep(&mut self) {
        self.entries.retain(|_, (_, is_used)| std::mem::take(is_used));
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }
}
