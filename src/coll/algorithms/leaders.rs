//! Gather, scatter and alltoall whose short blocks cross between hosts in bundles, so that few ranks connect.
//!
//! A bundle lists its blocks with their lengths, so nobody needs to know another's. A long block is only announced in it,
//! and then goes straight to its receiver. Costs are for H hosts of q ranks.

use super::prelude::*;
use crate::coll::hierarchy::Level;
use crate::coll::selection::{LONGEST_EXCHANGED, LONGEST_GATHERED};
use crate::ensure;
use rustc_hash::FxHashMap;

/// A bundle's first message holds its length, and so much of it in all. A second one has the rest.
const FIRST_BYTES: usize = 8 << 10;
const LENGTH: usize = size_of::<u64>();
/// Of a block in a bundle: its sender, its receiver and its length.
const HEADER: usize = 3 * size_of::<u32>();
const ANNOUNCED: u32 = u32::MAX;

#[derive(Default)]
struct Bundle(Vec<u8>);

struct Block<'a> {
    from: usize,
    to: usize,
    /// `None` if it is long.
    data: Option<&'a [u8]>,
    encoded: &'a [u8],
}

impl Bundle {
    fn add(&mut self, from: usize, to: usize, block: &Buffer, longest: usize) {
        let (length, bytes) =
            if block.bytes() > longest { (ANNOUNCED, 0) } else { (block.bytes() as u32, block.bytes()) };
        self.0.extend([from as u32, to as u32, length].map(u32::to_le_bytes).as_flattened());
        block.with_packed(0..bytes, |data| self.0.extend(data));
    }

    fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let words = rest.get(..HEADER)?.as_chunks().0;
            let [from, to, length] = [0, 1, 2].map(|word| u32::from_le_bytes(words[word]));
            let encoded = rest.split_off(..HEADER + if length == ANNOUNCED { 0 } else { length as usize })?;
            let data = (length != ANNOUNCED).then(|| &encoded[HEADER..]);
            Some(Block { from: from as usize, to: to as usize, data, encoded })
        })
    }

    /// Sends each of `targets` the blocks whose `next` stop it is. Returns those that stay, and those from `sources`.
    async fn pass_on<N: Network>(
        self, step: Step<'_, N>, next: impl Fn(usize) -> usize, targets: &[usize], sources: &[usize],
    ) -> Result<Self> {
        let others = |ranks: &[usize]| Vec::from_iter(ranks.iter().copied().filter(|&rank| rank != step.rank()));
        let mut outgoing: FxHashMap<_, _> = others(targets).into_iter().map(|rank| (rank, vec![0; LENGTH])).collect();
        let (mut kept, mut in_flight) = (Vec::new(), InFlight::new());
        for block in self.blocks() {
            outgoing.get_mut(&next(block.to)).unwrap_or(&mut kept).extend(block.encoded);
        }
        for (to, mut bytes) in outgoing {
            let total = bytes.len();
            bytes[..LENGTH].copy_from_slice(&(total as u64).to_le_bytes());
            let bytes = Buffer::from_bytes(bytes);
            in_flight.push(step.send_intact(to, &bytes.slice(0, total.min(FIRST_BYTES))));
            if total > FIRST_BYTES {
                in_flight.push(step.send_intact(to, &part(&bytes, FIRST_BYTES..total)));
            }
        }
        let first = Buffer::from_bytes(vec![0; if sources.is_empty() { 0 } else { FIRST_BYTES }]);
        for from in others(sources) {
            step.recv_block(from, &first, false).await?;
            let total = first.with_packed(0..LENGTH, |length| u64::from_le_bytes(length.as_chunks().0[0])) as usize;
            ensure!(
                total >= LENGTH,
                Truncate,
                "rank {from} gives so different a length that it took another algorithm"
            );
            first.with_packed(LENGTH..total.min(FIRST_BYTES), |blocks| kept.extend(blocks));
            if total > FIRST_BYTES {
                let rest = staging(total - FIRST_BYTES)?;
                step.recv(from, &rest).await?;
                rest.with_packed(0..rest.bytes(), |blocks| kept.extend(blocks));
            }
        }
        in_flight.finish().await.map(|()| Self(kept))
    }

    /// Stores the short blocks, and returns for each rank whether its block is still to come.
    fn deliver<N: Network>(&self, step: Step<'_, N>, room: impl Fn(usize) -> Buffer, exact: bool) -> Result<Vec<bool>> {
        let mut announced = vec![false; step.size()];
        for Block { from, data, .. } in self.blocks() {
            ensure!(
                from < step.size(),
                Truncate,
                "the ranks give so different lengths that they took other algorithms"
            );
            match data {
                Some(data) => step.store_block(data, &room(from), exact)?,
                None => announced[from] = true,
            }
        }
        Ok(announced)
    }
}

/// Each host has one leader for every other host, taken from its ranks in turn. Blocks go to that leader, across, and to
/// their receiver: (2q + H / q) α + 3nβ, with one message from each host to each other.
///
/// Returns for each rank whether its block is still to come.
pub async fn alltoall<N: Network>(step: Step<'_, N>, send: &Blocks, recv: &Blocks) -> Result<Vec<bool>> {
    let (me, level, even) = (step.rank(), &step.network.levels().level, recv.whole().is_some());
    let (home, here) = (level.domain_of(me), level.around(me));
    let leader = |on: usize, of: usize| level.ranks_in(on)[of % level.ranks_in(on).len()];
    let mut bundle = Bundle::default();
    for to in (0..step.size()).filter(|&to| to != me && (even || send.block_bytes(to) > 0)) {
        bundle.add(me, to, &send.block(to), LONGEST_EXCHANGED);
    }
    let abroad = || (0..level.count()).filter(|&host| host != home);
    let partners: Vec<_> = abroad().filter(|&host| leader(home, host) == me).map(|host| leader(host, home)).collect();
    let is_leader = |&rank: &usize| abroad().take(2 * here.len()).any(|host| leader(home, host) == rank);
    let leaders: Vec<_> = here.iter().copied().filter(is_leader).collect();
    let out = |to| if level.domain_of(to) == home { to } else { leader(home, level.domain_of(to)) };
    let bundle = bundle.pass_on(step, out, here, here).await?;
    let across = |to| if level.domain_of(to) == home { me } else { leader(level.domain_of(to), home) };
    let bundle = bundle.pass_on(step, across, &partners, &partners).await?;
    let bundle = bundle.pass_on(step, |to| to, if partners.is_empty() { &[] } else { here }, &leaders).await?;
    bundle.deliver(step, |from| recv.block(from), even)
}

/// A binomial tree of the hosts, each with its ranks below its leader. The root leads its own.
struct Tree<'a> {
    level: &'a Level,
    me: usize,
    root: usize,
    hosts: Binomial,
}

impl<'a> Tree<'a> {
    fn new<N: Network>(step: Step<'a, N>, root: usize) -> Self {
        let (me, level) = (step.rank(), &step.network.levels().level);
        Self { level, me, root, hosts: Binomial::new(level.domain_of(me), level.count(), level.domain_of(root)) }
    }

    fn leader(&self, host: usize) -> usize {
        if host == self.level.domain_of(self.root) { self.root } else { self.level.ranks_in(host)[0] }
    }

    fn parent(&self) -> Option<usize> {
        let leader = self.leader(self.level.domain_of(self.me));
        if leader == self.me { self.hosts.parent().map(|host| self.leader(host)) } else { Some(leader) }
    }

    fn children(&self) -> Vec<usize> {
        if self.leader(self.level.domain_of(self.me)) != self.me {
            return Vec::new();
        }
        let here = self.level.around(self.me).iter().copied();
        here.chain(self.hosts.children().map(|(host, _)| self.leader(host))).collect()
    }

    /// The child that `rank` is below, or else `rank` itself.
    fn towards(&self, rank: usize) -> usize {
        let (count, home) = (self.level.count(), self.level.domain_of(self.root));
        let position = (self.level.domain_of(rank) + count - home) % count;
        self.hosts.children().find(|(_, below)| below.contains(&position)).map_or(rank, |(host, _)| self.leader(host))
    }
}

/// Up the tree: (q + lg H) α + nβ, with H - 1 messages between hosts. The root's own block is left to the caller.
pub async fn gather<N: Network>(step: Step<'_, N>, call: &Gather, root: usize) -> Result<()> {
    let (tree, own) = (Tree::new(step, root), call.send.as_ref().filter(|_| step.rank() != root));
    let mut bundle = Bundle::default().pass_on(step, |to| to, &[], &tree.children()).await?;
    if let (Some(own), Some(parent)) = (own, tree.parent()) {
        bundle.add(step.rank(), root, own, LONGEST_GATHERED);
        bundle.pass_on(step, |_| parent, &[parent], &[]).await?;
        return if own.bytes() > LONGEST_GATHERED { step.send(root, own).await } else { Ok(()) };
    }
    let Some(recv) = &call.recv else { return Ok(()) };
    let long = bundle.deliver(step, |from| recv.block(from), call.even)?;
    step.with_each((0..step.size()).filter(|&from| long[from]), |from| {
        step.recv_block(from, &recv.block(from), call.even)
    })
    .await
}

/// Down the tree, at the same cost. The root's own block is left to the caller.
pub async fn scatter<N: Network>(step: Step<'_, N>, call: &Scatter, root: usize, exact: bool) -> Result<()> {
    let (tree, others) = (Tree::new(step, root), || (0..step.size()).filter(|&to| to != root));
    let mut bundle = Bundle::default().pass_on(step, |to| to, &[], tree.parent().as_slice()).await?;
    if let Some(send) = &call.send {
        others().for_each(|to| bundle.add(root, to, &send.block(to), LONGEST_GATHERED));
    }
    let bundle = bundle.pass_on(step, |to| tree.towards(to), &tree.children(), &[]).await?;
    match (&call.send, &call.recv) {
        (Some(send), _) => {
            let long = others().filter(|&to| send.block_bytes(to) > LONGEST_GATHERED);
            step.with_each(long, |to| step.send(to, &send.block(to))).await
        }
        (None, Some(recv)) if bundle.deliver(step, |_| recv.clone(), exact)?[root] => {
            step.recv_block(root, recv, exact).await
        }
        _ => Ok(()),
    }
}
