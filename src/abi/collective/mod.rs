//! Collective communication. The six forms of each call (blocking, nonblocking and persistent, with `int` or large
//! counts) only wrap their arguments for one shared body.
//!
//! # Safety
//! Every unsafe function here needs its arguments to be what the standard asks of the C call.

pub mod allgather;
pub mod alltoall;
mod arguments;
pub mod broadcast;
mod express;
pub mod gather;
pub mod habits;
mod neighbourhood;
pub mod reduce_scatter;
pub mod reduction;

use super::communicator::CommObject;
use super::prelude::*;
use super::{info, request};
use tutti::coll::{Collective, Express, Team};
use tutti::comm::Comm;
use tutti::inspect::{self, Outlined};
use tutti::pml::Request;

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
        let Self(name, comm, form) = self;
        // SAFETY: passed on from the caller.
        on(name, comm, |comm| unsafe { form.make(comm, describe) })
    }

    /// [`CollectiveCall::make`], unless the call blocks and `express` makes it.
    #[inline(always)]
    unsafe fn make_unless<C: Collective + Outlined>(
        self, express: impl FnOnce(Express<'_>) -> Option<Result<()>>, describe: impl FnOnce(&Comm) -> Result<C>,
    ) -> c_int {
        let Self(name, comm, form) = self;
        on(
            name,
            comm,
            #[inline(always)]
            |comm| {
                if matches!(form, Form::Blocking)
                    && inspect::is_off()
                    && let Some(team) = Express::open(comm.team())
                    && let Some(result) = express(team)
                {
                    return result;
                }
                // SAFETY: passed on from the caller.
                unsafe { form.make(comm, describe) }
            },
        )
    }

    /// [`CollectiveCall::make`] for a nonblocking call, unless `express` starts it.
    #[inline(always)]
    unsafe fn start_unless<C: Collective + Outlined>(
        self, express: impl FnOnce(&Rc<Team>) -> Option<Request>, describe: impl FnOnce(&Comm) -> Result<C>,
    ) -> c_int {
        let Self(name, comm, form) = self;
        on(name, comm, |comm| {
            // SAFETY: passed on from the caller.
            unsafe {
                if let Form::Nonblocking(place) = form
                    && inspect::is_off()
                    && let Ok(place) = out(place, "request")
                    && let Some(started) = express(comm.team())
                {
                    return request::create(started, comm.clone()).map(|handle| place.set(handle));
                }
                form.make(comm, describe)
            }
        })
    }
}

impl Form {
    #[inline(never)]
    unsafe fn make<C: Collective + Outlined>(
        self, comm: &CommObject, describe: impl FnOnce(&Comm) -> Result<C>,
    ) -> Result<()> {
        let collective = describe(comm)?;
        inspect::collective(comm.channel(), &collective, matches!(self, Form::Blocking));
        let (place, info) = match self {
            Form::Blocking => return collective.run(comm.team()),
            Form::Nonblocking(place) => (place, None),
            Form::Persistent(info, place) => (place, Some(info::hints(info)?)),
        };
        // SAFETY: the caller provides a place for the request.
        let place = unsafe { out(place, "request")? };
        let made = if info.is_some() { collective.persistent(comm.team()) } else { collective.start(comm.team()) };
        place.set(request::create(made, comm.clone())?);
        Ok(())
    }
}
