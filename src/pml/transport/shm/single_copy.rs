//! The *get* of a long message: the receiver has the kernel copy it straight from the sender's own buffer.

use super::segment::Place;
use crate::datatype::Buffer;
use crate::os::{clock, process_memory};
use crate::pml::packet::Rts;
use crate::pml::tuner::{Cost, Tuner};

/// Lengths are told apart in steps of four from here, as the cost of a system call and the caches' sizes matter.
const SHORTEST: usize = 16 << 10;
const LENGTHS: usize = 6;

/// What is known of gets from one peer, and of the pipeline that they compete with.
#[derive(Default)]
pub struct SingleCopy {
    /// A way is tried three times in a row, as the first finds the caches as the other way left them.
    tuners: [Tuner<3, 128>; LENGTHS],
    /// The tuner of the latest message, if that had one.
    latest: Option<usize>,
    is_refused: bool,
}

impl SingleCopy {
    /// False once the kernel has refused for good.
    pub fn is_allowed(&self) -> bool {
        !self.is_refused
    }

    /// Whether to get a message of `bytes`. `pipeline` gives what that costs in all, from the cost of reading its pieces.
    pub fn is_faster(&mut self, bytes: usize, pipeline: impl FnOnce(Cost) -> u64) -> bool {
        let length = *self.latest.insert(((bytes / SHORTEST).max(1).ilog2() as usize / 2).min(LENGTHS - 1));
        let tuner = &mut self.tuners[length];
        tuner.takes_other(pipeline(tuner.usual), tuner.other.0)
    }

    /// For a message whose protocol was not up to the timings.
    pub fn skip(&mut self) {
        self.latest = None;
    }

    pub fn record_piece(&mut self, bytes: usize, ticks: u64) {
        self.latest.inspect(|&length| self.tuners[length].usual.record(bytes, ticks));
    }

    /// Copies the first `bytes` of a message. False, with those undefined, if the kernel refuses or the sender may since
    /// have reused the memory.
    pub fn get(&mut self, sender: &Place, rts: Rts, to: &Buffer, bytes: usize) -> bool {
        // The kernel cannot be asked about a process in another PID namespace.
        let pid = sender.segment.board().pid(sender.rank).local();
        self.is_refused |= pid.is_none();
        let (Some(address), Some(start), Some(pid)) = (rts.address, to.contiguous(), pid) else { return false };
        assert!(bytes <= to.bytes());
        let began = clock::ticks();
        // SAFETY: the bytes are inside the buffer of a receive, which nobody else touches meanwhile.
        let result =
            process_memory::read_run(pid, address.get(), unsafe { std::slice::from_raw_parts_mut(start, bytes) });
        match (&result, self.latest) {
            (Ok(()), Some(length)) => self.tuners[length].other.record(bytes, clock::ticks().wrapping_sub(began)),
            (Ok(()), None) => {}
            // Some memory, such as a device's, cannot be read this way although the rest can.
            (Err(error), _) => self.is_refused = error.raw_os_error() != Some(libc::EFAULT),
        }
        result.is_ok() && sender.segment.flags(sender.rank).validity.held_throughout(rts.epoch)
    }
}
