//! Completing one, any, all or some of an array of requests, in each of three manners.

use super::ticket::{self, Form, INDICES, lane_of};
use super::{Entry, Special, on_requests, table};
use crate::abi::prelude::*;
use crate::abi::status::{self, Place};
use crate::abi::table::invalid;
use crate::abi::{error_code, lanes};
use std::cell::Cell;
use std::cmp::Reverse;
use std::task::Waker;
use tutti::os::call;
use tutti::os::lock::{LANES, LaneKey};
use tutti::pml::{self, Outcome, Status};

const ARRAY: &str = "array_of_requests";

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
    #[inline(always)]
    fn after(outcome: &Outcome) -> Standing {
        let is_struck = matches!(outcome.error.as_ref().map(Error::class), Some(Class::ProcFailed | Class::Revoked));
        if is_struck { Standing::Struck } else { Standing::Finished }
    }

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
        match self.request.if_ended(false, Standing::after) {
            Some(standing) => standing,
            None if !self.request.is_active() => Standing::Inactive,
            None if self.request.stall().is_some() => Standing::Struck,
            None => Standing::Pending,
        }
    }

    /// Writes the status of a request that is not pending, and gives its error and whether it is of no further use.
    #[inline(always)]
    fn report(&mut self, manner: Manner, status: Place) -> Option<(Result<()>, bool)> {
        let Some(result) = self.request.if_ended(
            manner != Manner::Peek,
            #[inline(always)]
            |outcome| status.conclude(outcome),
        ) else {
            let result = if self.request.is_active() { Err(self.request.stall()?) } else { Ok(()) };
            status.write_empty();
            return Some((result, false));
        };
        if let Some(Special::Checked(loan)) = &self.special {
            loan.end();
        }
        Some((result, manner != Manner::Peek && !self.request.is_persistent()))
    }
}

#[inline(always)]
fn standing(key: LaneKey, handle: MPI_Request) -> Result<Standing> {
    match ticket::form_of(handle) {
        Form::Sent(_) => Ok(Standing::Finished),
        Form::Record(slot, check) => ticket::with(
            key,
            handle,
            (slot, check),
            #[inline(always)]
            |it| {
                it.outcome().map_or_else(|| it.stall().map_or(Standing::Pending, |_| Standing::Struck), Standing::after)
            },
        ),
        Form::Other if handle == MPI_REQUEST_NULL => Ok(Standing::Inactive),
        Form::Other => table::with(key, handle, Entry::standing),
    }
}

/// How many requests have started on its lane since this active one.
fn age(key: LaneKey, handle: MPI_Request) -> Result<u32> {
    let now = pml::clock(key.other(lane_of(handle)));
    match ticket::form_of(handle) {
        Form::Sent(serial) => Ok(now.wrapping_sub(serial) % INDICES),
        Form::Record(slot, check) => ticket::with(key, handle, (slot, check), |it| it.age()),
        Form::Other => table::with(key, handle, |entry| now.wrapping_sub(entry.started)),
    }
}

/// Has `waker` woken when the request ends. False if it cannot be.
fn enlist(key: LaneKey, handle: MPI_Request, waker: &Waker) -> bool {
    let enlist = |entry: &mut Entry| {
        entry.request.set_waker(waker);
        !matches!(entry.special, Some(Special::Generalized(_)))
    };
    match ticket::form_of(handle) {
        Form::Sent(_) => true,
        Form::Record(slot, check) => ticket::with(key, handle, (slot, check), |mut it| it.set_waker(waker)).is_ok(),
        Form::Other => handle == MPI_REQUEST_NULL || table::with(key, handle, enlist) == Ok(true),
    }
}

/// The error of a request that has been reported, or `None` for one that is pending.
type Reported = Option<Result<()>>;

impl Manner {
    /// Looks until there is an answer, or for as long as this manner allows. Only the end of one of `awaited`, a death or
    /// a revocation can bring that.
    #[inline(always)]
    fn look<T>(
        self, key: LaneKey, awaited: &[Cell<MPI_Request>], mut look: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if self != Manner::Wait {
            return pml::test_on(
                key,
                None,
                #[inline(always)]
                || look().transpose(),
            )
            .transpose();
        }
        let enlist = |waker: &Waker| awaited.iter().fold(true, |all, handle| enlist(key, handle.get(), waker) & all);
        pml::wait_on(
            key,
            None,
            &enlist,
            #[inline(always)]
            || look().transpose(),
        )
        .map(Some)
    }

    /// Unless the request is pending, writes its status and retires it. It fails only for a bad handle.
    #[inline(always)]
    fn report(self, key: LaneKey, handle: &Cell<MPI_Request>, status: Place, blamed: &mut Blamed) -> Result<Reported> {
        let (slot, check) = match ticket::form_of(handle.get()) {
            Form::Record(slot, check) => (slot, check),
            Form::Other => return self.report_entry(key, handle, status, blamed),
            Form::Sent(_) => {
                status.write(Status::EMPTY);
                self.spend(handle);
                return Ok(Some(Ok(())));
            }
        };
        let (mut owner, mut culprit) = (None, None);
        let reported = ticket::with(
            key,
            handle.get(),
            (slot, check),
            #[inline(always)]
            |request| {
                let Some(outcome) = request.outcome() else {
                    let stall = request.stall()?;
                    status.write_empty();
                    culprit = request.owner();
                    return Some(Err(stall));
                };
                status.write(outcome.status);
                let result = outcome.result().inspect_err(|_| culprit = request.owner());
                if self.spend(handle) {
                    owner = request.close();
                }
                Some(result)
            },
        )?;
        if culprit.is_some() {
            call::widen(key);
            *blamed = ticket::blame(culprit);
        }
        if let Some(owner) = owner {
            lanes::release(key, owner);
        }
        Ok(reported)
    }

    /// Nulls the handle of a request that has ended, if this manner does.
    #[inline(always)]
    fn spend(self, handle: &Cell<MPI_Request>) -> bool {
        if self != Manner::Peek {
            handle.set(MPI_REQUEST_NULL);
        }
        self != Manner::Peek
    }

    #[inline(never)]
    fn report_entry(
        self, key: LaneKey, handle: &Cell<MPI_Request>, status: Place, blamed: &mut Blamed,
    ) -> Result<Reported> {
        if handle.get() == MPI_REQUEST_NULL {
            status.write_empty();
            return Ok(Some(Ok(())));
        }
        let mut table = table::of(key, handle.get());
        let entry = table.get_mut(handle.get()).ok_or_else(|| invalid(handle.get()))?;
        if let Some(Special::Generalized(generalized)) = &entry.special {
            let generalized = generalized.clone();
            drop(table);
            return Ok(generalized.is_complete().then(|| generalized.report(handle, status, self != Manner::Peek)));
        }
        let Some((result, is_spent)) = entry.report(self, status) else { return Ok(None) };
        let blamed_before = result.is_err().then(|| std::mem::replace(blamed, entry.owner.clone())).flatten();
        let owner = is_spent.then(|| entry.owner.take()).flatten();
        if is_spent {
            table.vacate(handle.replace(MPI_REQUEST_NULL));
        }
        // An owner may end with its last request, and do anything as it does.
        drop(table);
        if let Some(owner) = owner {
            lanes::release(key, owner);
        }
        if let Some(owner) = blamed_before {
            lanes::release(key, owner);
        }
        Ok(Some(result))
    }
}

unsafe fn handles<'a>(count: c_int, array: *mut MPI_Request, name: &str) -> Result<&'a [Cell<MPI_Request>]> {
    // SAFETY: the caller's promise. `Manner::Peek` never writes to the array.
    unsafe { convert::array(array.cast(), convert::count(count)?, name) }
}

/// An empty array of statuses may have any address.
unsafe fn statuses(count: usize, array: *mut MPI_Status) -> Result<Place> {
    // SAFETY: the caller's promise.
    unsafe { status::wanted(if count == 0 { MPI_STATUS_IGNORE } else { array }) }
}

#[inline(always)]
unsafe fn optional_flag(flag: Option<*mut c_int>) -> Result<impl FnOnce(bool)> {
    // SAFETY: the caller's promise.
    let flag = flag.map(|flag| unsafe { out(flag, "flag") }).transpose()?;
    Ok(move |value: bool| flag.into_iter().for_each(|flag| flag.set(value.into())))
}

/// `manner` is a closure so that each call has a body of its own, which is then inlined through `catch_unwind`.
#[inline(always)]
pub unsafe fn one(
    name: &'static str, manner: impl Fn() -> Manner, request: *mut MPI_Request, flag: Option<*mut c_int>,
    status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the caller provides these places.
    unsafe {
        on_requests(
            name,
            1,
            request,
            #[inline(always)]
            |key, blamed| {
                pml::keep_moving(key);
                let manner = manner();
                let (handles, set_flag, status) =
                    (handles(1, request, "request")?, optional_flag(flag)?, status::wanted(status)?);
                let result = manner.look(
                    key,
                    handles,
                    #[inline(always)]
                    || manner.report(key, &handles[0], status, blamed),
                )?;
                set_flag(result.as_ref().is_some_and(has_ended));
                result.unwrap_or(Ok(()))
            },
        )
    }
}

fn has_ended(result: &Result<()>) -> bool {
    !result.as_ref().is_err_and(|error| error.class() == Class::ProcFailedPending)
}

pub unsafe fn any(
    name: &'static str, manner: Manner, count: c_int, array: *mut MPI_Request, index: *mut c_int,
    flag: Option<*mut c_int>, status: *mut MPI_Status,
) -> c_int {
    let body = |key, blamed: &mut Blamed| {
        // SAFETY: the caller provides these places.
        let (handles, index, set_flag, status) = unsafe {
            (handles(count, array, ARRAY)?, out(index, "index")?, optional_flag(flag)?, status::wanted(status)?)
        };
        pml::keep_moving(key);
        let found = manner.look(key, handles, || oldest_reportable(key, handles))?;
        index.set(found.flatten().map_or(MPI_UNDEFINED, |position| position as c_int));
        let none_active = Cell::new(MPI_REQUEST_NULL);
        let result = match found {
            Some(position) => manner.report(key, position.map_or(&none_active, |at| &handles[at]), status, blamed)?,
            None => None,
        };
        set_flag(result.as_ref().is_some_and(has_ended));
        result.unwrap_or(Ok(()))
    };
    // SAFETY: the caller provides the array.
    unsafe { on_requests(name, count, array, body) }
}

/// `Some(None)` if no request is active, and `None` if the active ones are all pending.
///
/// Of several, the one that started first is taken. Like receives match in that order, so a program that keeps a pool
/// of them sees a sender's messages in the order of sending, and none of them starves.
fn oldest_reportable(key: LaneKey, handles: &[Cell<MPI_Request>]) -> Result<Option<Option<usize>>> {
    let (mut any_pending, mut first, mut oldest) = (false, None, None);
    for (position, handle) in handles.iter().map(Cell::get).enumerate() {
        match standing(key, handle)? {
            Standing::Inactive => {}
            Standing::Pending => any_pending = true,
            _ if first.is_none() => first = Some(position),
            _ => oldest = oldest.max(Some((age(key, handle)?, Reverse(position)))),
        }
    }
    let (Some(first), Some(later)) = (first, oldest) else {
        return Ok((first.is_some() || !any_pending).then_some(first));
    };
    let (_, Reverse(position)) = later.max((age(key, handles[first].get())?, Reverse(first)));
    // One that is passed over grows older, even on a lane where nothing else starts.
    (0..LANES).filter(|&lane| key.covers(lane)).for_each(|lane| _ = pml::tick(key.other(lane)));
    Ok(Some(Some(position)))
}

/// Like [`oldest_reportable`], for a call that goes on to report all others.
fn first_reportable(key: LaneKey, handles: &[Cell<MPI_Request>]) -> Result<Option<Option<usize>>> {
    let mut any_pending = false;
    for (position, handle) in handles.iter().enumerate() {
        match standing(key, handle.get())? {
            Standing::Inactive => {}
            Standing::Pending => any_pending = true,
            Standing::Finished | Standing::Struck => return Ok(Some(Some(position))),
        }
    }
    Ok((!any_pending).then_some(None))
}

/// Whether a request has been struck. It looks at them all only if `epoch` has changed since it last did.
#[inline(always)]
fn is_any_struck(key: LaneKey, handles: &[Cell<MPI_Request>], epoch: &mut u64) -> bool {
    std::mem::replace(epoch, pml::failure_epoch()) != *epoch
        && handles.iter().any(|handle| standing(key, handle.get()) == Ok(Standing::Struck))
}

/// For `manner`, see [`one`].
#[inline(always)]
pub unsafe fn all(
    name: &'static str, manner: impl Fn() -> Manner, count: c_int, array: *mut MPI_Request, flag: Option<*mut c_int>,
    array_of_statuses: *mut MPI_Status,
) -> c_int {
    let body = |key, blamed: &mut Blamed| {
        pml::keep_moving(key);
        let manner = manner();
        // SAFETY: the caller provides these places.
        let (handles, set_flag) = unsafe { (handles(count, array, ARRAY)?, optional_flag(flag)?) };
        // SAFETY: the caller provides a status for each request.
        let mut report = unsafe { Report::new(statuses(handles.len(), array_of_statuses)?) };
        let (mut settled, mut epoch, awaited) = (0, 0, [Cell::new(MPI_REQUEST_NULL)]);
        // A wait reports each request as it ends. A test must leave them all as they are, unless none is pending.
        let settled_all = manner.look(
            key,
            &awaited,
            #[inline(always)]
            || {
                while let Some(handle) = handles.get(settled) {
                    let is_pending = match manner {
                        Manner::Wait => !report.add_if_ended(
                            #[inline(always)]
                            |status| manner.report(key, handle, status, blamed),
                        )?,
                        _ => standing(key, handle.get())? == Standing::Pending,
                    };
                    if is_pending {
                        awaited[0].set(handle.get());
                        return Ok((report.is_any_struck || is_any_struck(key, handles, &mut epoch)).then_some(false));
                    }
                    settled += 1;
                }
                Ok(Some(true))
            },
        );
        let Some(are_all_settled) = settled_all? else {
            set_flag(false);
            return Ok(());
        };
        for handle in &handles[report.length..] {
            if !report.add_if_ended(|status| manner.report(key, handle, status, blamed))? {
                report.add(Err(error!(Pending, "the request has neither finished nor failed")));
            }
        }
        set_flag(are_all_settled && report.errors.iter().all(|(_, error)| error.class() != Class::ProcFailedPending));
        report.finish(key, name)
    };
    // SAFETY: the caller provides the array.
    unsafe { on_requests(name, count, array, body) }
}

pub unsafe fn some(
    name: &'static str, manner: Manner, count: c_int, array: *mut MPI_Request, outcount: *mut c_int,
    indices: *mut c_int, array_of_statuses: *mut MPI_Status,
) -> c_int {
    let body = |key, blamed: &mut Blamed| {
        // SAFETY: the caller provides these places.
        let (handles, outcount) = unsafe { (handles(count, array, ARRAY)?, out(outcount, "outcount")?) };
        // SAFETY: the caller provides an index and a status for each request.
        let (indices, mut report) = unsafe {
            (
                convert::array_mut(indices, handles.len(), "array_of_indices")?,
                Report::new(statuses(handles.len(), array_of_statuses)?),
            )
        };
        // A server that always finds one request finished must still hear from its other clients.
        if pml::is_started() {
            pml::progress_on(key);
        }
        let found = manner.look(key, handles, || first_reportable(key, handles))?;
        for (position, handle) in handles.iter().enumerate().skip(found.flatten().unwrap_or(handles.len())) {
            if standing(key, handle.get())?.is_reportable() {
                indices[report.length] = position as c_int;
                report.add_if_ended(|status| manner.report(key, handle, status, blamed))?;
            }
        }
        outcount.set(if found == Some(None) { MPI_UNDEFINED } else { report.length as c_int });
        report.finish(key, name)
    };
    // SAFETY: the caller provides the array.
    unsafe { on_requests(name, count, array, body) }
}

/// An array of statuses being filled. Their error fields are written only if some request failed.
struct Report {
    statuses: Place,
    length: usize,
    errors: Vec<(usize, Error)>,
    is_any_struck: bool,
}

impl Report {
    /// # Safety
    /// `statuses` has room for all that will be added.
    unsafe fn new(statuses: Place) -> Report {
        Report { statuses, length: 0, errors: Vec::new(), is_any_struck: false }
    }

    #[inline(always)]
    fn status(&self, position: usize) -> Place {
        // SAFETY: `new` was promised room for every position that is added.
        unsafe { self.statuses.at(position) }
    }

    #[inline(always)]
    fn add(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.is_any_struck |=
                matches!(error.class(), Class::ProcFailed | Class::Revoked | Class::ProcFailedPending);
            self.errors.push((self.length, error));
        }
        self.length += 1;
    }

    /// False if the request is pending.
    #[inline(always)]
    fn add_if_ended(&mut self, fill: impl FnOnce(Place) -> Result<Reported>) -> Result<bool> {
        Ok(fill(self.status(self.length))?.map(|result| self.add(result)).is_some())
    }

    #[inline(always)]
    fn finish(self, key: LaneKey, name: &str) -> Result<()> {
        if self.errors.is_empty() { Ok(()) } else { self.fail(key, name) }
    }

    #[cold]
    fn fail(self, key: LaneKey, name: &str) -> Result<()> {
        let Some((first, cause)) = self.errors.iter().find(|(_, error)| error.class() != Class::Pending) else {
            return Ok(());
        };
        call::widen(key);
        (0..self.length).for_each(|position| self.status(position).edit(|status| status.MPI_ERROR = MPI_SUCCESS));
        for (position, error) in &self.errors {
            let code = if error.class() == Class::Pending { MPI_ERR_PENDING } else { error_code::code_of(name, error) };
            self.status(*position).edit(|status| status.MPI_ERROR = code);
        }
        bail!(InStatus, "status {first}: {}: {cause}", cause.class().description())
    }
}
