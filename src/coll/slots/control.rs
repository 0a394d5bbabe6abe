//! The protocol of the slots, without waiting and without the data.
//!
//! All ranks of a team number their calls alike, and a call has *steps*. In a step a rank may post once, and may read the
//! others' posts. Each call starts at a place of its own, so ranks need not agree on how many steps it has, and one that
//! fails just leaves it. Every word has one writer, so a dying rank corrupts nothing.

use crate::os::atomic::AtomicU64;
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Of each rank: a page.
pub const POSTS: usize = if cfg!(loom) { 2 } else { 64 };
/// A call's posts lie so far apart. It is odd, and keeps the last posts of a call clear of the next call's first.
const STRIDE: u64 = 23;
/// Data this short shares a cache line with its stamp.
pub const INLINE: usize = 40;

/// A step of a call. The first call is number 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub call: u64,
    pub step: u32,
}

impl Position {
    /// Which of a rank's posts is for this step.
    #[inline(always)]
    pub fn line(self) -> usize {
        (self.call + STRIDE * u64::from(self.step)) as usize % POSTS
    }

    #[inline(always)]
    fn to_word(self) -> u64 {
        self.call << 32 | u64::from(self.step)
    }

    /// A word has only the low bits of the call, but no rank gets more than a ring of posts ahead.
    #[inline(always)]
    fn from_word(word: u64, near: u64) -> Self {
        let ahead = ((word >> 32) as u32).wrapping_sub(near as u32).cast_signed();
        Self { call: near.wrapping_add_signed(ahead.into()), step: word as u32 }
    }
}

#[repr(C, align(64))]
pub struct Post {
    /// Released last.
    call: AtomicU64,
    /// The step, below 32 bits of the poster's choice. Released after the data, as a long call uses a line many times.
    label: AtomicU64,
    /// Of the call's data, not the post's. Relaxed.
    length: AtomicU64,
    inline: UnsafeCell<[u8; INLINE]>,
}

impl Post {
    #[inline(always)]
    pub fn publish(&self, at: Position, label: u32, length: usize) {
        self.length.store(length as u64, Relaxed);
        self.label.store(u64::from(label) << 32 | u64::from(at.step), Release);
        self.call.store(at.call, Release);
    }

    #[inline(always)]
    pub fn is_for(&self, at: Position) -> bool {
        self.call.load(Acquire) == at.call && self.label.load(Acquire) as u32 == at.step
    }

    #[inline(always)]
    pub fn label(&self) -> u32 {
        (self.label.load(Relaxed) >> 32) as u32
    }

    #[inline(always)]
    pub fn length(&self) -> usize {
        self.length.load(Relaxed) as usize
    }

    #[inline(always)]
    pub fn inline(&self) -> *mut u8 {
        self.inline.get().cast()
    }
}

/// A word that has two cache lines to itself, out of reach of the adjacent-line prefetcher.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Padded(pub AtomicU64);

/// What a rank tells the others seldom. Written by it; relaxed.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Hints {
    /// See [`crate::pml::Writing`].
    pub bypass_penalty: AtomicU64,
    /// Where the rank last ran, plus one. Zero if it has a core of its own, or has not said yet.
    processor: AtomicU64,
    /// The latest call that it has left for another reason than a length. Written before it has `reached` the next.
    pub failed_call: AtomicU64,
}

/// One rank's words. All zeros is the state at the start.
#[derive(Default)]
#[repr(C)]
pub struct ControlBlock {
    /// The rank reads no post from before this position any more, and makes none in an earlier call. Released by it.
    reached: Padded,
    /// Bit `r % 64` asks the rank to wake rank `r` at its next move. Set by sleepers and swapped out by the rank.
    pub sleepers: Padded,
    pub hints: Hints,
    /// Where the rank last had to wait, above 16 bits of its processor. A hint; relaxed.
    waiting: Padded,
}

impl ControlBlock {
    #[inline(always)]
    pub fn reach(&self, position: Position) {
        self.reached.0.store(position.to_word(), Release);
    }

    /// `call` is the caller's own.
    #[inline(always)]
    pub fn reached(&self, call: u64) -> Position {
        Position::from_word(self.reached.0.load(Acquire), call)
    }

    /// Notes that this rank waits `at` a step on `processor`, and tells whether `all` ranks there have come as far.
    pub fn is_last_to_wait(&self, all: &[Self], at: Position, processor: u16) -> bool {
        let ours = at.call << 24 | u64::from(at.step.min(255)) << 16 | u64::from(processor);
        if self.waiting.0.load(Relaxed) != ours {
            self.waiting.0.store(ours, Relaxed);
        }
        all.iter().map(|other| other.waiting.0.load(Relaxed)).all(|theirs| theirs as u16 != processor || theirs >= ours)
    }

    pub fn note_processor(&self, processor: Option<usize>) {
        let ours = processor.map_or(0, |processor| processor as u64 + 1);
        if self.hints.processor.load(Relaxed) != ours {
            self.hints.processor.store(ours, Relaxed);
        }
    }

    /// Whether both last noted the same processor.
    #[inline(always)]
    pub fn shares_processor(&self, other: &Self) -> bool {
        let ours = self.hints.processor.load(Relaxed);
        ours != 0 && ours == other.hints.processor.load(Relaxed)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn ranks_share_a_processor_only_while_both_have_noted_the_same() {
        let all = [(); 3].map(|()| ControlBlock::default());
        let sharers = || [1, 2].map(|rank| all[0].shares_processor(&all[rank]));
        assert_eq!(sharers(), [false, false]);
        all[0].note_processor(Some(0));
        all[1].note_processor(Some(0));
        assert_eq!(sharers(), [true, false]);
        all[2].note_processor(Some(7));
        all[0].note_processor(Some(7));
        assert_eq!(sharers(), [false, true]);
    }

    #[test]
    fn a_position_is_read_rightly_on_both_sides_of_the_wrap() {
        let (control, wrap) = (ControlBlock::default(), 1 << 32);
        for (call, near) in [(wrap - 1, wrap + 60), (wrap + 60, wrap - 1), (3 * wrap, 3 * wrap)] {
            control.reach(Position { call, step: 7 });
            assert_eq!(control.reached(near), Position { call, step: 7 });
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use loom::sync::Arc;
    use loom::thread;

    /// The reader's control block, and the writer's posts, each with data that loom watches for races.
    struct Shared(ControlBlock, [(Post, loom::cell::UnsafeCell<Position>); POSTS]);

    // SAFETY: loom runs one thread at a time, and the inline bytes are not used.
    unsafe impl Sync for Shared {}

    fn write(shared: &Shared, positions: &[Position]) {
        let mut held = [None; POSTS];
        for &at in positions {
            while held[at.line()].is_some_and(|held| shared.0.reached(at.call) <= held) {
                thread::yield_now();
            }
            let (post, data) = &shared.1[at.line()];
            // SAFETY: loom fails the test if this races.
            data.with_mut(|data| unsafe { *data = at });
            post.publish(at, at.step + 20, at.call as usize);
            held[at.line()] = Some(at);
        }
    }

    fn read(shared: &Shared, positions: &[Position]) {
        for &at in positions {
            shared.0.reach(at);
            let (post, data) = &shared.1[at.line()];
            while !post.is_for(at) {
                thread::yield_now();
            }
            assert_eq!((post.label(), post.length()), (at.step + 20, at.call as usize));
            // SAFETY: loom fails the test if this races.
            assert_eq!(data.with(|data| unsafe { *data }), at);
        }
    }

    fn check(positions: [(u64, u32); 4]) {
        let positions = positions.map(|(call, step)| Position { call, step });
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(move || {
            let word = || AtomicU64::new(0);
            let post = || Post { call: word(), label: word(), length: word(), inline: UnsafeCell::new([0; INLINE]) };
            let shared = Arc::new(Shared(ControlBlock::default(), [(); POSTS].map(|()| (post(), Default::default()))));
            let theirs = shared.clone();
            let writer = thread::spawn(move || write(&theirs, &positions));
            read(&shared, &positions);
            writer.join().unwrap();
        });
    }

    #[test]
    fn a_root_that_runs_calls_ahead_overwrites_nothing_unread() {
        check([(1, 0), (2, 0), (3, 0), (4, 0)]);
    }

    #[test]
    fn a_long_call_goes_round_its_posts() {
        check([(1, 0), (1, 1), (1, 2), (2, 0)]);
    }
}
