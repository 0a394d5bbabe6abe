//! What travels between two processes: a header and some bytes. Transports carry packets whole and in order.

use super::{Channel, Context, Rank, Status, Tag};
use std::num::NonZero;

/// The meaning of a packet. "Words" are the little-endian 64-bit numbers that make up its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// A whole message.
    Eager,
    /// A message that stays with its sender until it is matched. Words: the fields of [`Offer`].
    Offer,
    /// Asks for an offered message. Words: the send's id, the receive's id, the length wanted, and a bulk key plus
    /// one if the fabric is to carry it in one piece. The tag is 1 if the receive takes a head.
    Accept,
    /// The next piece of an accepted message. The tag is the receive's id.
    Data,
    /// The receiver has fetched an offered message itself. Words: the send's id.
    Taken,
    /// Asks to withdraw the offer with this header's envelope. Words: the send's id.
    Withdraw,
    /// The offer was still unmatched, and is gone. Words: the send's id.
    Withdrawn,
    /// A piece of an active message. The source is the service, the tag the whole length.
    Active,
    /// The sender of this packet holds too many unreceived messages of ours (tag 1), or no longer does (tag 0).
    Throttle,
    /// A watcher's bytes about the message that follows, which has the same envelope.
    Label,
    /// Asks the sender of an offered message to write a part of it to the receiver. Words: the fields of [`Help`].
    Help,
    /// The start of the message that was just offered. The tag is the send's id.
    Head,
}

impl Kind {
    /// Whether the payload is a piece of a long message.
    #[inline]
    pub fn is_piece(self) -> bool {
        matches!(self, Kind::Data | Kind::Head)
    }

    #[inline]
    pub fn from_byte(byte: u8) -> Option<Kind> {
        use Kind::*;
        [Eager, Offer, Accept, Data, Taken, Withdraw, Withdrawn, Active, Throttle, Label, Help, Head]
            .get(usize::from(byte))
            .copied()
    }
}

/// What a message is matched by. As a pattern, it may hold [`Envelope::ANY_SOURCE`] and [`Tag::ANY`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Envelope {
    pub context: Context,
    pub tag: Tag,
    pub source: u32,
}

impl Envelope {
    pub const ANY_SOURCE: u32 = u32::MAX;

    #[inline(always)]
    pub fn from_here(channel: &Channel, tag: Tag) -> Envelope {
        Envelope { context: channel.context(), tag, source: channel.rank().0 }
    }

    #[inline(always)]
    pub fn pattern(channel: &Channel, from: Option<Rank>, tag: Tag) -> Envelope {
        Envelope { context: channel.context(), tag, source: from.map_or(Self::ANY_SOURCE, |rank| rank.0) }
    }

    #[inline(always)]
    pub fn status(&self, bytes: usize) -> Status {
        Status { source: self.source as i32, tag: self.tag.0 as i32, bytes, cancelled: false }
    }

    /// Whether this pattern takes `message`.
    #[inline]
    pub fn matches(&self, message: &Envelope) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == Self::ANY_SOURCE)
            && (self.tag == message.tag || (self.tag == Tag::ANY && message.tag.is_user()))
    }

    /// Every pattern that takes this message.
    pub fn patterns(self) -> impl Iterator<Item = Envelope> {
        let any_source = Envelope { source: Self::ANY_SOURCE, ..self };
        let all = [self, any_source, Envelope { tag: Tag::ANY, ..self }, Envelope { tag: Tag::ANY, ..any_source }];
        all.into_iter().take(if self.tag.is_user() { 4 } else { 2 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub envelope: Envelope,
}

impl Header {
    /// The size of [`Header::to_bytes`].
    pub const BYTES: usize = 32;

    /// A header that belongs to no context.
    #[inline]
    pub fn control(kind: Kind, source: u32, tag: i64) -> Header {
        Header { kind, envelope: Envelope { context: Context(0), tag: Tag(tag), source } }
    }

    /// The low 24 bits of the first word are left zero, for a transport's own use.
    #[inline]
    pub fn to_words(self) -> [u64; 4] {
        let Envelope { context, tag, source } = self.envelope;
        [u64::from(source) << 32 | (self.kind as u64) << 24, context.0 as u64, (context.0 >> 64) as u64, tag.0 as u64]
    }

    #[inline]
    pub fn from_words([first, low, high, tag]: [u64; 4]) -> Option<Header> {
        let context = Context(u128::from(high) << 64 | u128::from(low));
        let envelope = Envelope { context, tag: Tag(tag as i64), source: (first >> 32) as u32 };
        Some(Header { kind: Kind::from_byte((first >> 24) as u8)?, envelope })
    }

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        write_words(&self.to_words(), &mut bytes);
        bytes
    }

    /// Splits a packet into its header and payload.
    pub fn parse(packet: &[u8]) -> Option<(Header, &[u8])> {
        let (header, payload) = packet.split_at_checked(Self::BYTES)?;
        Some((Header::from_words(read_words(header)?)?, payload))
    }
}

#[inline]
pub fn write_words(words: &[u64], out: &mut [u8]) {
    for (bytes, word) in out.chunks_exact_mut(8).zip(words) {
        bytes.copy_from_slice(&word.to_le_bytes());
    }
}

/// `None` unless the payload is exactly `N` words.
#[inline]
pub fn read_words<const N: usize>(payload: &[u8]) -> Option<[u64; N]> {
    let (words, []) = payload.as_chunks::<8>() else { return None };
    Some(<[[u8; 8]; N]>::try_from(words).ok()?.map(u64::from_le_bytes))
}

/// A message that is still with its sender.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub bytes: usize,
    pub send: u64,
    /// Where the data lies in the sender, unless it has gaps.
    pub address: Option<NonZero<u64>>,
    /// How many offers the sender had given up before this one, wrapping.
    pub abandoned: u32,
    /// How many nonblocking barriers of the channel the sender knew all ranks to have begun, wrapping.
    pub barriers: u32,
}

impl Offer {
    pub fn to_words(self) -> [u64; 4] {
        let counts = u64::from(self.barriers) << 32 | u64::from(self.abandoned);
        [self.bytes as u64, self.send, self.address.map_or(0, NonZero::get), counts]
    }

    pub fn from_words([bytes, send, address, counts]: [u64; 4]) -> Offer {
        let (abandoned, barriers) = (counts as u32, (counts >> 32) as u32);
        Offer { bytes: bytes as usize, send, address: NonZero::new(address), abandoned, barriers }
    }
}

/// The bytes `from..to` of an offered message, whose receive buffer starts at `address`.
#[derive(Clone, Copy, Debug)]
pub struct Help {
    pub send: u64,
    pub address: u64,
    pub from: usize,
    pub to: usize,
}

impl Help {
    pub fn to_words(self) -> [u64; 4] {
        [self.send, self.address, self.from as u64, self.to as u64]
    }

    pub fn from_words([send, address, from, to]: [u64; 4]) -> Help {
        Help { send, address, from: from as usize, to: to as usize }
    }
}
