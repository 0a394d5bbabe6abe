//! Tells of the stack of a thread that crashes, and then lets the signal take its course.
//!
//! The heap and the stack may be corrupt. So nothing here allocates, and a copy of the process walks the stack: if
//! that faults or hangs, the original still dies of its own signal, with its own core.

use super::{threads, valgrind};
use libc::*;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr};

const FATAL: [c_int; 5] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT];
const WALK_SECONDS: c_uint = 5;

/// Told the file and address of each frame, innermost first. It must not allocate or take a lock.
pub type Witness = Box<dyn Fn(&[u8], u64) + Send + Sync>;

/// With the process that it speaks for, since forked children inherit the handler.
static WITNESS: OnceLock<(u32, Witness)> = OnceLock::new();

/// Handles those fatal signals that the program neither handles nor ignores. Valgrind prints stacks itself.
pub fn watch(witness: Witness) {
    if valgrind::is_watching() || WITNESS.set((std::process::id(), witness)).is_err() {
        return;
    }
    for signal in FATAL {
        // SAFETY: all zeros is a valid action, and the handler has the form that `SA_SIGINFO` asks for.
        unsafe {
            let mut action: sigaction = mem::zeroed();
            if sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == SIG_DFL {
                action.sa_sigaction = (on_crash as *const ()).addr();
                action.sa_flags = SA_SIGINFO | SA_ONSTACK;
                sigfillset(&mut action.sa_mask);
                sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
}

extern "C" fn on_crash(number: c_int, info: *mut siginfo_t, _context: *mut c_void) {
    static HAS_CRASHED: AtomicBool = AtomicBool::new(false);
    // SAFETY: these are all system calls, and only the kernel reads `info`.
    unsafe {
        match WITNESS.get().filter(|(pid, _)| *pid == std::process::id()) {
            // The first thread to crash ends the process.
            Some(_) if HAS_CRASHED.swap(true, Relaxed) => _ = sleep(WALK_SECONDS + 1),
            Some((_, witness)) => walk_in_copy(witness),
            None => {}
        }
        signal(number, SIG_DFL);
        // It stays blocked until we return, so the core shows the place and the cause of the fault.
        if syscall(SYS_rt_tgsigqueueinfo, getpid(), threads::current(), number, info) != 0 {
            raise(number);
        }
    }
}

fn walk_in_copy(witness: &Witness) {
    // SAFETY: a bare `clone` is a `fork` that runs none of the program's handlers and sends no SIGCHLD. The copy never
    // returns, and all zeros is the empty set of signals.
    unsafe {
        match syscall(SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) {
            0 => {
                prctl(PR_SET_DUMPABLE, 0usize);
                FATAL.into_iter().chain([SIGALRM]).for_each(|number| _ = signal(number, SIG_DFL));
                let mut timer = mem::zeroed();
                sigaddset(&mut timer, SIGALRM);
                sigprocmask(SIG_UNBLOCK, &timer, ptr::null_mut());
                alarm(WALK_SECONDS);
                threads::interrupted_frames(witness);
                _exit(0)
            }
            -1 => {}
            copy => _ = waitpid(copy as pid_t, ptr::null_mut(), __WALL),
        }
    }
}
