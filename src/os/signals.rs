//! Signals for `mpiexec`, which reads them from a descriptor.

use super::process::{checked, kernel_pid};
use rustix::process::{Signal, kill_process, kill_process_group};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};

pub struct Signals(File);

fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set, which is valid for writing.
    unsafe {
        let mut set = std::mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

impl Signals {
    /// From now on these signals do nothing but wait to be read.
    pub fn catch(signals: &[i32]) -> io::Result<Self> {
        let set = set_of(signals);
        // SAFETY: `set` is valid for reading, the default action needs no handler, and the descriptor is new.
        unsafe {
            // Were it ignored, children would be reaped before we learn their status.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))
                .map(|fd| Self(File::from_raw_fd(fd)))
        }
    }

    pub fn take(&self) -> Vec<i32> {
        const RECORD: usize = size_of::<libc::signalfd_siginfo>();
        let mut records = [0; 16 * RECORD];
        let length = (&self.0).read(&mut records).unwrap_or(0);
        records[..length]
            .chunks(RECORD)
            .filter_map(|record| record.first_chunk().copied().map(i32::from_ne_bytes))
            .collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Whether whoever started us, such as `nohup`, asked for the signal to be ignored.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, which is valid for writing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

pub fn send(pid: u32, signal: i32) {
    if let (Ok(pid), Some(signal)) = (kernel_pid(pid), Signal::from_named_raw(signal)) {
        _ = kill_process(pid, signal);
    }
}

pub fn send_to_group(leader: u32, signal: i32) {
    if let (Ok(leader), Some(signal)) = (kernel_pid(leader), Signal::from_named_raw(signal)) {
        _ = kill_process_group(leader, signal);
    }
}

/// Whether a read of the terminal on standard input is allowed now.
pub fn is_in_foreground() -> bool {
    // SAFETY: neither call takes a pointer.
    unsafe { [-1, libc::getpgrp()].contains(&libc::tcgetpgrp(libc::STDIN_FILENO)) }
}

/// Such as `SIGSEGV (Segmentation fault)`.
pub fn describe(signal: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => { [$((libc::$name, stringify!($name))),*] };
    }
    let names = names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE
        SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS);
    // SAFETY: the result is a C string, valid until the next call on this thread.
    let text = unsafe { std::ffi::CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy();
    match names.iter().find(|(number, _)| *number == signal) {
        Some((_, name)) => format!("signal {signal}, {name} ({text})"),
        None => format!("signal {signal} ({text})"),
    }
}
