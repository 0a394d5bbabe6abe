//! Starts the program over with another setting for the loader, while none of its code has run.

use crate::kernel::{self, File};
use crate::text::{after, join, strings_of};
use core::ffi::c_char;
use core::ptr::null;

/// Linux takes at most 6 MiB of arguments and environment, with their pointers.
const ROOM: usize = 6 << 20;

/// `variable` ends with its `=`, and `setting` is the whole new entry, in parts. Returns only on failure.
///
/// # Safety
/// `environment` must be a null-ended list of C strings.
pub unsafe fn with(environment: *const *const c_char, variable: &[u8], setting: &[&[u8]]) -> Option<()> {
    // SAFETY: zeros are bytes and null pointers; the caller's promise; and both new lists end with a null pointer.
    unsafe {
        let text = kernel::zeroed::<u8>(ROOM)?;
        // Where the loader itself is the program, its own arguments are gone from the stack.
        let length = File::open(c"/proc/self/cmdline".as_ptr())?.read_at(0, text)?;
        let (command_line, rest) = text.split_at_mut_checked(length)?;
        let words = || command_line.split_inclusive(|&byte| byte == 0).map(|word| word.as_ptr().cast());
        let kept = strings_of(environment).filter(|entry| after(entry, variable).is_none());
        let entries = kept.map(|entry| entry.as_ptr().cast()).chain([join(rest, setting)?, null()]);
        let pointers = kernel::zeroed::<*const c_char>(ROOM / size_of::<usize>())?;
        let mut places = pointers.iter_mut();
        for pointer in words().chain([null()]).chain(entries) {
            *places.next()? = pointer;
        }
        kernel::execute_again(pointers.as_ptr(), pointers.as_ptr().add(words().count() + 1))
    }
}
