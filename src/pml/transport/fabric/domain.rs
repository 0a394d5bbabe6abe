//! A libfabric domain, and memory that is registered with it.

use super::library::dispatch;
use super::provider::Info;
use super::sys::*;
use crate::error;
use crate::error::Result;
use libc::c_void;
use memmap2::MmapMut;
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
    pub info: Info,
    memory_mode: u32,
    /// Also the next key, where the provider leaves keys to us.
    registrations: Cell<u64>,
}

impl Domain {
    /// With `always_register`, buffers are registered even if the provider could do without.
    pub fn open(info: Info, always_register: bool) -> Result<Rc<Domain>> {
        let (raw, no_context) = (info.as_ptr(), ptr::null_mut());
        // SAFETY: the description comes from `fi_getinfo`, and outlives the objects.
        unsafe {
            let open_fabric = info.library().fabric;
            let fabric = Object::open(&info, "fi_fabric", |out| open_fabric((*raw).fabric_attr, out, no_context) as _)?;
            let domain = Object::open(&info, "fi_domain", |out| {
                dispatch!((*fabric.raw()).ops, domain(fabric.raw(), raw, out, no_context))
            })?;
            let memory_mode = (*(*raw).domain_attr).mr_mode as u32 | if always_register { FI_MR_LOCAL } else { 0 };
            Ok(Rc::new(Domain { domain, fabric, info, memory_mode, registrations: Cell::new(0) }))
        }
    }

    pub fn needs_registration(&self) -> bool {
        self.memory_mode & FI_MR_LOCAL != 0
    }

    pub fn registrations(&self) -> u64 {
        self.registrations.get()
    }

    /// Makes memory usable for local `access` (`FI_SEND`, `FI_RECV`). Peers never get access to it.
    ///
    /// # Safety
    /// The memory stays allocated for as long as the region.
    pub unsafe fn register(
        self: &Rc<Self>, endpoint: &Object<fid_ep>, start: *mut u8, bytes: usize, access: u32,
    ) -> Result<Region> {
        if !self.needs_registration() || bytes == 0 {
            return Ok(Region { start, bytes, descriptor: ptr::null_mut(), _registration: None });
        }
        let (key, domain, library) = (self.registrations.get(), &self.domain, self.info.library());
        // SAFETY: the domain and the endpoint are open, and the caller vouches for the memory.
        unsafe {
            let (table, access) = ((*domain.raw()).mr, access.into());
            let region = Object::open(&self.info, "fi_mr_reg", |out| {
                dispatch!(table, reg(domain.fid(), start.cast(), bytes, access, 0, key, 0, out, ptr::null_mut()))
            })
            .map_err(|error| error.context(format_args!("registering {bytes} bytes (see ulimit -l)")))?;
            if self.memory_mode & FI_MR_ENDPOINT != 0 {
                library.check("fi_mr_bind", region.bind(endpoint.fid(), 0))?;
                library.check("fi_mr_enable", region.control(FI_ENABLE, ptr::null_mut()))?;
            }
            self.registrations.set(key + 1);
            let descriptor = (*region.raw()).mem_desc;
            Ok(Region { start, bytes, descriptor, _registration: Some((region, self.clone())) })
        }
    }
}

/// Memory that the provider may be handed.
pub struct Region {
    pub start: *mut u8,
    pub bytes: usize,
    pub descriptor: *mut c_void,
    _registration: Option<(Object<fid_mr>, Rc<Domain>)>,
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
        // SAFETY: the block drops its region before its mapping.
        let region =
            unsafe { domain.register(endpoint, mapping[Self::START..].as_mut_ptr(), bytes, FI_SEND | FI_RECV)? };
        Ok(Block { region, mapping })
    }

    #[inline]
    pub fn memory(&mut self) -> &mut [u8] {
        &mut self.mapping[Self::START..]
    }
}
