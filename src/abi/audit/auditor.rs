//! Rewrites library names before any search path sees them, so it wins against `DT_RPATH` and serves `dlopen` too.
//!
//! The loader calls it with its lock held, so no two calls overlap.

use crate::names::{Abi, identify};
use crate::static_tls::Tally;
use crate::text::{AUDIT_VARIABLE, after, audit_directory, bytes_of, join, split_path, strings_of};
use crate::{LONGEST_PATH, LinkMap};
use core::ffi::{c_char, c_int, c_uint};

/// `la_objsearch` sees the name as the program gave it.
const LA_SER_ORIG: c_uint = 1;
/// `la_activity` reports that the loader has added all that it was adding.
const LA_ACT_CONSISTENT: c_uint = 0;

struct State {
    /// Where this library is, as a C string. A copy, since a program may write over its environment.
    directory: [u8; LONGEST_PATH / 2],
    answer: [u8; LONGEST_PATH / 2],
    /// The first ABI that the process asked for.
    in_use: Option<Abi>,
    static_tls: Tally,
}

static mut STATE: State = State::new();

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = read_environment;

#[cfg_attr(test, expect(dead_code, reason = "a test program is no auditor"))]
unsafe extern "C" fn read_environment(
    _count: c_int, _arguments: *const *const c_char, environment: *const *const c_char,
) {
    // SAFETY: glibc passes constructors the environment, and nothing else runs yet.
    let (state, mut variables) = unsafe { (&mut *core::ptr::addr_of_mut!(STATE), strings_of(environment)) };
    state.static_tls = Tally::new(Some(environment));
    let directory =
        variables.find_map(|variable| audit_directory(after(variable, AUDIT_VARIABLE)?)).unwrap_or_default();
    if directory.len() < state.directory.len() {
        join(&mut state.directory, &[directory]);
    }
}

/// Both versions define our calls alike. On Arm, a loader that offers the second refuses the first.
#[unsafe(no_mangle)]
extern "C" fn la_version(offered: c_uint) -> c_uint {
    offered.min(2)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const c_char, _cookie: *mut usize, stage: c_uint) -> *const c_char {
    if stage != LA_SER_ORIG {
        return name;
    }
    // SAFETY: the name is a C string, and calls do not overlap.
    let (state, path) = unsafe { (&mut *core::ptr::addr_of_mut!(STATE), bytes_of(name)) };
    state.redirect(split_path(path).1).unwrap_or(name)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(file: &LinkMap, _namespace: isize, _cookie: *mut usize) -> c_uint {
    // SAFETY: the name is a C string, and calls do not overlap.
    unsafe { (*core::ptr::addr_of_mut!(STATE)).static_tls.add(file.name) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn la_activity(_cookie: *mut usize, activity: c_uint) {
    if activity == LA_ACT_CONSISTENT {
        // SAFETY: calls do not overlap, and the first of these comes before any constructor.
        unsafe { (*core::ptr::addr_of_mut!(STATE)).static_tls.close() };
    }
}

impl State {
    const fn new() -> Self {
        Self {
            directory: [0; LONGEST_PATH / 2],
            answer: [0; LONGEST_PATH / 2],
            in_use: None,
            static_tls: Tally::new(None),
        }
    }

    fn redirect(&mut self, asked: &[u8]) -> Option<*const c_char> {
        let (name, abi) = identify(asked, self.in_use.unwrap_or(Abi::Mpich))?;
        self.in_use.get_or_insert(abi);
        let directory = self.directory.split(|&byte| byte == 0).next()?;
        join(&mut self.answer, &[directory, if abi == Abi::Standard { b"../" } else { b"" }, name])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redirect_all(names: &[&str]) -> Vec<String> {
        let mut state = State::new();
        join(&mut state.directory, &[audit_directory(b"/other.so:/p/libtutti-audit.so").unwrap()]);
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
            ["/p/libmpi.so.40", "/p/libmpich.so.12", "/p/../libmpi_abi.so.1"]
        );
    }

    #[test]
    fn the_bare_name_is_the_abi_in_use() {
        assert_eq!(redirect_all(&["libmpi.so"]), ["/p/libmpi.so.12"]);
        assert_eq!(redirect_all(&["libmpi_cxx.so.40", "libmpi.so"])[1], "/p/libmpi.so.40");
        assert_eq!(redirect_all(&["libmpi_abi.so.1", "libmpi.so"])[1], "/p/../libmpi_abi.so.1");
    }
}
