//! What the threads of this process are doing, what could interrupt them, and where the calling one came from.

mod backtrace;
pub mod interrupts;

pub use backtrace::{MOST_FRAMES, interrupted_frames, outside_callers};

use std::fs;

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

/// A thread that waits without a time limit on a futex which no other process can reach.
pub struct Parked {
    /// How often it has gone to sleep so far.
    pub sleeps: u64,
    /// It waits for another thread to end. Any other wait may be for a semaphore, which a signal handler can post.
    pub is_joining: bool,
}

/// `threads` are all of this process's.
pub fn parked(thread: ThreadId, threads: &[ThreadId]) -> Option<Parked> {
    let call = read(thread, "syscall")?;
    let mut words = call.split_whitespace();
    words.next().filter(|number| number.parse() == Ok(libc::SYS_futex))?;
    let arguments: Vec<u64> = words.map_while(|word| hexadecimal(word.strip_prefix("0x")?)).collect();
    let &[address, operation, value, 0] = arguments.first_chunk()? else { return None };
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG as u64 != 0;
    let is_joining = !is_private && threads.contains(&(value as ThreadId)) && is_in_private_mapping(address);
    let status = read(thread, "status").filter(|_| is_private || is_joining)?;
    let sleeps = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse().ok())?;
    Some(Parked { sleeps, is_joining })
}

fn hexadecimal(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

fn is_in_private_mapping(address: u64) -> bool {
    let holds_it = |line: &str| {
        let mut fields = line.split(['-', ' ']);
        let range = hexadecimal(fields.next()?)?..hexadecimal(fields.next()?)?;
        range.contains(&address).then(|| line.split(' ').nth(1).is_some_and(|access| access.ends_with('p')))
    };
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().find_map(holds_it).unwrap_or(false)
}

/// Starts a thread of the library's. It takes only the signals that its own faults raise, so that the program's handlers
/// run in the program's threads.
pub fn start(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<std::thread::JoinHandle<()>> {
    // SAFETY: a signal set is plain data, and the old mask is put back.
    unsafe {
        let (mut blocked, mut old) = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut old);
        let thread = std::thread::Builder::new().name(name.into()).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, std::ptr::null_mut());
        thread
    }
}
