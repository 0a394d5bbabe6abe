//! Frames on a stream socket. A frame is its length in four bytes, and then that many bytes.

use socket2::Socket;
use std::io::{self, ErrorKind, Read, Write};

const HEADER: usize = size_of::<u32>();
/// How much memory a header alone can make us set aside.
const TRUSTED_LENGTH: usize = 128 << 10;

pub fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_le_bytes(), frame].concat()
}

/// The part of a frame that has arrived. It grows with what arrives, not with what the header claims.
#[derive(Default)]
pub struct PartialFrame(Vec<u8>);

impl PartialFrame {
    /// Gives the frame once it is whole. One that exceeds `limit` is [`ErrorKind::InvalidData`].
    ///
    /// Never reads past the frame's end: the user may have more to say on the socket of an `MPI_Comm_join`.
    pub fn read(&mut self, mut source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
        loop {
            let length = self.0.first_chunk().map_or(0, |&header| u32::from_le_bytes(header) as usize);
            if length > limit {
                let why = format!("a frame of {length} bytes exceeds the limit of {limit}");
                return Err(io::Error::new(ErrorKind::InvalidData, why));
            }
            let missing = HEADER + length - self.0.len();
            if missing == 0 {
                return Ok(std::mem::take(&mut self.0).split_off(HEADER));
            }
            self.0.reserve(missing.min(TRUSTED_LENGTH));
            if source.by_ref().take(missing as u64).read_to_end(&mut self.0)? < missing {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "the other side has closed the connection"));
            }
        }
    }
}

/// Its calls block if the socket does, and then treat a timeout as a nonblocking socket's "not yet".
pub struct Connection {
    pub socket: Socket,
    partial: PartialFrame,
}

impl Connection {
    pub fn new(socket: impl Into<Socket>) -> Self {
        Self { socket: socket.into(), partial: PartialFrame::default() }
    }

    /// The next frame, if all of it is here.
    pub fn try_receive(&mut self, limit: usize) -> io::Result<Option<Vec<u8>>> {
        unless_blocked(self.partial.read(&self.socket, limit))
    }

    /// Sends a frame that is short enough to leave whole. False if the connection is still being made.
    pub fn try_send(&mut self, frame: &[u8]) -> io::Result<bool> {
        match unless_blocked(self.write(&framed(frame)))? {
            Some(sent) if sent < HEADER + frame.len() => Err(ErrorKind::WriteZero.into()),
            sent => Ok(sent.is_some()),
        }
    }
}

/// For bytes that are [`framed`] already.
impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.send_with_flags(bytes, libc::MSG_NOSIGNAL)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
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
                (Trickle(&bytes, random.fork()), PartialFrame::default(), Vec::new());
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
