//! Fortran's arguments as C wants them, other than strings. The structs write results back when they are dropped.

use super::{Ref, copies};
use crate::abi::prelude::*;
use crate::abi::sentinel;
use smallvec::SmallVec;
use std::ptr::null_mut;
use tutti::comm::Comm;
use tutti::os::lock;

/// Stores a call's error code. `ierror` is optional in `mpi_f08`.
#[inline]
pub unsafe fn finish(ierror: Ref, code: c_int) {
    if !ierror.is_null() {
        // SAFETY: it is an integer.
        unsafe { set(ierror, code) }
    }
}

#[inline]
pub unsafe fn value<T: Copy>(argument: Ref) -> T {
    // SAFETY: the caller knows the argument's type.
    unsafe { argument.cast::<T>().read() }
}

#[inline]
pub unsafe fn set<T>(argument: Ref, value: T) {
    // SAFETY: the caller knows the argument's type.
    unsafe { argument.cast::<T>().write(value) }
}

#[inline]
pub unsafe fn handle<H: Handle>(argument: Ref) -> H {
    // SAFETY: a handle is an integer.
    H::from_int(unsafe { value(argument) })
}

/// The length of an array. C reports a negative one.
pub unsafe fn length<N: Int>(argument: Ref) -> usize {
    // SAFETY: the caller knows the argument's type.
    unsafe { value::<N>(argument) }.wide().max(0) as usize
}

pub fn buffer(address: Ref) -> Ref {
    use sentinel::{BOTTOM, BUFFER_AUTOMATIC, IN_PLACE};
    copies::which(&[IN_PLACE, BOTTOM, BUFFER_AUTOMATIC], address)
        .map_or(address, |found| [MPI_IN_PLACE, MPI_BOTTOM, MPI_BUFFER_AUTOMATIC][found])
}

pub fn status(address: Ref) -> *mut MPI_Status {
    use sentinel::{STATUS_IGNORE, STATUSES_IGNORE};
    copies::which(&[STATUS_IGNORE, STATUSES_IGNORE], address).map_or(address.cast(), |_| MPI_STATUS_IGNORE)
}

pub fn weights(address: Ref) -> *mut c_int {
    use sentinel::{UNWEIGHTED, WEIGHTS_EMPTY};
    copies::which(&[UNWEIGHTED, WEIGHTS_EMPTY], address)
        .map_or(address.cast(), |found| [MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY][found])
}

pub fn errcodes(address: Ref) -> *mut c_int {
    copies::which(&[sentinel::ERRCODES_IGNORE], address).map_or(address.cast(), |_| null_mut())
}

/// A handle that the call sets.
pub struct Changed<H: Handle> {
    argument: Ref,
    handle: H,
}

impl<H: Handle> Changed<H> {
    #[inline]
    pub fn out(argument: Ref) -> Self {
        Self { argument, handle: H::NULL }
    }

    #[inline]
    pub unsafe fn inout(argument: Ref) -> Self {
        // SAFETY: the argument is a handle.
        Self { argument, handle: unsafe { handle(argument) } }
    }

    #[inline]
    pub fn c(&mut self) -> *mut H {
        &mut self.handle
    }
}

impl<H: Handle> Drop for Changed<H> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the argument is a handle.
        unsafe { set(self.argument, self.handle.to_int()) }
    }
}

/// An array of handles. Where C's handles are integers too, C works on the array itself.
pub struct Handles<H: Handle> {
    array: *mut c_int,
    converted: SmallVec<[H; 32]>,
}

impl<H: Handle> Handles<H> {
    const IS_SAME: bool = size_of::<H>() == size_of::<c_int>();

    pub unsafe fn new(argument: Ref, length: impl FnOnce() -> usize) -> Self {
        let array = argument.cast::<c_int>();
        let length = if Self::IS_SAME { 0 } else { length() };
        // SAFETY: the array has this length.
        Self { array, converted: (0..length).map(|item| H::from_int(unsafe { *array.add(item) })).collect() }
    }

    pub fn c(&mut self) -> *mut H {
        if Self::IS_SAME { self.array.cast() } else { self.converted.as_mut_ptr() }
    }
}

impl<H: Handle> Drop for Handles<H> {
    fn drop(&mut self) {
        for (item, &handle) in self.converted.iter().enumerate() {
            // SAFETY: the array has this item. It may be a constant, so only what the call changed is written.
            unsafe {
                if H::from_int(*self.array.add(item)) != handle {
                    *self.array.add(item) = handle.to_int();
                }
            }
        }
    }
}

/// A fact about a communicator, or 0 if it is invalid, which C then reports.
unsafe fn ask(comm: Ref, question: impl FnOnce(&Comm) -> Option<usize>) -> usize {
    let _held = lock::acquire();
    // SAFETY: the argument is a handle.
    unsafe { handle::<MPI_Comm>(comm) }.object().ok().and_then(|comm| question(&comm)).unwrap_or(0)
}

/// How many ranks a collective exchanges the blocks of `data` with.
pub unsafe fn peers(comm: Ref, data: Ref) -> usize {
    let is_given = buffer(data) != MPI_IN_PLACE;
    // SAFETY: the argument is a handle.
    unsafe { ask(comm, |comm| is_given.then(|| comm.channel().peers().len())) }
}

pub unsafe fn sources(comm: Ref) -> usize {
    // SAFETY: the argument is a handle.
    unsafe { ask(comm, |comm| Some(comm.neighbours()?.0.len())) }
}

pub unsafe fn destinations(comm: Ref) -> usize {
    // SAFETY: the argument is a handle.
    unsafe { ask(comm, |comm| Some(comm.neighbours()?.1.len())) }
}

/// `length` at the root. Elsewhere the arguments that it measures may hold anything.
pub unsafe fn at_root(root: Ref, comm: Ref, length: usize) -> usize {
    // SAFETY: the arguments are a rank and a handle.
    unsafe { ask(comm, |comm| (comm.rank().0 as c_int == value::<c_int>(root)).then_some(length)) }
}

/// Positions in an array of requests, which Fortran counts from 1.
pub struct Indices {
    indices: *mut c_int,
    /// Holds how many there are once the call has returned. Null for a single index.
    count: *mut c_int,
}

impl Indices {
    pub unsafe fn one(index: Ref) -> Self {
        // SAFETY: it is an integer, which a failing call leaves as it is.
        unsafe { set(index, MPI_UNDEFINED) };
        Self { indices: index.cast(), count: null_mut() }
    }

    pub unsafe fn some(indices: Ref, outcount: Ref) -> Self {
        // SAFETY: as above.
        unsafe { set(outcount, MPI_UNDEFINED) };
        Self { indices: indices.cast(), count: outcount.cast() }
    }

    pub fn c(&mut self) -> *mut c_int {
        self.indices
    }
}

impl Drop for Indices {
    fn drop(&mut self) {
        // SAFETY: C has written this many indices.
        unsafe {
            for item in 0..self.count.as_ref().map_or(1, |&count| count.max(0) as usize) {
                let index = &mut *self.indices.add(item);
                *index += c_int::from(*index >= 0);
            }
        }
    }
}

/// The `TYPE(C_PTR)` in which `mpi_f08` gets a detached buffer back.
pub struct Detached(pub Ref);

impl Detached {
    pub fn c(&mut self) -> Ref {
        self.0
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        // SAFETY: the argument is a pointer.
        unsafe {
            if value::<Ref>(self.0) == MPI_BUFFER_AUTOMATIC {
                set(self.0, sentinel::BUFFER_AUTOMATIC[1].address);
            }
        }
    }
}
