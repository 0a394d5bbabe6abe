//! A reliable-datagram endpoint with its address vector and completion queue.
//!
//! Each posted operation carries a value that owns its memory, and gives that value back when it completes.

use super::domain::{Block, Domain, Object, Region};
use super::library::{dispatch, text};
use super::sys::*;
use crate::error::{Error, Result};
use crate::{ensure, error};
use libc::c_void;
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::os::fd::RawFd;
use std::ptr;
use std::rc::Rc;

const ANY_SOURCE: fi_addr_t = u64::MAX;
const AGAIN: isize = -(FI_EAGAIN as isize);
/// Room for any provider's address. The provider takes an address without its length, so we pad it to this.
pub const MAX_NAME: usize = 256;

/// How a process with nothing else to do may wait for the fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sleep {
    /// Poll again.
    No,
    /// Until this descriptor is readable.
    OnFd(RawFd),
    /// Nothing would wake it.
    Briefly,
    /// Nothing would wake it, and data is moving that needs its polls.
    Reluctantly,
}

/// A peer's entry in the address vector.
#[derive(Clone, Copy, Debug)]
pub struct Destination(fi_addr_t);

#[derive(Clone, Copy, Debug)]
pub enum Verb {
    Receive,
    Send {
        to: Destination,
    },
    Read {
        from: Destination,
        address: u64,
        key: u64,
    },
    /// It completes once the data is in the peer's memory.
    Write {
        to: Destination,
        address: u64,
        key: u64,
    },
}

/// What an operation keeps alive while the provider works on it.
pub trait Operation {
    /// The memory to send or fill, and which bytes of it.
    fn memory(&self) -> (&Region, Range<usize>);
}

/// An operation that has ended.
pub enum Completion<T> {
    /// With the number of bytes that a receive has got.
    Done(T, usize),
    /// An error may name no operation: that of an injected frame, or of the provider's own protocol.
    Failed(Option<T>, Fault),
}

pub struct Fault {
    /// In the provider's words.
    pub error: Error,
    pub cause: FaultCause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FaultCause {
    /// A connection has ended.
    Hangup,
    /// A message was longer than its buffer, which only a stranger's can be.
    Truncation,
    Other,
}

/// Why an operation was not posted.
pub enum Refusal<T> {
    /// The provider is short of resources, or still connecting.
    TryAgain(T),
    /// With the provider's error number.
    Failed(T, i32),
}

impl<T> Refusal<T> {
    /// Drops the operation.
    pub fn bare(self) -> Refusal<()> {
        match self {
            Refusal::TryAgain(_) => Refusal::TryAgain(()),
            Refusal::Failed(_, code) => Refusal::Failed((), code),
        }
    }
}

/// The provider knows an operation by the address of this, and may use the first field until it completes.
#[repr(C)]
struct Context<T> {
    scratch: MaybeUninit<fi_context2>,
    index: usize,
    operation: Option<T>,
}

/// Contexts at fixed addresses, each reused when its operation has completed.
struct Contexts<T> {
    all: Vec<*mut Context<T>>,
    idle: Vec<usize>,
}

impl<T> Contexts<T> {
    fn occupy(&mut self, operation: T) -> *mut c_void {
        let index = self.idle.pop().unwrap_or_else(|| {
            let context = Context { scratch: MaybeUninit::zeroed(), index: self.all.len(), operation: None };
            self.all.push(Box::into_raw(Box::new(context)));
            self.all.len() - 1
        });
        // SAFETY: the context is allocated, and idle, so the provider does not use it.
        unsafe { (*self.all[index]).operation = Some(operation) };
        self.all[index].cast()
    }

    /// # Safety
    /// `context` is null or comes from `occupy`.
    unsafe fn vacate(&mut self, context: *mut c_void) -> Option<T> {
        // SAFETY: contexts are freed only when `self` is dropped.
        let context = unsafe { context.cast::<Context<T>>().as_mut()? };
        context.operation.take().inspect(|_| self.idle.push(context.index))
    }
}

impl<T> Drop for Contexts<T> {
    fn drop(&mut self) {
        // SAFETY: each came from `Box::into_raw`, and the endpoint that knew them is closed.
        self.all.drain(..).for_each(|context| drop(unsafe { Box::from_raw(context) }));
    }
}

/// What the provider can take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub message_bytes: usize,
    pub posted_receives: usize,
    pub inject_bytes: usize,
}

/// The fields close in the order of their declaration.
pub struct Endpoint<T> {
    endpoint: Object<fid_ep>,
    contexts: Contexts<T>,
    queue: Object<fid_cq>,
    addresses: Object<fid_av>,
    domain: Rc<Domain>,
    wait_fd: Option<RawFd>,
}

impl<T: Operation> Endpoint<T> {
    pub fn open(domain: Rc<Domain>, wants_wait_fd: bool) -> Result<Self> {
        let (info, raw, no_context) = (&domain.info, domain.domain.raw(), ptr::null_mut());
        let (queue, wait_fd) = open_queue(&domain, wants_wait_fd)?;
        // SAFETY: the domain is open, zeros are valid attributes, and the endpoint is closed before what it is bound to.
        unsafe {
            let addresses = Object::open(info, "fi_av_open", |out| {
                dispatch!((*raw).ops, av_open(raw, &mut mem::zeroed::<fi_av_attr>(), out, no_context))
            })?;
            let endpoint = Object::open(info, "fi_endpoint", |out| {
                dispatch!((*raw).ops, endpoint(raw, info.as_ptr(), out, no_context))
            })?;
            info.library().check("fi_ep_bind", endpoint.bind(addresses.fid(), 0))?;
            info.library().check("fi_ep_bind", endpoint.bind(queue.fid(), FI_TRANSMIT | FI_RECV))?;
            info.library().check("fi_enable", endpoint.control(FI_ENABLE, ptr::null_mut()))?;
            let contexts = Contexts { all: Vec::new(), idle: Vec::new() };
            Ok(Self { endpoint, contexts, queue, addresses, domain, wait_fd })
        }
    }

    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    pub fn limits(&self) -> Limits {
        let info = self.domain.info.as_ptr();
        // SAFETY: the description comes from `fi_getinfo`.
        let (endpoint, receive, send) = unsafe { (&*(*info).ep_attr, &*(*info).rx_attr, &*(*info).tx_attr) };
        Limits { message_bytes: endpoint.max_msg_size, posted_receives: receive.size, inject_bytes: send.inject_size }
    }

    fn check(&self, call: &str, result: isize) -> Result<()> {
        self.domain.info.library().check(call, result)
    }

    /// This endpoint's address, in the provider's format.
    pub fn name(&self) -> Result<Vec<u8>> {
        let (mut name, mut bytes) = (vec![0u8; MAX_NAME], MAX_NAME);
        // SAFETY: the endpoint is open, and `name` has room for `bytes`.
        self.check("fi_getname", unsafe {
            dispatch!((*self.endpoint.raw()).cm, getname(self.endpoint.fid(), name.as_mut_ptr().cast(), &mut bytes))
        })?;
        name.truncate(bytes);
        Ok(name)
    }

    /// Enters a peer's name in the address vector. Nothing is sent.
    pub fn resolve(&mut self, name: &[u8]) -> Result<Destination> {
        ensure!(name.len() < MAX_NAME, Other, "a fabric address of {} bytes is too long", name.len());
        let mut padded = name.to_vec();
        padded.resize(MAX_NAME, 0);
        let (vector, mut entry) = (self.addresses.raw(), ANY_SOURCE);
        // SAFETY: the vector is open, and no address is longer than `padded`.
        let inserted = unsafe {
            dispatch!((*vector).ops, insert(vector, padded.as_ptr().cast(), 1, &mut entry, 0, ptr::null_mut()))
        };
        self.check("fi_av_insert", inserted)?;
        ensure!(inserted == 1, Other, "libfabric refuses the address {name:02x?}");
        Ok(Destination(entry))
    }

    pub fn new_block(&self, bytes: usize) -> Result<Block> {
        Block::new(&self.domain, &self.endpoint, bytes)
    }

    /// # Safety
    /// The memory is valid for `access` whenever the region is used.
    pub unsafe fn register(&self, start: *mut u8, bytes: usize, access: u32) -> Result<Region> {
        // SAFETY: the caller's promise.
        unsafe { self.domain.register(&self.endpoint, start, bytes, access) }
    }

    pub fn post(&mut self, verb: Verb, operation: T) -> std::result::Result<(), Refusal<T>> {
        let (&Region { start, mut descriptor, .. }, part) = operation.memory();
        let (start, bytes) = (start.wrapping_add(part.start).cast(), part.len());
        let (endpoint, context) = (self.endpoint.raw(), self.contexts.occupy(operation));
        // SAFETY: the context holds the operation, and so the region, until its completion is read.
        let result = unsafe {
            let (plain, rma) = ((*endpoint).msg, (*endpoint).rma);
            match verb {
                Verb::Receive => dispatch!(plain, recv(endpoint, start, bytes, descriptor, ANY_SOURCE, context)),
                Verb::Send { to } => dispatch!(plain, send(endpoint, start, bytes, descriptor, to.0, context)),
                Verb::Read { from, address, key } => {
                    dispatch!(rma, read(endpoint, start, bytes, descriptor, from.0, address, key, context))
                }
                Verb::Write { to, address, key } => {
                    let message = fi_msg_rma {
                        msg_iov: &iovec { iov_base: start, iov_len: bytes },
                        desc: &mut descriptor,
                        iov_count: 1,
                        addr: to.0,
                        rma_iov: &fi_rma_iov { addr: address, len: bytes, key },
                        rma_iov_count: 1,
                        context,
                        data: 0,
                    };
                    dispatch!(rma, writemsg(endpoint, &message, (FI_COMPLETION | FI_DELIVERY_COMPLETE).into()))
                }
            }
        };
        // SAFETY: the context is the one from above.
        taken(result, || unsafe { self.contexts.vacate(context) }.expect("the context was just occupied"))
    }

    /// Sends up to [`Limits::inject_bytes`], which need no registration and bring no completion.
    #[inline]
    pub fn inject(&mut self, to: Destination, frame: &[u8]) -> std::result::Result<(), Refusal<()>> {
        let endpoint = self.endpoint.raw();
        // SAFETY: the endpoint is open, and the provider has copied the bytes when it returns.
        taken(unsafe { dispatch!((*endpoint).msg, inject(endpoint, frame.as_ptr().cast(), frame.len(), to.0)) }, || ())
    }

    /// Words a [`Refusal::Failed`].
    pub fn refusal(&self, code: i32) -> Error {
        self.domain.info.library().error("posting", code as isize)
    }

    /// Drives the provider, and adds the operations that have ended to `finished`.
    pub fn complete(&mut self, finished: &mut Vec<Completion<T>>) -> Result<()> {
        const BATCH: usize = 64;
        let (queue, mut entries) = (self.queue.raw(), [MaybeUninit::<fi_cq_msg_entry>::uninit(); BATCH]);
        // SAFETY: the queue is open and has this format. Its entries hold the contexts that `post` gave.
        unsafe {
            let count = dispatch!((*queue).ops, read(queue, entries.as_mut_ptr().cast(), BATCH));
            for entry in &entries[..count.max(0) as usize] {
                let entry = entry.assume_init_ref();
                finished.extend(self.contexts.vacate(entry.op_context).map(|it| Completion::Done(it, entry.len)));
            }
            match -count {
                code if code <= 0 || code == FI_EAGAIN as isize => Ok(()),
                code if code == FI_EAVAIL as isize => self.read_failure().map(|failure| finished.extend(failure)),
                _ => self.check("fi_cq_read", count),
            }
        }
    }

    #[cold]
    fn read_failure(&mut self) -> Result<Option<Completion<T>>> {
        const HANGUPS: [i32; 5] = [libc::ECANCELED, libc::ENOTCONN, libc::ECONNRESET, libc::EPIPE, libc::ESHUTDOWN];
        let (queue, mut room) = (self.queue.raw(), [0; 256]);
        // SAFETY: as in `complete`. Later releases have longer entries, hence room for two.
        unsafe {
            let mut entries = mem::zeroed::<[fi_cq_err_entry; 2]>();
            let count = dispatch!((*queue).ops, readerr(queue, entries.as_mut_ptr(), 0));
            if count == AGAIN {
                return Ok(None);
            }
            self.check("fi_cq_readerr", count)?;
            let fi_cq_err_entry { op_context, err, prov_errno, err_data, .. } = entries[0];
            let mut error = self.domain.info.library().error("a transfer", err as isize);
            if let Some(explain) = (*(*queue).ops).strerror.filter(|_| prov_errno != 0) {
                let words = text(explain(queue, prov_errno, err_data, room.as_mut_ptr(), room.len() - 1));
                error = error!(Other, "{error} (the provider says: {words})");
            }
            let cause = match err {
                _ if HANGUPS.contains(&err) => FaultCause::Hangup,
                _ if err == FI_ETRUNC as i32 => FaultCause::Truncation,
                _ => FaultCause::Other,
            };
            Ok(Some(Completion::Failed(self.contexts.vacate(op_context), Fault { error, cause })))
        }
    }

    pub fn prepare_sleep(&mut self) -> Sleep {
        let Some(fd) = self.wait_fd else { return Sleep::Briefly };
        let fabric = self.domain.fabric.raw();
        // SAFETY: both objects are open.
        match unsafe { dispatch!((*fabric).ops, trywait(fabric, &mut self.queue.fid(), 1)) } {
            0 => Sleep::OnFd(fd),
            AGAIN => Sleep::No,
            _ => Sleep::Briefly,
        }
    }
}

#[inline]
fn taken<T>(result: isize, take_back: impl FnOnce() -> T) -> std::result::Result<(), Refusal<T>> {
    match result {
        0.. => Ok(()),
        AGAIN => Err(Refusal::TryAgain(take_back())),
        _ => Err(Refusal::Failed(take_back(), -result as i32)),
    }
}

/// A completion queue, with a descriptor to sleep on if the provider has them.
fn open_queue(domain: &Domain, wants_wait_fd: bool) -> Result<(Object<fid_cq>, Option<RawFd>)> {
    let raw = domain.domain.raw();
    // SAFETY: the domain is open, and zeros are valid attributes.
    let open = |wait_obj| unsafe {
        let mut attributes = fi_cq_attr { format: FI_CQ_FORMAT_MSG, wait_obj, ..mem::zeroed() };
        Object::open(&domain.info, "fi_cq_open", |out| {
            dispatch!((*raw).ops, cq_open(raw, &mut attributes, out, ptr::null_mut()))
        })
    };
    let Some(Ok(queue)) = wants_wait_fd.then(|| open(FI_WAIT_FD)) else { return Ok((open(FI_WAIT_NONE)?, None)) };
    let mut fd: RawFd = -1;
    // SAFETY: for this kind of wait object, the command writes one descriptor.
    let has_fd = unsafe { queue.control(FI_GETWAIT, (&raw mut fd).cast()) } == 0;
    Ok((queue, has_fd.then_some(fd)))
}
