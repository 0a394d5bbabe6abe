//! Reading and writing another process's memory in one copy, which the kernel may refuse at any time.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::io;

type Copier = unsafe extern "C" fn(i32, *const libc::iovec, u64, *const libc::iovec, u64, u64) -> isize;

/// The kernel stops short of 2 GiB in one call.
const LONGEST: usize = 1 << 30;

/// Bytes at some distance from a base address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C)]
pub struct Extent {
    pub start: u64,
    pub length: u64,
}

/// Whether this process may copy to and from `pid`. The kernel checks that before it finds the address bad.
pub fn is_open(pid: u32) -> bool {
    let null = [Extent { start: 0, length: 1 }];
    let is_only_a_fault =
        |result: io::Result<()>| result.is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT));
    is_only_a_fault(read(pid, 0, &null, &mut [0])) && is_only_a_fault(write(pid, 0, &null, &[0]))
}

/// Fills `out` from the extents, whose lengths add up to its own and to less than 2 GiB.
pub fn read(pid: u32, base: u64, extents: &[Extent], out: &mut [u8]) -> io::Result<()> {
    // SAFETY: the slice is valid for writing.
    unsafe { copy(libc::process_vm_readv, pid, base, extents, out) }
}

/// The reverse of [`read`].
pub fn write(pid: u32, base: u64, extents: &[Extent], data: &[u8]) -> io::Result<()> {
    // SAFETY: this call only reads the slice.
    unsafe { copy(libc::process_vm_writev, pid, base, extents, std::ptr::from_ref(data).cast_mut()) }
}

/// Fills `out` from `address`, whatever its length.
pub fn read_run(pid: u32, address: u64, out: &mut [u8]) -> io::Result<()> {
    out.chunks_mut(LONGEST).enumerate().try_for_each(|(index, out)| read(pid, address, &[chunk(index, out)], out))
}

fn chunk(index: usize, bytes: &[u8]) -> Extent {
    Extent { start: (index * LONGEST) as u64, length: bytes.len() as u64 }
}

unsafe fn copy(call: Copier, pid: u32, base: u64, extents: &[Extent], local: *mut [u8]) -> io::Result<()> {
    let mut done = 0;
    for batch in extents.chunks(libc::UIO_MAXIOV as usize) {
        let vector = |e: &Extent| libc::iovec { iov_base: base.wrapping_add(e.start) as _, iov_len: e.length as usize };
        let there: SmallVec<[_; 2]> = batch.iter().map(vector).collect();
        let bytes = there.iter().map(|vector| vector.iov_len).sum();
        assert!(done + bytes <= local.len());
        let here = libc::iovec { iov_base: local.cast::<u8>().wrapping_add(done).cast(), iov_len: bytes };
        // SAFETY: `here` lies in `local`, and the kernel checks the other process's addresses.
        match unsafe { call(pid as i32, &here, 1, there.as_ptr(), there.len() as u64, 0) } {
            -1 => return Err(io::Error::last_os_error()),
            copied if copied as usize != bytes => return Err(io::Error::from_raw_os_error(libc::EFAULT)),
            _ => done += bytes,
        }
    }
    Ok(())
}
