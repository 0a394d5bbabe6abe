//! Starting another job. The root opens a port, and the launcher hands its name to the children, who call it.

use super::name::PortName;
use super::port::{self, Port, PortScope};
use super::stream::swap_while;
use crate::comm::bridge::{Link, bridge, share};
use crate::comm::{Comm, Info};
use crate::error::{Class, Error, Result};
use crate::pml::{self, Rank};
use crate::runtime::frames::Connection;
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
        let requested = share(self, root, requested.as_ref());
        let mut started = None;
        let met = requested
            .clone()
            .and_then(|_| bridge(self, root, || self.start(apps.transpose()?.unwrap_or_default(), &mut started)));
        let children = self.conclude(met, started);
        // Unless a parent has died or revoked, the failure is the children's.
        let blame = |error| self.channel().check_members().err().unwrap_or_else(|| Error::new(Class::Spawn, error));
        Ok(Spawned { requested: requested?, children: children.map_err(blame) })
    }

    fn start(&self, apps: Vec<App>, started: &mut Option<u32>) -> Result<Children> {
        let job = runtime::job()?;
        let mut port = Port::open(if job.spawns_here(&apps) { PortScope::Host } else { PortScope::Network })?;
        let id = *started.insert(job.spawn(apps, port.name().to_string().as_bytes())?);
        let connection = self.wait_for_caller(|| require_alive(job, id).and_then(|()| port.try_accept()))?;
        Ok(Children { id, connection })
    }

    /// Gives all parents that survive the same outcome, and leaves the children running only if that is success.
    /// Otherwise the children, or some parents, would wait for ever for those that have no intercommunicator.
    ///
    /// `started` is the children's job, on the root.
    fn conclude(&self, met: Result<Rc<Comm>>, started: Option<u32>) -> Result<Rc<Comm>> {
        let job = runtime::job()?;
        let children =
            self.unanimous(met).map_err(|error| started.and_then(|id| job.give_up_spawned(id)).unwrap_or(error));
        let kept = children.and_then(|children| {
            let first = children.channel().peers().peer(Rank(0));
            job.keep_spawned(pml::process_id(first).job).map(|()| children)
        });
        self.unanimous(kept)
    }

    /// Fails on all that survive, if it has failed on any.
    fn unanimous<T>(&self, own: Result<T>) -> Result<T> {
        let agreed = self.agree(own.is_ok().into());
        let failed = || agreed.verdict.and(Err(error!(Spawn, "the spawn has failed on another rank")));
        own.and_then(|value| if agreed.flag == 1 { Ok(value) } else { failed() })
    }
}

/// The root's connection to the children's leader, whose host may fall silent.
struct Children {
    id: u32,
    connection: Connection,
}

impl Link for Children {
    fn swap(&mut self, message: &[u8]) -> Result<Vec<u8>> {
        let (job, id) = (runtime::job()?, self.id);
        swap_while(&mut self.connection, message, || require_alive(job, id))
    }

    fn give_up(&mut self, message: &[u8]) {
        self.connection.give_up(message);
    }
}

fn total(apps: &[App]) -> Result<u32> {
    let total: u64 = apps.iter().map(|app| u64::from(app.count)).sum();
    ensure!((1..=i32::MAX as u64).contains(&total), Arg, "cannot spawn {total} processes");
    Ok(total as u32)
}

/// The children are no peers yet, so only the board tells of their deaths, and only `mpiexec` of the cause.
fn require_alive(job: &Job, children: u32) -> Result<()> {
    let board = job.board();
    match (0..board.death_count()).map(|entry| board.death(entry)).find(|dead| dead.job == children) {
        Some(dead) => {
            Err(job.give_up_spawned(children).unwrap_or_else(|| error!(Spawn, "child {} has died", dead.rank)))
        }
        None => Ok(()),
    }
}

/// Collective over `world`. Gives the intercommunicator to the parents, if this job was spawned.
pub fn meet_parent(world: &Comm) -> Result<Option<Rc<Comm>>> {
    let job = runtime::job()?;
    let Some(name) = job.parent_port() else { return Ok(None) };
    let call = || port::call(&PortName::parse(&String::from_utf8_lossy(name))?, Duration::MAX);
    let parents =
        bridge(world, Rank(0), call).map_err(|error| Error::new(Class::Spawn, error).context("meeting the parents"))?;
    job.report_meeting();
    Ok(Some(parents))
}
