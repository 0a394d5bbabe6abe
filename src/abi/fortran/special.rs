//! Calls that exist only in Fortran, and the removed ones, whose displacements are default integers there.

use super::argument::{Changed, Handles, buffer, finish, handle, length, value};
use super::wrappers::*;
use super::{Ref, address};
use crate::abi::prelude::*;

/// Being called with the buffer is all that it takes: the compiler must assume that it changed.
extern "C" fn f_sync_reg() {}

classic_names!(f_sync_reg, "mpi_f_sync_reg" "MPI_F_SYNC_REG");
f08_names!(f_sync_reg "mpi" "_f_sync_reg_f08" f_sync_reg "mpi" "_f_sync_reg_f08ts");

wrapper!(short_address(location to ierror;) = {
    finish(ierror, answer("MPI_Address", to.cast(), || Ok(address::shortened(buffer(location) as MPI_Aint))))
});

unsafe fn widened(displacements: Ref, count: usize) -> Vec<MPI_Aint> {
    // SAFETY: the array has `count` integers.
    address::widened(&(0..count).map(|item| unsafe { *displacements.cast::<c_int>().add(item) }).collect::<Vec<_>>())
}

wrapper!(type_hvector(count block stride old new ierror;) = {
    let stride = widened(stride, 1)[0];
    finish(ierror, MPI_Type_create_hvector(value(count), value(block), stride, handle(old), Changed::out(new).c()))
});

wrapper!(type_hindexed(count blocks displacements old new ierror;) = {
    let (displacements, mut new) = (widened(displacements, length::<c_int>(count)), Changed::out(new));
    finish(ierror, MPI_Type_create_hindexed(value(count), blocks.cast(), displacements.as_ptr(), handle(old), new.c()))
});

wrapper!(type_struct(count blocks displacements types new ierror;) = {
    let (displacements, mut new) = (widened(displacements, length::<c_int>(count)), Changed::out(new));
    let mut types = Handles::new(types, || displacements.len());
    finish(ierror, MPI_Type_create_struct(value(count), blocks.cast(), displacements.as_ptr(), types.c(), new.c()))
});

type Bound = fn(&tutti::datatype::Datatype) -> isize;

unsafe fn bound(name: &'static str, datatype: Ref, place: Ref, bound: Bound) -> c_int {
    // SAFETY: the arguments are a handle and an integer.
    unsafe {
        answer_on(name, handle::<MPI_Datatype>(datatype), place.cast(), |datatype| {
            let bytes = bound(datatype);
            c_int::try_from(bytes).map_err(|_| error!(ValueTooLarge, "{bytes} needs MPI_Type_get_extent"))
        })
    }
}

wrapper!(type_extent(of to ierror;) = finish(ierror, bound("MPI_Type_extent", of, to, |of| of.extent())));
wrapper!(type_lb(of to ierror;) = finish(ierror, bound("MPI_Type_lb", of, to, |of| of.lb())));
wrapper!(type_ub(of to ierror;) = finish(ierror, bound("MPI_Type_ub", of, to, |of| of.ub())));

classic_names! {
    short_address, "mpi_address" "MPI_ADDRESS"
    type_hvector, "mpi_type_hvector" "MPI_TYPE_HVECTOR"
    type_hindexed, "mpi_type_hindexed" "MPI_TYPE_HINDEXED"
    type_struct, "mpi_type_struct" "MPI_TYPE_STRUCT"
    type_extent, "mpi_type_extent" "MPI_TYPE_EXTENT"
    type_lb, "mpi_type_lb" "MPI_TYPE_LB"
    type_ub, "mpi_type_ub" "MPI_TYPE_UB"
}
