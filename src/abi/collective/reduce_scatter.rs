//! Reduce-scatter, into even or varied blocks.

use super::CollectiveCall;
use super::Form::*;
use super::arguments::Numbers::{self, *};
use super::habits;
use super::reduction::Vectors;
use crate::abi::prelude::*;
use tutti::coll::ReduceScatter;
use tutti::comm::Comm;

unsafe fn scatter_blocks(vectors: Vectors, counts: &[usize], comm: &Comm) -> Result<ReduceScatter> {
    let total = counts.iter().try_fold(0i64, |total, &count| total.checked_add(count as i64));
    let total = total.ok_or_else(|| error!(Count, "the sum of the counts overflows"))?;
    // SAFETY: passed on from the caller.
    unsafe {
        let recv = vectors.recv(counts[comm.rank().index()] as i64).buffer()?;
        let send = match vectors.send(total).optional(comm)? {
            Some(send) => habits::is_in_place(&send, &recv, || !comm.is_inter()).map(|_| send)?,
            None => vectors.recv(total).buffer()?,
        };
        Ok(ReduceScatter {
            op: vectors.reduction(&send)?,
            send,
            recv,
            starts: tutti::coll::starts(counts.iter().copied()),
        })
    }
}

unsafe fn reduce_scatter(call: CollectiveCall, vectors: Vectors, counts: Numbers) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { call.make(|comm| scatter_blocks(vectors, &counts.counts(comm.size())?, comm)) }
}

unsafe fn reduce_scatter_block(call: CollectiveCall, vectors: Vectors, count: i64) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { call.make(|comm| scatter_blocks(vectors, &vec![convert::count(count)?; comm.size()], comm)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_scatter(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const c_int, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter(
            CollectiveCall("MPI_Reduce_scatter", comm, Blocking),
            Vectors(sendbuf, recvbuf, datatype, op),
            Ints(recvcounts),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_scatter_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const MPI_Count, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter(
            CollectiveCall("MPI_Reduce_scatter_c", comm, Blocking),
            Vectors(sendbuf, recvbuf, datatype, op),
            Counts(recvcounts),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ireduce_scatter(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const c_int, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter(
            CollectiveCall("MPI_Ireduce_scatter", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            Ints(recvcounts),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ireduce_scatter_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const MPI_Count, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter(
            CollectiveCall("MPI_Ireduce_scatter_c", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            Counts(recvcounts),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_scatter_init(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const c_int, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter(
            CollectiveCall("MPI_Reduce_scatter_init", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            Ints(recvcounts),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_scatter_init_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const MPI_Count, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter(
            CollectiveCall("MPI_Reduce_scatter_init_c", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            Counts(recvcounts),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_scatter_block(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter_block(
            CollectiveCall("MPI_Reduce_scatter_block", comm, Blocking),
            Vectors(sendbuf, recvbuf, datatype, op),
            recvcount.into(),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_scatter_block_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: MPI_Count, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter_block(
            CollectiveCall("MPI_Reduce_scatter_block_c", comm, Blocking),
            Vectors(sendbuf, recvbuf, datatype, op),
            recvcount,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ireduce_scatter_block(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter_block(
            CollectiveCall("MPI_Ireduce_scatter_block", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            recvcount.into(),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ireduce_scatter_block_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: MPI_Count, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter_block(
            CollectiveCall("MPI_Ireduce_scatter_block_c", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            recvcount,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_scatter_block_init(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter_block(
            CollectiveCall("MPI_Reduce_scatter_block_init", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            recvcount.into(),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_scatter_block_init_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, recvcount: MPI_Count, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce_scatter_block(
            CollectiveCall("MPI_Reduce_scatter_block_init_c", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            recvcount,
        )
    }
}
