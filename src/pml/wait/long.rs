//! A wait that has come to sleep. It holds the engine lock from then on, and takes part in finding deadlocks.

use super::sleep::{self, FIRST_NAP, Plan};
use crate::os::lock::{self, Guarded};
use crate::pml::progress::lanes;
use crate::pml::progress::snapshot::{self, Awaited};
use crate::pml::wake::{self, Parked, Parker};
use crate::runtime::Stall;
use crate::runtime::protocol::Picture;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

/// Has a waker woken when the wait's condition may have come true, other than by a death or a revocation. False if it
/// cannot: the thread then wakes whenever anything happens.
pub type Enlist<'a> = &'a dyn Fn(&Waker) -> bool;

/// The thread that polls for those that are parked.
static POLLER: Guarded<Cell<Option<usize>>> = Guarded::new(Cell::new(None));
/// Written under the engine lock.
static LONG_WAITS: AtomicUsize = AtomicUsize::new(0);
/// Counts the times that a wait has begun or ceased to sleep.
static CHANGES: Guarded<Cell<u64>> = Guarded::new(Cell::new(0));
/// Waits and work that something outside the job will end.
static OUTSIDE: Guarded<Cell<u32>> = Guarded::new(Cell::new(0));

/// Whether one of the program's threads will make progress when there is any to be made.
pub fn is_any_waiting() -> bool {
    LONG_WAITS.load(Relaxed) > 0
}

/// While one exists, this process is not stuck.
pub struct Outside(());

impl Outside {
    pub fn begin() -> Outside {
        OUTSIDE.update(|count| count + 1);
        Outside(())
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        OUTSIDE.update(|count| count - 1);
    }
}

enum Bed {
    Listening(Plan),
    Parked(Parked),
}

pub struct LongWait {
    parker: Arc<Parker>,
    is_poller: bool,
    was_parked: bool,
    nap: Duration,
    /// Set from telling others that we sleep until we do; the wait polls once more in between.
    bed: Option<Bed>,
}

impl LongWait {
    pub fn begin() -> LongWait {
        LONG_WAITS.fetch_add(1, Relaxed);
        CHANGES.update(|count| count + 1);
        LongWait { parker: Arc::default(), is_poller: false, was_parked: false, nap: FIRST_NAP, bed: None }
    }

    /// Something has happened. False if that is for the poller to follow up, and this thread can go on sleeping.
    pub fn stir(&mut self) -> bool {
        CHANGES.update(|count| count + 1);
        self.bed = None;
        let is_ours = !self.was_parked || POLLER.get().is_none();
        if is_ours {
            self.nap = FIRST_NAP;
        }
        is_ours
    }

    /// In turn prepares to sleep, and sleeps.
    pub fn pause(&mut self, call: &'static str, awaited: Option<Awaited<'_>>, enlist: Enlist<'_>) {
        let Some(bed) = self.bed.take() else {
            if self.nap > FIRST_NAP {
                report_stall(call, awaited, &self.parker);
            }
            self.bed = self.make_bed(enlist);
            return;
        };
        lock::released(|| match &bed {
            Bed::Listening(plan) => plan.sleep(self.nap),
            Bed::Parked(parked) => parked.sleep(self.nap),
        });
        self.nap = sleep::nap_after(self.nap);
    }

    fn make_bed(&mut self, enlist: Enlist<'_>) -> Option<Bed> {
        let is_curious = !enlist(&self.parker.clone().into());
        if !is_curious && POLLER.get().is_none() {
            POLLER.set(Some(lock::this_thread()));
            self.is_poller = true;
        }
        self.was_parked = !is_curious && POLLER.get() != Some(lock::this_thread());
        self.parker.listens.store(!self.was_parked, Relaxed);
        if self.was_parked {
            Some(Bed::Parked(Parked::new(&self.parker)))
        } else {
            Plan::announce(is_curious, lanes::has_own_core()).map(Bed::Listening)
        }
    }
}

impl Drop for LongWait {
    fn drop(&mut self) {
        self.bed = None;
        self.parker.listens.store(false, Relaxed);
        CHANGES.update(|count| count + 1);
        if self.is_poller {
            POLLER.set(None);
        }
        if LONG_WAITS.fetch_sub(1, Relaxed) > 1 && POLLER.get().is_none() {
            wake::wake_one_parked();
        }
    }
}

/// Looks for the deaths that no launcher announces. Slow waits call it as often as they like.
pub fn look_for_deaths() {
    lanes::job().look_for_deaths();
    lanes::first(|lane| {
        if lane.transports.is_probe_due() {
            let unfinished =
                || lane.state.records.iter().map(|(_, record)| record).filter(|record| !record.is_finished);
            let named = unfinished().filter_map(|record| record.peer).collect();
            let wild = unfinished().filter(|record| record.peer.is_none()).map(|record| record.channel.peers().clone());
            let mut wild: Vec<_> = wild.collect();
            wild.dedup_by(|a, b| Rc::ptr_eq(a, b));
            lane.transports.probe_other_jobs(&named, &wild, &mut lane.state);
        }
    });
}

/// After a nap and a look for work that found none.
#[cold]
fn report_stall(call: &'static str, awaited: Option<Awaited<'_>>, parker: &Arc<Parker>) {
    let epoch = lanes::map(|lane| lane.packets_sent + lane.state.packets_received).sum::<u64>() + CHANGES.get();
    // The counts of packets show neither a wait for a connection, for credit or for a read, nor a rank that is out of reach.
    let awaits_network = lanes::first(|lane| {
        lane.transports.awaits_network() || lane.state.backlog.peers().any(|peer| lane.transports.is_remote(peer))
    });
    let outside = (OUTSIDE.get() > 0).then_some("a file or a port");
    let outside = outside.or(awaits_network.then_some("a send that the network has yet to take"));
    look_for_deaths();
    let stall = Stall { call, epoch, outside, thread_multiple: lock::expects_threads() || lock::is_threaded() };
    lanes::job().stalled(stall, || Picture {
        needs: snapshot::needs(call, awaited, &parker.clone().into()),
        ..snapshot::picture(awaited)
    });
}
