//! Deaths and revocations: learning of them, and telling the channels, the lanes and the layers above.

use super::lanes;
use crate::error::Error;
use crate::os::lock::{Guarded, LaneKey};
use crate::pml::channel::{self, Channel};
use crate::pml::ids::Peer;
use crate::pml::lane::Lane;
use crate::pml::packet::PollDepth;
use crate::pml::{closed, wake};
use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

type Handler = fn(Peer);

/// With why we think so, if it was not the launcher that said it.
type Death = (Peer, Option<Error>);

/// In order of discovery.
static DEAD: Guarded<RefCell<Vec<Death>>> = Guarded::new(RefCell::new(Vec::new()));
/// The entries of the board that we have read. Written under the engine lock.
static READ: AtomicUsize = AtomicUsize::new(0);
static HANDLERS: Guarded<RefCell<Vec<Handler>>> = Guarded::new(RefCell::new(Vec::new()));
/// How many of the dead the handlers have been told of.
static TOLD: Guarded<Cell<usize>> = Guarded::new(Cell::new(0));

#[inline(always)]
pub fn is_board_unread() -> bool {
    lanes::board().death_count() != READ.load(Relaxed)
}

/// A process that has just become a peer may be on the board already.
pub fn reread_board() {
    READ.store(0, Relaxed);
}

/// Acts on the deaths that the board and the transports report. True if they reported any.
#[inline]
pub fn learn() -> bool {
    let has_news = is_board_unread() || lanes::map(|lane| !lane.state.unreachable.is_empty()).any(|has_news| has_news);
    if has_news {
        learn_of(None);
    }
    has_news
}

#[cold]
fn learn_of(declared: Option<Peer>) {
    let mut reported: Vec<_> = declared.map(|peer| (peer, None)).into_iter().collect();
    lanes::each(|lane| reported.extend(lane.state.unreachable.drain(..).map(|(peer, cause)| (peer, Some(cause)))));
    let (board, count) = (lanes::board(), lanes::board().death_count());
    let posted = (READ.swap(count, Relaxed)..count).map(|entry| board.death(entry));
    lanes::first(|lane| reported.extend(posted.filter_map(|id| Some((lane.transports.directory.peer_of(id)?, None)))));
    // What a process on this host sent before it died is whole, and is still delivered.
    lanes::each(|lane| _ = lane.transports.shm.poll(PollDepth::Ring, &mut lane.state));
    let channels = channel::live_channels();
    for (peer, cause) in reported {
        if !is_dead(peer) {
            lanes::each(|lane| lane.bury(peer));
            channels.iter().for_each(|channel| channel.note_death(peer, &cause));
            DEAD.borrow_mut().push((peer, cause));
            channel::advance_failure_epoch();
        }
    }
    lanes::each(Lane::fail_doomed);
    wake::request_service();
    wake::wake_all();
}

/// Tells a new channel of the deaths so far, and its lane too if that is new.
#[inline]
pub fn catch_up(channel: &Channel, new_lane: Option<LaneKey>) {
    for (peer, cause) in DEAD.borrow().iter() {
        channel.note_death(*peer, cause);
        new_lane.inspect(|&key| lanes::with(key, |lane| lane.bury(*peer)));
    }
}

/// Tells the handlers of deaths that they have not heard of. True if there were any.
#[inline]
pub fn dispatch() -> bool {
    let (told, next) = (TOLD.get(), || DEAD.borrow().get(TOLD.get()).map(|death| death.0));
    while let Some(peer) = next() {
        TOLD.update(|told| told + 1);
        let handlers = HANDLERS.borrow().clone();
        handlers.iter().for_each(|handler| handler(peer));
    }
    TOLD.get() > told
}

/// Has progress call `handler` once for each later death. It must not wait, and may run in the progress thread.
pub fn on_death(handler: Handler) {
    HANDLERS.borrow_mut().push(handler);
}

/// Acts as on the launcher's news of a death.
pub fn declare_dead(peer: Peer) {
    if !is_dead(peer) {
        learn_of(Some(peer));
    }
}

pub fn is_dead(peer: Peer) -> bool {
    lanes::first(|lane| lane.transports.is_dead(peer))
}

/// In order of discovery.
pub fn deaths() -> Vec<Peer> {
    DEAD.borrow().iter().map(|death| death.0).collect()
}

/// Fails this process's pending and later transfers on an outermost channel. Telling the other members is the caller's job.
pub fn revoke(channel: &Channel) {
    if channel.note_revocation() {
        closed::close(channel.context());
        lanes::with(channel.lane(), |lane| {
            lane.state.drop_messages(|context| context == channel.context());
            lane.fail_doomed();
        });
        wake::wake_all();
    }
}
