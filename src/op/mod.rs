//! Reduction operations, bound to a datatype.

mod device;
mod kernels;
mod numbers;
#[cfg(test)]
mod tests;
mod wide;

pub use device::DeviceReduction;

use crate::datatype::{Buffer, Datatype, Predefined};
use crate::error;
use crate::error::{Error, Result};
use crate::os::lock;
use std::mem::MaybeUninit;
use std::rc::Rc;

/// Computes `result[i] = left[i] op right[i]` on `count` packed elements, at any alignment. `result` may equal either
/// operand, but must not overlap one otherwise.
pub type Kernel = unsafe fn(left: *const u8, right: *const u8, result: *mut u8, count: usize);

/// A user's function, given the `in` and `inout` addresses and the count.
pub type UserFunction = Rc<dyn Fn(*mut u8, *mut u8, usize)>;

/// The piece in which data with gaps is packed, reduced and unpacked.
const STAGING_BYTES: usize = 4096;

/// The predefined operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(usize)]
pub enum Builtin {
    Max,
    Min,
    Sum,
    Prod,
    Land,
    Band,
    Lor,
    Bor,
    Lxor,
    Bxor,
    Minloc,
    Maxloc,
    /// Gives the left operand, which is the origin's in an accumulate.
    Replace,
    /// Gives the right operand.
    NoOp,
}

impl Builtin {
    /// Every operation, in the order of its discriminant.
    pub const ALL: &[Builtin] = {
        use Builtin::*;
        &[Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, Minloc, Maxloc, Replace, NoOp]
    };

    /// The name of the operation in C.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Max => "MPI_MAX",
            Self::Min => "MPI_MIN",
            Self::Sum => "MPI_SUM",
            Self::Prod => "MPI_PROD",
            Self::Land => "MPI_LAND",
            Self::Band => "MPI_BAND",
            Self::Lor => "MPI_LOR",
            Self::Bor => "MPI_BOR",
            Self::Lxor => "MPI_LXOR",
            Self::Bxor => "MPI_BXOR",
            Self::Minloc => "MPI_MINLOC",
            Self::Maxloc => "MPI_MAXLOC",
            Self::Replace => "MPI_REPLACE",
            Self::NoOp => "MPI_NO_OP",
        }
    }

    /// The kernel for the packed form of `element`, if the operation is defined for it.
    #[inline]
    pub fn kernel(self, element: Predefined) -> Option<Kernel> {
        kernels::find(self, element)
    }

    /// Whether the operation just picks an operand, so that it takes any type but only one-sided calls take it.
    #[inline]
    pub const fn is_selection(self) -> bool {
        matches!(self, Self::Replace | Self::NoOp)
    }
}

/// An operation, checked against the datatype of the buffers that it will be given.
#[derive(Clone)]
pub struct Reduction(Kind);

#[derive(Clone)]
enum Kind {
    Builtin { kernel: Kernel, op: Builtin, element: Predefined },
    User { function: UserFunction, commutative: bool },
}

impl Reduction {
    /// Takes a named type, or a derived type whose data all has one named type.
    #[inline]
    pub fn builtin(op: Builtin, datatype: &Datatype) -> Result<Self> {
        if let Some(reduction) = datatype.named().and_then(|element| Self::on_named(op, element)) {
            return Ok(reduction);
        }
        let (kernel, element) = kernel_for_elements(op, datatype)?;
        Ok(Self(Kind::Builtin { kernel, op, element }))
    }

    /// `None` if the operation is not defined for the type.
    #[inline(always)]
    pub fn on_named(op: Builtin, element: Predefined) -> Option<Self> {
        Some(Self(Kind::Builtin { kernel: kernels::find(op, element)?, op, element }))
    }

    pub fn user(commutative: bool, function: UserFunction) -> Self {
        Self(Kind::User { function, commutative })
    }

    #[inline]
    pub fn is_commutative(&self) -> bool {
        match self.0 {
            Kind::Builtin { op, .. } => !op.is_selection(),
            Kind::User { commutative, .. } => commutative,
        }
    }

    /// Which predefined operation this is, if it is one.
    #[inline]
    pub fn op(&self) -> Option<Builtin> {
        match self.0 {
            Kind::Builtin { op, .. } => Some(op),
            Kind::User { .. } => None,
        }
    }

    /// For any predefined operation, the kernel that takes the packed form, and the size of the elements it counts.
    #[inline]
    pub fn packed_kernel(&self) -> Option<(Kernel, usize)> {
        match self.0 {
            Kind::Builtin { kernel, element, .. } => Some((kernel, element.size())),
            Kind::User { .. } => None,
        }
    }

    /// The bytes that must stay together when the packed form of `items` is cut up.
    #[inline]
    pub fn item_bytes(&self, items: &Buffer) -> usize {
        self.packed_kernel().map_or_else(|| items.datatype().size().max(1), |(_, element)| element)
    }

    /// `right_and_result = left op right_and_result`, for as many items as `left` has.
    #[inline]
    pub fn apply(&self, left: &Buffer, right_and_result: &Buffer) {
        self.combine(left, right_and_result, right_and_result);
    }

    /// `result = left op right`, for as many items as `left` has. `result` may be either operand. For a predefined
    /// operation, the three layouts may differ.
    pub fn combine(&self, left: &Buffer, right: &Buffer, result: &Buffer) {
        assert!(left.bytes() <= right.bytes().min(result.bytes()), "operands of a reduction differ in size");
        match &self.0 {
            _ if left.bytes() == 0 => {}
            Kind::Builtin { kernel, element, .. } => run_kernel(*kernel, element.size(), left, right, result),
            Kind::User { function, .. } => run_user_function(&**function, left, right, result),
        }
    }
}

fn kernel_for_elements(op: Builtin, datatype: &Datatype) -> Result<(Kernel, Predefined)> {
    let element = match datatype.element() {
        _ if op.is_selection() => Predefined::Byte,
        // No kernel ever runs on a derived type without data.
        None if datatype.size() == 0 && datatype.named().is_none() => {
            return kernel_for_elements(Builtin::NoOp, datatype);
        }
        element => element.ok_or_else(|| undefined(op, datatype))?,
    };
    kernels::find(op, element).map(|kernel| (kernel, element)).ok_or_else(|| undefined(op, datatype))
}

#[cold]
fn undefined(op: Builtin, datatype: &Datatype) -> Error {
    error!(Op, "{} is not defined for {datatype}", op.name())
}

fn run_kernel(kernel: Kernel, element_size: usize, left: &Buffer, right: &Buffer, result: &Buffer) {
    if let (Some(left_data), Some(right), Some(result)) = (left.contiguous(), right.contiguous(), result.contiguous()) {
        // SAFETY: each buffer holds at least as many elements as `left`.
        return unsafe { kernel(left_data, right, result, left.bytes() / element_size) };
    }
    run_kernel_staged(kernel, element_size, left, right, result);
}

#[inline(never)]
fn run_kernel_staged(kernel: Kernel, element_size: usize, left: &Buffer, right: &Buffer, result: &Buffer) {
    let mut staging = [MaybeUninit::<[u8; STAGING_BYTES]>::uninit(); 2];
    let [left_stage, right_stage] = staging.each_mut().map(|stage| stage.as_mut_ptr().cast::<u8>());
    let piece = STAGING_BYTES / element_size * element_size;
    for offset in (0..left.bytes()).step_by(piece) {
        let length = piece.min(left.bytes() - offset);
        // SAFETY: the piece lies inside each buffer, and fits a staging area.
        unsafe {
            let packed = |buffer: &Buffer, stage: *mut u8| match buffer.contiguous() {
                Some(data) => data.add(offset),
                None => {
                    buffer.pack_raw(offset, stage, length);
                    stage
                }
            };
            kernel(packed(left, left_stage), packed(right, right_stage), right_stage, length / element_size);
            result.unpack_raw(offset, right_stage, length);
        }
    }
}

fn run_user_function(function: &dyn Fn(*mut u8, *mut u8, usize), left: &Buffer, right: &Buffer, result: &Buffer) {
    let call = |inout: &Buffer| {
        let (input, inout, count) = (left.base(), inout.base(), left.count());
        lock::released(|| function(input, inout, count));
    };
    if result.base() == right.base() {
        return call(result);
    }
    if result.base() != left.base() {
        result.copy_range(0, right, 0, left.bytes());
        return call(result);
    }
    // The function can only overwrite its right operand, so that must be a copy.
    let copy = Buffer::scratch(left.count(), left.datatype()).expect("memory for a copy of a reduction's operand");
    copy.copy_range(0, right, 0, left.bytes());
    call(&copy);
    result.copy_range(0, &copy, 0, left.bytes());
}
