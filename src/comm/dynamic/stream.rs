//! Frames on a socket that never blocks. A frame is its length in four bytes, and then that many bytes.

use crate::comm::bridge::Link;
use crate::error::{Error, Result};
use crate::{error, pml};
use socket2::Socket;
use std::io::{self, ErrorKind, Read};

const HEADER: usize = size_of::<u32>();
/// Room for the cards of millions of processes.
const LONGEST_FRAME: usize = 1 << 30;

/// The part of a frame that has arrived. It grows with what arrives, not with what the header claims.
#[derive(Default)]
struct Partial(Vec<u8>);

impl Partial {
    /// Never reads past the frame's end: the user may have more to say on the socket of an `MPI_Comm_join`.
    fn read(&mut self, mut source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
        loop {
            let length = self.0.first_chunk().map_or(0, |&header| u32::from_le_bytes(header) as usize);
            if length > limit {
                return Err(io::Error::other(format!("a frame of {length} bytes exceeds the limit of {limit}")));
            }
            let missing = HEADER + length - self.0.len();
            if missing == 0 {
                return Ok(std::mem::take(&mut self.0).split_off(HEADER));
            }
            if source.by_ref().take(missing as u64).read_to_end(&mut self.0)? < missing {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "the other side has closed the connection"));
            }
        }
    }
}

pub struct Stream {
    socket: Socket,
    partial: Partial,
}

impl Stream {
    /// `socket` must be in nonblocking mode.
    pub fn new(socket: Socket) -> Self {
        Self { socket, partial: Partial::default() }
    }

    /// The next frame, if all of it is here.
    pub fn try_receive(&mut self, limit: usize) -> io::Result<Option<Vec<u8>>> {
        unless_blocked(self.partial.read(&self.socket, limit))
    }

    /// Sends a frame that is short enough to leave whole. False if the connection is still being made.
    pub fn try_send(&self, frame: &[u8]) -> io::Result<bool> {
        match self.write(&framed(frame))? {
            Some(sent) if sent < HEADER + frame.len() => Err(ErrorKind::WriteZero.into()),
            sent => Ok(sent.is_some()),
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<Option<usize>> {
        unless_blocked(self.socket.send_with_flags(bytes, libc::MSG_NOSIGNAL))
    }

    /// [`Link::swap`], which also ends when `check` fails.
    ///
    /// Both leaders send first, so this reads as it writes: two long frames would otherwise block each other.
    pub fn swap_while(&mut self, message: &[u8], check: impl Fn() -> Result<()>) -> Result<Vec<u8>> {
        let frame = framed(message);
        let (mut unsent, mut received) = (&frame[..], None);
        let mut step = || {
            if received.is_none() {
                received = self.try_receive(LONGEST_FRAME)?;
            }
            match self.write(unsent) {
                Ok(sent) => unsent = &unsent[sent.unwrap_or(0)..],
                // What the other side said before it hung up explains more than a failed write does.
                Err(_) => unsent = &[],
            }
            Ok(received.take_if(|_| unsent.is_empty()))
        };
        pml::wait_outside(|| step().map_err(broken).transpose().or_else(|| check().err().map(Err)))
    }
}

impl Link for Stream {
    fn swap(&mut self, message: &[u8]) -> Result<Vec<u8>> {
        self.swap_while(message, || Ok(()))
    }

    /// The other side sees the connection close.
    fn give_up(&mut self, message: &[u8]) {
        self.try_send(message).ok();
    }
}

fn broken(error: io::Error) -> Error {
    error!(Port, "the connection to the other group's root failed: {error}")
}

fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_le_bytes(), frame].concat()
}

fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives its bytes a few at a time, and often none.
    struct Trickle<'a>(&'a [u8], fastrand::Rng);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let most = self.1.usize(..6).min(buffer.len());
            if most == 0 { Err(ErrorKind::WouldBlock.into()) } else { self.0.read(&mut buffer[..most]) }
        }
    }

    #[test]
    fn damaged_streams_yield_exactly_their_whole_frames() {
        const LIMIT: usize = 20;
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let mut bytes: Vec<u8> = (0..4).flat_map(|fill| framed(&vec![fill; random.usize(..24)])).collect();
            let damaged = random.usize(..bytes.len());
            bytes[damaged] = random.u8(..);
            let (mut source, mut partial, mut consumed) =
                (Trickle(&bytes, random.fork()), Partial::default(), Vec::new());
            while let Ok(frame) = unless_blocked(partial.read(&mut source, LIMIT)) {
                assert!(partial.0.len() <= HEADER + LIMIT);
                if let Some(frame) = frame {
                    consumed.extend(framed(&frame));
                    assert_eq!([&consumed, source.0].concat(), bytes);
                }
            }
            let rest = &bytes[consumed.len()..];
            let next = rest.first_chunk().map(|&header| u32::from_le_bytes(header) as usize);
            assert!(next.is_none_or(|length| length > LIMIT || HEADER + length > rest.len()));
        }
    }
}
