//! The calls that MPI-3.0 removed, which old programs still import. Each is a newer call under its former name.

use super::prelude::*;

unsafe extern "C-unwind" {
    fn PMPI_Get_address(location: *const c_void, address: *mut MPI_Aint) -> c_int;
    fn PMPI_Type_create_hvector(
        count: c_int, blocklength: c_int, stride: MPI_Aint, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
    ) -> c_int;
    fn PMPI_Type_create_hindexed(
        count: c_int, lengths: *const c_int, displacements: *const MPI_Aint, oldtype: MPI_Datatype,
        newtype: *mut MPI_Datatype,
    ) -> c_int;
    fn PMPI_Type_create_struct(
        count: c_int, lengths: *const c_int, displacements: *const MPI_Aint, types: *const MPI_Datatype,
        newtype: *mut MPI_Datatype,
    ) -> c_int;
    fn PMPI_Comm_create_errhandler(function: MPI_Comm_errhandler_function, errhandler: *mut MPI_Errhandler) -> c_int;
    fn PMPI_Comm_set_errhandler(comm: MPI_Comm, errhandler: MPI_Errhandler) -> c_int;
    fn PMPI_Comm_get_errhandler(comm: MPI_Comm, errhandler: *mut MPI_Errhandler) -> c_int;
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Address(location: *const c_void, address: *mut MPI_Aint) -> c_int {
    // SAFETY: the two calls ask the same of their callers.
    unsafe { PMPI_Get_address(location, address) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_hvector(
    count: c_int, blocklength: c_int, stride: MPI_Aint, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the two calls ask the same of their callers.
    unsafe { PMPI_Type_create_hvector(count, blocklength, stride, oldtype, newtype) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_hindexed(
    count: c_int, lengths: *const c_int, displacements: *const MPI_Aint, oldtype: MPI_Datatype,
    newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the two calls ask the same of their callers.
    unsafe { PMPI_Type_create_hindexed(count, lengths, displacements, oldtype, newtype) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_struct(
    count: c_int, lengths: *const c_int, displacements: *const MPI_Aint, types: *const MPI_Datatype,
    newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the two calls ask the same of their callers.
    unsafe { PMPI_Type_create_struct(count, lengths, displacements, types, newtype) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Errhandler_create(
    function: MPI_Comm_errhandler_function, errhandler: *mut MPI_Errhandler,
) -> c_int {
    // SAFETY: the two calls ask the same of their callers.
    unsafe { PMPI_Comm_create_errhandler(function, errhandler) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Errhandler_set(comm: MPI_Comm, errhandler: MPI_Errhandler) -> c_int {
    // SAFETY: the two calls ask the same of their callers.
    unsafe { PMPI_Comm_set_errhandler(comm, errhandler) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Errhandler_get(comm: MPI_Comm, errhandler: *mut MPI_Errhandler) -> c_int {
    // SAFETY: the two calls ask the same of their callers.
    unsafe { PMPI_Comm_get_errhandler(comm, errhandler) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_extent(datatype: MPI_Datatype, extent: *mut MPI_Aint) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Type_extent", datatype, extent, |datatype| Ok(datatype.extent())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_lb(datatype: MPI_Datatype, displacement: *mut MPI_Aint) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Type_lb", datatype, displacement, |datatype| Ok(datatype.lb())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_ub(datatype: MPI_Datatype, displacement: *mut MPI_Aint) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Type_ub", datatype, displacement, |datatype| Ok(datatype.ub())) }
}
