//! The MPIR process acquisition interface: the symbols by which a parallel debugger learns the ranks from `mpiexec`.
//!
//! The debugger touches them only while this process is stopped. `mpir.c` tells it their types.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr};

const DEBUG_SPAWNED: i32 = 1;
const DEBUG_ABORTING: i32 = 2;

/// `MPIR_PROCDESC`.
#[repr(C)]
struct Descriptor {
    host_name: *const c_char,
    executable_name: *const c_char,
    pid: i32,
}

macro_rules! variables {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $value:expr;)*) => {
        $($(#[$doc])* #[used] #[unsafe(no_mangle)] static $name: $type = <$type>::new($value);)*
    };
}

variables! {
    /// Set by the debugger.
    MPIR_being_debugged: AtomicI32 = 0;
    MPIR_proctable: AtomicPtr<Descriptor> = null_mut();
    MPIR_proctable_size: AtomicI32 = 0;
    MPIR_debug_state: AtomicI32 = 0;
    MPIR_debug_abort_string: AtomicPtr<c_char> = null_mut();
    /// By its presence, says that this process is no rank.
    MPIR_i_am_starter: AtomicI32 = 0;
    /// By its presence, says that the ranks go on when this process does, with a debugger attached to them or not.
    MPIR_partial_attach_ok: AtomicI32 = 0;
}

/// Its body keeps the compiler from dropping the calls, and from merging it with another function.
#[inline(never)]
#[unsafe(no_mangle)]
extern "C" fn MPIR_Breakpoint() {
    std::hint::black_box(&MPIR_debug_state);
}

pub fn is_being_debugged() -> bool {
    MPIR_being_debugged.load(SeqCst) != 0
}

/// The ranks of the first job. Its memory is never freed, as a debugger may look until the very end.
#[derive(Default)]
pub struct Table {
    rows: &'static mut [Descriptor],
    names: BTreeMap<Vec<u8>, *const c_char>,
    missing: usize,
}

impl Table {
    pub fn new(size: usize) -> Self {
        let rows = (0..size).map(|_| Descriptor { host_name: null_mut(), executable_name: null_mut(), pid: 0 });
        Self { rows: Vec::leak(rows.collect()), names: BTreeMap::new(), missing: size }
    }

    /// Takes ranks with their process ids. The table shows once it has every rank.
    pub fn enter(&mut self, host: &str, executable: &OsStr, pids: &[(u32, u32)]) {
        let [host_name, executable_name] = [host.as_bytes(), executable.as_bytes()]
            .map(|name| *self.names.entry(name.to_vec()).or_insert_with(|| leaked(name)));
        for &(rank, pid) in pids {
            let Some(row) = self.rows.get_mut(rank as usize) else { continue };
            self.missing -= usize::from(row.host_name.is_null());
            *row = Descriptor { host_name, executable_name, pid: pid as i32 };
        }
        if self.missing == 0 {
            MPIR_proctable.store(self.rows.as_mut_ptr(), SeqCst);
            MPIR_proctable_size.store(self.rows.len() as i32, SeqCst);
            MPIR_debug_state.store(DEBUG_SPAWNED, SeqCst);
        }
    }

    /// Lets the debugger attach to the ranks.
    pub fn announce(&self) {
        if self.missing == 0 {
            MPIR_Breakpoint();
        }
    }
}

/// Lets the debugger, if there is one, look at the ranks before they are killed.
pub fn announce_abort(why: &str) {
    if is_being_debugged() {
        MPIR_debug_abort_string.store(leaked(why.as_bytes()), SeqCst);
        MPIR_debug_state.store(DEBUG_ABORTING, SeqCst);
        MPIR_Breakpoint();
    }
}

fn leaked(text: &[u8]) -> *mut c_char {
    CString::new(text).unwrap_or_default().into_raw()
}
