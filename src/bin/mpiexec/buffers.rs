//! Reading and writing descriptors that must never block the event loop.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};

/// The capacity of a pipe.
pub const CHUNK: usize = 64 << 10;

/// Appends what `source` has now, up to a chunk, and returns how much that was. None means that it has ended.
pub fn read_available(source: impl Read, into: &mut Vec<u8>) -> Option<usize> {
    let before = into.len();
    let outcome = source.take(CHUNK as u64).read_to_end(into);
    let count = into.len() - before;
    (count > 0 || outcome.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)).then_some(count)
}

/// Bytes that wait for room in a nonblocking descriptor.
#[derive(Default)]
pub struct Outbox(VecDeque<u8>);

impl Outbox {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes as much as there is room for. After an error the rest is dropped.
    pub fn flush(&mut self, mut sink: impl Write) -> io::Result<()> {
        while !self.0.is_empty() {
            match sink.write(self.0.as_slices().0) {
                Ok(count) => drop(self.0.drain(..count)),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                Err(error) => {
                    self.0.clear();
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}
