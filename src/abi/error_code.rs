//! Error codes, their classes and their texts.
//!
//! A code is its class plus a serial number, by which `MPI_Error_string` finds the message of a recent error. Where
//! programs compare codes with classes, the code is the bare class, and stands for the latest error of that class.

use super::prelude::*;
use crate::flavour::ABI;
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use tutti::os::lock::Guarded;

const CLASS_BITS: u32 = 7;
/// As many as fit below the standard ABI's `MPI_ERR_LASTCODE`.
const SERIALS: c_int = 127;

/// A class or code that the user added. A class is its own class.
struct Added {
    class: c_int,
    text: Option<String>,
}

struct Codes {
    serial: c_int,
    recent: VecDeque<(c_int, String)>,
    added: BTreeMap<c_int, Added>,
}

static CODES: Guarded<RefCell<Codes>> =
    Guarded::new(RefCell::new(Codes { serial: 0, recent: VecDeque::new(), added: BTreeMap::new() }));

const TOOL_ERRORS: &[(c_int, &str)] = &[
    (MPI_T_ERR_CANNOT_INIT, "the tool interface cannot be initialised"),
    (MPI_T_ERR_NOT_ACCESSIBLE, "the item is not accessible now"),
    (MPI_T_ERR_NOT_INITIALIZED, "the tool interface is not initialised"),
    (MPI_T_ERR_NOT_SUPPORTED, "the tool interface does not support this"),
    (MPI_T_ERR_MEMORY, "the tool interface is out of memory"),
    (MPI_T_ERR_INVALID, "invalid use of the tool interface"),
    (MPI_T_ERR_INVALID_INDEX, "invalid index"),
    (MPI_T_ERR_INVALID_ITEM, "invalid item"),
    (MPI_T_ERR_INVALID_SESSION, "invalid performance session"),
    (MPI_T_ERR_INVALID_HANDLE, "invalid tool handle"),
    (MPI_T_ERR_INVALID_NAME, "no variable or category has this name"),
    (MPI_T_ERR_OUT_OF_HANDLES, "no more tool handles"),
    (MPI_T_ERR_OUT_OF_SESSIONS, "no more performance sessions"),
    (MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    (MPI_T_ERR_CVAR_SET_NEVER, "the variable cannot be set"),
    (MPI_T_ERR_PVAR_NO_WRITE, "the variable cannot be written or reset"),
    (MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    (MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
];

pub fn class_number(class: Class) -> c_int {
    CLASS_NUMBERS[class as usize]
}

/// What users read about an error in the call `name`.
pub fn describe(name: &str, error: &Error) -> String {
    format!("{name}: {}: {error}", error.class().description())
}

/// The code for an error in the call `name`. No error handler is called.
#[cold]
pub fn code_of(name: &str, error: &Error) -> c_int {
    if let Some(code) = error.user_code() {
        return code;
    }
    use Class::{InStatus, Pending, ProcFailed, ProcFailedPending, Revoked};
    let is_compared = matches!(error.class(), InStatus | Pending | ProcFailed | ProcFailedPending | Revoked);
    let mut codes = CODES.borrow_mut();
    let mut code = class_number(error.class());
    if !is_compared && ABI != Abi::OpenMpi {
        codes.serial = codes.serial % SERIALS + 1;
        code |= codes.serial << CLASS_BITS;
    }
    codes.recent.truncate(SERIALS as usize - 1);
    codes.recent.push_front((code, describe(name, error)));
    code
}

/// The class and the general text of a code that the library defines.
fn predefined(code: c_int) -> Option<(c_int, &'static str)> {
    let bare = if ABI != Abi::OpenMpi && code >> CLASS_BITS <= SERIALS { code % (1 << CLASS_BITS) } else { code };
    let own = [(MPI_SUCCESS, "no error"), (MPI_ERR_LASTCODE, "the last predefined error code")];
    let class = || Class::ALL.iter().find(|&&class| class_number(class) == bare);
    let exact = own.iter().chain(TOOL_ERRORS).find(|known| known.0 == code).copied();
    exact.or_else(|| class().map(|class| (bare, class.description())))
}

pub fn class_of(code: c_int) -> Result<c_int> {
    let added = CODES.borrow().added.get(&code).map(|added| added.class);
    added.or(predefined(code).map(|known| known.0)).ok_or_else(|| unknown(code))
}

pub fn text_of(code: c_int) -> Result<String> {
    let codes = CODES.borrow();
    if let Some(added) = codes.added.get(&code) {
        return Ok(added.text.clone().unwrap_or_default());
    }
    let recent = codes.recent.iter().find(|recent| recent.0 == code).map(|recent| recent.1.as_str());
    recent.or(predefined(code).map(|known| known.1)).map(String::from).ok_or_else(|| unknown(code))
}

fn unknown(code: c_int) -> Error {
    error!(Arg, "{code} is not an error code")
}

/// The value of the attribute `MPI_LASTUSEDCODE`.
pub fn last_used_code() -> c_int {
    let codes = CODES.borrow();
    codes.added.iter().rfind(|(code, added)| added.class == **code).map_or(MPI_ERR_LASTCODE, |(code, _)| *code)
}

/// Adds a code to `class`, or a new class.
fn add(class: Option<c_int>) -> c_int {
    let added = &mut CODES.borrow_mut().added;
    let code = added.last_key_value().map_or(MPI_ERR_LASTCODE, |(last, _)| *last) + 1;
    added.insert(code, Added { class: class.unwrap_or(code), text: None });
    code
}

fn with_added<T>(code: c_int, access: impl FnOnce(&mut Added) -> T) -> Result<T> {
    let added = &mut CODES.borrow_mut().added;
    added.get_mut(&code).map(access).ok_or_else(|| error!(Arg, "{code} is not a code or class that the program added"))
}

fn remove(code: c_int, is_class: bool) -> Result<()> {
    let (class, has_text) = with_added(code, |added| (added.class, added.text.is_some()))?;
    ensure!((class == code) == is_class, Arg, "{code} is not an error {}", if is_class { "class" } else { "code" });
    ensure!(!has_text, Arg, "{code} still has an error string");
    let added = &mut CODES.borrow_mut().added;
    // A class's codes were all added after it.
    if is_class && let Some((member, _)) = added.range(code + 1..).find(|(_, added)| added.class == code) {
        bail!(Arg, "class {code} still has the error code {member}");
    }
    added.remove(&code);
    Ok(())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Error_class(errorcode: c_int, errorclass: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Error_class", errorclass, || class_of(errorcode)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Error_string(
    errorcode: c_int, string: *mut c_char, resultlen: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides a place for the length, and `MPI_MAX_ERROR_STRING` bytes.
    unsafe {
        answer("MPI_Error_string", resultlen, || {
            convert::write_string(&text_of(errorcode)?, string, MPI_MAX_ERROR_STRING, "string")
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Add_error_class(errorclass: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Add_error_class", errorclass, || Ok(add(None))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Add_error_code(errorclass: c_int, errorcode: *mut c_int) -> c_int {
    let add_code = || {
        ensure!(class_of(errorclass) == Ok(errorclass), Arg, "{errorclass} is not an error class");
        Ok(add(Some(errorclass)))
    };
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Add_error_code", errorcode, add_code) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Add_error_string(errorcode: c_int, string: *const c_char) -> c_int {
    entry("MPI_Add_error_string", || {
        // SAFETY: the caller provides a string.
        let text = unsafe { convert::string(string, "string")? };
        let length = text.len();
        ensure!(length <= MPI_MAX_ERROR_STRING as usize, Arg, "{length} characters exceed MPI_MAX_ERROR_STRING");
        with_added(errorcode, |added| added.text = Some(text.into()))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Remove_error_class(errorclass: c_int) -> c_int {
    entry("MPI_Remove_error_class", || remove(errorclass, true))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Remove_error_code(errorcode: c_int) -> c_int {
    entry("MPI_Remove_error_code", || remove(errorcode, false))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Remove_error_string(errorcode: c_int) -> c_int {
    entry("MPI_Remove_error_string", || {
        let text = with_added(errorcode, |added| added.text.take())?;
        text.map(drop).ok_or_else(|| error!(Arg, "{errorcode} has no error string"))
    })
}
