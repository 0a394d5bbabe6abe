//! The byte form of the messages. Numbers take seven bits to a byte, so a report without deaths fits a short packet.

use super::{Ballot, Message, Notice, Seat, Seats, Step};
use smallvec::SmallVec;

pub type Bytes = SmallVec<[u8; 64]>;

pub trait Wire: Sized {
    fn put(&self, out: &mut Bytes);
    /// Takes a value off the front of `bytes`. `None` if they are malformed.
    fn take(bytes: &mut &[u8]) -> Option<Self>;
}

impl Wire for u64 {
    #[inline(always)]
    fn put(&self, out: &mut Bytes) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    #[inline(always)]
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *bytes.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

impl Wire for Seat {
    #[inline(always)]
    fn put(&self, out: &mut Bytes) {
        u64::from(self.0).put(out);
    }

    #[inline(always)]
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        u32::try_from(u64::take(bytes)?).ok().map(Seat)
    }
}

impl Wire for Seats {
    #[inline(always)]
    fn put(&self, out: &mut Bytes) {
        (self.len() as u64).put(out);
        self.iter().for_each(|seat| seat.put(out));
    }

    #[inline(always)]
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        #[cold]
        fn take_seats(count: u64, bytes: &mut &[u8]) -> Option<Seats> {
            (0..count).map(|_| Seat::take(bytes)).collect()
        }
        match u64::take(bytes)? {
            0 => Some(Self::default()),
            count => take_seats(count, bytes),
        }
    }
}

impl Wire for Ballot {
    #[inline(always)]
    fn put(&self, out: &mut Bytes) {
        self.vetoes.put(out);
        self.failed.put(out);
        self.acknowledged.put(out);
    }

    #[inline(always)]
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { vetoes: u64::take(bytes)?, failed: Seats::take(bytes)?, acknowledged: Seats::take(bytes)? })
    }
}

impl Wire for Step {
    #[inline(always)]
    fn put(&self, out: &mut Bytes) {
        match self {
            Self::Report(ballot) => put_variant(0, ballot, out),
            Self::Ask => out.push(1),
            Self::Decision(ballot) => put_variant(2, ballot, out),
        }
    }

    #[inline(always)]
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        match bytes.split_off_first()? {
            0 => Ballot::take(bytes).map(Self::Report),
            1 => Some(Self::Ask),
            2 => Ballot::take(bytes).map(Self::Decision),
            _ => None,
        }
    }
}

impl Wire for Message {
    #[inline(always)]
    fn put(&self, out: &mut Bytes) {
        match self {
            Self::Numbered(number, step) => {
                put_variant(0, number, out);
                step.put(out);
            }
            Self::Farewell(step) => put_variant(1, step, out),
            Self::Dismissal => out.push(2),
        }
    }

    #[inline(always)]
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        match bytes.split_off_first()? {
            0 => Some(Self::Numbered(u64::take(bytes)?, Step::take(bytes)?)),
            1 => Step::take(bytes).map(Self::Farewell),
            2 => Some(Self::Dismissal),
            _ => None,
        }
    }
}

impl Wire for Notice {
    fn put(&self, out: &mut Bytes) {
        match self {
            Self::Revoked => out.push(0),
            Self::Confirmation(step) => put_variant(1, step, out),
        }
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        match bytes.split_off_first()? {
            0 => Some(Self::Revoked),
            1 => Step::take(bytes).map(Self::Confirmation),
            _ => None,
        }
    }
}

#[inline(always)]
fn put_variant(tag: u8, value: &impl Wire, out: &mut Bytes) {
    out.push(tag);
    value.put(out);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(value: &impl Wire) -> Bytes {
        let mut bytes = Bytes::new();
        value.put(&mut bytes);
        bytes
    }

    #[test]
    fn messages_survive_the_wire_and_their_prefixes_are_refused() {
        let seats = |list: &[u32]| list.iter().copied().map(Seat).collect();
        let ballot = Ballot { vetoes: u64::MAX, failed: seats(&[0, 127, 128, u32::MAX]), acknowledged: seats(&[128]) };
        for message in [
            Message::Numbered(1 << 40, Step::Report(ballot.clone())),
            Message::Numbered(0, Step::Ask),
            Message::Farewell(Step::Decision(ballot)),
            Message::Dismissal,
        ] {
            let bytes = encode(&message);
            assert_eq!(Message::take(&mut &bytes[..]), Some(message));
            assert!((0..bytes.len()).all(|length| Message::take(&mut &bytes[..length]).is_none()));
        }
    }

    #[test]
    fn random_bytes_are_refused_or_read_consistently() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bytes: Vec<u8> =
                (0..random.usize(..24)).map(|_| if random.bool() { random.u8(..3) } else { random.u8(..) }).collect();
            if let Some(notice) = Notice::take(&mut &bytes[..]) {
                assert_eq!(Notice::take(&mut &encode(&notice)[..]), Some(notice));
            }
        }
    }
}
