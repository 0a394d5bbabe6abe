//! Notices the deaths of other jobs' processes on other hosts, which this job's launcher may know nothing of.
//!
//! A process that finalizes says goodbye only to those that it has met. If another is out of reach, it may have
//! finalized too. That counts as a death only once a request could never end without it.

use super::directory::Directory;
use super::fabric::Fabric;
use crate::error::Error;
use crate::pml::ids::Peer;
use crate::pml::members::Members;
use crate::runtime::{Job, settings};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

const PROBE_EVERY: Duration = Duration::from_secs(1);
/// For the host of a separately started job, unless the user has set a timeout.
const PATIENCE: Duration = Duration::from_secs(16);

/// Whom this process depends on.
pub struct Interest<'a> {
    /// The processes of other jobs that the fabric leads to.
    pub far: &'a [Peer],
    pub dead: &'a FxHashSet<Peer>,
    pub named: &'a FxHashSet<Peer>,
    pub wild: &'a [Rc<Members>],
}

#[derive(Default)]
pub struct OtherJobs {
    probed: Option<Instant>,
    /// Out of reach, and not reported yet.
    pub vanished: FxHashMap<Peer, Error>,
}

impl OtherJobs {
    pub fn is_probe_due(&mut self) -> bool {
        let is_due = self.probed.is_none_or(|probed| probed.elapsed() >= PROBE_EVERY);
        if is_due {
            self.probed = Some(Instant::now());
        }
        is_due
    }

    /// Gives those that are now to be taken for dead.
    pub fn probe(
        &mut self, job: &Job, fabric: &mut Fabric, directory: &Directory, Interest { far, dead, named, wild }: Interest,
    ) -> Vec<(Peer, Error)> {
        let job_of = |peer| directory.process_id(peer).job;
        let stricken: FxHashSet<_> = far.iter().filter(|peer| dead.contains(peer)).map(|&peer| job_of(peer)).collect();
        let is_gone =
            |peer: Peer| self.vanished.contains_key(&peer) || dead.contains(&peer) || fabric.has_departed(peer);
        let hopeless: Vec<_> = wild.iter().filter(|group| group.iter().all(is_gone)).collect();
        let timeout = settings::get().patience(job.survives_failures());
        let patience = if settings::get().host_timeout == 0 { PATIENCE.min(timeout) } else { timeout };
        let mut lost = Vec::new();
        for &peer in far.iter().filter(|peer| !dead.contains(peer)) {
            let Some(card) = directory.card(peer).filter(|card| !card.fabric.is_empty()) else { continue };
            let is_in = |group: &Members| group.rank_of(peer).is_some();
            let matters = fabric.has_met(peer) || named.contains(&peer) || stricken.contains(&card.id.job);
            if matters || wild.iter().any(|group| is_in(group)) {
                fabric.knock(peer, (card.launch != job.launch()).then_some(patience), || Ok(card.fabric.clone()));
            }
            if matters || hopeless.iter().any(|group| is_in(group)) {
                lost.extend(self.vanished.remove_entry(&peer));
            }
        }
        lost
    }
}
