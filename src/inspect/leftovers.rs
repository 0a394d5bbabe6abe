//! Lists what the program has left at its end, with the calls that made it.

use super::{calls, gather, is_checking, print};
use crate::error::Result;
use crate::os::lock::Guarded;
use crate::pml::Channel;
use crate::runtime::sites::{Citation, Places, Site};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const MOST_CITATIONS: usize = 5;

/// The address of a handle's table, and its position there.
pub type HandleKey = (usize, usize);

static ORIGINS: Guarded<RefCell<BTreeMap<HandleKey, Rc<Site>>>> = Guarded::new(RefCell::new(BTreeMap::new()));

/// A line of the list.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Leftover {
    line: String,
    citations: Vec<Citation>,
}

impl Leftover {
    pub fn of_handles(line: String, handles: impl IntoIterator<Item = HandleKey>) -> Self {
        let origins = ORIGINS.borrow();
        let sites: BTreeSet<_> = handles.into_iter().filter_map(|handle| origins.get(&handle)).collect();
        Self::new(line, sites.into_iter().filter_map(|site| site.cite()))
    }

    pub(super) fn new(line: String, citations: impl IntoIterator<Item = Citation>) -> Self {
        Self { line, citations: citations.into_iter().take(MOST_CITATIONS).collect() }
    }
}

#[cold]
pub(super) fn note_origin(handle: HandleKey) {
    if is_checking() {
        ORIGINS.borrow_mut().extend(calls::current_site().map(|site| (handle, site)));
    }
}

/// Collective over `channel`. Its first rank prints for all, so that each place is looked up once.
pub(super) fn report(rank: u32, own: Vec<Leftover>, channel: &Rc<Channel>) -> Result<()> {
    let all = gather(&(rank, own), channel)?.unwrap_or_default();
    let leftovers = || all.iter().flat_map(|(rank, leftovers)| leftovers.iter().map(move |it| (rank, it)));
    let places = Places::cited_in(leftovers().flat_map(|(_, leftover)| &leftover.citations));
    for (rank, Leftover { line, citations }) in leftovers() {
        print(&(places.annotate(&format!("tutti: rank {rank}: check: {line}"), citations) + "\n"));
    }
    Ok(())
}
