//! Starts a program over, under the auditor, if preloading has not kept a vendor's library out.
//!
//! The loader finds what a program needs before what a preloaded library needs, so a preloaded library can stand in for
//! one name only, its own. A program that names another, such as a Fortran library, gets the vendor's. That library
//! would fail to bind to Tutti's, so this runs earlier than any constructor: as the resolver of an indirect function,
//! while the loader relocates. Nothing of the program or the vendor has run by then.

use crate::names::{Abi, identify, names_of};
use crate::text::{
    AUDIT_LIBRARY, AUDIT_VARIABLE, after, audit_directory, bytes_of, is_same, join, split_path, strings_of,
};
use crate::{LONGEST_PATH, LinkMap, kernel, restart};
use core::ffi::c_char;
use core::ptr::addr_of_mut;

#[repr(C)]
struct LoaderState {
    version: i32,
    files: Option<&'static LinkMap>,
}

unsafe extern "C" {
    static _r_debug: LoaderState;
    static _DYNAMIC: u8;
    /// Points at the argument count, which the arguments and then the environment follow.
    static __libc_stack_end: *const *const c_char;
}

#[cfg(not(test))]
core::arch::global_asm!(
    ".type tutti_preload_function, %gnu_indirect_function",
    ".set tutti_preload_function, {resolver}",
    ".pushsection .data.tutti_preload, \"aw\"",
    ".balign 8",
    ".globl tutti_preload",
    "tutti_preload: .quad tutti_preload_function",
    ".popsection",
    resolver = sym resolve,
);

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = claim_other_names;

/// Each file of the process, with its path.
fn files() -> impl Iterator<Item = (&'static LinkMap, &'static [u8])> {
    // SAFETY: the loader lists every file before it relocates any, names each with a C string, and runs alone.
    unsafe { core::iter::successors(_r_debug.files, |file| file.next).map(|file| (file, bytes_of(file.name))) }
}

/// The directory and the name of this library.
fn own_path() -> Option<(&'static [u8], &'static [u8])> {
    files().find(|(file, _)| file.dynamic_section == &raw const _DYNAMIC).map(|(_, path)| split_path(path))
}

/// Nobody calls the function that this chooses.
#[cfg_attr(test, expect(dead_code, reason = "a test program is not preloaded"))]
extern "C" fn resolve() -> usize {
    if let Some((directory, _)) = own_path().filter(|_| files().any(|(_, path)| is_a_vendors(path))) {
        start_over(directory);
    }
    0
}

/// Loads the empty libraries, whose names then lead to Tutti in a later `dlopen`. Were they listed as needed, this
/// library could depend on a vendor's, and be relocated after it.
#[cfg_attr(test, expect(dead_code, reason = "a test program is not preloaded"))]
extern "C" fn claim_other_names() {
    static mut PATH: [u8; LONGEST_PATH] = [0; LONGEST_PATH];
    let Some((directory, own_name)) = own_path() else { return };
    let abi = if is_same(own_name, b"libtutti-openmpi.so") { Abi::OpenMpi } else { Abi::Mpich };
    for name in names_of(abi).chain((abi == Abi::Mpich).then_some(b"libmpi.so".as_slice())) {
        // SAFETY: constructors run one at a time, and the path is a C string.
        unsafe { join(&mut *addr_of_mut!(PATH), &[directory, name]).map(|path| libc::dlopen(path, libc::RTLD_LAZY)) };
    }
}

fn is_a_vendors(path: &[u8]) -> bool {
    let (directory, file) = split_path(path);
    let is_ours = directory.split_last().is_some_and(|(_, directory)| is_same(split_path(directory).1, b"tutti"));
    !is_ours && identify(file, Abi::Mpich).is_some_and(|(_, abi)| abi != Abi::Standard)
}

/// Returns only if the auditor is in place already, or the program cannot be run again.
fn start_over(directory: &[u8]) -> Option<()> {
    // SAFETY: the kernel lays out the stack as said at `__libc_stack_end`.
    unsafe {
        let arguments = __libc_stack_end.add(1);
        let environment = arguments.add(strings_of(arguments).count() + 1);
        let auditors = strings_of(environment).find_map(|entry| after(entry, AUDIT_VARIABLE)).unwrap_or_default();
        audit_directory(auditors).is_none().then_some(())?;
        // The program may change directory before it loads more.
        let (base, slash): (&[u8], &[u8]) =
            if let [b'/', ..] = directory { (b"", b"") } else { (kernel::working_directory()?, b"/") };
        restart::with(
            environment,
            AUDIT_VARIABLE,
            &[AUDIT_VARIABLE, base, slash, directory, AUDIT_LIBRARY, b":", auditors],
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendors_library_is_told_from_ours() {
        let paths =
            ["/usr/lib/libmpich.so.12", "/p/lib/tutti/libmpich.so.12", "/p/lib/libmpi_abi.so.1", "/lib/libc.so.6", ""];
        assert_eq!(paths.map(|path| is_a_vendors(path.as_bytes())), [true, false, false, false, false]);
    }
}
