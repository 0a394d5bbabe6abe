//! The copy kernels between a layout's memory and its packed form.

use super::layout::{Form, Layout, Part, part_at, step};
use crate::os::{arch, processor, skew};
use std::mem::MaybeUninit;
use std::ops::Range;

/// Arrays of records are copied a field at a time, over this many packed bytes, which stay in the first-level cache.
const RECORD_BATCH_BYTES: usize = 2048;

/// Copies in one direction: into the packed form if `PACK`, else out of it.
///
/// Every function requires that `memory` is valid at the displacements of the bytes it is asked for, that `packed` is
/// valid for as many bytes, and that the two do not overlap.
pub(super) struct Copier<const PACK: bool>;

impl<const PACK: bool> Copier<PACK> {
    /// Copies `range` of the packed form of an array of `item`s that lie `stride` bytes apart.
    pub unsafe fn array(item: &Layout, stride: isize, memory: *mut u8, range: Range<usize>, packed: *mut u8) {
        let place = |index| memory.wrapping_offset(step(index, stride));
        // SAFETY: the caller's promise covers each item that `range` touches.
        unsafe {
            Self::items(item, place, range, packed, |whole, packed| {
                Self::strided(item, whole.len(), (place(whole.start), stride), (packed, item.size))
            })
        }
    }

    unsafe fn range(layout: &Layout, memory: *mut u8, range: Range<usize>, packed: *mut u8) {
        let memory = memory.wrapping_offset(layout.offset);
        // SAFETY: the caller's promise covers each piece of `range`.
        unsafe {
            match &layout.form {
                Form::Run => Self::blocks(range.len(), 1, |_| (memory.wrapping_add(range.start), packed)),
                Form::Strided { stride, item, .. } => Self::array(item, *stride, memory, range, packed),
                Form::Scattered { places, item } => {
                    let place = |index: usize| memory.wrapping_offset(places[index]);
                    Self::items(item, place, range, packed, |whole, packed| {
                        Self::scattered(item, &places[whole], memory, packed)
                    })
                }
                Form::Mixed(parts, _) => Self::parts(parts, memory, range, packed),
            }
        }
    }

    /// Copies the partial items at both ends of `range`, and leaves those between to `copy_whole`.
    #[inline(always)]
    unsafe fn items(
        item: &Layout, place: impl Fn(usize) -> *mut u8, range: Range<usize>, packed: *mut u8,
        copy_whole: impl FnOnce(Range<usize>, *mut u8),
    ) {
        let (mut first, head) = (range.start / item.size, range.start % item.size);
        let (last, tail) = (range.end / item.size, range.end % item.size);
        let packed_item = |index: usize| packed.wrapping_add(index * item.size - range.start);
        // SAFETY: the caller's promise covers each piece of `range`.
        unsafe {
            if first == last {
                return Self::range(item, place(first), head..tail, packed);
            }
            if head > 0 {
                Self::range(item, place(first), head..item.size, packed);
                first += 1;
            }
            copy_whole(first..last, packed_item(first));
            if tail > 0 {
                Self::range(item, place(last), 0..tail, packed_item(last));
            }
        }
    }

    unsafe fn parts(parts: &[Part], memory: *mut u8, range: Range<usize>, packed: *mut u8) {
        let touched = parts[part_at(parts, range.start)..].iter().take_while(|part| part.start < range.end);
        for Part { start, layout } in touched {
            let piece = range.start.saturating_sub(*start)..layout.size.min(range.end - start);
            let packed = packed.wrapping_add(start + piece.start - range.start);
            // SAFETY: `piece` is this part's share of `range`.
            unsafe {
                if layout.is_run() {
                    let first = memory.wrapping_offset(layout.offset).wrapping_add(piece.start);
                    Self::blocks(piece.len(), 1, |_| (first, packed));
                } else {
                    Self::range(layout, memory, piece, packed);
                }
            }
        }
    }

    /// Copies `count` whole items. Each side is a first address and the distance between items.
    unsafe fn strided(
        item: &Layout, count: usize, (memory, stride): (*mut u8, isize), (packed, pitch): (*mut u8, usize),
    ) {
        let first = memory.wrapping_offset(item.offset);
        let place = |index| (first.wrapping_offset(step(index, stride)), packed.wrapping_add(index * pitch));
        // SAFETY: the caller's promise covers every part of these items.
        unsafe {
            match &item.form {
                Form::Run => {
                    let is_dense = pitch == item.size
                        && arch::is_dense(pitch, count, stride)
                        && processor::tuning().uses_wide_vectors;
                    let done = if is_dense { arch::copy_dense::<PACK>(pitch, count, first, stride, packed) } else { 0 };
                    let (first, packed) = place(done);
                    Self::blocks(item.size, count - done, |index| {
                        (first.wrapping_offset(step(index, stride)), packed.wrapping_add(index * pitch))
                    })
                }
                Form::Mixed(parts, _) if count > 1 && pitch <= RECORD_BATCH_BYTES / 8 => {
                    let batch = RECORD_BATCH_BYTES / pitch;
                    for done in (0..count).step_by(batch) {
                        let (memory, packed) = place(done);
                        for part in parts.iter() {
                            let packed = (packed.wrapping_add(part.start), pitch);
                            Self::strided(&part.layout, batch.min(count - done), (memory, stride), packed);
                        }
                    }
                }
                Form::Strided { count: inner, stride: inner_stride, item } => {
                    for (memory, packed) in (0..count).map(place) {
                        Self::strided(item, *inner, (memory, *inner_stride), (packed, item.size));
                    }
                }
                Form::Scattered { places, item } => {
                    (0..count).map(place).for_each(|(memory, packed)| Self::scattered(item, places, memory, packed))
                }
                Form::Mixed(parts, _) => {
                    (0..count).map(place).for_each(|(memory, packed)| Self::parts(parts, memory, 0..item.size, packed))
                }
            }
        }
    }

    unsafe fn scattered(item: &Layout, places: &[isize], memory: *mut u8, packed: *mut u8) {
        let size = item.size;
        let place = |index: usize| (memory.wrapping_offset(places[index]), packed.wrapping_add(index * size));
        // SAFETY: the caller's promise covers these items.
        unsafe {
            if item.is_run() {
                Self::blocks(size, places.len(), place);
            } else {
                (0..places.len()).map(place).for_each(|(memory, packed)| Self::range(item, memory, 0..size, packed));
            }
        }
    }

    /// Copies `count` blocks of `size` bytes, in a loop made for that size. `place` gives both addresses of a block.
    #[inline(always)]
    unsafe fn blocks(size: usize, count: usize, place: impl Fn(usize) -> (*mut u8, *mut u8)) {
        let pairs =
            (0..count).map(place).map(|(memory, packed)| if PACK { (memory, packed) } else { (packed, memory) });
        // SAFETY: no arm reaches beyond `size` bytes of a block.
        unsafe {
            match size {
                0 => {}
                1 => pairs.for_each(|(from, to)| exactly::<1>(from, to)),
                2 => pairs.for_each(|(from, to)| exactly::<2>(from, to)),
                4 => pairs.for_each(|(from, to)| exactly::<4>(from, to)),
                8 => pairs.for_each(|(from, to)| exactly::<8>(from, to)),
                16 => pairs.for_each(|(from, to)| exactly::<16>(from, to)),
                3 => pairs.for_each(|(from, to)| both_ends::<2>(from, to, size)),
                5..8 => pairs.for_each(|(from, to)| both_ends::<4>(from, to, size)),
                9..16 => pairs.for_each(|(from, to)| both_ends::<8>(from, to, size)),
                17..=32 => pairs.for_each(|(from, to)| both_ends::<16>(from, to, size)),
                33..=64 => pairs.for_each(|(from, to)| both_ends::<32>(from, to, size)),
                _ => pairs.for_each(|(from, to)| skew::copy(from, to, size)),
            }
        }
    }
}

#[inline(always)]
unsafe fn exactly<const N: usize>(from: *const u8, to: *mut u8) {
    // SAFETY: the caller provides `N` bytes at each address.
    unsafe { to.cast::<MaybeUninit<[u8; N]>>().write(from.cast::<MaybeUninit<[u8; N]>>().read()) }
}

/// Copies from `N` to `2 * N` bytes with two moves that may overlap.
#[inline(always)]
unsafe fn both_ends<const N: usize>(from: *const u8, to: *mut u8, size: usize) {
    // SAFETY: the caller provides `size` bytes, at least `N`, at each address.
    unsafe {
        exactly::<N>(from, to);
        exactly::<N>(from.add(size - N), to.add(size - N));
    }
}

#[cfg(test)]
mod tests {
    use super::Copier;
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
