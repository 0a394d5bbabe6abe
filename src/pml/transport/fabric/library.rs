//! Loading libfabric at run time, and calling it.

use super::sys::{fi_fabric_attr, fi_info, fid_fabric};
use crate::error::{Error, Result};
use crate::os::descriptors;
use crate::runtime::settings;
use crate::{ensure, error};
use libc::{c_char, c_int, c_void};
use once_cell::sync::OnceCell;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr;

/// The version of the interface that Tutti is written to. Every later release, 2.x included, still serves it.
pub const API_VERSION: u32 = 1 << 16 | 9;

type GetInfo = unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int;

/// The few exported functions. All others are reached through the tables in libfabric's objects.
pub struct Library {
    pub getinfo: GetInfo,
    pub dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    version: u32,
    _file: libloading::Library,
}

impl Library {
    /// Loads the file that the settings name, or the system's libfabric. It is never unloaded.
    pub fn load() -> Result<&'static Library> {
        static LOADED: OnceCell<Library> = OnceCell::new();
        descriptors::reserve_standard();
        let file = settings::get().libfabric.as_deref().unwrap_or("libfabric.so.1");
        LOADED.get_or_try_init(|| {
            let library = keeping_signal_handlers(|| Self::open(file)).map_err(|why| {
                error!(Other, "cannot load libfabric ({why}): install it, or name its file in TUTTI_LIBFABRIC")
            })?;
            let version = library.version();
            ensure!(library.version >= API_VERSION, Other, "{file} is libfabric {version}, but 1.9 is needed");
            Ok(library)
        })
    }

    fn open(file: &str) -> std::result::Result<Library, libloading::Error> {
        // SAFETY: the file is libfabric, whose manual gives these signatures, and `_file` keeps it loaded.
        unsafe {
            let file = libloading::Library::new(file)?;
            Ok(Library {
                getinfo: *file.get(b"fi_getinfo")?,
                dupinfo: *file.get(b"fi_dupinfo")?,
                freeinfo: *file.get(b"fi_freeinfo")?,
                fabric: *file.get(b"fi_fabric")?,
                strerror: *file.get(b"fi_strerror")?,
                version: file.get::<unsafe extern "C" fn() -> u32>(b"fi_version")?(),
                _file: file,
            })
        }
    }

    pub fn version(&self) -> String {
        format!("{}.{}", self.version >> 16, self.version & 0xffff)
    }

    /// Turns a negative result of `call` into an error.
    pub fn check(&self, call: &str, result: isize) -> Result<()> {
        if result < 0 { Err(self.error(call, result)) } else { Ok(()) }
    }

    /// `code` may have either sign.
    #[cold]
    pub fn error(&self, call: &str, code: isize) -> Error {
        // SAFETY: `fi_strerror` takes any number, and returns a static string.
        let why = unsafe { text((self.strerror)(code.unsigned_abs() as c_int)) };
        error!(Other, "libfabric: {call} failed: {why}")
    }
}

/// Calls a function from the table of a libfabric object, as the inline functions of its headers do.
macro_rules! dispatch {
    ($table:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match (*$table).$function {
            Some(function) => function($($argument),*) as isize,
            None => -(libc::ENOSYS as isize),
        }
    };
}
pub(super) use dispatch;

/// # Safety
/// `string` is null or a C string.
pub unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// Runs `work`, then puts back the program's signal handlers: some providers and their libraries install their own.
pub fn keeping_signal_handlers<T>(work: impl FnOnce() -> T) -> T {
    let before: Vec<_> = (1..=libc::SIGSYS).filter_map(|signal| Some((signal, signal_action(signal)?))).collect();
    let result = work();
    for (signal, action) in before {
        if signal_action(signal).is_some_and(|now| now.sa_sigaction != action.sa_sigaction) {
            // SAFETY: the action is the one that this signal had a moment ago.
            unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
        }
    }
    result
}

fn signal_action(signal: c_int) -> Option<libc::sigaction> {
    let mut action = MaybeUninit::zeroed();
    // SAFETY: the call only fills `action`, for which zeros are valid too.
    unsafe { (libc::sigaction(signal, ptr::null(), action.as_mut_ptr()) == 0).then(|| action.assume_init()) }
}
