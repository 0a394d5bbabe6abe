//! The error classes of what the operating system reports about a file.

use crate::error::{Class, Error};
use std::io;
use std::path::Path;

/// The error for a failure to do `action`, such as "write to", with the file at `path`.
#[cold]
pub fn failure(action: &str, path: &Path, cause: io::Error) -> Error {
    let class = match cause.raw_os_error().unwrap_or(libc::EIO) {
        libc::ENOENT => Class::NoSuchFile,
        libc::EEXIST => Class::FileExists,
        libc::EACCES | libc::EPERM => Class::Access,
        libc::EROFS => Class::ReadOnly,
        libc::ENOSPC => Class::NoSpace,
        libc::EDQUOT => Class::Quota,
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => Class::BadFile,
        libc::ETXTBSY | libc::EBUSY => Class::FileInUse,
        libc::ENOMEM => Class::NoMem,
        libc::ESPIPE | libc::ENOLCK | libc::ENOSYS | libc::EOPNOTSUPP => Class::UnsupportedOperation,
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {action} {path:?}: {cause}"))
}
