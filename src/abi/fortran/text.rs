//! Fortran's strings, which are padded with blanks, as C's, which are terminated.

use super::{Ref, copies};
use crate::abi::prelude::*;
use crate::abi::sentinel;
use std::ptr::null_mut;
use std::slice;

/// A string that the call reads.
pub struct Text(Vec<u8>);

impl Text {
    fn of(bytes: &[u8]) -> Self {
        Self([bytes, b"\0"].concat())
    }

    /// Without blanks at either end.
    pub unsafe fn new(argument: Ref, length: usize) -> Self {
        // SAFETY: the string has this length.
        Self::of(unsafe { bytes(argument, length) }.trim_ascii())
    }

    /// For names and messages, whose leading blanks count.
    pub unsafe fn indented(argument: Ref, length: usize) -> Self {
        // SAFETY: the string has this length.
        Self::of(unsafe { bytes(argument, length) }.trim_ascii_end())
    }

    pub fn c(&mut self) -> *mut c_char {
        self.0.as_mut_ptr().cast()
    }

    fn is_blank(&self) -> bool {
        self.0.len() == 1
    }
}

unsafe fn bytes<'a>(argument: Ref, length: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if length == 0 { &[] } else { unsafe { slice::from_raw_parts(argument.cast(), length) } }
}

/// A string that the call may write.
pub struct Written {
    argument: Ref,
    length: usize,
    room: Vec<u8>,
}

/// No text starts with this, so it shows that C wrote nothing.
const UNTOUCHED: u8 = 0xff;

impl Written {
    pub unsafe fn new(argument: Ref, length: usize) -> Self {
        // The longest string that any call returns.
        let mut room = vec![0; MPI_MAX_LIBRARY_VERSION_STRING.max(MPI_MAX_PORT_NAME) as usize + 1];
        room[0] = UNTOUCHED;
        Self { argument, length, room }
    }

    pub fn c(&mut self) -> *mut c_char {
        self.room.as_mut_ptr().cast()
    }
}

impl Drop for Written {
    fn drop(&mut self) {
        if self.room[0] != UNTOUCHED {
            let padded = self.room.iter().copied().take_while(|&byte| byte != 0).chain(std::iter::repeat(b' '));
            for (position, byte) in padded.take(self.length).enumerate() {
                // SAFETY: the string has this length.
                unsafe { self.argument.cast::<u8>().add(position).write(byte) }
            }
        }
    }
}

/// The room in a string and then the room needed, which C counts with the terminator and Fortran without.
pub struct Room {
    argument: *mut c_int,
    in_c: c_int,
}

impl Room {
    pub unsafe fn new(argument: Ref) -> Self {
        // SAFETY: the argument is an integer.
        let room: c_int = unsafe { *argument.cast() };
        Self { argument: argument.cast(), in_c: room.saturating_add((room > 0).into()) }
    }

    pub fn c(&mut self) -> *mut c_int {
        &mut self.in_c
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        // SAFETY: the argument is an integer.
        unsafe { *self.argument = self.in_c - c_int::from(self.in_c > 0) }
    }
}

/// Values, and a null-terminated array of C's pointers to them.
pub struct List<T, P> {
    _items: Vec<T>,
    pointers: Vec<*mut P>,
}

pub type Words = List<Text, c_char>;

impl<T, P> List<T, P> {
    fn of(items: impl Iterator<Item = T>, pointer: fn(&mut T) -> *mut P) -> Self {
        let mut items: Vec<T> = items.collect();
        let pointers = items.iter_mut().map(pointer).chain([null_mut()]).collect();
        Self { _items: items, pointers }
    }

    pub fn c(&mut self) -> *mut *mut P {
        self.pointers.as_mut_ptr()
    }
}

/// Every `step`th string of an array, from the one at `first`, without end.
unsafe fn strings(array: Ref, length: usize, first: usize, step: usize) -> impl Iterator<Item = Text> {
    // SAFETY: the caller takes no more strings than the array has.
    (first..).step_by(step).map(move |item| unsafe { Text::new(array.byte_add(item * length), length) })
}

pub unsafe fn commands(array: Ref, length: usize, count: usize) -> Words {
    // SAFETY: the array has `count` strings.
    List::of(unsafe { strings(array, length, 0, 1) }.take(count), Text::c)
}

/// The arguments of command number `command` of `count`: a row of the array, up to a blank string.
pub unsafe fn arguments(array: Ref, length: usize, command: usize, count: usize) -> Words {
    let is_given = count > 0 && copies::which(&[sentinel::ARGV_NULL, sentinel::ARGVS_NULL], array).is_none();
    // SAFETY: each row ends with a blank string.
    let row = is_given.then(|| unsafe { strings(array, length, command, count) });
    List::of(row.into_iter().flatten().take_while(|word| !word.is_blank()), Text::c)
}

pub unsafe fn argument_lists(array: Ref, length: usize, count: usize) -> List<Words, *mut c_char> {
    // SAFETY: the array has `count` rows.
    List::of((0..count).map(|command| unsafe { arguments(array, length, command, count) }), Words::c)
}
