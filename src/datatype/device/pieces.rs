//! Reading and writing a device buffer in order, through two pinned pieces: the device copies one while the host uses
//! the other.

use super::copy::{self, Way};
use crate::datatype::{Buffer, RawBytes};
use crate::error::Result;
use crate::os::cuda::{Pinned, Stream};
use std::ops::Range;

/// The copy of a piece takes about as long as the call that starts it and the wait for it.
const PIECE_BYTES: usize = 512 << 10;

/// A range of a buffer's packed form, whose pieces take turns in the halves of some pinned memory.
struct Pieces {
    /// First, so that its copies have ended before the memory goes.
    stream: Stream,
    pinned: Pinned,
    buffer: Buffer,
    range: Range<usize>,
}

impl Pieces {
    fn new(buffer: &Buffer, range: Range<usize>) -> Result<Pieces> {
        assert!(range.end <= buffer.bytes(), "copy beyond the end of a buffer");
        let stream = buffer.stream()?;
        let pinned = Pinned::new(stream.context(), range.len().min(2 * PIECE_BYTES).next_power_of_two())?;
        Ok(Pieces { stream, pinned, buffer: buffer.clone(), range })
    }

    /// The piece that holds `offset`.
    fn around(&self, offset: usize) -> Range<usize> {
        let start = offset - (offset - self.range.start) % PIECE_BYTES;
        start..self.range.end.min(start + PIECE_BYTES)
    }

    fn place_of(&self, offset: usize) -> *mut u8 {
        self.pinned.start().wrapping_add((offset - self.range.start) % (2 * PIECE_BYTES))
    }

    /// Waits for the copy before, and starts that of `piece`.
    fn advance(&self, piece: Range<usize>, way: Way) -> Result<()> {
        self.stream.wait()?;
        let packed = self.place_of(piece.start);
        // SAFETY: the piece fits its half, which the host leaves alone until the next wait.
        unsafe { copy::start(&self.stream, &self.buffer, piece, way, packed) }
    }
}

pub struct Download {
    pieces: Pieces,
    /// The bytes before this have come, and the piece from here on is on its way.
    arrived: usize,
}

impl Download {
    pub fn new(buffer: &Buffer, range: Range<usize>) -> Result<Download> {
        let pieces = Pieces::new(buffer, range.clone())?;
        pieces.advance(pieces.around(range.start), Way::Out).map(|()| Download { pieces, arrived: range.start })
    }

    /// Shows `read` some bytes from `offset` on, which is within or just past those shown before.
    pub fn with_next<T>(&mut self, offset: usize, read: impl FnOnce(&Buffer) -> T) -> Result<T> {
        let Download { pieces, arrived } = self;
        assert!(offset < pieces.range.end && offset <= *arrived && *arrived - offset <= PIECE_BYTES);
        if offset == *arrived {
            *arrived = pieces.around(offset).end;
            pieces.advance(*arrived..pieces.range.end.min(*arrived + PIECE_BYTES), Way::Out)?;
        }
        // SAFETY: these bytes are in the half that no copy is writing.
        Ok(read(&unsafe { RawBytes::new(pieces.place_of(offset), *arrived - offset) }.into()))
    }
}

pub struct Upload {
    pieces: Pieces,
    filled: usize,
}

impl Upload {
    pub fn new(buffer: &Buffer, range: Range<usize>) -> Result<Upload> {
        Ok(Upload { filled: range.start, pieces: Pieces::new(buffer, range)? })
    }

    /// Takes the next bytes from a range of a host buffer. With the last of them, all are in place.
    pub fn push(&mut self, source: &Buffer, mut range: Range<usize>) -> Result<()> {
        let Upload { pieces, filled } = self;
        assert!(range.len() <= pieces.range.end - *filled, "copy beyond the end of a range");
        while !range.is_empty() {
            let piece = pieces.around(*filled);
            let length = range.len().min(piece.end - *filled);
            // SAFETY: these bytes are in the half that no copy is reading.
            unsafe { source.pack_raw(range.start, pieces.place_of(*filled), length) };
            (*filled, range.start) = (*filled + length, range.start + length);
            if *filled == piece.end {
                pieces.advance(piece, Way::In)?;
            }
        }
        if *filled == pieces.range.end { pieces.stream.wait() } else { Ok(()) }
    }

    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        // SAFETY: the bytes are only read, and only during the call.
        self.push(&unsafe { RawBytes::new(bytes.as_ptr().cast_mut(), bytes.len()) }.into(), 0..bytes.len())
    }
}

#[inline(never)]
pub fn store(buffer: &Buffer, offset: usize, bytes: &[u8]) -> Result<()> {
    if bytes.is_empty() { Ok(()) } else { Upload::new(buffer, offset..offset + bytes.len())?.push_bytes(bytes) }
}

/// Copies between ranges of one length, of which at least one is on a device.
pub fn relay(target: &Buffer, here: Range<usize>, source: &Buffer, there: Range<usize>) -> Result<()> {
    let mut upload = target.is_on_device().then(|| Upload::new(target, here.clone())).transpose()?;
    if let Some(upload) = upload.as_mut().filter(|_| !source.is_on_device()) {
        return upload.push(source, there);
    }
    let (mut download, mut done) = (Download::new(source, there.clone())?, 0);
    while done < there.len() {
        done += download.with_next(there.start + done, |piece| {
            match &mut upload {
                Some(upload) => upload.push(piece, 0..piece.bytes())?,
                None => target.copy_range(here.start + done, piece, 0, piece.bytes()),
            }
            Result::<_>::Ok(piece.bytes())
        })??;
    }
    Ok(())
}
