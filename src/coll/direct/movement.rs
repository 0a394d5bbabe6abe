//! The collectives that only move data. `n` is the bytes of one rank's block, and `p` the number of ranks.

use super::call::{Pieces, Readers, SlotCall};
use super::control::MIN_DEPTH;
use super::region::Geometry;
use super::tree::Tree;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::os::copy::{self, LINE};
use crate::pml;
use std::ops::Range;
use std::slice;

impl Geometry {
    /// For a piece that a rank writes and then, in turn, reads from others: both should stay in the nearest caches.
    #[inline(always)]
    pub fn exchanged_piece(&self) -> usize {
        if self.crowded { self.slot_bytes } else { self.slot_bytes.min(crate::os::processor::tuning().exchanged_piece) }
    }

    /// For pieces that flow one way: the reader should be at work for most of the time that the writer is.
    #[inline(always)]
    pub fn flowing_piece(&self, bytes: usize) -> usize {
        if self.crowded {
            self.slot_bytes
        } else {
            copy::best_piece(bytes).next_power_of_two().max(pml::LONG_PIECE).min(self.slot_bytes)
        }
    }

    /// How much of each block goes in one step of an alltoall, if the slots are large enough to be of use.
    #[inline(always)]
    pub fn alltoall_piece(&self, block: usize) -> Option<usize> {
        if block * (self.ranks - 1) <= self.exchanged_piece() {
            return Some(block.max(1));
        }
        let each = self.exchanged_piece().max(self.slot_bytes.min(self.ranks << 12)) / (self.ranks - 1) / LINE * LINE;
        (each >= block.min(1 << 10)).then_some(each)
    }
}

/// One step for few ranks, else a fan-in and a fan-out of log p steps each.
#[inline(always)]
pub fn barrier(call: &mut SlotCall<'_>) -> Result<()> {
    match Tree::of(call) {
        Some(tree) => barrier_by_tree(call, tree),
        None => flat_barrier(call),
    }
}

#[inline(always)]
pub fn flat_barrier(call: &mut SlotCall<'_>) -> Result<()> {
    meet(call).map(|()| call.finish(0))
}

/// Succeeds on all ranks if they give the same kind and length, and takes as many steps as a void call does.
pub fn agree(call: &mut SlotCall<'_>) -> Result<()> {
    meet(call).map(|()| call.finish(call.least_last_step()))
}

#[inline(always)]
fn meet(call: &mut SlotCall<'_>) -> Result<()> {
    signal(call, 0)?;
    for rank in call.others() {
        call.read(rank, 0, 0)?;
    }
    call.note_all_arrived();
    Ok(())
}

#[inline(always)]
fn signal(call: &mut SlotCall<'_>, step: u64) -> Result<()> {
    let room = call.room(step, 0, None)?;
    call.publish(room);
    Ok(())
}

#[inline(never)]
fn barrier_by_tree(call: &mut SlotCall<'_>, tree: Tree) -> Result<()> {
    tree.children().try_for_each(|child| call.read(child, 0, 0).map(drop))?;
    if let Some(parent) = tree.parent() {
        signal(call, 0)?;
        call.read(parent, 1, 0)?;
    }
    call.note_all_arrived();
    signal(call, 1)?;
    call.finish(1);
    Ok(())
}

/// The root writes each piece once, and all read it at the same time: alpha + n * beta.
#[inline(always)]
pub fn bcast(call: &mut SlotCall<'_>, data: &Buffer, root: usize) -> Result<()> {
    let (bytes, agreed) = if call.me() == root { (data.bytes(), Ok(())) } else { call.follow(root)? };
    let pieces = Pieces { bytes, each: call.region.geometry.flowing_piece(bytes) };
    for step in 0..pieces.count() {
        let range = pieces.range(step);
        if call.me() == root {
            call.post(step, data, range, Readers::All)?;
        } else {
            let piece = call.read(root, step, range.len())?;
            // SAFETY: the piece is at least as long as this part of its range.
            unsafe { call.store(piece, data, range.start.min(data.bytes())..range.end.min(data.bytes())) };
        }
        call.finish(step);
    }
    call.is_complete = true;
    agreed
}

/// A collective in which every rank posts each piece, and then reads the others'.
pub trait Exchange {
    fn post(&self, call: &mut SlotCall<'_>, step: u64, range: Range<usize>) -> Result<()>;
    fn collect(&self, call: &mut SlotCall<'_>, step: u64, range: Range<usize>) -> Result<()>;

    /// Collects one piece behind the posts, so that a rank seldom waits for one.
    #[inline(always)]
    fn run(&self, call: &mut SlotCall<'_>, pieces: Pieces) -> Result<()> {
        let last = pieces.count() - 1;
        self.post(call, 0, pieces.range(0))?;
        for step in 0..last {
            self.post(call, step + 1, pieces.range(step + 1))?;
            self.collect(call, step, pieces.range(step))?;
            call.finish(step);
        }
        self.collect(call, last, pieces.range(last))?;
        call.note_all_arrived();
        call.finish(last);
        Ok(())
    }
}

/// The buffers of an allgather or alltoall. `send` is `None` in place.
#[derive(Clone, Copy)]
pub struct Blocks<'a> {
    pub send: Option<&'a Buffer>,
    pub recv: &'a Buffer,
    pub bytes: usize,
}

/// Where the bytes `range` of a rank's block lie, among blocks of `bytes`.
#[inline(always)]
fn in_block(rank: usize, bytes: usize, range: &Range<usize>) -> Range<usize> {
    rank * bytes + range.start..rank * bytes + range.end
}

impl Blocks<'_> {
    #[inline(always)]
    fn of(&self, rank: usize, range: &Range<usize>) -> Range<usize> {
        in_block(rank, self.bytes, range)
    }

    /// Copies this rank's own data, the bytes `range` of `send`.
    #[inline(always)]
    fn keep(&self, range: Range<usize>, offset: usize) {
        let Some(send) = self.send else { return };
        match send.contiguous().filter(|_| !range.is_empty() && range.end <= send.bytes()) {
            // SAFETY: the range is inside the buffer.
            Some(start) => pml::unpack_long(
                unsafe { slice::from_raw_parts(start.add(range.start), range.len()) },
                self.recv,
                offset,
            ),
            None => self.recv.copy_range(offset, send, range.start, range.len()),
        }
    }
}

/// Each rank posts its block and reads all others: alpha + p * n * beta.
pub struct Allgather<'a>(pub Blocks<'a>);

impl Exchange for Allgather<'_> {
    #[inline(always)]
    fn post(&self, call: &mut SlotCall<'_>, step: u64, range: Range<usize>) -> Result<()> {
        let own = self.0.of(call.me(), &range);
        let (from, part) = self.0.send.map_or((self.0.recv, own.clone()), |send| (send, range.clone()));
        call.post(step, from, part, Readers::All)?;
        self.0.keep(range, own.start);
        Ok(())
    }

    #[inline(always)]
    fn collect(&self, call: &mut SlotCall<'_>, step: u64, range: Range<usize>) -> Result<()> {
        for rank in call.others() {
            let piece = call.read(rank, step, range.len())?;
            // SAFETY: the piece is as long as the range.
            unsafe { call.store(piece, self.0.recv, self.0.of(rank, &range)) };
        }
        Ok(())
    }
}

/// Each rank posts a piece of every other's block, and reads its own from all: alpha + 2 * p * n * beta.
pub struct Alltoall<'a>(pub Blocks<'a>);

/// A rank's post holds nothing for itself.
#[inline(always)]
pub fn place_of(reader: usize, writer: usize) -> usize {
    reader - usize::from(reader > writer)
}

/// Posts the bytes `range` of each other rank's block of `from`.
#[inline(always)]
fn post_to_each(call: &mut SlotCall<'_>, step: u64, from: &Buffer, bytes: usize, range: &Range<usize>) -> Result<()> {
    let room = call.room(step, (call.ranks() - 1) * range.len(), Some(Readers::All))?;
    for rank in call.others() {
        let offset = place_of(rank, call.me()) * range.len();
        call.fill(&room, offset, from, in_block(rank, bytes, range), Readers::One(rank));
    }
    call.publish(room);
    Ok(())
}

/// Stores our part of such a post of `rank` as the bytes `range` of `to`.
#[inline(always)]
fn take_own_part(call: &mut SlotCall<'_>, step: u64, rank: usize, to: &Buffer, range: Range<usize>) -> Result<()> {
    let post = call.read(rank, step, (call.ranks() - 1) * range.len())?;
    // SAFETY: the post has a piece of this length for each rank but its writer.
    unsafe { call.store(post.skip(place_of(call.me(), rank) * range.len()), to, range) };
    Ok(())
}

impl Exchange for Alltoall<'_> {
    #[inline(always)]
    fn post(&self, call: &mut SlotCall<'_>, step: u64, range: Range<usize>) -> Result<()> {
        post_to_each(call, step, self.0.send.unwrap_or(self.0.recv), self.0.bytes, &range)?;
        let own = self.0.of(call.me(), &range);
        self.0.keep(own.clone(), own.start);
        Ok(())
    }

    #[inline(always)]
    fn collect(&self, call: &mut SlotCall<'_>, step: u64, range: Range<usize>) -> Result<()> {
        call.others().try_for_each(|rank| take_own_part(call, step, rank, self.0.recv, self.0.of(rank, &range)))
    }
}

/// A rank's part in a gather or scatter.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// `own` is `None` in place.
    Root {
        all: &'a Buffer,
        own: Option<&'a Buffer>,
    },
    Member {
        own: &'a Buffer,
        root: usize,
    },
}

/// Posts all pieces for `root`. With more than one, it waits until the root has begun.
#[inline(always)]
pub fn post_to_root(call: &mut SlotCall<'_>, own: &Buffer, pieces: Pieces, root: usize) -> Result<()> {
    // As late as the slots allow, so that the answer is there already.
    let confirmed_in = pieces.count().min(MIN_DEPTH as u64) - 1;
    for step in 0..pieces.count() {
        call.post(step, own, pieces.range(step), Readers::One(root))?;
        if step == confirmed_in && step > 0 {
            call.confirm(root)?;
        }
        if step >= confirmed_in {
            call.finish(step);
        }
    }
    Ok(())
}

/// The root's side of an allgather: alpha + p * n * beta.
pub fn gather(call: &mut SlotCall<'_>, role: Role<'_>, bytes: usize) -> Result<()> {
    let pieces = Pieces { bytes, each: call.region.geometry.flowing_piece(bytes) };
    let blocks = match role {
        Role::Member { own, root } => return post_to_root(call, own, pieces, root),
        Role::Root { all, own } => Blocks { send: own, recv: all, bytes },
    };
    for step in 0..pieces.count() {
        let range = pieces.range(step);
        blocks.keep(range.clone(), blocks.of(call.me(), &range).start);
        Allgather(blocks).collect(call, step, range)?;
        call.finish(step);
    }
    Ok(())
}

/// The root's side of an alltoall: alpha + p * n * beta.
pub fn scatter(call: &mut SlotCall<'_>, role: Role<'_>, pieces: Pieces) -> Result<()> {
    for step in 0..pieces.count() {
        match role {
            Role::Member { own, root } => take_own_part(call, step, root, own, pieces.range(step))?,
            Role::Root { all, .. } => post_to_each(call, step, all, pieces.bytes, &pieces.range(step))?,
        }
        call.finish(step);
    }
    if let Role::Root { all, own: Some(own) } = role {
        own.copy_range(0, all, call.me() * pieces.bytes, pieces.bytes);
    }
    Ok(())
}
