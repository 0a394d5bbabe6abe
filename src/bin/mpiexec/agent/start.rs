//! Starts a job's ranks on this host, with all that they need to join it without asking.

use super::exchange::Exchange;
use super::rank::Rank;
use super::{Agent, LocalJob, auditor};
use crate::binding::Unit;
use crate::buffers::Outbox;
use crate::messages::{Event, Exit, Input, Launch};
use crate::{Failure, status};
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use tutti::os::cpu::{self, CpuSet};
use tutti::os::spawn::{self, Child, Lifeline};
use tutti::os::{memory, poll, process};
use tutti::runtime::protocol::{App, Descriptor, Identity, Invitation, Manifest};
use tutti::runtime::settings::LAUNCH_VARIABLE;
use tutti::runtime::wire::{Wire, to_hex};
use tutti::runtime::{Board, Phase, ProcessId};

/// What an outer launcher left in the environment would mislead our ranks.
const OUTER_PREFIXES: [&str; 5] = ["PMI_", "PMIX_", "OMPI_COMM_WORLD_", "MPI_LOCAL", LAUNCH_VARIABLE];

/// A descriptor for a rank to inherit, and how the rank recognises it.
struct Heirloom {
    file: File,
    descriptor: Descriptor,
}

impl Heirloom {
    fn new(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        let file = File::from(fd.into());
        Ok(Self { descriptor: Descriptor { fd: file.as_raw_fd(), inode: file.metadata()?.ino() }, file })
    }
}

/// What the ranks of one job on this host share.
struct Common<'a> {
    launch: &'a Launch,
    local_count: usize,
    manifest: Heirloom,
    segment: Heirloom,
    null: File,
}

/// An app, made ready for `execve`.
struct Program {
    appnum: usize,
    file: CString,
    arguments: Vec<CString>,
    environment: Vec<CString>,
    directory: CString,
}

impl Agent {
    pub(super) fn start(&mut self, launch: Launch) {
        let identity = Identity::derive(&self.key, launch.number);
        let ids: Vec<_> = launch
            .placement
            .neighbours_of(launch.first_rank)
            .iter()
            .map(|&rank| ProcessId { job: identity.job, rank })
            .collect();
        let failure = self.start_ranks(&launch, identity, &ids).err();
        self.events.push(Event::Started { job: identity.job, failure });
        let unstarted = ids.into_iter().filter(|id| !self.ranks.contains_key(id));
        self.events.extend(unstarted.map(|id| Event::Ended { id, exit: Exit::Unknown, phase: Phase::Started }));
        // After the ranks are on their way, because it reads files.
        self.judge_crowding();
    }

    fn start_ranks(&mut self, launch: &Launch, identity: Identity, ids: &[ProcessId]) -> Result<(), Failure> {
        self.require_descriptors(ids.len())?;
        let common = Common::new(launch, identity, ids.len())?;
        let board = Board::map(&common.segment.file, ids.len())?;
        board.set_host_crowded(self.ranks.len() + ids.len() > self.cpus.len());
        board.ask(self.question);
        self.deaths.iter().for_each(|&dead| board.announce_death(dead));
        let cpusets = launch.binding.assign(ids.len(), &self.cpus, Unit::groups).map_err(Failure::usage)?;
        let back_door = common.manifest.descriptor.back_door(std::process::id());
        let back_door =
            back_door.and_then(|address| UnixListener::bind_addr(&address)).and_then(poll::nonblocking).ok();
        let mut ready: Option<Program> = None;
        let mut order: Vec<_> = ids.iter().enumerate().collect();
        if let Some((sets, own)) = cpusets.as_ref().zip(cpu::current()) {
            // The rank that gets our own processor would hold up the start of the others.
            order.sort_by_key(|&(local_index, _)| sets[local_index].contains(own));
        }
        let outcome = order.into_iter().try_for_each(|(local_index, &id)| {
            let appnum = app_of(&launch.apps, id.rank);
            let program = match ready.take().filter(|program| program.appnum == appnum) {
                Some(program) => program,
                None => Program::new(launch, appnum)?,
            };
            let cpus = cpusets.as_ref().map(|sets| &sets[local_index]);
            self.start_rank(&common, ready.insert(program), id, local_index, cpus).map_err(|cause| {
                let why = format!("cannot run {} as rank {}: {cause}", launch.apps[appnum].program.display(), id.rank);
                Failure { status: status::CANNOT_RUN, why }
            })
        });
        let exchange = Exchange::new(launch.placement.clone());
        self.jobs.insert(
            identity.job,
            LocalJob { board, _files: vec![common.segment.file, common.manifest.file], back_door, exchange },
        );
        outcome
    }

    /// Fails before any rank has started, and not halfway.
    fn require_descriptors(&self, new_ranks: usize) -> Result<(), Failure> {
        /// Our own, the job's, and the ends that a starting rank inherits.
        const BESIDES_RANKS: usize = 16;
        let needed = (self.ranks.len() + new_ranks) * Rank::DESCRIPTORS + BESIDES_RANKS;
        match spawn::most_files() {
            most if most < needed as u64 => Err(Failure::usage(format!(
                "{new_ranks} ranks need {needed} open files, more than the hard limit of {most} (ulimit -Hn)"
            ))),
            _ => Ok(()),
        }
    }

    fn start_rank(
        &mut self, common: &Common, program: &mut Program, id: ProcessId, local_index: usize, cpus: Option<&CpuSet>,
    ) -> io::Result<()> {
        let (our_socket, socket) = UnixStream::pair()?;
        let ((our_out, out), (our_error, error), (lifeline, our_lifeline)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let (socket, lifeline) = (Heirloom::new(socket)?, Heirloom::new(lifeline)?);
        let invitation = Invitation {
            rank: id.rank,
            local_index: local_index as u32,
            appnum: program.appnum as i32,
            agent_pid: std::process::id(),
            socket: socket.descriptor,
            manifest: common.manifest.descriptor,
            segment: common.segment.descriptor,
            lifeline: lifeline.descriptor,
        };
        let variables = common.rank_variables(&invitation)?;
        let input = self.input_for(common.launch.input, id.rank)?;
        let second = if common.launch.merges_streams { out.as_fd() } else { error.as_fd() };
        let start = |program: &Program| {
            Child {
                file: &program.file,
                arguments: &program.arguments,
                environment: [&program.environment, &variables],
                directory: Some(&program.directory),
                standard: [input.as_ref().map_or(common.null.as_fd(), AsFd::as_fd), out.as_fd(), second],
                inherited: &[socket.file.as_fd(), common.manifest.file.as_fd(), common.segment.file.as_fd()],
                lifeline: Some(lifeline.file.as_fd()),
                outlives_us: false,
                cpus,
            }
            .start()
        };
        let pid = match start(program) {
            Err(cause) if cause.raw_os_error() == Some(libc::ENOEXEC) && program.hand_to_shell() => start(program)?,
            other => other?,
        };
        self.ranks.insert(
            id,
            Rank::started(
                local_index,
                pid,
                our_socket,
                Lifeline::new(pid, our_lifeline, lifeline.file),
                [our_out, our_error],
            )?,
        );
        self.note_start(id, pid, OsStr::from_bytes(program.file.as_bytes()));
        if common.launch.binding.report {
            let list =
                |cpus: &CpuSet| format!("is bound to CPUs {}", crate::ranges::show(cpus.iter().map(|cpu| cpu as u32)));
            let text = format!(
                "rank {} on {} {}",
                id.rank,
                process::host_name(),
                cpus.map_or("is not bound".to_owned(), list)
            );
            self.events.push(Event::Remark { text });
        }
        Ok(())
    }

    /// Ranks of one program that start in a row share an event.
    fn note_start(&mut self, id: ProcessId, pid: u32, file: &OsStr) {
        match self.events.last_mut() {
            Some(Event::Located { job, executable, pids }) if *job == id.job && executable == file => {
                pids.push((id.rank, pid))
            }
            _ => self.events.push(Event::Located { job: id.job, executable: file.into(), pids: vec![(id.rank, pid)] }),
        }
    }

    fn input_for(&mut self, input: Input, rank: u32) -> io::Result<Option<OwnedFd>> {
        if input == (Input::Inherited { rank }) {
            return io::stdin().as_fd().try_clone_to_owned().map(Some);
        }
        if input != (Input::Forwarded { rank }) {
            return Ok(None);
        }
        let (theirs, ours) = io::pipe()?;
        self.input = Some((poll::nonblocking(ours)?, Outbox::default()));
        Ok(Some(theirs.into()))
    }
}

fn app_of(apps: &[App], rank: u32) -> usize {
    apps.iter()
        .scan(0, |end, app| Some(std::mem::replace(end, *end + app.count)))
        .take_while(|&first| first <= rank)
        .count()
        - 1
}

impl<'a> Common<'a> {
    fn new(launch: &'a Launch, identity: Identity, local_count: usize) -> io::Result<Self> {
        let manifest = Manifest {
            identity,
            placement: launch.placement.clone(),
            universe_size: Some(launch.universe_size),
            survives_failures: launch.survives_failures,
            spawns_here: launch.spawns_here,
            parent_port: launch.parent_port.clone(),
            has_time_limit: launch.has_time_limit,
            is_held: launch.is_held,
        };
        let mut file = memory::create_file()?;
        file.write_all(&manifest.encode())?;
        let (manifest, segment) = (Heirloom::new(file)?, Heirloom::new(memory::create_file()?)?);
        Ok(Self { launch, local_count, manifest, segment, null: File::open("/dev/null")? })
    }

    /// Ours, PMI-1's, and those that wrapper scripts written for MPICH and Open MPI read.
    fn rank_variables(&self, invitation: &Invitation) -> io::Result<Vec<CString>> {
        let (size, local_count) = (self.launch.placement.size(), self.local_count as u32);
        let numbers = [
            ("PMI_FD", invitation.socket.fd as u32),
            ("PMI_RANK", invitation.rank),
            ("PMI_SIZE", size),
            ("MPI_LOCALRANKID", invitation.local_index),
            ("MPI_LOCALNRANKS", local_count),
            ("OMPI_COMM_WORLD_RANK", invitation.rank),
            ("OMPI_COMM_WORLD_SIZE", size),
            ("OMPI_COMM_WORLD_LOCAL_RANK", invitation.local_index),
            ("OMPI_COMM_WORLD_NODE_RANK", invitation.local_index),
            ("OMPI_COMM_WORLD_LOCAL_SIZE", local_count),
        ];
        let ours = format!("{LAUNCH_VARIABLE}={}", to_hex(&invitation.encode()));
        numbers.iter().map(|(name, number)| format!("{name}={number}")).chain([ours]).map(c_string).collect()
    }
}

pub fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

pub fn assignment(name: &OsStr, value: &OsStr) -> io::Result<CString> {
    Ok(CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())?)
}

impl Program {
    fn new(launch: &Launch, appnum: usize) -> Result<Self, Failure> {
        let (app, origin) = (&launch.apps[appnum], Path::new(&launch.origin));
        let directory = app.directory.as_ref().map_or(origin.to_owned(), |directory| origin.join(directory));
        if !directory.is_dir() {
            return Err(Failure::new(format!("the working directory {} does not exist", directory.display())));
        }
        let mut variables: BTreeMap<&OsStr, &OsStr> = BTreeMap::new();
        let is_outer =
            |name: &OsStr| OUTER_PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()));
        let withheld = launch.withheld.get(appnum).map_or(&[][..], Vec::as_slice);
        let common = launch.environment.iter().filter(|(name, _)| !withheld.contains(name));
        for (name, value) in common.chain(&app.environment).filter(|(name, _)| !is_outer(name)) {
            variables.insert(name, value);
        }
        let auditors = auditor::added_to(variables.get(OsStr::new("LD_AUDIT")).copied());
        variables.extend(auditors.as_deref().map(|list| (OsStr::new("LD_AUDIT"), list)));
        let valgrind = auditor::valgrind_options(variables.get(OsStr::new("VALGRIND_OPTS")).copied());
        variables.extend(auditors.is_some().then_some((OsStr::new("VALGRIND_OPTS"), valgrind.as_os_str())));
        variables.entry(auditor::OPEN_MPI_GUARD.0.as_ref()).or_insert(auditor::OPEN_MPI_GUARD.1.as_ref());
        if app.directory.is_some() {
            variables.insert(OsStr::new("PWD"), directory.as_os_str());
        }
        let search = app
            .path
            .as_deref()
            .into_iter()
            .chain([variables.get(OsStr::new("PATH")).copied().unwrap_or("/usr/bin:/bin".as_ref())]);
        Ok(Self {
            appnum,
            file: find_program(&app.program, search, &[&directory, origin])?,
            arguments: [&app.program].into_iter().chain(&app.arguments).map(c_string).collect::<io::Result<_>>()?,
            environment: variables.iter().map(|(name, value)| assignment(name, value)).collect::<io::Result<_>>()?,
            directory: c_string(&directory)?,
        })
    }

    /// Runs a script that lacks a `#!` line as a shell would. Returns false for a binary.
    fn hand_to_shell(&mut self) -> bool {
        let mut start = Vec::new();
        let read = File::open(OsStr::from_bytes(self.file.as_bytes()))
            .and_then(|file| file.take(4096).read_to_end(&mut start));
        let is_text = read.is_ok() && !start.contains(&0);
        if is_text {
            self.arguments[0] = std::mem::replace(&mut self.file, c"/bin/sh".into());
            self.arguments.insert(0, self.file.clone());
        }
        is_text
    }
}

/// A bare name is looked for in the lists of `search` and then, as both MPICH and Open MPI do, in the directories.
pub fn find_program<'a>(
    name: &OsStr, search: impl Iterator<Item = &'a OsStr>, directories: &[&Path],
) -> Result<CString, Failure> {
    let is_bare = !name.as_bytes().contains(&b'/');
    let listed = search.filter(|_| is_bare).flat_map(std::env::split_paths).map(|listed| directories[0].join(listed));
    let mut failure = Failure { status: status::NOT_FOUND, why: format!("cannot find the program {}", name.display()) };
    for file in listed
        .chain(directories.iter().map(PathBuf::from))
        .map(|directory| directory.join(name))
        .filter(|file| file.is_file())
    {
        let path = c_string(&file)?;
        if spawn::is_executable(&path) {
            return Ok(path);
        }
        failure = Failure { status: status::CANNOT_RUN, why: format!("{} is not executable", file.display()) };
    }
    Err(failure)
}
