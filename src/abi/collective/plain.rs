//! The commonest arguments, converted with no error to carry: contiguous items of one named type, valid in every way, on
//! an intracommunicator. Any doubt gives `None`, and leaves them to the conversions that say what is wrong.

use super::arguments::{Many, Numbers, One};
use crate::abi::datatype::Plain;
use crate::abi::op;
use crate::abi::prelude::*;
use tutti::coll::{self, Blocks, Operands, Placed, Root};
use tutti::comm::Comm;
use tutti::op::Reduction;
use tutti::pml::Rank;

impl One {
    #[inline(always)]
    unsafe fn plain(self) -> Option<Plain> {
        // SAFETY: passed on from the caller.
        unsafe { Plain::new(self.0, self.1, self.2) }
    }

    /// A send buffer that is as long as `recv` and elsewhere, or `MPI_IN_PLACE`.
    #[inline(always)]
    unsafe fn beside(self, recv: Plain) -> Option<Option<Plain>> {
        if convert::is_in_place(self.0) {
            return Some(None);
        }
        // SAFETY: passed on from the caller.
        unsafe { self.plain() }.filter(|send| send.bytes == recv.bytes && send.first != recv.first).map(Some)
    }
}

#[inline(always)]
fn at(numbers: &[c_int], rank: usize) -> c_int {
    numbers.get(rank).copied().unwrap_or(0)
}

/// The blocks of all ranks.
#[derive(Clone, Copy)]
enum Layout<'a> {
    Even(Plain),
    /// One element, and the blocks' counts and displacements.
    Varied(Plain, &'a [c_int], &'a [c_int]),
}

impl Layout<'_> {
    #[inline(always)]
    unsafe fn of(all: Many, ranks: usize) -> Option<Self> {
        // SAFETY: passed on from the caller.
        unsafe {
            match all {
                Many::Even(each) => each.plain().filter(|each| each.bytes >> 32 == 0).map(Self::Even),
                Many::Varied(base, Numbers::Ints(counts), Numbers::Ints(starts), datatype) => {
                    let (counts, starts) = (counts.as_ref()?, starts.as_ref()?);
                    let [counts, starts] = [counts, starts].map(|first| std::slice::from_raw_parts(first, ranks));
                    let one = Plain::new(base, 1, datatype).filter(|one| one.elements == 1)?;
                    counts.iter().all(|&count| count >= 0).then_some(Self::Varied(one, counts, starts))
                }
                _ => None,
            }
        }
    }

    #[inline(always)]
    fn block(self, rank: usize) -> Plain {
        let (unit, count, start) = match self {
            Self::Even(each) => (each, 1, rank as isize),
            Self::Varied(one, counts, starts) => (one, at(counts, rank) as usize, at(starts, rank) as isize),
        };
        let first = unit.first.wrapping_offset(start.wrapping_mul(unit.bytes as isize));
        Plain { first, bytes: count * unit.bytes, elements: count * unit.elements, ..unit }
    }

    #[inline(always)]
    fn blocks(self, ranks: usize) -> Blocks {
        match self {
            Self::Even(each) => {
                let all = Plain { bytes: ranks * each.bytes, elements: ranks * each.elements, ..each };
                Blocks::Even { all: all.buffer(), each: each.elements }
            }
            Self::Varied(one, counts, starts) => {
                let places = coll::list(ranks, |rank| (at(starts, rank) as isize, at(counts, rank) as usize));
                // SAFETY: the caller of `of` provides each block.
                Blocks::Placed(unsafe { Placed::new(Plain { bytes: 0, elements: 0, ..one }.buffer(), places) })
            }
        }
    }
}

#[inline(always)]
fn root_in(comm: &Comm, root: c_int) -> Option<Root> {
    ((root as usize) < comm.size()).then_some(Root::At(Rank(root as u32)))
}

#[inline(always)]
pub unsafe fn bcast(comm: &Comm, data: One, root: c_int) -> Option<coll::Bcast> {
    // SAFETY: passed on from the caller.
    Some(coll::Bcast { root: root_in(comm, root)?, data: unsafe { data.plain()? }.buffer() })
}

/// A rank's own buffer, and the blocks of all ranks.
#[inline(always)]
unsafe fn own_and_all(comm: &Comm, own: One, all: Many) -> Option<(Option<Plain>, Layout<'_>)> {
    // SAFETY: passed on from the caller.
    unsafe {
        let all = Layout::of(all, comm.size())?;
        Some((own.beside(all.block(comm.rank().index()))?, all))
    }
}

#[inline(always)]
pub unsafe fn allgather(comm: &Comm, send: One, recv: Many) -> Option<coll::Allgather> {
    // SAFETY: passed on from the caller.
    let (send, recv) = unsafe { own_and_all(comm, send, recv)? };
    Some(coll::Allgather { recv: recv.blocks(comm.size()), send: send.map(Plain::buffer) })
}

/// [`own_and_all`], where only the root has all blocks.
#[inline(always)]
unsafe fn rooted(comm: &Comm, own: One, all: Many, root: c_int) -> Option<(Option<Plain>, Option<Layout<'_>>, Root)> {
    let root = root_in(comm, root)?;
    // SAFETY: passed on from the caller.
    unsafe {
        match root == Root::At(comm.rank()) {
            true => own_and_all(comm, own, all).map(|(own, all)| (own, Some(all), root)),
            false => Some((Some(own.plain()?), None, root)),
        }
    }
}

#[inline(always)]
pub unsafe fn gather(comm: &Comm, send: One, recv: Many, root: c_int) -> Option<coll::Gather> {
    // SAFETY: passed on from the caller.
    let ((own, all, root), even) = (unsafe { rooted(comm, send, recv, root)? }, recv.is_even());
    Some(coll::Gather { recv: all.map(|all| all.blocks(comm.size())), send: own.map(Plain::buffer), root, even })
}

#[inline(always)]
pub unsafe fn scatter(comm: &Comm, send: Many, recv: One, root: c_int) -> Option<coll::Scatter> {
    // SAFETY: passed on from the caller.
    let ((own, all, root), even) = (unsafe { rooted(comm, recv, send, root)? }, send.is_even());
    Some(coll::Scatter { send: all.map(|all| all.blocks(comm.size())), recv: own.map(Plain::buffer), root, even })
}

#[inline(always)]
pub unsafe fn alltoall(comm: &Comm, send: Many, recv: Many) -> Option<coll::Alltoall> {
    let (me, ranks) = (comm.rank().index(), comm.size());
    // SAFETY: passed on from the caller.
    let (send, recv) = unsafe { (Layout::of(send, ranks)?, Layout::of(recv, ranks)?) };
    let (given, room) = (send.block(me), recv.block(me));
    if given.bytes != room.bytes || given.first == room.first {
        return None;
    }
    Some(coll::Alltoall { send: Some(send.blocks(ranks)), recv: recv.blocks(ranks) })
}

/// The operation, if the count is that of the buffer's elements.
#[inline(always)]
fn reduction(op: MPI_Op, items: One, plain: Plain) -> Option<Reduction> {
    if plain.elements as i64 == items.1 { op::plain(op, plain.element) } else { None }
}

#[inline(always)]
pub unsafe fn operands(send: One, recv: One, op: MPI_Op) -> Option<Operands> {
    // SAFETY: passed on from the caller.
    let (output, input) = unsafe { recv.plain().and_then(|output| Some((output, send.beside(output)?)))? };
    Some(Operands { op: reduction(op, recv, output)?, send: input.map(Plain::buffer), recv: output.buffer() })
}

#[inline(always)]
pub unsafe fn reduce(comm: &Comm, send: One, recv: One, op: MPI_Op, root: c_int) -> Option<coll::Reduce> {
    let root = root_in(comm, root)?;
    // SAFETY: passed on from the caller.
    let (input, output) = unsafe {
        match root == Root::At(comm.rank()) {
            true => recv.plain().and_then(|output| Some((send.beside(output)?.unwrap_or(output), Some(output))))?,
            false => (send.plain()?, None),
        }
    };
    Some(coll::Reduce { op: reduction(op, send, input)?, send: input.buffer(), recv: output.map(Plain::buffer), root })
}

#[inline(always)]
pub unsafe fn reduce_scatter_block(comm: &Comm, send: One, recv: One, op: MPI_Op) -> Option<coll::ReduceScatter> {
    let ranks = comm.size();
    // SAFETY: passed on from the caller.
    let (output, input) = unsafe { (recv.plain()?, One(send.0, send.1.checked_mul(ranks as i64)?, send.2).plain()?) };
    if input.first == output.first {
        return None;
    }
    let op = reduction(op, recv, output)?;
    let starts = coll::list(ranks + 1, |rank| rank * output.elements);
    Some(coll::ReduceScatter { op, starts, send: input.buffer(), recv: output.buffer() })
}
