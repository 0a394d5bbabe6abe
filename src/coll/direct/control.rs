//! The protocol of the slots, without waiting and without the data.
//!
//! All ranks of a team count the same *steps*. In a step, a rank may post once in its own slot number
//! `step % depth`, and may read the others' posts. Every word has one writer, so a dying rank corrupts nothing.

use crate::os::atomic::AtomicU64;
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub const MAX_DEPTH: usize = 32;
pub const MIN_DEPTH: usize = 8;
/// Data this short shares a cache line with its stamp.
pub const INLINE: usize = 48;

#[repr(C, align(64))]
pub struct Post {
    /// The step plus one. Released after the label and the data have been written.
    stamp: AtomicU64,
    /// Released too, as a post of a void call may have left the right stamp already.
    label: AtomicU64,
    inline: UnsafeCell<[u8; INLINE]>,
}

/// A word that has two cache lines to itself, out of reach of the adjacent-line prefetcher.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Padded(pub AtomicU64);

/// What a rank tells those who write long pieces for it. Written by it, and seldom; relaxed.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Hints {
    /// See [`crate::pml::Writing`].
    pub bypass_penalty: AtomicU64,
    /// Where the rank last ran, plus one. Zero if it has a core of its own, or has not said yet.
    processor: AtomicU64,
}

/// One rank's words. All zeros is the state at the start.
#[derive(Default)]
#[repr(C)]
pub struct ControlBlock {
    /// The rank reads no post of an earlier step than this any more. Released by it.
    finished: Padded,
    /// Bit `r % 64` asks the rank to wake rank `r` at its next move. Set by sleepers and swapped out by the rank.
    pub sleepers: Padded,
    pub hints: Hints,
    /// The latest step in which the rank had to wait, plus one, above 16 bits of its processor. A hint; relaxed.
    waiting: Padded,
}

/// One rank's view of all control blocks.
pub struct ControlBlocks<'a> {
    pub all: &'a [ControlBlock],
    pub me: usize,
    pub own: &'a ControlBlock,
    posts: &'a [Post],
    /// The distances in `posts` from one rank to the next, and from one slot to the next.
    strides: (usize, usize),
    /// A power of two.
    depth: u64,
    /// Every rank is known to have finished the steps before this one.
    all_finished: u64,
}

impl<'a> ControlBlocks<'a> {
    /// `by_step` keeps the posts of a step in one page, for ranks that lose their address translations at every turn.
    /// Otherwise a rank's posts lie together, where no prefetch of a neighbouring line disturbs another writer.
    pub fn new(all: &'a [ControlBlock], posts: &'a [Post], me: usize, by_step: bool) -> Self {
        let depth = posts.len() / all.len();
        assert!(depth.is_power_of_two() && depth <= MAX_DEPTH);
        let strides = if by_step { (1, all.len()) } else { (depth, 1) };
        Self { all, me, own: &all[me], posts, strides, depth: depth as u64, all_finished: 0 }
    }

    #[inline(always)]
    pub fn slot(&self, step: u64) -> usize {
        (step & (self.depth - 1)) as usize % MAX_DEPTH
    }

    #[inline(always)]
    fn post(&self, rank: usize, step: u64) -> &'a Post {
        &self.posts[rank * self.strides.0 + self.slot(step) * self.strides.1]
    }

    /// A rank that may still be reading what our slot for `step` holds. We may write it only if there is none.
    #[inline(always)]
    pub fn laggard(&mut self, step: u64) -> Option<usize> {
        if step < self.all_finished + self.depth { None } else { self.find_laggard(step) }
    }

    #[inline(never)]
    fn find_laggard(&mut self, step: u64) -> Option<usize> {
        let (finished, rank) = self.all.iter().map(|control| control.finished.0.load(Acquire)).zip(0..).min()?;
        self.all_finished = finished;
        (step >= finished + self.depth).then_some(rank)
    }

    /// Saves looking at the control blocks, once posts have shown that every rank has reached `step`.
    #[inline(always)]
    pub fn note_all_reached(&mut self, step: u64) {
        self.all_finished = self.all_finished.max(step);
    }

    #[inline(always)]
    pub fn inline(&self, rank: usize, step: u64) -> *mut u8 {
        self.post(rank, step).inline.get().cast()
    }

    #[inline(always)]
    pub fn publish(&self, step: u64, label: u64) {
        let post = self.post(self.me, step);
        post.label.store(label, Release);
        post.stamp.store(step + 1, Release);
    }

    /// The label of what `rank` posted in `step`, once it has.
    #[inline(always)]
    pub fn posted(&self, rank: usize, step: u64) -> Option<u64> {
        let post = self.post(rank, step);
        (post.stamp.load(Acquire) == step + 1).then(|| post.label.load(Acquire))
    }

    /// Notes that we wait in `step` on `processor`, and tells whether all other ranks there have come as far.
    pub fn is_last_to_wait(&self, step: u64, processor: u16) -> bool {
        let ours = (step + 1) << 16 | u64::from(processor);
        if self.own.waiting.0.load(Relaxed) != ours {
            self.own.waiting.0.store(ours, Relaxed);
        }
        self.all
            .iter()
            .map(|control| control.waiting.0.load(Relaxed))
            .all(|theirs| theirs as u16 != processor || theirs >= ours)
    }

    pub fn note_processor(&self, processor: Option<usize>) {
        let ours = processor.map_or(0, |processor| processor as u64 + 1);
        if self.own.hints.processor.load(Relaxed) != ours {
            self.own.hints.processor.store(ours, Relaxed);
        }
    }

    /// Whether `rank` and we last noted the same processor.
    #[inline(always)]
    pub fn shares_processor(&self, rank: usize) -> bool {
        let ours = self.own.hints.processor.load(Relaxed);
        ours != 0 && ours == self.all[rank].hints.processor.load(Relaxed)
    }

    pub fn has_finished(&self, rank: usize, step: u64) -> bool {
        self.all[rank].finished.0.load(Acquire) > step
    }

    /// We are done with the posts of `step` and all before it.
    #[inline(always)]
    pub fn finish(&self, step: u64) {
        self.own.finished.0.store(step + 1, Release);
    }
}

#[cfg(test)]
impl Post {
    fn blank() -> Post {
        Post { stamp: AtomicU64::new(0), label: AtomicU64::new(0), inline: UnsafeCell::new([0; INLINE]) }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn ranks_share_a_processor_only_while_both_have_noted_the_same() {
        let (all, posts) = ([(); 3].map(|()| ControlBlock::default()), [(); 3].map(|()| Post::blank()));
        let controls = [0, 1, 2].map(|me| ControlBlocks::new(&all, &posts, me, true));
        let sharers = || [1, 2].map(|rank| controls[0].shares_processor(rank));
        assert_eq!(sharers(), [false, false]);
        controls[0].note_processor(Some(0));
        controls[1].note_processor(Some(0));
        assert_eq!(sharers(), [true, false]);
        controls[2].note_processor(Some(7));
        controls[0].note_processor(Some(7));
        assert_eq!(sharers(), [false, true]);
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use loom::sync::Arc;
    use loom::thread;

    const DEPTH: usize = 2;

    /// The control blocks, each rank's slots, which loom watches for races, and the posts.
    struct Shared(Vec<ControlBlock>, [[loom::cell::UnsafeCell<u64>; DEPTH]; 2], Vec<Post>);

    // SAFETY: loom runs one thread at a time, and the inline bytes are not used.
    unsafe impl Sync for Shared {}

    fn shared() -> Shared {
        let post = |_| Post::blank();
        Shared(
            vec![ControlBlock::default(), ControlBlock::default()],
            Default::default(),
            (0..2 * DEPTH).map(post).collect(),
        )
    }

    /// In each step the given rank posts, or both do.
    fn take_part(shared: &Shared, me: usize, posters: &[Option<usize>]) {
        let mut controls = ControlBlocks::new(&shared.0, &shared.2, me, false);
        for (step, &poster) in (0..).zip(posters) {
            if poster != Some(1 - me) {
                while controls.laggard(step).is_some() {
                    thread::yield_now();
                }
                // SAFETY: loom fails the test if this races.
                shared.1[me][controls.slot(step)].with_mut(|slot| unsafe { *slot = step + 10 });
                controls.publish(step, step + 20);
            }
            if poster != Some(me) {
                while controls.posted(1 - me, step).is_none() {
                    thread::yield_now();
                }
                assert_eq!(controls.posted(1 - me, step), Some(step + 20));
                // SAFETY: loom fails the test if this races.
                assert_eq!(shared.1[1 - me][controls.slot(step)].with(|slot| unsafe { *slot }), step + 10);
            }
            if poster.is_none() {
                controls.note_all_reached(step);
            }
            controls.finish(step);
        }
    }

    fn check(posters: &'static [Option<usize>]) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(move || {
            let shared = Arc::new(shared());
            let theirs = shared.clone();
            let other = thread::spawn(move || take_part(&theirs, 1, posters));
            take_part(&shared, 0, posters);
            other.join().unwrap();
        });
    }

    #[test]
    fn a_root_that_runs_ahead_overwrites_nothing_unread() {
        check(&[Some(0); 4]);
    }

    #[test]
    fn posts_of_all_ranks_free_the_earlier_slots() {
        check(&[None, None, Some(1), Some(1)]);
    }
}
