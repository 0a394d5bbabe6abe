//! Puts ranks under the auditor, which gives them Tutti, and stops those that get their vendor's library instead.

use super::processes;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const NAME: &str = "libtutti-audit.so";

/// Open MPI's own library cannot reach us, and would make each rank a job of one. It refuses to start without a
/// component that was asked for, and prints that name, of at most 63 characters.
pub const OPEN_MPI_GUARD: (&str, &str) = ("OMPI_MCA_hook", "Tutti-is-missing-here-or-the-program-is-linked-statically");

fn path() -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.parent()?.parent()?.join("lib/tutti").join(NAME))
}

/// The value of `LD_AUDIT` that makes the dynamic loader find this installation's libraries in place of any MPI's.
pub fn added_to(present: Option<&OsStr>) -> Option<OsString> {
    let ours = path()?;
    let others = present
        .into_iter()
        .flat_map(std::env::split_paths)
        .filter(|other| !other.ends_with(NAME) && other.file_name().is_some());
    ours.exists().then(|| std::env::join_paths([ours].into_iter().chain(others)).ok())?
}

/// With an auditor loaded, the clean-up that Valgrind asks of glibc at exit frees memory that `malloc` never gave out.
/// The user's options come later, and so win.
pub fn valgrind_options(present: Option<&OsStr>) -> OsString {
    const OURS: &str = "--run-libc-freeres=no";
    match present {
        Some(options) if options.as_bytes().starts_with(OURS.as_bytes()) => options.to_owned(),
        Some(options) => [OsStr::new(OURS), options].join(OsStr::new(" ")),
        None => OURS.into(),
    }
}

/// For a rank that opens PMI-1, as MPICH's own library does: the error, if one of its processes cannot see Tutti.
pub fn missing_under(leader: u32) -> Option<String> {
    let ours = path()?;
    let relative = ours.strip_prefix("/").ok()?;
    let lacks_it = |pid| {
        let root = Path::new("/proc").join(format!("{pid}/root"));
        matches!(root.join(relative).try_exists(), Ok(false)) && root.exists()
    };
    processes::tree(leader).into_iter().any(lacks_it).then(|| {
        format!(
            "the program has started on its vendor's MPI library, since {} is missing on this host or in this \
             container; install or mount Tutti there, at the same path",
            ours.display()
        )
    })
}
