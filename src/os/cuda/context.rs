//! The program's contexts, found by the memory that they own, and what Tutti keeps in each.

use super::driver::{self, DEVICE_MEMORY, Handle};
use crate::error::Result;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint};
use std::ops::Range;

/// What the driver knows of an address. All zeros if it knows nothing, or has not been initialised.
pub(super) struct Attributes {
    pub context: Handle,
    pub memory_type: c_uint,
    is_managed: bool,
    ordinal: c_int,
    addresses: Range<usize>,
}

impl Attributes {
    pub fn of(address: usize) -> Attributes {
        const WHICH: [c_uint; 6] = [1, 2, 8, 9, 11, 12];
        let mut values = [0_u64; WHICH.len()];
        let places = values.each_mut().map(std::ptr::from_mut);
        // SAFETY: no value is wider than its place, and on a little-endian machine a narrower one reads the same.
        _ = unsafe { driver::pointer_attributes(WHICH.len() as c_uint, WHICH.as_ptr(), places.as_ptr(), address) };
        let [context, memory_type, is_managed, ordinal, start, bytes] = values.map(|value| value as usize);
        let (memory_type, ordinal) = (memory_type as c_uint, ordinal as c_int);
        Attributes { context, memory_type, is_managed: is_managed != 0, ordinal, addresses: start..start + bytes }
    }
}

/// Device or managed memory of the program's. The host could read the latter, but only a page fault at a time.
#[derive(Clone)]
pub struct Allocation {
    pub addresses: Range<usize>,
    /// Memory from a pool, or mapped by hand, belongs to a device and to no context.
    context: Handle,
    ordinal: c_int,
}

impl Allocation {
    /// `None` for host memory.
    pub fn at(address: usize) -> Option<Allocation> {
        let Attributes { context, memory_type, is_managed, ordinal, addresses } = Attributes::of(address);
        (memory_type == DEVICE_MEMORY || is_managed).then_some(Allocation { addresses, context, ordinal })
    }

    pub fn holds(&self, addresses: &Range<usize>) -> bool {
        self.addresses.start <= addresses.start && addresses.end <= self.addresses.end
    }

    pub fn context(&self) -> Result<&'static Context> {
        static KNOWN: Mutex<Vec<&'static Context>> = Mutex::new(Vec::new());
        let (handle, mut id) = (if self.context == 0 { primary_context(self.ordinal)? } else { self.context }, 0);
        // SAFETY: the context owns living memory. Drivers before CUDA 12 number none.
        _ = unsafe { driver::context_id(handle, &mut id) };
        let mut known = KNOWN.lock();
        let found = known.iter().rfind(|it| (it.handle, it.id) == (handle, id)).copied();
        let context = found.unwrap_or_else(|| Box::leak(Box::new(Context { handle, id, ..Context::default() })));
        known.extend(found.is_none().then_some(context));
        Ok(context)
    }
}

/// It is retained once, and for good. A reset leaves the handle as it is.
fn primary_context(ordinal: c_int) -> Result<Handle> {
    static RETAINED: Mutex<BTreeMap<c_int, Handle>> = Mutex::new(BTreeMap::new());
    let (mut retained, mut device) = (RETAINED.lock(), 0);
    let context = retained.entry(ordinal).or_default();
    if *context == 0 {
        // SAFETY: both places are valid.
        unsafe {
            driver::device_get(&mut device, ordinal).and_then(|()| driver::primary_context_retain(context, device))?
        };
    }
    Ok(*context)
}

/// One life of a context. Once the program has destroyed or reset that, no address leads here any more.
#[derive(Default)]
pub struct Context {
    handle: Handle,
    id: u64,
    pub(super) idle_streams: Mutex<Vec<Handle>>,
}

/// Runs `work` with a context current, and leaves the thread's own as it was.
pub(super) fn within<T>(context: Handle, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: the driver checks the handle.
    unsafe { driver::context_push(context)? };
    let result = work();
    // SAFETY: the place is valid.
    let popped = unsafe { driver::context_pop(&mut 0) };
    result.and_then(|value| popped.map(|()| value))
}

impl Context {
    pub(super) fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        within(self.handle, work)
    }
}
