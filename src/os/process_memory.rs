//! Reading and writing another process's memory in one copy, which the kernel may refuse at any time.

use std::io;

pub(super) type Copier = unsafe extern "C" fn(i32, *const libc::iovec, u64, *const libc::iovec, u64, u64) -> isize;

/// Fills `out` from `address` in process `pid`.
pub fn read(pid: u32, address: u64, out: &mut [u8]) -> io::Result<()> {
    // SAFETY: the slice is valid for writing.
    unsafe { copy(libc::process_vm_readv, pid, address, out) }
}

/// The reverse of [`read`].
pub fn write(pid: u32, address: u64, data: &[u8]) -> io::Result<()> {
    // SAFETY: this call only reads the slice.
    unsafe { copy(libc::process_vm_writev, pid, address, std::ptr::from_ref(data).cast_mut()) }
}

unsafe fn copy(call: Copier, pid: u32, address: u64, local: *mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while done < local.len() {
        let iov_len = local.len() - done;
        let here = libc::iovec { iov_base: local.cast::<u8>().wrapping_add(done).cast(), iov_len };
        let there = libc::iovec { iov_base: address.wrapping_add(done as u64) as _, iov_len };
        // SAFETY: `here` lies in `local`, and the kernel checks the other process's addresses itself.
        done += match unsafe { call(pid as _, &here, 1, &there, 1, 0) } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            copied => copied as usize,
        };
    }
    Ok(())
}
