//! The buffers of buffered sends: one for the process, and one for any communicator or session.

use super::communicator::CommObject;
use super::prelude::*;
use super::request;
use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};
use tutti::comm::{Comm, SessionId};
use tutti::datatype::Buffer;
use tutti::os::lock::Guarded;
use tutti::pml::{self, Allowance, Context, Rank, Status, Tag};
use tutti::runtime::vendor::{self, Vendor};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Process,
    Session(SessionId),
    Comm(Context),
}

struct Attached {
    address: *mut c_void,
    size: usize,
    allowance: Rc<Allowance>,
}

static ATTACHED: Guarded<RefCell<HashMap<Scope, Attached, BuildHasherDefault<DefaultHasher>>>> =
    Guarded::new(RefCell::new(HashMap::with_hasher(BuildHasherDefault::new())));

/// Open MPI sends messages this short without the attached buffer, so its programs may lack the room.
const SENT_AT_ONCE: usize = 256;

fn allowance(scope: Scope) -> Option<Rc<Allowance>> {
    ATTACHED.borrow().get(&scope).map(|attached| attached.allowance.clone())
}

/// Sends through the narrowest buffer that applies to `comm`.
pub fn send(comm: &CommObject, to: Rank, tag: Tag, buffer: &Buffer) -> Result<()> {
    let scopes = [Some(Scope::Comm(comm.context())), comm.session().map(Scope::Session), Some(Scope::Process)];
    let allowance = scopes.into_iter().flatten().find_map(allowance);
    let none = || {
        error!(Buffer, "no buffer is attached for a message of {} bytes: call MPI_Buffer_attach first", buffer.bytes())
    };
    if vendor::is_among(&[Vendor::OpenMpi])
        && buffer.bytes() <= SENT_AT_ONCE
        && allowance.as_ref().is_none_or(|allowance| !allowance.has_room(buffer.bytes()))
    {
        tutti::inspect::forgive(|| format!("no attached buffer has room for a message of {} bytes", buffer.bytes()))?;
        return Allowance::new(SENT_AT_ONCE).send(comm.channel(), to, tag, buffer);
    }
    allowance.ok_or_else(none)?.send(comm.channel(), to, tag, buffer)
}

/// Waits for the messages in all buffers, and detaches them.
pub fn flush_all() {
    ATTACHED.take().into_values().for_each(|attached| pml::block_on(attached.allowance.flushed()));
}

pub fn release_comm(comm: &Comm) {
    if !ATTACHED.borrow().is_empty() {
        detach(Scope::Comm(comm.context()));
    }
}

pub fn release_session(session: SessionId) {
    detach(Scope::Session(session));
}

fn attach(scope: Scope, address: *mut c_void, size: i64) -> Result<()> {
    let is_automatic = address == MPI_BUFFER_AUTOMATIC;
    let size = if is_automatic { 0 } else { convert::non_negative(size, Class::Arg, "size")? };
    ensure!(!address.is_null() || size == 0, Buffer, "the buffer of {size} bytes is a null pointer");
    ensure!(allowance(scope).is_none(), Buffer, "a buffer is attached already: detach it first");
    let allowance = Allowance::new(if is_automatic { usize::MAX } else { size });
    ATTACHED.borrow_mut().insert(scope, Attached { address, size, allowance });
    Ok(())
}

fn detach(scope: Scope) -> Option<Attached> {
    let attached = ATTACHED.borrow_mut().remove(&scope)?;
    pml::block_on(attached.allowance.flushed());
    Some(attached)
}

unsafe fn detach_into<N: Int>(scope: Scope, buffer_addr: *mut c_void, size: *mut N) -> Result<()> {
    // SAFETY: the caller provides both places. Despite its type, `buffer_addr` points to a pointer.
    let (address, size) = unsafe { (out(buffer_addr.cast(), "buffer_addr")?, out(size, "size")?) };
    let attached = detach(scope);
    address.set(attached.as_ref().map_or(std::ptr::null_mut(), |attached| attached.address));
    size.set(N::or_undefined(attached.map_or(0, |attached| attached.size)));
    Ok(())
}

fn flushed(scope: Scope) -> impl Future<Output = Result<Status>> {
    let flushed = allowance(scope).map(|allowance| allowance.flushed());
    async move {
        if let Some(flushed) = flushed {
            flushed.await;
        }
        Ok(Status::EMPTY)
    }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Buffer_attach(buffer: *mut c_void, size: c_int) -> c_int {
    entry("MPI_Buffer_attach", || attach(Scope::Process, buffer, size.wide()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Buffer_attach_c(buffer: *mut c_void, size: MPI_Count) -> c_int {
    entry("MPI_Buffer_attach_c", || attach(Scope::Process, buffer, size.wide()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Buffer_detach(buffer_addr: *mut c_void, size: *mut c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { entry("MPI_Buffer_detach", || detach_into(Scope::Process, buffer_addr, size)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Buffer_detach_c(buffer_addr: *mut c_void, size: *mut MPI_Count) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { entry("MPI_Buffer_detach_c", || detach_into(Scope::Process, buffer_addr, size)) }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Buffer_flush() -> c_int {
    entry("MPI_Buffer_flush", || pml::block_on(flushed(Scope::Process)).map(drop))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Buffer_iflush(request: *mut MPI_Request) -> c_int {
    // SAFETY: the caller provides a place for the handle.
    unsafe {
        answer("MPI_Buffer_iflush", request, || {
            request::create_special(pml::spawn(flushed(Scope::Process)).into(), None, None)
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_attach_buffer(comm: MPI_Comm, buffer: *mut c_void, size: c_int) -> c_int {
    on("MPI_Comm_attach_buffer", comm, |comm| attach(Scope::Comm(comm.context()), buffer, size.wide()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_attach_buffer_c(comm: MPI_Comm, buffer: *mut c_void, size: MPI_Count) -> c_int {
    on("MPI_Comm_attach_buffer_c", comm, |comm| attach(Scope::Comm(comm.context()), buffer, size.wide()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_detach_buffer(
    comm: MPI_Comm, buffer_addr: *mut c_void, size: *mut c_int,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { on("MPI_Comm_detach_buffer", comm, |comm| detach_into(Scope::Comm(comm.context()), buffer_addr, size)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_detach_buffer_c(
    comm: MPI_Comm, buffer_addr: *mut c_void, size: *mut MPI_Count,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { on("MPI_Comm_detach_buffer_c", comm, |comm| detach_into(Scope::Comm(comm.context()), buffer_addr, size)) }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_flush_buffer(comm: MPI_Comm) -> c_int {
    on("MPI_Comm_flush_buffer", comm, |comm| pml::block_on(flushed(Scope::Comm(comm.context()))).map(drop))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_iflush_buffer(comm: MPI_Comm, request: *mut MPI_Request) -> c_int {
    // SAFETY: the caller provides a place for the handle.
    unsafe {
        answer_on("MPI_Comm_iflush_buffer", comm, request, |comm| {
            request::create_special(pml::spawn(flushed(Scope::Comm(comm.context()))).into(), Some(comm.clone()), None)
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_attach_buffer(session: MPI_Session, buffer: *mut c_void, size: c_int) -> c_int {
    on("MPI_Session_attach_buffer", session, |session| attach(Scope::Session(session.id()), buffer, size.wide()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_attach_buffer_c(
    session: MPI_Session, buffer: *mut c_void, size: MPI_Count,
) -> c_int {
    on("MPI_Session_attach_buffer_c", session, |session| attach(Scope::Session(session.id()), buffer, size.wide()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_detach_buffer(
    session: MPI_Session, buffer_addr: *mut c_void, size: *mut c_int,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        on("MPI_Session_detach_buffer", session, |session| detach_into(Scope::Session(session.id()), buffer_addr, size))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_detach_buffer_c(
    session: MPI_Session, buffer_addr: *mut c_void, size: *mut MPI_Count,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        on("MPI_Session_detach_buffer_c", session, |session| {
            detach_into(Scope::Session(session.id()), buffer_addr, size)
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_flush_buffer(session: MPI_Session) -> c_int {
    on("MPI_Session_flush_buffer", session, |session| pml::block_on(flushed(Scope::Session(session.id()))).map(drop))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_iflush_buffer(session: MPI_Session, request: *mut MPI_Request) -> c_int {
    // SAFETY: the caller provides a place for the handle.
    unsafe {
        answer_on("MPI_Session_iflush_buffer", session, request, |session| {
            request::create_special(
                pml::spawn(flushed(Scope::Session(session.id()))).into(),
                Some(session.clone()),
                None,
            )
        })
    }
}
