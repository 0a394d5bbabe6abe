//! Makes the dynamic loader load Tutti wherever a program asks for an MPI library.
//!
//! This is `libtutti-audit.so`, which `mpiexec` puts in `LD_AUDIT`, and with the `preload` feature the code of the two
//! `LD_PRELOAD` libraries. Both run inside the loader, where no C library is ready for use.

// Only the `audit` profile aborts. Lints and tests build it with the standard library.
#![cfg_attr(panic = "abort", no_std)]
#![no_builtins]

#[cfg(not(feature = "preload"))]
mod auditor;
mod kernel;
mod names;
#[cfg(any(feature = "preload", test))]
mod preload;
mod restart;
#[cfg(not(feature = "preload"))]
mod static_tls;
#[path = "../../os/arch/system_call.rs"]
mod system_call;
mod text;

const LONGEST_PATH: usize = 4096;

/// The public start of the loader's record of a file.
#[repr(C)]
struct LinkMap {
    load_bias: usize,
    name: *const core::ffi::c_char,
    dynamic_section: *const u8,
    next: Option<&'static LinkMap>,
}

/// Nothing here can panic.
#[cfg(panic = "abort")]
#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
