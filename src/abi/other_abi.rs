//! Notices an MPI library of another ABI in the process. Each would misread the other's handles and constants.

use super::prelude::*;
use crate::flavour::ABI;
use std::ffi::{CStr, CString};
use std::io::Write;
use std::ops::ControlFlow;
use tutti::os::image;

/// The libraries that hold an ABI's calls, whether they are Tutti's or a vendor's.
const LIBRARIES: [(&str, Abi); 4] = [
    ("libmpi_abi.so", Abi::Standard),
    ("libmpi.so.12", Abi::Mpich),
    ("libmpich.so.12", Abi::Mpich),
    ("libmpi.so.40", Abi::OpenMpi),
];

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = complain_if_late;

fn find() -> Option<(CString, Abi)> {
    let mut found = None;
    image::each(|image| {
        let name = image.name().to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let other = LIBRARIES.iter().find(|(start, abi)| *abi != ABI && name.starts_with(start.as_bytes()));
        found = other.map(|&(_, abi)| (image.name().to_owned(), abi));
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found
}

fn explanation(library: &CStr, other: Abi) -> String {
    let title = |abi: Abi| ["the standard ABI", "MPICH's ABI", "Open MPI's ABI"][abi as usize];
    format!(
        "two MPI ABIs are in one process: {}, and {} from {}; `tutti-info PROGRAM` shows which file needs which, and \
         `mpicc --abi=mpich` or `--abi=openmpi` builds for the ABI of a library",
        title(ABI),
        title(other),
        library.to_string_lossy()
    )
}

/// To be called before MPI starts.
pub fn refuse() -> Result<()> {
    find().map_or(Ok(()), |(library, other)| Err(error!(Other, "{}", explanation(&library, other))))
}

fn is_initialized(library: &CStr) -> bool {
    let mut flag = 0;
    // SAFETY: the names are C strings, and the call has this type in every ABI and is allowed at any time.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if !handle.is_null() {
            let call: Option<unsafe extern "C" fn(*mut c_int) -> c_int> =
                std::mem::transmute(libc::dlsym(handle, c"PMPI_Initialized".as_ptr()));
            call.map(|call| call(&mut flag));
            libc::dlclose(handle);
        }
    }
    flag != 0
}

/// A plug-in may bring this library in after the other has started, and would then fail for no visible reason.
extern "C" fn complain_if_late() {
    if let Some((library, other)) = find().filter(|(library, _)| is_initialized(library)) {
        // There is nowhere to report a failure to write.
        let _ = std::io::stderr().write_all(format!("tutti: {}\n", explanation(&library, other)).as_bytes());
    }
}
