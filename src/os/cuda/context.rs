//! The program's contexts, found by the memory that they own, and what Tutti keeps in each.

use super::driver::{self, DEVICE_MEMORY, Handle, IpcMemHandle};
use super::kernels::{Combination, Kernel};
use crate::error::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

const LAZY_PEER_ACCESS: c_uint = 1;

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
    /// If the memory is our own after all.
    _block: Option<Arc<Block>>,
}

impl Allocation {
    /// `None` for host memory.
    pub fn at(address: usize) -> Option<Allocation> {
        let Attributes { context, memory_type, is_managed, ordinal, addresses } = Attributes::of(address);
        (memory_type == DEVICE_MEMORY || is_managed).then_some(Allocation { addresses, context, ordinal, _block: None })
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
    idle_blocks: Mutex<Vec<(usize, Option<IpcHandle>)>>,
    /// Other processes' blocks, by their names.
    opened: Mutex<FxHashMap<u64, usize>>,
    pub(super) kernels: Mutex<FxHashMap<Option<Combination>, Option<Kernel>>>,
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

    pub fn block(&'static self) -> Result<Block> {
        let (mut address, handle) = self.idle_blocks.lock().pop().unwrap_or((0, None));
        if address == 0 {
            // SAFETY: the place is valid.
            self.enter(|| unsafe { driver::allocate(&mut address, Block::BYTES) })?;
        }
        Ok(Block { context: self, address, handle })
    }

    /// The address here of another process's block.
    pub fn open(&self, IpcHandle { name, handle }: IpcHandle) -> Result<usize> {
        let mut opened = self.opened.lock();
        let mut address = opened.get(&name).copied().unwrap_or(0);
        if address == 0 {
            // SAFETY: the place is valid, and the driver checks the handle.
            self.enter(|| unsafe { driver::ipc_open(&mut address, handle, LAZY_PEER_ACCESS) })?;
            opened.insert(name, address);
        }
        Ok(address)
    }
}

/// Device memory of our own. It goes back to its context and is never freed, so others may keep it mapped.
pub struct Block {
    context: &'static Context,
    address: usize,
    handle: Option<IpcHandle>,
}

impl Block {
    pub const BYTES: usize = 16 << 20;

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn allocation(self) -> Allocation {
        let (addresses, context) = (self.address..self.address + Self::BYTES, self.context.handle);
        Allocation { addresses, context, ordinal: 0, _block: Some(Arc::new(self)) }
    }

    pub fn export(&mut self) -> Result<IpcHandle> {
        if let Some(handle) = self.handle {
            return Ok(handle);
        }
        let mut handle = IpcMemHandle([0; _]);
        // SAFETY: the place is valid, and the address starts an allocation.
        self.context.enter(|| unsafe { driver::ipc_export(&mut handle, self.address) })?;
        Ok(*self.handle.insert(IpcHandle { name: RandomState::new().hash_one(self.address), handle }))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.context.idle_blocks.lock().push((self.address, self.handle));
    }
}

/// Opens a [`Block`] to another process of the host.
#[derive(Clone, Copy)]
pub struct IpcHandle {
    /// Random, as the driver does not promise that a handle is never used again.
    name: u64,
    handle: IpcMemHandle,
}

impl IpcHandle {
    pub fn to_words(self) -> [u64; 9] {
        let mut words = [self.name; 9];
        words[1..].copy_from_slice(&bytemuck::cast::<_, [u64; 8]>(self.handle.0));
        words
    }

    pub fn from_words([name, handle @ ..]: [u64; 9]) -> IpcHandle {
        IpcHandle { name, handle: IpcMemHandle(bytemuck::cast(handle)) }
    }
}
