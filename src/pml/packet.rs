//! What travels between two processes: a header and some bytes. Transports carry packets whole and in order.

use super::ids::{Context, Peer, RequestId, Status, Tag};
use crate::error::Error;
use std::num::NonZero;

/// The meaning of a packet. "Words" are the little-endian 64-bit numbers that make up its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// A whole message.
    Eager,
    /// Ready to send: a message that stays with its sender until it is matched. Words: the fields of [`Rts`]. A short
    /// payload may follow them, or else the key.
    Rts,
    /// Clear to send. Words: the fields of [`Cts`].
    Cts,
    /// The next piece of a message. The tag is the receive's id.
    Data,
    /// The receiver needs nothing more of a send. Words: the send's id.
    Fin,
    /// Asks the receiver to forget an RTS. Words: the send's id.
    Cancel,
    /// The RTS was still unmatched, and is gone. Words: the send's id.
    Cancelled,
    /// Asks the receiver not to read by the key of an RTS. Words: the send's id.
    Conceal,
    /// The RTS was still unmatched, and has lost its key. Words: the send's id.
    Concealed,
    /// A piece of an active message. The source is the service, the tag the whole length.
    Active,
    /// The sender of this packet holds too many unreceived messages of ours (tag 1), or no longer does (tag 0).
    Throttle,
    /// A watcher's bytes about the message that follows, which has the same envelope.
    Label,
    /// In place of [`Kind::Data`]: the sender cannot read its buffer.
    Failed,
    /// Several eager messages, each with its length and its header.
    Bundle,
}

impl Kind {
    #[inline]
    pub fn from_byte(byte: u8) -> Option<Kind> {
        use Kind::*;
        [Eager, Rts, Cts, Data, Fin, Cancel, Cancelled, Conceal, Concealed, Active, Throttle, Label, Failed, Bundle]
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

/// Opens some memory of a peer through the fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(NonZero<u64>);

impl Key {
    /// libfabric's value for no key is the greatest.
    pub fn new(key: u64) -> Option<Key> {
        NonZero::new(!key).map(Key)
    }

    pub fn get(self) -> u64 {
        !self.0.get()
    }
}

/// Who is to hear of the end of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Receive(RequestId),
    /// The handler of that service's active messages.
    Service {
        service: usize,
        id: u64,
    },
}

/// A message that is still with its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rts {
    pub bytes: usize,
    pub send: RequestId,
    /// Where the data lies in the sender, unless it has gaps.
    pub address: Option<NonZero<u64>>,
    /// If the receiver may read it there through the fabric.
    pub key: Option<Key>,
    /// How many sends the sender had given up before this one, wrapping.
    pub epoch: u32,
    /// How many nonblocking barriers of the channel the sender knew all ranks to have begun, wrapping.
    pub barriers: u32,
}

impl Rts {
    /// The address of a message that its sender has failed to read.
    pub const UNREADABLE: NonZero<u64> = NonZero::<u64>::MAX;
    /// Set in the length if a key follows.
    const HAS_KEY: u64 = 1 << 63;

    pub fn to_words(self) -> [u64; 4] {
        let counts = u64::from(self.barriers) << 32 | u64::from(self.epoch);
        let length = self.bytes as u64 | self.key.map_or(0, |_| Self::HAS_KEY);
        [length, self.send.0, self.address.map_or(0, NonZero::get), counts]
    }

    /// Gives the payload too, if that has come with it.
    pub fn parse(packet: &[u8]) -> Option<(Rts, Option<&[u8]>)> {
        let (words, rest) = packet.split_at_checked(size_of::<[u64; 4]>())?;
        let [length, send, address, counts] = read_words(words)?;
        let key = if length & Self::HAS_KEY == 0 { None } else { read_words(rest).and_then(|[key]| Key::new(key)) };
        let (epoch, barriers, bytes) = (counts as u32, (counts >> 32) as u32, (length & !Self::HAS_KEY) as usize);
        let rts = Rts { bytes, send: RequestId(send), address: NonZero::new(address), key, epoch, barriers };
        Some((rts, (rest.len() as u64 == length && length > 0).then_some(rest)))
    }
}

/// Asks for the first `wanted` bytes of a message.
#[derive(Clone, Copy, Debug)]
pub struct Cts {
    pub send: RequestId,
    pub receive: RequestId,
    pub wanted: usize,
}

impl Cts {
    pub fn to_words(self) -> [u64; 3] {
        [self.send.0, self.receive.0, self.wanted as u64]
    }

    pub fn from_words([send, receive, wanted]: [u64; 3]) -> Cts {
        Cts { send: RequestId(send), receive: RequestId(receive), wanted: wanted as usize }
    }
}

/// How far a poll reads in a ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PollDepth {
    /// It may stop after any whole message. For a caller that polls on until it is content.
    Awaited,
    /// It may stop before a piece of a long message.
    Messages,
    /// Up to the last packet that has arrived.
    Ring,
}

/// What has become of a packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// It was a whole message, and has ended a receive.
    Matched,
    Taken,
    /// It is to stay where it is.
    Declined,
}

/// What a transport reports to. None of these may call back into it.
pub trait Sink {
    /// If it `may_decline`, it does so for a whole message that no receive waits for.
    fn deliver(&mut self, from: Peer, header: Header, payload: &[u8], may_decline: bool) -> Delivery;
    /// The fabric has let go of a buffer.
    fn transferred(&mut self, peer: Peer, token: Token, has_succeeded: bool);
    /// No launcher will tell of this peer's death.
    fn unreachable(&mut self, peer: Peer, cause: Error);
}
