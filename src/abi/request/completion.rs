//! Completing one, any, all or some of an array of requests, in each of three manners.

use super::{Entry, REQUESTS, Special};
use crate::abi::error_code;
use crate::abi::prelude::*;
use crate::abi::status::{self, Place};
use tutti::pml;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Wait,
    Test,
    /// Like `Test`, but leaves the requests as they are.
    Peek,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// Null, or persistent and not started.
    Inactive,
    Pending,
    Finished,
    /// Finished or stalled because of a death or revocation. Other requests may then never finish.
    Struck,
}

impl Standing {
    fn is_reportable(self) -> bool {
        matches!(self, Standing::Finished | Standing::Struck)
    }
}

impl Entry {
    #[inline(always)]
    fn standing(&mut self) -> Standing {
        if let Some(Special::Generalized(generalized)) = &self.special {
            return if generalized.is_complete() { Standing::Finished } else { Standing::Pending };
        }
        match self.request.outcome().map(|outcome| outcome.error.as_ref().map(Error::class)) {
            Some(Some(Class::ProcFailed | Class::Revoked)) => Standing::Struck,
            Some(_) => Standing::Finished,
            None if !self.request.is_active() => Standing::Inactive,
            None if self.request.stall().is_some() => Standing::Struck,
            None => Standing::Pending,
        }
    }
}

#[inline(always)]
fn standing(handle: MPI_Request) -> Result<Standing> {
    if handle == MPI_REQUEST_NULL { Ok(Standing::Inactive) } else { REQUESTS.with(handle, Entry::standing) }
}

impl Manner {
    /// Looks until there is an answer, or for as long as this manner allows.
    #[inline(always)]
    fn look<T>(self, mut look: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
        let look = || look().transpose();
        if self == Manner::Wait { pml::wait_until(look).map(Some) } else { pml::test(look).transpose() }
    }

    /// Writes the status of a request that is not pending, retires it, and returns its error.
    #[inline(always)]
    fn report(self, handle: &mut MPI_Request, status: Place, blamed: &mut Blamed) -> Result<()> {
        if *handle == MPI_REQUEST_NULL {
            status.write_empty();
            return Ok(());
        }
        let (result, is_spent, generalized) = REQUESTS.with(*handle, |entry| {
            match &entry.special {
                Some(Special::Generalized(generalized)) => return (Ok(()), true, Some(generalized.clone())),
                Some(Special::Checked(loan)) if entry.request.outcome().is_some() => loan.end(),
                _ => {}
            }
            let (result, is_spent) = self.report_ordinary(&mut entry.request, status);
            (result.inspect_err(|_| blamed.clone_from(&entry.owner)), is_spent, None)
        })?;
        let result = generalized.as_ref().map_or(result, |generalized| generalized.query(status));
        if !is_spent || self == Manner::Peek {
            return result;
        }
        REQUESTS.remove(std::mem::replace(handle, MPI_REQUEST_NULL))?;
        result.and(generalized.map_or(Ok(()), |generalized| generalized.free()))
    }

    /// Also says whether the request is of no further use.
    #[inline(always)]
    fn report_ordinary(self, request: &mut pml::Request, status: Place) -> (Result<()>, bool) {
        let Some(outcome) = request.outcome() else {
            status.write_empty();
            return (request.stall().map_or(Ok(()), Err), false);
        };
        let result = status.conclude(outcome.clone());
        if self != Manner::Peek && request.is_persistent() {
            request.retire();
        }
        (result, !request.is_persistent())
    }
}

/// Waits for an ordinary request, and ends it if it succeeds, in one step. False leaves it to the general path.
#[inline(always)]
fn wait_for_success(handle: &mut MPI_Request, status: Place) -> bool {
    take_success(handle, status).unwrap_or_else(|| pml::wait_until(|| take_success(handle, status)))
}

/// See [`pml::Request::take_success`]. On success the handle is spent.
#[inline(always)]
fn take_success(handle: &mut MPI_Request, status: Place) -> Option<bool> {
    // The owner may end with its last request, and do anything as it does.
    let mut _owner = None;
    let succeeded = REQUESTS.discard_if(
        *handle,
        #[inline(always)]
        |entry| {
            let succeeded = entry.special.is_none()
                && entry.request.take_success(
                    #[inline(always)]
                    |success| status.report(success),
                )?;
            if succeeded {
                _owner = entry.owner.take();
            }
            Some(succeeded)
        },
    )?;
    if succeeded {
        *handle = MPI_REQUEST_NULL;
    }
    Some(succeeded)
}

unsafe fn handles<'a>(count: c_int, array: *mut MPI_Request) -> Result<&'a mut [MPI_Request]> {
    // SAFETY: the caller's promise. `Manner::Peek` never writes to the array.
    unsafe { convert::array_mut(array, convert::count(count)?, "array_of_requests") }
}

/// An empty array of statuses may have any address.
unsafe fn statuses(handles: &[MPI_Request], array: *mut MPI_Status) -> Result<Place> {
    // SAFETY: the caller's promise.
    unsafe { status::wanted(if handles.is_empty() { MPI_STATUS_IGNORE } else { array }) }
}

#[inline(always)]
unsafe fn optional_flag(flag: Option<*mut c_int>) -> Result<impl FnOnce(bool)> {
    // SAFETY: the caller's promise.
    let flag = flag.map(|flag| unsafe { out(flag, "flag") }).transpose()?;
    Ok(move |value: bool| flag.into_iter().for_each(|flag| flag.set(value.into())))
}

#[inline(always)]
pub unsafe fn one(
    name: &'static str, manner: Manner, request: *mut MPI_Request, flag: Option<*mut c_int>, status: *mut MPI_Status,
) -> c_int {
    entry_blaming(name, |blamed| {
        // SAFETY: the caller provides these places.
        let (place, set_flag, status) =
            unsafe { (out(request, "request")?, optional_flag(flag)?, status::wanted(status)?) };
        let mut handle = place.get();
        if manner == Manner::Wait && wait_for_success(&mut handle, status) {
            place.set(handle);
            return Ok(());
        }
        let found = manner.look(|| Ok((standing(handle)? != Standing::Pending).then_some(())))?;
        let result = found.map(|()| manner.report(&mut handle, status, blamed));
        set_flag(result.as_ref().is_some_and(has_ended));
        place.set(handle);
        result.unwrap_or(Ok(()))
    })
}

fn has_ended(result: &Result<()>) -> bool {
    !result.as_ref().is_err_and(|error| error.class() == Class::ProcFailedPending)
}

pub unsafe fn any(
    name: &'static str, manner: Manner, count: c_int, array: *mut MPI_Request, index: *mut c_int,
    flag: Option<*mut c_int>, status: *mut MPI_Status,
) -> c_int {
    entry_blaming(name, |blamed| {
        // SAFETY: the caller provides these places.
        let (handles, index, set_flag, status) =
            unsafe { (handles(count, array)?, out(index, "index")?, optional_flag(flag)?, status::wanted(status)?) };
        let found = manner.look(|| oldest_reportable(handles))?;
        index.set(found.flatten().map_or(MPI_UNDEFINED, |position| position as c_int));
        let mut none_active = MPI_REQUEST_NULL;
        let result = found
            .map(|position| manner.report(position.map_or(&mut none_active, |at| &mut handles[at]), status, blamed));
        set_flag(result.as_ref().is_some_and(has_ended));
        result.unwrap_or(Ok(()))
    })
}

/// `Some(None)` if no request is active, and `None` if the active ones are all pending.
///
/// Of several, the one that started first is taken. Like receives match in that order, so a program that keeps a pool
/// of them sees a sender's messages in the order of sending, and none of them starves.
fn oldest_reportable(handles: &[MPI_Request]) -> Result<Option<Option<usize>>> {
    let (mut any_pending, mut oldest) = (false, None);
    for (position, &handle) in handles.iter().enumerate().filter(|&(_, &handle)| handle != MPI_REQUEST_NULL) {
        match REQUESTS.with(handle, |entry| (entry.standing(), entry.started))? {
            (Standing::Inactive, _) => {}
            (Standing::Pending, _) => any_pending = true,
            (_, started) => oldest = Some(oldest.unwrap_or((started, position)).min((started, position))),
        }
    }
    Ok((oldest.is_some() || !any_pending).then_some(oldest.map(|(_, position)| position)))
}

/// Like [`oldest_reportable`], for a call that goes on to report all others.
fn first_reportable(handles: &[MPI_Request]) -> Result<Option<Option<usize>>> {
    let mut any_pending = false;
    for (position, &handle) in handles.iter().enumerate() {
        match standing(handle)? {
            Standing::Inactive => {}
            Standing::Pending => any_pending = true,
            Standing::Finished | Standing::Struck => return Ok(Some(Some(position))),
        }
    }
    Ok((!any_pending).then_some(None))
}

pub unsafe fn all(
    name: &'static str, manner: Manner, count: c_int, array: *mut MPI_Request, flag: Option<*mut c_int>,
    array_of_statuses: *mut MPI_Status,
) -> c_int {
    entry_blaming(name, |blamed| {
        // SAFETY: the caller provides these places.
        let (handles, set_flag) = unsafe { (handles(count, array)?, optional_flag(flag)?) };
        // SAFETY: the caller provides a status for each request.
        let mut report = unsafe { Report::new(statuses(handles, array_of_statuses)?) };
        while manner == Manner::Wait
            && report.length < handles.len()
            && wait_for_success(&mut handles[report.length], report.status(report.length))
        {
            report.length += 1;
        }
        let (handles, mut settled, mut strikes) = (&mut handles[report.length..], 0, None);
        let Some(are_all_settled) = manner.look(|| settle(handles, &mut settled, &mut strikes))? else {
            set_flag(false);
            return Ok(());
        };
        for handle in handles {
            report.add(|status| match are_all_settled || standing(*handle)? != Standing::Pending {
                true => manner.report(handle, status, blamed),
                false => Err(error!(Pending, "the request has neither finished nor failed")),
            });
        }
        set_flag(are_all_settled && report.errors.iter().all(|(_, error)| error.class() != Class::ProcFailedPending));
        report.finish(name)
    })
}

/// Moves `settled` past the requests that are not pending. Gives true at the end, and false as soon as one is struck.
/// It looks for such a one only if `strikes` has changed since it last did.
#[inline]
fn settle(handles: &[MPI_Request], settled: &mut usize, strikes: &mut Option<u64>) -> Result<Option<bool>> {
    while let Some(&handle) = handles.get(*settled) {
        if standing(handle)? == Standing::Pending {
            let is_struck = |&handle: &MPI_Request| standing(handle) == Ok(Standing::Struck);
            let has_news = pml::has_anything_failed() && strikes.replace(pml::strikes()) != *strikes;
            return Ok((has_news && handles.iter().any(is_struck)).then_some(false));
        }
        *settled += 1;
    }
    Ok(Some(true))
}

pub unsafe fn some(
    name: &'static str, manner: Manner, count: c_int, array: *mut MPI_Request, outcount: *mut c_int,
    indices: *mut c_int, array_of_statuses: *mut MPI_Status,
) -> c_int {
    entry_blaming(name, |blamed| {
        // SAFETY: the caller provides these places.
        let (handles, outcount) = unsafe { (handles(count, array)?, out(outcount, "outcount")?) };
        // SAFETY: the caller provides an index and a status for each request.
        let (indices, mut report) = unsafe {
            (
                convert::array_mut(indices, handles.len(), "array_of_indices")?,
                Report::new(statuses(handles, array_of_statuses)?),
            )
        };
        // A server that always finds one request finished must still hear from its other clients.
        if pml::is_started() {
            pml::progress();
        }
        let found = manner.look(|| first_reportable(handles))?;
        for position in found.flatten().unwrap_or(handles.len())..handles.len() {
            if standing(handles[position])?.is_reportable() {
                indices[report.length] = position as c_int;
                report.add(|status| manner.report(&mut handles[position], status, blamed));
            }
        }
        outcount.set(if found == Some(None) { MPI_UNDEFINED } else { report.length as c_int });
        report.finish(name)
    })
}

/// An array of statuses being filled. Their error fields are written only if some request failed.
struct Report {
    statuses: Place,
    length: usize,
    errors: Vec<(usize, Error)>,
}

impl Report {
    /// # Safety
    /// `statuses` has room for all that will be added.
    unsafe fn new(statuses: Place) -> Report {
        Report { statuses, length: 0, errors: Vec::new() }
    }

    #[inline(always)]
    fn status(&self, position: usize) -> Place {
        // SAFETY: `new` was promised room for every position that is added.
        unsafe { self.statuses.at(position) }
    }

    #[inline(always)]
    fn add(&mut self, fill: impl FnOnce(Place) -> Result<()>) {
        if let Err(error) = fill(self.status(self.length)) {
            self.errors.push((self.length, error));
        }
        self.length += 1;
    }

    fn finish(self, name: &str) -> Result<()> {
        let Some((first, cause)) = self.errors.iter().find(|(_, error)| error.class() != Class::Pending) else {
            return Ok(());
        };
        (0..self.length).for_each(|position| self.status(position).edit(|status| status.MPI_ERROR = MPI_SUCCESS));
        for (position, error) in &self.errors {
            let code = if error.class() == Class::Pending { MPI_ERR_PENDING } else { error_code::code_of(name, error) };
            self.status(*position).edit(|status| status.MPI_ERROR = code);
        }
        bail!(InStatus, "status {first}: {}: {cause}", cause.class().description())
    }
}
