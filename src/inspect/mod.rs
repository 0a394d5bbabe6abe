//! `--check` and `--profile`: watching a program's calls, to report its mistakes or where its time goes.
//!
//! The C interface calls in here, so only the program's own calls are seen. With both settings off, each hook is one
//! branch.

mod buffers;
mod collectives;
mod messages;
mod outline;
mod profile;
mod signature;

pub use buffers::Loan;
pub use outline::{Outline, Outlined};

use crate::coll::Barrier;
use crate::comm::Comm;
use crate::datatype::Buffer;
use crate::error::{Error, Result};
use crate::os::call;
use crate::pml::{self, Channel, Mode, Peer, Rank, Status, Tag};
use crate::runtime::vendor::{self, Vendor};
use crate::runtime::{self, settings};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_ON: AtomicBool = AtomicBool::new(false);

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
    pml::watch(pml::Watcher { sending, matched: messages::compare });
    if settings.check {
        collectives::start();
    }
    if let Some(destination) = &settings.profile {
        profile::start(destination);
    }
}

/// Reports on the run. Collective over the survivors of `world`. `leaks` lists the handles that are still live.
/// `has_sessions` says that the program may yet receive messages.
pub fn finish(world: &Comm, has_sessions: bool, leaks: impl FnOnce() -> Vec<String>) {
    if !IS_ON.load(Relaxed) {
        return;
    }
    let record = profile::stop();
    let mut unreceived = messages::Unreceived::default();
    if is_checking() {
        // Taking a message frees its sender, but would keep it from cancelling. So that waits until all ranks are stuck.
        let question = || runtime::joined_job().map(|job| job.board().question());
        let before = question();
        collectives::check(world.channel(), &Outline::default(), true, || {
            if !has_sessions && question() != before {
                unreceived.take_arrived();
            }
        });
    }
    // The world may be revoked or have dead members, and its shrinking is also the barrier that messages arrive by.
    let Some(survivors) = pml::block_on(world.shrink()) else { return };
    if settings::get().check {
        pml::progress();
        leaks().into_iter().chain(unreceived.lines()).for_each(|line| warn(&format!("check: {line}")));
    }
    if let Some(Err(error)) = record.map(|record| profile::report(&record, survivors.channel())) {
        warn(&format!("profile: {error}"));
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
#[inline]
pub fn standard_mode() -> Mode {
    let is_strict = is_checking() && runtime::joined_job().is_some_and(runtime::Job::has_deadlocks_reported);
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
        profile::count_bytes(Direction::In, status.bytes as u64);
    }
}

/// The current call moves this many bytes, to or from a file or a window.
#[inline]
pub fn moved(direction: Direction, bytes: usize) {
    if IS_ON.load(Relaxed) {
        profile::count_bytes(direction, bytes as u64);
    }
}

/// The program breaks a rule of the standard in a way that its own library lets pass. `--check` does not.
pub fn forgive(breach: impl FnOnce() -> String) -> Result<()> {
    if is_checking() {
        stop_job(&format!("{}: {}", call::current(), breach()));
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
    profile::count_collective(channel, &outline);
    if settings::get().check {
        collectives::check(channel, &outline, is_blocking, || ());
    }
}

fn sending(to: Peer, tag: Tag, buffer: &Buffer) -> Option<Vec<u8>> {
    if !tag.is_user() {
        return None;
    }
    profile::count_message(to, buffer.bytes());
    settings::get().check.then(|| messages::label(buffer))
}

/// A communicator, for a report. Its name is the user's text, so control characters are escaped.
fn name_of(channel: &Channel) -> String {
    match channel.name.borrow().as_str() {
        "" => format!("an unnamed communicator of {} ranks", channel.local().len()),
        name @ ("MPI_COMM_WORLD" | "MPI_COMM_SELF") => name.to_owned(),
        name => format!("communicator {name:?}"),
    }
}

/// Ends the job, whatever the error handler: the user asked for it.
fn stop_job(fault: &str) -> ! {
    crate::comm::abort(1, &format!("check: {fault}"))
}

fn warn(line: &str) {
    print(&format!("tutti: rank {}: {line}\n", runtime::joined_job().map_or(0, |job| job.id().rank)));
}

/// One write, so that ranks' lines do not mix. A closed standard error is no reason to fail.
fn print(text: &str) {
    _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}
