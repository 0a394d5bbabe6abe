//! The extensions that only MPICH's ABI has.

use crate::abi::info::PMPI_Info_set;
use crate::abi::prelude::*;
use tutti::pml;

unsafe extern "C-unwind" {
    fn PMPI_Request_get_status(request: MPI_Request, flag: *mut c_int, status: *mut MPI_Status) -> c_int;
}

const MPIX_STREAM_NULL: c_int = 0x3c00_0000;

/// Tutti cannot make a communicator of threads.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_Comm_test_threadcomm(comm: MPI_Comm, flag: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPIX_Comm_test_threadcomm", comm, flag, |_| Ok(false.into())) }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Stream_progress(stream: c_int) -> c_int {
    entry("MPIX_Stream_progress", || {
        ensure!(stream == MPIX_STREAM_NULL, Arg, "{stream:#x} is not MPIX_STREAM_NULL, which is Tutti's only stream");
        ensure!(tutti::runtime::joined_job().is_some(), Other, "MPI is not initialised");
        pml::progress();
        Ok(())
    })
}

/// The result is the answer, and no error code. A request that has failed is complete.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Request_is_complete(request: MPI_Request) -> c_int {
    let mut flag = true.into();
    // SAFETY: the flag is ours.
    unsafe { PMPI_Request_get_status(request, &mut flag, MPI_STATUS_IGNORE) };
    flag
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_Info_set_hex(
    info: MPI_Info, key: *const c_char, value: *const c_void, value_size: c_int,
) -> c_int {
    let mut digits = String::new();
    let code = entry("MPIX_Info_set_hex", || {
        let size = convert::non_negative(value_size, Class::Arg, "value_size")?;
        // SAFETY: the caller provides this many bytes.
        let bytes = unsafe { convert::array(value.cast::<u8>(), size, "value")? };
        digits = bytes.iter().map(|byte| format!("{byte:02X}")).chain(["\0".into()]).collect();
        Ok(())
    });
    // SAFETY: the caller provides the key.
    if code == MPI_SUCCESS { unsafe { PMPI_Info_set(info, key, digits.as_ptr().cast()) } } else { code }
}
