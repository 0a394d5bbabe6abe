//! Any collective call in one form: what this rank gives to whom, and what it expects from whom.

use crate::coll::*;
use crate::datatype::Buffer;
use crate::op::Reduction;
use crate::pml::{Channel, Rank};

#[derive(Default)]
pub struct Outline {
    pub(super) root: Option<Root>,
    pub(super) op: Option<&'static str>,
    pub(super) sends: Parts,
    pub(super) receives: Parts,
}

/// Buffers by rank of the other side, which on an intercommunicator is the remote group.
pub(super) enum Parts {
    /// One buffer serves all ranks.
    Shared(Buffer),
    /// Each rank has a buffer like this one.
    Even(Buffer),
    Listed(Vec<(Rank, Buffer)>),
}

impl Default for Parts {
    fn default() -> Self {
        Self::Listed(Vec::new())
    }
}

impl Parts {
    fn of(blocks: &Blocks, channel: &Channel) -> Self {
        match blocks {
            Blocks::Even { all, each } => Self::Even(all.slice(0, *each)),
            _ => Self::Listed((0..channel.peers().len()).map(|rank| (Rank(rank as u32), blocks.block(rank))).collect()),
        }
    }

    /// What a rank exchanges with the root alone.
    fn with_root(root: Root, buffer: Option<&Buffer>) -> Self {
        match (root, buffer) {
            (Root::At(rank), Some(buffer)) => Self::Listed(vec![(rank, buffer.clone())]),
            _ => Self::default(),
        }
    }

    fn along(edges: &[Edge], blocks: &Blocks) -> Self {
        Self::Listed(edges.iter().map(|edge| (Rank(edge.rank as u32), blocks.block(edge.block))).collect())
    }

    /// The size of all the buffers, when the other side has `ranks` ranks.
    pub fn bytes(&self, ranks: usize) -> usize {
        match self {
            Self::Shared(buffer) => buffer.bytes(),
            Self::Even(buffer) => ranks * buffer.bytes(),
            Self::Listed(parts) => parts.iter().map(|(_, buffer)| buffer.bytes()).sum(),
        }
    }
}

pub trait Outlined {
    fn outline(&self, channel: &Channel) -> Outline;
}

impl Outlined for Barrier {
    fn outline(&self, _: &Channel) -> Outline {
        Outline::default()
    }
}

fn is_root(root: Root, channel: &Channel) -> bool {
    root == Root::Here || (channel.remote().is_none() && root == Root::At(channel.rank()))
}

fn name(op: &Reduction) -> Option<&'static str> {
    let user = if op.is_commutative() { "a commutative user op" } else { "a non-commutative user op" };
    Some(op.op().map_or(user, |builtin| builtin.name()))
}

impl Outlined for Bcast {
    fn outline(&self, channel: &Channel) -> Outline {
        let rooted = Outline { root: Some(self.root), ..Outline::default() };
        match is_root(self.root, channel) {
            true => Outline { sends: Parts::Shared(self.data.clone()), ..rooted },
            false => Outline { receives: Parts::with_root(self.root, Some(&self.data)), ..rooted },
        }
    }
}

impl Outlined for Gather {
    fn outline(&self, channel: &Channel) -> Outline {
        let receives = self.recv.as_ref().map(|blocks| Parts::of(blocks, channel)).unwrap_or_default();
        Outline { root: Some(self.root), op: None, sends: Parts::with_root(self.root, self.send.as_ref()), receives }
    }
}

impl Outlined for Scatter {
    fn outline(&self, channel: &Channel) -> Outline {
        let sends = self.send.as_ref().map(|blocks| Parts::of(blocks, channel)).unwrap_or_default();
        Outline { root: Some(self.root), op: None, sends, receives: Parts::with_root(self.root, self.recv.as_ref()) }
    }
}

impl Outlined for Allgather {
    fn outline(&self, channel: &Channel) -> Outline {
        let own = self.send.clone().unwrap_or_else(|| self.recv.block(channel.rank().index()));
        Outline { sends: Parts::Shared(own), receives: Parts::of(&self.recv, channel), ..Outline::default() }
    }
}

impl Outlined for Alltoall {
    fn outline(&self, channel: &Channel) -> Outline {
        let sends = Parts::of(self.send.as_ref().unwrap_or(&self.recv), channel);
        Outline { sends, receives: Parts::of(&self.recv, channel), ..Outline::default() }
    }
}

impl Outlined for NeighbourExchange {
    fn outline(&self, _: &Channel) -> Outline {
        Outline {
            sends: Parts::along(&self.edges.sends, &self.send),
            receives: Parts::along(&self.edges.receives, &self.recv),
            ..Outline::default()
        }
    }
}

impl Outlined for Reduce {
    fn outline(&self, channel: &Channel) -> Outline {
        Outline {
            root: Some(self.root),
            op: name(&self.op).filter(|_| self.root != Root::Beside),
            sends: Parts::with_root(self.root, Some(&self.send)),
            receives: if is_root(self.root, channel) { Parts::Shared(self.send.clone()) } else { Parts::default() },
        }
    }
}

fn all_reduce(op: &Reduction, vector: &Buffer) -> Outline {
    Outline { root: None, op: name(op), sends: Parts::Shared(vector.clone()), receives: Parts::Shared(vector.clone()) }
}

macro_rules! reductions_for_all {
    ($($call:ident),*) => {$(
        impl Outlined for $call {
            fn outline(&self, _: &Channel) -> Outline {
                all_reduce(&self.0.op, &self.0.recv)
            }
        }
    )*};
}

reductions_for_all!(Allreduce, Scan, Exscan);

impl Outlined for ReduceScatter {
    fn outline(&self, channel: &Channel) -> Outline {
        // The two groups of an intercommunicator divide the vector each in its own way.
        if channel.remote().is_some() {
            return all_reduce(&self.op, &self.send);
        }
        let blocks = self.starts.windows(2).map(|ends| self.send.slice(ends[0], ends[1] - ends[0]));
        let blocks: Vec<_> = (0..).map(Rank).zip(blocks).collect();
        let receives = Parts::Shared(blocks[channel.rank().index()].1.clone());
        Outline { root: None, op: name(&self.op), sends: Parts::Listed(blocks), receives }
    }
}
