//! The one way into the library: takes the engine lock, stops panics, and turns an error into a code by way of the
//! right error handler. The entry points are `"C-unwind"` for one reason: that handler may throw a C++ exception.

use super::constants::MPI_SUCCESS;
use super::convert::out;
use super::errhandler::{self, Raise};
use super::object::{Kind, Object};
use std::any::Any;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use tutti::error;
use tutti::error::{Error, Result};
use tutti::os::{call, lock};

pub const RESULT: &str = "the argument for the result";

/// The object whose error handler gets a call's error. Any `Rc<Object<H>>` will do.
pub type Blamed = Option<Rc<dyn Raise>>;

/// Runs the body of a call on an object, whose error handler gets any error.
#[inline(always)]
pub fn on<H: Kind>(name: &'static str, handle: H, body: impl FnOnce(&Rc<Object<H>>) -> Result<()>) -> c_int {
    on_uncontained(
        name,
        handle,
        #[inline(always)]
        |object| {
            contained(
                #[inline(always)]
                || body(object),
            )
        },
    )
}

/// [`on`] for a body that has itself [`contained`] whatever can panic.
#[inline(always)]
pub fn on_uncontained<H: Kind>(
    name: &'static str, handle: H, body: impl FnOnce(&Rc<Object<H>>) -> Result<()>,
) -> c_int {
    locked(
        name,
        #[inline(always)]
        || match handle.object() {
            Ok(object) => match body(&object) {
                Ok(()) => MPI_SUCCESS,
                Err(error) => errhandler::report(name, error, Some(object)),
            },
            Err(error) => errhandler::report(name, error, errhandler::for_bad_handle::<H>()),
        },
    )
}

/// Runs the body of a call that has no communicator, window, file or session.
#[inline(always)]
pub fn entry(name: &'static str, body: impl FnOnce() -> Result<()>) -> c_int {
    entry_blaming(name, |_| body())
}

/// `entry` for a call with one result, which goes to `place`.
///
/// # Safety
/// `place` is null or valid.
#[inline(always)]
pub unsafe fn answer<T: Copy>(name: &'static str, place: *mut T, body: impl FnOnce() -> Result<T>) -> c_int {
    // SAFETY: the caller's promise.
    entry(name, || unsafe { out(place, RESULT) }.and_then(|place| body().map(|value| place.set(value))))
}

/// `on` for a call with one result, which goes to `place`.
///
/// # Safety
/// `place` is null or valid.
#[inline(always)]
pub unsafe fn answer_on<H: Kind, T: Copy>(
    name: &'static str, handle: H, place: *mut T, body: impl FnOnce(&Rc<Object<H>>) -> Result<T>,
) -> c_int {
    on(name, handle, |object| {
        // SAFETY: the caller's promise.
        unsafe { out(place, RESULT) }.and_then(|place| body(object).map(|value| place.set(value)))
    })
}

/// Runs the body of a call that finds out on the way whose error handler applies.
#[inline(always)]
pub fn entry_blaming(name: &'static str, body: impl FnOnce(&mut Blamed) -> Result<()>) -> c_int {
    locked(name, || {
        let mut blamed = None;
        match contained(|| body(&mut blamed)) {
            Ok(()) => MPI_SUCCESS,
            Err(error) => errhandler::report(name, error, blamed),
        }
    })
}

/// Runs `work` as the call `name`, under the engine lock.
#[inline(always)]
pub fn locked<T>(name: &'static str, work: impl FnOnce() -> T) -> T {
    let _held = lock::acquire();
    let entered = call::enter(name);
    let result = work();
    if let Some(entered) = entered {
        call::leave(entered);
    }
    result
}

/// Turns a panic into an error.
#[inline(always)]
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(bug(panic)))
}

#[cold]
#[inline(never)]
fn bug(panic: Box<dyn Any + Send>) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    error!(Intern, "a bug in Tutti: {}", text.unwrap_or("a panic without a message"))
}
