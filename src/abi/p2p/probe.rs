//! Probes, matched probes, and the receives of their messages.

use super::{Source, receive_tag};
use crate::abi::communicator::CommObject;
use crate::abi::lanes::on_lane;
use crate::abi::prelude::*;
use crate::abi::{datatype, request, status};
use tutti::os::call;
use tutti::pml::{self, Awaited, Message, Status, Transfer};

pub static MESSAGES: Table<MPI_Message, (Message, CommObject)> = Table::new(|_| None);

/// A probe waits unless it has a `flag`, and takes the message out of the queue if it has a place for it. Each call gets a
/// copy of its own, through the types of these two.
#[inline(always)]
unsafe fn probe(
    name: &'static str, source: c_int, tag: c_int, comm: MPI_Comm, flag: impl Into<Option<*mut c_int>>,
    message: impl Into<Option<*mut MPI_Message>>, status: *mut MPI_Status,
) -> c_int {
    on_lane(
        name,
        comm,
        #[inline(always)]
        |comm| {
            let (flag, message) = (flag.into(), message.into());
            if message.is_some() {
                call::widen(comm.channel().lane());
            }
            // SAFETY: the caller provides these places.
            let (flag, message, status) = unsafe {
                let message = message.map(|message| out(message, "message")).transpose()?;
                (flag.map(|flag| out(flag, "flag")).transpose()?, message, status::wanted(status)?)
            };
            let (channel, tag) = (comm.channel(), receive_tag(tag)?);
            let found = match Source::new(comm, source)? {
                Source::Nobody => Some((channel.with_nobody()?, MPI_MESSAGE_NO_PROC)),
                Source::Peers(from) => {
                    let awaited = Awaited { channel, from, tag };
                    match (pml::await_message(awaited, flag.is_none())?, message) {
                        (None, _) => None,
                        (Some(found), None) => Some((found, MPI_MESSAGE_NULL)),
                        (Some(_), Some(_)) => {
                            Some(keep(pml::claim(channel, from, tag)?.expect("it has been found"), comm)?)
                        }
                    }
                }
            };
            flag.inspect(|flag| flag.set(found.is_some().into()));
            message.inspect(|message| message.set(found.map_or(MPI_MESSAGE_NULL, |(_, handle)| handle)));
            found.inspect(|(found, _)| status.write(*found));
            Ok(())
        },
    )
}

fn keep(message: Message, comm: &CommObject) -> Result<(Status, MPI_Message)> {
    Ok((message.status(), MESSAGES.insert((message, comm.clone()))?))
}

unsafe fn start_receive(
    buf: *mut c_void, count: i64, datatype: MPI_Datatype, message: *mut MPI_Message, blamed: &mut Blamed,
) -> Result<Transfer> {
    // SAFETY: the caller provides the handle.
    let message = unsafe { out(message, "message")? };
    let is_real = message.get() != MPI_MESSAGE_NO_PROC;
    if is_real {
        *blamed = Some(MESSAGES.with(message.get(), |(_, comm)| comm.clone())?);
    }
    // SAFETY: the caller provides the buffer until the receive ends.
    let buffer = unsafe { datatype::buffer(buf, count, datatype)? };
    let taken = is_real.then(|| MESSAGES.remove(message.get())).transpose()?;
    message.set(MPI_MESSAGE_NULL);
    Ok(taken.map_or(Transfer::FROM_NOBODY, |(message, _)| message.receive(&buffer)))
}

unsafe fn blocking(
    name: &'static str, buf: *mut c_void, count: i64, datatype: MPI_Datatype, message: *mut MPI_Message,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    entry_blaming(name, |blamed| unsafe {
        let status = status::wanted(status)?;
        start_receive(buf, count, datatype, message, blamed)?.wait_with(|outcome| status.conclude(outcome))
    })
}

unsafe fn nonblocking(
    name: &'static str, buf: *mut c_void, count: i64, datatype: MPI_Datatype, message: *mut MPI_Message,
    request: *mut MPI_Request,
) -> c_int {
    entry_blaming(name, |blamed| {
        // SAFETY: passed on from the caller.
        let (place, transfer) =
            unsafe { (out(request, "request")?, start_receive(buf, count, datatype, message, blamed)?) };
        request::create_special(transfer.into(), blamed.clone(), None).map(|handle| place.set(handle))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Probe(
    source: c_int, tag: c_int, comm: MPI_Comm, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { probe("MPI_Probe", source, tag, comm, None, None, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iprobe(
    source: c_int, tag: c_int, comm: MPI_Comm, flag: *mut c_int, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { probe("MPI_Iprobe", source, tag, comm, flag, None, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Mprobe(
    source: c_int, tag: c_int, comm: MPI_Comm, message: *mut MPI_Message, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { probe("MPI_Mprobe", source, tag, comm, None, message, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Improbe(
    source: c_int, tag: c_int, comm: MPI_Comm, flag: *mut c_int, message: *mut MPI_Message, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { probe("MPI_Improbe", source, tag, comm, flag, message, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Mrecv(
    buf: *mut c_void, count: c_int, datatype: MPI_Datatype, message: *mut MPI_Message, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { blocking("MPI_Mrecv", buf, count.wide(), datatype, message, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Mrecv_c(
    buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, message: *mut MPI_Message, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { blocking("MPI_Mrecv_c", buf, count.wide(), datatype, message, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Imrecv(
    buf: *mut c_void, count: c_int, datatype: MPI_Datatype, message: *mut MPI_Message, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { nonblocking("MPI_Imrecv", buf, count.wide(), datatype, message, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Imrecv_c(
    buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, message: *mut MPI_Message, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { nonblocking("MPI_Imrecv_c", buf, count.wide(), datatype, message, request) }
}
