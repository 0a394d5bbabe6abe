//! Counts each rank's calls, bytes and time, and brings the counts together at the end.

mod page;
mod summary;
mod text;

use super::outline::{Outline, Parts};
use super::{Direction, print};
use crate::datatype::Buffer;
use crate::error;
use crate::error::Result;
use crate::os::lock::Guarded;
use crate::os::{call, process};
use crate::pml::{self, Channel, Peer, Rank};
use crate::runtime::{self, Job, wire::Wire};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};
use summary::Summary;

static RECORDER: Guarded<RefCell<Option<Recorder>>> = Guarded::new(RefCell::new(None));

struct Recorder {
    began: Instant,
    page: Option<PathBuf>,
    /// By the address of the name, which is quicker to hash than its text.
    functions: FxHashMap<*const str, (&'static str, Counts)>,
    /// Bytes by destination.
    messages: Vec<u64>,
    collectives: Vec<u64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    calls: u64,
    nanoseconds: u64,
    bytes_out: u64,
    bytes_in: u64,
}

/// One rank's run. Traffic is listed as world rank and bytes.
#[derive(Serialize, Deserialize)]
pub struct Record {
    rank: u32,
    host: String,
    nanoseconds: u64,
    functions: Vec<(String, Counts)>,
    messages: Vec<(u32, u64)>,
    collectives: Vec<(u32, u64)>,
}

/// A finished recording.
pub(super) struct Recording {
    record: Record,
    page: Option<PathBuf>,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.nanoseconds += other.nanoseconds;
        self.bytes_out += other.bytes_out;
        self.bytes_in += other.bytes_in;
    }
}

impl Recorder {
    fn counts(&mut self, name: &'static str) -> &mut Counts {
        &mut self.functions.entry(name).or_insert((name, Counts::default())).1
    }
}

fn record(update: impl FnOnce(&mut Recorder)) {
    RECORDER.borrow_mut().as_mut().map(update);
}

/// Traffic to other jobs has no place on the map.
fn add_traffic(row: &mut [u64], to: Peer, bytes: usize) {
    if let Some(total) = row.get_mut(to.index()) {
        *total += bytes as u64;
    }
}

/// `destination` is `on`, or the name of a file.
pub(super) fn start(destination: &str) {
    let Some(job) = runtime::joined_job() else { return };
    let page = (destination != "on").then(|| page_path(destination, job));
    let row = vec![0; job.size() as usize];
    let functions = FxHashMap::default();
    RECORDER.replace(Some(Recorder {
        began: Instant::now(),
        page,
        functions,
        messages: row.clone(),
        collectives: row,
    }));
    call::observe(count_call);
}

/// The path is absolute, since programs change their directory. A spawned job must not overwrite its parent's page.
fn page_path(name: &str, job: &Job) -> PathBuf {
    let path = std::path::absolute(name).unwrap_or_else(|_| name.into());
    if job.parent_port().is_some() { path.with_extension(format!("{:08x}.html", job.id().job)) } else { path }
}

fn count_call(name: &'static str, duration: Duration) {
    let call = Counts { calls: 1, nanoseconds: duration.as_nanos() as u64, ..Counts::default() };
    record(|recorder| *recorder.counts(name) += call);
}

pub(super) fn count_bytes(direction: Direction, bytes: u64) {
    record(|recorder| match (direction, recorder.counts(call::current())) {
        (Direction::Out, counts) => counts.bytes_out += bytes,
        (Direction::In, counts) => counts.bytes_in += bytes,
    });
}

pub(super) fn count_message(to: Peer, bytes: usize) {
    count_bytes(Direction::Out, bytes as u64);
    record(|recorder| add_traffic(&mut recorder.messages, to, bytes));
}

pub(super) fn count_collective(channel: &Channel, outline: &Outline) {
    let peers = channel.peers();
    count_bytes(Direction::Out, outline.sends.bytes(peers.len()) as u64);
    count_bytes(Direction::In, outline.receives.bytes(peers.len()) as u64);
    record(|recorder| {
        let mut add =
            |to: Peer, bytes| add_traffic(&mut recorder.collectives, to, if to == pml::me() { 0 } else { bytes });
        match &outline.sends {
            Parts::Shared(buffer) | Parts::Even(buffer) => peers.iter().for_each(|to| add(to, buffer.bytes())),
            Parts::Listed(parts) => parts.iter().for_each(|(to, buffer)| add(peers.peer(*to), buffer.bytes())),
        }
    });
}

/// `None` unless a profile was asked for.
pub(super) fn stop() -> Option<Recording> {
    let Recorder { began, page, functions, messages, collectives } = RECORDER.take()?;
    let mut by_name = BTreeMap::<String, Counts>::new();
    for (name, counts) in functions.into_values().filter(|(_, counts)| counts.calls > 0) {
        *by_name.entry(name.to_owned()).or_default() += counts;
    }
    let sparse = |row: Vec<u64>| (0..).zip(row).filter(|&(_, bytes)| bytes > 0).collect();
    let record = Record {
        rank: pml::me().0,
        host: process::host_name(),
        nanoseconds: began.elapsed().as_nanos() as u64,
        functions: by_name.into_iter().collect(),
        messages: sparse(messages),
        collectives: sparse(collectives),
    };
    Some(Recording { record, page })
}

/// Collective over `channel`, whose first rank reports.
pub(super) fn report(recording: &Recording, channel: &Rc<Channel>) -> Result<()> {
    let Some(records) = gather(&recording.record, channel)? else { return Ok(()) };
    let summary = Summary::of(&records, runtime::job()?.size());
    let Some(path) = &recording.page else {
        print(&text::render(&summary));
        return Ok(());
    };
    std::fs::write(path, page::render(&summary)).map_err(|cause| {
        print(&text::render(&summary));
        error!(Io, "cannot write {}: {cause}", path.display())
    })?;
    print(&format!("tutti: the profile is in {}\n", path.display()));
    Ok(())
}

fn gather(own: &Record, channel: &Rc<Channel>) -> Result<Option<Vec<Record>>> {
    let tag = pml::Tag::internal(0);
    let sending = pml::isend(channel, Rank(0), tag, &Buffer::from_bytes(own.encode()), pml::Mode::Standard);
    // A rank that dies now is left out, like those that died before.
    let receive = |rank| Record::decode(&pml::block_on(pml::recv_bytes(channel, Some(Rank(rank)), tag)).ok()?.1);
    let records = (channel.rank() == Rank(0)).then(|| (0..channel.local().len() as u32).filter_map(receive).collect());
    pml::block_on(sending)?;
    Ok(records)
}
