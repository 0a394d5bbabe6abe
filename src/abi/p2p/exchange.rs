//! A send and a receive in one call.

use super::Half;
use super::receive::Incoming;
use super::send::Outgoing;
use crate::abi::communicator::CommObject;
use crate::abi::lanes::on_lane;
use crate::abi::prelude::*;
use crate::abi::{request, status};
use tutti::datatype::Buffer;
use tutti::inspect;
use tutti::pml::{self, Mode};

/// The send, then the receive.
#[derive(Clone, Copy)]
enum Exchange {
    Apart(Half, Half),
    InOneBuffer(Half, Half),
}

impl Exchange {
    fn replace(send: Half, source: c_int, tag: c_int) -> Exchange {
        Exchange::InOneBuffer(send, Half { rank: source, tag, ..send })
    }

    #[inline(always)]
    fn halves(self) -> (Half, Half) {
        let (Exchange::Apart(send, receive) | Exchange::InOneBuffer(send, receive)) = self;
        (send, receive)
    }

    #[inline(always)]
    fn prepare(self, comm: &CommObject, send: &mut Outgoing, receive: &Incoming) -> Result<()> {
        if matches!(self, Exchange::InOneBuffer(..)) && send.to.is_some() {
            let copy = Buffer::scratch(send.buffer.count(), send.buffer.datatype())?;
            copy.copy_from(&send.buffer)?;
            send.buffer = copy;
        }
        receive.inspect(comm, send.to.map(|_| &send.buffer));
        Ok(())
    }
}

unsafe fn blocking(name: &'static str, exchange: Exchange, comm: MPI_Comm, status: *mut MPI_Status) -> c_int {
    let (send, receive) = exchange.halves();
    on_lane(
        name,
        comm,
        #[inline(always)]
        |comm| {
            // SAFETY: the caller provides the status and the buffers.
            let (status, mut send, receive) =
                unsafe { (status::wanted(status)?, send.outgoing(comm)?, receive.incoming(comm)?) };
            exchange.prepare(comm, &mut send, &receive)?;
            // The message should leave at once.
            let mode = if inspect::standard_mode(&send.buffer) == Mode::Standard {
                Mode::Immediate
            } else {
                Mode::Synchronous
            };
            let (sending, receiving) = (send.start(comm, mode), receive.start(comm));
            send.buffer.discard();
            receive.buffer.discard();
            pml::keep_moving(comm.channel().lane());
            receiving
                .wait_with(
                    #[inline(always)]
                    |outcome| status.conclude(outcome),
                )
                .and(sending.wait())
        },
    )
}

unsafe fn nonblocking(name: &'static str, exchange: Exchange, comm: MPI_Comm, request: *mut MPI_Request) -> c_int {
    let start = |comm: &CommObject| {
        let (send, receive) = exchange.halves();
        // SAFETY: the caller provides the buffers until the request ends.
        let (mut send, receive) = unsafe { (send.outgoing(comm)?, receive.incoming(comm)?) };
        exchange.prepare(comm, &mut send, &receive)?;
        let (receiving, sending) = (receive.start(comm), send.start(comm, inspect::standard_mode(&send.buffer)));
        receiving.left_running().hand_over();
        sending.left_running().hand_over();
        let both = pml::spawn(async move {
            let received = receiving.status().await;
            sending.await.and(received)
        });
        request::create(both.into(), comm.clone())
    };
    // SAFETY: the caller provides a place for the handle.
    unsafe { answer_on(name, comm, request, start) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Sendrecv(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, dest: c_int, sendtag: c_int,
    recvbuf: *mut c_void, recvcount: c_int, recvtype: MPI_Datatype, source: c_int, recvtag: c_int, comm: MPI_Comm,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        blocking(
            "MPI_Sendrecv",
            Exchange::Apart(
                Half::new(sendbuf, sendcount, sendtype, dest, sendtag),
                Half::new(recvbuf, recvcount, recvtype, source, recvtag),
            ),
            comm,
            status,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Sendrecv_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, dest: c_int, sendtag: c_int,
    recvbuf: *mut c_void, recvcount: MPI_Count, recvtype: MPI_Datatype, source: c_int, recvtag: c_int, comm: MPI_Comm,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        blocking(
            "MPI_Sendrecv_c",
            Exchange::Apart(
                Half::new(sendbuf, sendcount, sendtype, dest, sendtag),
                Half::new(recvbuf, recvcount, recvtype, source, recvtag),
            ),
            comm,
            status,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Sendrecv_replace(
    buf: *mut c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, sendtag: c_int, source: c_int, recvtag: c_int,
    comm: MPI_Comm, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        blocking(
            "MPI_Sendrecv_replace",
            Exchange::replace(Half::new(buf, count, datatype, dest, sendtag), source, recvtag),
            comm,
            status,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Sendrecv_replace_c(
    buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, sendtag: c_int, source: c_int,
    recvtag: c_int, comm: MPI_Comm, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        blocking(
            "MPI_Sendrecv_replace_c",
            Exchange::replace(Half::new(buf, count, datatype, dest, sendtag), source, recvtag),
            comm,
            status,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Isendrecv(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, dest: c_int, sendtag: c_int,
    recvbuf: *mut c_void, recvcount: c_int, recvtype: MPI_Datatype, source: c_int, recvtag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        nonblocking(
            "MPI_Isendrecv",
            Exchange::Apart(
                Half::new(sendbuf, sendcount, sendtype, dest, sendtag),
                Half::new(recvbuf, recvcount, recvtype, source, recvtag),
            ),
            comm,
            request,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Isendrecv_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, dest: c_int, sendtag: c_int,
    recvbuf: *mut c_void, recvcount: MPI_Count, recvtype: MPI_Datatype, source: c_int, recvtag: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        nonblocking(
            "MPI_Isendrecv_c",
            Exchange::Apart(
                Half::new(sendbuf, sendcount, sendtype, dest, sendtag),
                Half::new(recvbuf, recvcount, recvtype, source, recvtag),
            ),
            comm,
            request,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Isendrecv_replace(
    buf: *mut c_void, count: c_int, datatype: MPI_Datatype, dest: c_int, sendtag: c_int, source: c_int, recvtag: c_int,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        nonblocking(
            "MPI_Isendrecv_replace",
            Exchange::replace(Half::new(buf, count, datatype, dest, sendtag), source, recvtag),
            comm,
            request,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Isendrecv_replace_c(
    buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, sendtag: c_int, source: c_int,
    recvtag: c_int, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        nonblocking(
            "MPI_Isendrecv_replace_c",
            Exchange::replace(Half::new(buf, count, datatype, dest, sendtag), source, recvtag),
            comm,
            request,
        )
    }
}
