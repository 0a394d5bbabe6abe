//! The buffers in which the program keeps what it has printed.

use libloading::os::unix::Library;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    fn funlockfile(stream: *mut libc::FILE);
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// Runs `work` on C's `stdout`, unless another thread keeps that locked: it may be waiting for the caller.
fn with_c_output(work: impl FnOnce(*mut libc::FILE)) {
    const TRIES: u32 = 100;
    for _ in 0..TRIES {
        // SAFETY: the C library keeps this stream's object for life, and its lock is recursive.
        unsafe {
            if ftrylockfile(stdout) == 0 {
                work(stdout);
                return funlockfile(stdout);
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Writes out what the program has printed through C's `stdout`.
pub fn flush_c_output() {
    // SAFETY: the stream is valid.
    with_c_output(|stream| _ = unsafe { libc::fflush(stream) });
}

/// Has C's `stdout`, and so C++'s, write each line as it ends, as on a terminal. An unbuffered one stays so.
pub fn line_buffer_c() {
    // SAFETY: the stream is valid, and a buffer that it is given is never freed.
    with_c_output(|stream| unsafe {
        match __fbufsize(stream) {
            0 => _ = libc::setvbuf(stream, null_mut(), libc::_IOLBF, 0),
            1 => {}
            // A stream that is in use heeds its new mode only with a new buffer.
            bytes => _ = libc::setvbuf(stream, libc::malloc(bytes).cast(), libc::_IOLBF, bytes),
        }
    });
}

/// The same for Python, if it is running. `PYTHONUNBUFFERED` would write each word by itself, and drop the rest of a
/// long write that a signal interrupts.
pub fn line_buffer_python() -> Option<()> {
    type Pending = extern "C" fn(*mut c_void) -> c_int;
    type Run = unsafe extern "C" fn(*const c_char, *mut c_void) -> c_int;

    extern "C" fn reconfigure(run: *mut c_void) -> c_int {
        let code = c"try: __import__('sys').__stdout__.reconfigure(line_buffering=True)\nexcept Exception: pass";
        // SAFETY: the argument is that function, and Python holds its lock around a pending call.
        unsafe { std::mem::transmute::<*mut c_void, Run>(run)(code.as_ptr(), null_mut()) };
        0
    }

    let program = Library::this();
    // SAFETY: these are the types in Python's headers. The two that are called here need no lock.
    unsafe {
        let is_running = program.get::<unsafe extern "C" fn() -> c_int>(b"Py_IsInitialized\0").ok()?;
        let add = program.get::<unsafe extern "C" fn(Pending, *mut c_void) -> c_int>(b"Py_AddPendingCall\0").ok()?;
        let run = program.get::<Run>(b"PyRun_SimpleStringFlags\0").ok()?;
        (is_running() != 0).then(|| _ = add(reconfigure, run.into_raw()))
    }
}
