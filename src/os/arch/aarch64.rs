//! 64-bit Arm. NEON is part of the baseline, so nothing is detected. `x86_64.rs` says what each item is for.

use super::{LINE, Loop, Model};
use std::arch::aarch64::{vld1q_u8_x4, vst1q_u8_x4};
use std::arch::asm;

pub use super::portable::{cache_bytes, long_double};
pub use std::arch::aarch64::uint64x2_t as Register;

pub type LongDoubleFormat = rustc_apfloat::ieee::Quad;

/// Neoverse cores have lines of 64 bytes, and Apple's of 128.
pub const LONGEST_LINE: usize = 128;

/// A plain load may overtake the store of an exclusive pair.
pub const UPDATES_ARE_FENCES: bool = false;

/// DWARF's number for the register.
pub const FRAME_POINTER: i32 = 29;

#[macro_export]
macro_rules! jump {
    () => {
        "b "
    };
}

/// 4, 16 or 64 KiB, as the kernel was built.
#[inline]
pub fn page_size() -> usize {
    rustix::param::page_size()
}

#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: this only reads the thread pointer.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags)) };
    pointer
}

/// The counter runs at anything from some megahertz to a gigahertz, so it is scaled to between 2 and 4.3 billion a second.
#[inline]
pub fn ticks() -> u64 {
    let (count, hertz): (u64, u64);
    // SAFETY: Linux lets every process read both registers.
    unsafe {
        asm!("mrs {}, cntvct_el0", "mrs {}, cntfrq_el0", out(reg) count, out(reg) hertz, options(nostack, nomem, preserves_flags));
    }
    count << (hertz as u32).leading_zeros()
}

macro_rules! prefetch {
    ($name:ident, $instruction:literal) => {
        #[inline(always)]
        pub fn $name(line: *const u8) {
            // SAFETY: a prefetch never faults.
            unsafe { asm!($instruction, in(reg) line.addr(), options(nostack, preserves_flags, readonly)) }
        }
    };
}

prefetch!(prepare_to_write, "prfm pstl1keep, [{}]");
prefetch!(prepare_to_read, "prfm pldl1keep, [{}]");
prefetch!(read_ahead, "prfm pldl2keep, [{}]");

/// # Safety
/// Those of `L`.
#[inline(always)]
pub unsafe fn vectorised<L: Loop>(left: *const u8, right: *const u8, result: *mut u8, count: usize) {
    // SAFETY: passed on from the caller.
    unsafe { L::run(left, right, result, count) }
}

#[inline(always)]
pub fn copies_lines() -> bool {
    true
}

macro_rules! copying_lines {
    ($function:item) => {
        $function
    };
}
pub(crate) use copying_lines;

/// # Safety
/// As for [`super::portable::copy_line`].
#[inline(always)]
pub unsafe fn copy_line(from: *const u8, to: *mut u8) {
    // SAFETY: the caller's promise; four vectors are a line.
    unsafe { vst1q_u8_x4(to, vld1q_u8_x4(from)) }
}

/// # Safety
/// As for [`copy_line`].
#[inline(always)]
pub unsafe fn copy_line_past_cache(from: *const u8, to: *mut u8) {
    // SAFETY: the caller's promise; two pairs of vectors are a line.
    unsafe {
        asm!(
            "ldp {a:q}, {b:q}, [{from}]",
            "ldp {c:q}, {d:q}, [{from}, {half}]",
            "stnp {a:q}, {b:q}, [{to}]",
            "stnp {c:q}, {d:q}, [{to}, {half}]",
            from = in(reg) from, to = in(reg) to, half = const LINE / 2,
            a = out(vreg) _, b = out(vreg) _, c = out(vreg) _, d = out(vreg) _,
            options(nostack, preserves_flags),
        );
    }
}

/// Here a release orders non-temporal stores like any others.
#[inline(always)]
pub fn end_copies_past_cache() {}

/// NEON has no masked moves, and its interleaving ones would touch the gaps.
#[inline(always)]
pub fn is_dense(_size: usize, _count: usize, _stride: isize) -> bool {
    false
}

/// # Safety
/// The blocks are [dense](is_dense), which none are.
#[inline(always)]
pub unsafe fn copy_dense<const PACK: bool>(_: usize, _: usize, _: *mut u8, _: isize, _: *mut u8) -> usize {
    0
}

/// The control register, FPCR.
#[derive(Clone, Copy)]
pub struct FloatModes(u64);

impl FloatModes {
    #[inline]
    pub fn current() -> Self {
        let modes;
        // SAFETY: this only reads the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) modes, options(nostack, nomem, preserves_flags)) };
        Self(modes)
    }

    pub fn install_without_traps(&self) {
        /// The five exceptions of IEEE 754, and a denormal input.
        const TRAPS: u64 = 0x9f00;
        // SAFETY: these are modes under which the program runs the same code in its own threads.
        unsafe { asm!("msr fpcr, {}", in(reg) self.0 & !TRAPS, options(nostack)) };
    }
}

/// None has been measured.
pub fn model() -> Model {
    Model::Other
}

pub fn own_third_level() -> Option<(usize, usize)> {
    None
}
