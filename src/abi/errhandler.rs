//! Error handlers: which one gets an error, and what it does.

use super::error_code;
use super::prelude::*;
use std::cell::RefCell;
use tutti::os::call;
use tutti::os::lock::Guarded;
use tutti::{comm, inspect};

pub type Errhandler = Rc<Object<MPI_Errhandler>>;

/// The language of a user's callback.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Fortran,
}

pub enum Action {
    Fatal,
    /// As `MPI_Abort` on the communicator.
    Abort,
    Return,
    Call {
        function: unsafe extern "C-unwind" fn(*mut c_void, *mut c_int, ...),
        language: Language,
        kind: u32,
    },
}

impl Kind for MPI_Errhandler {
    type Core = Action;

    fn table() -> &'static Objects<Self> {
        static ERRHANDLERS: Objects<MPI_Errhandler> = Table::new(|handle| {
            let ending = if handle == MPI_ERRORS_ABORT { Action::Abort } else { Action::Fatal };
            Some(Object::predefined(handle, if handle == MPI_ERRORS_RETURN { Action::Return } else { ending }))
        });
        &ERRHANDLERS
    }
}

/// The handler of `MPI_FILE_NULL`.
static FILE_DEFAULT: Guarded<RefCell<Option<Errhandler>>> = Guarded::new(RefCell::new(None));

/// Something with an error handler.
pub trait Raise {
    /// Calls the handler, and returns the code as that leaves it. `text` is printed if the handler ends the job.
    fn raise(self: Rc<Self>, code: c_int, text: &str) -> c_int;
}

impl<H: Kind> Raise for Object<H> {
    fn raise(self: Rc<Self>, code: c_int, text: &str) -> c_int {
        /// Keeps the handle valid while the handler runs, which may end by throwing.
        struct Shared<H: Kind>(Rc<Object<H>>);
        impl<H: Kind> Drop for Shared<H> {
            fn drop(&mut self) {
                self.0.release();
            }
        }
        let (handle, shared) = (self.share(), Shared(self));
        invoke(shared.0.errhandler(), handle, code, text)
    }
}

/// A handler for an object that does not exist. It is given the null handle.
struct Unattached<H>(Option<Errhandler>, H);

impl<H: Handle> Raise for Unattached<H> {
    fn raise(self: Rc<Self>, code: c_int, text: &str) -> c_int {
        invoke(self.0.clone(), self.1, code, text)
    }
}

/// Blames the handler that was passed to a call which creates an `H`, such as `MPI_Session_init`.
pub fn unattached<H: Handle>(errhandler: Option<Errhandler>) -> Blamed {
    Some(Rc::new(Unattached(errhandler, H::NULL)))
}

/// The handler of `MPI_FILE_NULL`, which new files inherit, unless it is still the default.
pub fn file_default() -> Option<Errhandler> {
    FILE_DEFAULT.borrow().clone()
}

pub fn set_file_default(errhandler: Errhandler) {
    FILE_DEFAULT.replace(Some(errhandler));
}

#[cold]
pub fn for_bad_handle<H: Handle>() -> Blamed {
    if H::KIND == MPI_File::KIND { unattached::<H>(file_default()) } else { None }
}

/// The handler of an `H` on which none was set.
pub fn default_for<H: Handle>() -> MPI_Errhandler {
    if H::KIND == MPI_File::KIND { MPI_ERRORS_RETURN } else { MPI_ERRORS_ARE_FATAL }
}

/// Looks up a handler that is to be set on an `H`.
pub fn suitable<H: Handle>(handle: MPI_Errhandler) -> Result<Errhandler> {
    let errhandler = handle.object()?;
    let is_foreign = matches!(errhandler.core, Action::Call { kind, .. } if kind != H::KIND);
    ensure!(!is_foreign, Arg, "the error handler was not created for a {}", H::NOUN);
    Ok(errhandler)
}

/// Errors of no object go to `MPI_COMM_SELF` since MPI-4.0, and went to `MPI_COMM_WORLD` before. Programs of both
/// ages work if the world's handler applies until one is set on `MPI_COMM_SELF`.
fn for_no_object() -> Rc<dyn Raise> {
    match MPI_COMM_SELF.object().ok().filter(|own| own.errhandler().is_some()).or(MPI_COMM_WORLD.object().ok()) {
        Some(comm) => comm,
        None => Rc::new(Unattached(None, MPI_COMM_NULL)),
    }
}

/// Gives the error of the call `name` to a handler, and returns its code.
#[cold]
#[inline(never)]
pub fn report(name: &str, error: Error, blamed: Blamed) -> c_int {
    let code = error_code::code_of(name, &error);
    blamed.unwrap_or_else(for_no_object).raise(code, &error_code::describe(name, &error))
}

fn invoke<H: Handle>(errhandler: Option<Errhandler>, mut handle: H, mut code: c_int, text: &str) -> c_int {
    let has_handlers = [MPI_Comm::KIND, MPI_Win::KIND, MPI_File::KIND, MPI_Session::KIND].contains(&H::KIND);
    if !has_handlers {
        return for_no_object().raise(code, text);
    }
    let cited = || Vec::from_iter(inspect::cite_caller());
    match errhandler.or(default_for::<H>().object().ok()).as_ref().map(|errhandler| &errhandler.core) {
        Some(Action::Return) => {}
        Some(&Action::Call { function, language, .. }) => {
            let mut int = handle.to_int();
            let handle = if language == Language::C { (&raw mut handle).cast() } else { (&raw mut int).cast() };
            call::leave_early();
            // SAFETY: the user gave this function for this kind of handle. Handlers written for Open MPI may read a
            // message and a null pointer after the standard's arguments.
            call::user(|| unsafe { function(handle, &mut code, c"".as_ptr(), std::ptr::null::<c_void>()) });
        }
        Some(Action::Abort) if H::KIND == MPI_Comm::KIND => match MPI_Comm::from_bits(handle.bits()).object() {
            Ok(comm) => comm.abort(exit_status(code), text, &cited()),
            Err(_) => comm::abort(exit_status(code), text, &cited()),
        },
        Some(Action::Fatal | Action::Abort) | None => comm::abort(exit_status(code), text, &cited()),
    }
    code
}

fn exit_status(code: c_int) -> c_int {
    error_code::class_of(code).ok().filter(|class| (1..126).contains(class)).unwrap_or(1)
}
