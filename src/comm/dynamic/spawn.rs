//! Starting another job. The root opens a port, and the launcher hands its name to the children, who call it.

use super::name::PortName;
use super::port::{self, Port, Reach};
use super::stream::Stream;
use crate::comm::bridge::{bridge, share};
use crate::comm::{Comm, Info};
use crate::error::{Class, Error, Result};
use crate::pml::Rank;
use crate::runtime::protocol::App;
use crate::runtime::{self, Job};
use crate::{ensure, error};
use std::ffi::OsString;
use std::rc::Rc;
use std::time::Duration;

/// One program of a spawn.
pub struct Command {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub count: i32,
    pub hints: Info,
}

pub struct Spawned {
    /// How many processes the root asked for, even if they did not start.
    pub requested: u32,
    pub children: Result<Rc<Comm>>,
}

impl Command {
    fn into_app(self) -> Result<App> {
        let Self { program, arguments, count, hints } = self;
        ensure!(count >= 0, Arg, "maxprocs is {count}, but must not be negative");
        let variables = hints.get("env").unwrap_or_default().lines().filter_map(|line| line.split_once('='));
        Ok(App {
            program,
            arguments,
            count: count as u32,
            environment: variables.map(|(name, value)| (name.into(), value.into())).collect(),
            directory: hints.get("wdir").map(OsString::from),
            path: hints.get("path").map(OsString::from),
            hosts: hints.get("host").or(hints.get("hosts")).map(String::from),
        })
    }
}

impl Comm {
    /// Only the root calls `commands`.
    pub fn spawn(&self, root: i32, commands: impl FnOnce() -> Result<Vec<Command>>) -> Result<Spawned> {
        self.require_intra()?;
        let root = self.root(root)?;
        let apps =
            (self.rank() == root).then(|| commands()?.into_iter().map(Command::into_app).collect::<Result<Vec<_>>>());
        let requested = apps.as_ref().map(|apps| total(apps.as_ref().map_err(Clone::clone)?));
        let requested = share(self, root, requested.as_ref())?;
        let children = bridge(self, root, || self.start(apps.transpose()?.unwrap_or_default()));
        Ok(Spawned { requested, children: children.map_err(as_failed_spawn) })
    }

    fn start(&self, apps: Vec<App>) -> Result<Stream> {
        let job = runtime::job()?;
        let mut port = Port::open(if job.spawns_here(&apps) { Reach::Host } else { Reach::Network })?;
        let children = job.spawn(apps, port.name().to_string().as_bytes())?;
        self.wait_for_caller(|| require_no_death_in(job, children).and_then(|()| port.try_accept()))
    }
}

fn total(apps: &[App]) -> Result<u32> {
    let total: u64 = apps.iter().map(|app| u64::from(app.count)).sum();
    ensure!((1..=i32::MAX as u64).contains(&total), Arg, "cannot spawn {total} processes");
    Ok(total as u32)
}

/// The children are no peers yet, so only the board tells of their deaths.
fn require_no_death_in(job: &Job, children: u32) -> Result<()> {
    let board = job.board();
    match (0..board.death_count()).map(|entry| board.death(entry)).find(|dead| dead.job == children) {
        Some(dead) => Err(error!(Spawn, "child {} ended before it had finished MPI_Init", dead.rank)),
        None => Ok(()),
    }
}

/// The port is none of the user's business.
fn as_failed_spawn(error: Error) -> Error {
    if error.class() == Class::Port { Error::new(Class::Spawn, error) } else { error }
}

/// Collective over `world`. Gives the intercommunicator to the parents, if this job was spawned.
pub fn meet_parent(world: &Comm) -> Result<Option<Rc<Comm>>> {
    let Some(name) = runtime::job()?.parent_port() else { return Ok(None) };
    let call = || port::call(&PortName::parse(&String::from_utf8_lossy(name))?, Duration::MAX);
    bridge(world, Rank(0), call).map(Some).map_err(|error| as_failed_spawn(error).context("meeting the parents"))
}
