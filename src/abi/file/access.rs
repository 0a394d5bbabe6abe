//! What all reads and writes share: the blocking, nonblocking and split forms of a data call.

use super::FileObject;
use crate::abi::prelude::*;
use crate::abi::{datatype, request, status};
use tutti::inspect::{forgive_under, is_checking};
use tutti::io::{AccessForm, BOTH_VENDORS, Direction, Memory, Pace, Position};
use tutti::pml::{self, Request, Status, Task};

/// A data call and its arguments. The methods require that `address` holds the items until the access has ended.
#[derive(Clone, Copy)]
pub struct Access {
    direction: Direction,
    position: Position,
    is_collective: bool,
    address: *const c_void,
    count: MPI_Count,
    datatype: MPI_Datatype,
}

/// A split collective call between its two halves.
pub struct Split {
    begun_by: &'static str,
    task: Task,
}

impl Access {
    pub fn new(
        direction: Direction, position: Position, address: *const c_void, count: impl Int, datatype: MPI_Datatype,
    ) -> Self {
        Self { direction, position, is_collective: false, address, count: count.wide(), datatype }
    }

    pub fn collective(self) -> Self {
        Self { is_collective: true, ..self }
    }

    /// `others` is the outcome of checking the call's other arguments.
    unsafe fn start(
        self, open: &FileObject, pace: Pace, others: Result<()>,
    ) -> Result<impl Future<Output = Result<Status>> + use<>> {
        let Self { direction, position, is_collective, address, count, datatype } = self;
        // SAFETY: the caller's promise.
        let buffer = others.and_then(|()| unsafe { datatype::buffer(address, count, datatype) });
        let memory = buffer.and_then(|buffer| Ok(Memory { buffer, token: datatype.object()? }));
        let watched = memory.as_ref().ok().filter(|_| is_checking()).map(|memory| memory.buffer.clone());
        let access = open.file.access(AccessForm { direction, position, is_collective, pace }, memory)?;
        watched.inspect(|buffer| open.check_types(buffer));
        if is_collective {
            open.check_collective(&[], pace == Pace::Blocking);
        }
        Ok(access)
    }

    pub unsafe fn blocking(self, name: &'static str, fh: MPI_File, status: *mut MPI_Status) -> c_int {
        on(name, fh, |open| {
            // SAFETY: the caller's promise.
            let (status, access) = unsafe {
                let status = status::wanted(status);
                (status.clone(), self.start(open, Pace::Blocking, status.map(drop)))
            };
            report(access.and_then(pml::block_on), status)
        })
    }

    pub unsafe fn nonblocking(self, name: &'static str, fh: MPI_File, request: *mut MPI_Request) -> c_int {
        // SAFETY: the caller's promise.
        unsafe {
            answer_on(name, fh, request, |open| {
                request::create(Request::from(pml::spawn(self.start(open, Pace::Background, Ok(()))?)), open.clone())
            })
        }
    }

    pub unsafe fn begin(self, name: &'static str, fh: MPI_File) -> c_int {
        on(name, fh, |open| {
            if let Some(Split { begun_by, .. }) = &*open.split.borrow() {
                bail!(
                    Io,
                    "a file can have only one split collective call at a time, and {begun_by} has not been ended"
                );
            }
            // SAFETY: the caller's promise.
            let task = pml::spawn(unsafe { self.collective().start(open, Pace::Background, Ok(()))? });
            open.split.replace(Some(Split { begun_by: name, task }));
            Ok(())
        })
    }
}

/// The second half of a split collective call.
pub unsafe fn end(name: &'static str, fh: MPI_File, status: *mut MPI_Status) -> c_int {
    on(name, fh, |open| {
        // SAFETY: the caller's promise.
        let status = unsafe { status::wanted(status)? };
        let begun_by = open.split.borrow().as_ref().map(|split| split.begun_by);
        let begun_by = begun_by.ok_or_else(|| error!(Io, "no split collective call has been begun on this file"))?;
        if begun_by.split_once("_begin").map(|name| name.0) != name.strip_suffix("_end") {
            forgive_under(BOTH_VENDORS, || error!(Io, "the split collective call was begun by {begun_by}"))?;
        }
        report(pml::block_on(open.split.take().expect("it has been begun").task), Ok(status))
    })
}

/// A call that failed vouches for no data.
fn report(outcome: Result<Status>, status: Result<status::Place>) -> Result<()> {
    status?.write(*outcome.as_ref().unwrap_or(&Status::EMPTY));
    outcome.map(drop)
}
