//! Chooses the protocol of a message. The first row that applies decides.

use crate::pml::ids::Mode;
use crate::runtime::settings::{self, Choice, Settings};

/// Above this, a handshake costs less than is gained by the two sides copying at the same time.
pub const EAGER_LIMIT: usize = 16 << 10;
/// With up to this many receives under way, a rank is taken to be swapping messages, so both sides copy anyway. With
/// more, all that it sent before it received would outgrow the cache. With none, so is one that does not wait for its send.
const FEW_RECEIVES: usize = 8;
/// A longer synchronous message waits with its sender.
const LONGEST_CARRIED: usize = 1 << 10;
/// Below this, a system call costs more than the copy that it saves.
const SHORTEST_GET: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Eager,
    Pipeline,
    Get,
    Direct,
    /// A rendezvous of a process with itself: one copy, as soon as it is matched, which programs count on.
    Local,
}

impl Protocol {
    pub const COUNT: usize = Protocol::Local as usize + 1;
}

/// What the transport to a peer can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Own,
    Shm {
        /// Ranks take turns on a core, so a handshake costs two context switches.
        is_crowded: bool,
        /// The longest payload that is cheap where traffic flows both ways.
        swapped_payload: usize,
    },
    Fabric,
}

#[derive(Clone, Copy, Debug)]
pub struct Outgoing {
    pub bytes: usize,
    pub mode: Mode,
    pub path: Path,
    pub max_payload: usize,
    /// The receiver holds too many unreceived messages.
    pub is_throttled: bool,
    pub receives_under_way: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Incoming {
    pub bytes: usize,
    pub path: Path,
    pub are_both_contiguous: bool,
    /// The kernel has not refused to copy from this peer; or over the fabric, the RTS has a key.
    pub can_get: bool,
    pub sends_under_way: usize,
    /// The program has been swapping long messages, so it may be about to start a send.
    pub expects_sends: bool,
}

/// How the data of a rendezvous is to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    By(Protocol),
    /// By the pipeline, unless the sender turns out to be busy outside the library.
    PipelineOrLateGet,
    /// By a get if that has lately been faster, and otherwise as above.
    Timed,
    /// Ask again at the next step, when the program has started its own sends.
    Deferred,
}

/// What the settings ask for.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    forced: settings::Protocol,
    single_copy: Choice,
}

impl Policy {
    pub fn new(settings: &Settings) -> Policy {
        Policy { forced: settings.protocol, single_copy: settings.single_copy }
    }

    fn forces_rendezvous(self) -> bool {
        !matches!(self.forced, settings::Protocol::Auto | settings::Protocol::Eager)
    }

    /// A standard send that is shorter and not throttled is eager through shared memory, whatever else holds.
    pub fn always_eager_below(self) -> usize {
        if self.forces_rendezvous() { 1 } else { EAGER_LIMIT + 1 }
    }

    /// The sender's choice: eager, or else a rendezvous.
    pub fn is_eager(self, message: Outgoing) -> bool {
        let Outgoing { bytes, path, .. } = message;
        let fewest = usize::from(message.mode != Mode::Immediate);
        let is_swapping = (fewest..=FEW_RECEIVES).contains(&message.receives_under_way);
        match path {
            _ if message.mode == Mode::Synchronous || message.is_throttled || bytes > message.max_payload => false,
            _ if bytes < self.always_eager_below() => true,
            _ if self.forced != settings::Protocol::Auto => !self.forces_rendezvous(),
            Path::Own | Path::Fabric | Path::Shm { is_crowded: true, .. } => true,
            Path::Shm { swapped_payload, .. } => is_swapping && bytes <= swapped_payload,
        }
    }

    /// Whether the RTS of a rendezvous carries the payload, so that the FIN is all that is left to send.
    pub fn rides_on_rts(self, message: Outgoing) -> bool {
        let is_short = (1..=LONGEST_CARRIED).contains(&message.bytes) && message.path != Path::Own;
        is_short && self.is_eager(Outgoing { mode: Mode::Standard, ..message })
    }

    /// Whether the sender of a rendezvous opens a contiguous buffer to reads through the fabric.
    pub fn offers_key(self, message: Outgoing) -> bool {
        let is_worth_it = message.bytes > EAGER_LIMIT || self.forced == settings::Protocol::Direct;
        let is_allowed = self.forced != settings::Protocol::Pipeline && !self.rides_on_rts(message);
        message.path == Path::Fabric && is_worth_it && is_allowed
    }

    /// The receiver's choice, for a rendezvous.
    pub fn rendezvous(self, message: Incoming) -> Verdict {
        use {Protocol::*, Verdict::*};
        match message.path {
            Path::Own => By(Local),
            _ if !message.are_both_contiguous || self.forced == settings::Protocol::Pipeline => By(Pipeline),
            Path::Fabric => By(if message.can_get { Direct } else { Pipeline }),
            _ if !message.can_get || self.single_copy == Choice::Off => By(Pipeline),
            _ if self.forced == settings::Protocol::Get => By(Get),
            _ if message.bytes < SHORTEST_GET => By(Pipeline),
            _ if self.single_copy == Choice::On => By(Get),
            Path::Shm { is_crowded, .. } if is_crowded || message.sends_under_way > 0 => Timed,
            Path::Shm { .. } if message.expects_sends => Deferred,
            // The sender has a core and nothing else to do, so the pipeline has two cores copy.
            Path::Shm { .. } => PipelineOrLateGet,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use settings::Protocol as Forced;

    const SHM: Path = Path::Shm { is_crowded: false, swapped_payload: 32 << 10 };
    const OUT: Outgoing = Outgoing {
        bytes: 0,
        mode: Mode::Standard,
        path: SHM,
        max_payload: 64 << 10,
        is_throttled: false,
        receives_under_way: 0,
    };
    const IN: Incoming = Incoming {
        bytes: 1 << 20,
        path: SHM,
        are_both_contiguous: true,
        can_get: true,
        sends_under_way: 1,
        expects_sends: false,
    };

    fn policy(forced: Forced) -> Policy {
        Policy { forced, single_copy: Choice::Auto }
    }

    /// The longest eager message like this one.
    fn limit(forced: Forced, message: Outgoing) -> Option<usize> {
        (0..100 << 10).rfind(|&bytes| policy(forced).is_eager(Outgoing { bytes, ..message }))
    }

    #[test]
    fn the_eager_limit_follows_the_path_and_the_load() {
        let crowded = Path::Shm { is_crowded: true, swapped_payload: 0 };
        assert_eq!(limit(Forced::Auto, OUT), Some(EAGER_LIMIT));
        assert_eq!(limit(Forced::Auto, Outgoing { receives_under_way: 2, ..OUT }), Some(32 << 10));
        assert_eq!(limit(Forced::Auto, Outgoing { mode: Mode::Immediate, ..OUT }), Some(32 << 10));
        assert_eq!(limit(Forced::Auto, Outgoing { receives_under_way: 9, ..OUT }), Some(EAGER_LIMIT));
        assert_eq!(limit(Forced::Auto, Outgoing { path: crowded, ..OUT }), Some(64 << 10));
        assert_eq!(limit(Forced::Auto, Outgoing { path: Path::Fabric, max_payload: 1000, ..OUT }), Some(1000));
    }

    #[test]
    fn no_setting_makes_a_synchronous_or_throttled_send_eager() {
        assert_eq!([Forced::Eager, Forced::Get].map(|forced| limit(forced, OUT)), [Some(64 << 10), Some(0)]);
        assert_eq!(limit(Forced::Eager, Outgoing { mode: Mode::Synchronous, ..OUT }), None);
        assert_eq!(limit(Forced::Eager, Outgoing { is_throttled: true, ..OUT }), None);
    }

    #[test]
    fn a_choice_is_deferred_only_if_a_send_would_change_it() {
        let early = Incoming { sends_under_way: 0, expects_sends: true, ..IN };
        let crowded = Path::Shm { is_crowded: true, swapped_payload: 0 };
        let chosen = |message| policy(Forced::Auto).rendezvous(message);
        assert_eq!(chosen(early), Verdict::Deferred);
        assert_eq!(chosen(Incoming { sends_under_way: 1, ..early }), Verdict::Timed);
        assert_eq!(chosen(Incoming { path: crowded, ..early }), Verdict::Timed);
        assert_eq!(chosen(Incoming { can_get: false, ..early }), Verdict::By(Protocol::Pipeline));
        assert_eq!(policy(Forced::Get).rendezvous(early), Verdict::By(Protocol::Get));
    }

    #[test]
    fn a_forced_rendezvous_gives_way_to_one_that_can_carry_the_message() {
        let chosen = |forced, message| policy(forced).rendezvous(message);
        assert_eq!(chosen(Forced::Auto, IN), Verdict::Timed);
        assert_eq!(chosen(Forced::Auto, Incoming { sends_under_way: 0, ..IN }), Verdict::PipelineOrLateGet);
        assert_eq!(chosen(Forced::Get, Incoming { bytes: 1, ..IN }), Verdict::By(Protocol::Get));
        assert_eq!(chosen(Forced::Get, Incoming { can_get: false, ..IN }), Verdict::By(Protocol::Pipeline));
        assert_eq!(chosen(Forced::Get, Incoming { are_both_contiguous: false, ..IN }), Verdict::By(Protocol::Pipeline));
        assert_eq!(chosen(Forced::Get, Incoming { path: Path::Fabric, ..IN }), Verdict::By(Protocol::Direct));
        assert_eq!(chosen(Forced::Pipeline, Incoming { path: Path::Fabric, ..IN }), Verdict::By(Protocol::Pipeline));
    }
}
