//! The entry points that wait for, test and inspect requests.

use super::completion::{Manner, all, any, one, some};
use crate::abi::prelude::*;

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Wait(request: *mut MPI_Request, status: *mut MPI_Status) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { one("MPI_Wait", || Manner::Wait, request, None, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Test(
    request: *mut MPI_Request, flag: *mut c_int, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { one("MPI_Test", || Manner::Test, request, Some(flag), status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Request_get_status(
    mut request: MPI_Request, flag: *mut c_int, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { one("MPI_Request_get_status", || Manner::Peek, &mut request, Some(flag), status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Waitany(
    count: c_int, array_of_requests: *mut MPI_Request, index: *mut c_int, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { any("MPI_Waitany", Manner::Wait, count, array_of_requests, index, None, status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Waitall(
    count: c_int, array_of_requests: *mut MPI_Request, array_of_statuses: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { all("MPI_Waitall", || Manner::Wait, count, array_of_requests, None, array_of_statuses) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Waitsome(
    incount: c_int, array_of_requests: *mut MPI_Request, outcount: *mut c_int, array_of_indices: *mut c_int,
    array_of_statuses: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        some("MPI_Waitsome", Manner::Wait, incount, array_of_requests, outcount, array_of_indices, array_of_statuses)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Testany(
    count: c_int, array_of_requests: *mut MPI_Request, index: *mut c_int, flag: *mut c_int, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { any("MPI_Testany", Manner::Test, count, array_of_requests, index, Some(flag), status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Testall(
    count: c_int, array_of_requests: *mut MPI_Request, flag: *mut c_int, array_of_statuses: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { all("MPI_Testall", || Manner::Test, count, array_of_requests, Some(flag), array_of_statuses) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Testsome(
    incount: c_int, array_of_requests: *mut MPI_Request, outcount: *mut c_int, array_of_indices: *mut c_int,
    array_of_statuses: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        some("MPI_Testsome", Manner::Test, incount, array_of_requests, outcount, array_of_indices, array_of_statuses)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Request_get_status_any(
    count: c_int, array_of_requests: *const MPI_Request, index: *mut c_int, flag: *mut c_int, status: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        any("MPI_Request_get_status_any", Manner::Peek, count, array_of_requests.cast_mut(), index, Some(flag), status)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Request_get_status_all(
    count: c_int, array_of_requests: *const MPI_Request, flag: *mut c_int, array_of_statuses: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        all(
            "MPI_Request_get_status_all",
            || Manner::Peek,
            count,
            array_of_requests.cast_mut(),
            Some(flag),
            array_of_statuses,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Request_get_status_some(
    incount: c_int, array_of_requests: *const MPI_Request, outcount: *mut c_int, array_of_indices: *mut c_int,
    array_of_statuses: *mut MPI_Status,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe {
        some(
            "MPI_Request_get_status_some",
            Manner::Peek,
            incount,
            array_of_requests.cast_mut(),
            outcount,
            array_of_indices,
            array_of_statuses,
        )
    }
}
