//! Reading another process's memory in one copy, which the kernel may refuse at any time.

use std::io;

/// Fills `out` from `address` in process `pid`.
pub fn read(pid: u32, mut address: u64, mut out: &mut [u8]) -> io::Result<()> {
    while !out.is_empty() {
        let here = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
        let there = libc::iovec { iov_base: address as _, iov_len: out.len() };
        // SAFETY: the kernel writes only to `out`, and checks the other process's addresses itself.
        let copied = match unsafe { libc::process_vm_readv(pid as _, &here, 1, &there, 1, 0) } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            copied => copied as usize,
        };
        address += copied as u64;
        out = &mut out[copied..];
    }
    Ok(())
}
