//! Reduce, allreduce and the scans.

use super::Form::*;
use super::arguments::{self, One, Role};
use super::habits;
use super::{CollectiveCall, plain};
use crate::abi::op;
use crate::abi::prelude::*;
use tutti::coll::{Allreduce, Exscan, Operands, Reduce, Scan};
use tutti::comm::Comm;
use tutti::datatype::{Buffer, Datatype};
use tutti::op::{Builtin, Reduction};

/// The send and receive addresses, the datatype and the operation.
#[derive(Clone, Copy)]
pub(super) struct Vectors(pub *const c_void, pub *mut c_void, pub MPI_Datatype, pub MPI_Op);

impl Vectors {
    #[inline(always)]
    pub fn send(self, count: i64) -> One {
        One(self.0, count, self.2)
    }

    #[inline(always)]
    pub fn recv(self, count: i64) -> One {
        One(self.1, count, self.2)
    }

    #[inline(always)]
    pub fn reduction(self, data: &Buffer) -> Result<Reduction> {
        op::reduction(self.3, self.2, data.datatype())
    }

    /// Open MPI takes one buffer for both sides if it has at most `aliased` items.
    #[inline(always)]
    unsafe fn operands(self, count: i64, aliased: i64, comm: &Comm) -> Result<Operands> {
        // SAFETY: passed on from the caller.
        let (send, recv) = unsafe { (self.send(count).optional(comm)?, self.recv(count).buffer()?) };
        let send = match send {
            // The groups of an intercommunicator give and get different data, so there is no call in place.
            Some(send) if habits::is_in_place(&send, &recv, || count <= aliased && !comm.is_inter())? => None,
            other => other,
        };
        Ok(Operands { op: self.reduction(&recv)?, send, recv })
    }
}

#[inline(always)]
unsafe fn reduce(call: CollectiveCall, vectors: Vectors, count: i64, root: c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make_from(
            #[inline(always)]
            move |comm| plain::reduce(comm, vectors.send(count), vectors.recv(count), vectors.3, root),
            move |comm| {
                let (root, role) = arguments::root(root, comm)?;
                let (send, recv) = match role {
                    Role::Member => (vectors.send(count).buffer()?, None),
                    Role::Root if comm.is_inter() => {
                        vectors.recv(count).buffer().map(|recv| (recv.clone(), Some(recv)))?
                    }
                    Role::Root => {
                        let Operands { send, recv, op } = vectors.operands(count, 0, comm)?;
                        return Ok(Reduce { send: send.unwrap_or_else(|| recv.clone()), recv: Some(recv), op, root });
                    }
                    Role::Idle => {
                        let op = Reduction::builtin(Builtin::NoOp, &Datatype::byte())?;
                        return Ok(Reduce { send: Buffer::empty(), recv: None, op, root });
                    }
                };
                Ok(Reduce { op: vectors.reduction(&send)?, send, recv, root })
            },
        )
    }
}

#[inline(always)]
unsafe fn allreduce(call: CollectiveCall, vectors: Vectors, count: i64) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make_from(
            #[inline(always)]
            move |_| plain::operands(vectors.send(count), vectors.recv(count), vectors.3).map(Allreduce),
            move |comm| vectors.operands(count, 1, comm).map(Allreduce),
        )
    }
}

#[inline(always)]
unsafe fn scan(call: CollectiveCall, vectors: Vectors, count: i64) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make_from(
            #[inline(always)]
            move |_| plain::operands(vectors.send(count), vectors.recv(count), vectors.3).map(Scan),
            move |comm| comm.require_intra().and_then(|()| vectors.operands(count, i64::MAX, comm)).map(Scan),
        )
    }
}

#[inline(always)]
unsafe fn exscan(call: CollectiveCall, vectors: Vectors, count: i64) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        call.make_from(
            #[inline(always)]
            move |_| plain::operands(vectors.send(count), vectors.recv(count), vectors.3).map(Exscan),
            move |comm| {
                comm.require_intra()?;
                // Rank 0 gets no result, and so needs no buffer for one.
                let gets_nothing = comm.rank().index() == 0 && vectors.1.is_null() && !convert::is_in_place(vectors.0);
                let vectors = if gets_nothing {
                    Vectors(MPI_IN_PLACE, vectors.0.cast_mut(), vectors.2, vectors.3)
                } else {
                    vectors
                };
                vectors.operands(count, i64::MAX, comm).map(Exscan)
            },
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce(
            CollectiveCall("MPI_Reduce", comm, Blocking),
            Vectors(sendbuf, recvbuf, datatype, op),
            count.into(),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce(CollectiveCall("MPI_Reduce_c", comm, Blocking), Vectors(sendbuf, recvbuf, datatype, op), count, root)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ireduce(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce(
            CollectiveCall("MPI_Ireduce", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count.into(),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Ireduce_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce(
            CollectiveCall("MPI_Ireduce_c", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count,
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_init(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce(
            CollectiveCall("MPI_Reduce_init", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count.into(),
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_init_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        reduce(
            CollectiveCall("MPI_Reduce_init_c", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count,
            root,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allreduce(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allreduce(
            CollectiveCall("MPI_Allreduce", comm, Blocking),
            Vectors(sendbuf, recvbuf, datatype, op),
            count.into(),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allreduce_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allreduce(CollectiveCall("MPI_Allreduce_c", comm, Blocking), Vectors(sendbuf, recvbuf, datatype, op), count)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iallreduce(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allreduce(
            CollectiveCall("MPI_Iallreduce", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count.into(),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iallreduce_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allreduce(
            CollectiveCall("MPI_Iallreduce_c", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allreduce_init(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allreduce(
            CollectiveCall("MPI_Allreduce_init", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count.into(),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Allreduce_init_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        allreduce(
            CollectiveCall("MPI_Allreduce_init_c", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scan(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { scan(CollectiveCall("MPI_Scan", comm, Blocking), Vectors(sendbuf, recvbuf, datatype, op), count.into()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scan_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { scan(CollectiveCall("MPI_Scan_c", comm, Blocking), Vectors(sendbuf, recvbuf, datatype, op), count) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iscan(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scan(
            CollectiveCall("MPI_Iscan", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count.into(),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iscan_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scan(CollectiveCall("MPI_Iscan_c", comm, Nonblocking(request)), Vectors(sendbuf, recvbuf, datatype, op), count)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scan_init(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scan(
            CollectiveCall("MPI_Scan_init", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count.into(),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Scan_init_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        scan(
            CollectiveCall("MPI_Scan_init_c", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Exscan(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        exscan(CollectiveCall("MPI_Exscan", comm, Blocking), Vectors(sendbuf, recvbuf, datatype, op), count.into())
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Exscan_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { exscan(CollectiveCall("MPI_Exscan_c", comm, Blocking), Vectors(sendbuf, recvbuf, datatype, op), count) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iexscan(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        exscan(
            CollectiveCall("MPI_Iexscan", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count.into(),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Iexscan_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        exscan(
            CollectiveCall("MPI_Iexscan_c", comm, Nonblocking(request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Exscan_init(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        exscan(
            CollectiveCall("MPI_Exscan_init", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count.into(),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Exscan_init_c(
    sendbuf: *const c_void, recvbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        exscan(
            CollectiveCall("MPI_Exscan_init_c", comm, Persistent(info, request)),
            Vectors(sendbuf, recvbuf, datatype, op),
            count,
        )
    }
}
