//! Reduction operations: their handles, the user's own, and their binding to a datatype.

use super::prelude::*;
use tutti::datatype::Datatype;
use tutti::op::{Builtin, Reduction};
use tutti::os::lock;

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
        Op::Builtin(op) => Reduction::builtin(op, datatype),
        Op::User { commutative, function } => user_reduction(commutative, function, handle),
    }
}

fn user_reduction(commutative: bool, function: Function, handle: MPI_Datatype) -> Result<Reduction> {
    let datatype = handle.object()?;
    let run = move |input: *mut u8, inout: *mut u8, count| {
        // The core has let go of the lock, but keeping a freed type's handle valid needs it.
        let _held = lock::acquire();
        datatype.lend(|handle| function(input.cast(), inout.cast(), count, handle));
    };
    Ok(Reduction::user(commutative, Rc::new(run)))
}
