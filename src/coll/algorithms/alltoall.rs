//! Alltoall, of even or varied blocks. Here n is what one rank sends.

use super::prelude::*;

impl Perform for Alltoall {
    async fn perform<N: Network>(&self, step: Step<'_, N>) -> Result<()> {
        let recv = &self.recv;
        let even = recv.whole().is_some() && !step.is_inter();
        let algorithm = step.choose(Kind::Alltoall, recv.block_bytes(0), even);
        match (algorithm, &self.send, recv.whole()) {
            (Algorithm::Bruck, send, Some(all)) => {
                let input = send.as_ref().and_then(Blocks::whole).unwrap_or(all);
                Box::pin(bruck(step, input, all)).await
            }
            (_, None, _) => Box::pin(swap_in_place(step, recv)).await,
            (Algorithm::Pairwise, Some(send), _) => shifted(step, |rank| send.block(rank), recv, 2).await,
            (_, Some(send), _) => shifted(step, |rank| send.block(rank), recv, WINDOW).await,
        }
    }
}

/// In round k each rank sends to the rank k after it: (p - 1) α + nβ, in p (p - 1) messages.
///
/// With a `window` of two transfers this is the pairwise exchange; a wider one overlaps rounds. Empty blocks among
/// varied ones are not sent, so a sparse exchange costs only what it moves.
pub async fn shifted<N: Network>(
    step: Step<'_, N>, send: impl Fn(usize) -> Buffer, recv: &Blocks, window: usize,
) -> Result<()> {
    let (rank, rounds) = (step.rank(), step.size().max(step.peers()));
    let even = recv.whole().is_some();
    let wanted = |block: &Buffer| block.bytes() > 0 || even;
    let addressed = |peer: usize| Some(peer % rounds).filter(|&peer| peer < step.peers());
    let mut in_flight = InFlight::new();
    for round in usize::from(!step.is_inter())..rounds {
        in_flight.drain_to(window - 2).await?;
        if let Some((to, block)) = addressed(rank + round).map(|to| (to, send(to)))
            && wanted(&block)
        {
            in_flight.push(step.send(to, &block));
        }
        if let Some((from, block)) = addressed(rank + rounds - round).map(|from| (from, recv.block(from)))
            && wanted(&block)
        {
            in_flight.push(step.recv_block(from, &block, even));
        }
    }
    if !step.is_inter() {
        step.copy_block(&send(rank), &recv.block(rank), even)?;
    }
    in_flight.finish().await
}

/// In round k the ranks whose sum is k swap blocks: p α + nβ, in p (p - 1) messages, with room for one block.
async fn swap_in_place<N: Network>(step: Step<'_, N>, blocks: &Blocks) -> Result<()> {
    let size = step.size();
    let spare = staging((0..size).map(|rank| blocks.block_bytes(rank)).max().unwrap_or(0))?;
    for peer in (0..size).map(|round| (round + size - step.rank()) % size) {
        let block = blocks.block(peer);
        if peer != step.rank() && (block.bytes() > 0 || blocks.whole().is_some()) {
            let outgoing = spare.slice(0, block.bytes());
            step.copy(&block, &outgoing)?;
            step.exchange(peer, &outgoing, peer, &block).await?;
        }
    }
    Ok(())
}

/// Bruck: a block moves on by each power of two in its distance. lg p (α + nβ / 2), in p lg p messages.
async fn bruck<N: Network>(step: Step<'_, N>, send: &Buffer, recv: &Buffer) -> Result<()> {
    let size = step.size();
    let each = recv.bytes() / size;
    let packed = staging(recv.bytes())?;
    step.copy_block(send, &packed, true)?;
    // Indexed by the distance that a block travels in all.
    let mut held = packed.to_bytes();
    held.rotate_left(step.rank() * each);
    for distance in distances(size) {
        let moving = || {
            let firsts = (distance..size).step_by(2 * distance);
            firsts.map(|first| first * each..size.min(first + distance) * each)
        };
        let mut outgoing = Vec::with_capacity(held.len() / 2);
        moving().for_each(|run| outgoing.extend_from_slice(&held[run]));
        let incoming = packed.slice(0, outgoing.len());
        step.exchange(step.after(distance), &Buffer::from_bytes(outgoing), step.before(distance), &incoming).await?;
        let mut offset = 0;
        for run in moving() {
            let length = run.len();
            incoming.pack(offset, &mut held[run]);
            offset += length;
        }
    }
    for distance in 0..size {
        recv.unpack(step.before(distance) * each, &held[distance * each..][..each]);
    }
    Ok(())
}
