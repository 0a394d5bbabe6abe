//! The *get* of a long message: the receiver has the kernel copy it straight from the sender's own buffer.
//!
//! Two ranks that swap must choose alike. If one gets while it writes pieces for the other, it does most of the copying
//! alone, which is slower than either way, and neither rank's own timings would show that. So the lower rank leads.

use super::segment::{Choices, LENGTHS, Place};
use crate::datatype::Buffer;
use crate::os::{clock, process_memory};
use crate::pml::packet::Rts;
use crate::pml::tuner::{Cost, Tuner};
use std::sync::atomic::Ordering::Relaxed;

/// Lengths are told apart in steps of four from here, as the cost of a system call and the caches' sizes matter.
const SHORTEST: usize = 16 << 10;
/// A leader repeats its choice after so many messages, since each new word costs the follower a cache miss.
const REPEAT_EVERY: u8 = 16;
/// A follower that has heard nothing for so many messages chooses for itself, as the leader has stopped receiving such.
const PATIENCE: u8 = 4 * REPEAT_EVERY;

/// A rank's part in a pair.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Leader(&'a Choices),
    Follower(&'a Choices),
    Alone,
}

#[derive(Clone, Copy, Default)]
struct Accord {
    messages: u8,
    word: u8,
    patience: u8,
}

impl Accord {
    /// Whether to get, for a rank whose timings say `own`.
    fn settle(&mut self, role: Role<'_>, length: usize, own: bool) -> bool {
        match role {
            Role::Alone => own,
            Role::Leader(choices) => {
                self.messages = self.messages.wrapping_add(1);
                let word = (1 + self.messages / REPEAT_EVERY) << 1 | u8::from(own);
                if std::mem::replace(&mut self.word, word) != word {
                    choices[length].store(word, Relaxed);
                }
                own
            }
            Role::Follower(choices) => {
                let word = choices[length].load(Relaxed);
                let is_news = std::mem::replace(&mut self.word, word) != word;
                self.patience = if is_news { PATIENCE } else { self.patience.saturating_sub(1) };
                if self.patience > 0 { word & 1 == 1 } else { own }
            }
        }
    }
}

/// What is known of gets from one peer, and of the pipeline that they compete with.
#[derive(Default)]
pub struct SingleCopy {
    /// A way is tried three times in a row, as the first finds the caches as the other way left them.
    tuners: [Tuner<3, 128>; LENGTHS],
    accords: [Accord; LENGTHS],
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
    pub fn is_faster(&mut self, bytes: usize, role: Role<'_>, pipeline: impl FnOnce(Cost) -> u64) -> bool {
        let length = *self.latest.insert(((bytes / SHORTEST).max(1).ilog2() as usize / 2).min(LENGTHS - 1));
        let tuner = &mut self.tuners[length];
        let own = tuner.takes_other(pipeline(tuner.usual), tuner.other.0);
        self.accords[length].settle(role, length, own)
    }

    /// For each new rendezvous, whose copies count only if the timings choose its protocol.
    pub fn stop_timing(&mut self) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_chooses_as_its_leader_does() {
        let (choices, mut random) = (Choices::default(), fastrand::Rng::with_seed(1));
        let (mut leader, mut follower, mut gets) = (Accord::default(), Accord::default(), false);
        for _ in 0..100 {
            gets ^= random.bool();
            for _ in 0..random.usize(1..600) {
                assert_eq!(leader.settle(Role::Leader(&choices), 1, gets), gets);
                assert_eq!(follower.settle(Role::Follower(&choices), 1, !gets), gets);
            }
        }
    }

    #[test]
    fn a_follower_chooses_for_itself_while_its_leader_is_silent() {
        let (choices, mut follower) = (Choices::default(), Accord::default());
        assert!(follower.settle(Role::Follower(&choices), 0, true));
        Accord::default().settle(Role::Leader(&choices), 0, false);
        let obeyed = (0..1000).take_while(|_| !follower.settle(Role::Follower(&choices), 0, true)).count();
        assert_eq!(obeyed, usize::from(PATIENCE));
    }
}
