//! Attributes from Fortran: values are integers, and callbacks take their arguments by reference.
//!
//! `V` is the type of a value: `MPI_Aint`, or `c_int` in the calls of MPI-1.

use super::Ref;
use super::argument::{handle, set, value};
use crate::abi::attribute::{Attribute, Callbacks, Convention};
use crate::abi::attribute_calls;
use crate::abi::prelude::*;

const fn is_short<V>() -> bool {
    size_of::<V>() < size_of::<MPI_Aint>()
}

pub unsafe fn create_keyval<H: Handle, V: Int>(
    name: &'static str, copy: Ref, delete: Ref, key: Ref, state: Ref,
) -> c_int {
    let convention = if is_short::<V>() { Convention::FortranInt } else { Convention::Fortran };
    // SAFETY: the arguments are two procedures for an `H`, an integer and a `V`.
    unsafe {
        let state = value::<V>(state).wide() as MPI_Aint;
        let callbacks = Callbacks { convention, copy: copy as usize, delete: delete as usize, state };
        attribute_calls::create_keyval::<H>(name, callbacks, key.cast())
    }
}

pub unsafe fn set_attr<H: Kind, V: Int>(name: &'static str, object: Ref, key: Ref, new: Ref) -> c_int {
    // SAFETY: the arguments are a handle, an integer and a `V`.
    let (object, key, new) = unsafe { (handle::<H>(object), value(key), value::<V>(new).wide()) };
    let new = if is_short::<V>() { Attribute::Int(new as c_int) } else { Attribute::Aint(new as MPI_Aint) };
    on(name, object, |object| object.set_attribute(key, new))
}

pub unsafe fn get_attr<H: Kind, V: Int>(name: &'static str, object: Ref, key: Ref, place: Ref, flag: Ref) -> c_int {
    // SAFETY: the arguments are a handle, an integer, a `V` and a logical.
    unsafe {
        answer_on(name, handle::<H>(object), flag.cast::<c_int>(), |object| {
            let found = object.attribute(value(key))?.map(|found| found.for_fortran());
            match found {
                Some(found) if is_short::<V>() => set(place, found as c_int),
                Some(found) => set(place, found),
                None => {}
            }
            Ok(found.is_some().into())
        })
    }
}

unsafe extern "C" fn dup_fn<V: Copy>(_: Ref, _: Ref, _: Ref, old: Ref, new: Ref, flag: &mut c_int, ierror: &mut c_int) {
    // SAFETY: both are values.
    unsafe { set(new, value::<V>(old)) };
    (*flag, *ierror) = (1, MPI_SUCCESS);
}

extern "C" fn null_copy_fn(_: Ref, _: Ref, _: Ref, _: Ref, _: Ref, flag: &mut c_int, ierror: &mut c_int) {
    (*flag, *ierror) = (0, MPI_SUCCESS);
}

extern "C" fn null_delete_fn(_: Ref, _: Ref, _: Ref, _: Ref, ierror: &mut c_int) {
    *ierror = MPI_SUCCESS;
}

/// The predefined callbacks: in `mpif.h`, and as the vendors' `mpi_f08` has them.
macro_rules! predefined {
    ($($target:path: $($lower:literal $upper:literal)*;)*) => {$($(
        classic_names!($target, $lower $upper);
        #[cfg(not(abi = "standard"))]
        crate::abi::alias::export!($target: concat!("__mpi_f08_callbacks_MOD_", $lower));
    )*)*};
}

predefined! {
    dup_fn::<c_int>: "mpi_dup_fn" "MPI_DUP_FN";
    dup_fn::<MPI_Aint>:
        "mpi_comm_dup_fn" "MPI_COMM_DUP_FN"
        "mpi_type_dup_fn" "MPI_TYPE_DUP_FN"
        "mpi_win_dup_fn" "MPI_WIN_DUP_FN";
    null_copy_fn:
        "mpi_null_copy_fn" "MPI_NULL_COPY_FN"
        "mpi_comm_null_copy_fn" "MPI_COMM_NULL_COPY_FN"
        "mpi_type_null_copy_fn" "MPI_TYPE_NULL_COPY_FN"
        "mpi_win_null_copy_fn" "MPI_WIN_NULL_COPY_FN";
    null_delete_fn:
        "mpi_null_delete_fn" "MPI_NULL_DELETE_FN"
        "mpi_comm_null_delete_fn" "MPI_COMM_NULL_DELETE_FN"
        "mpi_type_null_delete_fn" "MPI_TYPE_NULL_DELETE_FN"
        "mpi_win_null_delete_fn" "MPI_WIN_NULL_DELETE_FN";
    super::callbacks::conversion_fn_null:
        "mpi_conversion_fn_null" "MPI_CONVERSION_FN_NULL"
        "mpi_conversion_fn_null_c" "MPI_CONVERSION_FN_NULL_C";
}
