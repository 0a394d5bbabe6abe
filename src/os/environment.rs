//! Defaults for the environment variables that another library reads as it starts.

use libc::c_char;
use parking_lot::Mutex;
use std::ffi::CString;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

unsafe extern "C" {
    static environ: AtomicPtr<*mut c_char>;
}

/// Keeps them within reach, or a leak checker would report them.
static COPIES: Mutex<Vec<AtomicPtr<*mut c_char>>> = Mutex::new(Vec::new());

/// Runs `work` with these variables, where the user has not set them.
///
/// `setenv` may free the list while another thread of the program reads it. So a longer copy stands in for the list,
/// and is never freed.
pub fn with_defaults<T>(defaults: &[(&str, String)], work: impl FnOnce() -> T) -> T {
    // SAFETY: the C library defines this pointer, and an atomic one has its layout.
    let current = unsafe { &environ };
    let original = current.load(SeqCst);
    let unset = defaults.iter().filter(|(name, _)| std::env::var_os(name).is_none());
    let added = unset.filter_map(|(name, value)| CString::new(format!("{name}={value}")).ok()).map(CString::into_raw);
    let entries = || {
        let list = current.load(SeqCst);
        // SAFETY: the list is null, or ends with a null.
        let entry = move |index| (!list.is_null()).then(|| unsafe { *list.add(index) });
        (0..).map_while(entry).take_while(|entry| !entry.is_null())
    };
    let extended: Vec<_> = entries().chain(added).collect();
    let copy = [&extended[..], &[ptr::null_mut()]].concat().leak().as_mut_ptr();
    COPIES.lock().push(AtomicPtr::new(copy));
    current.store(copy, SeqCst);
    let result = work();
    // If `work` has changed the environment, all of it stays.
    if entries().eq(extended) {
        _ = current.compare_exchange(copy, original, SeqCst, SeqCst);
    }
    result
}
