//! Drives a send and its receive through seeded delays, cancellations, truncations, revocations and deaths.

use super::receiver::{self, Receiver};
use super::select::Protocol;
use super::sender::{self, Counterpart, Sender};
use crate::pml::ids::RequestId;
use crate::pml::packet::{Cts, Rts};
use fastrand::Rng;
use std::collections::{HashSet, VecDeque};

const RTS: Rts = Rts { bytes: 0, send: RequestId(1), address: None, key: None, epoch: 0, barriers: 0 };

#[derive(Debug)]
enum Packet {
    Eager(Vec<u8>),
    /// With the payload, if it carries that.
    Rts(Option<Vec<u8>>),
    Data(Vec<u8>),
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum End {
    Succeeded,
    Cancelled,
    Failed,
}

#[derive(Default)]
struct Side {
    buffer: Vec<u8>,
    end: Option<End>,
    is_doomed: bool,
    is_dead: bool,
}

impl Side {
    /// The program then reuses a send's buffer at once.
    fn complete(&mut self, is_cancelled: bool) {
        let end = if is_cancelled { End::Cancelled } else { End::Succeeded };
        assert_eq!(self.end.replace(if self.is_doomed { End::Failed } else { end }), None, "a request ended twice");
    }
}

struct World {
    random: Rng,
    is_remote: bool,
    sender: Sender,
    /// `None` until the receive is posted.
    receiver: Option<Receiver>,
    sending: Side,
    receiving: Side,
    wanted: usize,
    forth: VecDeque<Packet>,
    back: VecDeque<sender::Event>,
    unexpected: Option<Packet>,
    was_matched: bool,
    is_invalidated: bool,
    /// The bytes that a get under way has copied.
    getting: Option<usize>,
    /// The bytes that the fabric has read, while it holds both buffers.
    reading: Option<usize>,
    used: Option<Protocol>,
}

impl World {
    fn new(seed: u64) -> World {
        let mut random = Rng::with_seed(seed);
        let (bytes, room, is_eager) = (random.u8(..6), random.usize(..8), random.u8(..4) == 0);
        World {
            is_remote: random.u8(..3) == 0,
            sender: if is_eager { Sender::Queued } else { Sender::Announced },
            receiver: None,
            sending: Side { buffer: (1..=bytes).collect(), ..Side::default() },
            receiving: Side { buffer: vec![0; room], ..Side::default() },
            wanted: room.min(bytes.into()),
            forth: (!is_eager)
                .then(|| Packet::Rts((random.u8(..4) == 0).then(|| (1..=bytes).collect())))
                .into_iter()
                .collect(),
            back: VecDeque::new(),
            unexpected: None,
            was_matched: false,
            is_invalidated: false,
            getting: None,
            reading: None,
            used: None,
            random,
        }
    }

    fn on_sender(&mut self, event: sender::Event) {
        use sender::Action::*;
        let action = self.sender.on(event, self.sending.buffer.len());
        if matches!(action, SendCancel | GiveUp { sends_cancel: true }) {
            self.forth.push_back(Packet::Cancel);
        }
        self.is_invalidated |= matches!(action, GiveUp { .. });
        if matches!(action, Complete | CompleteCancelled | GiveUp { .. }) {
            assert!(self.reading.is_none() || self.receiving.is_dead, "a send ended while the fabric had its buffer");
            self.sending.complete(action == CompleteCancelled);
            self.sending.buffer.fill(0xff);
        }
    }

    fn on_receiver(&mut self, event: receiver::Event, data: &[u8]) {
        use receiver::Action::*;
        let Some(receiver) = &mut self.receiver else { return };
        let cts = Cts { send: RTS.send, receive: RequestId(2), wanted: self.wanted };
        let action = receiver.on(event, self.wanted);
        match action {
            Choose(_) if self.receiving.is_doomed => self.doom_receiver(),
            Choose(_) => {
                let choices = [Protocol::Pipeline, if self.is_remote { Protocol::Direct } else { Protocol::Get }];
                let chosen = *self.used.insert(choices[self.random.usize(..2)]);
                self.on_receiver(receiver::Event::Chosen(chosen), &[]);
            }
            Get(_) => self.getting = Some(0),
            SendCts(_) => self.back.push_back(sender::Event::Cts(cts)),
            Read(_) => self.reading = Some(0),
            Store { offset, .. } => self.receiving.buffer[offset..][..data.len()].copy_from_slice(data),
            CompleteWithFin(_) => self.back.push_back(sender::Event::Fin),
            None | Complete | Withdraw { .. } => {}
        }
        if matches!(action, Complete | CompleteWithFin(_) | Withdraw { .. } | Store { is_last: true, .. }) {
            assert!(self.reading.is_none() || self.sending.is_dead, "a receive ended while the fabric had its buffer");
            self.receiving.complete(action == Withdraw { is_cancelled: true });
        }
    }

    fn deliver(&mut self, packet: Packet) {
        match packet {
            Packet::Eager(_) | Packet::Rts(_) if self.receiver != Some(Receiver::Posted) => {
                self.unexpected = Some(packet)
            }
            Packet::Eager(data) => {
                (self.was_matched, self.used) = (true, Some(Protocol::Eager));
                self.receiving.buffer[..self.wanted].copy_from_slice(&data[..self.wanted]);
                self.on_receiver(receiver::Event::Eager, &[]);
            }
            Packet::Rts(Some(data)) => {
                self.was_matched = true;
                self.receiving.buffer[..self.wanted].copy_from_slice(&data[..self.wanted]);
                self.on_receiver(receiver::Event::Carried(RTS), &[]);
            }
            Packet::Rts(None) => {
                self.was_matched = true;
                self.on_receiver(receiver::Event::Rts(RTS), &[]);
            }
            Packet::Data(data) => self.on_receiver(receiver::Event::Data(data.len()), &data),
            Packet::Cancel => self.back.extend(self.unexpected.take().map(|_| sender::Event::Cancelled)),
        }
    }

    fn step_sender(&mut self) {
        match (self.sender, self.back.pop_front_if(|_| self.random.bool())) {
            (_, Some(event)) => self.on_sender(event),
            (Sender::Queued, _) => {
                self.forth.push_back(Packet::Eager(self.sending.buffer.clone()));
                self.on_sender(sender::Event::Sent(self.sending.buffer.len()));
            }
            (Sender::Streaming { sent, wanted, .. }, _) => {
                let piece = self.random.usize(1..=wanted - sent);
                self.forth.push_back(Packet::Data(self.sending.buffer[sent..][..piece].to_vec()));
                self.on_sender(sender::Event::Sent(piece));
            }
            _ => {}
        }
    }

    /// A get copies a byte at a time, and its process does nothing else meanwhile. A read goes on beside the rest, and may fail.
    fn step_receiver(&mut self) {
        if let Some(done) = self.reading.filter(|_| self.random.bool() && !self.sending.is_dead) {
            if done < self.wanted && self.random.u8(..10) > 0 {
                self.receiving.buffer[done] = self.sending.buffer[done];
                return self.reading = Some(done + 1);
            }
            self.reading = None;
            return self.on_receiver(receiver::Event::Read { has_succeeded: done == self.wanted }, &[]);
        }
        match self.getting.take() {
            Some(done) if done < self.wanted && !self.sending.is_dead && self.random.u8(..20) > 0 => {
                self.receiving.buffer[done] = self.sending.buffer[done];
                self.getting = Some(done + 1);
            }
            Some(done) => {
                let is_valid = done == self.wanted && !self.is_invalidated;
                std::mem::take(&mut self.forth).into_iter().for_each(|packet| self.deliver(packet));
                self.on_receiver(receiver::Event::Got { is_valid }, &[]);
            }
            None if self.receiver.is_none() && !self.receiving.is_doomed && self.random.bool() => {
                self.receiver = Some(Receiver::Posted);
                self.unexpected.take().into_iter().for_each(|packet| self.deliver(packet));
            }
            None if !self.is_remote && self.random.u8(..4) == 0 => self.on_receiver(receiver::Event::Overdue, &[]),
            None => self.forth.pop_front().into_iter().for_each(|packet| self.deliver(packet)),
        }
    }

    fn doom_sender(&mut self) {
        let living = if self.is_remote { Counterpart::Remote } else { Counterpart::OnThisHost };
        self.sending.is_doomed = true;
        self.on_sender(sender::Event::Doom(if self.receiving.is_dead { Counterpart::Dead } else { living }));
    }

    fn doom_receiver(&mut self) {
        self.receiving.is_doomed = true;
        self.on_receiver(receiver::Event::Doom { is_sender_dead: self.sending.is_dead }, &[]);
    }

    /// Each side hears of a revocation or a death in its own time.
    fn run(&mut self) {
        let mut has_failed = false;
        for step in 0..400 {
            let (can_send, can_receive) = (!self.sending.is_dead, !self.receiving.is_dead);
            let is_in_call = can_receive && self.getting.is_none();
            match self.random.u8(if step < 20 { 0..100 } else { 5..100 }) {
                0 if can_send => self.on_sender(sender::Event::Cancel),
                1 if is_in_call => self.on_receiver(receiver::Event::Cancel, &[]),
                2 => has_failed = true,
                3 if !has_failed => (has_failed, self.sending.is_dead) = (true, true),
                4 if !has_failed => (has_failed, self.receiving.is_dead) = (true, true),
                5..20 if has_failed && can_send => self.doom_sender(),
                20..35 if has_failed && is_in_call => self.doom_receiver(),
                35..65 if can_send => self.step_sender(),
                65.. if can_receive => self.step_receiver(),
                _ => {}
            }
        }
    }
}

#[test]
fn every_request_ends_once_and_a_success_has_the_right_data() {
    let mut seen = HashSet::new();
    for seed in 0..30_000 {
        let mut world = World::new(seed);
        world.run();
        let World { sending, receiving, wanted, .. } = &world;
        let ends = (sending.end, receiving.end);
        if receiving.end == Some(End::Succeeded) {
            assert!(receiving.buffer[..*wanted].iter().copied().eq(1..=*wanted as u8), "seed {seed}");
        }
        assert!(receiving.buffer[*wanted..].iter().all(|&byte| byte == 0), "seed {seed}");
        let was_cancelled = [sending.end, receiving.end].map(|end| end == Some(End::Cancelled));
        assert!(!(world.was_matched && was_cancelled.contains(&true)), "seed {seed}");
        let may_wait = |side: &Side, other: usize| side.is_dead || (was_cancelled[other] && !side.is_doomed);
        assert!(sending.end.is_some() || may_wait(sending, 1), "seed {seed}: {:?}", world.sender);
        assert!(receiving.end.is_some() || world.receiver.is_none() || may_wait(receiving, 0), "seed {seed}");
        seen.insert((world.used.map(|protocol| protocol as u8), ends));
    }
    for protocol in [Protocol::Eager, Protocol::Pipeline, Protocol::Get, Protocol::Direct] {
        assert!(seen.contains(&(Some(protocol as u8), (Some(End::Succeeded), Some(End::Succeeded)))), "{protocol:?}");
    }
    assert!(seen.len() > 25, "only {} kinds of run", seen.len());
}
