//! The process and the thread that call the library.

/// Names a thread without touching its thread-local storage, which may be gone in an exit handler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Thread(libc::pthread_t);

impl Thread {
    pub fn current() -> Self {
        // SAFETY: the call has no preconditions.
        Self(unsafe { libc::pthread_self() })
    }
}

/// Runs `handler` when the process exits normally.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the C library runs the handler at the latest when this library is unloaded.
    unsafe { libc::atexit(handler) };
}
