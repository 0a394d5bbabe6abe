//! The external32 representation: big-endian, IEEE, with the standard's sizes and no padding.

use super::{Buffer, Datatype, Format, Predefined};
use crate::error;
use crate::error::Result;
use crate::os::arch::{LongDoubleFormat, portable::long_double};
use rustc_apfloat::ieee::Quad;
use rustc_apfloat::{Float, FloatConvert};
use std::ops::Range;

/// The elements that are packed and converted at a time, which bounds the memory for that.
const BATCH: usize = 4096;

/// The size of `count` items in external32.
pub fn size(count: usize, datatype: &Datatype) -> Result<usize> {
    // No type is larger in external32 than in memory.
    datatype.packed_size(count)?;
    Ok(count * datatype.weigh(&mut |element| Ok(element.external_size()))?)
}

/// Converts a range of the elements of `buffer` into `out`, which has exactly their size.
pub fn pack(buffer: &Buffer, elements: Range<usize>, mut out: &mut [u8]) -> Result<()> {
    in_batches(buffer.datatype(), elements, |stretches, offset, staging| {
        buffer.pack(offset, staging);
        let mut native = &*staging;
        stretches.iter().try_for_each(|&(element, count)| {
            let from = native.split_off(..count * element.size()).expect("the batch is packed");
            encode(element, from, out.split_off_mut(..count * element.external_size()).expect("room for the result"))
        })
    })
}

/// Converts `from` into a range of the elements of `buffer`. It has exactly their size.
pub fn unpack(buffer: &Buffer, elements: Range<usize>, mut from: &[u8]) -> Result<()> {
    in_batches(buffer.datatype(), elements, |stretches, offset, staging| {
        let mut native = &mut *staging;
        for &(element, count) in stretches {
            let to = native.split_off_mut(..count * element.size()).expect("room for the batch");
            decode(element, from.split_off(..count * element.external_size()).expect("enough input"), to);
        }
        buffer.unpack(offset, staging);
        Ok(())
    })
}

/// So many elements of one type in a row.
type Stretch = (Predefined, usize);

/// Gives `convert` each batch of elements, its packed offset, and memory of its packed size. The type is walked once.
fn in_batches(
    datatype: &Datatype, elements: Range<usize>, mut convert: impl FnMut(&[Stretch], usize, &mut [u8]) -> Result<()>,
) -> Result<()> {
    let mut offset = datatype.bytes_of(elements.start).expect("the elements are inside a buffer");
    let (mut stretches, mut staging) = (Vec::new(), Vec::new());
    let (mut left, mut room) = (elements.len(), BATCH);
    datatype.visit(elements, &mut |element, mut count| {
        while count > 0 {
            let taken = count.min(room);
            stretches.push((element, taken));
            (count, left, room) = (count - taken, left - taken, room - taken);
            if room == 0 || left == 0 {
                staging.resize(stretches.iter().map(|(element, count)| count * element.size()).sum(), 0);
                convert(&stretches, offset, &mut staging)?;
                stretches.clear();
                (offset, room) = (offset + staging.len(), BATCH);
            }
        }
        Ok(())
    })
}

fn encode(element: Predefined, native: &[u8], external: &mut [u8]) -> Result<()> {
    let values = native.chunks_exact(element.size()).zip(external.chunks_exact_mut(element.external_size()));
    match element.format() {
        Format::Complex(part) => return encode(part, native, external),
        Format::Extended => {
            for (from, to) in values {
                let value: Quad = long_double::value(u128::from_le_bytes(sixteen(from))).convert(&mut false).value;
                to.copy_from_slice(&value.to_bits().to_be_bytes());
            }
        }
        _ if element.size() == element.external_size() => swap(element.size(), native, external),
        _ => {
            for (from, to) in values {
                let (kept, dropped) = from.split_at(to.len());
                let sign = sign_byte(element, kept[kept.len() - 1]);
                if dropped.iter().any(|&byte| byte != sign) {
                    return Err(too_wide(element, from));
                }
                reverse(kept, to);
            }
        }
    }
    Ok(())
}

fn too_wide(element: Predefined, native: &[u8]) -> error::Error {
    let bits = native.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
    error!(
        Conversion,
        "the {} {bits:#x} does not fit the {} bytes of external32",
        element.name(),
        element.external_size()
    )
}

fn decode(element: Predefined, external: &[u8], native: &mut [u8]) {
    let values = external.chunks_exact(element.external_size()).zip(native.chunks_exact_mut(element.size()));
    match element.format() {
        Format::Complex(part) => decode(part, external, native),
        Format::Extended => {
            for (from, to) in values {
                let value: LongDoubleFormat =
                    Quad::from_bits(u128::from_be_bytes(sixteen(from))).convert(&mut false).value;
                to.copy_from_slice(&value.to_bits().to_le_bytes());
            }
        }
        _ if element.size() == element.external_size() => swap(element.size(), external, native),
        _ => {
            for (from, to) in values {
                to.fill(sign_byte(element, from[0]));
                reverse(from, &mut to[..from.len()]);
            }
        }
    }
}

/// What an integer whose highest byte is `top` is widened with.
fn sign_byte(element: Predefined, top: u8) -> u8 {
    if element.format() == Format::Signed && top >= 0x80 { 0xff } else { 0 }
}

fn sixteen(bytes: &[u8]) -> [u8; 16] {
    bytes.try_into().expect("a long double has 16 bytes")
}

#[inline(always)]
fn reverse(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
    to.reverse();
}

/// Reverses the bytes of each value of `size` bytes.
fn swap(size: usize, from: &[u8], to: &mut [u8]) {
    #[inline(always)]
    fn each(size: usize, from: &[u8], to: &mut [u8]) {
        from.chunks_exact(size).zip(to.chunks_exact_mut(size)).for_each(|(from, to)| reverse(from, to));
    }
    // A constant size lets the compiler use byte-swapping instructions.
    match size {
        1 => to.copy_from_slice(from),
        4 => each(4, from, to),
        8 => each(8, from, to),
        _ => each(size, from, to),
    }
}
