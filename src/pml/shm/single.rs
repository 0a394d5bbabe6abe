//! Long messages in a single copy, from the sender's own buffer: by the receiver, or half by each side.

use super::Shm;
use crate::datatype::Buffer;
use crate::os::memory::PAGE;
use crate::os::{clock, process, process_memory};
use crate::pml::Peer;
use crate::pml::packet::{Header, Help, Kind, Offer, write_words};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

/// A sender that writes for longer than this many looks may have been stopped or killed.
const SPINS: u32 = 1 << 16;
const NAP: Duration = Duration::from_micros(200);

impl Shm {
    /// Copies the bytes `part` of `peer`'s offer to `to`. False, with those undefined, if the kernel refuses or the
    /// peer may since have reused the memory. Each packet that this sends is added to `asked`, which allows it.
    pub fn pull(&mut self, peer: Peer, offer: Offer, to: &Buffer, part: Range<usize>, asked: Option<&mut u64>) -> bool {
        let Some(inlet) = self.inlet(peer) else { return false };
        let porch = inlet.sender.segment.porch(inlet.sender.rank);
        let (Some(address), Some(start), Some(pid)) = (offer.address, to.contiguous(), inlet.sender.pid()) else {
            return false;
        };
        if !inlet.can_pull || part.end > to.bytes() {
            return false;
        }
        let began = clock::ticks();
        let from = part.start + part.len() / 2 / PAGE * PAGE;
        let help = Help { send: offer.send, address: start as u64, from, to: part.end };
        let help = asked.is_some_and(|asked| self.ask_for(help, peer, asked)).then_some(help);
        // SAFETY: the bytes are inside the buffer.
        let has_copied = unsafe { self.read_private(peer, (pid, address.get()), start, part, help, began) };
        std::sync::atomic::fence(SeqCst);
        has_copied && porch.abandoned.load(Relaxed) as u32 == offer.abandoned
    }

    /// The request names no message, so it may overtake any packet.
    fn ask_for(&mut self, help: Help, peer: Peer, asked: &mut u64) -> bool {
        self.inlet(peer).inspect(|inlet| inlet.control.chore.offer(help.send));
        let (header, words) = (Header::control(Kind::Help, 0, 0), help.to_words());
        let is_sent = self.try_send(peer, header, size_of_val(&words), |out| write_words(&words, out));
        *asked += u64::from(is_sent);
        is_sent
    }

    /// # Safety
    /// `start` has room up to the end of `part`.
    unsafe fn read_private(
        &mut self, peer: Peer, (pid, address): (u32, u64), start: *mut u8, part: Range<usize>, help: Option<Help>,
        began: u64,
    ) -> bool {
        let Some(inlet) = self.inlet(peer) else { return false };
        let read = |from: usize, to: usize| {
            // SAFETY: the caller's promise, and the sender is not writing this part.
            let out = unsafe { std::slice::from_raw_parts_mut(start.add(from), to - from) };
            process_memory::read_run(pid, address + from as u64, out)
        };
        let mut result = read(part.start, help.map_or(part.end, |help| help.from));
        if let Some(help) = help.filter(|help| !has_helped(pid, || inlet.control.chore.take_back(help.send))) {
            result = result.and_then(|()| read(help.from, help.to));
        }
        match &result {
            Ok(()) => inlet.fetching.record_pull(part.len(), clock::ticks().wrapping_sub(began)),
            // Some memory, such as a device's, cannot be read this way although the rest can.
            Err(error) => inlet.can_pull = error.raw_os_error() == Some(libc::EFAULT),
        }
        result.is_ok()
    }

    /// Writes the part of `data` that `peer` has asked for into its memory, if it still wants that.
    pub fn help(&self, peer: Peer, help: Help, data: &[u8]) {
        let (Some(Some(outlet)), Some(part)) = (self.outlets.get(peer.index()), data.get(help.from..help.to)) else {
            return;
        };
        let address = help.address.wrapping_add(help.from as u64);
        let write = |pid| process_memory::write_run(pid, address, part).is_ok();
        outlet.control.chore.take_on(help.send, || outlet.receiver.pid().is_some_and(write));
    }
}

/// Waits for as long as the process `pid` may be writing to our memory.
fn has_helped(pid: u32, take_back: impl Fn() -> Option<bool>) -> bool {
    let mut spins = 0;
    loop {
        match take_back() {
            Some(is_written) => return is_written,
            None if spins < SPINS => std::hint::spin_loop(),
            None if process::has_ended(pid) => return false,
            None => std::thread::sleep(NAP),
        }
        spins = spins.saturating_add(1);
    }
}
