//! The half of a single copy that a receiver leaves to its sender, so that both cores copy at once.
//!
//! The receiver never depends on the help: it takes back a half that the sender has not begun. Once that has
//! succeeded or the half has been written, the sender cannot touch the receiver's memory any more.

use crate::os::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const NONE: u64 = 0;
const BEGUN: u64 = 1;
const DONE: u64 = 2;
/// Plus the id of the send, so that a request that is read late finds nothing to do.
const OFFERED: u64 = 3;

/// One for each ring. The receiver offers and takes back; the sender begins, and releases the end.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Chore(AtomicU64);

impl Chore {
    /// Comes before the packet that asks for help, which orders it.
    pub fn offer(&self, send: u64) {
        self.0.store(OFFERED.wrapping_add(send), Relaxed);
    }

    /// Runs `write`, which says whether it succeeded, unless the chore has been taken back.
    pub fn take_on(&self, send: u64, write: impl FnOnce() -> bool) {
        if self.0.compare_exchange(OFFERED.wrapping_add(send), BEGUN, Acquire, Relaxed).is_ok() {
            self.0.store(if write() { DONE } else { NONE }, Release);
        }
    }

    /// Whether the sender has written its half, or `None` while it is writing.
    pub fn take_back(&self, send: u64) -> Option<bool> {
        let state = match self.0.load(Acquire) {
            BEGUN => BEGUN,
            _ => self.0.compare_exchange(OFFERED.wrapping_add(send), NONE, Acquire, Acquire).unwrap_or_else(|it| it),
        };
        (state != BEGUN).then_some(state == DONE)
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::thread;

    struct Shared(Chore, UnsafeCell<u32>);

    // SAFETY: loom fails the test if accesses to the cell race.
    unsafe impl Sync for Shared {}

    #[test]
    fn a_half_is_written_once_and_never_after_it_is_taken_back() {
        loom::model(|| {
            let shared = Arc::new(Shared(Chore::default(), UnsafeCell::new(0)));
            // SAFETY: as above.
            let write =
                |shared: &Shared| shared.1.with_mut(|writes| unsafe { std::mem::replace(&mut *writes, *writes + 1) });
            shared.0.offer(8);
            let theirs = shared.clone();
            let sender = thread::spawn(move || {
                theirs.0.take_on(7, || panic!("an earlier request was served"));
                theirs.0.take_on(8, || write(&theirs) == 0);
            });
            let is_written = loop {
                match shared.0.take_back(8) {
                    Some(is_written) => break is_written,
                    None => thread::yield_now(),
                }
            };
            assert_eq!(write(&shared), u32::from(is_written));
            sender.join().unwrap();
        });
    }
}
