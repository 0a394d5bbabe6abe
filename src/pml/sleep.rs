//! Sleeping until a peer on this host, the launcher or the fabric has news.

use super::engine::Engine;
use super::remote::Sleep;
use crate::os::doorbell::Doorbell;
use crate::os::{futex, lock};
use crate::runtime::Sleeper;
use std::os::fd::RawFd;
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
    /// A futex cannot be waited for together with a descriptor, so wakers ring a doorbell.
    OnDoorbell {
        doorbell: &'static Doorbell,
        fabric: RawFd,
    },
}

impl Engine {
    /// `None` if there is work to do first.
    pub fn announce_sleep(&mut self, sleeper: &'static Sleeper) -> Option<Plan> {
        let how = match self.wires.remote.as_mut().map(|remote| remote.prepare_sleep()) {
            None => How::OnFutex { at_most: Duration::MAX },
            Some(Sleep::No) => return None,
            Some(Sleep::OnFd(fabric)) if let Some(doorbell) = Doorbell::own() => {
                sleeper.doorbell.store(doorbell.name, Relaxed);
                How::OnDoorbell { doorbell, fabric }
            }
            Some(_) => How::OnFutex { at_most: BRIEFLY },
        };
        self.state.outboxes.peers().for_each(|peer| self.wires.shm.await_room(peer));
        let state = if let How::OnDoorbell { .. } = how { Sleeper::ON_DOORBELL } else { Sleeper::ON_FUTEX };
        sleeper.state.swap(state, SeqCst);
        Some(Plan { sleeper, how }).filter(|_| !self.wires.shm.has_missed_packet())
    }
}

impl Plan {
    pub fn sleep(&self, nap: Duration) {
        match self.how {
            How::OnFutex { at_most } => futex::wait(&self.sleeper.state, Sleeper::ON_FUTEX, nap.min(at_most)),
            How::OnDoorbell { .. } if self.sleeper.state.load(Relaxed) != Sleeper::ON_DOORBELL => {}
            How::OnDoorbell { doorbell, fabric } => {
                let mut fds = [doorbell.fd(), fabric].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
                let nap = libc::timespec { tv_sec: nap.as_secs() as _, tv_nsec: nap.subsec_nanos().into() };
                // SAFETY: the pointers are valid for the call.
                unsafe { libc::ppoll(fds.as_mut_ptr(), fds.len() as _, &nap, std::ptr::null()) };
                if fds[0].revents != 0 {
                    doorbell.reset();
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
