//! The connection between the head and an agent: framed messages, heartbeats and the lease that they renew.
//!
//! What renews the lease is any word from the other host's kernel, which acknowledges heartbeats for a process that
//! is stopped or busy too.

use crate::buffers::{Outbox, read_available};
use std::io;
use std::net::TcpStream;
use std::time::{Duration, Instant};
use tutti::os::poll::{PollSet, nonblocking};
use tutti::os::sockets;
use tutti::runtime::wire::{self, Wire};

/// Room for the longest PMI line, and for a launch with the longest arguments and environment.
const LARGEST_FRAME: usize = 64 << 20;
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
    stream: TcpStream,
    inbox: Vec<u8>,
    outbox: Outbox,
    lease: Duration,
    renewed: Instant,
    next_beat: Instant,
}

impl Link {
    pub fn new(stream: TcpStream, lease: Duration) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let now = Instant::now();
        Ok(Self {
            stream: nonblocking(stream)?,
            inbox: Vec::new(),
            outbox: Outbox::default(),
            lease,
            renewed: now,
            next_beat: now,
        })
    }

    pub fn send(&mut self, message: &impl Wire) {
        self.outbox.push(&framed(message));
    }

    /// Sends what it can, and returns when [`Link::beat`] is next due.
    pub fn register<T: Copy>(&mut self, set: &mut PollSet<T>, token: T) -> Instant {
        // A broken connection shows when it is read.
        let _ = self.outbox.flush(&self.stream);
        set.read(&self.stream, token);
        if !self.outbox.is_empty() {
            set.write(&self.stream, token);
        }
        self.next_beat
    }

    pub fn receive<T: Wire>(&mut self) -> Result<Vec<T>, Loss> {
        if read_available(&self.stream, &mut self.inbox).ok_or(Loss::Closed)? > 0 {
            self.renewed = Instant::now();
        }
        take_frames(&mut self.inbox).ok_or(Loss::Garbled)
    }

    /// Sends a heartbeat if one is due, and fails if the lease has run out.
    pub fn beat(&mut self, heartbeat: &impl Wire) -> Result<(), Loss> {
        let now = Instant::now();
        let Some(lateness) = now.checked_duration_since(self.next_beat) else { return Ok(()) };
        if lateness > self.lease / 2 {
            // We were stopped ourselves, and have asked for no acknowledgement meanwhile.
            self.renewed = now;
        }
        self.next_beat = now + (self.lease / BEATS_PER_LEASE).min(LONGEST_PAUSE);
        if self.outbox.is_empty() {
            self.send(heartbeat);
        }
        let silence =
            (now - self.renewed).min(sockets::since_last_acknowledgement(&self.stream).unwrap_or(Duration::MAX));
        if silence > self.lease { Err(Loss::Silent) } else { Ok(()) }
    }
}

fn framed(message: &impl Wire) -> Vec<u8> {
    let bytes = message.encode();
    [&(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat()
}

/// Takes the complete frames off the front of `inbox`. Each is a length and one message.
fn take_frames<T: Wire>(inbox: &mut Vec<u8>) -> Option<Vec<T>> {
    let (mut messages, mut rest) = (Vec::new(), inbox.as_slice());
    while let Some((length, after)) = rest.split_first_chunk() {
        let length = Some(u32::from_le_bytes(*length) as usize).filter(|&length| length <= LARGEST_FRAME)?;
        let Some((frame, after)) = after.split_at_checked(length) else { break };
        messages.push(T::decode(frame).filter(|message| wire::length(message) == frame.len())?);
        rest = after;
    }
    inbox.drain(..inbox.len() - rest.len());
    Some(messages)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::messages::{Event, Exit, Order, Stream};
    use tutti::runtime::{Phase, ProcessId};

    fn sample() -> (Vec<Event>, Vec<u8>) {
        let id = ProcessId { job: 1, rank: 2 };
        let events = vec![
            Event::Line { from: id, line: "cmd=barrier_in".into() },
            Event::Output { from: id, stream: Stream::Error, bytes: vec![0, 255, 10] },
            Event::Started { job: 1, failure: Some(crate::Failure::new("é")) },
            Event::Ended { id, exit: Exit::Signal { signal: 9 }, phase: Phase::Joined },
        ];
        let bytes = events.iter().flat_map(|event| framed(event)).collect();
        (events, bytes)
    }

    #[test]
    fn frames_survive_being_cut_anywhere() {
        let (events, bytes) = sample();
        for cut in 0..bytes.len() {
            let mut inbox = bytes[..cut].to_vec();
            let mut seen: Vec<Event> = take_frames(&mut inbox).unwrap();
            inbox.extend(&bytes[cut..]);
            seen.extend(take_frames(&mut inbox).unwrap());
            assert_eq!((&seen, inbox.len()), (&events, 0));
        }
        assert_eq!(take_frames::<Event>(&mut u32::MAX.to_le_bytes().to_vec()), None);
    }

    /// Whatever is accepted must be exactly what its encoding would be.
    fn check_canonical<T: Wire>(bytes: &[u8]) {
        let mut inbox = bytes.to_vec();
        if let Some(messages) = take_frames::<T>(&mut inbox) {
            let again: Vec<u8> = messages.iter().flat_map(|message| framed(message)).chain(inbox).collect();
            assert_eq!(again, bytes);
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
