//! Whether the program has loaded the driver. It may do so at any time, so every call with a buffer asks.
//!
//! `dl_iterate_phdr` tells how many libraries have been loaded, but takes a lock that all threads share. So the count is
//! read where glibc keeps it. That place is no part of glibc's interface: unless it is found, every call takes the lock.

use super::driver;
use crate::os::image;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

static NO_COUNT: AtomicU64 = AtomicU64::new(0);
/// The loader's count of loads, or [`NO_COUNT`].
static LOADS: AtomicPtr<AtomicU64> = AtomicPtr::new((&raw const NO_COUNT).cast_mut());
/// A count of loads among which the driver was not.
static SEARCHED: AtomicU64 = AtomicU64::new(u64::MAX);

/// It makes no call. If it is true in vain, then [`is_loaded`] makes it false again.
#[inline(always)]
pub fn may_be_loaded() -> bool {
    // SAFETY: both places last as long as the process.
    unsafe { &*LOADS.load(Acquire) }.load(Relaxed) != SEARCHED.load(Relaxed)
}

#[inline(always)]
pub fn is_loaded() -> bool {
    may_be_loaded() && search()
}

/// Whether the program has the driver, or could load it. It stays loaded only if it was.
pub fn is_installed() -> bool {
    // SAFETY: the driver's constructors do not start it.
    is_loaded() || unsafe { libloading::Library::new("libcuda.so.1") }.is_ok()
}

#[cold]
#[inline(never)]
fn search() -> bool {
    if driver::get().is_some() {
        return true;
    }
    let (mut loads, mut path) = (None, None);
    image::each(|image| {
        if *loads.get_or_insert(image.loads()) == SEARCHED.load(Relaxed) {
            return ControlFlow::Break(());
        }
        if image.has_file_name_from("libcuda.so") {
            path = Some(image.name().to_owned());
            return ControlFlow::Break(());
        }
        find_count(image).inspect(|&count| LOADS.store(count, Release));
        ControlFlow::Continue(())
    });
    let is_open = path.is_some_and(|path| driver::open(&path));
    if !is_open {
        loads.inspect(|&loads| SEARCHED.store(loads, Relaxed));
    }
    is_open
}

/// The one word of the loader's state that equals its count of loads, and follows a recursive mutex as that does.
fn find_count(image: &image::Image) -> Option<*mut AtomicU64> {
    const MUTEX_BYTES: usize = size_of::<libc::pthread_mutex_t>();
    const MUTEX_KIND: usize = 16;
    // SAFETY: the loader's own variable is mapped and aligned, and is only read.
    let value = |word: usize| unsafe { &*(word as *const AtomicU64) }.load(Relaxed);
    let is_count = |&word: &usize| {
        value(word) == image.loads() && value(word - MUTEX_BYTES + MUTEX_KIND) as i32 == libc::PTHREAD_MUTEX_RECURSIVE
    };
    let state = Some(image).filter(|it| it.has_file_name_from("ld-linux"))?.exported(&["_rtld_global".into()]).pop()?.1;
    let mut found = (state.start + MUTEX_BYTES..state.end).step_by(size_of::<u64>()).filter(is_count);
    found.next().filter(|_| found.next().is_none()).map(|word| word as *mut AtomicU64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_that_is_found_follows_every_load() {
        assert!(!is_loaded());
        // SAFETY: as in `is_loaded`.
        let count = || unsafe { &*LOADS.load(Acquire) }.load(Relaxed);
        for _ in 0..3 {
            let before = count();
            // SAFETY: a part of the C library, with no constructor of note. It is unloaded again.
            drop(unsafe { libloading::Library::new("libresolv.so.2") }.unwrap());
            assert!(before > 0 && count() > before);
        }
    }
}
