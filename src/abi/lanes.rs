//! The way into the library for calls that need only one lane: sends, receives, probes and their completion.
//!
//! While several threads call, such a call holds its lane alone. It may then read the tables of handles, and use the
//! communicators and requests of that lane. For anything else, errors included, it first takes the engine lock.

use super::boundary::contained;
use super::communicator::CommObject;
use super::errhandler;
use super::prelude::*;
use crate::flavour::shortcut;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use tutti::os::call;
use tutti::os::lock::{self, LaneKey, Scope};

/// The lane that a communicator's handle had when it was last looked up. It is checked under that lane's lock.
static HINTS: [AtomicU8; 1024] = [const { AtomicU8::new(0) }; _];

fn hint(handle: MPI_Comm) -> &'static AtomicU8 {
    &HINTS[handle
        .issued()
        .map_or(HINTS.len() - 1 - usize::from(shortcut(handle.bits())), |int| int as usize % HINTS.len())]
}

/// [`entry_blaming`] that may hold just the lane which `choose` names. The body must contain its panics.
#[inline(always)]
pub fn entry_on_lane(
    name: &'static str, choose: impl FnOnce() -> usize, body: impl FnOnce(&Scope, &mut Blamed) -> Result<()>,
) -> c_int {
    let scope = lock::acquire_lane(choose);
    let (key, mut blamed) = (scope.lane(), None);
    let entered = call::enter_on(&scope, name);
    let result = body(&scope, &mut blamed);
    let code = match (result, blamed) {
        (Ok(()), None) => MPI_SUCCESS,
        (result, blamed) => report(key, name, result, blamed),
    };
    if let Some(entered) = entered {
        call::leave(entered);
    }
    code
}

#[cold]
fn report(key: LaneKey, name: &'static str, result: Result<()>, blamed: Blamed) -> c_int {
    call::widen(key);
    result.map_or_else(|error| errhandler::report(name, error, blamed), |()| MPI_SUCCESS)
}

/// [`on`] that may hold just the communicator's lane.
#[inline(always)]
pub fn on_lane(name: &'static str, handle: MPI_Comm, body: impl FnOnce(&CommObject) -> Result<()>) -> c_int {
    entry_on_lane(
        name,
        || hint(handle).load(Relaxed).into(),
        #[inline(always)]
        |scope, blamed| {
            let key = scope.lane();
            // SAFETY: a lane is held, and only a communicator of a lane that is held gets a further reference.
            let held = unsafe { MPI_Comm::table().peek(handle) }
                .filter(|comm| !scope.began_alone() || comm.channel().lane() == key);
            let comm = match held.cloned().map_or_else(|| look_up(key, handle), Ok) {
                Ok(comm) => comm,
                Err(error) => {
                    *blamed = errhandler::for_bad_handle::<MPI_Comm>();
                    return Err(error);
                }
            };
            let result = contained(
                #[inline(always)]
                || body(&comm),
            );
            match result {
                Ok(()) => release(key, comm),
                Err(_) => *blamed = Some(comm),
            }
            result
        },
    )
}

#[cold]
fn look_up(key: LaneKey, handle: MPI_Comm) -> Result<CommObject> {
    call::widen(key);
    let comm = contained(|| handle.object())?;
    hint(handle).store(comm.channel().lane().index() as u8, Relaxed);
    Ok(comm)
}

/// Drops a reference to an object of a lane that is held. The last one takes the engine lock.
#[inline(always)]
pub fn release<T: ?Sized>(key: LaneKey, object: Rc<T>) {
    if Rc::strong_count(&object) == 1 {
        tutti::os::hint::cold_path();
        call::widen(key);
    }
}

/// [`answer_on`] that may hold just the communicator's lane.
///
/// # Safety
/// `place` is null or valid.
#[inline(always)]
pub unsafe fn answer_on_lane<T: Copy>(
    name: &'static str, handle: MPI_Comm, place: *mut T, body: impl FnOnce(&CommObject) -> Result<T>,
) -> c_int {
    on_lane(
        name,
        handle,
        #[inline(always)]
        |comm| {
            // SAFETY: the caller's promise.
            let place = unsafe { out(place, super::boundary::RESULT)? };
            body(comm).map(|value| place.set(value))
        },
    )
}
