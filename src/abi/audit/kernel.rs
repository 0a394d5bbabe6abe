//! The few system calls that are needed, made directly: the C library is not ready, and other libraries may wrap it.

use crate::system_call::*;
use core::ffi::c_char;

/// `AT_FDCWD`.
const HERE: usize = -100isize as usize;

/// # Safety
/// The arguments must be valid for the call.
unsafe fn call(number: usize, arguments: [usize; 4]) -> Option<usize> {
    // SAFETY: the caller's promise.
    unsafe { system_call(number, arguments) }.try_into().ok()
}

pub struct File(usize);

impl File {
    /// # Safety
    /// `path` must be a C string.
    pub unsafe fn open(path: *const c_char) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { call(OPEN_AT, [HERE, path as usize, 0, 0]).map(Self) }
    }

    /// Fills `buffer` unless the file ends first, and returns how many bytes that took.
    pub fn read_at(&self, offset: usize, buffer: &mut [u8]) -> Option<usize> {
        let mut filled = 0;
        while let Some(rest @ [_, ..]) = buffer.get_mut(filled..) {
            // SAFETY: the length is that of the slice.
            match unsafe { call(READ_AT, [self.0, rest.as_mut_ptr() as usize, rest.len(), offset + filled]) }? {
                0 => break,
                count => filled += count,
            }
        }
        Some(filled)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { call(CLOSE, [self.0, 0, 0, 0]) };
    }
}

/// Zeros that stay for good, and take memory only where they are written.
///
/// # Safety
/// All zeros must be a valid `T`.
pub unsafe fn zeroed<T>(count: usize) -> Option<&'static mut [T]> {
    const READ_AND_WRITE: usize = 3;
    const PRIVATE_ANONYMOUS_UNRESERVED: usize = 0x4022;
    // SAFETY: the mapping is new, aligned to a page, and long enough.
    unsafe {
        let start = call(MAP, [0, count * size_of::<T>(), READ_AND_WRITE, PRIVATE_ANONYMOUS_UNRESERVED])?;
        Some(core::slice::from_raw_parts_mut(start as *mut T, count))
    }
}

/// Runs this process's program from its start, and returns only if that fails.
///
/// # Safety
/// Both lists must be of C strings, and end with a null pointer.
pub unsafe fn execute_again(arguments: *const *const c_char, environment: *const *const c_char) -> Option<()> {
    let link = c"/proc/self/exe".as_ptr() as usize;
    // SAFETY: the caller's promise; and the length leaves the final zero in place.
    unsafe {
        let path = zeroed::<u8>(crate::LONGEST_PATH)?;
        call(READ_LINK_AT, [HERE, link, path.as_mut_ptr() as usize, path.len() - 1]);
        // By its real name first, which the process is called after.
        call(EXECUTE, [path.as_ptr() as usize, arguments as usize, environment as usize, 0]);
        call(EXECUTE, [link, arguments as usize, environment as usize, 0]).map(drop)
    }
}

#[cfg(any(feature = "preload", test))]
pub fn working_directory() -> Option<&'static [u8]> {
    // SAFETY: the length is that of the buffer.
    unsafe {
        let path = zeroed::<u8>(crate::LONGEST_PATH)?;
        let length_with_zero = call(WORKING_DIRECTORY, [path.as_mut_ptr() as usize, path.len(), 0, 0])?;
        path.get(..length_with_zero.checked_sub(1)?)
    }
}
