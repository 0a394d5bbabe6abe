//! Places jobs on hosts and starts them: the command line's, and those that ranks spawn.

use super::Head;
use super::fleet::{HostId, THIS_HOST};
use super::input::Feed;
use super::roster::{Job, Origin};
use super::store::Store;
use crate::Failure;
use crate::binding::{Binding, Target};
use crate::hosts::{self, Slots};
use crate::messages::{Input, Launch, Order};
use crate::options::OnDeath;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::IsTerminal;
use tutti::os::cpu::CpuSet;
use tutti::runtime::protocol::{App, Identity, Reply};
use tutti::runtime::{Placement, ProcessId};

/// A job before it is placed.
struct Request {
    apps: Vec<App>,
    origin: OsString,
    parent: Option<(ProcessId, Vec<u8>)>,
}

impl Head {
    pub(super) fn start_first_job(&mut self) -> Result<(), Failure> {
        let mut apps = std::mem::take(&mut self.options.apps);
        let first_list = apps[0].hosts.as_deref().map(hosts::parse_list).transpose().map_err(Failure::usage)?;
        let list = match self.options.hosts.take().or(first_list) {
            Some(list) => Some(list),
            None => hosts::slurm_allocation().map_err(Failure::new)?,
        };
        let this_host = || vec![Slots { host: "localhost".to_owned(), count: 1 }];
        self.slots = self.slots_of(list.unwrap_or_else(this_host))?;
        let (mut places, is_alone) = (Vec::new(), apps.len() == 1);
        for app in &mut apps {
            let own = self.own_slots(app)?;
            let (slots, taken) = own.as_ref().map_or((&self.slots, places.len()), |own| (own, 0));
            if app.count == 0 {
                app.count = if is_alone || own.is_some() { slots.len() as u32 } else { 1 };
            }
            places.extend(slots.iter().cycle().skip(taken).take(app.count as usize));
        }
        if let Some(rank) = self.options.input_rank.filter(|&rank| rank as usize >= places.len()) {
            return Err(Failure::usage(format!("--stdin {rank}: the job has only {} ranks", places.len())));
        }
        let origin =
            std::env::current_dir().map_err(|cause| Failure::new(format!("the working directory is gone: {cause}")))?;
        self.start(Request { apps, origin: origin.into(), parent: None }, &places);
        Ok(())
    }

    /// The host of every slot, in the order in which ranks take them.
    fn slots_of(&mut self, mut list: Vec<Slots>) -> Result<Vec<HostId>, Failure> {
        if let Some(count) = self.options.ranks_per_host {
            let mut seen = std::collections::BTreeSet::new();
            list.retain(|slots| seen.insert(slots.host.clone()));
            list.iter_mut().for_each(|slots| slots.count = count);
        }
        if list.iter().map(|slots| u64::from(slots.count)).sum::<u64>() > hosts::MOST.into() {
            return Err(Failure::usage(format!("the hosts have more than {} slots", hosts::MOST)));
        }
        let ids: BTreeMap<&str, HostId> =
            list.iter().map(|slots| (slots.host.as_str(), self.fleet.host(&slots.host))).collect();
        Ok(hosts::dealing_order(&list, self.options.round_robin).into_iter().map(|name| ids[name]).collect())
    }

    fn own_slots(&mut self, app: &App) -> Result<Option<Vec<HostId>>, Failure> {
        app.hosts.as_deref().map(|text| self.slots_of(hosts::parse_list(text).map_err(Failure::usage)?)).transpose()
    }

    pub(super) fn spawn(&mut self, parent: ProcessId, apps: Vec<App>, origin: OsString, parent_port: Vec<u8>) {
        match self.place_spawned(&apps) {
            Ok(places) => self.start(Request { apps, origin, parent: Some((parent, parent_port)) }, &places),
            Err(Failure { why, .. }) => self.reply(parent, &Reply::Refused { why }),
        }
    }

    /// Each rank goes to the host that is least full, unless its app names hosts.
    fn place_spawned(&mut self, apps: &[App]) -> Result<Vec<HostId>, Failure> {
        let total: u64 = apps.iter().map(|app| u64::from(app.count)).sum();
        if !(1..=hosts::MOST.into()).contains(&total) || !self.verdict.is_open() {
            return Err(Failure::new(format!("cannot start {total} processes")));
        }
        let mut loads: BTreeMap<HostId, (u64, u64)> = BTreeMap::new();
        self.slots
            .iter()
            .filter(|&&host| !self.fleet.is_gone(host))
            .for_each(|&host| loads.entry(host).or_default().1 += 1);
        for (_, member) in self.roster.running() {
            loads.entry(member.host).and_modify(|(ranks, _)| *ranks += 1);
        }
        let mut least_full = || {
            let least = loads.iter_mut().min_by(|(_, a), (_, b)| (a.0 * b.1).cmp(&(b.0 * a.1)));
            least.map_or(THIS_HOST, |(&host, (ranks, _))| {
                *ranks += 1;
                host
            })
        };
        let mut places = Vec::new();
        for app in apps {
            match self.own_slots(app)? {
                Some(slots) => places.extend(slots.iter().cycle().take(app.count as usize)),
                None => places.extend((0..app.count).map(|_| least_full())),
            }
        }
        Ok(places)
    }

    fn start(&mut self, request: Request, places: &[HostId]) {
        let number = self.roster.jobs.len() as u32;
        let job = Identity::derive(&self.key, number).job;
        let (parent, parent_port) = request.parent.unzip();
        let cpus = || if self.slots == [THIS_HOST] { CpuSet::allowed().count() } else { self.slots.len() };
        // A spawned job's universe also holds those that are running already.
        let wanted = self.options.universe_size.unwrap_or_else(|| cpus() as u32);
        let universe_size = wanted.max((self.roster.running_count() + places.len()) as u32);
        let launch = Launch {
            number,
            placement: Placement::new(places),
            first_rank: 0,
            apps: request.apps,
            environment: self.options.environment.clone(),
            origin: request.origin,
            // The first job has the cores already.
            binding: parent
                .map_or(self.options.binding, |_| Binding { target: Target::Nothing, ..self.options.binding }),
            universe_size,
            survives_failures: self.options.on_death != OnDeath::EndJob,
            spawns_here: self.slots.iter().chain(places).all(|&host| host == THIS_HOST),
            parent_port,
            input: if parent.is_none() { self.route_input(places) } else { Input::Nobody },
        };
        let origin = parent.map_or(Origin::CommandLine, Origin::SpawnedBy);
        let mut first_ranks = BTreeMap::new();
        for (rank, &host) in (0..).zip(places) {
            first_ranks.entry(host).or_insert(rank);
        }
        let entry = Job::new(number, origin, Store::new(job, launch.placement.clone(), universe_size));
        self.roster.jobs.insert(job, Job { starting: first_ranks.keys().copied().collect(), ..entry });
        for (rank, &host) in (0..).zip(places) {
            self.roster.enrol(ProcessId { job, rank }, host, crate::agent::app_of(&launch.apps, rank));
        }
        // This host last, since the others take longer.
        first_ranks.iter().skip_while(|(host, _)| **host == THIS_HOST).for_each(|(&host, &first_rank)| {
            self.fleet.send(host, Order::Start { launch: Launch { first_rank, ..launch.clone() } });
        });
        if let Some(&first_rank) = first_ranks.get(&THIS_HOST) {
            self.fleet.send(THIS_HOST, Order::Start { launch: Launch { first_rank, ..launch } });
        }
    }

    /// Ranks are outside the terminal's process group, and may not read it themselves.
    fn route_input(&mut self, places: &[HostId]) -> Input {
        let Some(rank) = self.options.input_rank else { return Input::Nobody };
        if places[rank as usize] == THIS_HOST && !std::io::stdin().is_terminal() {
            return Input::Inherited { rank };
        }
        self.feed = Feed::to(places[rank as usize]);
        Input::Forwarded { rank }
    }

    /// A host has started its ranks of a job, or cannot.
    pub(super) fn started(&mut self, id: u32, host: HostId, failure: Option<Failure>) {
        let Some(job) = self.roster.jobs.get_mut(&id).filter(|job| !job.is_cancelled) else { return };
        if !job.starting.remove(&host) {
            return;
        }
        job.is_cancelled = failure.is_some();
        match (job.origin, failure) {
            (Origin::SpawnedBy(parent), None) if job.starting.is_empty() => {
                self.reply(parent, &Reply::Spawned { job: id })
            }
            (Origin::SpawnedBy(parent), Some(Failure { why, .. })) => {
                self.fleet.broadcast(&Order::Kill { job: id });
                self.reply(parent, &Reply::Refused { why });
            }
            (_, Some(Failure { status, why })) => self.fail(status, Some(format!("mpiexec: {why}"))),
            _ => {}
        }
    }
}
