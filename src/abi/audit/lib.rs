//! An `LD_AUDIT` library that makes the dynamic loader load Tutti wherever a program asks for an MPI library.
//!
//! It sees each name before any search path does, so it also wins against `DT_RPATH` and serves `dlopen`. It is loaded
//! into every process of a job, in a namespace of its own, and so uses no C library: that would be a second copy.
//! The loader calls it with its lock held, so no two calls overlap.

// Only the `audit` profile aborts. Lints and tests build it with the standard library.
#![cfg_attr(panic = "abort", no_std)]
#![no_builtins]

use core::ffi::{c_char, c_int, c_uint};

const OWN_NAME: &[u8] = b"/lib/tutti/libtutti-audit.so";
const LONGEST_PATH: usize = 4096;
/// `la_objsearch` sees the name as the program gave it.
const LA_SER_ORIG: c_uint = 1;

#[derive(Clone, Copy)]
enum Abi {
    Standard,
    Mpich,
    OpenMpi,
}

/// The names that programs ask for, each with its ABI.
const NAMES: [(&[u8], Abi); 13] = [
    (b"libmpi_abi.so.1", Abi::Standard),
    (b"libmpi.so.12", Abi::Mpich),
    (b"libmpich.so.12", Abi::Mpich),
    (b"libmpi.so.0", Abi::Mpich),
    (b"libmpifort.so.12", Abi::Mpich),
    (b"libmpichfort.so.12", Abi::Mpich),
    (b"libmpicxx.so.12", Abi::Mpich),
    (b"libmpichcxx.so.12", Abi::Mpich),
    (b"libmpi.so.40", Abi::OpenMpi),
    (b"libmpi_mpifh.so.40", Abi::OpenMpi),
    (b"libmpi_usempif08.so.40", Abi::OpenMpi),
    (b"libmpi_usempi_ignore_tkr.so.40", Abi::OpenMpi),
    (b"libmpi_cxx.so.40", Abi::OpenMpi),
];

struct State {
    /// The installation's prefix, and then the rest of the latest answer.
    path: [u8; LONGEST_PATH],
    prefix_length: Option<usize>,
    /// The first ABI that the process asked for.
    loaded: Option<Abi>,
}

static mut STATE: State = State { path: [0; LONGEST_PATH], prefix_length: None, loaded: None };

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = find_prefix;

/// Learns the installation's prefix from our own entry in `LD_AUDIT`.
unsafe extern "C" fn find_prefix(_count: c_int, _arguments: *const *const c_char, environment: *const *const c_char) {
    // SAFETY: glibc passes constructors the environment, a null-ended list of C strings, and nothing else runs yet.
    let (state, mut variables) = unsafe {
        let pointers = (0..).map(|index| *environment.add(index)).take_while(|variable| !variable.is_null());
        (&mut *core::ptr::addr_of_mut!(STATE), pointers.map(|variable| bytes_of(variable)))
    };
    let list = variables.find_map(|variable| after(variable, b"LD_AUDIT=")).unwrap_or_default();
    let prefix = list.split(|&byte| byte == b':').find_map(|entry| {
        let (prefix, rest) = entry.split_at_checked(entry.len().checked_sub(OWN_NAME.len())?)?;
        after(rest, OWN_NAME).map(|_| prefix)
    });
    state.prefix_length = prefix.and_then(|prefix| state.write(0, prefix));
}

#[unsafe(no_mangle)]
extern "C" fn la_version(_offered: c_uint) -> c_uint {
    1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const c_char, _cookie: *mut usize, stage: c_uint) -> *const c_char {
    if stage != LA_SER_ORIG {
        return name;
    }
    // SAFETY: the name is a C string, and calls do not overlap.
    let (state, path) = unsafe { (&mut *core::ptr::addr_of_mut!(STATE), bytes_of(name)) };
    state.redirect(path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)).unwrap_or(name)
}

impl State {
    fn redirect(&mut self, asked: &[u8]) -> Option<*const c_char> {
        let (name, abi) = self.identify(asked)?;
        self.loaded.get_or_insert(abi);
        let directory: &[u8] = if matches!(abi, Abi::Standard) { b"/lib/" } else { b"/lib/tutti/" };
        [directory, name, b"\0"].into_iter().try_fold(self.prefix_length?, |end, part| self.write(end, part))?;
        Some(self.path.as_ptr().cast())
    }

    fn identify(&self, asked: &[u8]) -> Option<(&'static [u8], Abi)> {
        if matches!(after(asked, b"libmpi.so"), Some([])) {
            let abi = self.loaded.unwrap_or(Abi::Mpich) as u8;
            return NAMES.iter().copied().find(|(_, other)| *other as u8 == abi);
        }
        // Also a longer version, as in `libmpi.so.40.30.4`, or none, as in `libmpich.so`.
        let fits = |name| matches!(after(asked, name), Some([] | [b'.', ..]));
        let is_unversioned = |name| matches!((asked, after(name, asked)), ([.., b's', b'o'], Some([b'.', ..])));
        NAMES.iter().copied().find(|(name, _)| fits(name) || is_unversioned(name))
    }

    /// Returns where `part` ends, if it fits.
    fn write(&mut self, start: usize, part: &[u8]) -> Option<usize> {
        let end = start.checked_add(part.len())?;
        self.path.get_mut(start..end)?.iter_mut().zip(part).for_each(|(to, from)| *to = *from);
        Some(end)
    }
}

/// `strip_prefix` without `memcmp`.
fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.iter().zip(prefix).all(|(a, b)| a == b).then_some(rest)
}

/// `CStr::from_ptr` without `strlen`.
///
/// # Safety
/// `string` must be a C string that outlives the result.
unsafe fn bytes_of<'a>(string: *const c_char) -> &'a [u8] {
    // SAFETY: every byte up to the first zero belongs to the string.
    unsafe { core::slice::from_raw_parts(string.cast(), (0..).take_while(|&index| *string.add(index) != 0).count()) }
}

/// Nothing above can panic.
#[cfg(panic = "abort")]
#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redirect_all(names: &[&str]) -> Vec<String> {
        let mut state = State { path: [0; LONGEST_PATH], prefix_length: None, loaded: None };
        state.prefix_length = state.write(0, b"/p");
        // SAFETY: an answer is a C string, and is copied before the next.
        let text = |path| String::from_utf8_lossy(unsafe { bytes_of(path) }).into_owned();
        names.iter().filter_map(|name| state.redirect(name.as_bytes()).map(text)).collect()
    }

    #[test]
    fn only_mpi_names_are_redirected() {
        let others = ["libm.so.6", "libmpi.so.120", "libmpi.so.1", "libmpi.so.20", "libmpi_other.so.40", "libmpi", ""];
        assert!(redirect_all(&others).is_empty());
        assert_eq!(
            redirect_all(&["libmpi.so.40.30.4", "libmpich.so", "libmpi_abi.so"]),
            ["/p/lib/tutti/libmpi.so.40", "/p/lib/tutti/libmpich.so.12", "/p/lib/libmpi_abi.so.1"]
        );
    }

    #[test]
    fn the_bare_name_is_the_abi_in_use() {
        assert_eq!(redirect_all(&["libmpi.so"]), ["/p/lib/tutti/libmpi.so.12"]);
        assert_eq!(redirect_all(&["libmpi_cxx.so.40", "libmpi.so"])[1], "/p/lib/tutti/libmpi.so.40");
        assert_eq!(redirect_all(&["libmpi_abi.so.1", "libmpi.so"])[1], "/p/lib/libmpi_abi.so.1");
    }
}
