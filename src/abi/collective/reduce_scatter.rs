//! Reduce-scatter, into even or varied blocks.

use super::Form::*;
use super::arguments::Numbers::{self, *};
use super::habits;
use super::reduction::Vectors;
use super::{CollectiveCall, plain};
use crate::abi::prelude::*;
use tutti::coll::ReduceScatter;
use tutti::comm::Comm;

unsafe fn scatter_blocks(vectors: Vectors, counts: impl Iterator<Item = usize>, comm: &Comm) -> Result<ReduceScatter> {
    let (starts, me) = (tutti::coll::starts(counts), comm.rank().index());
    let total = i64::try_from(starts[comm.size()]).map_err(|_| error!(Count, "the sum of the counts overflows"))?;
    // SAFETY: passed on from the caller.
    unsafe {
        let recv = vectors.recv((starts[me + 1] - starts[me]) as i64).buffer()?;
        let send = match vectors.send(total).optional(comm)? {
            Some(send) => habits::is_in_place(&send, &recv, || !comm.is_inter()).map(|_| send)?,
            None => vectors.recv(total).buffer()?,
        };
        Ok(ReduceScatter { op: vectors.reduction(&send)?, send, recv, starts })
    }
}

unsafe fn reduce_scatter(call: CollectiveCall, vectors: Vectors, counts: Numbers) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { call.make(|comm| scatter_blocks(vectors, counts.counts(comm.size())?, comm)) }
}

#[inline(always)]
unsafe fn reduce_scatter_block(call: CollectiveCall, vectors: Vectors, count: i64) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make_from(
            #[inline(always)]
            move |comm| plain::reduce_scatter_block(comm, vectors.send(count), vectors.recv(count), vectors.3),
            move |comm| scatter_blocks(vectors, std::iter::repeat_n(convert::count(count)?, comm.size()), comm),
        )
    }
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
