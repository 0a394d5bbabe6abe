//! Partitioned communication.

use super::{Half, Source};
use crate::abi::communicator::CommObject;
use crate::abi::info;
use crate::abi::prelude::*;
use crate::abi::request::{self, Special};
use tutti::pml::{self, PartitionedReceive, PartitionedSend};

/// What a receive keeps of the state of each partition.
const BYTES_PER_PARTITION: usize = 16;

/// All partitions as one message, and their number.
fn whole(mut half: Half, partitions: c_int, info: MPI_Info) -> Result<(Half, usize)> {
    info::hints(info)?;
    let (each, number) = (convert::count(half.count)?, convert::non_negative(partitions, Class::Arg, "partitions")?);
    let too_many = || error!(Count, "{number} partitions of {each} items are more than can be counted");
    half.count = half.count.checked_mul(partitions.into()).ok_or_else(too_many)?;
    tutti::os::heap::require_room(number, BYTES_PER_PARTITION)?;
    Ok((half, number))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Psend_init(
    buf: *const c_void, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { init_send("MPI_Psend_init", Half::new(buf, count, datatype, dest, tag), partitions, comm, info, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Psend_init_c(
    buf: *const c_void, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        init_send("MPI_Psend_init_c", Half::new(buf, count, datatype, dest, tag), partitions, comm, info, request)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Precv_init(
    buf: *mut c_void, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        init_receive("MPI_Precv_init", Half::new(buf, count, datatype, source, tag), partitions, comm, info, request)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Precv_init_c(
    buf: *mut c_void, partitions: c_int, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        init_receive("MPI_Precv_init_c", Half::new(buf, count, datatype, source, tag), partitions, comm, info, request)
    }
}

unsafe fn init_send(
    name: &'static str, half: Half, partitions: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    let create = |comm: &CommObject| {
        let (half, partitions) = whole(half, partitions, info)?;
        // SAFETY: the caller provides the buffer whenever the request is active.
        let send = unsafe { half.outgoing(comm)? };
        let send = PartitionedSend::new(comm.channel(), send.to, send.tag, send.buffer, partitions);
        request::create_special(send.request(), Some(comm.clone()), Some(Special::PartitionedSend(send)))
    };
    // SAFETY: the caller provides a place for the handle.
    unsafe { answer_on(name, comm, request, create) }
}

unsafe fn init_receive(
    name: &'static str, half: Half, partitions: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    let create = |comm: &CommObject| {
        let (half, partitions) = whole(half, partitions, info)?;
        // SAFETY: the caller provides the buffer whenever the request is active.
        let receive = unsafe { half.incoming(comm)? };
        ensure!(receive.tag.is_user(), Tag, "a partitioned receive cannot take MPI_ANY_TAG");
        let from = match receive.from {
            Source::Peers(None) => bail!(Rank, "a partitioned receive cannot take MPI_ANY_SOURCE"),
            Source::Peers(from) => from,
            Source::Nobody => None,
        };
        let receive = PartitionedReceive::new(comm.channel(), from, receive.tag, receive.buffer, partitions);
        request::create_special(receive.request(), Some(comm.clone()), Some(Special::PartitionedReceive(receive)))
    };
    // SAFETY: the caller provides a place for the handle.
    unsafe { answer_on(name, comm, request, create) }
}

fn mark_ready(name: &'static str, request: MPI_Request, mark: impl FnOnce(&PartitionedSend) -> Result<()>) -> c_int {
    entry_blaming(name, |blamed| match request::special(request, blamed)? {
        Some(Special::PartitionedSend(send)) => mark(&send),
        _ => bail!(Request, "the request does not come from MPI_Psend_init"),
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pready(partition: c_int, request: MPI_Request) -> c_int {
    mark_ready("MPI_Pready", request, |send| send.mark_ready(partition, partition))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pready_range(partition_low: c_int, partition_high: c_int, request: MPI_Request) -> c_int {
    mark_ready("MPI_Pready_range", request, |send| send.mark_ready(partition_low, partition_high))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Pready_list(
    length: c_int, array_of_partitions: *const c_int, request: MPI_Request,
) -> c_int {
    mark_ready("MPI_Pready_list", request, |send| {
        let length = convert::non_negative(length, Class::Arg, "length")?;
        // SAFETY: the caller provides the array.
        let partitions = unsafe { convert::array(array_of_partitions, length, "array_of_partitions")? };
        partitions.iter().try_for_each(|&partition| send.mark_ready(partition, partition))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Parrived(request: MPI_Request, partition: c_int, flag: *mut c_int) -> c_int {
    entry_blaming("MPI_Parrived", |blamed| {
        // SAFETY: the caller provides a place for the result.
        let flag = unsafe { out(flag, "flag")? };
        let has_arrived = request == MPI_REQUEST_NULL
            || match request::special(request, blamed)? {
                Some(Special::PartitionedReceive(receive)) => {
                    pml::test_on(tutti::os::lock::LaneKey::number(0), None, || {
                        receive.has_arrived(partition).map(|yes| yes.then_some(())).transpose()
                    })
                    .transpose()?
                    .is_some()
                }
                _ => bail!(Request, "the request does not come from MPI_Precv_init"),
            };
        flag.set(has_arrived.into());
        Ok(())
    })
}
