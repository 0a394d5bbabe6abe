//! Buffers that break the standard's rules, in ways that MPICH or Open MPI forgive.

use crate::abi::prelude::*;
use tutti::coll::Blocks;
use tutti::comm::Comm;
use tutti::datatype::{Buffer, Datatype, Recipe};
use tutti::inspect::forgive_under;
use tutti::runtime::vendor::{self, Vendor};

/// Whether a send buffer is the receive buffer. Open MPI forgives that, and so do we if the call in place `is_same`.
/// A copy would not do, as a persistent call reads its buffer anew at every start.
#[inline(always)]
pub fn is_in_place(send: &Buffer, recv: &Buffer, is_same: impl FnOnce() -> bool) -> Result<bool> {
    if send.base() == recv.base() { forgive_aliasing(send, recv, is_same()) } else { Ok(false) }
}

/// With `MPI_BOTTOM`, the types may still keep the buffers apart.
#[cold]
fn forgive_aliasing(send: &Buffer, recv: &Buffer, is_same: bool) -> Result<bool> {
    if send.bytes() == 0 || recv.bytes() == 0 || send.layout().displacement_of(0) != recv.layout().displacement_of(0) {
        return Ok(false);
    }
    let breach = || error!(Buffer, "the send and receive buffers are both at {:p}: use MPI_IN_PLACE", send.base());
    forgive_under(if is_same { &[Vendor::OpenMpi] } else { &[] }, breach).map(|()| true)
}

/// A rank's own buffer beside the blocks `all`. `None` in place.
#[inline(always)]
pub fn own_buffer(own: Option<Buffer>, all: &Blocks, comm: &Comm) -> Result<Option<Buffer>> {
    let Some(buffer) = own.as_ref().filter(|_| !comm.is_inter()) else { return Ok(own) };
    let block = all.block(comm.rank().index());
    Ok(if is_in_place(buffer, &block, || buffer.layout() == block.layout())? { None } else { own })
}

/// What a rank sends in a gather or allgather into `all`, and where the blocks go.
#[inline(always)]
pub fn gathered(own: Option<Buffer>, all: Blocks, comm: &Comm) -> Result<(Option<Buffer>, Blocks)> {
    let Some(sent) = own.as_ref().filter(|_| !comm.is_inter()).map(Buffer::bytes) else { return Ok((own, all)) };
    let all = without_spare_room(all, sent, &[Vendor::Mpich, Vendor::OpenMpi], comm)?;
    Ok((own_buffer(own, &all, comm)?, all))
}

/// The two sides of an alltoall.
#[inline(always)]
pub fn exchanged(send: Option<Blocks>, recv: Blocks, comm: &Comm) -> Result<(Option<Blocks>, Blocks)> {
    let Some(blocks) = send.as_ref().filter(|_| !comm.is_inter()) else { return Ok((send, recv)) };
    let own = blocks.block(comm.rank().index());
    let recv = without_spare_room(recv, own.bytes(), &[Vendor::Mpich], comm)?;
    let is_alike = |from: Buffer, to: Buffer| from.base() == to.base() && from.layout() == to.layout();
    let is_same = || (0..comm.size()).all(|rank| is_alike(blocks.block(rank), recv.block(rank)));
    Ok((if is_in_place(&own, &recv.block(comm.rank().index()), is_same)? { None } else { send }, recv))
}

/// Even blocks that are longer than the `sent` bytes, cut down to those and left in their places.
#[inline(always)]
fn without_spare_room(blocks: Blocks, sent: usize, vendors: &[Vendor], comm: &Comm) -> Result<Blocks> {
    match &blocks {
        Blocks::Even { all, each } if sent < each * all.datatype().size() && vendor::is_among(vendors) => {
            Ok(narrowed(all, *each, sent, comm.size())?.unwrap_or(blocks))
        }
        _ => Ok(blocks),
    }
}

#[cold]
fn narrowed(all: &Buffer, each: usize, sent: usize, ranks: usize) -> Result<Option<Blocks>> {
    let (old, room) = (all.datatype().clone(), each * all.datatype().size());
    if !sent.is_multiple_of(old.size()) {
        return Ok(None);
    }
    tutti::inspect::forgive(|| format!("{sent} bytes are sent to each block, but {room} are to be received"))?;
    let extent = old.extent().wrapping_mul(each as isize);
    let filled = Datatype::construct(Recipe::Contiguous { count: sent / old.size(), old }, true)?;
    let block = Datatype::construct(Recipe::Resized { lb: 0, extent, old: filled }, true)?;
    // SAFETY: each new block is the start of an old one.
    Ok(Some(Blocks::Even { all: unsafe { all.view(0, ranks, block) }, each: 1 }))
}
