//! Makes room for the thread-local data of a program's libraries.
//!
//! glibc normally sizes each thread's static block after it has found those libraries. Under an auditor it does so
//! before, and their initial-exec data must fit in a small reserve. A tunable enlarges that, at the cost of every
//! thread's stack, so no one size suits all. Instead the libraries' data is counted as they load, and a program that
//! outgrows the reserve starts over with the size that it would have had. All of the data counts, since any file may
//! reach any other's by the initial-exec model.

use crate::kernel::File;
use crate::restart;
use crate::text::{after, bytes_of, split_path, strings_of};
use core::ffi::c_char;

const VARIABLE: &[u8] = b"GLIBC_TUNABLES=";
const TUNABLE: &[u8] = b"glibc.rtld.optional_static_tls=";
/// glibc skips a tunable that it does not know. From this one on, the variable is ours.
const MARK: &[u8] = b"tutti.restarted=1:";
const DEFAULT_TUNABLE: usize = 512;
/// The reserve is some 1400 bytes larger than the tunable. The rest of that is left for `dlopen`.
const SLACK: usize = 512;
/// Spares a further start for the small libraries that follow a large one.
const MARGIN: usize = 4096;

pub struct Tally {
    /// None once it is too late to start over.
    environment: Option<*const *const c_char>,
    bytes: usize,
}

impl Tally {
    pub const fn new(environment: Option<*const *const c_char>) -> Self {
        Self { environment, bytes: 0 }
    }

    /// Counts a library that has just been mapped, and may not return.
    ///
    /// # Safety
    /// `path` must be a C string, and the environment that of the process.
    pub unsafe fn add(&mut self, path: *const c_char) -> Option<()> {
        let environment = self.environment?;
        // SAFETY: the caller's promise.
        unsafe {
            // Valgrind would let the new program run unwatched.
            if after(split_path(bytes_of(path)).1, b"vgpreload_").is_some() {
                return self.close();
            }
            self.bytes = self.bytes.saturating_add(thread_local_bytes(&File::open(path)?)?);
            let tunables = tunables(environment).unwrap_or_default();
            (self.bytes > value_in(tunables).saturating_add(SLACK)).then_some(())?;
            let (users, mut digits) = (users_part(tunables), [0; 16]);
            let colon: &[u8] = if users.is_empty() { b"" } else { b":" };
            write_hex(self.bytes.saturating_add(MARGIN), &mut digits);
            restart::with(environment, VARIABLE, &[VARIABLE, users, colon, MARK, TUNABLE, b"0x", &digits])
        }
    }

    /// The program is about to run. What it starts in turn must not inherit a reserve that was measured for it.
    ///
    /// # Safety
    /// The environment must be that of the process, which has one thread.
    pub unsafe fn close(&mut self) -> Option<()> {
        let environment = self.environment.take()?;
        // SAFETY: the caller's promise. The first environment is writable, and the zero lies within its string.
        unsafe {
            let mut entries = (0..).map_while(|index| Some(*environment.add(index)).filter(|entry| !entry.is_null()));
            let (entry, kept) =
                entries.find_map(|entry| Some((entry, users_part(after(bytes_of(entry), VARIABLE)?).len())))?;
            entry.cast_mut().add(VARIABLE.len() + kept).write(0);
        }
        Some(())
    }
}

/// # Safety
/// `environment` must be a null-ended list of C strings.
unsafe fn tunables<'a>(environment: *const *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { strings_of(environment) }.find_map(|entry| after(entry, VARIABLE))
}

fn users_part(tunables: &[u8]) -> &[u8] {
    let is_marked = |&at: &usize| tunables.get(at..).and_then(|rest| after(rest, MARK)).is_some();
    let end = (0..tunables.len()).find(is_marked).map_or(tunables.len(), |mark| mark.saturating_sub(1));
    tunables.get(..end).unwrap_or_default()
}

/// The last value wins.
fn value_in(tunables: &[u8]) -> usize {
    let value = tunables.rsplit(|&byte| byte == b':').find_map(|entry| after(entry, TUNABLE));
    let number = |text: &[u8]| {
        let (digits, radix) = after(text, b"0x").map_or((text, 10), |digits| (digits, 16));
        let add = |sum: usize, &digit| sum.checked_mul(radix)?.checked_add(hex_digit(digit)?);
        digits.iter().try_fold(0, add)
    };
    value.and_then(number).unwrap_or(DEFAULT_TUNABLE)
}

fn hex_digit(digit: u8) -> Option<usize> {
    char::from(digit).to_digit(16).map(|value| value as usize)
}

fn write_hex(number: usize, digits: &mut [u8; 16]) {
    for (place, digit) in digits.iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[(number >> (4 * place)) & 15];
    }
}

/// From the file's program headers, with the most padding that its alignment can take.
fn thread_local_bytes(file: &File) -> Option<usize> {
    const HEADER_BYTES: usize = 56;
    const THREAD_LOCAL: usize = 7;
    let field = |bytes: &[u8], at: usize, width: usize| {
        Some(bytes.get(at..at + width)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let mut bytes = [0; 64];
    file.read_at(0, &mut bytes)?;
    let (table, count) = (field(&bytes, 32, 8)?, field(&bytes, 56, 2)?);
    for index in 0..count {
        file.read_at(table + index * HEADER_BYTES, bytes.get_mut(..HEADER_BYTES)?)?;
        if field(&bytes, 0, 4)? == THREAD_LOCAL {
            return field(&bytes, 40, 8)?.checked_add(field(&bytes, 48, 8)?);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_part_of_the_tunables_wins_and_is_told_from_the_users() {
        let mut digits = [0; 16];
        write_hex(800_000, &mut digits);
        let (users, ours) = (b"glibc.rtld.optional_static_tls=2000:a=1", [MARK, TUNABLE, b"0x", &digits].concat());
        let both = [users.as_slice(), b":", &ours].concat();
        assert_eq!([value_in(b""), value_in(users), value_in(&both)], [512, 2000, 800_000]);
        assert_eq!([users_part(users), users_part(&both), users_part(&ours)], [users.as_slice(), users, b""]);
    }
}
