//! Host memory that stands in for a device buffer during a call.

use crate::datatype::{Buffer, Datatype};
use crate::error::Result;
use crate::os::cuda::Pinned;
use std::rc::Rc;

/// A shorter one lies on the heap, so that many short calls under way pin nothing.
const SHORTEST_PINNED: usize = 32 << 10;

/// For a buffer in host memory, it is that buffer itself, and copies nothing.
pub struct Mirror {
    pub host: Buffer,
    device: Option<Buffer>,
}

impl Mirror {
    /// With the same count and datatype.
    pub fn typed(buffer: &Buffer) -> Result<Mirror> {
        let datatype = buffer.datatype();
        let is_dense = datatype.contiguous_from(2) == Some(0);
        Self::new(buffer, || {
            if is_dense { dense(buffer, datatype.clone()) } else { Buffer::scratch(buffer.count(), datatype) }
        })
    }

    /// With the same count, of items that are just their bytes.
    pub fn packed(buffer: &Buffer) -> Result<Mirror> {
        Self::new(buffer, || match buffer.datatype() {
            same if same.contiguous_from(2) == Some(0) => dense(buffer, same.clone()),
            other => dense(buffer, Datatype::contiguous(other.size(), &Datatype::byte())?),
        })
    }

    fn new(buffer: &Buffer, host: impl FnOnce() -> Result<Buffer>) -> Result<Mirror> {
        let device = buffer.is_on_device().then(|| buffer.clone());
        Ok(Mirror { host: if device.is_some() { host()? } else { buffer.clone() }, device })
    }

    pub fn download(&self) -> Result<()> {
        self.device.as_ref().map_or(Ok(()), |device| self.host.transfer(0, device, 0, device.bytes()))
    }

    pub fn downloaded(self) -> Result<Mirror> {
        self.download().map(|()| self)
    }

    /// Writes the first `bytes` of the packed form to the device.
    pub fn upload_first(&self, bytes: usize) -> Result<()> {
        self.device.as_ref().map_or(Ok(()), |device| device.transfer(0, &self.host, 0, bytes))
    }

    pub fn upload(&self) -> Result<()> {
        self.upload_first(self.host.bytes())
    }
}

/// Room for as many items as `buffer` has, of a type without gaps.
fn dense(buffer: &Buffer, datatype: Datatype) -> Result<Buffer> {
    if buffer.bytes() < SHORTEST_PINNED {
        return Buffer::scratch(buffer.count(), &datatype);
    }
    let pinned = Pinned::new(buffer.context()?, buffer.bytes())?;
    // SAFETY: the memory is long enough, and the buffer owns it.
    let host = unsafe { Buffer::from_raw(pinned.start(), buffer.count(), datatype) };
    Ok(host.owned_by(|_, _, _| Some(Rc::new(pinned))))
}
