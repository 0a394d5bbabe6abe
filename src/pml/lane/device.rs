//! Long messages from and into device memory. They take the pipeline, with pieces staged through pinned host memory.
//!
//! Between two device buffers on one host, the sender packs each piece into a block of device memory instead, which the
//! receiver has mapped by CUDA's IPC. The program's own memory is never mapped, as that would keep it from being freed.

use crate::datatype::{Buffer, Download, Upload};
use crate::error::Result;
use crate::os::cuda::{Block, IpcHandle};
use crate::pml::ids::{Peer, RequestId};
use crate::pml::packet::read_words;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// How the pieces of a record's message move. Dropping it waits for the device.
#[derive(Default)]
pub enum Staging {
    #[default]
    NotBegun,
    /// The receiver has asked for blocks.
    Blocks,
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

/// The payload of a [`Kind::Block`](crate::pml::packet::Kind::Block).
pub struct Offer {
    pub bytes: usize,
    pub handle: IpcHandle,
}

impl Offer {
    pub fn to_words(&self) -> impl Iterator<Item = u64> {
        std::iter::once(self.bytes as u64).chain(self.handle.to_words())
    }

    pub fn parse(payload: &[u8]) -> Option<Offer> {
        let [bytes, handle @ ..] = read_words::<10>(payload)?;
        Some(Offer { bytes: bytes as usize, handle: IpcHandle::from_words(handle) })
            .filter(|it| it.bytes <= Block::BYTES)
    }
}

/// The blocks that receivers may be reading, at most one for each. A block stays here even if its send fails meanwhile.
#[derive(Default)]
pub struct Blocks {
    offered: FxHashMap<Peer, (Block, RequestId, usize)>,
    /// Those that cannot map our blocks, as when they may not use our device.
    refusing: FxHashSet<Peer>,
    pub bytes_received: u64,
}

impl Blocks {
    pub fn is_any_refusing(&self) -> bool {
        !self.refusing.is_empty()
    }

    pub fn is_awaited(&self, peer: Peer) -> bool {
        self.offered.contains_key(&peer)
    }

    /// Packs the start of the `rest` of a send's buffer. `None` if it must go by the host.
    pub fn offer(&mut self, peer: Peer, send: RequestId, buffer: &Buffer, rest: Range<usize>) -> Option<Offer> {
        let bytes = Some(rest.len().min(Block::BYTES)).filter(|_| !self.refusing.contains(&peer))?;
        let mut block = buffer.pack_into_block(rest.start..rest.start + bytes).ok()?;
        let handle = block.export().inspect_err(|_| _ = self.refusing.insert(peer)).ok()?;
        self.offered.insert(peer, (block, send, bytes));
        Some(Offer { bytes, handle })
    }

    /// The send and the length of the block that `peer` has let go of.
    pub fn take_back(&mut self, peer: Peer, is_refusing: bool) -> Option<(RequestId, usize)> {
        self.refusing.extend(is_refusing.then_some(peer));
        self.offered.remove(&peer).map(|(_, send, bytes)| (send, bytes))
    }
}

/// What a receiver has made of a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Taken,
    /// The rest of this message is to come by the host.
    Declined,
    /// And so is every later one.
    Unmappable,
}

impl Answer {
    pub fn from_tag(tag: i64) -> Option<Answer> {
        [Answer::Taken, Answer::Declined, Answer::Unmappable].get(tag as usize).copied()
    }
}

impl Offer {
    /// Copies the block to the start of the `rest` of a buffer.
    pub fn take(&self, buffer: &Buffer, rest: Range<usize>) -> Answer {
        if !buffer.is_on_device() || self.bytes > rest.len() {
            return Answer::Declined;
        }
        match buffer.unpack_from_block(rest.start..rest.start + self.bytes, self.handle) {
            None => Answer::Unmappable,
            Some(Ok(())) => Answer::Taken,
            Some(Err(_)) => Answer::Declined,
        }
    }
}
