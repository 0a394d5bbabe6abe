//! The calls that create, attach and invoke error handlers, for the four kinds of object that have one.

use super::boundary::locked;
use super::errhandler::{self, Action, Language, Raise};
use super::error_code;
use super::prelude::*;

/// # Safety
/// `place` is null or valid, and `function` takes an `H` as `language` passes it.
pub unsafe fn create<H: Handle>(
    name: &'static str, function: ErrhandlerFunction, language: Language, place: *mut MPI_Errhandler,
) -> c_int {
    let create = || {
        let function = function.ok_or_else(|| error!(Arg, "the handler's function is a null pointer"))?;
        Ok(Object::<MPI_Errhandler>::create(Action::Call { function, language, kind: H::KIND })?.handle())
    };
    // SAFETY: the caller's promise.
    unsafe { answer(name, place, create) }
}

fn set<H: Kind>(name: &'static str, handle: H, errhandler: MPI_Errhandler) -> c_int {
    on(name, handle, |object| errhandler::suitable::<H>(errhandler).map(|new| object.set_errhandler(Some(new))))
}

/// A new reference to a handler, for the user to free.
fn shared<H: Handle>(errhandler: Option<errhandler::Errhandler>) -> Result<MPI_Errhandler> {
    Ok(errhandler.map_or(errhandler::default_for::<H>(), |errhandler| errhandler.share()))
}

fn raise(name: &str, target: Rc<dyn Raise>, code: c_int) {
    let text = error_code::text_of(code).unwrap_or_default();
    target.raise(code, &format!("{name}: the program raised error code {code}: {text}"));
}

/// The handler runs outside the part of a call that stops panics, since an exception from it must get through.
fn call<H: Kind>(name: &'static str, handle: H, code: c_int) -> c_int {
    locked(name, || match handle.object() {
        Ok(object) => {
            raise(name, object, code);
            MPI_SUCCESS
        }
        Err(error) => errhandler::report(name, error, errhandler::for_bad_handle::<H>()),
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Errhandler_free(errhandler: *mut MPI_Errhandler) -> c_int {
    entry("MPI_Errhandler_free", || {
        // SAFETY: the caller provides the handle's variable.
        let place = unsafe { out(errhandler, "errhandler")? };
        place.get().object()?.release();
        place.set(MPI_ERRHANDLER_NULL);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_create_errhandler(
    comm_errhandler_fn: MPI_Comm_errhandler_function, errhandler: *mut MPI_Errhandler,
) -> c_int {
    // SAFETY: the caller provides a handler and a place for the result.
    unsafe { create::<MPI_Comm>("MPI_Comm_create_errhandler", comm_errhandler_fn, Language::C, errhandler) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_set_errhandler(comm: MPI_Comm, errhandler: MPI_Errhandler) -> c_int {
    set("MPI_Comm_set_errhandler", comm, errhandler)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_get_errhandler(comm: MPI_Comm, errhandler: *mut MPI_Errhandler) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Comm_get_errhandler", comm, errhandler, |comm| shared::<MPI_Comm>(comm.errhandler())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_call_errhandler(comm: MPI_Comm, errorcode: c_int) -> c_int {
    call("MPI_Comm_call_errhandler", comm, errorcode)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_create_errhandler(
    win_errhandler_fn: MPI_Win_errhandler_function, errhandler: *mut MPI_Errhandler,
) -> c_int {
    // SAFETY: the caller provides a handler and a place for the result.
    unsafe { create::<MPI_Win>("MPI_Win_create_errhandler", win_errhandler_fn, Language::C, errhandler) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_set_errhandler(win: MPI_Win, errhandler: MPI_Errhandler) -> c_int {
    set("MPI_Win_set_errhandler", win, errhandler)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_get_errhandler(win: MPI_Win, errhandler: *mut MPI_Errhandler) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Win_get_errhandler", win, errhandler, |win| shared::<MPI_Win>(win.errhandler())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_call_errhandler(win: MPI_Win, errorcode: c_int) -> c_int {
    call("MPI_Win_call_errhandler", win, errorcode)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_create_errhandler(
    session_errhandler_fn: MPI_Session_errhandler_function, errhandler: *mut MPI_Errhandler,
) -> c_int {
    // SAFETY: the caller provides a handler and a place for the result.
    unsafe { create::<MPI_Session>("MPI_Session_create_errhandler", session_errhandler_fn, Language::C, errhandler) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_set_errhandler(session: MPI_Session, errhandler: MPI_Errhandler) -> c_int {
    set("MPI_Session_set_errhandler", session, errhandler)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_get_errhandler(
    session: MPI_Session, errhandler: *mut MPI_Errhandler,
) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe {
        answer_on("MPI_Session_get_errhandler", session, errhandler, |session| {
            shared::<MPI_Session>(session.errhandler())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_call_errhandler(session: MPI_Session, errorcode: c_int) -> c_int {
    call("MPI_Session_call_errhandler", session, errorcode)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_create_errhandler(
    file_errhandler_fn: MPI_File_errhandler_function, errhandler: *mut MPI_Errhandler,
) -> c_int {
    // SAFETY: the caller provides a handler and a place for the result.
    unsafe { create::<MPI_File>("MPI_File_create_errhandler", file_errhandler_fn, Language::C, errhandler) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_set_errhandler(file: MPI_File, errhandler: MPI_Errhandler) -> c_int {
    if file == MPI_FILE_NULL {
        return entry_blaming("MPI_File_set_errhandler", |blamed| {
            *blamed = errhandler::for_bad_handle::<MPI_File>();
            errhandler::suitable::<MPI_File>(errhandler).map(errhandler::set_file_default)
        });
    }
    set("MPI_File_set_errhandler", file, errhandler)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_errhandler(file: MPI_File, errhandler: *mut MPI_Errhandler) -> c_int {
    if file == MPI_FILE_NULL {
        // SAFETY: the caller provides a place for the result.
        return unsafe {
            answer("MPI_File_get_errhandler", errhandler, || shared::<MPI_File>(errhandler::file_default()))
        };
    }
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_File_get_errhandler", file, errhandler, |file| shared::<MPI_File>(file.errhandler())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_call_errhandler(fh: MPI_File, errorcode: c_int) -> c_int {
    const NAME: &str = "MPI_File_call_errhandler";
    if fh == MPI_FILE_NULL {
        locked(NAME, || errhandler::for_bad_handle::<MPI_File>().map(|default| raise(NAME, default, errorcode)));
        return MPI_SUCCESS;
    }
    call(NAME, fh, errorcode)
}
