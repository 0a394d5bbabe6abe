//! Starting and stopping the engine, opening its channels, and what it has counted.

use super::channel::Channel;
use super::closed;
use super::ids::{Context, Peer};
use super::lane::labels::{self, Watcher};
use super::members::Members;
use super::progress::{self, failure, lanes};
use super::protocol::select::Protocol;
use super::transport::fabric::Counters;
use super::wait::{self, background, worker};
use crate::error::Result;
use crate::os::lock::{self, LaneKey};
use crate::os::processor::{self, Tuning};
use crate::runtime;
use crate::runtime::settings::{self, Processor};
use std::rc::Rc;

/// Joins the job and opens the transports, unless that has been done.
pub fn start() -> Result<()> {
    if !lanes::is_started() {
        forced_tuning().into_iter().for_each(processor::override_tuning);
        lanes::start(runtime::job()?, lock::expects_threads())?;
    }
    lanes::first(|lane| lane.transports.shm.set_closed(false));
    Ok(())
}

fn forced_tuning() -> Option<Tuning> {
    Some(match settings::get().processor {
        Processor::Auto => return None,
        Processor::Zen => Tuning::ZEN,
        Processor::Zen5 => Tuning::ZEN_5,
        Processor::Skylake => Tuning::SKYLAKE,
        Processor::IceLake => Tuning::ICE_LAKE,
        Processor::Other => Tuning::OTHER,
    })
}

/// This process must be in `local`.
pub fn open_channel(context: Context, local: Rc<Members>, remote: Option<Rc<Members>>) -> Rc<Channel> {
    if closed::is_overdue() {
        progress::tidy();
    }
    let groups = std::iter::once(&*local).chain(remote.as_deref());
    let (key, is_new) = lanes::open_for(context, groups).unwrap_or_else(|error| runtime::fatal(&error));
    let channel = Channel::new(context, key, lanes::me(), local, remote, None);
    failure::catch_up(&channel, is_new.then_some(key));
    channel
}

/// Shows every later message to `watcher`.
pub fn watch(watcher: Watcher) {
    labels::set_watcher(watcher);
    lanes::numbers().for_each(|number| lanes::review(LaneKey::number(number)));
}

/// Waits until nothing is left to send.
pub fn flush() {
    wait::wait_until(|| {
        // A process that has finalized makes no more room.
        let mut closed: Vec<Peer> = lanes::map(|lane| Vec::from_iter(lane.state.backlog.peers())).flatten().collect();
        lanes::first(|lane| closed.retain(|&peer| lane.transports.shm.has_closed(peer)));
        lanes::each(|lane| closed.iter().for_each(|peer| _ = lane.state.backlog.0.remove(peer)));
        lanes::map(|lane| lane.state.backlog.is_empty() && lane.transports.is_flushed()).all(|it| it).then_some(())
    });
}

/// Ends the helper threads, closes the fabric and tells this host's processes that we take no more.
pub fn stop() {
    worker::stop();
    background::stop();
    lanes::first(|lane| {
        lane.state.exposed.clear();
        lanes::job().leave(lane.transports.close());
    });
}

pub fn packets_sent() -> u64 {
    lanes::map(|lane| lane.packets_sent).sum()
}

pub fn packets_received() -> u64 {
    lanes::map(|lane| lane.state.packets_received).sum()
}

pub fn messages_received(protocol: Protocol) -> u64 {
    lanes::map(|lane| lane.state.messages[protocol as usize]).sum()
}

/// Long messages that their receivers have read through the fabric.
pub fn direct_sends() -> u64 {
    lanes::map(|lane| lane.state.direct_sends).sum()
}

pub fn open_lanes() -> u64 {
    lanes::numbers().count() as u64
}

/// All zeros while the fabric is not open.
pub fn fabric_counters() -> Counters {
    lanes::map(|lane| lane.transports.fabric_counters()).next().unwrap_or_default()
}
