//! `--check` and `--profile`: watching a program's calls, to report its mistakes or where its time goes.
//!
//! The C interface calls in here, so only the program's own calls are seen. With both settings off, each hook is one
//! branch.

mod buffers;
mod calls;
mod collectives;
mod leftovers;
mod messages;
mod objects;
mod outline;
mod recorder;
mod signature;

pub use buffers::Loan;
pub use calls::cite_caller;
pub use leftovers::{HandleKey, Leftover};
pub use objects::{Alike, check_access, collective_on};
pub use outline::{Outline, Outlined};

use crate::coll::Barrier;
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::error::{Error, Result};
use crate::os::call::{self, Observer};
use crate::os::lock;
use crate::pml::{self, Channel, Mode, Peer, Rank, Status, Tag};
use crate::runtime::sites::{Citation, Site};
use crate::runtime::vendor::{self, Vendor};
use crate::runtime::wire::Wire;
use crate::runtime::{self, settings};
use collectives::Subject;
use serde::{Deserialize, Serialize};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_ON: AtomicBool = AtomicBool::new(false);

static OBSERVER: Observer = Observer {
    entered: |function| calls::open(function, recorder::begin_call),
    left: |began| calls::close(began).into_iter().for_each(recorder::end_call),
};

/// What goes ahead of a message: its types and its origin for the check, and its time for the timeline.
#[derive(Serialize, Deserialize)]
struct Label {
    contents: Option<(signature::Signature, Site)>,
    departure: Option<recorder::Departure>,
}

#[inline]
pub fn is_off() -> bool {
    !IS_ON.load(Relaxed)
}

#[inline]
pub fn is_checking() -> bool {
    IS_ON.load(Relaxed) && settings::get().check
}

/// Switches on what the settings ask for. The engine must be running.
pub fn start() {
    let settings = settings::get();
    if !(settings.check || settings.profile.is_some()) || IS_ON.swap(true, Relaxed) {
        return;
    }
    pml::watch(pml::Watcher { sending, matched });
    call::observe(&OBSERVER);
    if settings.check {
        collectives::start();
    }
    if let Some(destination) = &settings.profile {
        recorder::start(destination);
    }
}

/// Reports on the run. Collective over the survivors of `world`. `leaks` lists the handles that are still live.
/// `has_sessions` says that the program may yet receive messages.
pub fn finish(world: &Comm, has_sessions: bool, leaks: impl FnOnce() -> Vec<Leftover>) {
    if !IS_ON.load(Relaxed) {
        return;
    }
    let record = recorder::stop();
    let mut unreceived = messages::Unreceived::default();
    if is_checking() {
        // Taking a message frees its sender, but would keep it from cancelling. So that waits until all ranks are stuck.
        let question = || runtime::joined_job().map(|job| job.board().question());
        let before = question();
        collectives::check(world.channel(), Subject::of(world.channel()), &Outline::default(), true, || {
            if !has_sessions && question() != before {
                unreceived.take_arrived();
            }
        });
    }
    // The world may be revoked or have dead members, and its shrinking is also the barrier that messages arrive by.
    let Some(survivors) = pml::block_on(world.shrink()) else { return };
    if settings::get().check {
        pml::progress();
        let own = leaks().into_iter().chain(unreceived.lines()).collect();
        if let Err(error) = leftovers::report(pml::me().0, own, survivors.channel()) {
            warn(&format!("check: {error}"));
        }
    }
    if settings::get().profile.is_some()
        && let Err(error) = recorder::report(record, survivors.channel())
    {
        warn(&format!("profile: {error}"));
    }
}

/// Any thread may call this at any time, without the engine lock.
pub fn pause_profile(is_paused: bool) {
    recorder::set_paused(is_paused);
    if IS_ON.load(Relaxed) {
        let _held = lock::acquire();
        recorder::note_pause();
    }
}

/// The current call makes a handle.
#[inline(always)]
pub fn issuing(handle: impl FnOnce() -> HandleKey) {
    if IS_ON.load(Relaxed) {
        leftovers::note_origin(handle());
    }
}

/// The program makes a collective call on `channel`. Only a blocking call may wait for the check.
#[inline]
pub fn collective(channel: &Rc<Channel>, call: &dyn Outlined, is_blocking: bool) {
    if IS_ON.load(Relaxed) {
        watch_collective(channel, call, is_blocking);
    }
}

/// The program makes a communicator from `parent`, which is returned.
#[inline]
pub fn creating(parent: &Comm) -> &Comm {
    collective(parent.channel(), &Barrier, false);
    parent
}

/// How the program's standard sends go. One that relies on buffering is made to deadlock, if that will be reported.
/// An empty one has no data to buffer.
#[inline]
pub fn standard_mode(buffer: &Buffer) -> Mode {
    let is_strict =
        is_checking() && buffer.bytes() > 0 && runtime::joined_job().is_some_and(runtime::Job::has_deadlocks_reported);
    if is_strict { Mode::Synchronous } else { Mode::Standard }
}

/// For a request of the current call, under `--check`.
#[cold]
pub fn lend_to_send(channel: &Channel, to: Rank, tag: Tag, buffer: &Buffer) -> Rc<Loan> {
    Loan::new(buffer, true, format!("{} to rank {to} with {tag} on {}", call::current(), name_of(channel)))
}

/// For a request of the current call, under `--check`.
#[cold]
pub fn lend_to_receive(channel: &Channel, from: Option<Rank>, tag: Tag, buffer: &Buffer) -> Rc<Loan> {
    Loan::new(buffer, false, describe_receive(channel, from, tag))
}

/// The current call receives without a request, under `--check`.
#[cold]
pub fn check_receive(channel: &Channel, from: Option<Rank>, tag: Tag, buffer: &Buffer) {
    buffers::require_free(buffer, &describe_receive(channel, from, tag));
    calls::note_receive(buffer.base().addr());
}

/// The current call both sends and receives, under `--check`.
#[cold]
pub fn check_exchange(sent: &Buffer, received: &Buffer) {
    buffers::require_apart(sent, received);
}

fn describe_receive(channel: &Channel, from: Option<Rank>, tag: Tag) -> String {
    let source = from.map_or("any rank".to_owned(), |rank| format!("rank {rank}"));
    format!("{} from {source} with {tag} on {}", call::current(), name_of(channel))
}

/// The current call reports a finished operation, which may have received a message.
#[inline]
pub fn concluded(status: &Status) {
    if IS_ON.load(Relaxed) && status.source >= 0 {
        recorder::count_receipt(status);
    }
}

/// The current call moves this many bytes, to or from a file or a window.
#[inline]
pub fn moved(direction: Direction, bytes: usize) {
    if IS_ON.load(Relaxed) {
        recorder::count_bytes(direction, bytes as u64);
    }
}

/// The program breaks a rule of the standard in a way that its own library lets pass. `--check` does not.
pub fn forgive(breach: impl FnOnce() -> String) -> Result<()> {
    if is_checking() {
        stop_job(&format!("{}: {}", call::current(), breach()), [calls::cite_current()]);
    }
    Ok(())
}

/// [`forgive`] if the program was built for one of `vendors`, and otherwise the error.
#[cold]
pub fn forgive_under(vendors: &[Vendor], breach: impl FnOnce() -> Error) -> Result<()> {
    if vendor::is_among(vendors) { forgive(|| breach().to_string()) } else { Err(breach()) }
}

/// Seen from the caller's memory.
#[derive(Clone, Copy)]
pub enum Direction {
    Out,
    In,
}

#[cold]
fn watch_collective(channel: &Rc<Channel>, call: &dyn Outlined, is_blocking: bool) {
    let outline = call.outline(channel);
    recorder::count_collective(channel, &outline);
    if settings::get().check {
        collectives::check(channel, Subject::of(channel), &outline, is_blocking, || ());
    }
}

fn sending(to: Peer, tag: Tag, buffer: &Buffer) -> Option<Vec<u8>> {
    if !tag.is_user() {
        return None;
    }
    let departure = recorder::count_message(to, buffer.bytes());
    let contents = settings::get().check.then(|| messages::describe(buffer));
    (departure.is_some() || contents.is_some()).then(|| Label { contents, departure }.encode())
}

fn matched(label: &[u8], channel: &Channel, source: Rank, tag: Tag, buffer: &Buffer) {
    let Some(Label { contents, departure }) = Label::decode(label) else { return };
    contents.inspect(|contents| messages::compare(contents, channel, source, tag, buffer));
    departure.inspect(|&departure| recorder::note_match(source, tag, departure));
}

/// Collective over `channel`, whose first rank gets the values.
fn gather<T: Wire>(own: &T, channel: &Rc<Channel>) -> Result<Option<Vec<T>>> {
    let tag = Tag::internal(0);
    let sending = pml::isend(channel, Rank(0), tag, &Buffer::from_bytes(own.encode()), Mode::Standard);
    // A rank that dies now is left out, like those that died before.
    let receive = |rank| T::decode(&pml::block_on(pml::recv_bytes(channel, Some(Rank(rank)), tag)).ok()?.1);
    let values = (channel.rank() == Rank(0)).then(|| (0..channel.local().len() as u32).filter_map(receive).collect());
    pml::block_on(sending)?;
    Ok(values)
}

/// A communicator, for a report. Its name is the user's text, so control characters are escaped.
pub fn name_of(channel: &Channel) -> String {
    match channel.name.borrow().as_str() {
        "" => format!("an unnamed communicator of {} ranks", channel.local().len()),
        name @ ("MPI_COMM_WORLD" | "MPI_COMM_SELF") => name.to_owned(),
        name => format!("communicator {name:?}"),
    }
}

/// Ends the job, whatever the error handler: the user asked for it.
fn stop_job<const N: usize>(fault: &str, citations: [Option<Citation>; N]) -> ! {
    crate::comm::abort(1, &format!("check: {fault}"), &Vec::from_iter(citations.into_iter().flatten()))
}

fn warn(line: &str) {
    print(&format!("tutti: rank {}: {line}\n", runtime::joined_job().map_or(0, |job| job.id().rank)));
}

/// One write, so that ranks' lines do not mix. A closed standard error is no reason to fail.
fn print(text: &str) {
    _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}
