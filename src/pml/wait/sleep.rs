//! Sleeping until a peer on this host, the launcher or the fabric has news.

use crate::os::atomic::order_store_before_load;
use crate::os::doorbell::Doorbell;
use crate::os::futex;
use crate::pml::progress::lanes;
use crate::pml::transport::Sleep;
use crate::pml::wake::{self, Listener};
use crate::runtime::Sleeper;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

/// The first nap is short, because a waker uses no fence and may miss the instant at which we fall asleep.
pub const FIRST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(100);
/// The longest nap while the fabric can only be polled.
const BRIEFLY: Duration = Duration::from_micros(500);
/// The same during a transfer, for a thread that must not spin.
const AN_INSTANT: Duration = Duration::from_micros(20);

pub fn nap_after(nap: Duration) -> Duration {
    (4 * nap).min(LONGEST_NAP)
}

/// A sleep that others have been told of. Progress must be made once more before it begins.
pub struct Plan {
    listener: Listener,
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

impl Plan {
    /// `None` if there is work to do first. It is made and dropped under the engine lock.
    pub fn announce(is_curious: bool, may_spin: bool) -> Option<Plan> {
        let sleeper = wake::sleeper();
        let how = match lanes::first(|lane| lane.transports.prepare_fabric_for_sleep()) {
            None => How::OnFutex { at_most: Duration::MAX },
            Some(Sleep::No) => return None,
            Some(Sleep::Reluctantly) if may_spin => return None,
            Some(Sleep::Reluctantly) => How::OnFutex { at_most: AN_INSTANT },
            Some(Sleep::OnFd(fabric)) => Doorbell::own().map_or(How::OnFutex { at_most: BRIEFLY }, |doorbell| {
                sleeper.doorbell.store(doorbell.name, Relaxed);
                How::OnDoorbell { doorbell, fabric }
            }),
            Some(_) => How::OnFutex { at_most: BRIEFLY },
        };
        let state = if let How::OnDoorbell { .. } = how { Sleeper::ON_DOORBELL } else { Sleeper::ON_FUTEX };
        sleeper.state.swap(state, SeqCst);
        order_store_before_load();
        let plan = Plan { listener: Listener::new(is_curious), how };
        lanes::map(|lane| lane.transports.shm.prepare_sleep(lane.state.backlog.peers())).all(|may| may).then_some(plan)
    }

    /// Drops the plan without the engine lock.
    pub fn leave_set(self) {
        self.listener.leave_set();
    }

    pub fn sleep(&self, nap: Duration) {
        let state = &wake::sleeper().state;
        match self.how {
            How::OnFutex { at_most } => futex::wait(state, Sleeper::ON_FUTEX, nap.min(at_most)),
            How::OnDoorbell { .. } if state.load(Relaxed) != Sleeper::ON_DOORBELL => {}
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
