//! Gather and scatter.

use super::Form::*;
use super::arguments::Many::{self, *};
use super::arguments::Numbers::*;
use super::arguments::{self, One, Role, peers};
use super::habits;
use super::{CollectiveCall, plain};
use crate::abi::prelude::*;
use tutti::coll::{Blocks, Gather, Scatter};
use tutti::comm::Comm;
use tutti::datatype::Buffer;

/// A rank's own buffer and the root's blocks, as far as they count on this rank.
unsafe fn sides(
    own: One, all: Many, role: Role, comm: &Comm,
    at_root: impl FnOnce(Option<Buffer>, Blocks) -> Result<(Option<Buffer>, Blocks)>,
) -> Result<(Option<Buffer>, Option<Blocks>)> {
    // SAFETY: passed on from the caller.
    unsafe {
        match role {
            Role::Idle => Ok((None, None)),
            Role::Member => Ok((Some(own.buffer()?), None)),
            Role::Root => {
                let (own, all) = (if comm.is_inter() { None } else { own.optional(comm)? }, all.blocks(peers(comm))?);
                at_root(own, all).map(|(own, all)| (own, Some(all)))
            }
        }
    }
}

#[inline(always)]
unsafe fn gather(call: CollectiveCall, send: One, recv: Many, root: c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make_from(
            #[inline(always)]
            move |comm| plain::gather(comm, send, recv, root),
            move |comm| {
                let ((root, role), even) = (arguments::root(root, comm)?, recv.is_even());
                let at_root = |own, all| habits::gathered(own, all, comm);
                sides(send, recv, role, comm, at_root).map(|(send, recv)| Gather { send, recv, root, even })
            },
        )
    }
}

#[inline(always)]
unsafe fn scatter(call: CollectiveCall, send: Many, recv: One, root: c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make_from(
            #[inline(always)]
            move |comm| plain::scatter(comm, send, recv, root),
            move |comm| {
                let ((root, role), even) = (arguments::root(root, comm)?, send.is_even());
                let at_root = |own, all| Ok((habits::own_buffer(own, &all, comm)?, all));
                sides(recv, send, role, comm, at_root).map(|(recv, send)| Scatter { send, recv, root, even })
            },
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Gather(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Gather", comm, Blocking),
            One(sendbuf, sendcount.into(), sendtype),
            Even(One(recvbuf, recvcount.into(), recvtype)),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Gather_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Gather_c", comm, Blocking),
            One(sendbuf, sendcount, sendtype),
            Even(One(recvbuf, recvcount, recvtype)),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Igather(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Igather", comm, Nonblocking(request)),
            One(sendbuf, sendcount.into(), sendtype),
            Even(One(recvbuf, recvcount.into(), recvtype)),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Igather_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Igather_c", comm, Nonblocking(request)),
            One(sendbuf, sendcount, sendtype),
            Even(One(recvbuf, recvcount, recvtype)),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Gather_init(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Gather_init", comm, Persistent(info, request)),
            One(sendbuf, sendcount.into(), sendtype),
            Even(One(recvbuf, recvcount.into(), recvtype)),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Gather_init_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Gather_init_c", comm, Persistent(info, request)),
            One(sendbuf, sendcount, sendtype),
            Even(One(recvbuf, recvcount, recvtype)),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Gatherv(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const c_int,
    displs: *const c_int, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Gatherv", comm, Blocking),
            One(sendbuf, sendcount.into(), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(displs), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Gatherv_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void,
    recvcounts: *const MPI_Count, displs: *const MPI_Aint, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Gatherv_c", comm, Blocking),
            One(sendbuf, sendcount, sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(displs), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Igatherv(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const c_int,
    displs: *const c_int, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Igatherv", comm, Nonblocking(request)),
            One(sendbuf, sendcount.into(), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(displs), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Igatherv_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void,
    recvcounts: *const MPI_Count, displs: *const MPI_Aint, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Igatherv_c", comm, Nonblocking(request)),
            One(sendbuf, sendcount, sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(displs), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Gatherv_init(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcounts: *const c_int,
    displs: *const c_int, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Gatherv_init", comm, Persistent(info, request)),
            One(sendbuf, sendcount.into(), sendtype),
            Varied(recvbuf, Ints(recvcounts), Ints(displs), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Gatherv_init_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void,
    recvcounts: *const MPI_Count, displs: *const MPI_Aint, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        gather(
            CollectiveCall("MPI_Gatherv_init_c", comm, Persistent(info, request)),
            One(sendbuf, sendcount, sendtype),
            Varied(recvbuf, Counts(recvcounts), Addresses(displs), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scatter(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Scatter", comm, Blocking),
            Even(One(sendbuf, sendcount.into(), sendtype)),
            One(recvbuf, recvcount.into(), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scatter_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Scatter_c", comm, Blocking),
            Even(One(sendbuf, sendcount, sendtype)),
            One(recvbuf, recvcount, recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iscatter(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Iscatter", comm, Nonblocking(request)),
            Even(One(sendbuf, sendcount.into(), sendtype)),
            One(recvbuf, recvcount.into(), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iscatter_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Iscatter_c", comm, Nonblocking(request)),
            Even(One(sendbuf, sendcount, sendtype)),
            One(recvbuf, recvcount, recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scatter_init(
    sendbuf: *const c_void, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Scatter_init", comm, Persistent(info, request)),
            Even(One(sendbuf, sendcount.into(), sendtype)),
            One(recvbuf, recvcount.into(), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scatter_init_c(
    sendbuf: *const c_void, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: *mut c_void, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Scatter_init_c", comm, Persistent(info, request)),
            Even(One(sendbuf, sendcount, sendtype)),
            One(recvbuf, recvcount, recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scatterv(
    sendbuf: *const c_void, sendcounts: *const c_int, displs: *const c_int, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcount: c_int, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Scatterv", comm, Blocking),
            Varied(sendbuf, Ints(sendcounts), Ints(displs), sendtype),
            One(recvbuf, recvcount.into(), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scatterv_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, displs: *const MPI_Aint, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcount: MPI_Count, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Scatterv_c", comm, Blocking),
            Varied(sendbuf, Counts(sendcounts), Addresses(displs), sendtype),
            One(recvbuf, recvcount, recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iscatterv(
    sendbuf: *const c_void, sendcounts: *const c_int, displs: *const c_int, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcount: c_int, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Iscatterv", comm, Nonblocking(request)),
            Varied(sendbuf, Ints(sendcounts), Ints(displs), sendtype),
            One(recvbuf, recvcount.into(), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iscatterv_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, displs: *const MPI_Aint, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcount: MPI_Count, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Iscatterv_c", comm, Nonblocking(request)),
            Varied(sendbuf, Counts(sendcounts), Addresses(displs), sendtype),
            One(recvbuf, recvcount, recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scatterv_init(
    sendbuf: *const c_void, sendcounts: *const c_int, displs: *const c_int, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcount: c_int, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Scatterv_init", comm, Persistent(info, request)),
            Varied(sendbuf, Ints(sendcounts), Ints(displs), sendtype),
            One(recvbuf, recvcount.into(), recvtype),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scatterv_init_c(
    sendbuf: *const c_void, sendcounts: *const MPI_Count, displs: *const MPI_Aint, sendtype: MPI_Datatype,
    recvbuf: *mut c_void, recvcount: MPI_Count, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scatter(
            CollectiveCall("MPI_Scatterv_init_c", comm, Persistent(info, request)),
            Varied(sendbuf, Counts(sendcounts), Addresses(displs), sendtype),
            One(recvbuf, recvcount, recvtype),
            root,
        )
    }
}
