//! Active messages about one context, and a place for those that come too early.

use crate::os::lock::Guarded;
use crate::pml::{self, Context, Peer, Service};
use crate::runtime::wire::{self, Wire};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::RefCell;

pub(super) type ByContext<T> = Guarded<RefCell<FxHashMap<Context, T>>>;

pub(super) const fn by_context<T>() -> ByContext<T> {
    Guarded::new(RefCell::new(FxHashMap::with_hasher(FxBuildHasher)))
}

pub(super) fn post(to: Peer, service: Service, context: Context, message: &impl Wire, enclosure: &[u8]) {
    let mut room = [0; 64];
    let bytes = wire::encode_in(&mut room, &(context, message));
    pml::post(to, service, &[&bytes, enclosure]);
}

/// The parts that [`post`] was given. `None` if the bytes are malformed.
#[inline(always)]
pub(super) fn open<M: Wire>(mut bytes: &[u8]) -> Option<(Context, M, &[u8])> {
    let (context, message) = Wire::take(&mut bytes)?;
    Some((context, message, bytes))
}

/// Messages that wait for this process to catch up with their senders.
pub(super) struct Held(ByContext<Vec<(Peer, Vec<u8>)>>);

impl Held {
    pub const fn new() -> Self {
        Self(by_context())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn keep(&self, context: Context, from: Peer, bytes: &[u8]) {
        self.0.borrow_mut().entry(context).or_default().push((from, bytes.to_vec()));
    }

    pub fn replay(&self, context: Context, receive: fn(Peer, &[u8])) {
        let held = self.0.borrow_mut().remove(&context);
        held.into_iter().flatten().for_each(|(from, bytes)| receive(from, &bytes));
    }
}
