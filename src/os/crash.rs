//! Tells of the stack of a thread that crashes, and then lets the signal take its course. A process that is about to be
//! killed can be asked for its stack too.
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
const MOST_FRAMES_OF_CRASH: usize = 32;
/// It does nothing by default, and so cannot harm a process that has no handler.
const SAMPLE_SIGNAL: c_int = SIGURG;
/// Comes with that signal when it is a request, and not the kernel's news of a socket.
const SAMPLE_VALUE: usize = 0x7475_7474;

/// Told the file and address of each frame, innermost first. It must not allocate or take a lock.
pub type Witness = Box<dyn Fn(&[u8], u64) + Send + Sync>;

/// With the process that it speaks for, since forked children inherit the handler.
static WITNESS: OnceLock<(u32, Witness)> = OnceLock::new();
static AFTER_SAMPLE: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();

/// Handles those fatal signals that the program neither handles nor ignores. Valgrind prints stacks itself.
pub fn watch(witness: Witness) {
    if valgrind::is_watching() || WITNESS.set((std::process::id(), witness)).is_err() {
        return;
    }
    FATAL.into_iter().for_each(|signal| handle_if_default(signal, on_crash));
}

/// After [`watch`], answers [`request_sample`]: the witness gets the stack, and then `done` runs, under the same rules.
pub fn allow_sample(done: Box<dyn Fn() + Send + Sync>) {
    if own_witness().is_some() && AFTER_SAMPLE.set(done).is_ok() {
        handle_if_default(SAMPLE_SIGNAL, on_sample);
    }
}

/// The thread that answers, which is the main one unless that blocks the signal, never goes on.
pub fn request_sample(pid: u32) {
    if let Ok(pid) = pid_t::try_from(pid) {
        // SAFETY: the value is only a number.
        unsafe { sigqueue(pid, SAMPLE_SIGNAL, sigval { sival_ptr: ptr::without_provenance_mut(SAMPLE_VALUE) }) };
    }
}

/// Whether the signal has a handler that is not this module's.
pub fn is_handled_by_program(signal: c_int) -> bool {
    let ours = [on_crash as Handler, on_sample].map(|handler| handler as usize);
    threads::interrupts::handler(signal).is_some_and(|handler| !ours.contains(&handler))
}

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

fn handle_if_default(signal: c_int, handler: Handler) {
    // SAFETY: all zeros is a valid action, and the handler has the form that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: sigaction = mem::zeroed();
        if sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == SIG_DFL {
            action.sa_sigaction = handler as usize;
            action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
            sigfillset(&mut action.sa_mask);
            sigaction(signal, &action, ptr::null_mut());
        }
    }
}

fn own_witness() -> Option<&'static Witness> {
    WITNESS.get().filter(|(pid, _)| *pid == std::process::id()).map(|(_, witness)| witness)
}

#[inline(never)]
extern "C" fn on_sample(_number: c_int, info: *mut siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes a whole record, which has a value if it was queued.
    let is_request = unsafe { (*info).si_code == SI_QUEUE && (*info).si_value().sival_ptr.addr() == SAMPLE_VALUE };
    if let (true, Some(witness), Some(done)) = (is_request, own_witness(), AFTER_SAMPLE.get()) {
        walk_in_copy(witness, threads::MOST_FRAMES);
        done();
        // To return would cut short a sleep or a poll, and the program might act on that.
        loop {
            // SAFETY: the call has no preconditions.
            unsafe { pause() };
        }
    }
}

#[inline(never)]
extern "C" fn on_crash(number: c_int, info: *mut siginfo_t, _context: *mut c_void) {
    static HAS_CRASHED: AtomicBool = AtomicBool::new(false);
    // SAFETY: these are all system calls, and only the kernel reads `info`.
    unsafe {
        match own_witness() {
            // The first thread to crash ends the process.
            Some(_) if HAS_CRASHED.swap(true, Relaxed) => _ = sleep(WALK_SECONDS + 1),
            Some(witness) => walk_in_copy(witness, MOST_FRAMES_OF_CRASH),
            None => {}
        }
        signal(number, SIG_DFL);
        // It stays blocked until we return, so the core shows the place and the cause of the fault.
        if syscall(SYS_rt_tgsigqueueinfo, getpid(), threads::current(), number, info) != 0 {
            raise(number);
        }
    }
}

fn walk_in_copy(witness: &Witness, most_frames: usize) {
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
                threads::interrupted_frames(most_frames, witness);
                _exit(0)
            }
            -1 => {}
            copy => _ = waitpid(copy as pid_t, ptr::null_mut(), __WALL),
        }
    }
}
