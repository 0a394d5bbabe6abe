//! Collectives between two groups. Data is collected and spread within each group, and crosses between their ranks 0.
//!
//! Each costs one message more than its stages. Gather, scatter and alltoall need no stages: their linear algorithms
//! address the remote group as they stand.

use super::alltoall;
use super::prelude::*;

const LEADER: usize = 0;

/// Reduces the group's vectors, and returns the result on its leader.
async fn collect<N: Network>(step: Step<'_, N>, send: &Buffer, op: &Reduction) -> Result<Option<Buffer>> {
    let recv = if step.rank() == LEADER { Some(scratch_like(send)?) } else { None };
    let reduce = Reduce { send: send.clone(), recv, op: op.clone(), root: Root::at(LEADER) };
    reduce.perform(step.own_group()).await?;
    Ok(reduce.recv)
}

async fn spread<N: Network>(step: Step<'_, N>, data: &Buffer) -> Result<()> {
    Bcast { data: data.clone(), root: Root::at(LEADER) }.perform(step.own_group()).await
}

/// The leader gives `ours` for the other leader's, and broadcasts that.
async fn swap_and_spread<N: Network>(step: Step<'_, N>, ours: Option<Buffer>, theirs: &Buffer) -> Result<()> {
    if let Some(ours) = ours {
        step.exchange(LEADER, &ours, LEADER, theirs).await?;
    }
    spread(step, theirs).await
}

pub async fn barrier<N: Network>(step: Step<'_, N>) -> Result<()> {
    Barrier.perform(step.own_group()).await?;
    // One byte, because an empty broadcast need not wait for its root.
    let token = || Buffer::from_bytes(vec![0]);
    swap_and_spread(step, (step.rank() == LEADER).then(token), &token()).await
}

pub async fn bcast<N: Network>(step: Step<'_, N>, call: &Bcast) -> Result<()> {
    match call.root {
        Root::Beside => Ok(()),
        Root::Here => step.send(LEADER, &call.data).await,
        Root::At(root) => {
            if step.rank() == LEADER {
                step.recv(root.index(), &call.data).await?;
            }
            spread(step, &call.data).await
        }
    }
}

pub async fn reduce<N: Network>(step: Step<'_, N>, call: &Reduce) -> Result<()> {
    match (call.root, &call.recv) {
        (Root::Here, Some(recv)) => step.recv(LEADER, recv).await,
        (Root::At(root), _) => match collect(step, &call.send, &call.op).await? {
            Some(sum) => step.send(root.index(), &sum).await,
            None => Ok(()),
        },
        _ => Ok(()),
    }
}

pub async fn allreduce<N: Network>(step: Step<'_, N>, operands: &Operands) -> Result<()> {
    let sum = collect(step, operands.input(), &operands.op).await?;
    swap_and_spread(step, sum, &operands.recv).await
}

pub async fn reduce_scatter<N: Network>(step: Step<'_, N>, call: &ReduceScatter) -> Result<()> {
    let mut blocks = None;
    if let Some(ours) = collect(step, &call.send, &call.op).await? {
        let theirs = scratch_like(&ours)?;
        step.exchange(LEADER, &ours, LEADER, &theirs).await?;
        blocks = Some(Blocks::Varied((0..step.size()).map(|rank| part(&theirs, call.block(rank))).collect()));
    }
    let scatter = Scatter { send: blocks, recv: Some(call.recv.clone()), root: Root::at(LEADER), even: false };
    scatter.perform(step.own_group()).await
}

/// Varied blocks go straight to every remote rank, because only the remote group knows their lengths.
pub async fn allgather<N: Network>(step: Step<'_, N>, send: &Buffer, recv: &Blocks) -> Result<()> {
    let Some(theirs) = recv.whole() else {
        let filled = |block: Buffer| Some(block).filter(|block| block.bytes() > 0);
        let (outgoing, incoming) = (|_| filled(send.clone()), |rank| filled(recv.block(rank)));
        return alltoall::shifted(step, outgoing, incoming, false, WINDOW).await?.finish().await;
    };
    let ours = if step.rank() == LEADER { Some(staging(step.size() * send.bytes())?) } else { None };
    let blocks = ours.clone().map(|all| Blocks::Even { all, each: send.bytes() });
    let gather = Gather { send: Some(send.clone()), recv: blocks, root: Root::at(LEADER), even: true };
    gather.perform(step.own_group()).await?;
    swap_and_spread(step, ours, theirs).await
}
