//! Opening a file on all ranks, and finding out what keeps their writes apart.

use super::failure::failure;
use super::party::Party;
use crate::error::Result;
use crate::os::disk::{self, Disk, FileSystem, Protection};
use crate::os::{descriptors, lock};
use crate::{ensure, error};
use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// ROMIO's users name a driver in front of a file's name. All of these are reached through the same system calls.
const DRIVER_PREFIXES: [&str; 7] = [PLAIN_DRIVER, "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:", "beegfs:"];
/// The driver for file systems that keep the hosts' writes apart themselves.
const PLAIN_DRIVER: &str = "ufs:";
/// Locks are tried out from here on, far behind any data.
const TRIAL_OFFSET: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

#[derive(Clone, Copy, Debug)]
pub struct Mode {
    /// The number that the user passed.
    pub amode: i32,
    pub permission: Permission,
    pub create: bool,
    pub exclusive: bool,
    pub append: bool,
    pub sequential: bool,
    pub delete_on_close: bool,
}

pub fn path_of(name: &[u8]) -> &Path {
    let bare = DRIVER_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix.as_bytes()));
    Path::new(OsStr::from_bytes(bare.unwrap_or(name)))
}

pub fn delete(name: &[u8]) -> Result<()> {
    remove(path_of(name))
}

pub fn remove(path: &Path) -> Result<()> {
    with_name(path, || fs::remove_file(path)).map_err(|cause| failure("delete", path, cause))
}

/// Runs a system call on a file that another host may have made or replaced just now.
fn with_name<T>(path: &Path, call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    lock::released(|| match call() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle) => {
            disk::revalidate_folders(path);
            call()
        }
        result => result,
    })
}

impl Mode {
    pub(super) fn check(self) -> Result<Self> {
        let creates = self.create || self.exclusive;
        ensure!(
            self.permission != Permission::ReadOnly || !creates,
            Amode,
            "MPI_MODE_RDONLY excludes MPI_MODE_CREATE and MPI_MODE_EXCL"
        );
        ensure!(
            self.permission != Permission::ReadWrite || !self.sequential,
            Amode,
            "MPI_MODE_RDWR excludes MPI_MODE_SEQUENTIAL"
        );
        Ok(self)
    }

    /// Only the leader creates the file, with the `permissions` that are given. Other ranks come after it.
    pub(super) fn open(self, path: &Path, permissions: Option<u32>) -> Result<Disk> {
        let mut options = OpenOptions::new();
        options.read(true).write(self.permission != Permission::ReadOnly);
        if let Some(permissions) = permissions.filter(|_| self.create) {
            options.create(true).create_new(self.exclusive).mode(permissions);
        }
        let open = || match options.open(path) {
            // Reading is asked for only because a mapping needs it.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied && self.permission == Permission::WriteOnly =>
            {
                options.clone().read(false).open(path)
            }
            // Where times are coarse, only this makes a client ask again for a name that it found missing.
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.create && disk::is_on_nfs(path) => {
                options.clone().create(true).open(path)
            }
            Ok(file) if file.metadata()?.is_dir() => Err(io::Error::from_raw_os_error(libc::EISDIR)),
            opened => opened,
        };
        let open = || descriptors::above_standard(open).map(Disk::new);
        let is_new = permissions.is_some() && self.create && self.exclusive;
        let open_current = || open().and_then(|disk| if is_new || disk.is_named(path) { Ok(disk) } else { open() });
        with_name(path, open_current).map_err(|cause| failure("open", path, cause))
    }
}

/// Collective, and fails on all ranks if one could not open the file.
///
/// One rank on an unknown file system makes all lock: another may be on the server, and see a local one.
pub fn protect(party: &Party, name: &[u8], disk: Result<Disk>) -> Result<Disk> {
    let is_unknown = disk.as_ref().map(|disk| disk.file_system() == FileSystem::Unknown).map_err(Clone::clone);
    let is_any_unknown = party.gather(is_unknown)?.contains(&true);
    let mut disk = disk?;
    if is_any_unknown && try_locks(party, &disk, true)?.is_ok() {
        disk.protection = Protection::Locks;
    } else if name.starts_with(PLAIN_DRIVER.as_bytes()) {
        disk.protection = Protection::Waived;
    }
    Ok(disk)
}

/// Collective. The inner error, which all ranks get, says why range locks cannot be relied on.
///
/// Some mounts grant every lock and keep it to their own host. So the leader takes one, and if any rank says that it
/// `must_be_seen`, the others look for it.
pub fn try_locks(party: &Party, disk: &Disk, must_be_seen: bool) -> Result<Result<()>> {
    let refused = |cause| error!(UnsupportedOperation, "the file system refuses range locks: {cause}");
    let offset = TRIAL_OFFSET + u64::from(party.channel().context().0 as u32);
    let held = party.is_leader().then(|| lock::released(|| disk.try_lock(offset..offset + 1))).transpose();
    let must_be_seen = party.gather(Ok(must_be_seen))?.contains(&true);
    let is_seen = match &held {
        Ok(Some(_)) => Ok(true),
        Ok(None) => lock::released(|| disk.is_locked(offset..offset + 1)).map_err(refused),
        Err(cause) => Err(refused(io::Error::new(cause.kind(), cause.to_string()))),
    };
    let verdict = is_seen.and_then(|is_seen| {
        let rank = party.rank().0;
        ensure!(
            is_seen || !must_be_seen,
            UnsupportedOperation,
            "rank {rank} does not see the range locks of rank 0: is the file system mounted with local locks?"
        );
        Ok(true)
    });
    Ok(party.gather(Ok(verdict))?.into_iter().try_for_each(|verdict| verdict.map(drop)))
}
