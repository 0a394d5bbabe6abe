//! Allgather, of even or varied blocks.

use super::Form::*;
use super::arguments::Many::{self, *};
use super::arguments::Numbers::*;
use super::arguments::{One, peers};
use super::habits;
use super::{CollectiveCall, plain};
use crate::abi::prelude::*;
use tutti::coll::Allgather;

#[inline(always)]
unsafe fn allgather(call: CollectiveCall, send: One, recv: Many) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make_from(
            #[inline(always)]
            move |comm| plain::allgather(comm, send, recv),
            move |comm| {
                let (send, recv) = habits::gathered(send.optional(comm)?, recv.blocks(peers(comm))?, comm)?;
                Ok(Allgather { send, recv })
            },
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allgather(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Allgather", comm, Blocking),
            One(sendbuf, sendcount.into(), sendtype),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allgather_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Allgather_c", comm, Blocking),
            One(sendbuf, sendcount, sendtype),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iallgather(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Iallgather", comm, Nonblocking(request)),
            One(sendbuf, sendcount.into(), sendtype),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iallgather_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Iallgather_c", comm, Nonblocking(request)),
            One(sendbuf, sendcount, sendtype),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allgather_init(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Allgather_init", comm, Persistent(info, request)),
            One(sendbuf, sendcount.into(), sendtype),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allgather_init_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Allgather_init_c", comm, Persistent(info, request)),
            One(sendbuf, sendcount, sendtype),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allgatherv(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const c_int,
    displs: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Allgatherv", comm, Blocking),
            One(sendbuf, sendcount.into(), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allgatherv_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void,
    recvcounts: *const MPI_Count, displs: *const MPI_Aint, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Allgatherv_c", comm, Blocking),
            One(sendbuf, sendcount, sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iallgatherv(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const c_int,
    displs: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Iallgatherv", comm, Nonblocking(request)),
            One(sendbuf, sendcount.into(), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iallgatherv_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void,
    recvcounts: *const MPI_Count, displs: *const MPI_Aint, recvtype: MPI_Datatype, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Iallgatherv_c", comm, Nonblocking(request)),
            One(sendbuf, sendcount, sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allgatherv_init(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const c_int,
    displs: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Allgatherv_init", comm, Persistent(info, request)),
            One(sendbuf, sendcount.into(), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allgatherv_init_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void,
    recvcounts: *const MPI_Count, displs: *const MPI_Aint, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allgather(
            CollectiveCall("MPI_Allgatherv_init_c", comm, Persistent(info, request)),
            One(sendbuf, sendcount, sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(displs), recvtype),
        )
    }
}
