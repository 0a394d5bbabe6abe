//! What the threads of this process are doing, and where the calling one came from.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub type ThreadId = u32;

pub fn current() -> ThreadId {
    // SAFETY: gettid takes no argument and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as ThreadId }
}

pub fn all() -> Option<Vec<ThreadId>> {
    fs::read_dir("/proc/self/task").ok()?.map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

fn read(thread: ThreadId, file: &str) -> Option<String> {
    fs::read_to_string(format!("/proc/self/task/{thread}/{file}")).ok()
}

pub fn name(thread: ThreadId) -> Option<String> {
    read(thread, "comm").map(|name| name.trim_end().to_owned())
}

/// If only another of `threads` can wake this thread, how often it has gone to sleep so far.
///
/// That is so while it joins one of them, or waits without a time limit on a futex private to the process.
pub fn sleeps_if_parked(thread: ThreadId, threads: &[ThreadId]) -> Option<u64> {
    let call = read(thread, "syscall")?;
    let mut words = call.split_whitespace();
    words.next().filter(|number| number.parse() == Ok(libc::SYS_futex))?;
    let arguments: Vec<u64> = words.map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
    let &[_, operation, value, timeout] = arguments.first_chunk()?;
    let is_inward = operation & libc::FUTEX_PRIVATE_FLAG as u64 != 0 || threads.contains(&(value as ThreadId));
    let status = read(thread, "status").filter(|_| is_inward && timeout == 0)?;
    status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse().ok())
}

/// Whether `alarm`, `setitimer` or `timer_create` may yet interrupt this process.
pub fn has_timer() -> bool {
    // SAFETY: all zeros is a valid `itimerval`, which is valid for writing.
    let left = unsafe {
        let mut timer: libc::itimerval = std::mem::zeroed();
        libc::syscall(libc::SYS_getitimer, libc::ITIMER_REAL, &raw mut timer);
        timer.it_value
    };
    left.tv_sec != 0 || left.tv_usec != 0 || fs::read("/proc/self/timers").is_ok_and(|list| !list.is_empty())
}

/// The public start of the dynamic loader's record of a file.
#[repr(C)]
struct LinkMap {
    load_bias: usize,
    name: *const c_char,
}

fn link_map_of(address: *const c_void) -> Option<&'static LinkMap> {
    const RTLD_DL_LINKMAP: i32 = 2;
    let mut map = std::ptr::null_mut();
    // SAFETY: both outputs are valid for writing. A file with a frame on this stack stays loaded while we look.
    unsafe {
        let mut info = std::mem::zeroed();
        libc::dladdr1(address, &mut info, &mut map, RTLD_DL_LINKMAP);
        map.cast::<LinkMap>().as_ref()
    }
}

/// The file that called into this library, and the address of the call in the terms of that file's symbols.
pub fn outside_caller() -> Option<(PathBuf, u64)> {
    let mut frames = [std::ptr::null_mut(); 128];
    // SAFETY: the length is that of the array.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let ours = link_map_of(outside_caller as *const c_void)?;
    let mut callers = frames[..depth as usize].iter().filter_map(|&frame| Some((frame.addr(), link_map_of(frame)?)));
    let (return_address, map) = callers.find(|(_, map)| !std::ptr::eq(*map, ours))?;
    // SAFETY: the loader's name for a file is a C string, which is empty for the program.
    let name = unsafe { CStr::from_ptr(map.name) }.to_bytes();
    let file = fs::canonicalize(OsStr::from_bytes(if name.is_empty() { b"/proc/self/exe" } else { name })).ok()?;
    Some((file, (return_address - map.load_bias - 1) as u64))
}
