//! The collectives along the edges of a topology.

use super::CollectiveCall;
use super::Form::*;
use super::arguments::Many::{self, *};
use super::arguments::Numbers::*;
use super::arguments::One;
use crate::abi::prelude::*;
use tutti::coll::{Blocks, NeighbourExchange};

/// `send` gives the blocks for a number of destinations.
unsafe fn exchange(call: CollectiveCall, send: impl FnOnce(usize) -> Result<Blocks>, recv: Many) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make(
            #[inline(always)]
            |comm| {
                let topology = comm.topology().ok_or_else(|| error!(Topology, "the communicator has no topology"))?;
                let (sources, destinations) = topology.neighbours();
                Ok(NeighbourExchange {
                    send: send(destinations.len())?,
                    recv: recv.blocks(sources.len())?,
                    edges: topology.edges().clone(),
                })
            },
        )
    }
}

unsafe fn neighbor_allgather(call: CollectiveCall, send: One, recv: Many) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { exchange(call, |_| send.buffer().map(Blocks::Same), recv) }
}

unsafe fn neighbor_alltoall(call: CollectiveCall, send: Many, recv: Many) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { exchange(call, |ranks| send.blocks(ranks), recv) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_allgather(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Neighbor_allgather", comm, Blocking),
            One(sendbuf, sendcount.into(), sendtype),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_allgather_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Neighbor_allgather_c", comm, Blocking),
            One(sendbuf, sendcount, sendtype),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ineighbor_allgather(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Ineighbor_allgather", comm, Nonblocking(request)),
            One(sendbuf, sendcount.into(), sendtype),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ineighbor_allgather_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Ineighbor_allgather_c", comm, Nonblocking(request)),
            One(sendbuf, sendcount, sendtype),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_allgather_init(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Neighbor_allgather_init", comm, Persistent(info, request)),
            One(sendbuf, sendcount.into(), sendtype),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_allgather_init_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Neighbor_allgather_init_c", comm, Persistent(info, request)),
            One(sendbuf, sendcount, sendtype),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_allgatherv(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const c_int,
    displs: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Neighbor_allgatherv", comm, Blocking),
            One(sendbuf, sendcount.into(), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_allgatherv_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void,
    recvcounts: *const MPI_Count, displs: *const MPI_Aint, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Neighbor_allgatherv_c", comm, Blocking),
            One(sendbuf, sendcount, sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ineighbor_allgatherv(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const c_int,
    displs: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Ineighbor_allgatherv", comm, Nonblocking(request)),
            One(sendbuf, sendcount.into(), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ineighbor_allgatherv_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void,
    recvcounts: *const MPI_Count, displs: *const MPI_Aint, recvtype: MPI_Datatype, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Ineighbor_allgatherv_c", comm, Nonblocking(request)),
            One(sendbuf, sendcount, sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_allgatherv_init(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const c_int,
    displs: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Neighbor_allgatherv_init", comm, Persistent(info, request)),
            One(sendbuf, sendcount.into(), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_allgatherv_init_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void,
    recvcounts: *const MPI_Count, displs: *const MPI_Aint, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_allgather(
            CollectiveCall("MPI_Neighbor_allgatherv_init_c", comm, Persistent(info, request)),
            One(sendbuf, sendcount, sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(displs), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoall(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoall", comm, Blocking),
            Even(One(sendbuf, sendcount.into(), sendtype)),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoall_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoall_c", comm, Blocking),
            Even(One(sendbuf, sendcount, sendtype)),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ineighbor_alltoall(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Ineighbor_alltoall", comm, Nonblocking(request)),
            Even(One(sendbuf, sendcount.into(), sendtype)),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ineighbor_alltoall_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Ineighbor_alltoall_c", comm, Nonblocking(request)),
            Even(One(sendbuf, sendcount, sendtype)),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoall_init(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoall_init", comm, Persistent(info, request)),
            Even(One(sendbuf, sendcount.into(), sendtype)),
            Even(One(recvbuf, recvcount.into(), recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoall_init_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoall_init_c", comm, Persistent(info, request)),
            Even(One(sendbuf, sendcount, sendtype)),
            Even(One(recvbuf, recvcount, recvtype)),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoallv(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const c_int, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoallv", comm, Blocking),
            Varied(sendbuf, Ints(sendcounts), Ints(sdispls), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoallv_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtype: MPI_Datatype,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoallv_c", comm, Blocking),
            Varied(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ineighbor_alltoallv(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const c_int, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Ineighbor_alltoallv", comm, Nonblocking(request)),
            Varied(sendbuf, Ints(sendcounts), Ints(sdispls), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ineighbor_alltoallv_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtype: MPI_Datatype,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Ineighbor_alltoallv_c", comm, Nonblocking(request)),
            Varied(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoallv_init(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const c_int, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const c_int, recvtype: MPI_Datatype, comm: MPI_Comm,
    info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoallv_init", comm, Persistent(info, request)),
            Varied(sendbuf, Ints(sendcounts), Ints(sdispls), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoallv_init_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtype: MPI_Datatype,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoallv_init_c", comm, Persistent(info, request)),
            Varied(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoallw(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const MPI_Aint, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoallw", comm, Blocking),
            Typed(sendbuf, Ints(sendcounts), Addresses(sdispls), sendtypes),
            Typed(recvbuf, Ints(recvcounts), Addresses(rdispls), recvtypes),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoallw_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoallw_c", comm, Blocking),
            Typed(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtypes),
            Typed(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtypes),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ineighbor_alltoallw(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const MPI_Aint, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Ineighbor_alltoallw", comm, Nonblocking(request)),
            Typed(sendbuf, Ints(sendcounts), Addresses(sdispls), sendtypes),
            Typed(recvbuf, Ints(recvcounts), Addresses(rdispls), recvtypes),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ineighbor_alltoallw_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Ineighbor_alltoallw_c", comm, Nonblocking(request)),
            Typed(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtypes),
            Typed(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtypes),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoallw_init(
    sendbuf: *const c_void, sendcounts: *const c_int, sdispls: *const MPI_Aint, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const c_int, rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoallw_init", comm, Persistent(info, request)),
            Typed(sendbuf, Ints(sendcounts), Addresses(sdispls), sendtypes),
            Typed(recvbuf, Ints(recvcounts), Addresses(rdispls), recvtypes),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Neighbor_alltoallw_init_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, sdispls: *const MPI_Aint, sendtypes: *const MPI_Datatype,
    recvbuf: *mut c_void, recvcounts: *const MPI_Count, rdispls: *const MPI_Aint, recvtypes: *const MPI_Datatype,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        neighbor_alltoall(
            CollectiveCall("MPI_Neighbor_alltoallw_init_c", comm, Persistent(info, request)),
            Typed(sendbuf, Counts(sendcounts), Addresses(sdispls), sendtypes),
            Typed(recvbuf, Counts(recvcounts), Addresses(rdispls), recvtypes),
        )
    }
}
