//! The commonest collectives, recognised before anything is built for them: short data of a named type without
//! gaps, and arguments that are all valid. Any doubt gives `None`, and leaves the call to the general path.

use super::arguments::{Many, One};
use crate::abi::prelude::*;
use crate::abi::{datatype, op};
use tutti::coll::{Express, ShortAllreduce, Team};
use tutti::datatype::RawBytes;
use tutti::pml::Request;

impl One {
    #[inline(always)]
    unsafe fn plain(self) -> Option<RawBytes> {
        // SAFETY: passed on from the caller.
        unsafe { datatype::plain(self.0, self.1, self.2) }
    }
}

#[inline(always)]
pub unsafe fn bcast(team: Express<'_>, data: One, root: c_int) -> Option<Result<()>> {
    let root = Some(root as usize).filter(|&root| root < team.ranks())?;
    // SAFETY: passed on from the caller.
    team.bcast(unsafe { data.plain()? }, root)
}

#[inline(always)]
pub unsafe fn allgather(team: Express<'_>, send: One, recv: Many) -> Option<Result<()>> {
    // SAFETY: passed on from the caller.
    unsafe {
        let (own, all) = own_and_all(send, recv, team.rank())?;
        team.allgather(own, all)
    }
}

#[inline(always)]
pub unsafe fn gather(team: Express<'_>, send: One, recv: Many, root: c_int) -> Option<Result<()>> {
    // SAFETY: passed on from the caller.
    unsafe {
        let (own, all) = rooted(&team, send, recv, root)?;
        team.gather(own, all, root as usize)
    }
}

#[inline(always)]
pub unsafe fn scatter(team: Express<'_>, send: Many, recv: One, root: c_int) -> Option<Result<()>> {
    // SAFETY: passed on from the caller.
    unsafe {
        let (own, all) = rooted(&team, recv, send, root)?;
        team.scatter(all, own, root as usize)
    }
}

/// [`own_and_all`], where only the root has all blocks.
#[inline(always)]
unsafe fn rooted(team: &Express<'_>, own: One, all: Many, root: c_int) -> Option<(RawBytes, *mut u8)> {
    // SAFETY: passed on from the caller.
    unsafe {
        match root as usize {
            root if root >= team.ranks() || !all.is_even() => None,
            root if root == team.rank() => own_and_all(own, all, root),
            _ => Some((own.plain()?, std::ptr::null_mut())),
        }
    }
}

/// The memory of this rank's block, and the start of all ranks' blocks.
#[inline(always)]
unsafe fn own_and_all(own: One, all: Many, rank: usize) -> Option<(RawBytes, *mut u8)> {
    let Many::Even(all) = all else { return None };
    // SAFETY: passed on from the caller.
    unsafe {
        let first = all.plain()?;
        let among_all = RawBytes::new(first.start().wrapping_add(rank * first.bytes()), first.bytes());
        Some((source(own, among_all)?, first.start()))
    }
}

#[inline(always)]
pub unsafe fn alltoall(team: Express<'_>, send: Many, recv: Many) -> Option<Result<()>> {
    let (Many::Even(send), Many::Even(recv)) = (send, recv) else { return None };
    // SAFETY: passed on from the caller.
    unsafe {
        let first = recv.plain()?;
        team.alltoall(source(send, first)?.start(), first.start(), first.bytes())
    }
}

/// An allreduce if there is no `root`.
#[inline(always)]
pub unsafe fn reduce(team: Express<'_>, send: One, recv: One, op: MPI_Op, root: Option<c_int>) -> Option<Result<()>> {
    let (root, kernel) = (root.map(|root| root as usize), op::kernel(op, datatype::gapless(recv.2)?)?);
    // SAFETY: passed on from the caller.
    unsafe {
        let (input, output) = match root {
            Some(root) if root >= team.ranks() => return None,
            Some(root) if root != team.rank() => (send.plain()?, std::ptr::null_mut()),
            _ => {
                let output = recv.plain()?;
                (source(send, output)?, output.start())
            }
        };
        team.reduce(input, output, recv.1 as usize, kernel, root)
    }
}

/// Starts a nonblocking allreduce.
#[inline(always)]
pub unsafe fn start_allreduce(team: &Rc<Team>, send: One, recv: One, op: MPI_Op) -> Option<Request> {
    let kernel = op::kernel(op, datatype::gapless(recv.2)?)?;
    // SAFETY: passed on from the caller.
    unsafe {
        let output = recv.plain()?;
        Some(ShortAllreduce::new(team, source(send, output)?.start(), output, recv.1 as usize, kernel)?.start(team))
    }
}

/// The memory of `send`, if it is as long as `target` and elsewhere. For `MPI_IN_PLACE`, `target`.
#[inline(always)]
unsafe fn source(send: One, target: RawBytes) -> Option<RawBytes> {
    if convert::is_in_place(send.0) {
        return Some(target);
    }
    // SAFETY: passed on from the caller.
    unsafe { send.plain() }.filter(|send| send.bytes() == target.bytes() && send.start() != target.start())
}
