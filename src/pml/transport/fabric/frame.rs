//! What goes over the wire, and what a process publishes so that others can reach it.

use crate::runtime::ProcessId;

/// What a sender must show to be heard. Each process has its own, which does not give away the job's secret.
#[derive(Clone, Copy)]
pub struct Password(u128);

impl Password {
    const BYTES: usize = 16;

    pub fn of(process: ProcessId, secret: &[u8; 16]) -> Password {
        let mut mac = hmac_sha256::HMAC::new(secret);
        mac.update(b"fabric password");
        mac.update(process.to_bits().to_le_bytes());
        let digest = mac.finalize();
        Password(u128::from_le_bytes(std::array::from_fn(|i| digest[i])))
    }

    /// A number that nobody without the password can guess.
    pub fn scramble(self, number: u64) -> u64 {
        siphasher::sip::SipHasher13::new_with_key(&self.0.to_le_bytes()).hash(&number.to_le_bytes())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// A header alone, outside the sequence. It returns credit, and as a link's first frame it opens the connection.
    Credit,
    /// A packet of the engine.
    Packet,
    /// The sender is closing, and waits for a last `Credit` or the receiver's own `Goodbye`.
    Goodbye,
    /// Outside the sequence: asks whether all frames before its number have arrived. If so, a `Credit` answers.
    Query,
    /// Outside the sequence: the other answer to a `Query`.
    Resend,
}

impl Kind {
    /// Whether such a frame has a place in the sequence, and costs credit.
    #[inline]
    pub fn is_numbered(self) -> bool {
        matches!(self, Kind::Packet | Kind::Goodbye)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub from: ProcessId,
    /// Counts the numbered frames of this link.
    pub sequence: u32,
    /// All the credit that the sender has ever given back on this link, wrapping.
    pub returned: u32,
    /// The sender keeps much for want of credit, and asks for it now.
    pub wants_credit: bool,
}

impl Header {
    /// The receiver's password, the sender, the sequence number, the returned credit, the kind and the request for credit.
    pub const BYTES: usize = 40;

    #[inline]
    pub fn write(&self, password: Password, frame: &mut [u8]) {
        frame[..16].copy_from_slice(&password.0.to_le_bytes());
        frame[16..24].copy_from_slice(&self.from.to_bits().to_le_bytes());
        frame[24..28].copy_from_slice(&self.sequence.to_le_bytes());
        frame[28..32].copy_from_slice(&self.returned.to_le_bytes());
        frame[32..36].copy_from_slice(&(self.kind as u32).to_le_bytes());
        frame[36..Self::BYTES].copy_from_slice(&u32::from(self.wants_credit).to_le_bytes());
    }

    /// Splits a frame into header and body, unless it is malformed or does not show `password`.
    #[inline]
    pub fn parse(frame: &[u8], password: Password) -> Option<(Header, &[u8])> {
        let (shown, rest) = frame.split_first_chunk()?;
        // One wide comparison, whose time does not tell how much of a guess was right.
        if std::hint::black_box(u128::from_le_bytes(*shown) ^ password.0) != 0 {
            return None;
        }
        let (from, rest) = rest.split_first_chunk()?;
        let (sequence, rest) = rest.split_first_chunk()?;
        let (returned, rest) = rest.split_first_chunk()?;
        let (kind, rest) = rest.split_first_chunk()?;
        let (wants_credit, body) = rest.split_first_chunk()?;
        let wants_credit = *[false, true].get(u32::from_le_bytes(*wants_credit) as usize)?;
        let kind = match (u32::from_le_bytes(*kind), body.len()) {
            (0, 0) => Kind::Credit,
            (1, _) => Kind::Packet,
            (2, 0) => Kind::Goodbye,
            (3, 0) => Kind::Query,
            (4, 0) => Kind::Resend,
            _ => return None,
        };
        let from = ProcessId::from_bits(u64::from_le_bytes(*from));
        let (sequence, returned) = (u32::from_le_bytes(*sequence), u32::from_le_bytes(*returned));
        Some((Header { kind, from, sequence, returned, wants_credit }, body))
    }
}

/// All that is needed to send to a process.
pub struct Address<'a> {
    pub password: Password,
    pub provider: &'a str,
    /// The endpoint's address, in the provider's format.
    pub name: &'a [u8],
}

impl<'a> Address<'a> {
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.password.0.to_le_bytes(), self.provider.as_bytes(), &[0], self.name].concat()
    }

    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (password, rest) = bytes.split_first_chunk::<{ Password::BYTES }>()?;
        let mut parts = rest.splitn(2, |&byte| byte == 0);
        let provider = str::from_utf8(parts.next()?).ok()?;
        Some(Address { password: Password(u128::from_le_bytes(*password)), provider, name: parts.next()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ME: ProcessId = ProcessId { job: 7, rank: 3 };

    fn random_frame(random: &mut fastrand::Rng, password: Password) -> (Header, Vec<u8>) {
        let (kind, body) =
            [(Kind::Credit, 0), (Kind::Packet, random.usize(..64)), (Kind::Resend, 0), (Kind::Goodbye, 0)]
                [random.usize(..4)];
        let from = ProcessId::from_bits(random.u64(..));
        let header =
            Header { kind, from, sequence: random.u32(..), returned: random.u32(..), wants_credit: random.bool() };
        let mut frame: Vec<u8> = (0..Header::BYTES + body).map(|_| random.u8(..)).collect();
        header.write(password, &mut frame);
        (header, frame)
    }

    #[test]
    fn a_frame_is_heard_only_with_the_right_password() {
        let (mut random, password) = (fastrand::Rng::with_seed(1), Password::of(ME, &[1; 16]));
        for bit in 0..128 {
            let (header, mut frame) = random_frame(&mut random, password);
            assert_eq!(Header::parse(&frame, password), Some((header, &frame[Header::BYTES..])));
            assert_eq!(Header::parse(&frame, Password::of(ME, &[2; 16])), None);
            assert_eq!(Header::parse(&frame, Password::of(ProcessId { rank: 4, ..ME }, &[1; 16])), None);
            frame[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Header::parse(&frame, password), None);
        }
    }

    #[test]
    fn a_damaged_frame_is_refused_or_means_exactly_its_bytes() {
        let (mut random, password) = (fastrand::Rng::with_seed(2), Password::of(ME, &[1; 16]));
        let mut accepted = 0;
        for _ in 0..20_000 {
            let (_, mut frame) = random_frame(&mut random, password);
            let place = random.usize(..frame.len());
            frame[place] = random.u8(..);
            frame.resize(if random.bool() { frame.len() } else { random.usize(..80) }, 0);
            if let Some((header, body)) = Header::parse(&frame, password) {
                let mut again = [&[0; Header::BYTES], body].concat();
                header.write(password, &mut again);
                assert_eq!(again, frame);
                accepted += 1;
            }
            assert!(Address::parse(&frame).is_none_or(|address| address.to_bytes() == frame));
        }
        assert!((1000..19_000).contains(&accepted), "{accepted} accepted");
    }
}
