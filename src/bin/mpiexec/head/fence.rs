//! A fence among the hosts of a job. Each brings its ranks' values in one message, and all get the whole.
//!
//! The head sends that to a few hosts, whose agents pass it on in a tree. The head serves whoever is left out.

use super::fleet::{Fleet, HostId};
use crate::messages::{Order, Share};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Fence {
    /// How many ranks run on each host that has any.
    running: BTreeMap<HostId, u32>,
    arrived: BTreeSet<HostId>,
    shares: Vec<Share>,
    /// The last fence's release, and the hosts that wait to hear where each relaying host has it.
    release: Option<Order>,
    children: BTreeMap<HostId, Vec<HostId>>,
    /// Agents have failed to reach each other.
    is_flat: bool,
}

impl Fence {
    pub fn enrol(&mut self, host: HostId) {
        *self.running.entry(host).or_default() += 1;
    }

    pub fn rank_has_ended(&mut self, job: u32, host: HostId, fleet: &mut Fleet) {
        let Some(left) = self.running.get_mut(&host) else { return };
        *left -= 1;
        if *left == 0 {
            self.running.remove(&host);
            self.arrived.remove(&host);
            self.pass_on(job, host, Vec::new(), fleet);
            self.release_if_complete(job, fleet);
        }
    }

    pub fn arrive(&mut self, job: u32, host: HostId, share: Share, fleet: &mut Fleet) {
        self.shares.push(share);
        self.arrived.extend(self.running.contains_key(&host).then_some(host));
        self.release_if_complete(job, fleet);
    }

    fn release_if_complete(&mut self, job: u32, fleet: &mut Fleet) {
        if self.arrived.is_empty() || self.arrived.len() < self.running.len() {
            return;
        }
        let hosts = Vec::from_iter(std::mem::take(&mut self.arrived));
        let (direct, tree) = fleet.tree(&hosts, self.is_flat);
        for (&parent, children) in &tree {
            fleet.send(parent, Order::Relay { job, agents: children.len() as u32 });
        }
        let release = Order::Release { job, shares: std::mem::take(&mut self.shares) };
        fleet.multicast(direct, &release);
        (self.release, self.children) = ((!tree.is_empty()).then_some(release), tree);
    }

    /// `parent` has the release at these addresses, or cannot pass it on.
    pub fn pass_on(&mut self, job: u32, parent: HostId, addresses: Vec<String>, fleet: &mut Fleet) {
        let Some((children, release)) = self.children.remove(&parent).zip(self.release.as_ref()) else { return };
        fleet
            .multicast(children, &if addresses.is_empty() { release.clone() } else { Order::Fetch { job, addresses } });
    }

    pub fn serve_directly(&mut self, host: HostId, fleet: &mut Fleet) {
        self.is_flat = true;
        self.release.iter().for_each(|release| fleet.multicast([host], release));
    }
}
