//! Checked conversions between C's arguments and Rust's values. `name` is the argument's name in the standard.

use super::constants::MPI_UNDEFINED;
use super::types::{MPI_IN_PLACE, MPI_STATUS_IGNORE, MPI_Status};
use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Display;
use std::ptr::NonNull;
use tutti::error;
use tutti::error::{Class, Error, Result};

/// `int`, `MPI_Aint` or `MPI_Count`: lets a call and its `_c` form share one body.
pub trait Int: Copy + Display + 'static {
    fn wide(self) -> i64;
    fn narrow(value: i64) -> Option<Self>;

    /// For results that the standard makes `MPI_UNDEFINED` when they do not fit.
    fn or_undefined(value: impl TryInto<i64>) -> Self {
        let fitting = value.try_into().ok().and_then(Self::narrow);
        fitting.or(Self::narrow(MPI_UNDEFINED.into())).expect("MPI_UNDEFINED fits an int")
    }

    /// For results that must fit.
    fn fit(value: impl TryInto<i64> + Copy + Display, name: &str) -> Result<Self> {
        let fitting = value.try_into().ok().and_then(Self::narrow);
        fitting.ok_or_else(|| error!(ValueTooLarge, "{name} is {value}, which needs the call's _c form"))
    }
}

macro_rules! ints {
    ($($int:ty)*) => {$(
        impl Int for $int {
            #[inline(always)]
            fn wide(self) -> i64 {
                self as i64
            }

            #[inline(always)]
            fn narrow(value: i64) -> Option<Self> {
                Self::try_from(value).ok()
            }
        }
    )*};
}
ints!(c_int isize i64);

#[inline(always)]
pub fn count(count: impl Int) -> Result<usize> {
    non_negative(count, Class::Count, "count")
}

#[inline(always)]
pub fn non_negative(value: impl Int, class: Class, name: &str) -> Result<usize> {
    usize::try_from(value.wide()).map_err(|_| negative(value.wide(), class, name))
}

#[cold]
#[inline(never)]
fn negative(value: i64, class: Class, name: &str) -> Error {
    Error::new(class, format_args!("{name} is {value}, but must not be negative"))
}

#[cold]
#[inline(never)]
fn null(name: &str) -> Error {
    error!(Arg, "{name} is a null pointer")
}

/// A place for a result, checked before the call has any effect. Two of them may be the same variable.
#[derive(Clone, Copy)]
pub struct Out<T>(NonNull<T>);

/// # Safety
/// `pointer` is null or valid for as long as the result is used.
#[inline(always)]
pub unsafe fn out<T>(pointer: *mut T, name: &str) -> Result<Out<T>> {
    NonNull::new(pointer).map(Out).ok_or_else(|| null(name))
}

impl<T: Copy> Out<T> {
    #[inline(always)]
    pub fn set(self, value: T) {
        // SAFETY: `out` was promised a valid pointer.
        unsafe { self.0.write(value) }
    }

    /// The value of an argument that is both read and written.
    #[inline(always)]
    pub fn get(self) -> T {
        // SAFETY: `out` was promised a valid pointer.
        unsafe { self.0.read() }
    }
}

/// # Safety
/// `pointer` is null, or `length` items can be read there.
#[inline(always)]
pub unsafe fn array<'a, T>(pointer: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    // SAFETY: the caller's promise.
    Ok(unsafe { slice(pointer.cast_mut(), length, name)?.as_ref() })
}

/// # Safety
/// `pointer` is null, or `length` items can be written there.
#[inline(always)]
pub unsafe fn array_mut<'a, T>(pointer: *mut T, length: usize, name: &str) -> Result<&'a mut [T]> {
    // SAFETY: the caller's promise.
    Ok(unsafe { slice(pointer, length, name)?.as_mut() })
}

/// An empty array may have any address.
#[inline(always)]
fn slice<T>(pointer: *mut T, length: usize, name: &str) -> Result<NonNull<[T]>> {
    let start = if length == 0 { NonNull::dangling() } else { NonNull::new(pointer).ok_or_else(|| null(name))? };
    Ok(NonNull::slice_from_raw_parts(start, length))
}

/// A string's exact bytes, as file names need.
///
/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn c_string<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    if pointer.is_null() { Err(null(name)) } else { Ok(unsafe { CStr::from_ptr(pointer) }) }
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<Cow<'a, str>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { c_string(pointer, name) }?.to_string_lossy())
}

/// Writes as much of `text` as fits, with its terminator, in `capacity` bytes. Returns the length written.
///
/// # Safety
/// `pointer` is null or has room for `capacity` bytes, or for the text and its terminator.
pub unsafe fn write_string(text: &str, pointer: *mut c_char, capacity: c_int, name: &str) -> Result<c_int> {
    let Some(room) = (capacity.max(0) as usize).checked_sub(1) else { return Ok(0) };
    let length = text.len().min(room);
    // SAFETY: the caller's promise.
    let bytes = unsafe { array_mut(pointer.cast::<u8>(), length + 1, name)? };
    bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
    bytes[length] = 0;
    Ok(length as c_int)
}

/// Returns a string in the manner of `MPI_Info_get_string`: `length` gives the room, and gets the room needed.
///
/// # Safety
/// `pointer` is null or has room for `length` bytes.
pub unsafe fn write_sized_string(text: &str, pointer: *mut c_char, length: Out<c_int>, name: &str) -> Result<()> {
    non_negative(length.get(), Class::Arg, "the length of the buffer")?;
    // SAFETY: the caller's promise.
    unsafe { write_string(text, pointer, length.get(), name)? };
    length.set(text.len() as c_int + 1);
    Ok(())
}

#[inline(always)]
pub fn is_in_place(buffer: *const c_void) -> bool {
    buffer == MPI_IN_PLACE
}

/// A status or an array of them, unless the caller passed `MPI_STATUS_IGNORE`.
#[inline(always)]
pub fn wanted_status(status: *mut MPI_Status) -> Result<Option<NonNull<MPI_Status>>> {
    if status == MPI_STATUS_IGNORE { Ok(None) } else { NonNull::new(status).map(Some).ok_or_else(|| null("status")) }
}
