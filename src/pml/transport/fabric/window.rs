//! Order and flow control between two processes, without any I/O.
//!
//! A frame costs credit by its size. The receiver gives the credit back once it has handed the frame on, in the header
//! of any frame that goes the other way, or in a frame of its own when half of the window is owed or the sender asks.
//! Frames are numbered, as they may be sent again and providers may complete receives out of order. Early ones wait here.

use super::frame::Kind;
use rustc_hash::FxHashMap;

/// The credit of a link: 512 short frames, or 4 MiB.
pub const WINDOW: u32 = 512;
const BYTES_PER_CREDIT: usize = 8 << 10;

#[inline]
pub fn cost(body_bytes: usize) -> u32 {
    1 + (body_bytes / BYTES_PER_CREDIT) as u32
}

/// All counts wrap.
#[derive(Default)]
pub struct Window {
    next_to_send: u32,
    spent: u32,
    refunded: u32,
    next_to_receive: u32,
    consumed: u32,
    /// The value of `consumed` that the peer last heard of.
    reported: u32,
    early: FxHashMap<u32, (Kind, Vec<u8>)>,
}

/// What to do with an arriving frame.
#[derive(Debug, PartialEq, Eq)]
pub enum Arrival {
    InTurn,
    /// [`Window::take_early`] yields it when its turn comes.
    Kept,
    Repeated,
    /// Further ahead than credit allows.
    Refused,
}

impl Window {
    #[inline]
    pub fn has_credit(&self, body_bytes: usize) -> bool {
        self.spent.wrapping_sub(self.refunded) + cost(body_bytes) <= WINDOW
    }

    /// Whether the peer has confirmed every frame.
    pub fn is_settled(&self) -> bool {
        self.spent == self.refunded
    }

    /// Accounts for a frame that is about to leave, and gives its sequence number and the credit that it returns.
    #[inline]
    pub fn send(&mut self, kind: Kind, body_bytes: usize) -> (u32, u32) {
        let sequence = self.next_to_send;
        if kind.is_numbered() {
            self.next_to_send = sequence.wrapping_add(1);
            self.spent = self.spent.wrapping_add(cost(body_bytes));
        }
        self.reported = self.consumed;
        (sequence, self.reported)
    }

    /// Takes the total that a header returns, and gives what is new of it. One that was overtaken, or exceeds what was
    /// spent, changes nothing.
    #[inline]
    pub fn refund(&mut self, returned: u32) -> u32 {
        let news = returned.wrapping_sub(self.refunded);
        let news = if news <= self.spent.wrapping_sub(self.refunded) { news } else { 0 };
        self.refunded = self.refunded.wrapping_add(news);
        news
    }

    /// Whether a frame with a number below `sequence` has yet to come.
    pub fn lacks_any_before(&self, sequence: u32) -> bool {
        (1..=WINDOW + 1).contains(&sequence.wrapping_sub(self.next_to_receive))
    }

    #[inline]
    pub fn arrive(&mut self, sequence: u32, kind: Kind, body: &[u8]) -> Arrival {
        match sequence.wrapping_sub(self.next_to_receive) {
            0 => {
                self.consume(body.len());
                Arrival::InTurn
            }
            1..=WINDOW if self.early.insert(sequence, (kind, body.to_vec())).is_none() => Arrival::Kept,
            1..=WINDOW | 0x8000_0000.. => Arrival::Repeated,
            _ => Arrival::Refused,
        }
    }

    #[inline]
    pub fn take_early(&mut self) -> Option<(Kind, Vec<u8>)> {
        if self.early.is_empty() {
            return None;
        }
        self.early.remove(&self.next_to_receive).inspect(|(_, body)| self.consume(body.len()))
    }

    #[inline]
    fn consume(&mut self, body_bytes: usize) {
        self.next_to_receive = self.next_to_receive.wrapping_add(1);
        self.consumed = self.consumed.wrapping_add(cost(body_bytes));
    }

    #[inline]
    pub fn owes_credit(&self) -> bool {
        self.consumed.wrapping_sub(self.reported) >= WINDOW / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A window whose counts are about to wrap.
    fn aged() -> Window {
        let n = u32::MAX - 700;
        let early = FxHashMap::default();
        Window { next_to_send: n, spent: n, refunded: n, next_to_receive: n, consumed: n, reported: n, early }
    }

    #[test]
    fn shuffled_frames_and_credits_deliver_in_order_within_the_window() {
        for seed in 0..8 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut sender, mut receiver) = (aged(), aged());
            let (mut frames, mut credits, mut delivered) = (Vec::new(), Vec::new(), Vec::new());
            let lengths: Vec<usize> =
                (0..3000).map(|_| [random.usize(..99), 256 << 10][random.usize(..40) / 39]).collect();
            let mut sent = 0;
            while delivered.len() < lengths.len() {
                while sent < lengths.len() && sender.has_credit(lengths[sent]) {
                    frames.push((sender.send(Kind::Packet, lengths[sent]).0, vec![0; lengths[sent]]));
                    sent += 1;
                }
                assert!(lengths[delivered.len()..sent].iter().map(|&bytes| cost(bytes)).sum::<u32>() <= WINDOW);
                assert!(!frames.is_empty() || !credits.is_empty(), "stuck with seed {seed}");
                if frames.is_empty() || (!credits.is_empty() && random.u8(..50) == 0) {
                    sender.refund(credits.swap_remove(random.usize(..credits.len())));
                    continue;
                }
                let (sequence, body) = frames.swap_remove(random.usize(..frames.len()));
                if receiver.arrive(sequence, Kind::Packet, &body) == Arrival::InTurn {
                    delivered.push(body.len());
                    delivered.extend(std::iter::from_fn(|| receiver.take_early()).map(|(_, body)| body.len()));
                }
                assert_eq!(receiver.arrive(sequence, Kind::Packet, &body), Arrival::Repeated);
                if receiver.owes_credit() {
                    credits.push(receiver.send(Kind::Credit, 0).1);
                }
            }
            assert_eq!(delivered, lengths);
        }
    }

    #[test]
    fn a_peer_cannot_claim_more_than_the_window() {
        let mut window = Window::default();
        assert_eq!(window.arrive(WINDOW + 1, Kind::Packet, &[]), Arrival::Refused);
        window.send(Kind::Packet, 0);
        window.refund(2);
        assert!(!window.is_settled());
        window.refund(1);
        assert!(window.is_settled());
    }
}
