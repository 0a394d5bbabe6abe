//! Finds the calls that led into this library, and those that led to a signal.
//!
//! `backtrace` and `dladdr` would wait for a thread that is in `dlopen`, whose constructors may be waiting for us.

use rustix::fs::{CWD, readlinkat_raw};
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, slice};

const PROGRAM: &CStr = c"/proc/self/exe";
pub const MOST_FRAMES: usize = 256;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, argument: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_interrupted: *mut c_int) -> usize;
}

/// The program, or a library.
struct Loaded {
    path: PathBuf,
    load_bias: usize,
    segments: Vec<Range<usize>>,
}

/// The calls that led into this library, innermost first: each one's file, and its address in the terms of that file's
/// symbols.
pub fn outside_callers() -> Vec<(PathBuf, u64)> {
    let files = loaded_files();
    let file_of = |address| files.iter().position(|file| file.segments.iter().any(|it| it.contains(&address)));
    let ours = file_of((outside_callers as *const ()).addr());
    let frames = return_addresses().into_iter().filter_map(|address| Some((address, file_of(address)?)));
    let mut paths = vec![None; files.len()];
    let callers = frames.skip_while(|&(_, index)| Some(index) == ours).map(|(return_address, index)| {
        let Loaded { path, load_bias, .. } = &files[index];
        let path = paths[index].get_or_insert_with(|| fs::canonicalize(path).unwrap_or_else(|_| path.clone()));
        (path.clone(), (return_address - load_bias - 1) as u64)
    });
    callers.collect()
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
        // SAFETY: the loader passes a whole record, and the vector from below.
        let ((load_bias, name, segments), files) = unsafe { (read(&*info), &mut *files.cast::<Vec<Loaded>>()) };
        files.push(Loaded { path: OsStr::from_bytes(name.to_bytes()).into(), load_bias, segments: segments.collect() });
        0
    }
    let mut files = Vec::<Loaded>::new();
    // SAFETY: the argument is what `visit` takes it for.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut files).cast()) };
    files
}

/// From within a signal's handler, shows the file and address of up to `most` frames of the code that the signal
/// interrupted. Allocates nothing.
pub fn interrupted_frames(most: usize, show: &dyn Fn(&[u8], u64)) {
    type Walk<'a> = (&'a dyn Fn(&[u8], u64), usize, usize);
    extern "C" fn visit(context: *mut c_void, walk: *mut c_void) -> c_int {
        let mut is_interrupted = 0;
        // SAFETY: the unwinder passes a frame's context, and the tuple from below.
        let (address, (show, shown, most)) =
            unsafe { (_Unwind_GetIPInfo(context, &mut is_interrupted), &mut *walk.cast::<Walk>()) };
        if is_interrupted != 0 || *shown > 0 {
            // A return address lies after its call.
            locate(address.wrapping_sub(usize::from(is_interrupted == 0)), *show);
            *shown += 1;
        }
        c_int::from(shown == most)
    }
    let mut walk: Walk = (show, 0, most);
    // SAFETY: the argument is what `visit` takes it for.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
}

/// Shows the file that holds `address`, if any does, and the address in the terms of its symbols.
fn locate(address: usize, show: &dyn Fn(&[u8], u64)) {
    type Search<'a> = (usize, &'a dyn Fn(&[u8], u64));
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _size: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes a whole record, and the pair from below.
        let ((load_bias, name, mut segments), (address, show)) = unsafe { (read(&*info), *search.cast::<Search>()) };
        if !segments.any(|segment| segment.contains(&address)) {
            return 0;
        }
        let mut target = [0u8; libc::PATH_MAX as usize];
        let length = readlinkat_raw(CWD, name, &mut target).unwrap_or(0);
        let is_program = name == PROGRAM && length > 0;
        show(if is_program { &target[..length] } else { name.to_bytes() }, (address - load_bias) as u64);
        1
    }
    let mut search: Search = (address, show);
    // SAFETY: the argument is what `visit` takes it for.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
}

/// A loaded file's bias, path and segments.
///
/// # Safety
/// The record is the loader's.
unsafe fn read(info: &libc::dl_phdr_info) -> (usize, &CStr, impl Iterator<Item = Range<usize>>) {
    // SAFETY: the loader's records are whole. The name is empty for the program.
    let (name, headers) =
        unsafe { (CStr::from_ptr(info.dlpi_name), slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into())) };
    let load_bias = info.dlpi_addr as usize;
    let segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(move |header| {
        let start = load_bias + header.p_vaddr as usize;
        start..start + header.p_memsz as usize
    });
    (load_bias, if name.is_empty() { PROGRAM } else { name }, segments)
}
