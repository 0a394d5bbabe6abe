//! Short blocks that lie close together, copied several at a time where the processor has masked vector moves.
//!
//! A masked move touches nothing in the gaps, which may be unmapped or belong to another thread.

use crate::os::processor;
use std::arch::x86_64::*;

const LANE: usize = 4;
const VECTOR: usize = 64;
/// Each step moves between one vector of the packed form and two of memory.
const WINDOW: usize = 2 * VECTOR;
/// With fewer blocks in a step, or in all, a move for each is as fast.
const FEWEST_IN_STEP: usize = 4;
const FEWEST_BLOCKS: usize = 64;

/// Copies as many of `count` blocks of `size` bytes, `stride` apart, as is worth it, and returns their number.
///
/// # Safety
/// As for [`super::copy::Copier`].
#[inline(always)]
pub unsafe fn copy<const PACK: bool>(
    size: usize, count: usize, memory: *mut u8, stride: isize, packed: *mut u8,
) -> usize {
    let stride = stride as usize;
    let is_dense = (1..=VECTOR / FEWEST_IN_STEP).contains(&size)
        && (size..=(WINDOW - size) / (FEWEST_IN_STEP - 1)).contains(&stride)
        && (size | stride).is_multiple_of(LANE);
    let has_vectors = || is_x86_feature_detected!("avx512f") && processor::tuning().uses_wide_vectors;
    if count < FEWEST_BLOCKS || !is_dense || !has_vectors() {
        return 0;
    }
    // SAFETY: the caller's promise, and the processor has the instructions.
    unsafe { by_vectors::<PACK>(size, count, memory, stride, packed) }
}

#[target_feature(enable = "avx512f")]
unsafe fn by_vectors<const PACK: bool>(
    size: usize, count: usize, memory: *mut u8, stride: usize, packed: *mut u8,
) -> usize {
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

#[cfg(test)]
mod tests {
    use crate::datatype::copy::Copier;
    use crate::datatype::{Datatype, Predefined};

    #[test]
    fn every_size_and_stride_moves_its_blocks_and_spares_the_gaps() {
        const COUNT: usize = 131;
        for (size, stride) in (1..=6).flat_map(|size| (size..=14).map(move |stride| (4 * size, 4 * stride))) {
            let item = Datatype::predefined(Predefined::Uint32).layout_of(size / 4);
            let mut memory: Vec<u8> = (0..COUNT * stride).map(|at| (at % 251) as u8).collect();
            let (mut packed, mut unpacked) = (vec![255; COUNT * size + 64], vec![255; COUNT * stride]);
            // SAFETY: the vectors hold `COUNT` items in their two forms.
            unsafe {
                Copier::<true>::array(
                    &item,
                    stride as isize,
                    memory.as_mut_ptr(),
                    0..COUNT * size,
                    packed.as_mut_ptr(),
                );
                Copier::<false>::array(
                    &item,
                    stride as isize,
                    unpacked.as_mut_ptr(),
                    0..COUNT * size,
                    packed.as_mut_ptr(),
                );
            }
            let blocks = memory.chunks(stride).flat_map(|block| &block[..size]).chain(&[255; 64]);
            assert_eq!(packed, blocks.copied().collect::<Vec<_>>(), "{size} in {stride}");
            memory.chunks_mut(stride).for_each(|block| block[size..].fill(255));
            assert_eq!(unpacked, memory, "{size} in {stride}");
        }
    }
}
