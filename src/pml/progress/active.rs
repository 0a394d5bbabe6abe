//! Active messages: bytes for a handler in another process, outside all contexts, in order for each pair.

use super::lanes;
use crate::os::lock::Guarded;
use crate::pml::ids::Peer;
use crate::pml::lane::mail::ActiveMessage;
use crate::pml::packet::{Header, Kind};
use crate::pml::wake;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Agreement,
    Revocation,
    Window,
    File,
    Creation,
    Death,
    /// The ends of this process's own transfers.
    Transfer,
    Check,
}

const SERVICES: usize = Service::Check as usize + 1;

type Handler = fn(Peer, &[u8]);

static HANDLERS: Guarded<[Cell<Option<Handler>>; SERVICES]> = Guarded::new([const { Cell::new(None) }; SERVICES]);
/// Messages whose service has no handler yet.
static EARLY: Guarded<RefCell<Vec<ActiveMessage>>> = Guarded::new(RefCell::new(Vec::new()));

/// True if there was any message.
#[inline]
pub fn dispatch() -> bool {
    let mut any = false;
    while let Some(message) = lanes::first(|lane| lane.state.mail.whole.pop_front()) {
        any = true;
        match HANDLERS.get(message.service).map(Cell::get) {
            Some(Some(handler)) => handler(message.from, &message.bytes),
            Some(None) => EARLY.borrow_mut().push(message),
            None => {}
        }
    }
    any
}

/// Has progress call `handler` for each message to `service`, earlier ones included. It must not wait.
pub fn on_message(service: Service, handler: Handler) {
    HANDLERS[service as usize].set(Some(handler));
    for message in EARLY.take().into_iter().rev() {
        lanes::first(|lane| lane.state.mail.whole.push_front(message));
        wake::request_service();
    }
}

/// Sends the concatenation of `parts`, without waiting. A message to a dead peer is dropped.
pub fn post(to: Peer, service: Service, parts: &[&[u8]]) {
    let mut joined = SmallVec::<[u8; 256]>::new();
    let bytes = match parts {
        [only] | [only, []] => only,
        _ => {
            joined.reserve(parts.iter().map(|part| part.len()).sum());
            parts.iter().for_each(|part| joined.extend_from_slice(part));
            &joined[..]
        }
    };
    lanes::first(|lane| {
        lane.send_bytes(to, Header::control(Kind::Active, service as u32, bytes.len() as i64), bytes);
        if lane.state.backlog.blocks(to) {
            lane.send_backlog();
        }
    });
}
