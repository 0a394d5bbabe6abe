//! The states of a receive that did not end as it started.

use super::select::Protocol;
use crate::pml::packet::Rts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receiver {
    /// It waits for its message.
    Posted,
    /// It has matched an RTS, which the sender waits to hear of.
    Matched(Rts),
    Pipelined {
        rts: Rts,
        received: usize,
    },
    /// The fabric is reading into the buffer.
    Direct(Rts),
    Done,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Eager,
    Rts(Rts),
    /// An RTS whose payload came with it, and has been stored.
    Carried(Rts),
    Chosen(Protocol),
    /// A get has ended, and all that the sender had sent by then has been delivered.
    Got {
        is_valid: bool,
    },
    /// A piece of this length has come.
    Data(usize),
    /// The sender has had time enough to begin its pieces.
    Overdue,
    /// The read has ended, or could not begin.
    Read {
        has_succeeded: bool,
    },
    /// The program asks for it.
    Cancel,
    /// The owner of the buffer needs it back, whatever has come.
    Abandon,
    /// A death or a revocation fails the receive.
    Doom {
        is_sender_dead: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    None,
    /// Answers with [`Event::Chosen`].
    Choose(Rts),
    /// Copies from the sender's buffer, and answers with [`Event::Got`].
    Get(Rts),
    SendCts(Rts),
    /// Has the fabric read by the key, and answers with [`Event::Read`].
    Read(Rts),
    /// Stores the piece, and completes if it was the last.
    Store {
        offset: usize,
        is_last: bool,
    },
    Complete,
    CompleteWithFin(Rts),
    /// Leaves the queue of posted receives, and completes.
    Withdraw {
        is_cancelled: bool,
    },
}

impl Receiver {
    /// `wanted` is how much of the matched message fits the buffer. An event that does not fit the state is late or
    /// malformed, and ignored.
    #[inline(always)]
    pub fn on(&mut self, event: Event, wanted: usize) -> Action {
        use Receiver::*;
        let (next, action) = match (*self, event) {
            (Posted, Event::Eager) => (Done, Action::Complete),
            (Direct(rts), Event::Read { has_succeeded: true }) => (Done, Action::CompleteWithFin(rts)),
            (Direct(rts), Event::Read { has_succeeded: false }) => {
                let rts = Rts { key: None, ..rts };
                (Matched(rts), Action::Choose(rts))
            }
            (Posted, Event::Rts(rts)) if wanted == 0 => (Done, Action::CompleteWithFin(rts)),
            (Posted, Event::Carried(rts)) => (Done, Action::CompleteWithFin(rts)),
            (Posted, Event::Rts(rts)) => (Matched(rts), Action::Choose(rts)),
            (Posted, Event::Cancel | Event::Abandon) => (Done, Action::Withdraw { is_cancelled: true }),
            (Posted, Event::Doom { .. }) => (Done, Action::Withdraw { is_cancelled: false }),
            (Matched(rts), Event::Chosen(Protocol::Get | Protocol::Local))
            | (Pipelined { rts, received: 0 }, Event::Overdue) => (*self, Action::Get(rts)),
            (Matched(rts), Event::Chosen(Protocol::Direct)) => (Direct(rts), Action::Read(rts)),
            (Matched(rts), Event::Chosen(_) | Event::Got { is_valid: false }) => {
                (Pipelined { rts, received: 0 }, Action::SendCts(rts))
            }
            // After a CTS, the sender cannot finish and reuse its buffer without sending pieces. If none has come even
            // now, then what we got was the message. Otherwise the pieces overwrite it.
            (Matched(rts) | Pipelined { rts, received: 0 }, Event::Got { is_valid: true })
            | (Matched(rts) | Pipelined { rts, .. }, Event::Abandon)
            | (Matched(rts), Event::Doom { is_sender_dead: false }) => (Done, Action::CompleteWithFin(rts)),
            (Pipelined { rts, received }, Event::Data(piece)) if piece <= wanted - received => {
                let is_last = received + piece == wanted;
                let next = if is_last { Done } else { Pipelined { rts, received: received + piece } };
                (next, Action::Store { offset: received, is_last })
            }
            (Matched(_) | Pipelined { .. }, Event::Doom { .. }) | (Direct(_), Event::Doom { is_sender_dead: true }) => {
                (Done, Action::Complete)
            }
            _ => return Action::None,
        };
        *self = next;
        action
    }
}
