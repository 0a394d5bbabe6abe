//! Collective communication. The six forms of each call (blocking, nonblocking and persistent, with `int` or large
//! counts) only wrap their arguments for one shared body.
//!
//! # Safety
//! Every unsafe function here needs its arguments to be what the standard asks of the C call.

pub mod allgather;
pub mod alltoall;
mod arguments;
pub mod broadcast;
pub mod gather;
pub mod habits;
mod neighbourhood;
mod plain;
pub mod reduce_scatter;
pub mod reduction;

use super::boundary::{contained, on_uncontained};
use super::communicator::CommObject;
use super::prelude::*;
use super::{info, request};
use tutti::coll::Collective;
use tutti::comm::Comm;
use tutti::inspect::{self, Outlined};
use tutti::os::cuda;

#[derive(Clone, Copy)]
enum Form {
    Blocking,
    Nonblocking(*mut MPI_Request),
    Persistent(MPI_Info, *mut MPI_Request),
}

/// The name of a call, its communicator and its form.
#[derive(Clone, Copy)]
struct CollectiveCall(&'static str, MPI_Comm, Form);

impl CollectiveCall {
    /// Makes the collective that `describe` converts from the arguments.
    #[inline(always)]
    unsafe fn make<C: Collective + Outlined>(self, describe: impl FnOnce(&Comm) -> Result<C>) -> c_int {
        // SAFETY: passed on from the caller.
        unsafe { self.make_from(|_| None, describe) }
    }

    /// [`CollectiveCall::make`], unless the arguments are [`plain`]. Finding that out cannot panic.
    #[inline(always)]
    unsafe fn make_from<C: Collective + Outlined>(
        self, plain: impl FnOnce(&Comm) -> Option<C>, describe: impl FnOnce(&Comm) -> Result<C>,
    ) -> c_int {
        let Self(name, comm, form) = self;
        on_uncontained(
            name,
            comm,
            #[inline(always)]
            move |comm| {
                // SAFETY: passed on from the caller.
                unsafe {
                    match if inspect::is_off() && !comm.is_inter() && !cuda::may_be_loaded() {
                        plain(comm)
                    } else {
                        None
                    } {
                        Some(collective) => form.make(comm, collective),
                        None => contained(move || form.describe(comm, describe)),
                    }
                }
            },
        )
    }
}

/// Apart from its many callers, so that the one that stops panics is inlined.
#[inline(never)]
fn run(comm: &Comm, collective: &impl Collective) -> Result<()> {
    contained(|| collective.run(comm.team()))
}

impl Form {
    #[inline(never)]
    unsafe fn describe<C: Collective + Outlined>(
        self, comm: &CommObject, describe: impl FnOnce(&Comm) -> Result<C>,
    ) -> Result<()> {
        let collective = describe(comm)?;
        inspect::collective(comm.channel(), &collective, matches!(self, Form::Blocking));
        if matches!(self, Form::Blocking) && cuda::is_loaded() {
            return collective.run_anywhere(comm.team());
        }
        // SAFETY: passed on from the caller.
        unsafe { self.make(comm, collective) }
    }

    #[inline(always)]
    unsafe fn make(self, comm: &CommObject, collective: impl Collective) -> Result<()> {
        let (place, info) = match self {
            Form::Blocking => return run(comm, &collective),
            Form::Nonblocking(place) => (place, None),
            Form::Persistent(info, place) => (place, Some(info)),
        };
        // SAFETY: passed on from the caller.
        unsafe { Self::request(comm, collective, info, place) }
    }

    #[inline(never)]
    unsafe fn request(
        comm: &CommObject, collective: impl Collective, info: Option<MPI_Info>, place: *mut MPI_Request,
    ) -> Result<()> {
        contained(|| {
            let info = info.map(info::hints).transpose()?;
            // SAFETY: the caller provides a place for the request.
            let place = unsafe { out(place, "request")? };
            let made = if info.is_some() { collective.persistent(comm.team()) } else { collective.start(comm.team()) };
            place.set(request::create(made?, comm.clone())?);
            Ok(())
        })
    }
}
