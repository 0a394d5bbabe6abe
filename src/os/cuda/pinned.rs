//! Host memory that a device copies to and from by itself. Pinning takes far longer than a copy, so it is kept for reuse.
//!
//! It is our own mapping, which the driver only registers, so it outlives a context that the program destroys.

use super::context::{self, Attributes, Context};
use super::driver::{self, HOST_MEMORY};
use crate::error;
use crate::error::Result;
use memmap2::{Advice, MmapOptions, MmapRaw};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::ffi::c_uint;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const SHORTEST: usize = 64 << 10;
/// Of a process, in use or idle. Memory beyond that stays pageable, and the driver stages it.
const MOST_PINNED: usize = 1 << 30;
const PORTABLE: c_uint = 1;

static PINNED_BYTES: AtomicUsize = AtomicUsize::new(0);
/// The longest unused comes first.
static IDLE: Mutex<VecDeque<Area>> = Mutex::new(VecDeque::new());

struct Area {
    mapping: MmapRaw,
    /// `None` if it is pageable.
    pinned_by: Option<&'static Context>,
}

/// No copy may be under way when it is dropped.
pub struct Pinned(Option<Area>);

impl Pinned {
    pub fn new(context: &'static Context, bytes: usize) -> Result<Pinned> {
        // Sizes are an eighth of a doubling apart.
        let size = bytes.max(SHORTEST).next_multiple_of((bytes.next_power_of_two() / 16).max(SHORTEST));
        let fits = |it: &Area| it.mapping.len() == size && it.pinned_by.is_some_and(|by| std::ptr::eq(by, context));
        let mut idle = IDLE.lock();
        if let Some(index) = idle.iter().rposition(fits) {
            return Ok(Pinned(idle.remove(index)));
        }
        let is_allowed = || PINNED_BYTES.load(Relaxed) + size <= MOST_PINNED;
        while size <= MOST_PINNED && !is_allowed() && idle.pop_front().is_some() {}
        let mapping = MmapOptions::new().len(size).map_anon().map(MmapRaw::from);
        let mapping = mapping.map_err(|cause| error!(NoMem, "cannot stage {bytes} bytes of device memory: {cause}"))?;
        // Only advice.
        _ = [Advice::DontFork, Advice::HugePage].map(|advice| mapping.advise(advice));
        // SAFETY: the mapping is unregistered before it goes.
        let pin = || unsafe { driver::host_register(mapping.as_ptr().addr(), size, PORTABLE) };
        let pinned_by = (is_allowed() && context.enter(pin).is_ok()).then_some(context);
        pinned_by.inspect(|_| _ = PINNED_BYTES.fetch_add(size, Relaxed));
        Ok(Pinned(Some(Area { mapping, pinned_by })))
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_ref().expect("only dropping takes it").mapping.as_mut_ptr()
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        IDLE.lock().extend(self.0.take().filter(|area| area.pinned_by.is_some()));
    }
}

impl Drop for Area {
    fn drop(&mut self) {
        if self.pinned_by.is_none() {
            return;
        }
        PINNED_BYTES.fetch_sub(self.mapping.len(), Relaxed);
        let address = self.mapping.as_ptr().addr();
        // The registration has gone if its context has.
        if let Attributes { context, memory_type: HOST_MEMORY, .. } = Attributes::of(address) {
            // SAFETY: we have registered it.
            _ = context::within(context, || unsafe { driver::host_unregister(address) });
        }
    }
}
