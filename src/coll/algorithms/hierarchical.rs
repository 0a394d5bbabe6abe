//! Collectives in two stages: within each domain of the outermost level, and between one leader for each domain.
//!
//! The stages choose their own algorithms, so a host's goes on to its slots, or to its sockets, NUMA nodes and caches. A
//! call costs the sum of its stages. If it is pipelined, it costs about the dearest.

use super::prelude::*;
use futures_lite::future::try_zip;

/// A pipelined call is cut into so many segments whatever its length, so that ranks which disagree on that still meet.
const SEGMENTS: usize = 8;

/// Makes a call among the ranks of this rank's domain.
async fn in_domain<N: Network>(step: Step<'_, N>, call: impl Perform) -> Result<()> {
    call.perform(step.among(&step.network.levels().domain)).await
}

/// Makes a call among the leaders, if this rank is one.
async fn among_leaders<N: Network>(step: Step<'_, N>, call: impl Perform) -> Result<()> {
    match &step.network.levels().leaders {
        Some(leaders) => call.by_messages(step.among(leaders)).await,
        None => Ok(()),
    }
}

fn is_leader<N: Network>(step: Step<'_, N>) -> bool {
    step.network.levels().leaders.is_some()
}

fn segments_for(algorithm: Algorithm) -> usize {
    if algorithm == Algorithm::Pipelined { SEGMENTS } else { 1 }
}

fn segment(buffer: &Buffer, segments: usize, index: usize) -> Buffer {
    part(buffer, piece(buffer.count(), segments, index))
}

/// Takes each segment through both stages, the `second` of one beside the `first` of the next. The messages are started
/// before the other stage can block.
async fn pipeline(
    segments: usize, first: impl AsyncFn(usize) -> Result<()>, second: impl AsyncFn(usize) -> Result<()>,
    first_is_messages: bool,
) -> Result<()> {
    first(0).await?;
    for index in 1..segments {
        match first_is_messages {
            true => try_zip(first(index), second(index - 1)).await?,
            false => try_zip(second(index - 1), first(index)).await?,
        };
    }
    second(segments - 1).await
}

/// A barrier in the domain, one among the leaders, and a broadcast in the domain.
pub async fn barrier<N: Network>(step: Step<'_, N>) -> Result<()> {
    in_domain(step, Barrier).await?;
    among_leaders(step, Barrier).await?;
    // One byte, because an empty broadcast need not wait for its root.
    in_domain(step, Bcast { data: Buffer::from_bytes(vec![0]), root: Root::at(0) }).await
}

/// A broadcast among the leaders and one in each domain. If the root is no leader, its own domain goes first.
pub async fn bcast<N: Network>(step: Step<'_, N>, data: &Buffer, root: usize, algorithm: Algorithm) -> Result<()> {
    let (level, segments) = (&step.network.levels().level, segments_for(algorithm));
    // Ranks may describe the data by different types, so it is cut by bytes and not by elements.
    let whole = if segments == 1 { Some(data.clone()) } else { data.as_bytes() };
    let is_staged = whole.is_none();
    let whole =
        whole.map_or_else(|| if step.rank() == root { data.packed_copy() } else { staging(data.bytes()) }, Ok)?;
    let from = |root, index| Bcast { data: step.filled(&segment(&whole, segments, index)), root: Root::at(root) };
    let (home, place) = (level.domain_of(root), level.index_in_domain(root));
    let across = async |index| among_leaders(step, from(home, index)).await;
    let starts_here = place > 0 && level.domain_of(step.rank()) == home;
    let here = async |index| in_domain(step, from(if starts_here { place } else { 0 }, index)).await;
    match starts_here {
        true => pipeline(segments, here, across, false).await?,
        false => pipeline(segments, across, here, true).await?,
    }
    if is_staged && step.rank() != root { data.copy_from(&whole) } else { Ok(()) }
}

fn reduction(send: Buffer, recv: Option<Buffer>, op: &Reduction, root: usize) -> Reduce {
    Reduce { send, recv, op: op.clone(), root: Root::at(root) }
}

/// A reduction in each domain, one among the leaders, and a message if the root is no leader. It reorders the operands.
pub async fn reduce<N: Network>(step: Step<'_, N>, call: &Reduce, root: usize, algorithm: Algorithm) -> Result<()> {
    let (level, segments) = (&step.network.levels().level, segments_for(algorithm));
    let (home, leader) = (level.domain_of(root), level.around(root)[0]);
    let sum = match &call.recv {
        _ if !is_leader(step) => None,
        Some(recv) => Some(recv.clone()),
        None => Some(scratch_like(&call.send)?),
    };
    let sum_of = |index| sum.as_ref().map(|sum| segment(sum, segments, index));
    let here = async |index| {
        in_domain(step, reduction(segment(&call.send, segments, index), sum_of(index), &call.op, 0)).await
    };
    let across = async |index| {
        let Some(sum) = sum_of(index) else { return Ok(()) };
        among_leaders(step, reduction(sum.clone(), (step.rank() == leader).then_some(sum), &call.op, home)).await
    };
    pipeline(segments, here, across, false).await?;
    match (&sum, &call.recv) {
        (Some(sum), None) if step.rank() == leader => step.send(root, sum).await,
        (None, Some(recv)) => step.recv(leader, recv).await,
        _ => Ok(()),
    }
}

/// A reduction in each domain, an allreduce among the leaders, and a broadcast in each domain. It reorders the operands.
pub async fn allreduce<N: Network>(step: Step<'_, N>, operands: &Operands, algorithm: Algorithm) -> Result<()> {
    let (segments, op) = (segments_for(algorithm), &operands.op);
    let result = |index| segment(&operands.recv, segments, index);
    // A segment's broadcast goes with the reduction of the next but one, so that the domain has one call at a time.
    let spread = async |index| in_domain(step, Bcast { data: result(index), root: Root::at(0) }).await;
    let here = async |index: usize| {
        let sum = is_leader(step).then(|| result(index));
        in_domain(step, reduction(segment(operands.input(), segments, index), sum, op, 0)).await?;
        if index >= 2 { spread(index - 2).await } else { Ok(()) }
    };
    let across = async |index| {
        among_leaders(step, Allreduce(Operands { send: None, recv: result(index), op: op.clone() })).await
    };
    pipeline(segments, here, across, false).await?;
    for index in segments.saturating_sub(2)..segments {
        spread(index).await?;
    }
    Ok(())
}

/// A hierarchical reduction to rank 0, and a scatter from there. It reorders the operands.
pub async fn reduce_scatter<N: Network>(step: Step<'_, N>, call: &ReduceScatter) -> Result<()> {
    let sum = if step.rank() == 0 { Some(scratch_like(&call.send)?) } else { None };
    reduce(step, &reduction(call.send.clone(), sum.clone(), &call.op, 0), 0, Algorithm::Hierarchical).await?;
    let send = sum.map(|sum| Blocks::Varied((0..step.size()).map(|rank| part(&sum, call.block(rank))).collect()));
    // A rank that knows of a mismatch passes it on by empty blocks, which a varied scatter would accept.
    Bcast { data: Buffer::from_bytes(vec![0]), root: Root::at(0) }.by_messages(step).await?;
    Scatter { send, recv: Some(call.recv.clone()), root: Root::at(0), even: false }.by_messages(step).await
}

/// A gather in each domain, an allgather among the leaders, and a broadcast in each domain, of blocks packed by domain.
/// This rank's block is already in `recv`.
pub async fn allgather<N: Network>(step: Step<'_, N>, recv: &Blocks) -> Result<()> {
    let (level, root) = (&step.network.levels().level, Root::at(0));
    let bytes_of = |ranks: &[usize]| ranks.iter().map(|&rank| recv.block_bytes(rank)).sum();
    let packed = staging(recv.total_bytes(step.size()))?;
    let by_domain = split(&packed, level.domains().map(bytes_of));
    let blocks_in = |domain: &Buffer, ranks: &[usize]| split(domain, ranks.iter().map(|&rank| recv.block_bytes(rank)));

    let (here, even) = (&by_domain[level.domain_of(step.rank())], recv.whole().is_some());
    let gathered = is_leader(step).then(|| match even {
        true => Blocks::Even { all: here.clone(), each: recv.block_bytes(0) },
        false => Blocks::Varied(blocks_in(here, level.around(step.rank()))),
    });
    in_domain(step, Gather { send: Some(recv.block(step.rank())), recv: gathered, root, even }).await?;
    among_leaders(step, Allgather { send: None, recv: Blocks::Varied(by_domain.clone()) }).await?;
    in_domain(step, Bcast { data: packed.clone(), root }).await?;

    for (domain, ranks) in by_domain.iter().zip(level.domains()) {
        for (block, &rank) in blocks_in(domain, ranks).iter().zip(ranks) {
            step.copy(block, &recv.block(rank))?;
        }
    }
    Ok(())
}
