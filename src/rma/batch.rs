//! Operations on one target's unmapped memory, written where both ends can read them. Whichever end claims a batch carries
//! it out: the target by loads and stores, or the origin in two system calls.

use super::memory::{Action, Memory, copy_bytes, total_length};
use crate::os::atomic::AtomicU64;
use crate::os::process_memory::Extent;
use std::cell::UnsafeCell;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub const BATCH_BYTES: usize = 32 << 10;
const WORD: usize = size_of::<u64>();
const WORDS: usize = BATCH_BYTES / WORD - 2;

/// What has become of a batch, below the origin's count of those that it has offered.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Stage {
    /// It is the origin's to fill or to carry out.
    Kept,
    Offered,
    Claimed,
    Done,
}

/// Who may touch a batch. The origin releases an offer, and the target its results.
#[derive(Default)]
pub struct Claim(AtomicU64);

impl Claim {
    fn word(number: u64, stage: Stage) -> u64 {
        number << 2 | stage as u64
    }

    pub fn stage(&self) -> Stage {
        [Stage::Kept, Stage::Offered, Stage::Claimed, Stage::Done][self.0.load(Acquire) as usize % 4]
    }

    pub fn set(&self, number: u64, stage: Stage) {
        self.0.store(Self::word(number, stage), Release);
    }

    /// Takes an offer, for the target, or back for the origin. Only one of them succeeds.
    pub fn take(&self, number: u64, stage: Stage) -> bool {
        self.0.compare_exchange(Self::word(number, Stage::Offered), Self::word(number, stage), Acquire, Relaxed).is_ok()
    }
}

/// A short operation and its result share the first cache line with the claim.
#[repr(C, align(4096))]
pub struct Batch {
    pub claim: Claim,
    used: UnsafeCell<usize>,
    /// For each operation a [`Header`], its extents, its operand and room for what it fetches, each in whole words.
    words: UnsafeCell<[u64; WORDS]>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    action: [u8; 3],
    fetches: u8,
    extents: u16,
    operand: u16,
}

pub struct Operation<'a> {
    pub action: Action,
    pub extents: &'a [Extent],
    pub operand: &'a [u8],
    /// Empty unless the operation fetches.
    pub fetched: &'a mut [u8],
}

/// The words that an operation takes.
pub fn words_for(extents: usize, operand: usize, fetched: usize) -> usize {
    1 + 2 * extents + operand.div_ceil(WORD) + fetched.div_ceil(WORD)
}

/// The longest piece that surely fits an empty batch, if it is one run or else has one for each byte, and takes so many
/// times its length in data.
pub fn longest_piece(is_run: bool, copies: usize) -> usize {
    (WORDS - 5) * WORD / (copies + if is_run { 0 } else { size_of::<Extent>() })
}

/// The bytes of a batch with so many words in use, if they fit.
pub fn bytes_for(words: usize) -> Option<usize> {
    (words <= WORDS).then_some((2 + words) * WORD)
}

impl Batch {
    /// Adds an operation after the `used` words. Returns where in the batch's bytes its result will be.
    ///
    /// # Safety
    /// The batch is the caller's to fill.
    pub unsafe fn push(
        &self, used: usize, action: Action, extents: &[Extent], operand: &[u8], fetched: usize,
    ) -> Range<usize> {
        let end = used + words_for(extents.len(), operand.len(), fetched);
        let (fetches, count) = ((fetched > 0).into(), extents.len());
        let header =
            Header { action: action.to_bytes(), fetches, extents: count as u16, operand: operand.len() as u16 };
        // SAFETY: the caller's promise. The words have room for the header, and it is aligned no more than they are.
        let words = unsafe {
            *self.used.get() = end;
            let words = &mut (&mut *self.words.get())[used..end];
            words.as_mut_ptr().cast::<Header>().write(header);
            words
        };
        for (place, extent) in words[1..].as_chunks_mut().0.iter_mut().zip(extents) {
            *place = [extent.start, extent.length];
        }
        copy_bytes(operand, &mut bytemuck::cast_slice_mut(&mut words[1 + 2 * count..])[..operand.len()]);
        let start = (end - fetched.div_ceil(WORD)) * WORD;
        start..start + fetched
    }

    /// # Safety
    /// The batch is the caller's, and nothing else refers to it.
    pub unsafe fn fetched(&self, place: Range<usize>) -> &[u8] {
        // SAFETY: the caller's promise.
        &bytemuck::cast_slice(unsafe { &*self.words.get() })[place]
    }

    /// # Safety
    /// As for [`Batch::fetched`].
    pub unsafe fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        // SAFETY: the caller's promise.
        let mut rest = unsafe { &mut (&mut *self.words.get())[..*self.used.get()] };
        std::iter::from_fn(move || {
            // SAFETY: any word is a valid header, and any two an extent.
            let (header, extents) = unsafe {
                let header = std::ptr::from_ref(rest.split_off_first_mut()?).cast::<Header>().read();
                let extents = rest.split_off_mut(..2 * usize::from(header.extents))?;
                (header, std::slice::from_raw_parts(extents.as_ptr().cast::<Extent>(), header.extents.into()))
            };
            let mut bytes = |length: usize| {
                Some(&mut bytemuck::cast_slice_mut(rest.split_off_mut(..length.div_ceil(WORD))?)[..length])
            };
            let (action, operand) = (Action::from_bytes(header.action), &*bytes(header.operand.into())?);
            let fetched = bytes(if header.fetches != 0 { total_length(extents) } else { 0 })?;
            Some(Operation { action, extents, operand, fetched })
        })
    }
}

/// The extents in order, with those that overlap or touch made one.
fn merged<'a>(operations: impl Iterator<Item = &'a [Extent]>) -> Vec<Extent> {
    let mut extents: Vec<_> = operations.flatten().copied().collect();
    extents.sort_unstable_by_key(|extent| extent.start);
    extents.dedup_by(|next, run| {
        let joins = next.start <= run.start + run.length;
        if joins {
            run.length = run.length.max(next.start + next.length - run.start);
        }
        joins
    });
    extents
}

/// A copy of some of a target's bytes.
struct Image {
    runs: Vec<Extent>,
    starts: Vec<u64>,
    bytes: Vec<u8>,
}

impl Image {
    fn new(runs: Vec<Extent>) -> Self {
        let starts = runs.iter().scan(0, |end, run| Some(std::mem::replace(end, *end + run.length))).collect();
        Self { starts, bytes: vec![0; total_length(&runs)], runs }
    }

    /// Where in the image these bytes of the target are.
    fn find(&self, extents: &[Extent]) -> Vec<Extent> {
        let inside = |extent: &Extent| {
            let run = self.runs.partition_point(|run| run.start <= extent.start) - 1;
            Extent { start: self.starts[run] + extent.start - self.runs[run].start, ..*extent }
        };
        extents.iter().map(inside).collect()
    }
}

/// Carries out operations in order, with one read of `memory` and one write. Only bytes that they change are written, as
/// the target may store to others meanwhile. The caller holds the mutex of accumulates.
pub fn carry_out(memory: Memory, operations: &mut [Operation<'_>]) -> io::Result<()> {
    if let [Operation { action, extents, operand, fetched }] = operations {
        return memory.apply(*action, extents, operand, fetched);
    }
    let mut image = Image::new(merged(operations.iter().map(|operation| operation.extents)));
    let copy = Memory::Mapped(image.bytes.as_mut_ptr());
    let needed = merged(operations.iter().filter(|it| it.action != Action::Write).map(|it| it.extents));
    let mut packed = vec![0; total_length(&needed)];
    memory.read(&needed, &mut packed)?;
    copy.write(&image.find(&needed), &packed)?;
    let mut changed = Vec::new();
    for Operation { action, extents, operand, fetched } in operations {
        if copy.change(*action, &image.find(extents), operand, fetched)? {
            changed.push(*extents);
        }
    }
    let changed = merged(changed.into_iter());
    packed.resize(total_length(&changed), 0);
    copy.read(&image.find(&changed), &mut packed)?;
    memory.write(&changed, &packed)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::datatype::Predefined;
    use crate::op::Builtin;

    #[test]
    fn a_batch_carried_out_at_once_does_what_its_operations_do_in_turn() {
        let mut random = fastrand::Rng::with_seed(1);
        let sum = Action::accumulate(Builtin::Sum, Predefined::Uint8);
        for _ in 0..300 {
            // SAFETY: all zeros is an empty batch.
            let batch = unsafe { Box::<Batch>::new_zeroed().assume_init() };
            let mut memories = [[0; 100]; 2];
            random.fill(&mut memories[0]);
            memories[1] = memories[0];
            let [in_turn, at_once] = memories.each_mut().map(|memory| Memory::Mapped(memory.as_mut_ptr()));
            let (mut used, mut results) = (0, Vec::new());
            for _ in 0..random.usize(1..20) {
                let extents = [0, 50].map(|half| Extent { start: half + random.u64(..40), length: random.u64(1..10) });
                let (extents, action) =
                    (&extents[random.usize(..2)..], random.choice([Action::Read, Action::Write, sum]).unwrap());
                let bytes = total_length(extents);
                let operand =
                    Vec::from_iter((0..if action == Action::Read { 0 } else { bytes }).map(|_| random.u8(..)));
                let mut fetched =
                    vec![0; if action == Action::Read || action == sum && random.bool() { bytes } else { 0 }];
                in_turn.apply(action, extents, &operand, &mut fetched).unwrap();
                // SAFETY: the batch is ours.
                results.push((unsafe { batch.push(used, action, extents, &operand, fetched.len()) }, fetched.clone()));
                used += words_for(extents.len(), operand.len(), fetched.len());
            }
            // SAFETY: the batch is ours.
            unsafe {
                carry_out(at_once, &mut Vec::from_iter(batch.operations())).unwrap();
                assert!(results.into_iter().all(|(place, expected)| batch.fetched(place) == expected));
            }
            assert_eq!(memories[0], memories[1]);
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use loom::sync::Arc;
    use loom::thread;

    struct Shared(Claim, loom::cell::UnsafeCell<u32>);

    // SAFETY: loom runs one thread at a time, and watches the cell for races.
    unsafe impl Sync for Shared {}

    #[test]
    fn exactly_one_end_carries_out_a_batch() {
        // SAFETY: loom fails the test if this races.
        let add = |shared: &Shared| shared.1.with_mut(|count| unsafe { std::mem::replace(&mut *count, *count + 1) });
        loom::model(move || {
            let shared = Arc::new(Shared(Claim::default(), Default::default()));
            let theirs = shared.clone();
            let target = thread::spawn(move || {
                if theirs.0.take(1, Stage::Claimed) {
                    add(&theirs);
                    theirs.0.set(1, Stage::Done);
                }
            });
            add(&shared);
            shared.0.set(1, Stage::Offered);
            if shared.0.take(1, Stage::Kept) {
                add(&shared);
            } else {
                while shared.0.stage() != Stage::Done {
                    thread::yield_now();
                }
            }
            assert_eq!(add(&shared), 2);
            target.join().unwrap();
        });
    }
}
