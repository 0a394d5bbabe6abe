//! Which host each rank of a new job runs on.

use super::Head;
use super::fleet::{HostId, THIS_HOST};
use crate::hosts::{self, Slots};
use crate::limits;
use std::collections::{BTreeMap, BTreeSet};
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

impl Head {
    /// Also settles the launch's slots, and the counts that the command line leaves open.
    pub(super) fn place_first(&mut self, apps: &mut [App]) -> Result<Vec<HostId>> {
        let first_list = apps[0].hosts.as_deref().map(hosts::parse_list).transpose()?;
        let this_host = || vec![Slots { host: "localhost".to_owned(), count: 1 }];
        let list = self.options.hosts.take().or(first_list).unwrap_or_else(this_host);
        self.slots = self.slots_of(&list)?;
        let (mut places, is_alone) = (self.no_places(), apps.len() == 1);
        let mut turns = hosts::deal(&self.slots, self.options.round_robin);
        for app in apps {
            let own = self.own_slots(app)?;
            if app.count == 0 {
                app.count = own.as_deref().or(is_alone.then_some(&self.slots)).map_or(1, total);
            }
            // A program with hosts of its own uses up turns of the common ones too.
            let mut own_turns = own.map(|own| hosts::deal(&own, self.options.round_robin));
            for common in turns.by_ref().take(app.count as usize) {
                self.add(&mut places, own_turns.as_mut().and_then(Iterator::next).unwrap_or(common))?;
            }
        }
        Ok(places.hosts)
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
            let mut own_turns = self.own_slots(app)?.map(|own| hosts::deal(&own, self.options.round_robin));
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
        let (each, mut seen) = (self.options.ranks_per_host, BTreeSet::new());
        let entries = list.iter().filter(|slots| each.is_none() || seen.insert(&slots.host));
        let slots: Vec<_> = entries.map(|slots| (self.fleet.host(&slots.host), each.unwrap_or(slots.count))).collect();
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
