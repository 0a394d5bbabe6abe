//! Device memory in one-sided calls.
//!
//! An origin's buffers are mirrored on the host. A target's memory is touched only by its own process, so all others
//! reach it by messages.

use super::memory::Memory;
use super::operations::Receipt;
use super::window::{Path, Window};
use crate::datatype::{Buffer, Mirror};
use crate::error::Result;
use crate::os::cuda::{self, Allocation};
use crate::pml;
use std::sync::atomic::Ordering::Release;

pub fn is_on_device(base: *mut u8, size: usize) -> bool {
    size > 0 && cuda::is_loaded() && Allocation::at(base.addr()).is_some()
}

impl Window {
    /// Runs `operation` on host memory. One that fetches into device memory is complete when this returns.
    #[cold]
    pub(super) fn mirrored(
        &self, operand: Option<&Buffer>, result: Option<(&Buffer, usize)>,
        operation: impl FnOnce(Option<&Buffer>, Option<&Buffer>) -> Result<Receipt>,
    ) -> Result<Receipt> {
        let operand = operand.map(|it| Mirror::packed(it)?.downloaded()).transpose()?;
        let landing = result.map(|(it, _)| Mirror::packed(it)).transpose()?;
        let receipt = operation(operand.as_ref().map(|it| &it.host), landing.as_ref().map(|it| &it.host))?;
        let Some((landing, (_, bytes))) = landing.zip(result).filter(|(_, (it, _))| it.is_on_device()) else {
            return Ok(receipt);
        };
        if let Some(target) = receipt.target().map(|rank| self.target(rank)) {
            self.complete_batches(target)?;
            self.await_answers(target)?;
        }
        landing.upload_first(bytes).map(|()| Receipt::DONE)
    }

    /// From now on, some of this process's part of the window may be on a device.
    pub(super) fn admit_device_memory(&self) {
        self.me().path.set(Path::Direct(Memory::Device(self.own.base)));
        self.near_control(self.me()).has_device_memory.store(1, Release);
        pml::serve_others();
    }

    pub(super) fn own_memory(&self) -> Memory {
        if let Path::Direct(memory) = self.me().path.get() { memory } else { Memory::Mapped(self.own.base) }
    }
}
