//! The processes of a communicator, as collectives see them.

use super::hosts::{Hosts, Placement};
use super::selection::{self, Selection};
use super::step::Network;
use crate::datatype::Buffer;
use crate::pml::{self, Channel, Members, Mode, Peer, Rank, Tag, Transfer};
use std::cell::{Cell, OnceCell};
use std::rc::Rc;

/// A channel, and the count of the collectives that were started on it.
pub struct Team {
    channel: Rc<Channel>,
    /// Of nonblocking calls, and of blocking ones.
    sequences: [Cell<u64>; 2],
    pub(super) direct: super::direct::State,
    /// How many teams this one lies within. It keeps a part's own calls apart from those that its parent makes on it.
    depth: u8,
    is_level: bool,
    clustered: OnceCell<bool>,
    hosts: OnceCell<Box<Hosts<Team>>>,
    local_group: OnceCell<Rc<Team>>,
}

impl Team {
    pub fn new(channel: Rc<Channel>) -> Rc<Self> {
        Rc::new(Self::at_depth(channel, 0))
    }

    fn at_depth(channel: Rc<Channel>, depth: u8) -> Self {
        Self {
            channel,
            sequences: Default::default(),
            direct: Default::default(),
            depth,
            is_level: false,
            clustered: OnceCell::new(),
            hosts: OnceCell::new(),
            local_group: OnceCell::new(),
        }
    }

    #[inline]
    pub fn channel(&self) -> &Rc<Channel> {
        &self.channel
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.channel.remote().is_some()
    }

    /// This process's own group as a team, which fails and is revoked together with this one.
    pub fn local_group(&self) -> &Rc<Team> {
        self.local_group.get_or_init(|| Rc::new(self.part("local group", self.channel.local().clone())))
    }

    /// Takes the next sequence number. Blocking calls never match other forms, so they count apart, and programs that
    /// order the two kinds differently on different ranks still run.
    pub(super) fn next_tag(&self, blocking: bool) -> Tag {
        let sequence = &self.sequences[usize::from(blocking)];
        Tag::collective(sequence.replace(sequence.get() + 1), 2 * self.depth + u8::from(blocking))
    }

    fn part(&self, label: &str, members: Rc<Members>) -> Self {
        Self::at_depth(Channel::within(&self.channel, label, members), self.depth + 1)
    }

    fn level(&self, label: &str, ranks: &[usize]) -> Self {
        let peers = ranks.iter().map(|&rank| self.channel.local().peer(Rank(rank as u32)));
        Self { is_level: true, ..self.part(label, Rc::new(Members::new(peers))) }
    }

    fn placement(&self) -> Placement {
        Placement::new(self.channel.local().iter().map(host_label))
    }
}

/// Processes of two jobs count as on two hosts, because only they themselves would know that they share one.
fn host_label(peer: Peer) -> (u32, u32) {
    (pml::process_id(peer).job, pml::host(peer))
}

impl Network for Team {
    type Transfer = Transfer;

    fn rank(&self) -> usize {
        self.channel.rank().index()
    }

    fn size(&self) -> usize {
        self.channel.local().len()
    }

    fn remote_size(&self) -> Option<usize> {
        self.channel.remote().map(|remote| remote.len())
    }

    fn send(&self, to: usize, tag: Tag, data: &Buffer) -> Transfer {
        pml::isend(&self.channel, Rank(to as u32), tag, data, Mode::Immediate)
    }

    fn recv(&self, from: usize, tag: Tag, data: &Buffer) -> Transfer {
        pml::irecv(&self.channel, Some(Rank(from as u32)), tag, data)
    }

    fn detach(transfer: &mut Transfer) {
        std::mem::replace(transfer, Transfer::EMPTY).detach();
    }

    fn own_group(&self) -> &Self {
        self.local_group()
    }

    fn is_clustered(&self) -> bool {
        self.size() > 2
            && *self.clustered.get_or_init(|| {
                let here = host_label(pml::me());
                self.channel.local().iter().any(|peer| host_label(peer) != here) && self.placement().is_clustered()
            })
    }

    fn hosts(&self) -> &Hosts<Self> {
        self.hosts.get_or_init(|| {
            let placement = Rc::new(self.placement());
            let here = placement.around(self.rank());
            let local = self.level("host", here);
            let leaders = (here[0] == self.rank()).then(|| self.level("leaders", &placement.leaders()));
            Box::new(Hosts { placement, local, leaders })
        })
    }

    fn is_level(&self) -> bool {
        self.is_level
    }

    fn selection(&self) -> &Selection {
        selection::get()
    }

    fn team(&self) -> Option<&Team> {
        Some(self)
    }
}
