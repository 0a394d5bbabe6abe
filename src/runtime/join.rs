//! Finds out who started this process, and joins the job.

use super::launcher::{Exchange, Launcher, Singleton};
use super::protocol::{Descriptor, Identity, Invitation, Manifest, Request};
use super::settings::{self, LAUNCH_VARIABLE};
use super::wire::{Wire, from_hex};
use super::{Board, Job, Phase, Placement, pmi};
use crate::error::{Error, Result};
use crate::os::memory::{self, Ticket};
use crate::os::{cpu, descriptors, handover, process, sockets};
use crate::{bail, error};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::time::Duration;

pub fn join() -> Result<Job> {
    descriptors::above_standard(find_job)
}

fn find_job() -> Result<Job> {
    let warnings = settings::validate()?;
    let (exchange, rank, size) = match read_invitation()? {
        Some(invitation) => match connect_to_agent(&invitation).map_err(cannot_join)? {
            Some(socket) => return join_own(&invitation, socket),
            None => singleton(),
        },
        None => other_launcher()?,
    };
    if rank == 0 {
        warnings.iter().for_each(|line| super::job::complain(line));
    }
    join_other(exchange, rank, size)
}

fn number(variable: &str) -> Option<u32> {
    std::env::var(variable).ok()?.parse().ok()
}

/// None also if the invitation was meant for another launcher, which `mpiexec` started and which started us.
fn read_invitation() -> Result<Option<Invitation>> {
    let Ok(text) = std::env::var(LAUNCH_VARIABLE) else { return Ok(None) };
    let Some(invitation) = from_hex(&text).and_then(|bytes| Invitation::decode(&bytes)) else {
        bail!(Other, "{LAUNCH_VARIABLE} is not from an mpiexec of this library's version");
    };
    let is_for_us =
        number("PMI_FD").is_none_or(|fd| fd as i32 == invitation.socket.fd) && number("PMIX_RANK").is_none();
    Ok(is_for_us.then_some(invitation))
}

fn join_own(invitation: &Invitation, socket: UnixStream) -> Result<Job> {
    let inherit = |file: Descriptor| {
        process::inherit(file.fd, Some(file.inode)).or_else(|_| file.reopen(invitation.agent_pid)).map_err(cannot_join)
    };
    let manifest = read_manifest(&inherit(invitation.manifest)?).map_err(cannot_join)?;
    let client = pmi::Client::new(socket, invitation.rank);
    super::crash::report_to(client.socket(), manifest.has_time_limit);
    process::allow_reads_by(invitation.agent_pid);
    let (segment, appnum) = (inherit(invitation.segment)?, Some(invitation.appnum));
    let job = Job::new(Launcher::Own(client), manifest, invitation.rank, appnum, segment)?;
    if parent_id() != invitation.agent_pid {
        hold_lifeline(invitation.lifeline);
        job.tell_mpiexec(&Request::Wrapped { pid: std::process::id(), pid_namespace: process::pid_namespace() });
    }
    if let (true, Launcher::Own(client)) = (job.manifest.is_held, &job.launcher) {
        client.ask(&Request::Hold)?;
    }
    Ok(job)
}

/// A wrapper may have moved this process out of the group that dies with the agent.
fn hold_lifeline(Descriptor { fd, inode }: Descriptor) {
    let Ok(shared) = process::inherit(fd, Some(inode)) else { return };
    // Opened anew, because a description has one owner.
    if let Ok(own) = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(format!("/proc/self/fd/{fd}")) {
        crate::os::spawn::kill_on_hangup(own.as_fd(), std::process::id() as i32);
        std::mem::forget(own);
    }
    std::mem::forget(shared);
}

fn read_manifest(file: &File) -> io::Result<Manifest> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Manifest::decode(&bytes).ok_or_else(|| io::Error::other("mpiexec and this library are of different versions"))
}

/// None for a program that a rank has started: it inherits the rank's environment, but is a singleton.
fn connect_to_agent(invitation: &Invitation) -> io::Result<Option<UnixStream>> {
    if let Ok(socket) = process::inherit(invitation.socket.fd, Some(invitation.socket.inode)) {
        return Ok(Some(OwnedFd::from(socket).into()));
    }
    let explain =
        |cause| io::Error::other(format!("the descriptors from mpiexec were closed, and it is out of reach: {cause}"));
    let seat = invitation.local_index as usize;
    let segment = invitation.segment.reopen(invitation.agent_pid).map_err(explain)?;
    if Board::map(&segment, seat + 1)?.phase(seat) != Phase::Started {
        return Ok(None);
    }
    // The seat is still empty, so a wrapper has closed the descriptors, as Python's subprocess does.
    let mut socket =
        UnixStream::connect_addr(&invitation.manifest.back_door(invitation.agent_pid)?).map_err(explain)?;
    if !sockets::is_own_user(&socket) {
        return Err(explain(io::ErrorKind::PermissionDenied.into()));
    }
    socket.write_all(&invitation.rank.to_le_bytes()).map(|()| Some(socket))
}

fn singleton() -> (Box<dyn Exchange>, u32, u32) {
    (Box::<Singleton>::default(), 0, 1)
}

pub(super) fn cannot_join(cause: io::Error) -> Error {
    error!(Other, "cannot join the job: {cause}")
}

fn other_launcher() -> Result<(Box<dyn Exchange>, u32, u32)> {
    if let (Some(fd), Some(rank), Some(size)) = (number("PMI_FD"), number("PMI_RANK"), number("PMI_SIZE")) {
        crate::ensure!(rank < size, Other, "PMI_RANK={rank} is not below PMI_SIZE={size}");
        let socket = process::inherit(fd as i32, None)
            .map_err(|cause| error!(Other, "PMI_FD={fd} is not a connection to the launcher: {cause}"))?;
        return Ok((Box::new(pmi::Client::new(OwnedFd::from(socket).into(), rank)), rank, size));
    }
    if number("PMIX_RANK").is_some() {
        let (client, size) = super::pmix::connect()?;
        let rank = client.rank();
        return Ok((Box::new(client), rank, size));
    }
    refuse_unknown_launcher()?;
    Ok(singleton())
}

/// Fails if the environment shows that this process is one of several.
fn refuse_unknown_launcher() -> Result<()> {
    const SIZES: [&str; 6] = [
        "SLURM_STEP_NUM_TASKS",
        "PMI_SIZE",
        "OMPI_COMM_WORLD_SIZE",
        "MV2_COMM_WORLD_SIZE",
        "FLUX_JOB_SIZE",
        "JSM_NAMESPACE_SIZE",
    ];
    const SIGNS: [&str; 4] = ["PMI_PORT", "PMI_FD", "PALS_RANKID", "ALPS_APP_PE"];
    let several = SIZES.into_iter().find(|name| number(name).is_some_and(|size| size > 1));
    let Some(name) = several.or_else(|| SIGNS.into_iter().find(|name| std::env::var_os(name).is_some())) else {
        return Ok(());
    };
    bail!(
        Other,
        "this process was started by a launcher ({name}={}) that offers neither PMI-1 on PMI_FD nor PMIx; use Tutti's \
         mpiexec, srun --mpi=pmi2 or srun --mpi=pmix",
        std::env::var(name).unwrap_or_default()
    )
}

/// Rank 0 chooses the job's identity, and the first rank of each host creates its segment.
fn join_other(exchange: Box<dyn Exchange>, rank: u32, size: u32) -> Result<Job> {
    let placement = match exchange.placement(size)? {
        Some(placement) => placement,
        None => gather_placement(exchange.as_ref(), size)?,
    };
    let neighbours = placement.neighbours_of(rank);
    if rank == 0 {
        exchange.put("identity", &Identity::random().map_err(cannot_join)?.encode())?;
    }
    let created = (rank == neighbours[0]).then(memory::create_file).transpose().map_err(cannot_join)?;
    if let Some(file) = &created {
        // Sized here, since two ranks that each grew it could cut off each other's growth.
        Board::map(file, neighbours.len()).map_err(cannot_join)?;
        let [place, inode] = Ticket::of(file).map_err(cannot_join)?.to_words();
        exchange.put("segment", &(place, inode).encode())?;
    }
    exchange.fence()?;
    let segment = match created {
        Some(file) => file,
        None => Ticket::from_words(fetch::<(u64, u64)>(exchange.as_ref(), neighbours[0], "segment")?.into())
            .open()
            .map_err(|cause| error!(Other, "cannot open the shared memory of rank {}: {cause}", neighbours[0]))?,
    };
    let manifest = Manifest {
        identity: fetch(exchange.as_ref(), 0, "identity")?,
        placement,
        universe_size: exchange.universe_size()?,
        survives_failures: false,
        spawns_here: true,
        parent_port: None,
        has_time_limit: false,
        is_held: false,
    };
    if size > 1 {
        process::allow_reads_by(parent_id());
    }
    let appnum = exchange.appnum()?.map(|number| number as i32);
    let job = Job::new(Launcher::Other(exchange), manifest, rank, appnum, segment)?;
    if rank == neighbours[0] && !cpu::quota_allows(neighbours.len()) {
        job.board().set_host_crowded(true);
    }
    // The creator hands the segment to those who cannot open it themselves.
    while rank == neighbours[0] && !job.board().have_all_joined() {
        handover::serve();
        std::thread::sleep(Duration::from_micros(100));
    }
    job.fence()?;
    Ok(job)
}

fn gather_placement(exchange: &dyn Exchange, size: u32) -> Result<Placement> {
    exchange.put("host", &super::job::host_identity().encode())?;
    exchange.fence()?;
    Ok(Placement::new((0..size).map(|rank| fetch::<u128>(exchange, rank, "host")).collect::<Result<Vec<_>>>()?))
}

fn fetch<T: Wire>(exchange: &dyn Exchange, rank: u32, key: &str) -> Result<T> {
    let value = exchange.get(rank, key)?.and_then(|bytes| T::decode(&bytes));
    value.ok_or_else(|| error!(Other, "rank {rank} has not published its {key}; does it run on another MPI library?"))
}
