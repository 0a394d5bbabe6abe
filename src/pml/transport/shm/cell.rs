//! How a packet lies in a cell of a ring. The second byte of the first word says which form it has:
//!
//! ```text
//! 0 to 32     kind, source | context | tag | that many bytes of payload
//! 33 to 56    kind, low half of the tag    | that many bytes of payload
//! 255         kind, source | context | tag | a descriptor of the payload
//! ```
//! The second form is for a whole message with the [`Stem`] of the last one of such a length on its ring.

use super::ring::Body;
use crate::pml::ids::{Context, Tag};
use crate::pml::packet::{Envelope, Header, Kind};

const FULL_PAYLOAD: usize = 32;
/// The longest payload that can travel in the cell itself.
pub const INLINE: usize = size_of::<Body>();
const DESCRIBED: usize = 0xff;
const LENGTH_SHIFT: u32 = 8;

/// How a piece of data gets from its writer's core to its reader's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    Cached,
    /// By way of main memory. The writer need not take each line away from a distant cache first.
    NonTemporal,
}

/// Where a payload lies that does not fit in its cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// The number of a migratory buffer, or `None` for the sender's pool.
    pub buffer: Option<usize>,
    pub offset: usize,
    pub bytes: usize,
    pub stores: Stores,
}

impl Descriptor {
    /// `None` for a cell that holds its payload.
    #[inline(always)]
    pub fn in_cell(first: u64, body: &Body) -> Option<Descriptor> {
        (usize::from((first >> LENGTH_SHIFT) as u8) == DESCRIBED).then(|| Descriptor::from_body(body))
    }

    #[inline(always)]
    fn from_body(body: &Body) -> Descriptor {
        let [.., offset, bytes, stores, buffer] = body.map(|word| word as usize);
        let stores = if stores == Stores::NonTemporal as usize { Stores::NonTemporal } else { Stores::Cached };
        Descriptor { buffer: buffer.checked_sub(1), offset, bytes, stores }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Payload<'a> {
    Inline(&'a [u8]),
    Described(Descriptor),
}

/// An envelope without the low half of its tag. The two ends of a ring keep the same one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stem {
    context: Context,
    source: u32,
    tag: u32,
}

impl Stem {
    #[inline(always)]
    fn of(Envelope { context, tag, source }: Envelope) -> Stem {
        Stem { context, source, tag: (tag.0 >> 32) as u32 }
    }

    #[inline(always)]
    fn applies(kind: Kind, bytes: usize) -> bool {
        kind == Kind::Eager && (FULL_PAYLOAD + 1..=INLINE).contains(&bytes)
    }

    /// Whether the cell can hold the payload.
    #[inline(always)]
    pub fn admits(&self, header: Header, bytes: usize) -> bool {
        bytes <= FULL_PAYLOAD || (Self::applies(header.kind, bytes) && *self == Stem::of(header.envelope))
    }

    /// The first word of a cell with a payload that it [admits](Self::admits), and what fills the body.
    #[inline(always)]
    pub fn inline(header: Header, bytes: usize, fill: impl FnOnce(&mut [u8])) -> (u64, impl FnOnce(&mut Body)) {
        let [first, words @ ..] = header.to_words();
        let is_full = bytes <= FULL_PAYLOAD;
        let first = if is_full { first } else { (header.envelope.tag.0 as u64) << 32 };
        (
            first | (bytes as u64) << LENGTH_SHIFT,
            #[inline(always)]
            move |body: &mut Body| {
                if is_full {
                    body[..3].copy_from_slice(&words);
                }
                fill(&mut bytemuck::bytes_of_mut(body)[if is_full { INLINE - FULL_PAYLOAD } else { 0 }..][..bytes]);
            },
        )
    }

    /// The first word and the body of a cell that is written next.
    #[inline(always)]
    pub fn described(
        &mut self, header: Header, Descriptor { buffer, offset, bytes, stores }: Descriptor,
    ) -> (u64, Body) {
        self.follow(header, bytes);
        let [first, low, high, tag] = header.to_words();
        let buffer = buffer.map_or(0, |number| number as u64 + 1);
        (
            first | (DESCRIBED as u64) << LENGTH_SHIFT,
            [low, high, tag, offset as u64, bytes as u64, stores as u64, buffer],
        )
    }

    #[inline(always)]
    fn follow(&mut self, header: Header, bytes: usize) {
        if Self::applies(header.kind, bytes) {
            *self = Stem::of(header.envelope);
        }
    }

    /// The packet in the next cell.
    #[inline(always)]
    pub fn read<'a>(&mut self, first: u64, body: &'a Body) -> (Header, Payload<'a>) {
        let (length, bytes) = (usize::from((first >> LENGTH_SHIFT) as u8), bytemuck::bytes_of(body));
        let full = || Header::from_words([first, body[0], body[1], body[2]]).expect("a ring holds only valid headers");
        if length <= FULL_PAYLOAD {
            return (full(), Payload::Inline(&bytes[INLINE - FULL_PAYLOAD..][..length]));
        }
        if length <= INLINE {
            let tag = Tag((u64::from(self.tag) << 32 | first >> 32) as i64);
            let envelope = Envelope { context: self.context, tag, source: self.source };
            return (Header { kind: Kind::Eager, envelope }, Payload::Inline(&bytes[..length]));
        }
        let descriptor = Descriptor::from_body(body);
        self.follow(full(), descriptor.bytes);
        (full(), Payload::Described(descriptor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_packets_are_read_as_they_were_written_in_every_form() {
        let (mut writer, mut reader, mut random) = (Stem::default(), Stem::default(), fastrand::Rng::with_seed(3));
        let mut compact = 0;
        for _ in 0..20_000 {
            let tag = [Tag::user(random.i32(0..)), Tag::collective(random.u64(..1 << 25), 1)][random.usize(..2)];
            let envelope = Envelope { context: Context(random.u128(..2) << 100), tag, source: random.u32(..2) };
            let header = Header { kind: if random.u8(..8) == 0 { Kind::Active } else { Kind::Eager }, envelope };
            let data: Vec<u8> = (0..random.usize(..70)).map(|_| random.u8(..)).collect();
            if writer.admits(header, data.len()) {
                let ((first, fill), mut body) =
                    (Stem::inline(header, data.len(), |out| out.copy_from_slice(&data)), [0; 7]);
                fill(&mut body);
                assert_eq!(reader.read(first, &body), (header, Payload::Inline(&data)));
                compact += usize::from(data.len() > FULL_PAYLOAD);
            } else {
                let descriptor =
                    Descriptor { buffer: Some(0), offset: 64, bytes: data.len(), stores: Stores::NonTemporal };
                let (first, body) = writer.described(header, descriptor);
                assert_eq!(reader.read(first, &body), (header, Payload::Described(descriptor)));
            }
        }
        assert!(compact > 500);
    }
}
