//! A collective data call: choosing between direct and two-phase access, and timing it.

use super::access::Access;
use super::hints::{Hints, Switch};
use super::party::decode;
use super::transfer::{Method, Transfer};
use super::{Direction, two_phase};
use crate::datatype::{Buffer, Layout, Progression};
use crate::error::Result;
use crate::os::call;
use crate::pml;
use crate::runtime::settings;
use crate::runtime::wire::Wire;
use postcard::fixint;
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::io::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

/// Runs of this length cost less in system calls than the extra copy of an exchange does. Writes pay more for a call,
/// and take turns at the file's lock meanwhile.
const LONG_LOCAL_READ: u64 = 8 << 10;
const LONG_LOCAL_WRITE: u64 = 64 << 10;
/// Stands in for the stripe of a network file system, if no hint gives it.
const USUAL_STRIPE: u64 = 1 << 20;
/// An aggregator reads the gaps too, so reads that want less than this share of their span go directly.
const SPARSEST_READ: u64 = 16;

/// What one rank accesses. An allgather carries it, so all encode to one length.
#[derive(Serialize, Deserialize)]
pub struct Footprint {
    #[serde(with = "fixint::le")]
    start: u64,
    #[serde(with = "fixint::le")]
    end: u64,
    #[serde(with = "fixint::le")]
    bytes: u64,
    #[serde(with = "fixint::le")]
    runs: u64,
    is_ascending: bool,
}

impl Footprint {
    fn of(places: &Layout) -> Self {
        let survey = places.survey();
        Self {
            start: survey.span.start as u64,
            end: survey.span.end as u64,
            bytes: places.size() as u64,
            runs: survey.runs as u64,
            is_ascending: survey.progression == Progression::Ascending,
        }
    }
}

/// The span of all ranks' accesses, if they should go through the aggregators.
fn two_phase_span(mut all: Vec<Footprint>, direction: Direction, hints: &Hints) -> Option<Range<u64>> {
    all.retain(|footprint| footprint.bytes > 0);
    all.sort_unstable_by_key(|footprint| footprint.start);
    let span = all.first()?.start..all.iter().map(|footprint| footprint.end).max()?;
    let total = |part: fn(&Footprint) -> u64| all.iter().map(part).fold(0, u64::saturating_add);
    let (bytes, runs) = (total(|footprint| footprint.bytes), total(|footprint| footprint.runs));
    let (switch, long_local_run, is_dense) = match direction {
        Direction::Read => (hints.collective_read, LONG_LOCAL_READ, bytes >= (span.end - span.start) / SPARSEST_READ),
        Direction::Write => (hints.collective_write, LONG_LOCAL_WRITE, true),
    };
    let long_run = if hints.is_local { long_local_run } else { hints.stripe.unwrap_or(USUAL_STRIPE) };
    let interleaves = all.windows(2).any(|pair| pair[1].start < pair[0].end);
    let has_gaps = runs > all.len() as u64;
    let pays = interleaves && (has_gaps || !hints.is_local) && is_dense && bytes / runs < long_run;
    let is_wanted = switch == Switch::Enable || switch == Switch::Automatic && pays;
    (is_wanted && all.iter().all(|footprint| footprint.is_ascending)).then_some(span)
}

/// Where the time of a call goes. What is in neither part is spent waiting for other ranks.
#[derive(Default)]
pub struct Timing {
    pub exchange: Stopwatch,
    pub disk: Stopwatch,
}

#[derive(Default)]
pub struct Stopwatch(Cell<Duration>);

impl Stopwatch {
    pub async fn time<T>(&self, work: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let result = work.await;
        self.0.set(self.0.get() + start.elapsed());
        result
    }
}

/// Returns the bytes that this rank moved.
pub async fn perform(access: &Access, places: Layout, memory: Buffer) -> Result<usize> {
    let (name, began, timing, party) = (call::current(), Instant::now(), Timing::default(), &access.file.party);
    let mine = Footprint::of(&places).encode();
    let all: Vec<Footprint> =
        party.team.iallgather_bytes(&mine).await?.chunks(mine.len()).map(decode).collect::<Result<_>>()?;
    let is_contended = all.iter().filter(|footprint| footprint.bytes > 0).count() > 1 && pml::has_own_core();
    // Only a rank's own lock makes its access atomic.
    let span = two_phase_span(all, access.method.direction, &access.hints).filter(|_| !access.method.is_atomic);
    let way = if span.is_some() { "two-phase" } else { "direct" };
    let moved = match span {
        Some(span) => two_phase::perform(access, span, places, memory, &timing).await,
        None => {
            let transfer = Transfer { method: Method { is_contended, ..access.method }, places, memory };
            timing.disk.time(transfer.perform(&access.storage, access.pace)).await
        }
    }?;
    if settings::get().io_timing {
        let (exchange, disk) = (timing.exchange.0.get(), timing.disk.0.get());
        let waiting = began.elapsed().saturating_sub(exchange + disk);
        let line = format!(
            "tutti: rank {}: {name} {:?}: {way}, {moved} bytes: exchange {exchange:.1?}, I/O {disk:.1?}, waiting {waiting:.1?}\n",
            party.rank().0,
            access.storage.path
        );
        // A report that cannot be printed must not fail the call.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
    Ok(moved)
}
