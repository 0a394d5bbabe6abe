//! An origin's batches, and who carries them out.
//!
//! A system call costs as much as ten short messages, and copies long data at a fraction of a core's speed. So a batch is
//! offered to its target, which takes it if it is polling. If it is not taken in about the time that the system calls
//! would take, the origin takes it back, and offers that target no more until it has been seen to poll again.

use super::batch::{self, BATCH_BYTES, Batch, Operation, Stage};
use super::memory::{Action, Memory, total_length};
use super::messages::Message;
use super::window::{Path, Target, Window};
use crate::datatype::Buffer;
use crate::error::{Class, Result};
use crate::os::lock::Guarded;
use crate::os::memory::MIN_PAGE;
use crate::os::process_memory::Extent;
use crate::pml::{self, Rank};
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Of each rank of a host, in each window of unmapped memory.
const BATCHES: usize = 8;
pub const OUTBOX_BYTES: usize = BATCHES * BATCH_BYTES;
/// All windows of a process allocate at most this much, beyond one page for each batch in use.
const MOST_ALLOCATED: usize = 16 << 20;
/// Up to this length, an operation gains from sharing a system call even if its target does not poll.
const LONGEST_SHARED: usize = 1 << 10;

/// What the kernel's copy costs, in nanoseconds: a call, an extent, and a kibibyte.
const CALL_COST: u64 = 3000;
const EXTENT_COST: u64 = 150;
const KIB_COST: u64 = 250;
/// Ranks that share cores offer only what is worth some context switches.
const LEAST_COST_IF_CROWDED: u64 = 30_000;
/// Looks at a claim between readings of the clock, and before the wait proper begins.
const LOOKS_PER_READING: u32 = 16;
const QUICK_LOOKS: u32 = 2000;

static ALLOCATED: Guarded<Cell<usize>> = Guarded::new(Cell::new(0));

/// The origin's account of a batch.
#[derive(Default)]
struct Account {
    /// `None` while it is free.
    target: Option<Rank>,
    /// Batches are numbered as they are begun.
    number: u64,
    words: usize,
    cost: u64,
    /// Whether more may be added.
    is_open: bool,
    is_offered: bool,
    /// Where each result lies in the batch, and the buffer and offset that it goes to.
    landings: Vec<(Range<usize>, Buffer, usize)>,
    allocated: usize,
}

impl Account {
    /// It is the oldest of `queue`.
    fn free(&mut self, queue: &Queue) {
        (self.target, self.words, self.is_open, self.is_offered) = (None, 0, false, false);
        queue.pop();
    }
}

pub struct Outbox {
    /// Where the batches of the host's first rank are in the window's mapping.
    start: usize,
    accounts: RefCell<[Account; BATCHES]>,
    begun: Cell<u64>,
    _attention: pml::Attention,
}

impl Outbox {
    pub fn at(start: usize) -> Self {
        Self { start, accounts: RefCell::default(), begun: Cell::new(0), _attention: pml::Attention::new() }
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        let allocated: usize = self.accounts.borrow().iter().map(|account| account.allocated).sum();
        ALLOCATED.update(|total| total - allocated);
    }
}

/// An origin's batches for one target.
#[derive(Default)]
pub struct Queue {
    /// Their indices plus one, four bits each, the newest lowest.
    batches: Cell<u32>,
    /// The target's count of offers that it found taken back, as it was when we last took one back.
    absence: Cell<Option<u64>>,
}

impl Queue {
    /// Newest first.
    #[inline]
    fn iter(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let batches = self.batches.get();
        (0..(u32::BITS - batches.leading_zeros()).div_ceil(4))
            .map(move |place| (batches >> (4 * place) & 15) as usize - 1)
    }

    #[inline]
    fn oldest(&self) -> Option<usize> {
        self.iter().next_back()
    }

    fn push(&self, index: usize) {
        self.batches.update(|batches| batches << 4 | (index as u32 + 1));
    }

    fn pop(&self) {
        self.batches.update(|batches| batches & ((1 << (batches.ilog2() / 4 * 4)) - 1));
    }
}

impl Window {
    fn batch_offset(&self, outbox: &Outbox, owner: &Target, index: usize) -> usize {
        outbox.start + owner.control.expect("batches stay within a host") * OUTBOX_BYTES + index % BATCHES * BATCH_BYTES
    }

    fn batch(&self, outbox: &Outbox, owner: &Target, index: usize) -> &Batch {
        // SAFETY: the mapping has that batch, any bits are valid for one, and the mapping lives as long as the window.
        unsafe { &*self.shared.base().add(self.batch_offset(outbox, owner, index)).cast() }
    }

    /// Whether `target` has looked at an offer since it last let one lie.
    fn is_attentive(&self, target: &Target) -> bool {
        target
            .queue
            .absence
            .update(|seen| seen.filter(|&seen| seen == self.near_control(target).offers_seen.load(Relaxed)));
        target.queue.absence.get().is_none()
    }

    /// Whether so many `bytes` of an operation on unmapped memory are to go into batches.
    pub(super) fn is_batched(&self, target: &Target, bytes: usize, is_run: bool) -> bool {
        self.outbox.is_some()
            && matches!(target.path.get(), Path::Direct(Memory::Process { .. }))
            && (bytes <= LONGEST_SHARED || (pml::has_own_core() || !is_run) && self.is_attentive(target))
    }

    /// Whether a short operation can be added with no batch to wait for, and so with no error.
    #[inline]
    pub(super) fn can_batch_at_once(&self, target: &Target, bytes: usize) -> bool {
        let has_free = |outbox: &Outbox| outbox.accounts.borrow().iter().any(|account| account.target.is_none());
        bytes <= LONGEST_SHARED && self.is_batched(target, bytes, true) && self.outbox.as_ref().is_some_and(has_free)
    }

    /// Adds a piece to a batch. What it fetches will go to `landing`. False if there is no memory for it, or the target's
    /// path has changed meanwhile.
    pub(super) fn add_to_batch(
        &self, target: &Target, action: Action, extents: &[Extent], operand: &[u8], landing: Option<(&Buffer, usize)>,
    ) -> Result<bool> {
        let (Some(outbox), bytes) = (&self.outbox, total_length(extents)) else { return Ok(false) };
        let fetched = if landing.is_some() { bytes } else { 0 };
        let words = batch::words_for(extents.len(), operand.len(), fetched);
        let Some(index) = self.batch_with_room(outbox, target, words)? else { return Ok(false) };
        let account = &mut outbox.accounts.borrow_mut()[index];
        // SAFETY: an open batch is ours.
        let place =
            unsafe { self.batch(outbox, self.me(), index).push(account.words, action, extents, operand, fetched) };
        if let Some((buffer, offset)) = landing {
            account.landings.push((place, buffer.clone(), offset));
        }
        account.words += words;
        account.cost += EXTENT_COST * extents.len() as u64 + KIB_COST * bytes as u64 / 1024;
        Ok(true)
    }

    /// An open batch for `target`, with so many more `words` allocated.
    fn batch_with_room(&self, outbox: &Outbox, target: &Target, words: usize) -> Result<Option<usize>> {
        while matches!(target.path.get(), Path::Direct(_)) {
            let open = target.queue.iter().next().filter(|&index| outbox.accounts.borrow()[index].is_open);
            let free = || outbox.accounts.borrow().iter().position(|account| account.target.is_none());
            let Some(index) = open.or_else(free) else {
                let oldest = outbox.accounts.borrow().iter().map(|account| (account.number, account.target)).min();
                match self.retire(outbox, self.target(oldest.and_then(|oldest| oldest.1).expect("no batch is free"))) {
                    // A death is reported by the calls on the dead rank.
                    Err(error) if error.class() != Class::ProcFailed => return Err(error),
                    _ => continue,
                }
            };
            let Some(bytes) = batch::bytes_for(outbox.accounts.borrow()[index].words + words) else {
                assert!(open.is_some(), "a piece fits an empty batch");
                self.offer_batches(target);
                // The target may be doing the same to us.
                pml::progress();
                continue;
            };
            let account = &mut outbox.accounts.borrow_mut()[index];
            if bytes > account.allocated && !self.allocate(outbox, index, account, bytes.next_multiple_of(MIN_PAGE)) {
                return Ok(None);
            }
            if open.is_none() {
                outbox.begun.update(|begun| begun + 1);
                (account.target, account.number, account.cost) = (Some(target.rank), outbox.begun.get(), CALL_COST);
                account.is_open = true;
                target.queue.push(index);
            }
            return Ok(Some(index));
        }
        Ok(None)
    }

    #[cold]
    fn allocate(&self, outbox: &Outbox, index: usize, account: &mut Account, bytes: usize) -> bool {
        let (start, total) = (self.batch_offset(outbox, self.me(), index), ALLOCATED.get() + bytes - account.allocated);
        let is_granted =
            (bytes == MIN_PAGE || total <= MOST_ALLOCATED) && self.shared.reserve(start..start + bytes).is_ok();
        if is_granted {
            account.allocated = bytes;
            ALLOCATED.set(total);
        }
        is_granted
    }

    /// Closes the open batch for `target`, and offers it unless it would overtake one that we have kept.
    pub(super) fn offer_batches(&self, target: &Target) {
        let Some((outbox, index)) = self.outbox.as_ref().zip(target.queue.iter().next()) else {
            return;
        };
        let mut accounts = outbox.accounts.borrow_mut();
        let may_offer =
            target.queue.iter().skip(1).all(|older| accounts[older].is_offered) && self.is_attentive(target);
        let account = &mut accounts[index];
        if std::mem::take(&mut account.is_open)
            && may_offer
            && (pml::has_own_core() || account.cost >= LEAST_COST_IF_CROWDED)
        {
            account.is_offered = true;
            self.batch(outbox, self.me(), index).claim.set(account.number, Stage::Offered);
            target.send(Message::Batch { index: index as u8, number: account.number }, &[]);
        }
    }

    /// Carries out a batch that `origin` has offered, unless it has taken that back.
    pub(super) fn serve_batch(&self, origin: &Target, index: usize, number: u64) {
        let Some(outbox) = self.outbox.as_ref().filter(|_| origin.control.is_some()) else { return };
        let (batch, control) = (self.batch(outbox, origin, index), self.near_control(self.me()));
        if batch.claim.take(number, Stage::Claimed) {
            // SAFETY: we have claimed the batch, and its origin has checked the extents against our window.
            for Operation { action, extents, operand, fetched } in unsafe { batch.operations() } {
                let done = Memory::Mapped(self.own.base).act((control, self.pid), action, extents, operand, fetched);
                done.expect("a process can reach its own memory");
            }
            batch.claim.set(number, Stage::Done);
        } else {
            control.offers_seen.fetch_add(1, Relaxed);
        }
    }

    /// Takes back the offers that `target` has not claimed. It claims the oldest first, so we start with the newest.
    fn withdraw(&self, outbox: &Outbox, target: &Target) {
        let seen = self.near_control(target).offers_seen.load(Relaxed);
        for index in target.queue.iter() {
            let account = &mut outbox.accounts.borrow_mut()[index];
            if account.is_offered {
                if !self.batch(outbox, self.me(), index).claim.take(account.number, Stage::Kept) {
                    return;
                }
                account.is_offered = false;
                target.queue.absence.set(Some(seen));
            }
        }
    }

    /// Whether the oldest batch for `target` is done or ours. Past the `deadline`, it makes it ours if it can.
    #[inline(always)]
    fn is_settled(&self, outbox: &Outbox, target: &Target, deadline: Option<&mut Option<Instant>>) -> bool {
        let Some(index) = target.queue.oldest() else { return true };
        let stage = || self.batch(outbox, self.me(), index).claim.stage();
        let is_offered = outbox.accounts.borrow()[index].is_offered;
        if !is_offered || stage() == Stage::Done || matches!(target.path.get(), Path::Dead) {
            return true;
        }
        if let Some(deadline) = deadline.filter(|_| stage() == Stage::Offered) {
            let cost = || target.queue.iter().map(|index| outbox.accounts.borrow()[index].cost).sum::<u64>();
            let now = Instant::now();
            if now > *deadline.get_or_insert_with(|| now + Duration::from_nanos(2 * cost())) {
                self.withdraw(outbox, target);
            }
        }
        false
    }

    /// Sees the oldest batch for `target` carried out, and frees it.
    fn retire(&self, outbox: &Outbox, target: &Target) -> Result<()> {
        self.offer_batches(target);
        let (mut deadline, quick_looks) = (None, if pml::has_own_core() { QUICK_LOOKS } else { 0 });
        let is_quick = (1..quick_looks).any(|look| {
            let is_settled = self.is_settled(outbox, target, (look % LOOKS_PER_READING == 0).then_some(&mut deadline));
            _ = is_settled || pml::progress();
            is_settled
        });
        if !is_quick
            && let Err(error) = self.wait(Some(target), || self.is_settled(outbox, target, Some(&mut deadline)))
        {
            // The caller may now free its buffers.
            outbox.accounts.borrow_mut().iter_mut().for_each(|account| account.landings.clear());
            return Err(error);
        }
        let Some(index) = target.queue.oldest() else { return Ok(()) };
        let (batch, mut accounts) = (self.batch(outbox, self.me(), index), outbox.accounts.borrow_mut());
        let account = &mut accounts[index];
        let (is_done, failure) = match target.path.get() {
            _ if account.is_offered => (batch.claim.stage() == Stage::Done, None),
            Path::Direct(memory) => {
                // SAFETY: a batch that is not offered is ours.
                let mut operations = SmallVec::<[_; 1]>::from_iter(unsafe { batch.operations() });
                let failure =
                    self.near_control(target).atomically(self.pid, || batch::carry_out(memory, &mut operations)).err();
                (failure.is_none(), failure)
            }
            _ => (false, None),
        };
        if !is_done {
            drop(accounts);
            return self.give_up(outbox, target, failure);
        }
        for (place, buffer, offset) in account.landings.drain(..) {
            // SAFETY: the batch is ours again.
            buffer.unpack(offset, unsafe { batch.fetched(place) });
        }
        account.free(&target.queue);
        Ok(())
    }

    /// Frees all batches for a target that has died, or whose memory the kernel has refused us. In that case their
    /// operations go by messages.
    #[cold]
    fn give_up(&self, outbox: &Outbox, target: &Target, failure: Option<std::io::Error>) -> Result<()> {
        let is_refusal = |error: &std::io::Error| !matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ESRCH));
        let is_refused = failure.as_ref().is_some_and(is_refusal) || matches!(target.path.get(), Path::Messages);
        for index in target.queue.iter().rev() {
            let account = &mut outbox.accounts.borrow_mut()[index];
            let mut landings = account.landings.drain(..);
            // SAFETY: no batch after one that we have kept is offered.
            let operations = is_refused.then(|| unsafe { self.batch(outbox, self.me(), index).operations() });
            for operation in operations.into_iter().flatten() {
                let landing = if operation.fetched.is_empty() { None } else { Some(landings.next()) };
                let landing = landing.map(|it| it.map_or((Buffer::empty(), 0), |(_, buffer, offset)| (buffer, offset)));
                let landing = landing.as_ref().map(|(buffer, offset)| (buffer, *offset));
                target.send_operation(operation.action, operation.extents, operation.operand, landing);
            }
            target.dispatch();
            drop(landings);
            account.free(&target.queue);
        }
        failure.map_or(Ok(()), |error| self.leave_direct_path(target, error))
    }

    /// Returns once all batches for `target` have been carried out.
    #[inline]
    pub(super) fn complete_batches(&self, target: &Target) -> Result<()> {
        let Some(outbox) = &self.outbox else { return Ok(()) };
        let (begun, oldest) = (outbox.begun.get(), || target.queue.oldest());
        while oldest().is_some_and(|index| outbox.accounts.borrow()[index].number <= begun) {
            self.retire(outbox, target)?;
        }
        Ok(())
    }

    /// The targets that have batches.
    pub(super) fn batched_targets(&self) -> impl Iterator<Item = &Target> {
        let targets =
            self.outbox.as_ref().map(|outbox| outbox.accounts.borrow().each_ref().map(|account| account.target));
        targets.into_iter().flatten().flatten().map(|rank| self.target(rank))
    }
}
