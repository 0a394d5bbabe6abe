//! Writing statuses, and the calls that read and set their fields.

use super::prelude::*;
use std::ptr::NonNull;
use tutti::pml::{Outcome, Status};

/// Where a status goes: nowhere for `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct Place(Option<NonNull<MPI_Status>>);

/// # Safety
/// `status` is null, `MPI_STATUS_IGNORE`, or valid for as long as the result is used.
#[inline(always)]
pub unsafe fn wanted(status: *mut MPI_Status) -> Result<Place> {
    convert::wanted_status(status).map(Place)
}

impl Place {
    /// [`wanted`] without the error.
    ///
    /// # Safety
    /// As for [`wanted`].
    #[inline(always)]
    pub unsafe fn if_valid(status: *mut MPI_Status) -> Option<Place> {
        if status == MPI_STATUS_IGNORE {
            Some(Place(None))
        } else {
            NonNull::new(status).map(|status| Place(Some(status)))
        }
    }

    /// # Safety
    /// This is the start of an array with more than `index` statuses.
    #[inline(always)]
    pub unsafe fn at(self, index: usize) -> Place {
        // SAFETY: the caller's promise.
        Place(self.0.map(|first| unsafe { first.add(index) }))
    }

    #[inline(always)]
    pub fn edit(self, edit: impl FnOnce(&mut MPI_Status)) {
        if let Some(mut status) = self.0 {
            // SAFETY: `wanted` was promised a valid pointer.
            edit(unsafe { status.as_mut() });
        }
    }

    /// Leaves `MPI_ERROR` alone, as all calls must that return one status.
    #[inline(always)]
    pub fn write(self, status: Status) {
        self.edit(|place| {
            place.MPI_SOURCE = match status.source {
                Status::ANY => MPI_ANY_SOURCE,
                Status::PROC_NULL => MPI_PROC_NULL,
                rank => rank,
            };
            place.MPI_TAG = if status.tag == Status::ANY { MPI_ANY_TAG } else { status.tag };
            place.set_outcome(status.bytes, status.cancelled);
        });
    }

    /// Writes the status of a finished operation, and returns its error.
    #[inline(always)]
    pub fn conclude(self, outcome: &Outcome) -> Result<()> {
        self.report(&outcome.status);
        outcome.result()
    }

    /// Writes the status of a finished operation.
    #[inline(always)]
    pub fn report(self, status: &Status) {
        tutti::inspect::concluded(status);
        self.write(*status);
    }

    /// The status of a null or inactive request.
    #[inline]
    pub fn write_empty(self) {
        self.write(Status::EMPTY);
        self.edit(|status| status.MPI_ERROR = MPI_SUCCESS);
    }
}

unsafe fn given(status: *const MPI_Status) -> Result<NonNull<MPI_Status>> {
    convert::wanted_status(status.cast_mut())?.ok_or_else(|| error!(Arg, "status is MPI_STATUS_IGNORE"))
}

unsafe fn get(
    name: &'static str, status: *const MPI_Status, place: *mut c_int, read: fn(&MPI_Status) -> c_int,
) -> c_int {
    // SAFETY: the caller provides a status and a place for the result.
    unsafe { answer(name, place, || Ok(read(given(status)?.as_ref()))) }
}

unsafe fn set(name: &'static str, status: *mut MPI_Status, edit: impl FnOnce(&mut MPI_Status)) -> c_int {
    // SAFETY: the caller provides a status.
    entry(name, || unsafe { given(status) }.map(|status| Place(Some(status)).edit(edit)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_get_source(status: *const MPI_Status, source: *mut c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { get("MPI_Status_get_source", status, source, |status| status.MPI_SOURCE) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_set_source(status: *mut MPI_Status, source: c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { set("MPI_Status_set_source", status, |status| status.MPI_SOURCE = source) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_get_tag(status: *const MPI_Status, tag: *mut c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { get("MPI_Status_get_tag", status, tag, |status| status.MPI_TAG) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_set_tag(status: *mut MPI_Status, tag: c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { set("MPI_Status_set_tag", status, |status| status.MPI_TAG = tag) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_get_error(status: *const MPI_Status, err: *mut c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { get("MPI_Status_get_error", status, err, |status| status.MPI_ERROR) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_set_error(status: *mut MPI_Status, err: c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { set("MPI_Status_set_error", status, |status| status.MPI_ERROR = err) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Test_cancelled(status: *const MPI_Status, flag: *mut c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { get("MPI_Test_cancelled", status, flag, |status| status.is_cancelled().into()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_set_cancelled(status: *mut MPI_Status, flag: c_int) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { set("MPI_Status_set_cancelled", status, |status| status.set_outcome(status.bytes(), flag != 0)) }
}
