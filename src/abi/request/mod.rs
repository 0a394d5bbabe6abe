//! The handles of requests, and the calls that start, cancel and free them.

mod completion;
mod generalized;
mod table;
mod ticket;
mod wait;

pub use table::keys;
pub use ticket::handle_of;

use super::boundary::contained;
use super::communicator::CommObject;
use super::errhandler::Raise;
use super::lanes::entry_on_lane;
use super::prelude::*;
use super::table::invalid;
use generalized::Generalized;
use ticket::{Form, lane_of};
use tutti::inspect::Loan;
use tutti::os::call;
use tutti::os::lock::LaneKey;
use tutti::pml::{self, LeftRunning, PartitionedReceive, PartitionedSend, Request, Transfer};

pub struct Entry {
    request: Request,
    /// The object whose error handler gets the operation's errors.
    owner: Blamed,
    special: Option<Special>,
    /// The clock of its table's lane at the latest start.
    started: u32,
    /// It is a send or a receive, and needs nothing but the lane of its table.
    is_message: bool,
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
    request.left_running().hand_over();
    table::insert(key, || Entry { request, owner, special, started: pml::tick(key), is_message: false })
}

/// Like [`create`], for a send or receive, whose buffer `--check` may watch.
pub fn create_for_transfer(transfer: Transfer, comm: &CommObject, loan: Option<Rc<Loan>>) -> Result<MPI_Request> {
    loan.as_ref().inspect(|loan| loan.begin());
    transfer.left_running().hand_over();
    let (key, special) = (comm.channel().lane(), loan.map(Special::Checked));
    let started = pml::tick(key);
    table::insert(
        key,
        #[inline(always)]
        || Entry { request: transfer.into(), owner: Some(comm.clone()), special, started, is_message: true },
    )
}

/// The persistent form of that. Unless it `is_message`, a start needs the engine lock.
pub fn create_persistent(
    start: impl FnMut() -> Result<Transfer> + 'static, comm: &CommObject, loan: Option<Rc<Loan>>, is_message: bool,
) -> Result<MPI_Request> {
    let (request, special) = (Request::persistent_transfer(start), loan.map(Special::Checked));
    table::insert(comm.channel().lane(), || Entry {
        request,
        owner: Some(comm.clone()),
        special,
        started: 0,
        is_message,
    })
}

/// Replaces a request by one that works on a temporary copy, which `--check` must not outlive. Gives its handle.
pub fn wrap(handle: MPI_Request, wrap: impl FnOnce(Request) -> Request) -> Result<MPI_Request> {
    let key = LaneKey::number(0);
    if let Some((transfer, owner)) = redeem(handle)? {
        return create_special(wrap(transfer.into()), owner, None);
    }
    let wrapped = wrap(table::with(key, handle, Entry::take_request)?);
    table::with(key, handle, |entry| {
        entry.special.take_if(|special| matches!(special, Special::Checked(_)));
        (entry.request, entry.is_message) = (wrapped, false);
        handle
    })
}

/// Ends a handle that is a ticket. `None` for any other.
fn redeem(handle: MPI_Request) -> Result<Option<(Transfer, Blamed)>> {
    let (transfer, owner) = match ticket::form_of(handle) {
        Form::Other => return Ok(None),
        Form::Sent(_) => (Transfer::EMPTY, None),
        Form::Record(slot, check) => ticket::with(LaneKey::number(0), handle, (slot, check), |it| it.redeem())?,
    };
    Ok(Some((transfer, ticket::blame(owner))))
}

impl Entry {
    #[inline(always)]
    fn note_start(&mut self, lane: LaneKey) -> LeftRunning {
        self.started = pml::tick(lane);
        if let Some(Special::Checked(loan)) = &self.special {
            loan.begin();
        }
        self.request.left_running()
    }

    /// For work that may call the user, and so use requests: the table must not be borrowed meanwhile.
    #[inline(always)]
    fn take_request(&mut self) -> Request {
        std::mem::replace(&mut self.request, Transfer::EMPTY.into())
    }
}

/// Also blames the request's owner for what follows.
pub fn special(handle: MPI_Request, blamed: &mut Blamed) -> Result<Option<Special>> {
    let key = LaneKey::number(0);
    let (owner, special) = match ticket::form_of(handle) {
        Form::Other => table::with(key, handle, |entry| (entry.owner.clone(), entry.special.clone()))?,
        Form::Sent(_) => (None, None),
        Form::Record(slot, check) => (ticket::blame(ticket::with(key, handle, (slot, check), |it| it.owner())?), None),
    };
    *blamed = owner;
    Ok(special)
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
        || live().next().map_or(0, lane_of),
        #[inline(always)]
        |scope, blamed| {
            let key = scope.lane();
            if scope.began_alone() {
                widen_unless_own(key, live());
            }
            contained(
                #[inline(always)]
                || body(key, blamed),
            )
        },
    )
}

#[inline(never)]
fn widen_unless_own(key: LaneKey, mut handles: impl Iterator<Item = MPI_Request>) {
    let is_message = |handle| {
        !matches!(ticket::form_of(handle), Form::Other) || table::with(key, handle, |it| it.is_message) == Ok(true)
    };
    let is_own = |handle| lane_of(handle) == key.index() && is_message(handle);
    if !handles.all(is_own) {
        call::widen(key);
    }
}

#[inline(always)]
fn start(key: LaneKey, handle: MPI_Request, blamed: &mut Blamed) -> Result<()> {
    if !matches!(ticket::form_of(handle), Form::Other) {
        call::widen(key);
        special(handle, blamed)?;
        bail!(Request, "the request is not persistent");
    }
    let mut table = table::of(key, handle);
    let entry = table.get_mut(handle).ok_or_else(|| invalid(handle))?;
    if !entry.is_message {
        drop(table);
        return start_other(key, handle, blamed);
    }
    entry.request.start().inspect_err(|_| blamed.clone_from(&entry.owner))?;
    let left_running = entry.note_start(key.other(lane_of(handle)));
    drop(table);
    left_running.hand_over();
    Ok(())
}

/// Such a start may call the user, so the table is not borrowed meanwhile.
#[inline(never)]
fn start_other(key: LaneKey, handle: MPI_Request, blamed: &mut Blamed) -> Result<()> {
    let mut request = table::with(key, handle, Entry::take_request)?;
    let started = request.start();
    let left_running = table::with(key, handle, |entry| {
        entry.request = request;
        started.inspect_err(|_| blamed.clone_from(&entry.owner)).map(|()| entry.note_start(key.other(lane_of(handle))))
    });
    left_running?.map(LeftRunning::hand_over)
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
                match ticket::form_of(handle) {
                    Form::Other => table::with(LaneKey::number(0), handle, |entry| entry.request.cancel()),
                    Form::Sent(_) => Ok(()),
                    Form::Record(slot, check) => {
                        ticket::with(LaneKey::number(0), handle, (slot, check), |mut it| it.cancel())
                    }
                }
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
            _ => match redeem(handle)? {
                Some((transfer, _)) => {
                    transfer.detach();
                    Ok(())
                }
                None => table::remove(handle).map(|mut entry| entry.request.detach()),
            },
        }
    })
}
