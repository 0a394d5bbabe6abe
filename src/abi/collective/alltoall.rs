//! Alltoall, in its even, varied and typed forms.

use super::Form::*;
use super::arguments::Many::{self, *};
use super::arguments::Numbers::*;
use super::arguments::{One, peers};
use super::habits;
use super::{CollectiveCall, plain};
use crate::abi::prelude::*;
use tutti::coll::Alltoall;

#[inline(always)]
unsafe fn alltoall(call: CollectiveCall, send: Many, recv: Many) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make_from(
            #[inline(always)]
            move |comm| plain::alltoall(comm, send, recv),
            move |comm| {
                let (send, recv) = habits::exchanged(send.optional(comm)?, recv.blocks(peers(comm))?, comm)?;
                Ok(Alltoall { send, recv })
            },
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoall(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoall", comm, Blocking),
            Even(One(sendbuf, sendcount.into(), sendtype)),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoall_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoall_c", comm, Blocking),
            Even(One(sendbuf, sendcount, sendtype)),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ialltoall(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Ialltoall", comm, Nonblocking(request)),
            Even(One(sendbuf, sendcount.into(), sendtype)),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ialltoall_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Ialltoall_c", comm, Nonblocking(request)),
            Even(One(sendbuf, sendcount, sendtype)),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoall_init(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoall_init", comm, Persistent(info, request)),
            Even(One(sendbuf, sendcount.into(), sendtype)),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoall_init_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoall_init_c", comm, Persistent(info, request)),
            Even(One(sendbuf, sendcount, sendtype)),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoallv(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const c_int, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoallv", comm, Blocking),
            Varied(sendbuf, Ints(sendcounts), Ints(sdispls), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoallv_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtype: MPI_Datatype,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoallv_c", comm, Blocking),
            Varied(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ialltoallv(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const c_int, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Ialltoallv", comm, Nonblocking(request)),
            Varied(sendbuf, Ints(sendcounts), Ints(sdispls), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ialltoallv_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtype: MPI_Datatype,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Ialltoallv_c", comm, Nonblocking(request)),
            Varied(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoallv_init(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const c_int, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm,
    info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoallv_init", comm, Persistent(info, request)),
            Varied(sendbuf, Ints(sendcounts), Ints(sdispls), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoallv_init_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtype: MPI_Datatype,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoallv_init_c", comm, Persistent(info, request)),
            Varied(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoallw(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const c_int, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const c_int, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoallw", comm, Blocking),
            Typed(sendbuf, Ints(sendcounts), Ints(sdispls), sendtypes),
            Typed(recvbuf, Ints(recvcounts), Ints(rdispls), recvtypes),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoallw_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoallw_c", comm, Blocking),
            Typed(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtypes),
            Typed(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtypes),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ialltoallw(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const c_int, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const c_int, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Ialltoallw", comm, Nonblocking(request)),
            Typed(sendbuf, Ints(sendcounts), Ints(sdispls), sendtypes),
            Typed(recvbuf, Ints(recvcounts), Ints(rdispls), recvtypes),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ialltoallw_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Ialltoallw_c", comm, Nonblocking(request)),
            Typed(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtypes),
            Typed(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtypes),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoallw_init(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const c_int, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const c_int, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoallw_init", comm, Persistent(info, request)),
            Typed(sendbuf, Ints(sendcounts), Ints(sdispls), sendtypes),
            Typed(recvbuf, Ints(recvcounts), Ints(rdispls), recvtypes),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alltoallw_init_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        alltoall(
            CollectiveCall("MPI_Alltoallw_init_c", comm, Persistent(info, request)),
            Typed(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtypes),
            Typed(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtypes),
        )
    }
}
