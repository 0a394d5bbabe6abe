//! A libfabric domain, and memory that is registered with it.

use super::frame::Password;
use super::library::dispatch;
use super::provider::Info;
use super::sys::*;
use crate::error;
use crate::error::Result;
use crate::pml::packet::Key;
use libc::c_void;
use memmap2::MmapMut;
use rustix::process::{Resource, getrlimit};
use std::cell::Cell;
use std::ptr;
use std::rc::Rc;

/// An open libfabric object. `T` is one of the `fid_*` structures, which all begin with a `fid`.
pub struct Object<T>(*mut T);

impl<T> Object<T> {
    /// Runs `open`, which is libfabric's `call`, with the place for the new object.
    pub fn open(info: &Info, call: &str, open: impl FnOnce(*mut *mut T) -> isize) -> Result<Self> {
        let mut raw = ptr::null_mut();
        info.library().check(call, open(&mut raw))?;
        Ok(Self(raw))
    }

    #[inline]
    pub fn raw(&self) -> *mut T {
        self.0
    }

    pub fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    /// # Safety
    /// `other` is open, and stays so for as long as this object.
    pub unsafe fn bind(&self, other: *mut fid, flags: u32) -> isize {
        // SAFETY: both objects are open.
        unsafe { dispatch!((*self.fid()).ops, bind(self.fid(), other, flags.into())) }
    }

    /// # Safety
    /// `argument` is what `command` takes.
    pub unsafe fn control(&self, command: u32, argument: *mut c_void) -> isize {
        // SAFETY: the object is open.
        unsafe { dispatch!((*self.fid()).ops, control(self.fid(), command as _, argument)) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the object is open, and this is its last use.
        unsafe { dispatch!((*self.fid()).ops, close(self.fid())) };
    }
}

/// The fields close in the order of their declaration.
pub struct Domain {
    pub domain: Object<fid_domain>,
    pub fabric: Object<fid_fabric>,
    pub info: Rc<Info>,
    memory_mode: u32,
    /// Makes the keys that are ours to choose.
    password: Password,
    key_mask: u64,
    registrations: Cell<u64>,
}

impl Domain {
    /// With `always_register`, buffers are registered even if the provider could do without.
    pub fn open(info: Rc<Info>, password: Password, always_register: bool) -> Result<Rc<Domain>> {
        let (raw, no_context) = (info.as_ptr(), ptr::null_mut());
        // SAFETY: the description comes from `fi_getinfo`, and outlives the objects.
        unsafe {
            let open_fabric = info.library().fabric;
            let fabric = Object::open(&info, "fi_fabric", |out| open_fabric((*raw).fabric_attr, out, no_context) as _)?;
            let domain = Object::open(&info, "fi_domain", |out| {
                dispatch!((*fabric.raw()).ops, domain(fabric.raw(), raw, out, no_context))
            })?;
            let attributes = &*(*raw).domain_attr;
            let memory_mode = attributes.mr_mode as u32 | if always_register { FI_MR_LOCAL } else { 0 };
            let key_mask = u64::MAX >> (64 - 8 * attributes.mr_key_size.clamp(1, 8));
            Ok(Rc::new(Domain { domain, fabric, info, memory_mode, password, key_mask, registrations: Cell::new(0) }))
        }
    }

    /// Whether memory must be registered for this `access`.
    pub fn must_register(&self, access: u32) -> bool {
        self.memory_mode & FI_MR_LOCAL != 0 || access & (FI_REMOTE_READ | FI_REMOTE_WRITE) != 0
    }

    /// Whether a registration pins pages, and so is dear.
    pub fn pins(&self) -> bool {
        self.memory_mode & (FI_MR_LOCAL | FI_MR_ALLOCATED) != 0
    }

    pub fn registrations(&self) -> u64 {
        self.registrations.get()
    }

    /// Makes exactly these bytes usable for `access`.
    ///
    /// # Safety
    /// The memory is valid for that whenever the region is used.
    pub unsafe fn register(
        self: &Rc<Self>, endpoint: &Object<fid_ep>, start: *mut u8, bytes: usize, access: u32,
    ) -> Result<Region> {
        if !self.must_register(access) || bytes == 0 {
            return Ok(Region { start, bytes, descriptor: ptr::null_mut(), key: None, _registration: None });
        }
        let (domain, library) = (&self.domain, self.info.library());
        let key = self.password.scramble(self.registrations.get()) & self.key_mask;
        // SAFETY: the domain and the endpoint are open, and the caller vouches for the memory.
        unsafe {
            let (table, access) = ((*domain.raw()).mr, access.into());
            let region = Object::open(&self.info, "fi_mr_reg", |out| {
                dispatch!(table, reg(domain.fid(), start.cast(), bytes, access, 0, key, 0, out, ptr::null_mut()))
            })
            .map_err(|error| error.context(format_args!("registering {bytes} bytes, {}", pinning_limit())))?;
            if self.memory_mode & FI_MR_ENDPOINT != 0 {
                library.check("fi_mr_bind", region.bind(endpoint.fid(), 0))?;
                library.check("fi_mr_enable", region.control(FI_ENABLE, ptr::null_mut()))?;
            }
            self.registrations.update(|count| count + 1);
            let (descriptor, key) = ((*region.raw()).mem_desc, Key::new((*region.raw()).key));
            Ok(Region { start, bytes, descriptor, key, _registration: Some((region, self.clone())) })
        }
    }

    /// What an operation calls the first byte of a peer's region that lies at `start`.
    pub fn base_of(&self, start: u64) -> u64 {
        if self.memory_mode & FI_MR_VIRT_ADDR != 0 { start } else { 0 }
    }
}

pub fn pinning_limit() -> String {
    match getrlimit(Resource::Memlock).current {
        Some(bytes) => format!("under a limit of {} KiB on locked memory (ulimit -l)", bytes >> 10),
        None => "with no limit on locked memory (ulimit -l)".to_owned(),
    }
}

/// Memory that the provider may be handed. Peers lose their access when it is dropped.
pub struct Region {
    pub start: *mut u8,
    pub bytes: usize,
    pub descriptor: *mut c_void,
    pub key: Option<Key>,
    _registration: Option<(Object<fid_mr>, Rc<Domain>)>,
}

/// While one exists, a peer that has its key can reach the memory.
pub struct Exposure {
    pub key: Key,
    pub(super) _region: Rc<Region>,
}

/// Some bytes of what a peer has exposed.
#[derive(Clone, Copy)]
pub struct Place {
    /// Where the exposed memory starts in the peer.
    pub start: u64,
    pub offset: u64,
    pub key: Key,
}

/// A buffer of our own for one frame. Its pages are allocated as they are touched.
pub struct Block {
    pub region: Region,
    mapping: MmapMut,
}

impl Block {
    /// Where the frame starts in its first page. AMD's processors copy at half speed between addresses whose offsets in
    /// the page differ by less than 32 bytes, and both the kernel's buffers and programs' long arrays start near 0.
    const START: usize = 256;

    pub fn new(domain: &Rc<Domain>, endpoint: &Object<fid_ep>, bytes: usize) -> Result<Block> {
        let mut mapping = MmapMut::map_anon(Self::START + bytes)
            .map_err(|why| error!(NoMem, "no room for a {bytes}-byte frame: {why}"))?;
        let access = FI_SEND | FI_RECV | FI_READ | FI_WRITE;
        // SAFETY: the block drops its region before its mapping.
        let region = unsafe { domain.register(endpoint, mapping[Self::START..].as_mut_ptr(), bytes, access)? };
        Ok(Block { region, mapping })
    }

    #[inline]
    pub fn memory(&mut self) -> &mut [u8] {
        &mut self.mapping[Self::START..]
    }
}
