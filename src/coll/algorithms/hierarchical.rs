//! Collectives in two levels: within each host, and between one leader for each host.
//!
//! Each costs the sum of its stages, which choose their own algorithms. Only leaders send between hosts.

use super::prelude::*;
use crate::coll::direct;
use crate::coll::shortcuts::Shortcut;
use crate::pml::Rank;

/// Makes a call among the ranks of this host, through shared memory if it can.
async fn on_host<N: Network>(step: Step<'_, N>, call: impl Perform + Shortcut) -> Result<()> {
    let local = step.among(&step.network.hosts().local);
    match local.blocking_team().and_then(|team| call.shortcut(team)) {
        Some(result) => step.defer(result),
        None => call.perform(local).await,
    }
}

/// A broadcast on this host. A root whose data may be bad sends none, which passes its error on.
async fn spread<N: Network>(step: Step<'_, N>, data: &Buffer, root: usize) -> Result<()> {
    let data = if step.has_mismatch() { Buffer::empty() } else { data.clone() };
    on_host(step, Bcast { data, root: Root::at(root) }).await
}

/// Makes a call among the leaders, if this rank is one.
async fn between_hosts<N: Network>(step: Step<'_, N>, call: impl Perform) -> Result<()> {
    match &step.network.hosts().leaders {
        Some(leaders) => call.perform(step.among(leaders)).await,
        None => Ok(()),
    }
}

fn is_leader<N: Network>(step: Step<'_, N>) -> bool {
    step.network.hosts().leaders.is_some()
}

/// A barrier on the host, one between leaders, and a broadcast on the host.
pub async fn barrier<N: Network>(step: Step<'_, N>) -> Result<()> {
    on_host(step, Barrier).await?;
    between_hosts(step, Barrier).await?;
    // One byte, because an empty broadcast need not wait for its root.
    on_host(step, Bcast { data: Buffer::from_bytes(vec![0]), root: Root::at(0) }).await
}

/// A broadcast between leaders and one on each host. If the root is no leader, its own host goes first.
pub async fn bcast<N: Network>(step: Step<'_, N>, data: &Buffer, root: usize) -> Result<()> {
    let placement = &step.network.hosts().placement;
    let from = |root| Bcast { data: step.filled(data), root: Root::at(root) };
    let here = async |root| {
        let local = step.among(&step.network.hosts().local);
        if let Some(team) = local.blocking_team().filter(|_| step.forgives_spare_room()) {
            direct::root_length(team, Kind::Bcast, Rank(root as u32))?.inspect(|&bytes| step.note_length(bytes));
        }
        spread(step, &step.filled(data), root).await
    };
    let (home, index) = (placement.host_of(root), placement.index_on_host(root));
    if index > 0 && placement.host_of(step.rank()) == home {
        here(index).await?;
        between_hosts(step, from(home)).await
    } else {
        between_hosts(step, from(home)).await?;
        here(0).await
    }
}

/// A reduction on each host, one between leaders, and a message if the root is no leader. It reorders the operands.
pub async fn reduce<N: Network>(step: Step<'_, N>, call: &Reduce, root: usize) -> Result<()> {
    let placement = &step.network.hosts().placement;
    let (home, leader) = (placement.host_of(root), placement.around(root)[0]);
    let sum = match &call.recv {
        _ if !is_leader(step) => None,
        Some(recv) => Some(recv.clone()),
        None => Some(scratch_like(&call.send)?),
    };
    let to = |root, send: &Buffer, recv| Reduce { send: send.clone(), recv, op: call.op.clone(), root: Root::at(root) };
    on_host(step, to(0, &call.send, sum.clone())).await?;
    if let Some(sum) = &sum {
        between_hosts(step, to(home, sum, (step.rank() == leader).then(|| sum.clone()))).await?;
    }
    match (&sum, &call.recv) {
        (Some(sum), None) if step.rank() == leader => step.send(root, sum).await,
        (None, Some(recv)) => step.recv(leader, recv).await,
        _ => Ok(()),
    }
}

/// A reduction on each host, an allreduce between leaders, and a broadcast on each host. It reorders the operands.
pub async fn allreduce<N: Network>(step: Step<'_, N>, operands: &Operands) -> Result<()> {
    let (recv, op, root) = (&operands.recv, &operands.op, Root::at(0));
    let sum = is_leader(step).then(|| recv.clone());
    on_host(step, Reduce { send: operands.input().clone(), recv: sum, op: op.clone(), root }).await?;
    between_hosts(step, Allreduce(Operands { send: None, recv: recv.clone(), op: op.clone() })).await?;
    spread(step, recv, 0).await
}

/// A gather on each host, an allgather between leaders, and a broadcast on each host, of blocks packed by host.
/// This rank's block is already in `recv`.
pub async fn allgather<N: Network>(step: Step<'_, N>, recv: &Blocks) -> Result<()> {
    let (placement, root) = (&step.network.hosts().placement, Root::at(0));
    let bytes_of = |ranks: &[usize]| ranks.iter().map(|&rank| recv.block_bytes(rank)).sum();
    let packed = staging(recv.total_bytes())?;
    let by_host = split(&packed, placement.by_host().map(bytes_of));
    let blocks_in = |host: &Buffer, ranks: &[usize]| split(host, ranks.iter().map(|&rank| recv.block_bytes(rank)));

    let (here, even) = (&by_host[placement.host_of(step.rank())], recv.whole().is_some());
    let gathered = is_leader(step).then(|| match even {
        true => Blocks::Even { all: here.clone(), each: recv.block_bytes(0) },
        false => Blocks::Varied(blocks_in(here, placement.around(step.rank()))),
    });
    on_host(step, Gather { send: Some(recv.block(step.rank())), recv: gathered, root, even }).await?;
    between_hosts(step, Allgather { send: None, recv: Blocks::Varied(by_host.clone()) }).await?;
    spread(step, &packed, 0).await?;

    for (host, ranks) in by_host.iter().zip(placement.by_host()) {
        for (block, &rank) in blocks_in(host, ranks).iter().zip(ranks) {
            step.copy(block, &recv.block(rank))?;
        }
    }
    Ok(())
}
