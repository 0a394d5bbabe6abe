//! The start and end of the world model.

use super::prelude::*;
use super::process;
use tutti::comm::{self, ThreadLevel};
use tutti::inspect;
use tutti::os::process::{line_buffer_c, line_buffer_python};

/// In the order of `ThreadLevel::ALL`.
const LEVELS: [c_int; 4] = [MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE];

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = keep_printed_lines;

/// A rank may be killed at any instant for another's failure, even before `MPI_Init`, and its buffer with it. Done as
/// the library loads, this leaves the last word to a program that calls `setvbuf` itself.
extern "C" fn keep_printed_lines() {
    if has_launcher() {
        line_buffer_c();
        line_buffer_python();
    }
}

fn has_launcher() -> bool {
    ["PMI_RANK", "PMIX_RANK"].into_iter().any(|name| std::env::var_os(name).is_some())
}

fn init(level: ThreadLevel) -> Result<()> {
    super::other_abi::refuse()?;
    if has_launcher() {
        // A library that is preloaded, or linked into the interpreter, has loaded before Python ran.
        line_buffer_python();
    }
    comm::init(level)?;
    declare_vendor();
    inspect::start();
    process::meet_parent()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Init(_argc: *mut c_int, _argv: *mut *mut *mut c_char) -> c_int {
    entry("MPI_Init", || init(ThreadLevel::Single))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Init_thread(
    _argc: *mut c_int, _argv: *mut *mut *mut c_char, required: c_int, provided: *mut c_int,
) -> c_int {
    entry("MPI_Init_thread", || {
        let Some(level) = LEVELS.iter().position(|&level| level == required) else {
            bail!(Arg, "{required} is not a thread level");
        };
        init(ThreadLevel::ALL[level])?;
        // SAFETY: the caller provides a place for the result. Other MPIs let it be null, and programs rely on that.
        if let Ok(provided) = unsafe { out(provided, "provided") } {
            provided.set(required);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Finalize() -> c_int {
    entry("MPI_Finalize", || {
        let world = comm::world()?;
        // Libraries clean up in these callbacks, so all of MPI must still work.
        let predefined = [MPI_COMM_SELF, MPI_COMM_WORLD];
        for handle in predefined {
            handle.object()?.delete_attributes()?;
        }
        super::buffered::flush_all();
        inspect::finish(&world, !MPI_Session::table().handles().is_empty(), super::leaks::list);
        comm::finalize()?;
        for handle in predefined {
            MPI_Comm::table().take(handle);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Abort(comm: MPI_Comm, errorcode: c_int) -> c_int {
    entry("MPI_Abort", || {
        let why = format!("MPI_Abort was called with code {errorcode}");
        match comm.object() {
            Ok(comm) => comm.abort(errorcode, &why, &[]),
            Err(_) => comm::abort(errorcode, &why, &[]),
        }
    })
}

/// Answers a question that any thread may ask at any thread level, and so takes no lock unless it fails.
///
/// # Safety
/// `place` is null or valid.
unsafe fn answer_freely(name: &'static str, place: *mut c_int, value: c_int) -> c_int {
    // SAFETY: the caller's promise.
    match unsafe { out(place, "the argument for the result") } {
        Ok(place) => {
            place.set(value);
            MPI_SUCCESS
        }
        Err(error) => entry(name, || Err(error)),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Initialized(flag: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_freely("MPI_Initialized", flag, comm::is_initialized().into()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Finalized(flag: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_freely("MPI_Finalized", flag, comm::is_finalized().into()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Query_thread(provided: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_freely("MPI_Query_thread", provided, LEVELS[comm::thread_level() as usize]) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Is_thread_main(flag: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_freely("MPI_Is_thread_main", flag, comm::is_main_thread().into()) }
}
