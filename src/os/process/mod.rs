//! This process, its host and its neighbours: identities, inherited descriptors and endings.

mod output;

pub use output::{flush_c_output, line_buffer_c, line_buffer_python};

use rustix::io::Errno;
use rustix::process::{self, PTracer, PidfdFlags};
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// Turns a system call's -1 into its error.
pub fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Refuses the numbers that the kernel would take for a group of processes.
pub(super) fn kernel_pid(pid: u32) -> Result<process::Pid, Errno> {
    pid.try_into().ok().and_then(process::Pid::from_raw).ok_or(Errno::INVAL)
}

/// Unpredictable bytes from the kernel.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    const { assert!(N <= 256, "longer reads may be cut short") };
    let mut bytes = [0; N];
    // SAFETY: the length is that of the array.
    checked(unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), N, 0) })?;
    Ok(bytes)
}

/// The name that the host gives itself. Nothing is looked up.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Equal for processes that mean the same by a process id. 0 without `/proc`.
pub fn pid_namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}

/// The local date and time, as `2025-03-01 14:05:09`.
pub fn local_time() -> String {
    let mut text = [0u8; 32];
    // SAFETY: zeroes are a valid `tm`, and the length is that of the array.
    let length = unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut parts);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), c"%F %T".as_ptr(), &parts)
    };
    String::from_utf8_lossy(&text[..length]).into_owned()
}

pub fn user_id() -> u32 {
    process::geteuid().as_raw()
}

/// Takes over a descriptor that a launcher left for this process, and keeps it from programs that we start.
///
/// With `inode`, a descriptor that has since been closed and reused for another file is left alone.
pub fn inherit(fd: RawFd, inode: Option<u64>) -> io::Result<File> {
    // SAFETY: all zeros is a valid `stat`.
    let mut status: libc::stat = unsafe { std::mem::zeroed() };
    // SAFETY: `status` is valid for writing.
    checked(unsafe { libc::fstat(fd, &mut status) })?;
    let is_ours = inode.map_or(status.st_mode & libc::S_IFMT == libc::S_IFSOCK, |inode| inode == status.st_ino);
    if !is_ours {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    // SAFETY: the descriptor is open, and the launcher meant it for the caller alone.
    unsafe {
        libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
        Ok(File::from_raw_fd(fd))
    }
}

/// Opens `/dev/null` as any standard stream that is closed, so that no other file takes its number.
pub fn fill_standard_descriptors() {
    let open = || File::options().read(true).write(true).open("/dev/null").ok();
    std::iter::from_fn(open).take_while(|null| null.as_raw_fd() <= libc::STDERR_FILENO).for_each(std::mem::forget);
}

/// Where Yama restricts tracing, lets `ancestor` and its descendants read this process's memory.
pub fn allow_reads_by(ancestor: u32) {
    // Without Yama it fails, and is not needed.
    _ = process::set_ptracer(kernel_pid(ancestor).map_or(PTracer::None, PTracer::ProcessID));
}

/// A descriptor that becomes readable when the process ends.
pub fn open_pidfd(pid: u32) -> io::Result<OwnedFd> {
    Ok(process::pidfd_open(kernel_pid(pid)?, PidfdFlags::empty())?)
}

/// Whether the process is gone or a zombie. A stopped process has not ended.
pub fn has_ended(pid: u32) -> bool {
    match open_pidfd(pid) {
        Ok(pidfd) => super::poll::is_readable(pidfd.as_fd()),
        Err(_) => kernel_pid(pid).and_then(process::test_kill_process) == Err(Errno::SRCH),
    }
}

/// The file that holds this code: one of the libraries, or a program.
pub fn own_file() -> Option<PathBuf> {
    // SAFETY: all zeros is a valid `Dl_info`; on success its file name is a C string that outlives this code.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(own_file as *const _, &mut info) != 0 && !info.dli_fname.is_null())
            .then(|| CStr::from_ptr(info.dli_fname))?
    };
    fs::canonicalize(OsStr::from_bytes(name.to_bytes())).ok()
}

/// Ends the process without running exit handlers, which might call MPI.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: nothing runs afterwards.
    unsafe { libc::_exit(status.into()) }
}
