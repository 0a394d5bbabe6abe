//! Sleeping until a peer on this host, the launcher or the fabric has news.

use super::engine::Engine;
use super::remote::Sleep;
use crate::os::memory::Ticket;
use crate::os::{futex, lock};
use crate::runtime::Sleeper;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

/// The longest nap while the fabric can only be polled.
const BRIEFLY: Duration = Duration::from_micros(500);

/// A sleep that others have been told of. Dropping it tells them that it is off.
pub struct Plan {
    sleeper: &'static Sleeper,
    how: How,
}

enum How {
    OnFutex {
        at_most: Duration,
    },
    /// A futex cannot be waited for together with a descriptor, so wakers write to a pipe.
    OnPipe {
        pipe: &'static File,
        fabric: RawFd,
    },
}

impl Engine {
    /// `None` if there is work to do first.
    pub fn announce_sleep(&mut self, sleeper: &'static Sleeper) -> Option<Plan> {
        let how = match self.wires.remote.as_mut().map(|remote| remote.prepare_sleep()) {
            None => How::OnFutex { at_most: Duration::MAX },
            Some(Sleep::No) => return None,
            Some(Sleep::OnFd(fabric)) if let Some(pipe) = pipe_of(sleeper) => How::OnPipe { pipe, fabric },
            Some(_) => How::OnFutex { at_most: BRIEFLY },
        };
        self.state.outboxes.peers().for_each(|peer| self.wires.shm.await_room(peer));
        let state = if let How::OnPipe { .. } = how { Sleeper::ON_PIPE } else { Sleeper::ON_FUTEX };
        sleeper.state.swap(state, SeqCst);
        Some(Plan { sleeper, how }).filter(|_| !self.wires.shm.has_missed_packet())
    }
}

impl Plan {
    pub fn sleep(&self, nap: Duration) {
        match self.how {
            How::OnFutex { at_most } => futex::wait(&self.sleeper.state, Sleeper::ON_FUTEX, nap.min(at_most)),
            How::OnPipe { .. } if self.sleeper.state.load(Relaxed) != Sleeper::ON_PIPE => {}
            How::OnPipe { mut pipe, fabric } => {
                let mut fds =
                    [pipe.as_raw_fd(), fabric].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
                let nap = libc::timespec { tv_sec: nap.as_secs() as _, tv_nsec: nap.subsec_nanos().into() };
                // SAFETY: the pointers are valid for the call.
                unsafe { libc::ppoll(fds.as_mut_ptr(), fds.len() as _, &nap, std::ptr::null()) };
                if fds[0].revents != 0 {
                    // Another thread may have emptied it first.
                    let _ = pipe.read(&mut [0; 64]);
                }
            }
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // Other threads may be asleep on the same word. Leaving it set costs one needless wake at most.
        if !lock::is_threaded() {
            self.sleeper.state.store(Sleeper::AWAKE, Relaxed);
        }
    }
}

/// This process's pipe, made and published at the first call.
fn pipe_of(sleeper: &Sleeper) -> Option<&'static File> {
    static ENDS: OnceLock<Option<[File; 2]>> = OnceLock::new();
    let create = || {
        let mut fds = [0; 2];
        // SAFETY: the kernel fills `fds`, and the descriptors are then ours alone.
        let ends = unsafe {
            (libc::pipe2(fds.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) == 0)
                .then(|| fds.map(|fd| File::from_raw_fd(fd)))?
        };
        let ticket = Ticket::of(&ends[0]).ok()?.to_words();
        sleeper.pipe.iter().zip(ticket).for_each(|(word, value)| word.store(value, Relaxed));
        Some(ends)
    };
    ENDS.get_or_init(create).as_ref().map(|[reading, _]| reading)
}
