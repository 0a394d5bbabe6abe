//! x86-64. The baseline is SSE2; AVX, AVX2 and AVX-512 are used where the processor has them.

use super::{LINE, Loop, Model};
use std::arch::asm;
use std::arch::x86_64::*;

/// A value that is passed and returned in one whole vector register.
pub use std::arch::x86_64::__m128i as Register;

/// Ten bytes of value and six of padding.
pub type LongDoubleFormat = rustc_apfloat::ieee::X87DoubleExtended;

pub const LONGEST_LINE: usize = 64;

/// Whether a sequentially consistent read-modify-write keeps all later loads behind it.
pub const UPDATES_ARE_FENCES: bool = true;

/// DWARF's number for the register.
pub const FRAME_POINTER: i32 = 6;

/// The instruction that goes to a symbol and leaves all arguments as they are.
#[macro_export]
macro_rules! jump {
    () => {
        "jmp "
    };
}

#[inline(always)]
pub fn page_size() -> usize {
    4096
}

/// Differs between live threads, and is never 0.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: this only reads the thread pointer.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags)) };
    pointer
}

/// Counts some billions a second.
#[inline]
pub fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { _rdtsc() }
}

/// Starts taking a line from other cores' caches, so that a later store to it need not wait.
#[inline(always)]
pub fn prepare_to_write(line: *const u8) {
    // SAFETY: a prefetch never faults, and processors without this one ignore it.
    unsafe { asm!("prefetchw [{}]", in(reg) line.addr(), options(nostack, preserves_flags, readonly)) }
}

/// Starts fetching a line that is about to be read.
#[inline(always)]
pub fn prepare_to_read(line: *const u8) {
    prefetch::<_MM_HINT_T0>(line);
}

/// Starts fetching a line into the second-level cache. The processor's own prefetcher stops at every page.
#[inline(always)]
pub fn read_ahead(line: *const u8) {
    prefetch::<_MM_HINT_T1>(line);
}

#[inline(always)]
fn prefetch<const HINT: i32>(line: *const u8) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch::<HINT>(line.cast()) }
}

/// Runs `L` with AVX2 if there is that. Three streams of its vectors already saturate the second-level cache.
///
/// # Safety
/// Those of `L`.
#[inline(always)]
pub unsafe fn vectorised<L: Loop>(left: *const u8, right: *const u8, result: *mut u8, count: usize) {
    #[target_feature(enable = "avx2")]
    unsafe fn avx2<L: Loop>(left: *const u8, right: *const u8, result: *mut u8, count: usize) {
        // SAFETY: passed on from the caller.
        unsafe { L::run(left, right, result, count) }
    }
    // SAFETY: passed on from the caller; the processor has the features that the loop was compiled for.
    unsafe {
        if is_x86_feature_detected!("avx2") {
            avx2::<L>(left, right, result, count)
        } else {
            L::run(left, right, result, count)
        }
    }
}

/// Whether [`copy_line`] and [`copy_line_past_cache`] may be used.
#[inline(always)]
pub fn copies_lines() -> bool {
    is_x86_feature_detected!("avx")
}

/// Compiles a function so that the copies of lines are inlined into it. Its callers must know of [`copies_lines`].
macro_rules! copying_lines {
    ($function:item) => {
        #[target_feature(enable = "avx")]
        $function
    };
}
pub(crate) use copying_lines;

/// # Safety
/// As for [`super::portable::copy_line`], on a processor that [`copies_lines`].
#[inline]
#[target_feature(enable = "avx")]
pub unsafe fn copy_line(from: *const u8, to: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        let [low, high] = load_line(from);
        _mm256_storeu_si256(to.cast(), low);
        _mm256_storeu_si256(to.add(LINE / 2).cast(), high);
    }
}

/// With non-temporal stores.
///
/// # Safety
/// As for [`copy_line`]. `to` starts a line, and [`end_copies_past_cache`] precedes any other access to it.
#[inline]
#[target_feature(enable = "avx")]
pub unsafe fn copy_line_past_cache(from: *const u8, to: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        let [low, high] = load_line(from);
        _mm256_stream_si256(to.cast(), low);
        _mm256_stream_si256(to.add(LINE / 2).cast(), high);
    }
}

#[inline(always)]
pub fn end_copies_past_cache() {
    // SAFETY: SSE is part of the baseline.
    unsafe { _mm_sfence() }
}

#[inline]
#[target_feature(enable = "avx")]
unsafe fn load_line(line: *const u8) -> [__m256i; 2] {
    // SAFETY: the caller has a line's bytes there.
    unsafe { [_mm256_loadu_si256(line.cast()), _mm256_loadu_si256(line.add(LINE / 2).cast())] }
}

const LANE: usize = 4;
const VECTOR: usize = 64;
/// Each step of a dense copy moves between one vector of the packed form and two of memory.
const WINDOW: usize = 2 * VECTOR;

/// Whether `count` blocks of `size` bytes, `stride` apart, can be copied several at a time, and gain by it.
#[inline(always)]
pub fn is_dense(size: usize, count: usize, stride: isize) -> bool {
    /// With fewer blocks in a step, or in all, a move for each is as fast.
    const FEWEST_IN_STEP: usize = 4;
    const FEWEST_BLOCKS: usize = 64;
    let stride = stride as usize;
    let fits = (1..=VECTOR / FEWEST_IN_STEP).contains(&size)
        && (size..=(WINDOW - size) / (FEWEST_IN_STEP - 1)).contains(&stride)
        && (size | stride).is_multiple_of(LANE);
    count >= FEWEST_BLOCKS && fits && is_x86_feature_detected!("avx512f")
}

/// Copies the first of the blocks into their packed form if `PACK`, else out of it, and returns their number. A masked
/// move touches nothing in the gaps, which may be unmapped or belong to another thread.
///
/// # Safety
/// The blocks are [dense](is_dense), both forms are valid, and they do not overlap.
#[target_feature(enable = "avx512f")]
pub unsafe fn copy_dense<const PACK: bool>(
    size: usize, count: usize, memory: *mut u8, stride: isize, packed: *mut u8,
) -> usize {
    let stride = stride as usize;
    let blocks = ((WINDOW - size) / stride + 1).min(VECTOR / size);
    let lanes = |bytes: usize| (1u32 << (bytes / LANE)) - 1;
    let spread = (0..blocks).fold(0, |mask, block| mask | lanes(size) << (block * stride / LANE));
    let (low, high, together) = (spread as u16, (spread >> 16) as u16, lanes(blocks * size) as u16);
    // The lanes to permute by. Compressing and expanding the data itself takes three times as long.
    let counting_from = |first: u32| {
        _mm512_add_epi32(
            _mm512_set1_epi32(first as i32),
            _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
        )
    };
    let sources = _mm512_mask_expand_epi32(
        _mm512_maskz_compress_epi32(low, counting_from(0)),
        (u32::MAX << low.count_ones()) as u16,
        _mm512_maskz_compress_epi32(high, counting_from(16)),
    );
    let for_low = _mm512_maskz_expand_epi32(low, counting_from(0));
    let for_high = _mm512_maskz_expand_epi32(high, counting_from(low.count_ones()));
    let mut done = 0;
    while done + blocks <= count {
        let (memory, packed) = (memory.wrapping_add(done * stride), packed.wrapping_add(done * size).cast());
        let (first, second) = (memory.cast(), memory.wrapping_add(VECTOR).cast());
        // SAFETY: the masks cover these blocks and nothing else.
        unsafe {
            if PACK {
                let halves = (_mm512_maskz_loadu_epi32(low, first), _mm512_maskz_loadu_epi32(high, second));
                _mm512_mask_storeu_epi32(packed, together, _mm512_permutex2var_epi32(halves.0, sources, halves.1));
            } else {
                let values = _mm512_maskz_loadu_epi32(together, packed);
                _mm512_mask_storeu_epi32(first, low, _mm512_permutexvar_epi32(for_low, values));
                _mm512_mask_storeu_epi32(second, high, _mm512_permutexvar_epi32(for_high, values));
            }
        }
        done += blocks;
    }
    done
}

/// A thread's floating-point modes: rounding, and the treatment of denormal numbers.
#[derive(Clone, Copy)]
pub struct FloatModes {
    vector: u32,
    x87: u16,
}

impl FloatModes {
    #[inline]
    pub fn current() -> Self {
        let mut modes = Self { vector: 0, x87: 0 };
        // SAFETY: each instruction only writes its word.
        unsafe {
            asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut modes.vector, in(reg) &raw mut modes.x87, options(nostack, preserves_flags));
        }
        modes
    }

    /// For a thread of the library's, whose only floating-point work is the program's reductions.
    pub fn install_without_traps(&self) {
        /// The masks of all exceptions, in the vector unit's control word and in the x87's.
        const VECTOR_MASKS: u32 = 0x1f80;
        const X87_MASKS: u16 = 0x3f;
        let (vector, x87) = (self.vector | VECTOR_MASKS, self.x87 | X87_MASKS);
        // SAFETY: these are modes under which the program runs the same code in its own threads.
        unsafe {
            asm!("ldmxcsr [{}]", "fldcw [{}]", in(reg) &raw const vector, in(reg) &raw const x87, options(nostack, readonly))
        };
    }
}

/// As [`super::portable::long_double`], in the x87 unit.
pub mod long_double {
    use std::arch::asm;
    use std::cmp::Ordering;

    /// Runs instructions with `$left` in `st(0)` and `$right` in `st(1)`. They must leave the stack empty.
    macro_rules! x87 {
        ($left:expr, $right:expr, $instructions:literal, $($operands:tt)*) => {
            // SAFETY: the operands have the ten bytes that are loaded, and the x87 stack is empty before and after.
            unsafe {
                asm!(
                    "fld tbyte ptr [{right}]", "fld tbyte ptr [{left}]", $instructions,
                    left = in(reg) &$left, right = in(reg) &$right, $($operands)*,
                    out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                    out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                    options(nostack),
                )
            }
        };
    }

    macro_rules! arithmetic {
        ($name:ident, $instructions:literal) => {
            #[inline]
            pub fn $name(left: u128, right: u128) -> u128 {
                let mut result = 0u128;
                x87!(left, right, $instructions, result = in(reg) &mut result);
                result
            }
        };
    }

    arithmetic!(add, "fadd st, st(1); fstp tbyte ptr [{result}]; fstp st(0)");
    arithmetic!(sub, "fsub st, st(1); fstp tbyte ptr [{result}]; fstp st(0)");
    arithmetic!(mul, "fmul st, st(1); fstp tbyte ptr [{result}]; fstp st(0)");

    #[inline]
    pub fn compare(left: u128, right: u128) -> Option<Ordering> {
        let (unordered, above, below): (u8, u8, u8);
        x87!(
            left, right, "fucomip st, st(1); fstp st(0); setp {unordered}; seta {above}; setb {below}",
            unordered = out(reg_byte) unordered, above = out(reg_byte) above, below = out(reg_byte) below
        );
        (unordered == 0).then(|| above.cmp(&below))
    }
}

/// In a virtual machine, the question costs microseconds.
pub fn model() -> Model {
    model_of(is_amd(), __cpuid(1).eax)
}

/// Only AMD's processors have SSE4a.
fn is_amd() -> bool {
    is_x86_feature_detected!("sse4a")
}

fn model_of(is_amd: bool, signature: u32) -> Model {
    const ZEN_5: u32 = 0x1a;
    /// Family and model of the Skylake, Cascade Lake and Cooper Lake Xeons.
    const SKYLAKE_XEON: (u32, u32) = (6, 0x55);
    const ICE_LAKE_XEON: (u32, u32) = (6, 0x6a);
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    let model = signature >> 4 & 0xf | signature >> 12 & 0xf0;
    match is_amd {
        true if family < ZEN_5 => Model::Zen,
        true => Model::Zen5,
        false if (family, model) == SKYLAKE_XEON => Model::Skylake,
        false if (family, model) == ICE_LAKE_XEON => Model::IceLake,
        false => Model::Other,
    }
}

/// As [`super::portable::cache_bytes`], from the C library, which has asked the processor already.
pub fn cache_bytes(level: u8) -> Option<usize> {
    let names = [libc::_SC_LEVEL1_DCACHE_SIZE, libc::_SC_LEVEL2_CACHE_SIZE, libc::_SC_LEVEL3_CACHE_SIZE];
    // SAFETY: sysconf takes no pointer.
    usize::try_from(unsafe { libc::sysconf(names[usize::from(level) - 1]) }).ok().filter(|&bytes| bytes > 0)
}

/// The bytes of this core's third-level cache and how many processors share it, where [`cache_bytes`] is not that. On
/// AMD's processors the C library adds up the caches of all dies, of which a core can use only one.
pub fn own_third_level() -> Option<(usize, usize)> {
    /// AMD's list of the caches that this core uses.
    const CACHE_TOPOLOGY: u32 = 0x8000_001d;
    if !is_amd() || __cpuid(0x8000_0000).eax < CACHE_TOPOLOGY {
        return None;
    }
    let cache = (0..8).map(|index| __cpuid_count(CACHE_TOPOLOGY, index)).find(|cache| cache.eax >> 5 & 7 == 3)?;
    let [ways, partitions, line, sets] = [cache.ebx >> 22, cache.ebx >> 12 & 0x3ff, cache.ebx & 0xfff, cache.ecx];
    let count = |less_one: u32| less_one as usize + 1;
    Some(([ways, partitions, line, sets].map(count).iter().product(), count(cache.eax >> 14 & 0xfff)))
}

#[cfg(test)]
mod tests {
    use super::Model::*;

    #[test]
    fn signatures_tell_the_kinds_apart() {
        let intel = [0x5_0654, 0x5_0657, 0x6_06a6, 0x5_06e3].map(|signature| super::model_of(false, signature));
        assert_eq!(intel, [Skylake, Skylake, IceLake, Other]);
        assert_eq!([0xa0_0f11, 0xb0_0f21].map(|signature| super::model_of(true, signature)), [Zen, Zen5]);
    }
}
