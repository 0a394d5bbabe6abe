//! Barrier and broadcast.

use super::Form::*;
use super::arguments::{self, One, Role};
use super::{CollectiveCall, plain};
use crate::abi::prelude::*;
use tutti::coll::{Barrier, Bcast};
use tutti::datatype::Buffer;

#[inline(always)]
unsafe fn barrier(call: CollectiveCall) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { call.make_from(|_| Some(Barrier), |_| Ok(Barrier)) }
}

#[inline(always)]
unsafe fn bcast(call: CollectiveCall, data: One, root: c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make_from(
            #[inline(always)]
            move |comm| plain::bcast(comm, data, root),
            move |comm| {
                let (root, role) = arguments::root(root, comm)?;
                Ok(Bcast { data: if role == Role::Idle { Buffer::empty() } else { data.buffer()? }, root })
            },
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Barrier(comm: MPI_Comm) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { barrier(CollectiveCall("MPI_Barrier", comm, Blocking)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ibarrier(comm: MPI_Comm, request: *mut MPI_Request) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { barrier(CollectiveCall("MPI_Ibarrier", comm, Nonblocking(request))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Barrier_init(comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { barrier(CollectiveCall("MPI_Barrier_init", comm, Persistent(info, request))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Bcast(
    buffer: *mut c_void, count: c_int, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { bcast(CollectiveCall("MPI_Bcast", comm, Blocking), One(buffer, count.into(), datatype), root) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Bcast_c(
    buffer: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { bcast(CollectiveCall("MPI_Bcast_c", comm, Blocking), One(buffer, count, datatype), root) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ibcast(
    buffer: *mut c_void, count: c_int, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        bcast(CollectiveCall("MPI_Ibcast", comm, Nonblocking(request)), One(buffer, count.into(), datatype), root)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ibcast_c(
    buffer: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { bcast(CollectiveCall("MPI_Ibcast_c", comm, Nonblocking(request)), One(buffer, count, datatype), root) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Bcast_init(
    buffer: *mut c_void, count: c_int, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        bcast(
            CollectiveCall("MPI_Bcast_init", comm, Persistent(info, request)),
            One(buffer, count.into(), datatype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Bcast_init_c(
    buffer: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        bcast(CollectiveCall("MPI_Bcast_init_c", comm, Persistent(info, request)), One(buffer, count, datatype), root)
    }
}
