//! Sends, in every mode and form. A ready send is a standard one.

use super::Half;
use crate::abi::communicator::CommObject;
use crate::abi::lanes::{answer_on_lane, on_lane};
use crate::abi::prelude::*;
use crate::abi::{buffered, request};
use tutti::datatype::Buffer;
use tutti::inspect::{self, Loan};
use tutti::os::{call, cuda};
use tutti::pml::{self, Mode, Rank, Tag, Transfer};

#[derive(Clone, Copy, PartialEq, Eq)]
enum How {
    Standard,
    Synchronous,
    Buffered,
}

/// A send whose arguments have been checked.
pub struct Outgoing {
    pub buffer: Buffer,
    /// `None` for `MPI_PROC_NULL`.
    pub to: Option<Rank>,
    pub tag: Tag,
}

impl Outgoing {
    #[inline(always)]
    pub fn start(&self, comm: &CommObject, mode: Mode) -> Transfer {
        match self.to {
            Some(to) => pml::isend(comm.channel(), to, self.tag, &self.buffer, mode),
            None => Transfer::with_nobody(comm.channel()),
        }
    }

    #[inline(always)]
    fn loan(&self, comm: &CommObject) -> Option<Rc<Loan>> {
        let to = self.to.filter(|_| inspect::is_checking())?;
        Some(inspect::lend_to_send(comm.channel(), to, self.tag, &self.buffer))
    }

    #[inline(never)]
    fn start_with_entry(&self, comm: &CommObject, how: How) -> Result<MPI_Request> {
        request::create_for_transfer(self.start_as(comm, how)?, comm, self.loan(comm))
    }

    #[inline(always)]
    fn start_as(&self, comm: &CommObject, how: How) -> Result<Transfer> {
        match (how, self.to) {
            (How::Buffered, Some(to)) => {
                call::widen(comm.channel().lane());
                buffered::send(comm, to, self.tag, &self.buffer).map(|()| Transfer::EMPTY)
            }
            _ => {
                Ok(self.start(comm, if how == How::Synchronous { Mode::Synchronous } else { inspect::standard_mode() }))
            }
        }
    }
}

#[inline(always)]
unsafe fn send(name: &'static str, how: How, send: Half<impl Int>, comm: MPI_Comm) -> c_int {
    on_lane(
        name,
        comm,
        #[inline(always)]
        |comm| {
            // SAFETY: the caller provides the buffer.
            let send = unsafe { send.outgoing(comm)? };
            let sending = send.start_as(comm, how)?;
            send.buffer.discard();
            let sent = sending.wait();
            pml::keep_moving(comm.channel().lane());
            sent
        },
    )
}

#[inline(always)]
unsafe fn start_send(
    name: &'static str, how: How, send: Half<impl Int>, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller provides the buffer until the request ends, and a place for the handle.
    unsafe {
        answer_on_lane(
            name,
            comm,
            request,
            #[inline(always)]
            |comm| {
                let (send, channel) = (send.outgoing(comm)?, comm.channel());
                let Some(to) = send.to.filter(|_| how != How::Buffered && inspect::is_off()) else {
                    return send.start_with_entry(comm, how);
                };
                let mode = if how == How::Synchronous { Mode::Synchronous } else { Mode::Immediate };
                let ticket = pml::issue_send(channel, to, send.tag, &send.buffer, mode, || comm.clone());
                send.buffer.discard();
                request::handle_of(channel.lane(), ticket)
            },
        )
    }
}

// The commonest calls have the two above to themselves, and all others share one copy.
#[inline(never)]
unsafe fn blocking(name: &'static str, how: How, half: Half, comm: MPI_Comm) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { send(name, how, half, comm) }
}

#[inline(never)]
unsafe fn nonblocking(name: &'static str, how: How, half: Half, comm: MPI_Comm, request: *mut MPI_Request) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { start_send(name, how, half, comm, request) }
}

unsafe fn persistent(name: &'static str, how: How, send: Half, comm: MPI_Comm, request: *mut MPI_Request) -> c_int {
    let create = |comm: &CommObject| {
        // SAFETY: the caller provides the buffer whenever the request is active.
        let (send, kept) = (unsafe { send.outgoing(comm)? }, comm.clone());
        let loan = send.loan(comm);
        request::create_persistent(move || send.start_as(&kept, how), comm, loan, how != How::Buffered)
    };
    // SAFETY: the caller provides a place for the handle.
    unsafe { answer_on(name, comm, request, create) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Send(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        match cuda::may_be_loaded() {
            false => send("MPI_Send", How::Standard, Half::narrow(buf, count, datatype, dest, tag), comm),
            true => blocking("MPI_Send", How::Standard, Half::new(buf, count, datatype, dest, tag), comm),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Send_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { blocking("MPI_Send_c", How::Standard, Half::new(buf, count, datatype, dest, tag), comm) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Isend(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        match cuda::may_be_loaded() {
            false => {
                start_send("MPI_Isend", How::Standard, Half::narrow(buf, count, datatype, dest, tag), comm, request)
            }
            true => nonblocking("MPI_Isend", How::Standard, Half::new(buf, count, datatype, dest, tag), comm, request),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Isend_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { nonblocking("MPI_Isend_c", How::Standard, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Send_init(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { persistent("MPI_Send_init", How::Standard, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Send_init_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { persistent("MPI_Send_init_c", How::Standard, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ssend(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { blocking("MPI_Ssend", How::Synchronous, Half::new(buf, count, datatype, dest, tag), comm) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ssend_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { blocking("MPI_Ssend_c", How::Synchronous, Half::new(buf, count, datatype, dest, tag), comm) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Issend(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { nonblocking("MPI_Issend", How::Synchronous, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Issend_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { nonblocking("MPI_Issend_c", How::Synchronous, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ssend_init(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { persistent("MPI_Ssend_init", How::Synchronous, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ssend_init_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        persistent("MPI_Ssend_init_c", How::Synchronous, Half::new(buf, count, datatype, dest, tag), comm, request)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Bsend(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { blocking("MPI_Bsend", How::Buffered, Half::new(buf, count, datatype, dest, tag), comm) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Bsend_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { blocking("MPI_Bsend_c", How::Buffered, Half::new(buf, count, datatype, dest, tag), comm) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ibsend(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { nonblocking("MPI_Ibsend", How::Buffered, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ibsend_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { nonblocking("MPI_Ibsend_c", How::Buffered, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Bsend_init(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { persistent("MPI_Bsend_init", How::Buffered, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Bsend_init_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { persistent("MPI_Bsend_init_c", How::Buffered, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Rsend(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { blocking("MPI_Rsend", How::Standard, Half::new(buf, count, datatype, dest, tag), comm) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Rsend_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { blocking("MPI_Rsend_c", How::Standard, Half::new(buf, count, datatype, dest, tag), comm) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Irsend(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { nonblocking("MPI_Irsend", How::Standard, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Irsend_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { nonblocking("MPI_Irsend_c", How::Standard, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Rsend_init(
    buf: *const c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { persistent("MPI_Rsend_init", How::Standard, Half::new(buf, count, datatype, dest, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Rsend_init_c(
    buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { persistent("MPI_Rsend_init_c", How::Standard, Half::new(buf, count, datatype, dest, tag), comm, request) }
}
