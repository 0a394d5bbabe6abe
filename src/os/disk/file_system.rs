//! What a file system's cache does with a file that several hosts use.

use rustix::fs;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const NFS: u32 = 0x6969;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileSystem {
    /// This host's page cache is the only one, and a mapping of it is cheap.
    Local,
    /// A write changes only its own bytes, whichever host makes it.
    Coherent,
    /// A client's cache goes stale, and writes back whole pages. Direct I/O passes it by, at any alignment.
    Nfs,
    /// It may cache like NFS, and may refuse direct I/O or ignore the request for it.
    Unknown,
}

impl FileSystem {
    pub fn of(file: &File) -> Self {
        match fs::fstatfs(file).map_or(0, |about| about.f_type as u32) {
            // ext4, XFS, Btrfs, F2FS, tmpfs, overlayfs
            0xef53 | 0x5846_5342 | 0x9123_683e | 0xf2f5_2010 | 0x0102_1994 | 0x794c_7630 => Self::Local,
            // On one host: ZFS, bcachefs, JFS, ramfs, FAT, exFAT, SquashFS, EROFS
            0x2fc1_2fc1 | 0xca45_1a4e | 0x3153_464a | 0x8584_58f6 | 0x4d44 | 0x2011_bab0 | 0x7371_7368
            | 0xe0f5_e1e2 => Self::Coherent,
            // Parallel: Lustre, GPFS, BeeGFS, PanFS, CephFS, GFS2, OCFS2
            0x0bd0_0bd0 | 0x4750_4653 | 0x1983_0326 | 0xaad7_aaea | 0x00c3_6400 | 0x0116_1970 | 0x7461_636f => {
                Self::Coherent
            }
            _ if file.metadata().is_ok_and(|about| !about.is_file()) => Self::Coherent,
            NFS => Self::Nfs,
            _ => Self::Unknown,
        }
    }
}

/// Whether the folder that `path` would be in is served by NFS.
pub fn is_on_nfs(path: &Path) -> bool {
    fs::statfs(path.with_file_name(".")).is_ok_and(|about| about.f_type as u32 == NFS)
}

fn c_string(path: &Path) -> Option<CString> {
    CString::new(path.as_os_str().as_bytes()).ok()
}

/// Has an NFS client look up a name that it knows, even if its folder's times are too coarse to show a change.
///
/// The client does that for the name of a new link. A link to a folder is always refused, so this changes nothing.
pub(super) fn look_up_anew(path: &Path) {
    let _ = std::fs::hard_link("/", path);
}

/// Has the client ask the server about the file, so that it learns the size and notices changes.
pub(super) fn revalidate(file: &File) {
    ask_server(file.as_raw_fd(), c"");
}

/// The same for each folder on the way to `path`: a client trusts what it knows of a name until its folder changes.
pub fn revalidate_folders(path: &Path) {
    let folders: Vec<_> = path.ancestors().skip(1).collect();
    for name in folders.iter().rev().filter_map(|folder| c_string(folder)) {
        ask_server(libc::AT_FDCWD, &name);
    }
}

/// A failure shows in the call that follows.
fn ask_server(base: RawFd, name: &CStr) {
    let flags = libc::AT_EMPTY_PATH | libc::AT_STATX_FORCE_SYNC;
    // SAFETY: the name is a C string, and the structure is plain data that is valid for writing.
    unsafe { libc::statx(base, name.as_ptr(), flags, libc::STATX_BASIC_STATS, &mut std::mem::zeroed()) };
}
