//! The connection between the head and an agent: framed messages, heartbeats and the lease that they renew.
//!
//! What renews the lease is any word from the other host's kernel, which acknowledges heartbeats for a process that
//! is stopped or busy too.

use crate::buffers::{CHUNK, Outbox};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};
use tutti::os::poll::PollSet;
use tutti::os::sockets;
use tutti::runtime::frames::{Connection, framed};
use tutti::runtime::wire::{self, Wire};

/// Room for the addresses of the most ranks that a job may have.
pub const LARGEST_FRAME: usize = 1 << 30;
const BEATS_PER_LEASE: u32 = 10;
/// A host that has restarted says so only in answer to a beat.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Closed,
    Garbled,
    Silent,
}

pub struct Link {
    connection: Connection,
    outbox: Outbox,
    lease: Duration,
    renewed: Instant,
    next_beat: Instant,
}

impl Link {
    pub fn new(connection: Connection, lease: Duration) -> io::Result<Self> {
        connection.socket.set_tcp_nodelay(true)?;
        connection.socket.set_nonblocking(true)?;
        let now = Instant::now();
        Ok(Self { connection, outbox: Outbox::default(), lease, renewed: now, next_beat: now })
    }

    pub fn send(&mut self, message: &impl Wire) {
        self.outbox.push(&framed(&message.encode()));
    }

    /// For a message that is [`framed`] once, and goes to many.
    pub fn share(&mut self, frame: &Rc<[u8]>) {
        self.outbox.share(frame);
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.connection.socket.as_fd()
    }

    /// Sends what it can. True if that was all. A broken connection shows when it is read.
    pub fn flush(&mut self) -> bool {
        let _ = self.outbox.flush(&mut self.connection);
        self.outbox.is_empty()
    }

    pub fn pause_between_beats(lease: Duration) -> Duration {
        (lease / BEATS_PER_LEASE).min(LONGEST_PAUSE)
    }

    /// Sends what it can, and returns when [`Link::beat`] is next due.
    pub fn register<T: Copy>(&mut self, set: &mut PollSet<T>, token: T) -> Instant {
        set.read(&self.connection.socket, token);
        if !self.flush() {
            set.write(&self.connection.socket, token);
        }
        self.next_beat
    }

    pub fn receive<T: Wire>(&mut self) -> Result<Vec<T>, Loss> {
        let messages = take_messages(|| self.connection.try_receive(LARGEST_FRAME))?;
        if !messages.is_empty() {
            self.renewed = Instant::now();
        }
        Ok(messages)
    }

    /// Sends a heartbeat if one is due, and fails if the lease has run out.
    pub fn beat(&mut self, heartbeat: &impl Wire) -> Result<(), Loss> {
        let now = Instant::now();
        let Some(lateness) = now.checked_duration_since(self.next_beat) else { return Ok(()) };
        if lateness > self.lease / 2 {
            // We were stopped ourselves, and have asked for no acknowledgement meanwhile.
            self.renewed = now;
        }
        self.next_beat = now + Self::pause_between_beats(self.lease);
        if self.outbox.is_empty() {
            self.send(heartbeat);
        }
        let silence = (now - self.renewed)
            .min(sockets::since_last_acknowledgement(&self.connection.socket).unwrap_or(Duration::MAX));
        if silence > self.lease { Err(Loss::Silent) } else { Ok(()) }
    }
}

/// Decodes the frames that have come, up to a chunk of them, so that a flood does not keep the event loop to itself.
fn take_messages<T: Wire>(mut next_frame: impl FnMut() -> io::Result<Option<Vec<u8>>>) -> Result<Vec<T>, Loss> {
    let (mut messages, mut bytes) = (Vec::new(), 0);
    while bytes < CHUNK {
        match next_frame() {
            Ok(Some(frame)) => {
                // Damage can turn a number into a longer spelling of another, which no sender writes.
                let message = T::decode(&frame).filter(|message| wire::length(message) == frame.len());
                messages.push(message.ok_or(Loss::Garbled)?);
                bytes += frame.len();
            }
            Err(error) if error.kind() == ErrorKind::InvalidData => return Err(Loss::Garbled),
            // Otherwise the last words come first, and the next call finds the end again.
            Err(_) if messages.is_empty() => return Err(Loss::Closed),
            Ok(None) | Err(_) => break,
        }
    }
    Ok(messages)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::messages::{Event, Exit, Order, Stream};
    use tutti::runtime::frames::PartialFrame;
    use tutti::runtime::{Phase, ProcessId};

    /// What comes of `bytes`, after which the connection is silent. None if they are garbled.
    fn take_frames<T: Wire>(partial: &mut PartialFrame, mut bytes: &[u8]) -> Option<Vec<T>> {
        match take_messages(|| partial.read(&mut bytes, LARGEST_FRAME).map(Some)) {
            Err(Loss::Closed) => Some(Vec::new()),
            taken => taken.ok(),
        }
    }

    fn sample() -> (Vec<Event>, Vec<u8>) {
        let id = ProcessId { job: 1, rank: 2 };
        let events = vec![
            Event::Line { from: id, line: "cmd=barrier_in".into() },
            Event::Output { from: id, stream: Stream::Error, bytes: vec![0, 255, 10] },
            Event::Started { job: 1, failure: Some(crate::Failure::new("é")) },
            Event::Ended { id, exit: Exit::Signal { signal: 9 }, phase: Phase::Joined },
        ];
        let bytes = events.iter().flat_map(|event| framed(&event.encode())).collect();
        (events, bytes)
    }

    #[test]
    fn frames_survive_being_cut_anywhere() {
        let (events, bytes) = sample();
        for cut in 0..bytes.len() {
            let mut partial = PartialFrame::default();
            let mut seen: Vec<Event> = take_frames(&mut partial, &bytes[..cut]).unwrap();
            seen.extend(take_frames(&mut partial, &bytes[cut..]).unwrap());
            assert_eq!(seen, events);
            assert_eq!(take_frames(&mut partial, &bytes).as_ref(), Some(&events), "nothing is left over");
        }
        assert_eq!(take_frames::<Event>(&mut PartialFrame::default(), &u32::MAX.to_le_bytes()), None);
    }

    /// Whatever is accepted must be exactly what its encoding would be, and only an unfinished frame may remain.
    fn check_canonical<T: Wire>(bytes: &[u8]) {
        if let Some(messages) = take_frames::<T>(&mut PartialFrame::default(), bytes) {
            let again: Vec<u8> = messages.iter().flat_map(|message| framed(&message.encode())).collect();
            let rest = bytes.strip_prefix(&again[..]).unwrap();
            assert_eq!(PartialFrame::default().read(rest, LARGEST_FRAME).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    }

    #[test]
    fn damaged_frames_are_refused_or_read_exactly() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..20_000 {
            let mut bytes = sample().1;
            for _ in 0..random.usize(1..4) {
                let place = random.usize(..bytes.len());
                bytes[place] = if random.bool() { random.u8(..12) } else { random.u8(..) };
            }
            check_canonical::<Event>(&bytes);
            check_canonical::<Order>(&bytes);
            check_canonical::<tutti::runtime::protocol::Request>(&bytes);
        }
    }
}
