//! Generalised requests: operations of the user's that the wait and test calls complete.

use super::{Special, table};
use crate::abi::prelude::*;
use crate::abi::status::{self, Place};
use std::cell::Cell;
use tutti::os::call;
use tutti::pml::{self, Request, Status};

pub struct Generalized {
    query: MPI_Grequest_query_function,
    free: MPI_Grequest_free_function,
    cancel: MPI_Grequest_cancel_function,
    state: *mut c_void,
    is_complete: Cell<bool>,
    /// The user has freed the request. Its handle stays valid for `MPI_Grequest_complete`.
    is_abandoned: Cell<bool>,
}

fn run<F>(callback: Option<F>, name: &str, call: impl FnOnce(F) -> c_int) -> Result<()> {
    match callback.map_or(MPI_SUCCESS, |callback| call::user(|| call(callback))) {
        MPI_SUCCESS => Ok(()),
        code => Err(Error::from_callback(code, name)),
    }
}

impl Generalized {
    pub fn is_complete(&self) -> bool {
        self.is_complete.get()
    }

    /// Writes the status of a complete request, and if it `ends`, frees it.
    #[cold]
    pub fn report(&self, handle: &Cell<MPI_Request>, status: Place, ends: bool) -> Result<()> {
        let result = self.query(status);
        if !ends {
            return result;
        }
        table::remove(handle.replace(MPI_REQUEST_NULL))?;
        result.and(self.free())
    }

    fn query(&self, place: Place) -> Result<()> {
        // SAFETY: a status is plain integers, and this one outlives its place.
        let (mut answer, result) = unsafe {
            let mut answer: MPI_Status = std::mem::zeroed();
            status::wanted(&mut answer)?.write_empty();
            let result = run(self.query, "query function", |query| query(self.state, &mut answer));
            (answer, result)
        };
        place.edit(|status| {
            answer.MPI_ERROR = status.MPI_ERROR;
            *status = answer;
        });
        result
    }

    fn free(&self) -> Result<()> {
        // SAFETY: the user gave this function for this state.
        run(self.free, "free function", |free| unsafe { free(self.state) })
    }

    pub fn cancel(&self) -> Result<()> {
        let is_complete = self.is_complete().into();
        // SAFETY: the user gave this function for this state.
        run(self.cancel, "cancel function", |cancel| unsafe { cancel(self.state, is_complete) })
    }

    pub fn abandon(&self, handle: MPI_Request) -> Result<()> {
        ensure!(!self.is_abandoned.replace(true), Request, "the request has been freed already");
        self.end_if_unwanted(handle)
    }

    fn end_if_unwanted(&self, handle: MPI_Request) -> Result<()> {
        if self.is_complete() && self.is_abandoned.get() {
            table::remove(handle).and_then(|_| self.free())
        } else {
            Ok(())
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Grequest_start(
    query_fn: MPI_Grequest_query_function, free_fn: MPI_Grequest_free_function,
    cancel_fn: MPI_Grequest_cancel_function, extra_state: *mut c_void, request: *mut MPI_Request,
) -> c_int {
    let create = || {
        ensure!(pml::is_started(), Other, "MPI has not been initialised");
        let (is_complete, is_abandoned) = Default::default();
        let generalized = Generalized {
            query: query_fn,
            free: free_fn,
            cancel: cancel_fn,
            state: extra_state,
            is_complete,
            is_abandoned,
        };
        super::create_special(Request::done(Ok(Status::EMPTY)), None, Some(Special::Generalized(Rc::new(generalized))))
    };
    // SAFETY: the caller provides a place for the handle.
    unsafe { answer("MPI_Grequest_start", request, create) }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Grequest_complete(request: MPI_Request) -> c_int {
    entry_blaming("MPI_Grequest_complete", |blamed| {
        let Some(Special::Generalized(generalized)) = super::special(request, blamed)? else {
            bail!(Request, "the request does not come from MPI_Grequest_start");
        };
        ensure!(!generalized.is_complete.replace(true), Request, "the request is complete already");
        pml::wake(pml::me());
        generalized.end_if_unwanted(request)
    })
}
