//! Drives the broadcast of revocations.
//!
//! The notice encloses the list of members, so a process passes it on whether it has the communicator, has freed it, or
//! has yet to make it. The context of a revoked communicator is remembered until long after it is freed: that stops
//! stragglers from starting the broadcast again, and revokes a communicator that is made later.

use super::letters::{self, ByContext, Held};
use super::roster::Roster;
use crate::ft::{Notice, Revocation, Seat};
use crate::os::lock::Guarded;
use crate::pml::{self, Channel, Context, Peer, Service};
use std::cell::RefCell;
use std::collections::VecDeque;

/// A straggler that came even later would only cause another broadcast.
const FREED_REMEMBERED: usize = 1 << 12;

/// Those of [`REVOKED`] whose communicators have been freed here, oldest first.
static FREED: Guarded<RefCell<VecDeque<Context>>> = Guarded::new(RefCell::new(VecDeque::new()));
static REVOKED: ByContext<()> = letters::by_context();
static BROADCASTS: ByContext<Broadcast> = letters::by_context();
/// Notices that name processes of another job, whom this one has yet to meet.
static EARLY: Held = Held::new();

struct Broadcast {
    revocation: Revocation,
    audience: Audience,
}

struct Audience {
    context: Context,
    roster: Roster,
    enclosure: Vec<u8>,
}

impl Audience {
    fn send(&self, to: Seat, notice: &Notice) {
        let enclosure: &[u8] = if *notice == Notice::Revoked { &self.enclosure } else { &[] };
        letters::post(self.roster.peer(to), Service::Revocation, self.context, notice, enclosure);
    }
}

pub(super) fn revoke(channel: &Channel) {
    if !is_revoked(channel.context()) {
        start(channel.context(), Roster::of(channel), None);
    }
}

/// Applies a revocation that came before the communicator existed.
#[inline]
pub(super) fn catch_up(channel: &Channel) {
    if !EARLY.is_empty() {
        EARLY.replay(channel.context(), receive);
    }
    if is_revoked(channel.context()) {
        pml::revoke(channel);
    }
}

pub(super) fn note_freed(context: Context) {
    if is_revoked(context) {
        let mut freed = FREED.borrow_mut();
        freed.push_back(context);
        if freed.len() > FREED_REMEMBERED {
            freed.pop_front().inspect(|oldest| _ = REVOKED.borrow_mut().remove(oldest));
        }
    }
}

pub(super) fn receive(from: Peer, bytes: &[u8]) {
    let Some((context, notice, enclosure)) = letters::open::<Notice>(bytes) else { return };
    if !is_revoked(context) {
        return match Roster::from_bytes(enclosure) {
            Some(roster) => start(context, roster, Some(from)),
            None => EARLY.keep(context, from, bytes),
        };
    }
    let mut broadcasts = BROADCASTS.borrow_mut();
    if let Some(Broadcast { revocation, audience }) = broadcasts.get_mut(&context) {
        if let Some(seat) = audience.roster.seat(from) {
            revocation.receive(seat, notice, &mut |to, notice| audience.send(to, notice));
        }
        if revocation.is_over() {
            broadcasts.remove(&context);
        }
    } else if let Some(answer) = notice.late_answer() {
        letters::post(from, Service::Revocation, context, &answer, &[]);
    }
}

pub(super) fn bury(peer: Peer) {
    BROADCASTS.borrow_mut().retain(|_, Broadcast { revocation, audience }| {
        if let Some(seat) = audience.roster.seat(peer) {
            revocation.bury(seat, &mut |to, notice| audience.send(to, notice));
        }
        !revocation.is_over()
    });
}

#[inline]
fn is_revoked(context: Context) -> bool {
    REVOKED.borrow().contains_key(&context)
}

fn start(context: Context, roster: Roster, source: Option<Peer>) {
    REVOKED.borrow_mut().insert(context, ());
    let (view, source) = (roster.view(), source.and_then(|peer| roster.seat(peer)));
    let audience = Audience { context, enclosure: roster.to_bytes(), roster };
    let revocation = Revocation::start(view, source, &mut |to, notice| audience.send(to, notice));
    if !revocation.is_over() {
        BROADCASTS.borrow_mut().insert(context, Broadcast { revocation, audience });
    }
    match pml::channel_of(context) {
        Some(channel) => pml::revoke(&channel),
        None if pml::has_closed(context) => note_freed(context),
        None => {}
    }
}
