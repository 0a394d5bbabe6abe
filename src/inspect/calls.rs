//! The program's calls that are under way, and where it made them.

use crate::os::caller::{self, Thread, Walker};
use crate::os::lock::Guarded;
use crate::runtime::protocol::Caller;
use crate::runtime::sites::{Citation, Site};
use rustc_hash::FxHashMap;
use slab::Slab;
use std::cell::{LazyCell, RefCell};
use std::rc::Rc;
use std::time::Instant;

/// A site travels in the label of a message, which must fit one packet.
const LONGEST_PATH: usize = 1024;

#[derive(Default)]
struct Calls {
    walker: Walker,
    /// By the address of the function's name, which is quicker to hash than its text, and the return address.
    sites: FxHashMap<(*const str, Option<usize>), Rc<Site>>,
    open: Slab<Call>,
}

static CALLS: Guarded<LazyCell<RefCell<Calls>>> = Guarded::new(LazyCell::new(RefCell::default));

pub(super) struct Call {
    pub thread: Thread,
    /// Lives as long as the process, so its address names it.
    pub site: Rc<Site>,
    pub began: Instant,
    /// The base of the buffer, if it receives without a request.
    receives_into: Option<usize>,
}

fn caller_at(return_address: usize) -> Option<Caller> {
    let (file, address) = caller::locate(return_address).filter(|(file, _)| file.as_os_str().len() <= LONGEST_PATH)?;
    Some(Caller { file: file.into(), address })
}

/// Says from where the library was called, for a report that names the call. It needs neither setting.
#[cold]
pub fn cite_caller() -> Option<Citation> {
    Walker::default().return_address().and_then(caller_at).map(Citation::of)
}

impl Calls {
    fn site(&mut self, function: &'static str) -> Rc<Site> {
        let address = self.walker.return_address();
        let describe = || Rc::new(Site { function: function.to_owned(), caller: address.and_then(caller_at) });
        self.sites.entry((function, address)).or_insert_with(describe).clone()
    }

    /// A callback's call lies within the one that runs the callback.
    fn innermost(&self) -> Option<usize> {
        let thread = Thread::current();
        let own = self.open.iter().filter(|(_, call)| call.thread == thread);
        own.max_by_key(|(_, call)| call.began).map(|(slot, _)| slot)
    }
}

/// Shows the new call and its slot, which no other open call has. Gives the time for [`close`].
pub(super) fn open(function: &'static str, show: impl FnOnce(usize, &Call)) -> Instant {
    // A signal's handler may call MPI_Abort at any instant.
    let Ok(mut calls) = CALLS.try_borrow_mut() else { return Instant::now() };
    let (site, began) = (calls.site(function), Instant::now());
    let slot = calls.open.insert(Call { thread: Thread::current(), site, began, receives_into: None });
    show(slot, &calls.open[slot]);
    began
}

/// Ends this thread's innermost call, unless that `began` at another time. Gives its slot.
pub(super) fn close(began: Option<Instant>) -> Option<usize> {
    let mut calls = CALLS.try_borrow_mut().ok()?;
    let slot = calls.innermost().filter(|&slot| began.is_none_or(|began| began == calls.open[slot].began))?;
    calls.open.remove(slot);
    Some(slot)
}

/// `None` in a thread of the library's own.
pub(super) fn current_slot() -> Option<usize> {
    CALLS.borrow().innermost()
}

pub(super) fn current_site() -> Option<Rc<Site>> {
    let calls = CALLS.borrow();
    calls.innermost().map(|slot| calls.open[slot].site.clone())
}

pub(super) fn cite_current() -> Option<Citation> {
    current_site()?.cite()
}

pub(super) fn note_receive(base: usize) {
    let mut calls = CALLS.borrow_mut();
    if let Some(slot) = calls.innermost() {
        calls.open[slot].receives_into = Some(base);
    }
}

/// The call that waits for a message in the buffer at `base`. Another thread may be the one to deliver it.
pub(super) fn receiving_into(base: usize) -> Option<Rc<Site>> {
    CALLS.borrow().open.iter().find(|(_, call)| call.receives_into == Some(base)).map(|(_, call)| call.site.clone())
}
