//! Starts the processes of a job without copying the launcher, and ties their lives to its own.

use super::cpu::CpuSet;
use super::process::{checked, kernel_pid};
use rustix::fs::{self, Access, OFlags};
use rustix::process::{self, Resource, Rlimit, WaitOptions};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;

/// A process to start, as the leader of a new process group. It is killed when we end.
pub struct Child<'a> {
    pub file: &'a CStr,
    pub arguments: &'a [CString],
    /// As `NAME=value`, in two parts so that ranks can share the first.
    pub environment: [&'a [CString]; 2],
    pub directory: Option<&'a CStr>,
    /// Standard input, output and error. None of them is a lower one of our own three.
    pub standard: [BorrowedFd<'a>; 3],
    /// Further descriptors to pass on, under their present numbers.
    pub inherited: &'a [BorrowedFd<'a>],
    /// The read end of a pipe, passed on too. Once its write end closes, the kernel kills the whole group.
    pub lifeline: Option<BorrowedFd<'a>>,
    /// Otherwise the kernel kills it when this process ends.
    pub outlives_us: bool,
    pub cpus: Option<&'a CpuSet>,
}

/// Shared with the child until it has replaced its program.
struct Plan<'a> {
    child: &'a Child<'a>,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    error: Option<io::Error>,
}

/// The limit on open files from before [`allow_more_files`], which children get back.
static FILE_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Raises our limit on open files as far as we may.
pub fn allow_more_files() {
    let limit = process::getrlimit(Resource::Nofile);
    if limit.current != limit.maximum {
        FILE_LIMIT.get_or_init(|| limit);
        _ = process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    }
}

/// How many files this process may have open.
pub fn most_files() -> u64 {
    process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

impl Child<'_> {
    /// Returns the process id once the program runs. The caller has no signal handler that could run in the child.
    pub fn start(&self) -> io::Result<u32> {
        fn pointers<'a>(strings: impl Iterator<Item = &'a CString>) -> Vec<*const c_char> {
            strings.map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
        }
        let arguments = pointers(self.arguments.iter());
        let environment = pointers(self.environment.into_iter().flatten());
        let mut plan = Plan { child: self, arguments, environment, error: None };
        let mut stack = [MaybeUninit::<u128>::uninit(); 1024];
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread is suspended while the child uses the stack and the plan.
        let pid =
            checked(unsafe { libc::clone(run, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut plan).cast()) })?;
        plan.error.map_or(Ok(pid as u32), Err)
    }
}

/// Runs in our memory, so it must not allocate or unwind.
extern "C" fn run(plan: *mut c_void) -> c_int {
    // SAFETY: `start` passes its plan, and does not touch it meanwhile.
    let plan = unsafe { &mut *plan.cast::<Plan>() };
    plan.error = replace_program(plan).err();
    127
}

fn replace_program(plan: &Plan) -> io::Result<()> {
    let child = plan.child;
    // SAFETY: every pointer is to a C string, a null-ended list of them or a value of the stated size, all in the plan.
    unsafe {
        checked(libc::setpgid(0, 0))?;
        if !child.outlives_us {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        }
        for (target, source) in (0..).zip(child.standard) {
            checked(libc::dup2(source.as_raw_fd(), target))?;
        }
        for fd in child.inherited.iter().chain(&child.lifeline) {
            checked(libc::fcntl(fd.as_raw_fd(), libc::F_SETFD, 0))?;
        }
        if let Some(lifeline) = child.lifeline {
            kill_on_hangup(lifeline, -libc::getpid());
        }
        if let Some(directory) = child.directory {
            checked(libc::chdir(directory.as_ptr()))?;
        }
        if let Some(limit) = FILE_LIMIT.get() {
            _ = process::setrlimit(Resource::Nofile, *limit);
        }
        // A shell ignores SIGINT in what it runs in the background, yet we promise to forward it.
        for signal in [libc::SIGINT, libc::SIGPIPE] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        if let Some(cpus) = child.cpus {
            // Where binding is forbidden the job is slower, not wrong.
            libc::sched_setaffinity(0, size_of_val(&cpus.0), cpus.0.as_ptr().cast());
        }
        checked(libc::execve(child.file.as_ptr(), plan.arguments.as_ptr(), plan.environment.as_ptr())).map(drop)
    }
}

/// Has the kernel kill `owner`, a process or a negated group, when the last writer of a silent pipe goes.
pub fn kill_on_hangup(read_end: BorrowedFd, owner: i32) {
    const F_SETSIG: c_int = 10;
    // SAFETY: none of the commands takes a pointer.
    unsafe {
        libc::fcntl(read_end.as_raw_fd(), libc::F_SETOWN, owner);
        libc::fcntl(read_end.as_raw_fd(), F_SETSIG, libc::SIGKILL);
        libc::fcntl(read_end.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC);
    }
}

/// Both ends of a [`Child::lifeline`]. Dropping it kills what is left of the child's group.
pub struct Lifeline {
    leader: u32,
    /// Closes first, while the read end is still there to raise the signal.
    _write_end: PipeWriter,
    read_end: File,
}

impl Lifeline {
    pub fn new(leader: u32, write_end: PipeWriter, read_end: File) -> Self {
        Self { leader, _write_end: write_end, read_end }
    }

    pub fn holds_anyone(&self) -> bool {
        kernel_pid(self.leader).and_then(process::test_kill_process_group).is_ok()
    }

    /// Lets the group outlive us.
    pub fn release(self) {
        _ = make_plain(self.read_end.as_fd());
    }
}

/// Makes a pipe's end as it was when new: it blocks, and raises no signal.
pub fn make_plain(end: BorrowedFd) -> io::Result<()> {
    Ok(fs::fcntl_setfl(end, OFlags::empty())?)
}

/// Asks for a larger pipe, which the user's quota may deny.
pub fn widen(pipe: BorrowedFd, bytes: usize) {
    _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
}

/// Collects one child that has ended, if there is one.
pub fn reap() -> Option<(u32, ExitStatus)> {
    let (pid, status) = process::wait(WaitOptions::NOHANG).ok()??;
    Some((pid.as_raw_pid() as u32, ExitStatus::from_raw(status.as_raw())))
}

pub fn is_executable(file: &CStr) -> bool {
    fs::access(file, Access::EXEC_OK).is_ok()
}
