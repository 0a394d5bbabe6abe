//! Long messages from and into device memory. They take the pipeline, with pieces staged through pinned host memory.

use crate::datatype::{Buffer, Download, Upload};
use crate::error::Result;
use std::ops::Range;

/// How the pieces of a record's message move. Dropping it waits for the device.
#[derive(Default)]
pub enum Staging {
    #[default]
    NotBegun,
    Download(Download),
    Upload(Upload),
    /// The receive has its error, and drops the rest.
    Failed,
}

impl Staging {
    /// Shows `send` the next bytes of the `rest` of a buffer.
    pub fn with_next<T>(&mut self, buffer: &Buffer, rest: Range<usize>, send: impl FnOnce(&Buffer) -> T) -> Result<T> {
        if !matches!(self, Staging::Download(_)) {
            *self = Staging::Download(Download::new(buffer, rest.clone())?);
        }
        let Staging::Download(download) = self else { unreachable!("it has just been made") };
        download.with_next(rest.start, send)
    }

    /// Stores the first bytes of the `rest` of a buffer. It fails only once.
    pub fn store(&mut self, buffer: &Buffer, rest: Range<usize>, piece: &[u8]) -> Result<()> {
        let stored = match self {
            Staging::Failed => Ok(()),
            Staging::Upload(upload) => upload.push_bytes(piece),
            _ => Upload::new(buffer, rest)
                .and_then(|mut upload| upload.push_bytes(piece).map(|()| *self = Staging::Upload(upload))),
        };
        stored.inspect_err(|_| *self = Staging::Failed)
    }
}
