//! Who the peers are, and how processes of other jobs become peers: each side adopts the other's *card*.

use super::Peer;
use super::engine::{self, Engine};
use super::packet::{read_words, write_words};
use super::receive::Reach;
use super::remote::Remote;
use super::shm::{self, Alarm};
use crate::error::Result;
use crate::os::memory::Ticket;
use crate::runtime::{Job, ProcessId};
use crate::{ensure, error};
use rustc_hash::FxHashMap;

/// All that is needed to reach a process.
#[derive(Clone)]
pub struct Card {
    id: ProcessId,
    host: u128,
    memory: shm::Address,
    /// Empty if it had not opened the fabric.
    pub fabric: Vec<u8>,
}

impl Card {
    const FIXED: usize = 48;

    fn to_bytes(&self) -> Vec<u8> {
        let [place, inode] = self.memory.segment.to_words();
        let ranks = u64::from(self.memory.ranks) << 32 | u64::from(self.memory.rank);
        let mut bytes = vec![0; Self::FIXED];
        write_words(&[self.id.to_bits(), self.host as u64, (self.host >> 64) as u64, place, inode, ranks], &mut bytes);
        bytes.extend(&self.fabric);
        bytes
    }

    fn parse(bytes: &[u8]) -> Option<Card> {
        let (fixed, fabric) = bytes.split_at_checked(Self::FIXED)?;
        let [id, low, high, place, inode, ranks] = read_words(fixed)?;
        let segment = Ticket::from_words([place, inode]);
        Some(Card {
            id: ProcessId::from_bits(id),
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

    fn add(&mut self, card: Card) -> Peer {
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

impl Engine {
    fn adopt(&mut self, card: Card) -> Result<Peer> {
        if let Some(peer) = self.wires.directory.peer_of(card.id) {
            if let Some(index) = peer.0.checked_sub(self.job.size()).filter(|_| !card.fabric.is_empty()) {
                self.wires.directory.adopted[index as usize].0.fabric = card.fabric;
            }
            return Ok(peer);
        }
        ensure!(card.id.job != self.job.id().job, Other, "this job has no rank {}", card.id.rank);
        self.dismiss_departed_guests();
        let (id, memory, is_here) = (card.id, card.memory, card.host == self.job.host_identity());
        let peer = self.wires.directory.add(card);
        if is_here && let Err(error) = self.wires.shm.admit(peer, id, memory) {
            self.state.failures.report(peer, Some(error));
        }
        self.state.failures.recheck_board();
        Ok(peer)
    }

    /// Keeps a program that spawns again and again from running out of seats and memory.
    fn dismiss_departed_guests(&mut self) {
        let departed = self.wires.shm.departed_guests();
        self.wires.poll(Reach::All, &mut self.state);
        for peer in departed {
            self.wires.shm.dismiss(peer, self.wires.directory.process_id(peer));
        }
    }
}

/// This process's card. Processes of other hosts need one `with_fabric`, which opens a network port.
pub fn card(with_fabric: bool) -> Result<Vec<u8>> {
    engine::with(|Engine { job, wires, .. }| {
        if (with_fabric || wires.fabric_only) && wires.remote.is_none() {
            wires.remote = Some(Remote::open(job)?);
        }
        let fabric = wires.remote.as_ref().map(|remote| remote.address()).unwrap_or_default();
        Ok(Card { id: job.id(), host: job.host_identity(), memory: wires.shm.address()?, fabric }.to_bytes())
    })
}

/// The card by which `peer` was adopted.
pub fn card_of(peer: Peer) -> Option<Vec<u8>> {
    engine::with(|engine| engine.wires.directory.card(peer).map(Card::to_bytes))
}

/// Makes a peer of the card's process. Adopting one again only updates its fabric address.
pub fn adopt(card: &[u8]) -> Result<Peer> {
    let card =
        Card::parse(card).ok_or_else(|| error!(Other, "a process's address of {} bytes is malformed", card.len()))?;
    engine::with(|engine| engine.adopt(card))
}

/// False if `peer` is on another host, and one of us has not opened the fabric or shown its address.
pub fn is_reachable(peer: Peer) -> bool {
    engine::with(|Engine { job, wires, .. }| {
        wires.directory.card(peer).is_none_or(|card| {
            let is_near = card.host == job.host_identity() && !wires.fabric_only;
            is_near || (wires.remote.is_some() && !card.fabric.is_empty())
        })
    })
}

/// The peers that are not ranks of this job.
pub fn adopted_peers() -> impl Iterator<Item = Peer> {
    engine::with(|engine| engine.wires.directory.adopted_peers())
}

pub fn process_id(peer: Peer) -> ProcessId {
    engine::with(|engine| engine.wires.directory.process_id(peer))
}

pub fn peer_of(id: ProcessId) -> Option<Peer> {
    engine::with(|engine| engine.wires.directory.peer_of(id))
}

/// Equal for peers of one job on one host, and for all peers on this host. The numbers mean nothing elsewhere.
pub fn host(peer: Peer) -> u32 {
    engine::with(|engine| {
        engine.wires.directory.entry(peer).map_or_else(|| engine.job.host_of(peer.0), |entry| entry.1)
    })
}

/// Whether messages to `peer` go through shared memory.
pub fn shares_memory(peer: Peer) -> bool {
    engine::with(|engine| engine.wires.shares_memory(peer))
}

/// `None` for a peer on another host.
pub fn alarm(peer: Peer) -> Option<Alarm> {
    engine::with(|engine| engine.wires.shm.alarm(peer))
}

/// Makes the waits of a process on this host, or of this one, look at their conditions again.
pub fn wake(peer: Peer) {
    if let Some(alarm) = alarm(peer) {
        alarm.ring();
    }
}
