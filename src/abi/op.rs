//! Reduction operations: their handles, the user's own, and their binding to a datatype.

use super::datatype::buffer;
use super::prelude::*;
use tutti::datatype::{Datatype, Predefined};
use tutti::inspect::forgive_under;
use tutti::op::{Builtin, Reduction};
use tutti::os::lock;
use tutti::runtime::vendor::Vendor;

/// Takes `in`, `inout`, the count and the datatype. It is called without the engine lock.
pub type Function = Rc<dyn Fn(*mut c_void, *mut c_void, usize, MPI_Datatype)>;

#[derive(Clone)]
pub enum Op {
    Builtin(Builtin),
    User { commutative: bool, function: Function },
}

pub static OPS: Table<MPI_Op, Op> =
    Table::new(|handle| Builtin::ALL.iter().find(|op| Some(op.name()) == handle.name()).copied().map(Op::Builtin));

pub fn create(commutative: bool, function: Function) -> Result<MPI_Op> {
    OPS.insert(Op::User { commutative, function })
}

/// The reduction for a collective call on items of `datatype`, whose handle is `handle`.
#[inline(always)]
pub fn reduction(op: MPI_Op, handle: MPI_Datatype, datatype: &Datatype) -> Result<Reduction> {
    match OPS.get(op)? {
        Op::Builtin(op) if op.is_selection() => Err(error!(Op, "{} is only for one-sided calls", op.name())),
        Op::Builtin(op) => Reduction::builtin(op, datatype).or_else(|error| on_bytes(op, datatype, error)),
        Op::User { commutative, function } => user_reduction(commutative, function, handle),
    }
}

/// Open MPI does arithmetic and logic on `MPI_BYTE`, as on unsigned numbers.
#[cold]
fn on_bytes(op: Builtin, datatype: &Datatype, error: Error) -> Result<Reduction> {
    let as_numbers = Reduction::builtin(op, &Predefined::Uint8.into()).ok();
    match as_numbers.filter(|_| datatype.named() == Some(Predefined::Byte)) {
        Some(reduction) => forgive_under(&[Vendor::OpenMpi], || error).map(|()| reduction),
        None => Err(error),
    }
}

/// A predefined operation that has been used before, if collectives can apply it to `element`.
#[inline(always)]
pub fn plain(op: MPI_Op, element: Predefined) -> Option<Reduction> {
    // SAFETY: the table does not change within this match.
    match *unsafe { OPS.peek(op) }? {
        Op::Builtin(op) if !op.is_selection() => Reduction::on_named(op, element),
        _ => None,
    }
}

fn user_reduction(commutative: bool, function: Function, handle: MPI_Datatype) -> Result<Reduction> {
    let datatype = handle.object()?;
    let run = move |input: *mut u8, inout: *mut u8, count| {
        // The core has let go of the lock, but keeping a freed type's handle valid needs it.
        let _held = lock::acquire();
        // Most functions take their count as an `int`.
        for first in (0..count).step_by(c_int::MAX as usize) {
            let offset = first as isize * datatype.extent();
            let (input, inout) = (input.wrapping_offset(offset), inout.wrapping_offset(offset));
            let length = (count - first).min(c_int::MAX as usize);
            datatype.lend(|handle| function(input.cast(), inout.cast(), length, handle));
        }
    };
    Ok(Reduction::user(commutative, Rc::new(run)))
}

/// The operation of a one-sided call.
#[inline]
pub fn builtin(op: MPI_Op) -> Result<Builtin> {
    match OPS.get(op)? {
        Op::Builtin(op) => Ok(op),
        Op::User { .. } => Err(error!(Op, "one-sided calls take only predefined operations, not a user's")),
    }
}

fn create_from_c<N: Int>(function: UserFunction<N>, commute: c_int) -> Result<MPI_Op> {
    let function = function.ok_or_else(|| error!(Arg, "user_fn is a null pointer"))?;
    let call = move |input, inout, count: usize, mut datatype| {
        let mut count = N::narrow(count as i64).expect("a longer vector is cut into pieces");
        // SAFETY: the user vouches for the function, and the core for the operands.
        unsafe { function(input, inout, &mut count, &mut datatype) }
    };
    create(commute != 0, Rc::new(call))
}

fn is_commutative(op: MPI_Op) -> Result<bool> {
    OPS.with(op, |op| match op {
        Op::Builtin(op) => !op.is_selection(),
        Op::User { commutative, .. } => *commutative,
    })
}

fn free(op: Out<MPI_Op>) -> Result<()> {
    OPS.remove(op.get())?;
    op.set(MPI_OP_NULL);
    Ok(())
}

unsafe fn reduce_local(
    input: *const c_void, inout: *mut c_void, count: impl Int, datatype: MPI_Datatype, op: MPI_Op,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (left, right) = unsafe { (buffer(input, count, datatype)?, buffer(inout, count, datatype)?) };
    let reduction = reduction(op, datatype, left.datatype())?;
    if input == inout && left.bytes() > 0 {
        forgive_under(&[Vendor::OpenMpi], || error!(Buffer, "inbuf and inoutbuf are the same address, {input:p}"))?;
    }
    reduction.apply_anywhere(&left, &right)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Op_create(user_fn: MPI_User_function, commute: c_int, op: *mut MPI_Op) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Op_create", op, || create_from_c(user_fn, commute)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Op_create_c(
    user_fn: MPI_User_function_c, commute: c_int, op: *mut MPI_Op,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Op_create_c", op, || create_from_c(user_fn, commute)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Op_commutative(op: MPI_Op, commute: *mut c_int) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Op_commutative", commute, || is_commutative(op).map(c_int::from)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Op_free(op: *mut MPI_Op) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { entry("MPI_Op_free", || free(out(op, "op")?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_local(
    inbuf: *const c_void, inoutbuf: *mut c_void, count: c_int, datatype: MPI_Datatype, op: MPI_Op,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { entry("MPI_Reduce_local", || reduce_local(inbuf, inoutbuf, count, datatype, op)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Reduce_local_c(
    inbuf: *const c_void, inoutbuf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { entry("MPI_Reduce_local_c", || reduce_local(inbuf, inoutbuf, count, datatype, op)) }
}
