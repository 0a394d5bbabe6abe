//! Starts jobs: the command line's, and those that ranks spawn.

use super::Head;
use super::debuggers::Debuggers;
use super::fleet::{HostId, THIS_HOST};
use super::input::Feed;
use super::placing::total;
use super::roster::{Job, Meeting, Origin};
use super::store::Store;
use crate::binding::Target;
use crate::messages::{Environment, Exit, Input, Launch, Order};
use crate::options::OnDeath;
use crate::{Failure, mpir, status};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::IsTerminal;
use tutti::os::cpu::CpuSet;
use tutti::runtime::protocol::{App, Identity, Reply};
use tutti::runtime::{Phase, Placement, ProcessId};

/// A job before it is placed.
struct Request {
    apps: Vec<App>,
    origin: OsString,
    parent: Option<(ProcessId, Vec<u8>)>,
}

/// The starts of the names of those variables that Slurm sets for each node.
const OF_A_NODE: [&str; 19] = [
    "SLURMD_",
    "SLURM_NODEID",
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_GTIDS",
    "SLURM_TASK_PID",
    "SLURM_TOPOLOGY_",
    "SLURM_CPUS_ON_NODE",
    "SLURM_GPUS_ON_NODE",
    "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",
    "SLURM_MEM_PER_NODE",
    "SLINGSHOT_",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    "TMPDIR",
    "HOSTNAME",
];

/// Takes out what we have inherited of those, so that a rank gets its agent's. A flag's value comes later, and stays.
fn leave_to_slurm(environment: &mut Environment) {
    let mut seen = BTreeSet::new();
    environment.retain(|(name, value)| {
        let is_of_node = OF_A_NODE.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()));
        !(is_of_node && seen.insert(name.clone()) && std::env::var_os(name).as_ref() == Some(value))
    });
}

impl Head {
    pub(super) fn start_first_job(&mut self) -> Result<(), Failure> {
        let mut apps = std::mem::take(&mut self.options.apps);
        let places = self.place_first(&mut apps).map_err(Failure::usage)?;
        if let Some(rank) = self.options.input_rank.filter(|&rank| rank as usize >= places.len()) {
            return Err(Failure::usage(format!("--stdin {rank}: the job has only {} ranks", places.len())));
        }
        let origin =
            std::env::current_dir().map_err(|cause| Failure::new(format!("the working directory is gone: {cause}")))?;
        self.start(Request { apps, origin: origin.into(), parent: None }, &places);
        Ok(())
    }

    pub(super) fn spawn(&mut self, parent: ProcessId, apps: Vec<App>, origin: OsString, parent_port: Vec<u8>) {
        match self.place_spawned(&apps) {
            Ok(places) => self.start(Request { apps, origin, parent: Some((parent, parent_port)) }, &places),
            Err(why) => self.reply(parent, &Reply::Refused { why }),
        }
    }

    fn start(&mut self, request: Request, places: &[HostId]) {
        let number = self.roster.jobs.len() as u32;
        let job = Identity::derive(&self.key, number).job;
        let (parent, parent_port) = request.parent.unzip();
        if parent.is_none() {
            self.debuggers = Debuggers::new(job, places.len());
        }
        let cpus =
            || if self.slots == [(THIS_HOST, 1)] { CpuSet::allowed().count() as u32 } else { total(&self.slots) };
        // A spawned job's universe also holds those that are running already.
        let wanted = self.options.universe_size.unwrap_or_else(cpus);
        let universe_size = wanted.max((self.roster.running_count() + places.len()) as u32);
        let hosts = Vec::from_iter(BTreeSet::from_iter(places.iter().copied()));
        let spare: Vec<_> = self.slots.iter().map(|&(host, _)| host).collect();
        self.fleet.summon(&hosts, &spare, parent.is_none());
        let launch = Launch {
            number,
            placement: Placement::new(places),
            first_rank: 0,
            apps: request.apps,
            environment: self.options.environment.clone(),
            withheld: std::mem::take(&mut self.options.withheld),
            origin: request.origin,
            binding: self.options.binding.clone(),
            universe_size,
            survives_failures: self.options.on_death != OnDeath::EndJob,
            spawns_here: self.slots.iter().map(|(host, _)| host).chain(places).all(|&host| host == THIS_HOST),
            parent_port,
            input: if parent.is_none() { self.route_input(places) } else { Input::Nobody },
            merges_streams: self.options.output.merges_streams,
            has_time_limit: self.options.timeout.is_some(),
            is_held: parent.is_none() && mpir::is_being_debugged(),
        };
        let origin = parent.map_or(Origin::CommandLine, Origin::SpawnedBy);
        let mut first_ranks = BTreeMap::new();
        for (rank, &host) in (0..).zip(places) {
            first_ranks.entry(host).or_insert(rank);
        }
        let entry = Job::new(number, origin, Store::new(job, launch.placement.clone(), universe_size));
        let meeting = parent.map(|_| Meeting { awaited: (0..places.len() as u32).collect(), parents: Vec::new() });
        self.roster.jobs.insert(job, Job { starting: first_ranks.keys().copied().collect(), meeting, ..entry });
        let appnums = launch.apps.iter().enumerate().flat_map(|(n, app)| std::iter::repeat_n(n, app.count as usize));
        for ((rank, &host), appnum) in (0..).zip(places).zip(appnums) {
            self.roster.enrol(ProcessId { job, rank }, host, appnum);
        }
        if let Err(why) = (0..places.len() as u32).try_for_each(|rank| self.create_files(ProcessId { job, rank })) {
            self.fail(status::FAILURE, Some(format!("mpiexec: {why}")));
            return (0..places.len() as u32)
                .for_each(|rank| self.ended(ProcessId { job, rank }, Exit::Unknown, Phase::Started));
        }
        // This host last, since the others take longer.
        let here = first_ranks.remove_entry(&THIS_HOST);
        for (host, first_rank) in first_ranks.into_iter().chain(here) {
            let mut launch = Launch { first_rank, ..launch.clone() };
            // The first job has the cores already.
            if let Some(target) = parent.map(|_| Target::Nothing).or_else(|| self.targets.remove(&host)) {
                launch.binding.target = target;
            }
            if self.fleet.is_in_job_step(host) {
                leave_to_slurm(&mut launch.environment);
            }
            self.fleet.send(host, Order::Start { launch });
        }
    }

    /// Ranks are outside the terminal's process group, and may not read it themselves.
    fn route_input(&mut self, places: &[HostId]) -> Input {
        let Some(rank) = self.options.input_rank else { return Input::Nobody };
        if self.fleet.is_local(places[rank as usize]) && !std::io::stdin().is_terminal() {
            return Input::Inherited { rank };
        }
        self.feed = Feed::to(places[rank as usize]);
        Input::Forwarded { rank }
    }

    /// A host has started its ranks of a job, or cannot.
    pub(super) fn started(&mut self, id: u32, host: HostId, failure: Option<Failure>) {
        let is_awaited = |job: &&mut Job| !job.is_cancelled && job.starting.contains(&host);
        let Some(job) = self.roster.jobs.get_mut(&id).filter(is_awaited) else { return };
        match (job.origin, failure) {
            (Origin::SpawnedBy(_), Some(Failure { why, .. })) => self.cancel(id, why),
            (_, Some(Failure { status, why })) => self.fail(status, Some(format!("mpiexec: {why}"))),
            (origin, None) => {
                job.starting.remove(&host);
                if let (Origin::SpawnedBy(root), true) = (origin, job.starting.is_empty()) {
                    self.reply(root, &Reply::Spawned { job: id });
                }
            }
        }
    }
}
