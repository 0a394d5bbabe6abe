//! The states of a send that did not end as it started.

use crate::pml::ids::RequestId;
use crate::pml::packet::Cts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// An eager message that waits for room.
    Queued,
    /// The RTS is on its way, or waits for its receive.
    Announced,
    /// As above, and we have asked the receiver to forget it.
    Cancelling,
    Streaming {
        receive: RequestId,
        sent: usize,
        wanted: usize,
    },
    Done,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The eager message, or a piece of this length, has gone.
    Sent(usize),
    Cts(Cts),
    Fin,
    /// The program asks for it.
    Cancel,
    /// The receiver has forgotten the RTS.
    Cancelled,
    /// A death or a revocation fails the send. The same news dooms the receive, so the receiver need not be told.
    Doom(Counterpart),
}

/// What a doomed send's receiver may still do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counterpart {
    Dead,
    /// It may read our memory.
    OnThisHost,
    /// It may be reading our buffer through the fabric, which cannot be stopped.
    Remote,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    None,
    /// Sends the pieces, as there is room.
    Stream,
    SendCancel,
    Complete,
    CompleteCancelled,
    /// Completes once a get can tell that the buffer may have changed.
    GiveUp {
        sends_cancel: bool,
    },
}

impl Sender {
    /// `bytes` is the length of the message. An event that does not fit the state is late or malformed, and ignored.
    #[inline]
    pub fn on(&mut self, event: Event, bytes: usize) -> Action {
        use Sender::*;
        let (next, action) = match (*self, event) {
            (Queued, Event::Sent(_)) => (Done, Action::Complete),
            (Queued, Event::Cancel) | (Cancelling, Event::Cancelled) => (Done, Action::CompleteCancelled),
            (Announced, Event::Cancel) => (Cancelling, Action::SendCancel),
            (Announced | Cancelling, Event::Cts(Cts { receive, wanted, .. })) if (1..=bytes).contains(&wanted) => {
                (Streaming { receive, sent: 0, wanted }, Action::Stream)
            }
            (Streaming { sent, wanted, .. }, Event::Sent(piece)) if sent + piece == wanted => (Done, Action::Complete),
            (Streaming { receive, sent, wanted }, Event::Sent(piece)) => {
                (Streaming { receive, sent: sent + piece, wanted }, Action::None)
            }
            (Announced | Cancelling | Streaming { .. }, Event::Fin) => (Done, Action::Complete),
            (Done, _) => return Action::None,
            (Queued, Event::Doom(_)) | (_, Event::Doom(Counterpart::Dead)) => (Done, Action::Complete),
            (Announced, Event::Doom(Counterpart::Remote)) => (Cancelling, Action::SendCancel),
            (Announced | Cancelling, Event::Doom(Counterpart::OnThisHost)) | (Streaming { .. }, Event::Doom(_)) => {
                (Done, Action::GiveUp { sends_cancel: *self == Announced })
            }
            _ => return Action::None,
        };
        *self = next;
        action
    }
}
