//! Reading and writing descriptors that must never block the event loop.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::rc::Rc;

/// The capacity of a pipe.
pub const CHUNK: usize = 64 << 10;

/// Appends what `source` has now, up to a chunk, and returns how much that was. None means that it has ended.
pub fn read_available(source: impl Read, into: &mut Vec<u8>) -> Option<usize> {
    let before = into.len();
    let outcome = source.take(CHUNK as u64).read_to_end(into);
    let count = into.len() - before;
    (count > 0 || outcome.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)).then_some(count)
}

enum Piece {
    Own(Vec<u8>),
    Shared(Rc<[u8]>),
}

/// Bytes that wait for room in a nonblocking descriptor.
#[derive(Default)]
pub struct Outbox {
    pieces: VecDeque<Piece>,
    /// Of the first piece.
    written: usize,
}

impl Outbox {
    pub fn push(&mut self, bytes: &[u8]) {
        match self.pieces.back_mut() {
            Some(Piece::Own(last)) if last.len() < CHUNK => last.extend(bytes),
            _ => self.pieces.push_back(Piece::Own(bytes.to_vec())),
        }
    }

    /// For bytes that go to many.
    pub fn share(&mut self, bytes: &Rc<[u8]>) {
        if bytes.len() < CHUNK { self.push(bytes) } else { self.pieces.push_back(Piece::Shared(bytes.clone())) }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Writes as much as there is room for. After an error the rest is dropped.
    pub fn flush(&mut self, mut sink: impl Write) -> io::Result<()> {
        while let Some(piece) = self.pieces.front() {
            let rest = match piece {
                Piece::Own(bytes) => &bytes[self.written..],
                Piece::Shared(bytes) => &bytes[self.written..],
            };
            match sink.write(rest) {
                Ok(count) if count < rest.len() => self.written += count,
                Ok(_) => (self.written, _) = (0, self.pieces.pop_front()),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                Err(error) => {
                    *self = Self::default();
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}
