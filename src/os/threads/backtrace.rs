//! Finds the call that led into this library.
//!
//! `backtrace` and `dladdr` would wait for a thread that is in `dlopen`, whose constructors may be waiting for us.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, slice};

const MOST_FRAMES: usize = 128;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, argument: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
}

/// The program, or a library.
struct Loaded {
    path: PathBuf,
    load_bias: usize,
    segments: Vec<Range<usize>>,
}

/// The file that called into this library, and the address of the call in the terms of that file's symbols.
pub fn outside_caller() -> Option<(PathBuf, u64)> {
    let files = loaded_files();
    let file_of = |address| files.iter().find(|file| file.segments.iter().any(|segment| segment.contains(&address)));
    let ours = file_of((outside_caller as *const ()).addr())?;
    let mut callers = return_addresses().into_iter().filter_map(|address| Some((address, file_of(address)?)));
    let (return_address, file) = callers.find(|(_, file)| !std::ptr::eq(*file, ours))?;
    Some((fs::canonicalize(&file.path).ok()?, (return_address - file.load_bias - 1) as u64))
}

fn return_addresses() -> Vec<usize> {
    extern "C" fn visit(context: *mut c_void, addresses: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a frame's context, and the vector from below.
        let (address, addresses) = unsafe { (_Unwind_GetIP(context), &mut *addresses.cast::<Vec<usize>>()) };
        addresses.push(address);
        c_int::from(addresses.len() == MOST_FRAMES)
    }
    let mut addresses = Vec::<usize>::new();
    // SAFETY: the argument is what `visit` takes it for.
    unsafe { _Unwind_Backtrace(visit, (&raw mut addresses).cast()) };
    addresses
}

fn loaded_files() -> Vec<Loaded> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _size: usize, files: *mut c_void) -> c_int {
        // SAFETY: the loader passes a whole record, whose name is empty for the program, and the vector from below.
        let (load_bias, name, headers, files) = unsafe {
            let info = &*info;
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (info.dlpi_addr as usize, CStr::from_ptr(info.dlpi_name), headers, &mut *files.cast::<Vec<Loaded>>())
        };
        let segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
            let start = load_bias + header.p_vaddr as usize;
            start..start + header.p_memsz as usize
        });
        let name = if name.is_empty() { c"/proc/self/exe" } else { name };
        files.push(Loaded { path: OsStr::from_bytes(name.to_bytes()).into(), load_bias, segments: segments.collect() });
        0
    }
    let mut files = Vec::<Loaded>::new();
    // SAFETY: the argument is what `visit` takes it for.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut files).cast()) };
    files
}
