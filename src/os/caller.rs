//! The process, the thread and the code that call the library.

use super::arch::FRAME_POINTER;
use super::image::{self, Image};
use rustc_hash::FxHashMap;
use std::ffi::{OsStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Names a thread without touching its thread-local storage, which may be gone in an exit handler.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Thread(libc::pthread_t);

impl Thread {
    pub fn current() -> Self {
        // SAFETY: the call has no preconditions.
        Self(unsafe { libc::pthread_self() })
    }
}

/// Runs `handler` when the process exits normally.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the C library runs the handler at the latest when this library is unloaded.
    unsafe { libc::atexit(handler) };
}

/// Finds the address in the program that the current call of the library returns to.
///
/// The unwinder takes microseconds, too long for every call of a profiled job. But each return address into the library
/// belongs to one function, and so tells where on the stack the next one lies. The unwinder is asked only for a way
/// that has not been walked before, or that leads through a frame whose size varies.
pub struct Walker {
    library: Range<usize>,
    /// How many bytes lie between the walk's start and the first return address.
    first_step: Option<usize>,
    steps: FxHashMap<usize, Step>,
}

/// How to get from the slot of one return address to that of the next.
#[derive(Clone, Copy)]
enum Step {
    Bytes(usize),
    /// Below each of the two slots lies a saved frame pointer, and the first points to the second.
    Chained,
    /// The address is outside the library.
    End,
}

/// A function that has made a call, with its registers at that point.
#[derive(Clone, Copy)]
struct Frame {
    return_address: usize,
    stack_pointer: usize,
    frame_pointer: usize,
}

const WORD: usize = size_of::<usize>();
/// A function that aligns its frame, which then varies in size, does so to a multiple of this.
const OVER_ALIGNED: usize = 32;
const LARGEST_FRAME: usize = 1 << 16;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, argument: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn _Unwind_GetGR(context: *mut c_void, register: c_int) -> usize;
}

impl Default for Walker {
    fn default() -> Self {
        let library = with_image_of((at_exit as *const ()).addr(), Image::addresses).unwrap_or(0..0);
        Self { library, first_step: None, steps: FxHashMap::default() }
    }
}

impl Walker {
    #[inline(never)]
    pub fn return_address(&mut self) -> Option<usize> {
        let local = 0usize;
        let start = std::hint::black_box(&raw const local).expose_provenance();
        self.recall(start).or_else(|| self.learn(start))
    }

    fn recall(&self, start: usize) -> Option<usize> {
        let mut slot = start + self.first_step?;
        loop {
            // SAFETY: each step leads to where a live frame keeps its return address.
            let address = unsafe { stack_word(slot) };
            slot += match *self.steps.get(&address)? {
                Step::Bytes(bytes) => bytes,
                Step::Chained => {
                    // SAFETY: the word is in the same frame.
                    unsafe { stack_word(slot - WORD) }.checked_sub(slot).filter(|&it| it < LARGEST_FRAME)? + WORD
                }
                Step::End => return Some(address),
            };
        }
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, start: usize) -> Option<usize> {
        let frames = frames_until_outside(start, &self.library);
        let outside = Some(frames.last()?.return_address).filter(|it| *it != 0 && !self.library.contains(it))?;
        self.steps.insert(outside, Step::End);
        let mut inner: Option<(Frame, usize)> = None;
        for frame in frames {
            let mut slots = (inner.map_or(start, |(inner, _)| inner.stack_pointer)..frame.stack_pointer).step_by(WORD);
            // SAFETY: the slots are those of a live frame. A return address that is signed is in none of them.
            let Some(slot) = slots.rfind(|&slot| unsafe { stack_word(slot) } == frame.return_address) else { break };
            match inner.replace((frame, slot)) {
                None => self.first_step = Some(slot - start),
                Some((inner, from)) => self.steps.extend(inner.step(from, slot).map(|it| (inner.return_address, it))),
            }
        }
        Some(outside)
    }
}

impl Frame {
    /// From the slot that leads into this live frame to the one that leads out of it, if that step is always the same.
    fn step(self, from: usize, to: usize) -> Option<Step> {
        if self.frame_pointer != to - WORD || !self.stack_pointer.is_multiple_of(OVER_ALIGNED) {
            return Some(Step::Bytes(to - from));
        }
        // SAFETY: the word is in the live frame of the function that this one has called.
        (unsafe { stack_word(from - WORD) } == self.frame_pointer).then_some(Step::Chained)
    }
}

/// # Safety
/// `slot` is an aligned address in the live part of this thread's stack.
unsafe fn stack_word(slot: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<usize>(slot).read_volatile() }
}

/// From the one that holds `start`, up to the first that returns to outside `library`.
fn frames_until_outside(start: usize, library: &Range<usize>) -> Vec<Frame> {
    type Walk<'a> = (usize, &'a Range<usize>, Vec<Frame>);
    extern "C" fn visit(context: *mut c_void, walk: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a frame's context, and the walk from below.
        let (frame, (start, library, frames)) = unsafe {
            let (return_address, stack_pointer) = (_Unwind_GetIP(context), _Unwind_GetCFA(context));
            let frame_pointer = _Unwind_GetGR(context, FRAME_POINTER);
            (Frame { return_address, stack_pointer, frame_pointer }, &mut *walk.cast::<Walk>())
        };
        if frame.stack_pointer <= *start {
            return 0;
        }
        frames.push(frame);
        c_int::from(!library.contains(&frame.return_address))
    }
    let mut walk: Walk = (start, library, Vec::new());
    // SAFETY: the argument is what `visit` takes it for.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk.2
}

/// The file of the call that returns to `address`, and the call's address in the terms of that file's symbols.
pub fn locate(address: usize) -> Option<(PathBuf, u64)> {
    let call = address - 1;
    let (name, address) = with_image_of(call, |image| (image.name().to_owned(), image.address_in_file(call)))?;
    let path = if name.is_empty() { "/proc/self/exe".as_ref() } else { OsStr::from_bytes(name.to_bytes()) };
    Some((std::fs::canonicalize(path).unwrap_or_else(|_| path.into()), address))
}

fn with_image_of<T>(address: usize, read: impl Fn(&Image) -> T) -> Option<T> {
    let mut found = None;
    image::each(|image| {
        found = image.addresses().contains(&address).then(|| read(image));
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::hint::black_box;

    unsafe extern "C" {
        static __start_walked: u8;
        static __stop_walked: u8;
    }

    #[repr(align(64))]
    struct Line(#[expect(dead_code, reason = "only its alignment matters")] u8);

    /// The section stands in for the library.
    #[inline(never)]
    #[unsafe(link_section = "walked")]
    fn entry<T>(walker: &mut Walker, local: fn() -> T) -> Option<usize> {
        black_box(&local());
        black_box(walker.return_address())
    }

    #[inline(never)]
    fn program<T, const PADDING: usize>(walker: &mut Walker, local: fn() -> T) -> Option<usize> {
        let padding = [0u8; PADDING];
        black_box(&padding);
        black_box(entry(walker, local))
    }

    fn walker() -> Walker {
        Walker { library: (&raw const __start_walked).addr()..(&raw const __stop_walked).addr(), ..Walker::default() }
    }

    fn expect_the_unwinders_answers<T>(local: fn() -> T) {
        let callers = [program::<T, 16>, program::<T, 32>, program::<T, 48>, program::<T, 64>];
        let expected = callers.map(|caller| caller(&mut walker(), local).unwrap());
        assert!((1..expected.len()).all(|i| !expected[..i].contains(&expected[i])));
        let (mut walker, mut random) = (walker(), fastrand::Rng::with_seed(1));
        for choice in Vec::from_iter((0..200).map(|_| random.usize(..callers.len()))) {
            assert_eq!(callers[choice](&mut walker, local), Some(expected[choice]));
        }
    }

    #[test]
    fn each_caller_is_found_past_frames_of_fixed_and_of_varying_size() {
        expect_the_unwinders_answers(|| 0u8);
        expect_the_unwinders_answers(|| Line(0));
    }
}
