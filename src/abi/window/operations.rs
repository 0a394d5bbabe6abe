//! Put, get and the atomic operations, with and without requests.
//!
//! # Safety
//! Every unsafe function here needs its arguments to be what the standard asks of the C call.

use crate::abi::op::{OPS, Op};
use crate::abi::prelude::*;
use crate::abi::{datatype, request};
use tutti::datatype::Buffer;
use tutti::inspect::{self, Direction};
use tutti::op::Builtin;
use tutti::os::cuda;
use tutti::rma::{Place, Plain, Receipt, Window};

/// An address, a count and a datatype.
#[derive(Clone, Copy)]
struct Local(*const c_void, i64, MPI_Datatype);

impl Local {
    #[inline(always)]
    unsafe fn buffer(self, direction: Direction) -> Result<Buffer> {
        // SAFETY: passed on from the caller.
        unsafe { datatype::buffer(self.0, self.1, self.2) }.inspect(|buffer| inspect::moved(direction, buffer.bytes()))
    }
}

/// A rank, a displacement, a count and a datatype.
#[derive(Clone, Copy)]
struct Remote(c_int, MPI_Aint, i64, MPI_Datatype);

/// The name of a call, its window, and the place for its request if it returns one.
#[derive(Clone, Copy)]
struct RmaEntry(&'static str, MPI_Win, Option<*mut MPI_Request>);

impl Remote {
    /// The place, if each local buffer is an ordinary array of the same count and named type.
    #[inline(always)]
    fn plain(self, locals: &[Local]) -> Option<Plain> {
        let Self(rank, displacement, count, datatype) = self;
        let is_alike = |&Local(address, local_count, local_type): &Local| {
            local_count == count && local_type == datatype && !address.is_null() && !convert::is_in_place(address)
        };
        let element = datatype::any(datatype).ok()?.named().filter(|_| locals.iter().all(is_alike))?;
        // Negative numbers become too large for any window.
        Some(Plain { rank: rank as usize, displacement: displacement as usize, count: count as usize, element })
    }
}

impl RmaEntry {
    /// Makes the operation by `plain` if that takes it, and otherwise by `general`.
    #[inline(always)]
    unsafe fn make(
        self, remote: Remote, plain: impl FnOnce(&Window) -> Option<()>,
        general: impl FnOnce(&Window, &Place) -> Result<Receipt>,
    ) -> c_int {
        let Self(name, win, request) = self;
        on(name, win, |window| match request {
            None if !cuda::may_be_loaded() && plain(window).is_some() => Ok(()),
            // SAFETY: passed on from the caller.
            _ => unsafe { make_general(window, remote, request, general) },
        })
    }
}

#[inline(never)]
unsafe fn make_general(
    window: &Rc<Object<MPI_Win>>, Remote(rank, displacement, count, datatype): Remote,
    request: Option<*mut MPI_Request>, operation: impl FnOnce(&Window, &Place) -> Result<Receipt>,
) -> Result<()> {
    // SAFETY: the caller provides a place for the request.
    let request = request.map(|place| unsafe { out(place, "request") }).transpose()?;
    let (count, datatype) = (convert::count(count)?, datatype::committed(datatype)?);
    let receipt = match super::target(window, rank)? {
        Some(rank) => operation(window, &Place { rank, displacement, count, datatype })?,
        None => Receipt::DONE,
    };
    if let Some(place) = request {
        place.set(request::create(receipt.into_request(window), window.clone())?);
    }
    Ok(())
}

unsafe fn put(call: RmaEntry, origin: Local, remote: Remote) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        let plain = |window: &Window| {
            let bytes = window.put_plain(origin.0.cast(), remote.plain(&[origin])?);
            bytes.map(|bytes| inspect::moved(Direction::Out, bytes))
        };
        call.make(remote, plain, |window, place| window.put(&origin.buffer(Direction::Out)?, place))
    }
}

unsafe fn get(call: RmaEntry, origin: Local, remote: Remote) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        let plain = |window: &Window| {
            let bytes = window.get_plain(origin.0.cast_mut().cast(), remote.plain(&[origin])?);
            bytes.map(|bytes| inspect::moved(Direction::In, bytes))
        };
        call.make(remote, plain, |window, place| window.get(&origin.buffer(Direction::In)?, place))
    }
}

unsafe fn accumulate(call: RmaEntry, origin: Local, result: Option<Local>, remote: Remote, op: MPI_Op) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        let plain = |window: &Window| {
            let op = builtin(op).ok().filter(|&op| op != Builtin::NoOp)?;
            let (place, fetched) = (remote.plain(&[origin, result.unwrap_or(origin)])?, result.map(|result| result.0));
            let bytes = window.accumulate_plain(origin.0.cast(), fetched.map(|it| it.cast_mut().cast()), place, op)?;
            inspect::moved(Direction::Out, bytes);
            fetched.inspect(|_| inspect::moved(Direction::In, bytes));
            Some(())
        };
        call.make(remote, plain, |window, place| {
            let op = builtin(op)?;
            ensure!(op != Builtin::NoOp || result.is_some(), Op, "MPI_NO_OP is only for calls that fetch");
            let origin = if op == Builtin::NoOp { None } else { Some(origin.buffer(Direction::Out)?) };
            let result = result.map(|result| result.buffer(Direction::In)).transpose()?;
            window.accumulate(origin.as_ref(), result.as_ref(), place, op)
        })
    }
}

#[inline(always)]
fn builtin(op: MPI_Op) -> Result<Builtin> {
    let Op::Builtin(op) = OPS.get(op)? else { bail!(Op, "one-sided calls take no user-defined operation") };
    Ok(op)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Fetch_and_op(
    origin_addr: *const c_void, result_addr: *mut c_void, datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, op: MPI_Op, win: MPI_Win,
) -> c_int {
    let (call, one) = (RmaEntry("MPI_Fetch_and_op", win, None), |address| Local(address, 1, datatype));
    // SAFETY: the caller keeps to the standard.
    unsafe {
        accumulate(call, one(origin_addr), Some(one(result_addr)), Remote(target_rank, target_disp, 1, datatype), op)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Compare_and_swap(
    origin_addr: *const c_void, compare_addr: *const c_void, result_addr: *mut c_void, datatype: MPI_Datatype,
    target_rank: c_int, target_disp: MPI_Aint, win: MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        let one = |address| Local(address, 1, datatype);
        RmaEntry("MPI_Compare_and_swap", win, None).make(
            Remote(target_rank, target_disp, 1, datatype),
            |_| None,
            |window, place| {
                let (origin, expected) =
                    (one(origin_addr).buffer(Direction::Out)?, one(compare_addr).buffer(Direction::Out)?);
                window.compare_and_swap(&origin, &expected, &one(result_addr).buffer(Direction::In)?, place)
            },
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Put(
    origin_addr: *const c_void, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, win: MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        put(
            RmaEntry("MPI_Put", win, None),
            Local(origin_addr, origin_count.into(), origin_datatype),
            Remote(target_rank, target_disp, target_count.into(), target_datatype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Put_c(
    origin_addr: *const c_void, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, win: MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        put(
            RmaEntry("MPI_Put_c", win, None),
            Local(origin_addr, origin_count, origin_datatype),
            Remote(target_rank, target_disp, target_count, target_datatype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Rput(
    origin_addr: *const c_void, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, win: MPI_Win, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        put(
            RmaEntry("MPI_Rput", win, Some(request)),
            Local(origin_addr, origin_count.into(), origin_datatype),
            Remote(target_rank, target_disp, target_count.into(), target_datatype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Rput_c(
    origin_addr: *const c_void, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, win: MPI_Win,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        put(
            RmaEntry("MPI_Rput_c", win, Some(request)),
            Local(origin_addr, origin_count, origin_datatype),
            Remote(target_rank, target_disp, target_count, target_datatype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get(
    origin_addr: *mut c_void, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, win: MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        get(
            RmaEntry("MPI_Get", win, None),
            Local(origin_addr, origin_count.into(), origin_datatype),
            Remote(target_rank, target_disp, target_count.into(), target_datatype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_c(
    origin_addr: *mut c_void, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, win: MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        get(
            RmaEntry("MPI_Get_c", win, None),
            Local(origin_addr, origin_count, origin_datatype),
            Remote(target_rank, target_disp, target_count, target_datatype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Rget(
    origin_addr: *mut c_void, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, win: MPI_Win, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        get(
            RmaEntry("MPI_Rget", win, Some(request)),
            Local(origin_addr, origin_count.into(), origin_datatype),
            Remote(target_rank, target_disp, target_count.into(), target_datatype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Rget_c(
    origin_addr: *mut c_void, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, win: MPI_Win,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        get(
            RmaEntry("MPI_Rget_c", win, Some(request)),
            Local(origin_addr, origin_count, origin_datatype),
            Remote(target_rank, target_disp, target_count, target_datatype),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Accumulate(
    origin_addr: *const c_void, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        accumulate(
            RmaEntry("MPI_Accumulate", win, None),
            Local(origin_addr, origin_count.into(), origin_datatype),
            None,
            Remote(target_rank, target_disp, target_count.into(), target_datatype),
            op,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Accumulate_c(
    origin_addr: *const c_void, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        accumulate(
            RmaEntry("MPI_Accumulate_c", win, None),
            Local(origin_addr, origin_count, origin_datatype),
            None,
            Remote(target_rank, target_disp, target_count, target_datatype),
            op,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Raccumulate(
    origin_addr: *const c_void, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        accumulate(
            RmaEntry("MPI_Raccumulate", win, Some(request)),
            Local(origin_addr, origin_count.into(), origin_datatype),
            None,
            Remote(target_rank, target_disp, target_count.into(), target_datatype),
            op,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Raccumulate_c(
    origin_addr: *const c_void, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        accumulate(
            RmaEntry("MPI_Raccumulate_c", win, Some(request)),
            Local(origin_addr, origin_count, origin_datatype),
            None,
            Remote(target_rank, target_disp, target_count, target_datatype),
            op,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_accumulate(
    origin_addr: *const c_void, origin_count: c_int, origin_datatype: MPI_Datatype, result_addr: *mut c_void,
    result_count: c_int, result_datatype: MPI_Datatype, target_rank: c_int, target_disp: MPI_Aint, target_count: c_int,
    target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        accumulate(
            RmaEntry("MPI_Get_accumulate", win, None),
            Local(origin_addr, origin_count.into(), origin_datatype),
            Some(Local(result_addr, result_count.into(), result_datatype)),
            Remote(target_rank, target_disp, target_count.into(), target_datatype),
            op,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_accumulate_c(
    origin_addr: *const c_void, origin_count: MPI_Count, origin_datatype: MPI_Datatype, result_addr: *mut c_void,
    result_count: MPI_Count, result_datatype: MPI_Datatype, target_rank: c_int, target_disp: MPI_Aint,
    target_count: MPI_Count, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        accumulate(
            RmaEntry("MPI_Get_accumulate_c", win, None),
            Local(origin_addr, origin_count, origin_datatype),
            Some(Local(result_addr, result_count, result_datatype)),
            Remote(target_rank, target_disp, target_count, target_datatype),
            op,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Rget_accumulate(
    origin_addr: *const c_void, origin_count: c_int, origin_datatype: MPI_Datatype, result_addr: *mut c_void,
    result_count: c_int, result_datatype: MPI_Datatype, target_rank: c_int, target_disp: MPI_Aint, target_count: c_int,
    target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        accumulate(
            RmaEntry("MPI_Rget_accumulate", win, Some(request)),
            Local(origin_addr, origin_count.into(), origin_datatype),
            Some(Local(result_addr, result_count.into(), result_datatype)),
            Remote(target_rank, target_disp, target_count.into(), target_datatype),
            op,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Rget_accumulate_c(
    origin_addr: *const c_void, origin_count: MPI_Count, origin_datatype: MPI_Datatype, result_addr: *mut c_void,
    result_count: MPI_Count, result_datatype: MPI_Datatype, target_rank: c_int, target_disp: MPI_Aint,
    target_count: MPI_Count, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        accumulate(
            RmaEntry("MPI_Rget_accumulate_c", win, Some(request)),
            Local(origin_addr, origin_count, origin_datatype),
            Some(Local(result_addr, result_count, result_datatype)),
            Remote(target_rank, target_disp, target_count, target_datatype),
            op,
        )
    }
}
