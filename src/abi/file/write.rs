//! The calls that write a file.

use super::access::{Access, end};
use crate::abi::prelude::*;
use tutti::io::Direction;
use tutti::io::Position::{self, At, Individual, Shared};

fn write(position: Position, buf: *const c_void, count: impl Int, datatype: MPI_Datatype) -> Access {
    Access::new(Direction::Write, position, buf, count, datatype)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write(
    fh: MPI_File, buf: *const c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Individual, buf, count, datatype).blocking("MPI_File_write", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_c(
    fh: MPI_File, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Individual, buf, count, datatype).blocking("MPI_File_write_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iwrite(
    fh: MPI_File, buf: *const c_void, count: c_int, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Individual, buf, count, datatype).nonblocking("MPI_File_iwrite", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iwrite_c(
    fh: MPI_File, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Individual, buf, count, datatype).nonblocking("MPI_File_iwrite_c", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_at(
    fh: MPI_File, offset: MPI_Offset, buf: *const c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(At(offset), buf, count, datatype).blocking("MPI_File_write_at", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_at_c(
    fh: MPI_File, offset: MPI_Offset, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(At(offset), buf, count, datatype).blocking("MPI_File_write_at_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iwrite_at(
    fh: MPI_File, offset: MPI_Offset, buf: *const c_void, count: c_int, datatype: MPI_Datatype,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(At(offset), buf, count, datatype).nonblocking("MPI_File_iwrite_at", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iwrite_at_c(
    fh: MPI_File, offset: MPI_Offset, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(At(offset), buf, count, datatype).nonblocking("MPI_File_iwrite_at_c", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_shared(
    fh: MPI_File, buf: *const c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Shared, buf, count, datatype).blocking("MPI_File_write_shared", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_shared_c(
    fh: MPI_File, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Shared, buf, count, datatype).blocking("MPI_File_write_shared_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iwrite_shared(
    fh: MPI_File, buf: *const c_void, count: c_int, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Shared, buf, count, datatype).nonblocking("MPI_File_iwrite_shared", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iwrite_shared_c(
    fh: MPI_File, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Shared, buf, count, datatype).nonblocking("MPI_File_iwrite_shared_c", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_all(
    fh: MPI_File, buf: *const c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Individual, buf, count, datatype).collective().blocking("MPI_File_write_all", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_all_c(
    fh: MPI_File, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Individual, buf, count, datatype).collective().blocking("MPI_File_write_all_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iwrite_all(
    fh: MPI_File, buf: *const c_void, count: c_int, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Individual, buf, count, datatype).collective().nonblocking("MPI_File_iwrite_all", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iwrite_all_c(
    fh: MPI_File, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Individual, buf, count, datatype).collective().nonblocking("MPI_File_iwrite_all_c", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_all_begin(
    fh: MPI_File, buf: *const c_void, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Individual, buf, count, datatype).begin("MPI_File_write_all_begin", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_all_begin_c(
    fh: MPI_File, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Individual, buf, count, datatype).begin("MPI_File_write_all_begin_c", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_all_end(
    fh: MPI_File, _buf: *const c_void, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { end("MPI_File_write_all_end", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_at_all(
    fh: MPI_File, offset: MPI_Offset, buf: *const c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(At(offset), buf, count, datatype).collective().blocking("MPI_File_write_at_all", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_at_all_c(
    fh: MPI_File, offset: MPI_Offset, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(At(offset), buf, count, datatype).collective().blocking("MPI_File_write_at_all_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iwrite_at_all(
    fh: MPI_File, offset: MPI_Offset, buf: *const c_void, count: c_int, datatype: MPI_Datatype,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(At(offset), buf, count, datatype).collective().nonblocking("MPI_File_iwrite_at_all", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iwrite_at_all_c(
    fh: MPI_File, offset: MPI_Offset, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(At(offset), buf, count, datatype).collective().nonblocking("MPI_File_iwrite_at_all_c", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_at_all_begin(
    fh: MPI_File, offset: MPI_Offset, buf: *const c_void, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(At(offset), buf, count, datatype).begin("MPI_File_write_at_all_begin", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_at_all_begin_c(
    fh: MPI_File, offset: MPI_Offset, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(At(offset), buf, count, datatype).begin("MPI_File_write_at_all_begin_c", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_at_all_end(
    fh: MPI_File, _buf: *const c_void, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { end("MPI_File_write_at_all_end", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_ordered(
    fh: MPI_File, buf: *const c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Shared, buf, count, datatype).collective().blocking("MPI_File_write_ordered", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_ordered_c(
    fh: MPI_File, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Shared, buf, count, datatype).collective().blocking("MPI_File_write_ordered_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_ordered_begin(
    fh: MPI_File, buf: *const c_void, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Shared, buf, count, datatype).begin("MPI_File_write_ordered_begin", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_ordered_begin_c(
    fh: MPI_File, buf: *const c_void, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { write(Shared, buf, count, datatype).begin("MPI_File_write_ordered_begin_c", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_write_ordered_end(
    fh: MPI_File, _buf: *const c_void, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { end("MPI_File_write_ordered_end", fh, status) }
}
