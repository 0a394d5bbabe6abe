//! Point-to-point communication, and the checks of the arguments that its calls share.

mod exchange;
mod partitioned;
pub mod probe;
mod receive;
mod send;

use super::communicator::CommObject;
use super::datatype;
use super::prelude::*;
use receive::Incoming;
use send::Outgoing;
use tutti::datatype::Buffer;
use tutti::pml::{Rank, Tag};

/// The arguments of one send or receive, as the caller gave them.
#[derive(Clone, Copy)]
struct Half<Count = i64> {
    buf: *mut c_void,
    count: Count,
    datatype: MPI_Datatype,
    rank: c_int,
    tag: c_int,
}

impl Half {
    #[inline(always)]
    fn new(buf: *const c_void, count: impl Int, datatype: MPI_Datatype, rank: c_int, tag: c_int) -> Half {
        Half { buf: buf.cast_mut(), count: count.wide(), datatype, rank, tag }
    }
}

impl Half<c_int> {
    /// For the commonest calls. With a type of its own, a body has one caller, and is inlined through `catch_unwind`.
    /// The buffer must be known to be on the host.
    #[inline(always)]
    fn narrow(buf: *const c_void, count: c_int, datatype: MPI_Datatype, rank: c_int, tag: c_int) -> Self {
        Half { buf: buf.cast_mut(), count, datatype, rank, tag }
    }
}

impl<Count: Int> Half<Count> {
    #[inline(always)]
    unsafe fn buffer(self, comm: &CommObject) -> Result<Buffer> {
        // SAFETY: passed on from the caller.
        let buffer =
            unsafe { datatype::message_buffer(comm.channel().lane(), self.buf, self.count.wide(), self.datatype)? };
        let is_narrow = size_of::<Count>() == size_of::<c_int>();
        Ok(if is_narrow { buffer } else { buffer.located() })
    }

    /// # Safety
    /// The buffer can be read for as long as the send is active.
    #[inline(always)]
    unsafe fn outgoing(self, comm: &CommObject) -> Result<Outgoing> {
        let to = if self.rank == MPI_PROC_NULL { None } else { Some(comm.peer_rank(self.rank)?) };
        let tag = send_tag(self.tag)?;
        // SAFETY: the caller's promise.
        Ok(Outgoing { buffer: unsafe { self.buffer(comm)? }, to, tag })
    }

    /// # Safety
    /// The buffer can be written for as long as the receive is active.
    #[inline(always)]
    unsafe fn incoming(self, comm: &CommObject) -> Result<Incoming> {
        let (from, tag) = (Source::new(comm, self.rank)?, receive_tag(self.tag)?);
        // SAFETY: the caller's promise.
        Ok(Incoming { buffer: unsafe { self.buffer(comm)? }, from, tag })
    }
}

#[derive(Clone, Copy)]
enum Source {
    /// One rank, or any.
    Peers(Option<Rank>),
    Nobody,
}

impl Source {
    #[inline(always)]
    fn new(comm: &CommObject, source: c_int) -> Result<Source> {
        Ok(match source {
            MPI_ANY_SOURCE => Source::Peers(None),
            MPI_PROC_NULL => Source::Nobody,
            rank => Source::Peers(Some(comm.peer_rank(rank)?)),
        })
    }
}

#[inline(always)]
fn send_tag(tag: c_int) -> Result<Tag> {
    convert::non_negative(tag, Class::Tag, "tag").map(|_| Tag::user(tag))
}

#[inline(always)]
fn receive_tag(tag: c_int) -> Result<Tag> {
    if tag == MPI_ANY_TAG { Ok(Tag::ANY) } else { send_tag(tag) }
}
