//! Starting more processes, and the name service. Both are `mpiexec`'s work; a process that has none starts one,
//! which adopts it.

use super::launcher::Launcher;
use super::protocol::{Adoption, App, Reply, Request};
use super::wire::{self, Wire, to_hex};
use super::{Job, pmi};
use crate::error;
use crate::error::{Class, Error, Result};
use crate::os::descriptors::above_standard;
use crate::os::memory::Ticket;
use crate::os::{process, sockets};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

/// Makes `mpiexec` adopt the process that started it.
pub const ADOPT_FLAG: &str = "--tutti-adopt";

impl Job {
    /// Starts a job, whose ranks find `parent_port` in [`Job::parent_port`]. Returns its id once they all run.
    pub fn spawn(&self, apps: Vec<App>, parent_port: &[u8]) -> Result<u32> {
        let origin = std::env::current_dir().unwrap_or_else(|_| "/".into()).into();
        let request = Request::Spawn { apps, origin, parent_port: parent_port.to_vec() };
        // A line takes two digits for each byte.
        let most = pmi::LONGEST_LINE / 2 - 1024;
        crate::ensure!(wire::length(&request) <= most, Spawn, "the commands are longer than the limit of {most} bytes");
        match self.ask(Class::Spawn, &request)? {
            Reply::Spawned { job } => Ok(job),
            other => Err(error!(Intern, "mpiexec answered a spawn with {other:?}")),
        }
    }

    /// Tells `mpiexec` that this spawned process has met its parents, so that its end no longer fails the spawn.
    pub fn report_meeting(&self) {
        self.tell_mpiexec(&Request::Met);
    }

    /// Waits until all of a spawned job's ranks have met their parents, or fails with the reason why one has not.
    pub fn keep_spawned(&self, job: u32) -> Result<()> {
        // Without an mpiexec this process is not the root, which asks for all.
        self.mpiexec().map_or(Ok(()), |_| self.ask(Class::Spawn, &Request::Conclude { job, keeps: true }).map(drop))
    }

    /// Has a job that this process has spawned killed. Returns why its spawn had failed already, if it had.
    pub fn give_up_spawned(&self, job: u32) -> Option<Error> {
        match self.mpiexec()?.ask(&Request::Conclude { job, keeps: false }) {
            Ok(Reply::Refused { why }) if !why.is_empty() => Some(Error::new(Class::Spawn, why)),
            _ => None,
        }
    }

    /// Whether [`Job::spawn`] is sure to start all of `apps` on this host.
    pub fn spawns_here(&self, apps: &[App]) -> bool {
        let is_here = |entry: &str| {
            let name = entry.split(':').next().unwrap_or(entry);
            name == "localhost" || name == process::host_name()
        };
        self.manifest.spawns_here && apps.iter().flat_map(|app| &app.hosts).all(|list| list.split(',').all(is_here))
    }

    pub fn publish(&self, service: &str, port: &str) -> Result<()> {
        self.ask(Class::Service, &Request::Publish { service: service.to_owned(), port: port.to_owned() }).map(drop)
    }

    pub fn unpublish(&self, service: &str) -> Result<()> {
        crate::ensure!(self.mpiexec().is_some(), Service, "this job has not published \"{service}\"");
        self.ask(Class::Service, &Request::Unpublish { service: service.to_owned() }).map(drop)
    }

    /// Looks in this launch first, and then among the user's other launches on this host.
    pub fn lookup(&self, service: &str) -> Result<String> {
        let request = Request::Lookup { service: service.to_owned() };
        if let Some(Reply::Found { port }) = self.mpiexec().map(|client| client.ask(&request)).transpose()? {
            return Ok(port);
        }
        lookup_on_host(service).map_err(|_| error!(Name, "no port is published as \"{service}\""))
    }

    fn mpiexec(&self) -> Option<&pmi::Client> {
        match &self.launcher {
            Launcher::Own(client) => Some(client),
            Launcher::Other(_) => self.adopter.get(),
        }
    }

    fn ask(&self, class: Class, request: &Request) -> Result<Reply> {
        let client = match self.mpiexec() {
            Some(client) => client,
            None => {
                let client =
                    self.start_adopter().map_err(|cause| Error::new(class, cause).context("cannot start mpiexec"))?;
                self.adopter.get_or_init(|| client)
            }
        };
        match client.ask(request).map_err(|cause| Error::new(class, cause))? {
            Reply::Refused { why } => Err(Error::new(class, why)),
            reply => Ok(reply),
        }
    }

    fn start_adopter(&self) -> io::Result<pmi::Client> {
        let library = process::own_file().unwrap_or_default();
        let mut candidates = library.ancestors().skip(2).take(2).map(|prefix| prefix.join("bin/mpiexec"));
        let missing =
            || io::Error::other(format!("there is no bin/mpiexec in the installation of {}", library.display()));
        let mpiexec = candidates.find(|file| file.exists()).ok_or_else(missing)?;
        let adoption = Adoption {
            id: self.id(),
            local_index: self.local_index() as u32,
            local_count: self.local_ranks().len() as u32,
            segment: Ticket::of(self.segment())?.to_words().into(),
        };
        let (ours, theirs) = above_standard(UnixStream::pair)?;
        // In a group of its own, it outlives an interrupt from the terminal and cleans up after it.
        let mut command = Command::new(mpiexec);
        let child = command
            .args([ADOPT_FLAG, &to_hex(&adoption.encode())])
            .stdin(OwnedFd::from(theirs))
            .process_group(0)
            .spawn()?;
        if self.size() == 1 {
            process::allow_reads_by(child.id());
        }
        Ok(pmi::Client::new(ours, self.id().rank))
    }
}

/// Where an `mpiexec` of this user offers the port of `service`. It is no file, and goes with its process.
pub fn service_address(service: &str) -> io::Result<SocketAddr> {
    let digest = to_hex(&hmac_sha256::Hash::hash(service.as_bytes()));
    SocketAddr::from_abstract_name(format!("tutti-{}-{digest}", process::user_id()))
}

fn lookup_on_host(service: &str) -> io::Result<String> {
    let mut stream = above_standard(|| UnixStream::connect_addr(&service_address(service)?))?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    let mut port = String::new();
    if !sockets::is_own_user(&stream) || stream.read_to_string(&mut port)? == 0 {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(port)
}
