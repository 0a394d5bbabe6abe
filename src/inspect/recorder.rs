//! Writes each of a rank's calls into its journal, and has the profile reported at the end.

use super::calls::{self, Call};
use super::outline::{Outline, Parts};
use super::{Direction, gather, print, warn};
use crate::error::Result;
use crate::os::caller::Thread;
use crate::os::lock::Guarded;
use crate::os::memory::{self, Ticket};
use crate::os::process;
use crate::pml::{self, Channel, Peer, Rank, Status, Tag};
use crate::profile::{self, Ending, Heading, Journal, LateSender, Output, Record, Route, Span};
use crate::runtime::sites::Site;
use crate::runtime::{self, Job};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

/// Polls from one place that follow each other within so many nanoseconds share a span, or they would be all that is left.
const POLL_GAP: u64 = 100_000;
const POLLS: [&str; 6] =
    ["MPI_Test", "MPI_Iprobe", "MPI_Improbe", "MPI_Request_get_status", "MPI_Win_test", "MPI_Parrived"];
const MOST_DEPARTURES: usize = 4096;

static RECORDER: Guarded<RefCell<Option<Recorder>>> = Guarded::new(RefCell::new(None));
/// Apart from the recorder, since `MPI_Pcontrol` may come first.
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

/// Times are nanoseconds since `began`.
struct Recorder {
    began: Instant,
    journal: Journal,
    sites: FxHashMap<*const Site, Known>,
    threads: FxHashMap<Thread, u32>,
    /// By slot. A call that began during a pause has no entry.
    open: Vec<Option<(Span, Kind)>>,
    /// The timeline's last span, with its number.
    latest: Option<(u64, Span)>,
    /// The same for a probe whose message has yet to be received.
    probe: Option<(u64, Span)>,
    /// Of the messages that have lately met their receives, by source and tag.
    departures: FxHashMap<(i32, i64), Departure>,
}

#[derive(Clone, Copy)]
struct Known {
    number: u32,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Poll,
    Probe,
    Other,
}

/// Who sent a message, and when by the wall clock.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Departure {
    rank: u32,
    time: u64,
}

impl Kind {
    fn of(function: &str) -> Self {
        match function {
            "MPI_Probe" | "MPI_Mprobe" => Self::Probe,
            _ if POLLS.iter().any(|poll| function.starts_with(poll)) => Self::Poll,
            _ => Self::Other,
        }
    }
}

impl Recorder {
    fn time_of(&self, instant: Instant) -> u64 {
        instant.saturating_duration_since(self.began).as_nanos() as u64
    }

    fn now(&self) -> u64 {
        self.time_of(Instant::now())
    }

    fn span_in(&mut self, slot: usize) -> Option<&mut Span> {
        self.open.get_mut(slot)?.as_mut().map(|(span, _)| span)
    }

    fn add_to_timeline(&mut self, span: Span, kind: Kind) {
        let is_continued = |last: &Span| {
            (last.site, last.thread, last.late_sender, span.late_sender) == (span.site, span.thread, None, None)
                && span.began.saturating_sub(last.ended) < POLL_GAP
        };
        match &mut self.latest {
            Some((number, last)) if kind == Kind::Poll && is_continued(last) => {
                last.extend(&span);
                self.journal.rewrite_span(*number, last);
            }
            _ => self.latest = Some((self.journal.add_span(&span), span)),
        }
        if kind == Kind::Probe {
            self.probe = self.latest;
        }
        if self.departures.len() > MOST_DEPARTURES && self.open.iter().all(Option::is_none) {
            self.departures.clear();
        }
    }
}

fn record<T>(update: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    RECORDER.try_borrow_mut().ok()?.as_mut().map(update)
}

fn record_in_call(update: impl FnOnce(&mut Recorder, usize) -> Option<()>) {
    record(|recorder| update(recorder, calls::current_slot()?));
}

/// `destination` is the value of the setting.
pub(super) fn start(destination: &str) {
    let Some(job) = runtime::joined_job() else { return };
    match open_journal(destination, job) {
        Ok((began, journal)) => {
            let (sites, threads, open, latest, probe, departures) = Default::default();
            RECORDER.replace(Some(Recorder { began, journal, sites, threads, open, latest, probe, departures }));
        }
        Err(cause) => warn(&format!("profile: cannot make room for the counts: {cause}")),
    }
}

fn open_journal(destination: &str, job: &Job) -> std::io::Result<(Instant, Journal)> {
    let (began, origin) = profile::read_both_clocks();
    let heading = Heading {
        rank: job.id().rank,
        size: job.size(),
        host: process::host_name(),
        command: std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
        outputs: Output::parse(destination, job.parent_port().map(|_| job.id().job)),
    };
    let file = memory::create_file()?;
    let journal = Journal::create(&file, &heading, origin)?;
    journal.set_paused(IS_PAUSED.load(Relaxed), 0);
    job.entrust_journal(Ticket::without_handover(&file)?);
    Ok((began, journal))
}

/// Any thread may call this, without the engine lock.
pub(super) fn set_paused(is_paused: bool) {
    IS_PAUSED.store(is_paused, Relaxed);
}

/// Stops or starts the run's clock, after [`set_paused`].
pub(super) fn note_pause() {
    record(|recorder| recorder.journal.set_paused(IS_PAUSED.load(Relaxed), recorder.now()));
}

pub(super) fn begin_call(slot: usize, call: &Call) {
    if IS_PAUSED.load(Relaxed) {
        return;
    }
    record(|recorder| {
        let introduce = || Known { number: recorder.journal.add_site(&call.site), kind: Kind::of(&call.site.function) };
        let Known { number: site, kind } = *recorder.sites.entry(Rc::as_ptr(&call.site)).or_insert_with(introduce);
        let threads = recorder.threads.len() as u32;
        let thread = *recorder.threads.entry(call.thread).or_insert(threads);
        let span = Span { site, thread, began: recorder.time_of(call.began), calls: 1, ..Span::default() };
        recorder.journal.set_open(slot, Some(&span));
        recorder.open.resize(recorder.open.len().max(slot + 1), None);
        recorder.open[slot] = Some((span, kind));
    });
}

pub(super) fn end_call(slot: usize) {
    record(|recorder| {
        let Some((mut span, kind)) = recorder.open.get_mut(slot).and_then(Option::take) else { return };
        span.ended = recorder.now();
        recorder.journal.set_open(slot, None);
        recorder.journal.count(span.site, span.counts());
        if recorder.journal.has_timeline() {
            recorder.add_to_timeline(span, kind);
        }
    });
}

pub(super) fn count_bytes(direction: Direction, bytes: u64) {
    record_in_call(|recorder, slot| {
        let span = recorder.span_in(slot)?;
        match direction {
            Direction::Out => span.bytes_out += bytes,
            Direction::In => span.bytes_in += bytes,
        }
        Some(())
    });
}

/// Gives what the receiver needs for its timeline.
pub(super) fn count_message(to: Peer, bytes: usize) -> Option<Departure> {
    count_bytes(Direction::Out, bytes as u64);
    record(|recorder| {
        if !IS_PAUSED.load(Relaxed) {
            recorder.journal.add_traffic(Route::Messages, to.0, bytes as u64);
        }
        let time = || recorder.journal.origin() + recorder.now();
        recorder.journal.has_timeline().then(|| Departure { rank: pml::me().0, time: time() })
    })?
}

/// A message has met its receive, which a later call may be the one to report.
pub(super) fn note_match(source: Rank, tag: Tag, departure: Departure) {
    record(|recorder| {
        // Another host's clock may be ahead, but the message has been sent by now.
        let time = departure.time.saturating_sub(recorder.journal.origin()).min(recorder.now());
        recorder.departures.insert((source.0 as i32, tag.0), Departure { time, ..departure });
        if let Some((number, mut probe)) = recorder.probe.take_if(|(_, probe)| time <= probe.ended) {
            blame(&mut probe, Departure { time, ..departure });
            recorder.journal.rewrite_span(number, &probe);
        }
    });
}

/// The current call reports a message.
pub(super) fn count_receipt(status: &Status) {
    record_in_call(|recorder, slot| {
        let departure = recorder.departures.get(&(status.source, status.tag.into())).copied();
        let span = recorder.span_in(slot)?;
        span.bytes_in += status.bytes as u64;
        departure.map(|departure| blame(span, departure))
    });
}

/// Of several senders, the last is the one that the call has waited for.
fn blame(span: &mut Span, Departure { rank, time }: Departure) {
    if time > span.late_sender.map_or(span.began, |late| late.sent) {
        span.late_sender = Some(LateSender { rank, sent: time });
    }
}

pub(super) fn count_collective(channel: &Channel, outline: &Outline) {
    let peers = channel.peers();
    record_in_call(|recorder, slot| {
        let span = recorder.span_in(slot)?;
        span.bytes_out += outline.sends.bytes(peers.len()) as u64;
        span.bytes_in += outline.receives.bytes(peers.len()) as u64;
        let me = pml::me();
        let add = |to: Peer, bytes| {
            recorder.journal.add_traffic(Route::Collectives, to.0, if to == me { 0 } else { bytes as u64 })
        };
        match &outline.sends {
            Parts::Shared(buffer) | Parts::Even(buffer) => peers.iter().for_each(|to| add(to, buffer.bytes())),
            Parts::Listed(parts) => parts.iter().for_each(|(to, buffer)| add(peers.peer(*to), buffer.bytes())),
        }
        Some(())
    });
}

/// `None` unless a profile was asked for, and the rank could keep one.
pub(super) fn stop() -> Option<Record> {
    let recorder = RECORDER.take()?;
    recorder.journal.read(recorder.now(), Ending::Finalized)
}

/// Collective over `channel`, whose first rank reports.
pub(super) fn report(own: Option<Record>, channel: &Rc<Channel>) -> Result<()> {
    let records: Vec<_> = gather(&own, channel)?.into_iter().flatten().flatten().collect();
    print(&profile::report(&records, Ending::Finalized));
    Ok(())
}
