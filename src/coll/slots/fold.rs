//! Reducing packed operands where they lie, bracketed as the algorithms over messages bracket them.

use super::call::{Piece, SlotCall, Waiting};
use crate::coll::combiner::Combiner;
use crate::coll::patterns::Cube;
use crate::coll::span::Span;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::op::Reduction;
use crate::os::copy;
use std::mem::MaybeUninit;
use std::ops::Range;

/// A domain has at most so many parts, and a fold of them keeps so many partial results.
const MOST_PARTS: usize = 64;
pub const MOST_PARTIALS: usize = 7;

impl Combiner<'_> {
    /// Evaluates the [`Cube`] of three or more operands.
    #[inline(never)]
    unsafe fn cube(self, operands: &[*const u8], to: Target) -> Result<()> {
        let (cube, mut stack, mut depth) = (Cube::new(operands.len(), 0), [std::ptr::null(); MOST_PARTIALS], 0);
        for corner in 0..cube.corners {
            let merges = corner.trailing_ones() as usize;
            let (first, partial) = (cube.first_at(corner), |depth: usize| to.spare.wrapping_add(depth * to.bytes));
            let mut value = operands[first];
            if cube.twin(first).is_some() {
                // SAFETY: the caller's promise. The partial result at this depth is free.
                unsafe { self.combine(value, operands[first + 1], partial(depth), to.bytes)? };
                value = partial(depth);
            }
            for _ in 0..merges {
                depth -= 1;
                let result = if depth == 0 && corner + 1 == cube.corners { to.at } else { partial(depth) };
                // SAFETY: the caller's promise. The partial result at this depth is the left operand, or free.
                unsafe { self.combine(stack[depth], value, result, to.bytes)? };
                value = result;
            }
            stack[depth] = value;
            depth += 1;
        }
        Ok(())
    }
}

/// Where the `bytes` of a fold's result go, and room for [`MOST_PARTIALS`] times as many.
#[derive(Clone, Copy)]
pub struct Target {
    pub at: *mut u8,
    pub bytes: usize,
    pub spare: *mut u8,
}

impl<W: Waiting> SlotCall<'_, W> {
    /// Reduces `count` operands. Each is in a post that has arrived, or else is `own`.
    ///
    /// # Safety
    /// Every operand is as long as the result, which is `own` or overlaps none.
    #[inline(always)]
    pub unsafe fn fold(
        &mut self, combiner: Combiner<'_>, count: usize, posted: impl Fn(&Self, usize) -> Option<Piece>,
        own: *const u8, to: Target,
    ) -> Result<()> {
        let (first, second) = (posted(self, 0), if count > 1 { posted(self, 1) } else { None });
        let Some(sample) = first.or(second).filter(|_| to.bytes > 0) else {
            // SAFETY: the caller's promise.
            unsafe { copy::short(own, to.at, if own == to.at { 0 } else { to.bytes }) };
            return Ok(());
        };
        let began = self.begin_reading(sample, to.bytes);
        let address = |piece: Option<Piece>| piece.inspect(|&it| self.note_read(it, to.bytes)).map_or(own, |it| it.at);
        // SAFETY: the caller's promise.
        unsafe {
            match count {
                1 => copy::short(address(first), to.at, to.bytes),
                2 => combiner.combine(address(first), address(second), to.at, to.bytes)?,
                _ => {
                    let mut operands = [MaybeUninit::uninit(); MOST_PARTS];
                    for (index, operand) in operands[..count].iter_mut().enumerate() {
                        operand.write(address(posted(self, index)));
                    }
                    combiner.cube(operands[..count].assume_init_ref(), to)?
                }
            }
        }
        self.end_reading(sample, (count - 1).max(1) * to.bytes, began);
        Ok(())
    }
}

/// One rank's part in a reduction, in contiguous memory.
#[derive(Clone, Copy)]
pub struct Vector<'a> {
    pub combiner: Combiner<'a>,
    pub bytes: usize,
    pub input: *const u8,
    /// Null on a rank that gets no result.
    pub result: *mut u8,
    result_bytes: usize,
}

impl<W: Waiting> SlotCall<'_, W> {
    /// If a buffer has gaps, a packed copy is reduced in place.
    #[inline(always)]
    pub fn vector<'a>(&mut self, op: &'a Reduction, input: &'a Buffer, output: Option<&Buffer>) -> Result<Vector<'a>> {
        let (combiner, bytes, result_bytes) =
            (Combiner::new(op, input), input.bytes(), output.map_or(0, Buffer::bytes));
        let null = std::ptr::null_mut();
        let (input, result) = match (input.contiguous(), output.map_or(Some(null), Buffer::contiguous)) {
            (Some(input), Some(result)) => (input, result),
            _ => self.pack(input).map(|packed| (packed, output.map_or(null, |_| packed)))?,
        };
        Ok(Vector { combiner, bytes, input, result, result_bytes })
    }

    #[inline(never)]
    fn pack(&mut self, input: &Buffer) -> Result<*mut u8> {
        Ok(self.packed.insert(Box::new(input.packed_copy()?)).base())
    }

    /// Once the result is complete.
    #[inline(always)]
    pub fn deliver(&self, output: Option<&Buffer>) {
        if let (Some(packed), Some(output)) = (&self.packed, output) {
            output.copy_range(0, packed, 0, output.bytes());
        }
    }
}

impl Vector<'_> {
    #[inline(always)]
    pub fn operand(self, range: Range<usize>) -> Span<'static> {
        // SAFETY: the vector has so many bytes.
        unsafe { Span::at(self.input, self.bytes) }.part(range)
    }

    #[inline(always)]
    pub fn output(self, range: Range<usize>) -> Span<'static> {
        // SAFETY: the result has so many bytes.
        unsafe { Span::at(self.result, self.result_bytes) }.part(range)
    }
}
