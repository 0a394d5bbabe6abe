//! Buffers that break the standard's rules, in ways that MPICH or Open MPI forgive.

use crate::abi::prelude::*;
use tutti::coll::Blocks;
use tutti::comm::Comm;
use tutti::datatype::{Buffer, Datatype, Recipe};
use tutti::inspect::forgive_under;
use tutti::runtime::vendor::{self, Vendor};

/// Whether a send buffer is the receive buffer, which stands for `MPI_IN_PLACE` where it is forgiven.
#[inline(always)]
pub fn is_in_place(send: &Buffer, recv: &Buffer) -> Result<bool> {
    is_in_place_under(&[Vendor::OpenMpi], send, recv)
}

#[inline(always)]
pub fn is_in_place_under(vendors: &[Vendor], send: &Buffer, recv: &Buffer) -> Result<bool> {
    if send.base() == recv.base() { forgive_aliasing(vendors, send, recv) } else { Ok(false) }
}

/// With `MPI_BOTTOM`, the types may still keep the buffers apart.
#[cold]
fn forgive_aliasing(vendors: &[Vendor], send: &Buffer, recv: &Buffer) -> Result<bool> {
    if send.bytes() == 0 || recv.bytes() == 0 || send.layout().displacement_of(0) != recv.layout().displacement_of(0) {
        return Ok(false);
    }
    let breach = || error!(Buffer, "the send and receive buffers are both at {:p}: use MPI_IN_PLACE", send.base());
    forgive_under(vendors, breach).map(|()| true)
}

/// What a rank receives in a scatter of `all`. `None` in place.
#[inline(always)]
pub fn own_target(own: Option<Buffer>, all: &Blocks, comm: &Comm) -> Result<Option<Buffer>> {
    match own {
        Some(own) if !comm.is_inter() && is_in_place(&all.block(comm.rank().index()), &own)? => Ok(None),
        other => Ok(other),
    }
}

/// What a rank sends in a gather or allgather into `all`, and where the blocks go.
#[inline(always)]
pub fn gathered(own: Option<Buffer>, all: Blocks, comm: &Comm) -> Result<(Option<Buffer>, Blocks)> {
    let Some(own) = own.as_ref().filter(|_| !comm.is_inter()) else { return Ok((own, all)) };
    let all = without_spare_room(all, own.bytes(), &[Vendor::Mpich, Vendor::OpenMpi], comm)?;
    let overlaps = is_in_place(own, &all.block(comm.rank().index()))? || own.base() == all.block(0).base();
    // A copy is right whatever the two types are, and whichever block is written first.
    Ok((Some(if overlaps && own.bytes() > 0 { own.packed_copy()? } else { own.clone() }), all))
}

/// The two sides of an alltoall.
#[inline(always)]
pub fn exchanged(send: Option<Blocks>, recv: Blocks, comm: &Comm) -> Result<(Option<Blocks>, Blocks)> {
    let Some(blocks) = send.as_ref().filter(|_| !comm.is_inter()) else { return Ok((send, recv)) };
    let own = blocks.block(comm.rank().index());
    let recv = without_spare_room(recv, own.bytes(), &[Vendor::Mpich], comm)?;
    match is_in_place(&own, &recv.block(comm.rank().index()))? {
        true => Ok((Some(copy_of(blocks)?), recv)),
        false => Ok((send, recv)),
    }
}

#[cold]
fn copy_of(blocks: &Blocks) -> Result<Blocks> {
    Ok(match blocks {
        Blocks::Even { all, each } => Blocks::Even { all: all.packed_copy()?, each: each * all.datatype().size() },
        Blocks::Varied(blocks) => Blocks::Varied(blocks.iter().map(Buffer::packed_copy).collect::<Result<_>>()?),
    })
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
    Ok(Some(Blocks::Even { all: all.view(0, ranks, block), each: 1 }))
}
