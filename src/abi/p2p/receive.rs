//! Receives, in every form.

use super::{Half, Source};
use crate::abi::communicator::CommObject;
use crate::abi::lanes::{answer_on_lane, on_lane};
use crate::abi::prelude::*;
use crate::abi::{request, status};
use tutti::datatype::Buffer;
use tutti::inspect::{self, Loan};
use tutti::os::cuda;
use tutti::pml::{self, Tag, Transfer};

/// A receive whose arguments have been checked.
pub struct Incoming {
    pub buffer: Buffer,
    pub from: Source,
    pub tag: Tag,
}

impl Incoming {
    #[inline(always)]
    fn loan(&self, comm: &CommObject) -> Option<Rc<Loan>> {
        let Source::Peers(from) = self.from else { return None };
        inspect::is_checking().then(|| inspect::lend_to_receive(comm.channel(), from, self.tag, &self.buffer))
    }

    /// For a receive that has no request of its own. `sent` is what the same call sends.
    #[inline(always)]
    pub fn inspect(&self, comm: &CommObject, sent: Option<&Buffer>) {
        if inspect::is_checking()
            && let Source::Peers(from) = self.from
        {
            inspect::check_receive(comm.channel(), from, self.tag, &self.buffer);
            sent.inspect(|sent| inspect::check_exchange(sent, &self.buffer));
        }
    }

    #[inline(never)]
    fn start_with_entry(&self, comm: &CommObject) -> Result<MPI_Request> {
        request::create_for_transfer(self.start(comm), comm, self.loan(comm))
    }

    #[inline(always)]
    pub fn start(&self, comm: &CommObject) -> Transfer {
        match self.from {
            Source::Peers(from) => pml::irecv(comm.channel(), from, self.tag, &self.buffer),
            Source::Nobody => Transfer::with_nobody(comm.channel()),
        }
    }
}

#[inline(always)]
unsafe fn receive(name: &'static str, receive: Half<impl Int>, comm: MPI_Comm, status: *mut MPI_Status) -> c_int {
    on_lane(
        name,
        comm,
        #[inline(always)]
        |comm| {
            // SAFETY: the caller provides the status and the buffer.
            let (status, receive) = unsafe { (status::wanted(status)?, receive.incoming(comm)?) };
            receive.inspect(comm, None);
            pml::keep_moving(comm.channel().lane());
            let receiving = receive.start(comm);
            receive.buffer.discard();
            receiving.wait_with(
                #[inline(always)]
                |outcome| status.conclude(outcome),
            )
        },
    )
}

#[inline(always)]
unsafe fn start_receive(
    name: &'static str, receive: Half<impl Int>, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller provides the buffer until the request ends, and a place for the handle.
    unsafe {
        answer_on_lane(
            name,
            comm,
            request,
            #[inline(always)]
            |comm| {
                let (receive, channel) = (receive.incoming(comm)?, comm.channel());
                let (Source::Peers(from), true) = (receive.from, inspect::is_off()) else {
                    return receive.start_with_entry(comm);
                };
                let ticket = pml::issue_receive(channel, from, receive.tag, &receive.buffer, || comm.clone());
                receive.buffer.discard();
                request::handle_of(channel.lane(), ticket)
            },
        )
    }
}

// The commonest calls have the two above to themselves, and all others share one copy.
#[inline(never)]
unsafe fn blocking(name: &'static str, half: Half, comm: MPI_Comm, status: *mut MPI_Status) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { receive(name, half, comm, status) }
}

#[inline(never)]
unsafe fn nonblocking(name: &'static str, half: Half, comm: MPI_Comm, request: *mut MPI_Request) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { start_receive(name, half, comm, request) }
}

unsafe fn persistent(name: &'static str, receive: Half, comm: MPI_Comm, request: *mut MPI_Request) -> c_int {
    let create = |comm: &CommObject| {
        // SAFETY: the caller provides the buffer whenever the request is active.
        let (receive, kept) = (unsafe { receive.incoming(comm)? }, comm.clone());
        let loan = receive.loan(comm);
        request::create_persistent(move || Ok(receive.start(&kept)), comm, loan, true)
    };
    // SAFETY: the caller provides a place for the handle.
    unsafe { answer_on(name, comm, request, create) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Recv(
    buf: *mut c_void, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        match cuda::may_be_loaded() {
            false => receive("MPI_Recv", Half::narrow(buf, count, datatype, source, tag), comm, status),
            true => blocking("MPI_Recv", Half::new(buf, count, datatype, source, tag), comm, status),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Recv_c(
    buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { blocking("MPI_Recv_c", Half::new(buf, count, datatype, source, tag), comm, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Irecv(
    buf: *mut c_void, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        match cuda::may_be_loaded() {
            false => start_receive("MPI_Irecv", Half::narrow(buf, count, datatype, source, tag), comm, request),
            true => nonblocking("MPI_Irecv", Half::new(buf, count, datatype, source, tag), comm, request),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Irecv_c(
    buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { nonblocking("MPI_Irecv_c", Half::new(buf, count, datatype, source, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Recv_init(
    buf: *mut c_void, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { persistent("MPI_Recv_init", Half::new(buf, count, datatype, source, tag), comm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Recv_init_c(
    buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { persistent("MPI_Recv_init_c", Half::new(buf, count, datatype, source, tag), comm, request) }
}
