//! Which host each rank of a new job runs on.

use super::Head;
use super::fleet::{HostId, THIS_HOST};
use crate::binding::Target;
use crate::hosts::rank_file::{Host, Place};
use crate::hosts::{self, Slots};
use crate::options::Numbering;
use crate::{limits, ranges};
use std::collections::{BTreeMap, BTreeSet};
use tutti::os::cpu::CpuSet;
use tutti::runtime::protocol::App;

type Result<T> = std::result::Result<T, String>;

pub fn total(slots: &[(HostId, u32)]) -> u32 {
    slots.iter().map(|(_, count)| count).sum()
}

/// The places of a job as they are chosen, which stops at the limits.
struct Places {
    hosts: Vec<HostId>,
    /// With the ranks that are running already.
    loads: BTreeMap<HostId, u32>,
}

/// Reorders the places of consecutive ranks. Hosts keep the order in which they first appear.
fn renumber(places: &mut [HostId], numbering: Numbering) {
    let mut seen = BTreeMap::new();
    let key = |(rank, &host): (usize, &HostId)| {
        let (first, count) = seen.entry(host).or_insert((rank, 0));
        *count += 1;
        (if numbering == Numbering::RoundRobin { *count } else { 0 }, *first, host)
    };
    let mut keys: Vec<_> = places.iter().enumerate().map(key).collect();
    keys.sort_unstable();
    places.iter_mut().zip(keys).for_each(|(place, (_, _, host))| *place = host);
}

impl Head {
    /// Also settles the launch's slots, and the counts that the command line leaves open.
    pub(super) fn place_first(&mut self, apps: &mut [App]) -> Result<Vec<HostId>> {
        let first_list = apps[0].hosts.as_deref().map(hosts::parse_list).transpose()?;
        let list = self.options.hosts.take().or(first_list);
        let names_hosts = list.is_some();
        self.slots = self.slots_of(&list.unwrap_or(vec![Slots::new("localhost", "1")?]))?;
        let places = match self.options.mapping.rank_file.take() {
            Some(file) => self.follow_rank_file(apps, file)?,
            None => self.deal(apps, names_hosts)?,
        };
        if let Some((&host, most)) = self.most_ranks.iter().find(|(host, most)| places.loads.get(host) > Some(most)) {
            let (name, load) = (self.fleet.name(host), places.loads[&host]);
            return Err(format!("host {name} would run {load} ranks, more than its max_slots of {most}"));
        }
        self.show_map(&places.hosts);
        Ok(places.hosts)
    }

    fn deal(&mut self, apps: &mut [App], names_hosts: bool) -> Result<Places> {
        let (mut places, is_alone) = (self.no_places(), apps.len() == 1);
        let round_robin = self.options.mapping.round_robin;
        let mut turns = hosts::deal(&self.slots_with_room(apps), round_robin);
        let mut capacities = BTreeMap::new();
        let mut allow = |slots: &[(HostId, u32)]| {
            let mut sums = BTreeMap::new();
            slots.iter().for_each(|&(host, count)| *sums.entry(host).or_insert(0) += count);
            sums.into_iter().for_each(|(host, sum)| {
                _ = capacities.entry(host).and_modify(|old| *old = sum.max(*old)).or_insert(sum)
            });
        };
        allow(&if names_hosts { self.slots.clone() } else { vec![(THIS_HOST, CpuSet::allowed().count() as u32)] });
        for app in apps {
            let own = self.own_slots(app)?;
            own.iter().for_each(|own| allow(own));
            if app.count == 0 {
                app.count = own.as_deref().or(is_alone.then_some(&self.slots)).map_or(1, total);
            }
            // A program with hosts of its own uses up turns of the common ones too.
            let (mut own_turns, first) = (own.map(|own| hosts::deal(&own, round_robin)), places.hosts.len());
            for common in turns.by_ref().take(app.count as usize) {
                self.add(&mut places, own_turns.as_mut().and_then(Iterator::next).unwrap_or(common))?;
            }
            self.options.mapping.numbering.into_iter().for_each(|how| renumber(&mut places.hosts[first..], how));
        }
        match places.loads.iter().find(|(host, load)| capacities.get(host) < Some(load)) {
            Some((&host, load)) if self.options.mapping.keeps_to_slots => Err(format!(
                "host {} has too few slots for {load} ranks, and may not be oversubscribed",
                self.fleet.name(host)
            )),
            _ => Ok(places),
        }
    }

    /// Ranks with several cores each move on when a host's cores are taken, if the hosts then hold them all.
    fn slots_with_room(&self, apps: &[App]) -> Vec<(HostId, u32)> {
        let mapping = &self.options.mapping;
        let room = mapping.room_per_host.filter(|&room| room > 0 && mapping.ranks_per_host.is_none());
        let fewer =
            room.map(|room| self.slots.iter().map(|&(host, count)| (host, count.min(room))).collect::<Vec<_>>());
        let ranks: u64 = apps.iter().map(|app| u64::from(app.count)).sum();
        fewer.filter(|slots| (1..=total(slots).into()).contains(&ranks)).unwrap_or_else(|| self.slots.clone())
    }

    fn follow_rank_file(&mut self, apps: &mut [App], file: Vec<Place>) -> Result<Places> {
        let unsaid = if apps.len() == 1 { file.len() as u32 } else { 1 };
        apps.iter_mut().filter(|app| app.count == 0).for_each(|app| app.count = unsaid);
        let ranks: usize = apps.iter().map(|app| app.count as usize).sum();
        if ranks > file.len() {
            return Err(format!("the rank file has no place for rank {}", file.len()));
        }
        let (mut places, mut pins, listed) = (self.no_places(), BTreeMap::<_, Vec<_>>::new(), self.hosts_in_order());
        for Place { host, pin } in file.into_iter().take(ranks) {
            let host = match host {
                Host::Named(name) => self.fleet.host(&name),
                Host::Nth(n) => {
                    *listed.get(n).ok_or_else(|| format!("the rank file names +n{n}, but the job has no such host"))?
                }
            };
            if host == THIS_HOST && self.options.mapping.avoids_this_host {
                return Err("the rank file names this host, where ranks may not run".to_owned());
            }
            self.add(&mut places, host)?;
            pins.entry(host).or_default().push(pin);
        }
        if self.options.binding.target != Target::Nothing {
            self.targets = pins.into_iter().map(|(host, pins)| (host, Target::Listed { pins })).collect();
        }
        Ok(places)
    }

    pub(super) fn hosts_in_order(&self) -> Vec<HostId> {
        let mut seen = BTreeSet::new();
        self.slots.iter().map(|&(host, _)| host).filter(|&host| seen.insert(host)).collect()
    }

    fn show_map(&mut self, places: &[HostId]) {
        for &(host, count) in self.slots.iter().filter(|_| self.options.mapping.shows_hosts) {
            let plural = if count == 1 { "" } else { "s" };
            self.console.say(&format!("mpiexec: host {} has {count} slot{plural}", self.fleet.name(host)));
        }
        let mut ranks = BTreeMap::<_, Vec<u32>>::new();
        for (rank, &host) in (0..).zip(places).filter(|_| self.options.mapping.shows_map) {
            ranks.entry(host).or_default().push(rank);
        }
        for (host, ranks) in ranks {
            self.console.say(&format!("mpiexec: host {} runs {}", self.fleet.name(host), ranges::show_ranks(&ranks)));
        }
    }

    /// Each rank goes to the host that is least full, unless its app names hosts.
    pub(super) fn place_spawned(&mut self, apps: &[App]) -> Result<Vec<HostId>> {
        if !self.verdict.is_open() {
            return Err("the job is ending".to_owned());
        }
        let mut slots = BTreeMap::<HostId, u64>::new();
        for &(host, count) in self.slots.iter().filter(|(host, _)| !self.fleet.is_gone(*host)) {
            *slots.entry(host).or_default() += u64::from(count);
        }
        let mut places = self.no_places();
        for app in apps {
            let mut own_turns = self.own_slots(app)?.map(|own| hosts::deal(&own, self.options.mapping.round_robin));
            for _ in 0..app.count {
                let load = |host| u64::from(places.loads.get(host).copied().unwrap_or(0));
                let least_full = || slots.iter().min_by(|(a, m), (b, n)| (load(a) * *n).cmp(&(load(b) * *m)));
                let host = own_turns.as_mut().and_then(Iterator::next).or_else(|| least_full().map(|(&host, _)| host));
                self.add(&mut places, host.unwrap_or(THIS_HOST))?;
            }
        }
        if places.hosts.is_empty() { Err("a job needs a process".to_owned()) } else { Ok(places.hosts) }
    }

    fn no_places(&self) -> Places {
        let mut loads = BTreeMap::new();
        self.roster.running().for_each(|(_, member)| *loads.entry(member.host).or_default() += 1);
        Places { hosts: Vec::new(), loads }
    }

    fn add(&self, places: &mut Places, host: HostId) -> Result<()> {
        let load = places.loads.entry(host).or_default();
        if *load == limits::RANKS_PER_HOST {
            return Err(format!("host {} would run more than the limit of {load} ranks", self.fleet.name(host)));
        }
        if places.hosts.len() == limits::RANKS as usize {
            return Err(format!("the job has more than the limit of {} ranks", limits::RANKS));
        }
        *load += 1;
        places.hosts.push(host);
        Ok(())
    }

    fn slots_of(&mut self, list: &[Slots]) -> Result<Vec<(HostId, u32)>> {
        let (each, mut seen, mut slots) = (self.options.mapping.ranks_per_host, BTreeSet::new(), Vec::new());
        let mut most_ranks = BTreeMap::new();
        let names = hosts::addresses::names(list, self.fleet.name(THIS_HOST));
        for entry in list {
            let host = self.fleet.host(names.get(entry.host.as_str()).unwrap_or(&entry.host));
            self.targets.extend(entry.pins.clone().map(|pins| (host, Target::Listed { pins })));
            entry.most.into_iter().for_each(|most| {
                _ = most_ranks.entry(host).and_modify(|sum| *sum = most.saturating_add(*sum)).or_insert(most)
            });
            let is_avoided = host == THIS_HOST && self.options.mapping.avoids_this_host;
            if !is_avoided && (each.is_none() || seen.insert(host)) {
                let count = if self.options.mapping.is_sequential { entry.entries } else { entry.count };
                slots.push((host, each.unwrap_or(count)));
            }
        }
        self.most_ranks.append(&mut most_ranks);
        if slots.is_empty() {
            return Err("ranks may not run on this host, and there is no other".to_owned());
        }
        hosts::require_few_slots(slots.iter().map(|&(_, count)| u64::from(count)).sum())?;
        // This host need not be among them.
        if self.fleet.size() > limits::HOSTS + 1 {
            return Err(format!("the launch names more than the limit of {} hosts", limits::HOSTS));
        }
        Ok(slots)
    }

    fn own_slots(&mut self, app: &App) -> Result<Option<Vec<(HostId, u32)>>> {
        app.hosts.as_deref().map(|text| self.slots_of(&hosts::parse_list(text)?)).transpose()
    }
}
