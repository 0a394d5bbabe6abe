//! Who sits where in an agreement or a revocation, in an order that is the same on all members.

use crate::ft::{Seat, View};
use crate::pml::{self, Channel, Members, Peer, Rank};
use crate::runtime::ProcessId;
use crate::runtime::wire::Wire;
use std::rc::Rc;

pub(super) struct Roster {
    first: Rc<Members>,
    /// The group of an intercommunicator whose leader has the higher process id.
    second: Option<Rc<Members>>,
}

impl Roster {
    pub fn of(channel: &Channel) -> Self {
        let leader = |members: &Members| pml::process_id(members.peer(Rank(0)));
        let local = channel.local().clone();
        match channel.remote().cloned() {
            Some(remote) if leader(&remote) < leader(&local) => Self { first: remote, second: Some(local) },
            second => Self { first: local, second },
        }
    }

    pub fn seat(&self, peer: Peer) -> Option<Seat> {
        let in_second = || Some(Seat(self.first.len() as u32 + self.second.as_ref()?.rank_of(peer)?.0));
        self.first.rank_of(peer).map(|rank| Seat(rank.0)).or_else(in_second)
    }

    #[inline]
    pub fn peer(&self, seat: Seat) -> Peer {
        let (members, rank) = self.place(seat);
        members.peer(rank)
    }

    /// The numbers, 0 or 1, of this process's group and of the group that its ranks address.
    #[inline]
    pub fn sides(&self) -> (u32, u32) {
        match &self.second {
            None => (0, 0),
            Some(second) if second.rank_of(pml::me()).is_some() => (1, 0),
            Some(_) => (0, 1),
        }
    }

    /// What this process knows now.
    pub fn view(&self) -> View {
        let me = self.seat(pml::me()).expect("a roster includes this process");
        let mut view = View::new(me, self.peers().count() as u32);
        for seat in pml::deaths().into_iter().filter_map(|peer| self.seat(peer)) {
            view.bury(seat);
        }
        view
    }

    pub fn spans_jobs(&self) -> bool {
        let job = pml::process_id(pml::me()).job;
        self.peers().any(|peer| pml::process_id(peer).job != job)
    }

    pub fn describe(&self, seat: Seat) -> String {
        let (members, rank) = self.place(seat);
        let group = if members.rank_of(pml::me()).is_some() { "" } else { " of the remote group" };
        format!("rank {rank}{group}")
    }

    /// The seating as arithmetic runs of process ids: first, step and length.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut runs = Vec::new();
        let mut ids = self.peers().map(|peer| pml::process_id(peer).to_bits()).peekable();
        while let Some(first) = ids.next() {
            let step = ids.peek().map_or(1, |second| second.wrapping_sub(first));
            let mut length = 1;
            while ids.next_if_eq(&first.wrapping_add(step.wrapping_mul(length))).is_some() {
                length += 1;
            }
            runs.push([first, step, length]);
        }
        runs.encode()
    }

    /// The same seating, without the division into groups. `None` unless this process knows every member.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut peers = Vec::new();
        for [first, step, length] in Vec::<[u64; 3]>::decode(bytes)? {
            // A step of zero would name one process without end.
            for index in 0..if step == 0 { 1 } else { length } {
                let id = ProcessId::from_bits(first.wrapping_add(step.wrapping_mul(index)));
                peers.push(pml::peer_of(id)?);
            }
        }
        peers.contains(&pml::me()).then(|| Self { first: Rc::new(Members::new(peers)), second: None })
    }

    fn peers(&self) -> impl Iterator<Item = Peer> {
        self.first.iter().chain(self.second.iter().flat_map(|second| second.iter()))
    }

    fn place(&self, seat: Seat) -> (&Members, Rank) {
        match (&self.second, seat.0.checked_sub(self.first.len() as u32)) {
            (Some(second), Some(rank)) => (second, Rank(rank)),
            _ => (&self.first, Rank(seat.0)),
        }
    }
}
