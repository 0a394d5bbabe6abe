//! Long transfers between the users' own buffers. The receiver chooses one of two ways, and its key tells the sender.
//!
//! A *direct* transfer is one tagged message, which the provider writes straight into the buffer. It cannot be called
//! off once it has begun, so where the process may outlive the peer, and for whatever the provider will not take, the
//! data goes in *pieces*: ordinary frames, copied on both sides, that leave no user's buffer in the provider's hands.

use super::endpoint::{Refusal, Verb};
use super::frame::{KEY_BYTES, Kind};
use super::link::{DIRECT_COST, Posted, Remainder, State};
use super::sys::{FI_RECV, FI_SEND};
use super::{Events, Fabric, Notice, datagrams};
use crate::ensure;
use crate::error::Result;
use crate::pml::ids::Peer;
use std::ptr;

/// Set in the key of a transfer in pieces. The bits below it are a direct transfer's tag.
const IN_PIECES: u64 = 1 << 62;

impl Fabric {
    /// Prepares for `bytes` from a peer, and returns the key that the peer needs to send them.
    ///
    /// # Safety
    /// The memory is writable until `token` is reported done, or the peer is forgotten.
    pub unsafe fn expect_bulk(&mut self, from: Peer, start: *mut u8, bytes: usize, token: u64) -> u64 {
        self.keys_issued += 1;
        // SAFETY: the caller's promise.
        if let Some(tag) = unsafe { self.receive_directly(from, start, bytes, token) } {
            return tag;
        }
        let key = IN_PIECES | self.keys_issued;
        self.expected.insert((from, key), Remainder { start, bytes, key, token });
        key
    }

    /// # Safety
    /// As for [`Fabric::expect_bulk`].
    unsafe fn receive_directly(&mut self, from: Peer, start: *mut u8, bytes: usize, token: u64) -> Option<u64> {
        let may_die_alone = self.options.outlives_peers || self.links.get(from).is_none_or(|link| link.is_foreign);
        // Half of the provider's receive queue stays free for frames.
        let fits = bytes <= self.limits.message_bytes && self.direct_receives < self.limits.posted_receives / 2;
        if may_die_alone || !fits || datagrams::carry(&self.route.provider) {
            return None;
        }
        // A stranger cannot guess the tag, and so cannot write into the buffer.
        let tag = self.password.scramble(self.keys_issued) & self.limits.tag_mask & (IN_PIECES - 1);
        // SAFETY: the caller's promise; the region goes when the receive completes.
        let region = unsafe { self.endpoint.register(start, bytes, FI_RECV) }.ok()?;
        self.endpoint.post(Verb::ReceiveTagged { tag }, Posted::DirectReceive { from, region, token }).ok()?;
        self.direct_receives += 1;
        Some(tag)
    }

    /// Sends exactly the bytes that a connected peer expects under `key`.
    ///
    /// # Safety
    /// The memory is readable until `token` is reported done, or the peer is forgotten.
    pub unsafe fn send_bulk(&mut self, to: Peer, start: *const u8, bytes: usize, key: u64, token: u64) {
        let link = self.links.entry(to);
        link.sent += 1;
        if link.state == State::Open {
            link.transfers.push_back(Remainder { start: start.cast_mut(), bytes, key, token });
            self.resume_transfers(to);
            if !self.links.entry(to).transfers.is_empty() {
                self.list(to);
            }
        }
    }

    /// Sends as much as there is credit for. False if the provider wants to be asked again.
    pub(super) fn resume_transfers(&mut self, to: Peer) -> bool {
        loop {
            let link = self.links.entry(to);
            let Some(next) = link.transfers.front() else { return true };
            let (is_direct, piece) = (next.key & IN_PIECES == 0, next.bytes.min(self.max_packet - KEY_BYTES));
            if is_direct && link.has_room() {
                if !self.send_directly(to) {
                    return false;
                }
            } else if !is_direct && link.can_send(KEY_BYTES + piece) {
                self.send_piece(to, piece);
            } else {
                return true;
            }
        }
    }

    /// Posts the first of the peer's transfers. False if the provider wants to be asked again.
    fn send_directly(&mut self, to: Peer) -> bool {
        let link = self.links.entry(to);
        let (target, next) = (link.target.expect("a peer is connected before the first send"), &link.transfers[0]);
        let (verb, token) = (Verb::SendTagged { to: target.destination, tag: next.key }, next.token);
        // SAFETY: the caller of `send_bulk` keeps the memory until the send completes, which drops the region.
        let region = unsafe { self.endpoint.register(next.start, next.bytes, FI_SEND) };
        match region.map(|region| self.endpoint.post(verb, Posted::DirectSend { to, region, token })) {
            Ok(Ok(())) => {
                link.transfers.pop_front();
                (link.posted, link.unsent, link.probe) = (link.posted + DIRECT_COST, link.unsent + 1, None);
                self.counters.direct_transfers += 1;
            }
            Ok(Err(Refusal::TryAgain(_))) => return false,
            Ok(Err(Refusal::Failed(_, code))) if self.may_pass(code) => return false,
            Ok(Err(Refusal::Failed(_, code))) => self.break_link(to, self.endpoint.refusal(code)),
            Err(error) => self.break_link(to, error),
        }
        true
    }

    /// Sends the next `bytes` of the first of the peer's transfers.
    fn send_piece(&mut self, to: Peer, bytes: usize) {
        let transfers = &mut self.links.entry(to).transfers;
        let (start, key) = (transfers[0].advance(bytes), transfers[0].key);
        let finished = if transfers[0].bytes == 0 { transfers.pop_front() } else { None };
        self.send_frame(to, Kind::Piece, KEY_BYTES + bytes, |body| {
            body[..KEY_BYTES].copy_from_slice(&key.to_le_bytes());
            // SAFETY: the caller of `send_bulk` keeps the memory until it hears of the end, and `body` has the room.
            unsafe { ptr::copy_nonoverlapping(start, body[KEY_BYTES..].as_mut_ptr(), bytes) };
        });
        if let Some(transfer) = finished.filter(|_| self.links.entry(to).state == State::Open) {
            self.notices.push_back(Notice::Done(to, transfer.token, Ok(())));
        }
    }

    /// `None` unless the piece belongs to an expected transfer, and fits.
    pub(super) fn take_piece(&mut self, from: Peer, body: &[u8], events: &mut impl Events) -> Option<()> {
        let (key, data) = body.split_first_chunk()?;
        let key = (from, u64::from_le_bytes(*key));
        let transfer = self.expected.get_mut(&key).filter(|transfer| data.len() <= transfer.bytes)?;
        // SAFETY: the caller of `expect_bulk` keeps the memory while it is expected, and the piece fits.
        unsafe { ptr::copy_nonoverlapping(data.as_ptr(), transfer.advance(data.len()), data.len()) };
        if transfer.bytes == 0 {
            self.links.entry(from).received += 1;
            events.bulk_done(self.expected.remove(&key)?.token, Ok(()));
        }
        Some(())
    }

    pub(super) fn direct_send_has_left(&mut self, to: Peer, token: u64, outcome: Result<usize>) {
        let link = self.links.entry(to);
        (link.posted, link.unsent) = (link.posted - DIRECT_COST, link.unsent - 1);
        match outcome {
            Ok(_) => self.notices.push_back(Notice::Done(to, token, Ok(()))),
            Err(error) => self.break_link(to, error),
        }
    }

    pub(super) fn direct_receive_has_ended(&mut self, from: Peer, token: u64, wanted: usize, outcome: Result<usize>) {
        self.direct_receives -= 1;
        self.links.entry(from).received += u64::from(outcome.is_ok());
        match outcome {
            Ok(bytes) => self.notices.push_back(Notice::Done(from, token, whole(bytes, wanted))),
            Err(error) => self.break_link(from, error),
        }
    }
}

fn whole(bytes: usize, wanted: usize) -> Result<()> {
    ensure!(bytes == wanted, Intern, "the fabric delivered {bytes} bytes of a transfer of {wanted}");
    Ok(())
}
