//! Alltoall, of even or varied blocks. Here n is what one rank sends.

use super::leaders;
use super::prelude::*;
use crate::coll::selection::LONGEST_EXCHANGED;

impl Perform for Alltoall {
    async fn over_messages<N: Network>(&self, step: Step<'_, N>, algorithm: Algorithm) -> Result<()> {
        let (recv, even) = (&self.recv, self.recv.whole().is_some());
        let send = self.send.as_ref().unwrap_or(recv);
        let announced = match (algorithm, send.whole(), recv.whole()) {
            (Algorithm::Bruck, Some(input), Some(all)) if !step.is_inter() => {
                return Box::pin(bruck(step, input, all)).await;
            }
            (Algorithm::Leaders, ..) => Some(Box::pin(leaders::alltoall(step, send, recv)).await?),
            _ => None,
        };
        // Empty blocks among varied ones are not sent, so a sparse exchange costs only what it moves.
        let shortest = if announced.is_some() { LONGEST_EXCHANGED + 1 } else { usize::from(!even) };
        let outgoing = |rank| Some(send.block(rank)).filter(|block| block.bytes() >= shortest);
        let is_coming = |rank| announced.as_ref().map_or_else(|| recv.block_bytes(rank) >= shortest, |long| long[rank]);
        let incoming = |rank| is_coming(rank).then(|| recv.block(rank));
        if self.send.is_none() {
            return Box::pin(swap_in_place(step, outgoing, incoming)).await;
        }
        let window = if algorithm == Algorithm::Pairwise { 2 } else { WINDOW };
        let mut in_flight = shifted(step, outgoing, incoming, even, window).await?;
        if !step.is_inter() {
            step.copy_block(&send.block(step.rank()), &recv.block(step.rank()), even)?;
        }
        in_flight.finish().await
    }
}

/// In round k each rank sends to the rank k after it: (p - 1) α + nβ, in p (p - 1) messages. Returns the last transfers.
///
/// With a `window` of two transfers this is the pairwise exchange; a wider one overlaps rounds.
pub async fn shifted<'a, N: Network>(
    step: Step<'a, N>, outgoing: impl Fn(usize) -> Option<Buffer>, incoming: impl Fn(usize) -> Option<Buffer>,
    exact: bool, window: usize,
) -> Result<InFlight<'a, N>> {
    let (rank, rounds) = (step.rank(), step.size().max(step.peers()));
    let addressed = |peer: usize| Some(peer % rounds).filter(|&peer| peer < step.peers());
    let mut in_flight = InFlight::new();
    for round in usize::from(!step.is_inter())..rounds {
        in_flight.drain_to(window - 2).await?;
        if let Some(to) = addressed(rank + round)
            && let Some(block) = outgoing(to)
        {
            in_flight.push(step.send(to, &block));
        }
        if let Some(from) = addressed(rank + rounds - round)
            && let Some(block) = incoming(from)
        {
            in_flight.push(step.recv_block(from, &block, exact));
        }
    }
    Ok(in_flight)
}

/// In round k the ranks whose sum is k swap blocks: p α + nβ, in p (p - 1) messages, with room for one block.
async fn swap_in_place<N: Network>(
    step: Step<'_, N>, outgoing: impl Fn(usize) -> Option<Buffer>, incoming: impl Fn(usize) -> Option<Buffer>,
) -> Result<()> {
    let size = step.size();
    let spare = staging((0..size).filter_map(&outgoing).map(|block| block.bytes()).max().unwrap_or(0))?;
    for peer in (0..size).map(|round| (round + size - step.rank()) % size).filter(|&peer| peer != step.rank()) {
        let mut in_flight = InFlight::new();
        if let Some(block) = outgoing(peer) {
            step.copy(&block, &spare)?;
            in_flight.push(step.send(peer, &spare.slice(0, block.bytes())));
        }
        incoming(peer).into_iter().for_each(|block| in_flight.push(step.recv(peer, &block)));
        in_flight.finish().await?;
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
