//! The commonest sends and receives, recognised before anything is built for them: a single thread, a named type
//! without gaps, one real peer, and arguments that are all valid. Any doubt leaves the call to the general path,
//! which alone reports errors.

use super::Half;
use crate::abi::boundary::contained;
use crate::abi::communicator::CommObject;
use crate::abi::datatype;
use crate::abi::prelude::*;
use crate::abi::request::{self, Entry};
use crate::abi::status::Place;
use tutti::datatype::Buffer;
use tutti::os::lock;
use tutti::pml::express::{self, Plain};
use tutti::pml::{Rank, Status, Tag};

/// Runs `work` if the call qualifies.
#[inline(always)]
unsafe fn attempt(half: Half, comm: MPI_Comm, work: impl FnOnce(&CommObject, Rank, Tag, Plain) -> Option<()>) -> bool {
    let Some(_held) = lock::acquire_alone() else { return false };
    let qualified = contained(
        #[inline(always)]
        || {
            // SAFETY: the caller's promise.
            let done = unsafe { qualify(half, comm) }.and_then(
                #[inline(always)]
                |(comm, data)| work(comm, Rank(half.rank as u32), Tag::user(half.tag), data),
            );
            Ok(done.inspect(|()| tutti::pml::keep_moving()))
        },
    );
    matches!(qualified, Ok(Some(())))
}

/// The result is valid until the table of communicators changes.
#[inline(always)]
unsafe fn qualify<'a>(half: Half, comm: MPI_Comm) -> Option<(&'a CommObject, Plain)> {
    // SAFETY: no other thread is in the library, this path frees no communicator, and the caller provides the buffer.
    let (comm, data) =
        unsafe { (MPI_Comm::table().peek(comm)?, datatype::plain(half.buf, half.count, half.datatype)?) };
    (half.tag >= 0 && (half.rank as usize) < comm.channel().peers().len()).then_some((comm, data))
}

/// # Safety
/// The arguments are those of `MPI_Send`.
#[inline(always)]
pub unsafe fn send(half: Half, comm: MPI_Comm) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        attempt(
            half,
            comm,
            #[inline(always)]
            |comm, to, tag, data| express::send(comm.channel(), to, tag, data).then_some(()),
        )
    }
}

/// # Safety
/// The arguments are those of `MPI_Isend`.
#[inline(always)]
pub unsafe fn isend(half: Half, comm: MPI_Comm, request: *mut MPI_Request) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        !request.is_null()
            && attempt(
                half,
                comm,
                #[inline(always)]
                |comm, to, tag, data| {
                    // The handle comes first, as a message cannot be taken back.
                    let handle = request::REQUESTS
                        .insert_with(
                            #[inline(always)]
                            |_| Entry::done(Status::EMPTY),
                        )
                        .ok()?;
                    if !express::send(comm.channel(), to, tag, data) {
                        return request::REQUESTS.remove(handle).ok().and(None);
                    }
                    request.write(handle);
                    Some(())
                },
            )
    }
}

/// # Safety
/// The arguments are those of `MPI_Recv`.
#[inline(always)]
pub unsafe fn receive(half: Half, comm: MPI_Comm, status: *mut MPI_Status) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        attempt(
            half,
            comm,
            #[inline(always)]
            |comm, from, tag, data| {
                let place = Place::if_valid(status)?;
                place.write(express::receive(comm.channel(), from, tag, data)?);
                Some(())
            },
        )
    }
}

/// # Safety
/// The arguments are those of `MPI_Irecv`.
#[inline(always)]
pub unsafe fn irecv(half: Half, comm: MPI_Comm, request: *mut MPI_Request) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        !request.is_null()
            && attempt(
                half,
                comm,
                #[inline(always)]
                |comm, from, tag, data| {
                    let named = datatype::gapless(half.datatype)?;
                    let buffer = move || Buffer::from_raw(half.buf.cast(), half.count as usize, named.into());
                    express::can_post().then_some(())?;
                    let handle = request::REQUESTS.insert_with(
                        #[inline(always)]
                        |_| match express::receive_arrived(comm.channel(), from, tag, data) {
                            Some(status) => Entry::done(status),
                            None => Entry::new(express::post(comm.channel(), from, tag, buffer).into(), comm.clone()),
                        },
                    );
                    request.write(handle.ok()?);
                    Some(())
                },
            )
    }
}
