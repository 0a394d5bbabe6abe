//! The tool information interface, `MPI_T`. It works at any time, has return codes of its own, and never calls an
//! error handler.

mod categories;
mod control;
mod events;
mod performance;

use super::boundary::{contained, locked};
use super::prelude::*;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use tutti::os::lock::{self, Guarded};

/// How many more calls of `MPI_T_init_thread` there have been than of `MPI_T_finalize`.
static USERS: Guarded<Cell<usize>> = Guarded::new(Cell::new(0));

/// One of the `MPI_T_ERR_` codes.
struct Code(c_int);

type Outcome<T = ()> = std::result::Result<T, Code>;

impl From<Error> for Code {
    fn from(error: Error) -> Code {
        Code(if error.class() == Class::NoMem { MPI_T_ERR_MEMORY } else { MPI_T_ERR_INVALID })
    }
}

fn require(holds: bool, code: c_int) -> Outcome {
    if holds { Ok(()) } else { Err(Code(code)) }
}

fn run(name: &'static str, body: impl FnOnce() -> Outcome) -> c_int {
    match locked(name, || contained(|| Ok(body()))?) {
        Ok(()) => MPI_SUCCESS,
        Err(Code(code)) => code,
    }
}

/// Runs the body of a call that needs `MPI_T_init_thread` first.
fn tool_call(name: &'static str, body: impl FnOnce() -> Outcome) -> c_int {
    run(name, || require(USERS.get() > 0, MPI_T_ERR_NOT_INITIALIZED).and_then(|()| body()))
}

/// `tool_call` for a call with one result.
///
/// # Safety
/// `place` is null or valid.
unsafe fn tool_answer<T: Copy>(name: &'static str, place: *mut T, body: impl FnOnce() -> Outcome<T>) -> c_int {
    tool_call(name, || {
        // SAFETY: the caller's promise.
        let place = unsafe { out(place, "the result")? };
        body().map(|value| place.set(value))
    })
}

/// `tool_call` for a call that finds the index of an item by its name.
///
/// # Safety
/// `wanted` is null or a C string, and `index` is null or valid.
unsafe fn look_up<T>(
    call: &'static str, wanted: *const c_char, index: *mut c_int, items: &[T], is_called: impl Fn(&T, &str) -> bool,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        tool_answer(call, index, || {
            let wanted = convert::string(wanted, "name")?;
            let found = items.iter().position(|item| is_called(item, &wanted));
            found.map(|index| index as c_int).ok_or(Code(MPI_T_ERR_INVALID_NAME))
        })
    }
}

fn item<T>(items: &[T], index: c_int) -> Outcome<&T> {
    usize::try_from(index).ok().and_then(|index| items.get(index)).ok_or(Code(MPI_T_ERR_INVALID_INDEX))
}

/// Writes a result that the caller may decline with a null pointer.
///
/// # Safety
/// `place` is null or valid.
unsafe fn offer<T>(place: *mut T, value: T) {
    if !place.is_null() {
        // SAFETY: the caller's promise.
        unsafe { place.write_unaligned(value) }
    }
}

/// `length` gives the room in `buffer`, and gets the bytes written or, without a buffer or room, the bytes needed.
///
/// # Safety
/// `length` is null or valid, and `buffer` is null or has that room.
unsafe fn offer_text(text: &str, buffer: *mut c_char, length: *mut c_int) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe {
        let Some(length) = length.as_mut() else { return Ok(()) };
        let has_room = !buffer.is_null() && *length > 0;
        *length =
            1 + if has_room { convert::write_string(text, buffer, *length, "the text")? } else { text.len() as _ };
    }
    Ok(())
}

/// Live objects of one kind. No handle is ever given out twice, so a stale or foreign one is always noticed.
struct Registry<T> {
    live: Guarded<RefCell<BTreeMap<usize, T>>>,
    invalid: c_int,
}

impl<T> Registry<T> {
    const fn new(invalid: c_int) -> Self {
        Self { live: Guarded::new(RefCell::new(BTreeMap::new())), invalid }
    }

    fn insert(&self, value: T) -> *mut c_void {
        /// Above the predefined handles of every ABI.
        static NEXT: Guarded<Cell<usize>> = Guarded::new(Cell::new(4096));
        let handle = NEXT.replace(NEXT.get() + 1);
        self.live.borrow_mut().insert(handle, value);
        std::ptr::without_provenance_mut(handle)
    }

    fn with<R>(&self, handle: *mut c_void, access: impl FnOnce(&mut T) -> Outcome<R>) -> Outcome<R> {
        access(self.live.borrow_mut().get_mut(&handle.addr()).ok_or(Code(self.invalid))?)
    }

    fn remove(&self, handle: *mut c_void) -> Outcome<T> {
        self.live.borrow_mut().remove(&handle.addr()).ok_or(Code(self.invalid))
    }

    /// Removes the object, and makes the caller's handle the null handle.
    ///
    /// # Safety
    /// `handle` is null or valid.
    unsafe fn free(&self, handle: *mut *mut c_void) -> Outcome {
        // SAFETY: the caller's promise.
        let handle = unsafe { out(handle, "the handle")? };
        self.remove(handle.get()).map(|_| handle.set(std::ptr::null_mut()))
    }

    fn handles(&self) -> Vec<*mut c_void> {
        self.live.borrow().keys().map(|&handle| std::ptr::without_provenance_mut(handle)).collect()
    }

    fn clear(&self) {
        self.live.take();
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_init_thread(required: c_int, provided: *mut c_int) -> c_int {
    run("MPI_T_init_thread", || {
        // SAFETY: the caller provides a place for the result.
        let provided = unsafe { out(provided, "provided")? };
        let levels = [MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE];
        require(levels.contains(&required), MPI_T_ERR_INVALID)?;
        // Calls that take turns among themselves may still overlap with the program's own.
        if required >= MPI_THREAD_SERIALIZED {
            lock::expect_threads();
        }
        USERS.set(USERS.get() + 1);
        provided.set(required);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_finalize() -> c_int {
    tool_call("MPI_T_finalize", || {
        USERS.set(USERS.get() - 1);
        if USERS.get() == 0 {
            control::HANDLES.clear();
            performance::SESSIONS.clear();
            events::REGISTRATIONS.clear();
        }
        Ok(())
    })
}
