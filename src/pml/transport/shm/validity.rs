//! Tells a receiver that has read a sender's own memory whether that still held the message. It is a sequence lock.
//!
//! The program may change a buffer once its send has ended. A send ends without the receiver's FIN in two ways: it is
//! given up, which the count here shows; or its last piece has gone, which the ring shows.

use crate::os::atomic::{AtomicU64, fence};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How many sends a rank has given up after their RTS. Written by that rank.
#[derive(Default)]
#[repr(transparent)]
pub struct Validity(AtomicU64);

impl Validity {
    /// Goes into each RTS.
    #[inline]
    pub fn epoch(&self) -> u32 {
        self.0.load(Relaxed) as u32
    }

    /// Comes before the buffer of a send that is given up may change.
    pub fn invalidate(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
        before_reuse();
    }

    /// For the receiver, after its read. Its later looks at the ring come after that read too.
    pub fn held_throughout(&self, epoch: u32) -> bool {
        fence(Acquire);
        self.epoch() == epoch
    }
}

/// Keeps the program's stores to a buffer behind the packet or the count that tells of the end of its send.
#[inline]
pub fn before_reuse() {
    fence(Release);
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use loom::sync::Arc;

    /// The sender ends its send by `end` and overwrites the buffer, while the receiver reads that.
    fn a_read_that_is_trusted_is_the_message(end: fn(&Validity, &AtomicU64)) {
        loom::model(move || {
            let shared = Arc::new((Validity::default(), AtomicU64::new(0), AtomicU64::new(0)));
            let theirs = shared.clone();
            let sender = loom::thread::spawn(move || {
                end(&theirs.0, &theirs.1);
                theirs.2.store(1, Relaxed);
            });
            let (validity, ring, buffer) = &*shared;
            let read = buffer.load(Relaxed);
            assert!(read == 0 || !validity.held_throughout(0) || ring.load(Acquire) != 0);
            sender.join().unwrap();
        });
    }

    #[test]
    fn a_send_that_was_given_up_is_noticed() {
        a_read_that_is_trusted_is_the_message(|validity, _| validity.invalidate());
    }

    #[test]
    fn a_send_whose_last_piece_has_gone_is_noticed() {
        a_read_that_is_trusted_is_the_message(|_, ring| {
            ring.store(1, Release);
            before_reuse();
        });
    }
}
