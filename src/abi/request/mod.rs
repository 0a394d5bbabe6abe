//! The handles of requests, and the calls that start, cancel and free them.

mod completion;
mod generalized;
mod wait;

use super::errhandler::Raise;
use super::prelude::*;
use generalized::Generalized;
use std::cell::Cell;
use tutti::inspect::Loan;
use tutti::os::lock::Guarded;
use tutti::pml::{PartitionedReceive, PartitionedSend, Request, Status};

pub static REQUESTS: Table<MPI_Request, Entry> = Table::new(|_| None);

pub struct Entry {
    pub request: Request,
    /// The object whose error handler gets the operation's errors.
    owner: Blamed,
    special: Option<Special>,
    /// Rises with each start of an operation.
    started: u64,
}

#[inline(always)]
fn next_start() -> u64 {
    static STARTS: Guarded<Cell<u64>> = Guarded::new(Cell::new(0));
    STARTS.replace(STARTS.get() + 1)
}

impl Entry {
    #[inline(always)]
    pub fn new(request: Request, owner: Rc<dyn Raise>) -> Entry {
        Entry { request, owner: Some(owner), special: None, started: next_start() }
    }

    /// Puts `request` in the place of one that works on a temporary copy, which `--check` must not outlive.
    pub fn wrap(&mut self, request: Request) {
        self.special.take_if(|special| matches!(special, Special::Checked(_)));
        self.request = request;
    }

    /// For an operation that cannot fail any more.
    #[inline(always)]
    pub fn done(status: Status) -> Entry {
        Entry { request: Request::done(Ok(status)), owner: None, special: None, started: next_start() }
    }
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
    REQUESTS.insert(Entry::new(request, owner))
}

#[inline(always)]
pub fn create_special(request: Request, owner: Blamed, special: Option<Special>) -> Result<MPI_Request> {
    REQUESTS.insert(Entry { request, owner, special, started: next_start() })
}

/// Like [`create`], for a send or receive whose buffer `--check` may watch.
#[inline(always)]
pub fn create_lending(request: Request, owner: Rc<dyn Raise>, loan: Option<Rc<Loan>>) -> Result<MPI_Request> {
    if let Some(loan) = loan.as_ref().filter(|_| request.is_active()) {
        loan.begin();
    }
    create_special(request, Some(owner), loan.map(Special::Checked))
}

/// Also blames the request's owner for what follows.
pub fn special(handle: MPI_Request, blamed: &mut Blamed) -> Result<Option<Special>> {
    REQUESTS.with(handle, |entry| {
        blamed.clone_from(&entry.owner);
        entry.special.clone()
    })
}

fn start(handle: MPI_Request, blamed: &mut Blamed) -> Result<()> {
    // Starting may call the user's reduction, and that may use requests, so the table must not be borrowed.
    let mut request =
        REQUESTS.with(handle, |entry| std::mem::replace(&mut entry.request, Request::done(Ok(Status::EMPTY))))?;
    let started = request.start();
    REQUESTS.with(handle, |entry| {
        (entry.request, entry.started) = (request, next_start());
        if let (Some(Special::Checked(loan)), Ok(())) = (&entry.special, &started) {
            loan.begin();
        }
        started.inspect_err(|_| blamed.clone_from(&entry.owner))
    })?
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Start(request: *mut MPI_Request) -> c_int {
    // SAFETY: the caller provides the handle.
    entry_blaming("MPI_Start", |blamed| start(unsafe { out(request, "request")? }.get(), blamed))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Startall(count: c_int, array_of_requests: *mut MPI_Request) -> c_int {
    entry_blaming("MPI_Startall", |blamed| {
        // SAFETY: the caller provides the array.
        let handles = unsafe { convert::array(array_of_requests, convert::count(count)?, "array_of_requests")? };
        handles.iter().try_for_each(|&handle| start(handle, blamed))
    })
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
                REQUESTS.with(handle, |entry| entry.request.cancel())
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
            _ => REQUESTS.remove(handle).map(|mut entry| entry.request.detach()),
        }
    })
}
