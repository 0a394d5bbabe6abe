//! The collectives that only move data. `n` is the bytes of one rank's block, and `p` the number of ranks.

use super::call::{Call, Pieces};
use super::region::Geometry;
use super::tree::Tree;
use crate::datatype::Buffer;
use crate::error::Result;

const LINE: usize = 64;

impl Geometry {
    /// For a piece that a rank writes and then, in turn, reads from others: both should stay in the nearest caches.
    #[inline(always)]
    pub fn exchanged_piece(&self) -> usize {
        if self.crowded { self.slot_bytes } else { self.slot_bytes.min(32 << 10) }
    }

    /// For pieces that flow one way: the reader should be at work for most of the time that the writer is.
    #[inline(always)]
    pub fn flowing_piece(&self, bytes: usize) -> usize {
        if self.crowded { self.slot_bytes } else { (bytes / 8).next_power_of_two().clamp(2 << 10, self.slot_bytes) }
    }

    /// How much of each block goes in one step of an alltoall, if the slots are large enough to be of use.
    #[inline(always)]
    pub fn alltoall_piece(&self, block: usize) -> Option<usize> {
        if block * (self.ranks - 1) <= self.exchanged_piece() {
            return Some(block);
        }
        let each = self.exchanged_piece().max(self.slot_bytes.min(self.ranks << 12)) / (self.ranks - 1) / LINE * LINE;
        (each >= block.min(1 << 10)).then_some(each)
    }
}

/// One step for few ranks, else a fan-in and a fan-out of log p steps each.
#[inline(always)]
pub fn barrier(call: &mut Call<'_>) -> Result<()> {
    let signal = |call: &mut Call<'_>, step| call.room(step, 0, None).map(|room| call.publish(room));
    let Some(tree) = Tree::of(call) else {
        signal(call, 0)?;
        call.others().try_for_each(|rank| call.read(rank, 0, 0).map(drop))?;
        call.note_all_arrived();
        call.finish(0);
        return Ok(());
    };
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
pub fn bcast(call: &mut Call<'_>, data: &Buffer, root: usize) -> Result<()> {
    let (bytes, agreed) = if call.me() == root { (data.bytes(), Ok(())) } else { call.follow(root)? };
    let pieces = Pieces { bytes, each: call.region.geometry.flowing_piece(bytes) };
    for step in 0..pieces.count() {
        let range = pieces.range(step);
        if call.me() == root {
            call.post(step, data, range, if root == 0 { 1 } else { 0 })?;
        } else {
            let piece = call.read(root, step, range.len())?;
            // SAFETY: the piece is at least as long as this part of its range.
            unsafe { call.store(piece, data, range.start.min(data.bytes())..range.end.min(data.bytes())) };
        }
        call.finish(step);
    }
    agreed
}

/// Runs `post` for each piece and `collect` one piece behind it, so that a rank seldom waits for a post.
#[inline(always)]
pub fn exchange(
    call: &mut Call<'_>, pieces: Pieces, mut post: impl FnMut(&mut Call<'_>, u64) -> Result<()>,
    mut collect: impl FnMut(&mut Call<'_>, u64) -> Result<()>,
) -> Result<()> {
    let steps = pieces.count();
    for step in 0..=steps {
        if step < steps {
            post(call, step)?;
        }
        if step > 0 {
            collect(call, step - 1)?;
            call.finish(step - 1);
        }
    }
    call.note_all_arrived();
    Ok(())
}

/// Each rank posts its block and reads all others: alpha + p * n * beta. `send` is `None` in place.
#[inline(always)]
pub fn allgather(call: &mut Call<'_>, send: Option<&Buffer>, recv: &Buffer, block: usize) -> Result<()> {
    let (pieces, own) = (Pieces { bytes: block, each: call.region.geometry.exchanged_piece() }, call.me() * block);
    let post = |call: &mut Call<'_>, step| {
        let (range, reader) = (pieces.range(step), call.others().next().unwrap_or_default());
        let Some(send) = send else { return call.post(step, recv, own + range.start..own + range.end, reader) };
        call.post(step, send, range.clone(), reader)?;
        copy_own(recv, own + range.start, send, range);
        Ok(())
    };
    exchange(call, pieces, post, |call, step| {
        let range = pieces.range(step);
        call.others().try_for_each(|rank| {
            let (piece, start) = (call.read(rank, step, range.len())?, rank * block);
            // SAFETY: the piece is as long as the range.
            unsafe { call.store(piece, recv, start + range.start..start + range.end) };
            Ok(())
        })
    })
}

/// Each rank posts a piece of every other's block, and reads its own from all: alpha + 2 * p * n * beta.
#[inline(always)]
pub fn alltoall(call: &mut Call<'_>, send: Option<&Buffer>, recv: &Buffer, pieces: Pieces) -> Result<()> {
    let (me, others, block) = (call.me(), call.ranks() - 1, pieces.bytes);
    // A rank's post holds nothing for itself.
    let place = |reader: usize, writer: usize| reader - usize::from(reader > writer);
    let of_block = |rank: usize, step| rank * block + pieces.range(step).start..rank * block + pieces.range(step).end;
    let post = |call: &mut Call<'_>, step| {
        let bytes = pieces.range(step).len();
        let room = call.room(step, others * bytes, call.others().next())?;
        for rank in call.others() {
            // SAFETY: the room has `bytes` for each other rank.
            unsafe { room.fill(place(rank, me) * bytes, send.unwrap_or(recv), of_block(rank, step)) };
        }
        call.publish(room);
        send.inspect(|send| copy_own(recv, of_block(me, step).start, send, of_block(me, step)));
        Ok(())
    };
    exchange(call, pieces, post, |call, step| {
        let bytes = pieces.range(step).len();
        call.others().try_for_each(|rank| {
            let piece = call.read(rank, step, others * bytes)?.skip(place(me, rank) * bytes);
            // SAFETY: the post has `bytes` for each rank but its writer.
            unsafe { call.store(piece, recv, of_block(rank, step)) };
            Ok(())
        })
    })
}

#[inline(always)]
fn copy_own(to: &Buffer, offset: usize, from: &Buffer, range: std::ops::Range<usize>) {
    match from.contiguous().filter(|_| !range.is_empty() && range.end <= from.bytes()) {
        // SAFETY: the range is inside the buffer.
        Some(start) => crate::pml::unpack_long(
            unsafe { std::slice::from_raw_parts(start.add(range.start), range.len()) },
            to,
            offset,
        ),
        None => to.copy_range(offset, from, range.start, range.len()),
    }
}
