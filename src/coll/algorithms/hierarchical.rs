//! Collectives in two levels: within each host, and between one leader for each host.
//!
//! Each costs the sum of its stages, which choose their own algorithms. Only leaders send between hosts.

use super::prelude::*;
use crate::coll::shortcuts::Shortcut;

/// Makes a call among the ranks of this host, through shared memory if it can.
async fn on_host<N: Network>(step: Step<'_, N>, call: impl Perform + Shortcut) -> Result<()> {
    let local = step.among(&step.network.hosts().local);
    match local.blocking_team().and_then(|team| call.shortcut(team)) {
        Some(result) => result,
        None => call.perform(local).await,
    }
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
    let from = |root| Bcast { data: data.clone(), root: Root::at(root) };
    let (home, index) = (placement.host_of(root), placement.index_on_host(root));
    if index > 0 && placement.host_of(step.rank()) == home {
        on_host(step, from(index)).await?;
        between_hosts(step, from(home)).await
    } else {
        between_hosts(step, from(home)).await?;
        on_host(step, from(0)).await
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
    on_host(step, Bcast { data: recv.clone(), root }).await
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
    on_host(step, Bcast { data: packed, root }).await?;

    for (host, ranks) in by_host.iter().zip(placement.by_host()) {
        for (block, &rank) in blocks_in(host, ranks).iter().zip(ranks) {
            step.copy(block, &recv.block(rank))?;
        }
    }
    Ok(())
}
