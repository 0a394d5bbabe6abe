//! The shared file pointer: a word of shared memory if all ranks can map it, else a counter that the leader's
//! progress thread serves.

use super::party::{LEADER, Party};
use crate::error::Result;
use crate::os::lock::Guarded;
use crate::os::memory::{self, MIN_PAGE, Mapping, Ticket};
use crate::pml::{self, Channel, Context, Peer, Service};
use crate::runtime::wire::Wire;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Serialize, Deserialize)]
pub enum Message {
    Advance { file: Context, by: u64, question: u64 },
    Answer { question: u64, before: u64 },
}

struct Post {
    /// The pointers that this process serves.
    counters: RefCell<BTreeMap<u128, u64>>,
    questions: Cell<u64>,
    answers: RefCell<BTreeMap<u64, u64>>,
}

static POST: Guarded<Post> = Guarded::new(Post {
    counters: RefCell::new(BTreeMap::new()),
    questions: Cell::new(0),
    answers: RefCell::new(BTreeMap::new()),
});

fn receive(from: Peer, bytes: &[u8]) {
    match Message::decode(bytes) {
        Some(Message::Advance { file, by, question }) => {
            if let Some(before) = advance_counter(file, by) {
                pml::post(from, Service::File, &[&Message::Answer { question, before }.encode()]);
            }
        }
        Some(Message::Answer { question, before }) => drop(POST.answers.borrow_mut().insert(question, before)),
        None => {}
    }
}

fn advance_counter(file: Context, by: u64) -> Option<u64> {
    POST.counters.borrow_mut().get_mut(&file.0).map(|counter| std::mem::replace(counter, counter.wrapping_add(by)))
}

/// Counts bytes of the view, and starts at 0.
pub struct SharedPointer {
    channel: Rc<Channel>,
    page: Option<Mapping>,
}

impl SharedPointer {
    /// Collective.
    pub fn new(party: &Party) -> Result<Self> {
        let channel = party.channel().clone();
        let page = if party.size() > 1 { common_page(party)? } else { None };
        if page.is_none() {
            pml::on_message(Service::File, receive);
            if party.is_leader() {
                POST.counters.borrow_mut().insert(channel.context().0, 0);
                // The first question may come while the leader computes, and nothing else would wake it.
                if party.size() > 1 {
                    pml::serve_others();
                }
            }
        }
        Ok(Self { channel, page })
    }

    /// Any rank may add to it. Only its own value matters, so no ordering is needed.
    fn word(&self) -> Option<&AtomicU64> {
        // SAFETY: the page is mapped for as long as `self` lives, and is only accessed atomically.
        self.page.as_ref().map(|page| unsafe { AtomicU64::from_ptr(page.base().cast()) })
    }

    /// Only for the leader, while the other ranks wait in a collective call.
    pub fn set(&self, position: u64) {
        match self.word() {
            Some(word) => word.store(position, Relaxed),
            None => drop(POST.counters.borrow_mut().insert(self.channel.context().0, position)),
        }
    }

    /// Moves the pointer, in the order of the calls, and gives its position before.
    pub fn advance(&self, by: u64) -> impl Future<Output = Result<u64>> + use<> {
        let (channel, file) = (self.channel.clone(), self.channel.context());
        let known = self.word().map(|word| word.fetch_add(by, Relaxed)).or_else(|| advance_counter(file, by));
        let question = POST.questions.replace(POST.questions.get() + 1);
        if known.is_none() {
            pml::post(
                channel.local().peer(LEADER),
                Service::File,
                &[&Message::Advance { file, by, question }.encode()],
            );
        }
        pml::poll_until(move || match known.or_else(|| POST.answers.borrow_mut().remove(&question)) {
            Some(before) => Some(Ok(before)),
            None => channel.check_members().err().map(Err),
        })
    }
}

impl Drop for SharedPointer {
    fn drop(&mut self) {
        POST.counters.borrow_mut().remove(&self.channel.context().0);
    }
}

/// A page that every rank has mapped, if there can be one.
fn common_page(party: &Party) -> Result<Option<Mapping>> {
    let own = party.is_leader().then(|| memory::create_file().ok()).flatten();
    let map = |file| Mapping::new(file, MIN_PAGE).ok().filter(|page| page.reserve(0..MIN_PAGE).is_ok());
    let page = own.as_ref().and_then(map);
    let ticket: Ticket = party.led(|| Ok(own.as_ref().and_then(|file| Ticket::of(file).ok()).unwrap_or_default()))?;
    let theirs = (page.is_none() && pml::shares_memory(party.peer(LEADER))).then(|| ticket.open().ok()).flatten();
    let page = page.or_else(|| theirs.as_ref().and_then(map));
    let is_everywhere = party.gather(Ok(page.is_some()))?.into_iter().all(|is_mapped| is_mapped);
    Ok(page.filter(|_| is_everywhere))
}
