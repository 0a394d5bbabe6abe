//! The signals that may yet come to this process, and which of them it handles.

use libc::*;
use rustix::process::{self, WaitId, WaitIdOptions};
use std::{fs, mem, ptr};

/// A thread gets these for what it does itself, so none comes to one that waits.
const SYNCHRONOUS: [c_int; 9] = [SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGPIPE, SIGXFSZ, SIGSYS];
/// These come from a timer, a limit on time or a child, or from the keyboard to end the program.
const OF_KNOWN_ORIGIN: [c_int; 7] = [SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGCHLD, SIGINT, SIGQUIT];

/// The address of the signal's handler, if it has one.
pub fn handler(signal: c_int) -> Option<usize> {
    // SAFETY: all zeros is a valid action, which the call only fills.
    unsafe {
        let mut action: sigaction = mem::zeroed();
        sigaction(signal, ptr::null(), &mut action);
        Some(action.sa_sigaction).filter(|handler| ![SIG_DFL, SIG_IGN].contains(handler))
    }
}

fn asynchronous() -> impl Iterator<Item = c_int> {
    (1..=SIGRTMAX()).filter(|signal| !SYNCHRONOUS.contains(signal))
}

/// The signals that the running timers of `alarm`, `setitimer` and `timer_create` will send.
pub fn from_timers() -> Vec<c_int> {
    let intervals = [(ITIMER_REAL, SIGALRM), (ITIMER_VIRTUAL, SIGVTALRM), (ITIMER_PROF, SIGPROF)];
    let running = intervals.into_iter().filter(|&(timer, _)| is_running(SYS_getitimer, timer));
    // A kernel that does not list its timers may have any.
    running.map(|(_, signal)| signal).chain(from_created_timers().unwrap_or_else(|| asynchronous().collect())).collect()
}

fn from_created_timers() -> Option<Vec<c_int>> {
    let list = fs::read_to_string("/proc/self/timers").ok()?;
    let numbers =
        |label| list.lines().filter_map(move |line| line.strip_prefix(label)?.split('/').next()?.parse().ok());
    let timers = numbers("ID: ").zip(numbers("signal: "));
    Some(timers.filter(|&(timer, _)| is_running(SYS_timer_gettime, timer)).map(|(_, signal)| signal).collect())
}

fn is_running(call: c_long, timer: c_int) -> bool {
    let mut times = [0 as c_long; 4];
    // SAFETY: both calls write two times of two words each: the interval, and what is left.
    unsafe { syscall(call, timer, &raw mut times) };
    times != [0; 4]
}

/// The signals that a child process may send, which is none if there is no child.
pub fn from_children() -> Vec<c_int> {
    // It reaps nobody.
    let options = WaitIdOptions::from_bits_retain((WEXITED | WNOHANG | WNOWAIT | __WALL) as u32);
    let has_child = process::waitid(WaitId::All, options).is_ok();
    asynchronous().filter(|_| has_child).collect()
}

/// The signals by which a user, a scheduler or another program tells a process to act.
pub fn from_outside() -> impl Iterator<Item = c_int> {
    asynchronous().filter(|signal| !OF_KNOWN_ORIGIN.contains(signal))
}
