//! Who the peers are, and how processes of other jobs become peers: each side adopts the other's business card.

use super::shm;
use crate::os::memory::Ticket;
use crate::pml::ids::Peer;
use crate::pml::packet::{read_words, write_words};
use crate::runtime::{Job, ProcessId};
use rustc_hash::FxHashMap;

/// All that is needed to reach a process.
#[derive(Clone)]
pub struct Card {
    pub id: ProcessId,
    /// Equal for the jobs of one `mpiexec`.
    pub launch: u64,
    pub host: u128,
    pub memory: shm::Address,
    /// Empty if it had not opened the fabric.
    pub fabric: Vec<u8>,
}

impl Card {
    const FIXED: usize = 56;

    pub fn to_bytes(&self) -> Vec<u8> {
        let [place, inode] = self.memory.segment.to_words();
        let ranks = u64::from(self.memory.ranks) << 32 | u64::from(self.memory.rank);
        let mut bytes = vec![0; Self::FIXED];
        let (low, high) = (self.host as u64, (self.host >> 64) as u64);
        write_words(&[self.id.to_bits(), self.launch, low, high, place, inode, ranks], &mut bytes);
        bytes.extend(&self.fabric);
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Option<Card> {
        let (fixed, fabric) = bytes.split_at_checked(Self::FIXED)?;
        let [id, launch, low, high, place, inode, ranks] = read_words(fixed)?;
        let segment = Ticket::from_words([place, inode]);
        Some(Card {
            id: ProcessId::from_bits(id),
            launch,
            host: u128::from(high) << 64 | u128::from(low),
            memory: shm::Address { segment, ranks: (ranks >> 32) as u32, rank: ranks as u32 },
            fabric: fabric.to_vec(),
        })
    }
}

pub struct Directory {
    job: &'static Job,
    /// The peers after this job's ranks, each with its host's number.
    adopted: Vec<(Card, u32)>,
    peers: FxHashMap<ProcessId, Peer>,
    hosts: FxHashMap<u128, u32>,
}

impl Directory {
    pub fn new(job: &'static Job) -> Directory {
        Directory { job, adopted: Vec::new(), peers: FxHashMap::default(), hosts: FxHashMap::default() }
    }

    /// Whether no process of another job is known.
    pub fn is_alone(&self) -> bool {
        self.adopted.is_empty()
    }

    fn entry(&self, peer: Peer) -> Option<&(Card, u32)> {
        self.adopted.get(peer.0.checked_sub(self.job.size())? as usize)
    }

    /// `None` for a rank of this job.
    pub fn card(&self, peer: Peer) -> Option<&Card> {
        self.entry(peer).map(|(card, _)| card)
    }

    pub fn process_id(&self, peer: Peer) -> ProcessId {
        self.card(peer).map_or(ProcessId { job: self.job.id().job, rank: peer.0 }, |card| card.id)
    }

    pub fn peer_of(&self, id: ProcessId) -> Option<Peer> {
        if id.job == self.job.id().job {
            return (id.rank < self.job.size()).then_some(Peer(id.rank));
        }
        self.peers.get(&id).copied()
    }

    /// The processes of other jobs.
    pub fn adopted_peers(&self) -> impl Iterator<Item = Peer> + use<> {
        (self.job.size()..self.job.size() + self.adopted.len() as u32).map(Peer)
    }

    /// Equal for peers of one job on one host, and for all peers on this host. The numbers mean nothing elsewhere.
    pub fn host(&self, peer: Peer) -> u32 {
        self.entry(peer).map_or_else(|| self.job.host_of(peer.0), |entry| entry.1)
    }

    /// Takes the fabric address of an adopted peer, if it has one by now.
    pub fn update(&mut self, peer: Peer, fabric: Vec<u8>) {
        if let Some(index) = peer.0.checked_sub(self.job.size()).filter(|_| !fabric.is_empty()) {
            self.adopted[index as usize].0.fabric = fabric;
        }
    }

    pub fn add(&mut self, card: Card) -> Peer {
        let peer = Peer(self.job.size() + self.adopted.len() as u32);
        let unused = self.job.size() + self.hosts.len() as u32;
        let host = if card.host == self.job.host_identity() {
            self.job.host_of(self.job.id().rank)
        } else {
            *self.hosts.entry(card.host).or_insert(unused)
        };
        self.peers.insert(card.id, peer);
        self.adopted.push((card, host));
        peer
    }
}
