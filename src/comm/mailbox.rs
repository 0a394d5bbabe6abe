//! Messages between processes that share no communicator yet, and the nonces that they agree on.
//!
//! A letter is found by its sender and a subject that both sides derive from the arguments of their call. Letters
//! with the same sender and subject keep their order, so a subject can be used again.

use super::Comm;
use crate::error;
use crate::error::Result;
use crate::os::lock::Guarded;
use crate::pml::{self, Context, Peer, Service};
use crate::runtime::{self, wire::Wire};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::collections::hash_map::Entry;

type Letters = FxHashMap<(Peer, Context), VecDeque<Vec<u8>>>;

static LETTERS: Guarded<RefCell<Letters>> = Guarded::new(RefCell::new(FxHashMap::with_hasher(FxBuildHasher)));
static NONCES: Guarded<Cell<u64>> = Guarded::new(Cell::new(0));

pub fn open() {
    pml::on_message(Service::Creation, |from, mut bytes| {
        if let Some(subject) = Context::take(&mut bytes) {
            LETTERS.borrow_mut().entry((from, subject)).or_default().push_back(bytes.to_vec());
        }
    });
}

/// A context that no process has made before, or will make again.
pub fn fresh_context() -> Result<Context> {
    let job = runtime::job()?;
    Ok(Context(job.seed()).derive(("nonce", job.id().to_bits(), NONCES.replace(NONCES.get() + 1))))
}

/// One conversation. It ends with an error if its parent is revoked.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub id: Context,
    pub parent: Option<&'a Comm>,
}

impl Subject<'_> {
    pub fn send(self, to: Peer, letter: &[u8]) {
        pml::post(to, Service::Creation, &[&self.id.encode(), letter]);
    }

    pub fn receive(self, from: Peer) -> Result<Vec<u8>> {
        pml::wait_until(|| {
            self.take(from).map(Ok).or_else(|| {
                if pml::is_dead(from) {
                    let id = pml::process_id(from);
                    return Some(Err(error!(ProcFailed, "process {} failed during the creation", id.rank)));
                }
                self.parent?.channel().require_unrevoked().err().map(Err)
            })
        })
    }

    fn take(self, from: Peer) -> Option<Vec<u8>> {
        let mut letters = LETTERS.borrow_mut();
        let Entry::Occupied(mut queue) = letters.entry((from, self.id)) else { return None };
        if queue.get().len() > 1 { queue.get_mut().pop_front() } else { queue.remove().pop_front() }
    }
}
