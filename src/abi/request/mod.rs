//! The handles of requests, and the calls that start, cancel and free them.

mod completion;
mod generalized;
mod table;
mod wait;

pub use table::count;

use super::communicator::CommObject;
use super::errhandler::Raise;
use super::lanes::entry_on_lane;
use super::prelude::*;
use generalized::Generalized;
use std::cell::Cell;
use tutti::inspect::Loan;
use tutti::os::call;
use tutti::os::lock::{Guarded, LaneKey, PerLane};
use tutti::per_lane;
use tutti::pml::{PartitionedReceive, PartitionedSend, Request, Status};

pub struct Entry {
    request: Request,
    /// The object whose error handler gets the operation's errors.
    owner: Blamed,
    special: Option<Special>,
    /// Rises with each start of an operation.
    started: u64,
    /// It is a send or a receive, and needs nothing but the lane of its table.
    is_message: bool,
}

/// A lane that is held alone counts for itself, and catches up with the others when it is not.
#[inline(always)]
fn next_start(key: LaneKey) -> u64 {
    static ON_LANE: PerLane<Cell<u64>> = per_lane!(Cell::new(0));
    static LATEST: Guarded<Cell<u64>> = Guarded::new(Cell::new(0));
    let own = ON_LANE.get(key);
    if key.is_alone() {
        own.set(own.get() + 1);
    } else {
        own.set(own.get().max(LATEST.get()) + 1);
        LATEST.set(own.get());
    }
    own.get()
}

/// What some kinds of request need beyond waiting.
#[derive(Clone)]
pub enum Special {
    Generalized(Rc<Generalized>),
    PartitionedSend(Rc<PartitionedSend>),
    PartitionedReceive(Rc<PartitionedReceive>),
    /// A send or receive whose buffer `--check` watches.
    Checked(Rc<Loan>),
}

/// Gives `request` a handle. `owner` is the communicator, window or file that it works on.
#[inline(always)]
pub fn create(request: Request, owner: Rc<dyn Raise>) -> Result<MPI_Request> {
    create_special(request, Some(owner), None)
}

pub fn create_special(request: Request, owner: Blamed, special: Option<Special>) -> Result<MPI_Request> {
    let key = LaneKey::number(0);
    request.leave_running();
    table::insert(key, || Entry { request, owner, special, started: next_start(key), is_message: false })
}

/// Like [`create`], for a send or receive, whose buffer `--check` may watch.
#[inline(always)]
pub fn create_for_message(request: Request, comm: &CommObject, loan: Option<Rc<Loan>>) -> Result<MPI_Request> {
    if let Some(loan) = loan.as_ref().filter(|_| request.is_active()) {
        loan.begin();
    }
    let (key, special) = (comm.channel().lane(), loan.map(Special::Checked));
    request.leave_running();
    table::insert(
        key,
        #[inline(always)]
        || Entry { request, owner: Some(comm.clone()), special, started: next_start(key), is_message: true },
    )
}

/// Replaces a request by one that works on a temporary copy, which `--check` must not outlive.
pub fn wrap(handle: MPI_Request, wrap: impl FnOnce(Request) -> Request) -> Result<()> {
    let key = LaneKey::number(0);
    let wrapped = wrap(table::with(key, handle, Entry::take_request)?);
    table::with(key, handle, |entry| {
        entry.special.take_if(|special| matches!(special, Special::Checked(_)));
        (entry.request, entry.is_message) = (wrapped, false);
    })
}

impl Entry {
    /// For work that may call the user, and so use requests: the table must not be borrowed meanwhile.
    #[inline(always)]
    fn take_request(&mut self) -> Request {
        std::mem::replace(&mut self.request, Request::done(Ok(Status::EMPTY)))
    }
}

/// Also blames the request's owner for what follows.
pub fn special(handle: MPI_Request, blamed: &mut Blamed) -> Result<Option<Special>> {
    table::with(LaneKey::number(0), handle, |entry| {
        blamed.clone_from(&entry.owner);
        entry.special.clone()
    })
}

/// Runs the body of a call on the requests in an array, which is shown as the caller gave it. If they are all messages of
/// one lane, that may be all that is held.
///
/// # Safety
/// `array` is null, or has `count` handles.
#[inline(always)]
unsafe fn on_requests(
    name: &'static str, count: c_int, array: *const MPI_Request, body: impl FnOnce(LaneKey, &mut Blamed) -> Result<()>,
) -> c_int {
    let live = move || {
        // SAFETY: the caller's promise.
        let handles = convert::count(count).and_then(|count| unsafe { convert::array(array, count, "") });
        handles.unwrap_or_default().iter().copied().filter(|&handle| handle != MPI_REQUEST_NULL)
    };
    entry_on_lane(
        name,
        || live().next().map_or(0, table::lane_of),
        #[inline(always)]
        |key, blamed| {
            if key.is_alone() {
                widen_unless_own(key, &mut live());
            }
            body(key, blamed)
        },
    )
}

#[inline(never)]
fn widen_unless_own(key: LaneKey, handles: &mut impl Iterator<Item = MPI_Request>) {
    let is_own =
        |handle| table::lane_of(handle) == key.index() && table::with(key, handle, |it| it.is_message) == Ok(true);
    if !handles.all(is_own) {
        call::widen(key);
    }
}

#[inline(never)]
fn start(key: LaneKey, handle: MPI_Request, blamed: &mut Blamed) -> Result<()> {
    let mut request = table::with(key, handle, Entry::take_request)?;
    let started = request.start().inspect(|()| request.leave_running());
    table::with(key, handle, |entry| {
        (entry.request, entry.started) = (request, next_start(key.other(table::lane_of(handle))));
        if let (Some(Special::Checked(loan)), Ok(())) = (&entry.special, &started) {
            loan.begin();
        }
        started.inspect_err(|_| blamed.clone_from(&entry.owner))
    })?
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Start(request: *mut MPI_Request) -> c_int {
    // SAFETY: the caller provides the handle.
    unsafe { on_requests("MPI_Start", 1, request, |key, blamed| start(key, out(request, "request")?.get(), blamed)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Startall(count: c_int, array_of_requests: *mut MPI_Request) -> c_int {
    // SAFETY: the caller provides the array.
    unsafe {
        on_requests("MPI_Startall", count, array_of_requests, |key, blamed| {
            let handles = convert::array(array_of_requests, convert::count(count)?, "array_of_requests")?;
            handles.iter().try_for_each(|&handle| start(key, handle, blamed))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Cancel(request: *mut MPI_Request) -> c_int {
    entry_blaming("MPI_Cancel", |blamed| {
        // SAFETY: the caller provides the handle.
        let handle = unsafe { out(request, "request")? }.get();
        match special(handle, blamed)? {
            Some(Special::Generalized(generalized)) => generalized.cancel(),
            special => {
                if let Some(Special::Checked(loan)) = special {
                    loan.release();
                }
                table::with(LaneKey::number(0), handle, |entry| entry.request.cancel())
            }
        }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Request_free(request: *mut MPI_Request) -> c_int {
    entry_blaming("MPI_Request_free", |blamed| {
        // SAFETY: the caller provides the handle.
        let place = unsafe { out(request, "request")? };
        let (handle, special) = (place.get(), special(place.get(), blamed)?);
        place.set(MPI_REQUEST_NULL);
        match special {
            Some(Special::Generalized(generalized)) => generalized.abandon(handle),
            _ => table::remove(handle).map(|mut entry| entry.request.detach()),
        }
    })
}
