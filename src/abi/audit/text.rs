//! Strings and paths, without a C library and without a way to panic.

use core::ffi::c_char;

pub const AUDIT_VARIABLE: &[u8] = b"LD_AUDIT=";
pub const AUDIT_LIBRARY: &[u8] = b"libtutti-audit.so";

/// `strip_prefix` without `memcmp`.
pub fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.iter().zip(prefix).all(|(a, b)| a == b).then_some(rest)
}

/// `CStr::from_ptr` without `strlen`.
///
/// # Safety
/// `string` must be a C string that outlives the result.
pub unsafe fn bytes_of<'a>(string: *const c_char) -> &'a [u8] {
    // SAFETY: every byte up to the first zero belongs to the string.
    unsafe { core::slice::from_raw_parts(string.cast(), (0..).take_while(|&index| *string.add(index) != 0).count()) }
}

/// # Safety
/// `list` must be a null-ended list of C strings that outlive the result.
pub unsafe fn strings_of<'a>(list: *const *const c_char) -> impl Iterator<Item = &'a [u8]> {
    // SAFETY: every entry up to the first null one is a C string.
    unsafe {
        (0..).map(move |index| *list.add(index)).take_while(|entry| !entry.is_null()).map(|entry| bytes_of(entry))
    }
}

/// The directory, with its last slash, and the file's name.
pub fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    let start = path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    path.split_at_checked(start).unwrap_or_default()
}

pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    matches!(after(a, b), Some([]))
}

/// The directory of our own entry in a value of `LD_AUDIT`.
pub fn audit_directory(list: &[u8]) -> Option<&[u8]> {
    let mut entries = list.split(|&byte| byte == b':').map(split_path);
    entries.find(|(_, file)| is_same(file, AUDIT_LIBRARY)).map(|(directory, _)| directory)
}

/// Writes `parts` and a final zero into `buffer`, if they fit.
pub fn join(buffer: &mut [u8], parts: &[&[u8]]) -> Option<*const c_char> {
    let mut places = buffer.iter_mut();
    for &byte in parts.iter().copied().flatten().chain(&[0]) {
        *places.next()? = byte;
    }
    Some(buffer.as_ptr().cast())
}
