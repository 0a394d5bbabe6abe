//! The calls that read a file.

use super::access::{Access, end};
use crate::abi::prelude::*;
use tutti::io::Direction;
use tutti::io::Position::{self, At, Individual, Shared};

fn read(position: Position, buf: *const c_void, count: impl Int, datatype: MPI_Datatype) -> Access {
    Access::new(Direction::Read, position, buf, count, datatype)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read(
    fh: MPI_File, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Individual, buf, count, datatype).blocking("MPI_File_read", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_c(
    fh: MPI_File, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Individual, buf, count, datatype).blocking("MPI_File_read_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iread(
    fh: MPI_File, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Individual, buf, count, datatype).nonblocking("MPI_File_iread", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iread_c(
    fh: MPI_File, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Individual, buf, count, datatype).nonblocking("MPI_File_iread_c", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_at(
    fh: MPI_File, offset: MPI_Offset, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(At(offset), buf, count, datatype).blocking("MPI_File_read_at", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_at_c(
    fh: MPI_File, offset: MPI_Offset, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(At(offset), buf, count, datatype).blocking("MPI_File_read_at_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iread_at(
    fh: MPI_File, offset: MPI_Offset, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(At(offset), buf, count, datatype).nonblocking("MPI_File_iread_at", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iread_at_c(
    fh: MPI_File, offset: MPI_Offset, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(At(offset), buf, count, datatype).nonblocking("MPI_File_iread_at_c", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_shared(
    fh: MPI_File, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Shared, buf, count, datatype).blocking("MPI_File_read_shared", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_shared_c(
    fh: MPI_File, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Shared, buf, count, datatype).blocking("MPI_File_read_shared_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iread_shared(
    fh: MPI_File, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Shared, buf, count, datatype).nonblocking("MPI_File_iread_shared", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iread_shared_c(
    fh: MPI_File, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Shared, buf, count, datatype).nonblocking("MPI_File_iread_shared_c", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_all(
    fh: MPI_File, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Individual, buf, count, datatype).collective().blocking("MPI_File_read_all", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_all_c(
    fh: MPI_File, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Individual, buf, count, datatype).collective().blocking("MPI_File_read_all_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iread_all(
    fh: MPI_File, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Individual, buf, count, datatype).collective().nonblocking("MPI_File_iread_all", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iread_all_c(
    fh: MPI_File, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Individual, buf, count, datatype).collective().nonblocking("MPI_File_iread_all_c", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_all_begin(
    fh: MPI_File, buf: *mut c_void, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Individual, buf, count, datatype).begin("MPI_File_read_all_begin", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_all_begin_c(
    fh: MPI_File, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Individual, buf, count, datatype).begin("MPI_File_read_all_begin_c", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_all_end(
    fh: MPI_File, _buf: *mut c_void, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { end("MPI_File_read_all_end", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_at_all(
    fh: MPI_File, offset: MPI_Offset, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(At(offset), buf, count, datatype).collective().blocking("MPI_File_read_at_all", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_at_all_c(
    fh: MPI_File, offset: MPI_Offset, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(At(offset), buf, count, datatype).collective().blocking("MPI_File_read_at_all_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iread_at_all(
    fh: MPI_File, offset: MPI_Offset, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(At(offset), buf, count, datatype).collective().nonblocking("MPI_File_iread_at_all", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_iread_at_all_c(
    fh: MPI_File, offset: MPI_Offset, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype,
    request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(At(offset), buf, count, datatype).collective().nonblocking("MPI_File_iread_at_all_c", fh, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_at_all_begin(
    fh: MPI_File, offset: MPI_Offset, buf: *mut c_void, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(At(offset), buf, count, datatype).begin("MPI_File_read_at_all_begin", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_at_all_begin_c(
    fh: MPI_File, offset: MPI_Offset, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(At(offset), buf, count, datatype).begin("MPI_File_read_at_all_begin_c", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_at_all_end(
    fh: MPI_File, _buf: *mut c_void, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { end("MPI_File_read_at_all_end", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_ordered(
    fh: MPI_File, buf: *mut c_void, count: c_int, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Shared, buf, count, datatype).collective().blocking("MPI_File_read_ordered", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_ordered_c(
    fh: MPI_File, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Shared, buf, count, datatype).collective().blocking("MPI_File_read_ordered_c", fh, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_ordered_begin(
    fh: MPI_File, buf: *mut c_void, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Shared, buf, count, datatype).begin("MPI_File_read_ordered_begin", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_ordered_begin_c(
    fh: MPI_File, buf: *mut c_void, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { read(Shared, buf, count, datatype).begin("MPI_File_read_ordered_begin_c", fh) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_read_ordered_end(
    fh: MPI_File, _buf: *mut c_void, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { end("MPI_File_read_ordered_end", fh, status) }
}
