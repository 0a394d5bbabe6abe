//! The error classes of what the operating system reports about a file, and of a lack of memory.

use crate::error;
use crate::error::{Class, Error, Result};
use std::io;
use std::path::Path;

/// The error for a failure to do `action`, such as "write to", with the file at `path`.
#[cold]
pub fn failure(action: &str, path: &Path, cause: io::Error) -> Error {
    let class = match cause.raw_os_error().unwrap_or(libc::EIO) {
        _ if cause.kind() == io::ErrorKind::OutOfMemory => Class::NoMem,
        _ if cause.kind() == io::ErrorKind::Unsupported => Class::UnsupportedOperation,
        libc::ENOENT => Class::NoSuchFile,
        libc::EEXIST => Class::FileExists,
        libc::EACCES | libc::EPERM => Class::Access,
        libc::EROFS => Class::ReadOnly,
        libc::ENOSPC => Class::NoSpace,
        libc::EDQUOT => Class::Quota,
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => Class::BadFile,
        libc::ETXTBSY | libc::EBUSY => Class::FileInUse,
        libc::ESPIPE => Class::UnsupportedOperation,
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {action} {path:?}: {cause}"))
}

/// For memory whose size follows from the user's data or hints.
pub fn zeros<T: bytemuck::Zeroable + Clone>(count: usize) -> Result<Vec<T>> {
    let mut zeros = Vec::new();
    let bytes = count.saturating_mul(size_of::<T>());
    zeros.try_reserve_exact(count).map_err(|_| error!(NoMem, "cannot allocate a temporary buffer of {bytes} bytes"))?;
    zeros.resize(count, T::zeroed());
    Ok(zeros)
}
