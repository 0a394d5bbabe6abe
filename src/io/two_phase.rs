//! Two-phase access: aggregators read or write long stretches of the file for all ranks.
//!
//! A cycle covers one window of the file for each aggregator, side by side, from the lowest byte that is still due.
//! Each step ends with one exchange of headers between all ranks, and works on up to three cycles:
//!
//! | | this step's cycle | the one before | the one before that |
//! |---|---|---|---|
//! | write | ranks deposit their pieces | aggregators write | |
//! | read | ranks ask for their pieces | aggregators read | ranks collect |
//!
//! Every header carries its sender's next offset and error, so all ranks plan the same next cycle, or stop together.
//! Data that cannot be copied through shared memory follows the headers, straight from its source to its place.

use super::access::Access;
use super::collective::Timing;
use super::coverage::Coverage;
use super::party::decode;
use super::slots::Slots;
use super::transfer::{Method, Transfer};
use super::{Direction, Pace};
use crate::datatype::{Buffer, Layout};
use crate::error::Result;
use crate::os::memory::MIN_PAGE;
use crate::runtime::wire::Wire;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

/// What one rank tells another in a step.
#[derive(Serialize, Deserialize)]
pub struct Header {
    /// The sender's lowest offset that no cycle has covered, or what went wrong on it.
    next: Result<Option<u64>>,
    /// To an aggregator: the sender's pieces of its window, counted from the window's start.
    claim: Option<Claim>,
    /// From an aggregator: how much of the read that was claimed two steps ago lies before the end of the file.
    reply: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    pieces: Layout,
    /// Whether the sender cannot reach the aggregator's buffers.
    by_message: bool,
}

/// An aggregator's answer to a claim of a read.
struct Reply {
    rank: usize,
    bytes: usize,
    /// What to send, if the rank cannot take it itself.
    message: Option<Buffer>,
}

/// A rank's own pieces of one window.
struct Share {
    aggregator: usize,
    /// Where they start in the packed form of the rank's memory.
    position: usize,
    pieces: Layout,
}

/// An aggregator's work for one cycle.
struct Duty {
    cycle: usize,
    offset: u64,
    /// With the rank that made each.
    claims: Vec<(usize, Claim)>,
}

/// One rank's side of a call.
struct Cycles<'a> {
    access: &'a Access,
    timing: &'a Timing,
    slots: Rc<Slots>,
    window: usize,
    /// Windows start at multiples of this.
    alignment: u64,
    /// Which aggregator this rank is, if any.
    role: Option<usize>,
    places: Layout,
    memory: Buffer,
}

/// The size of the windows, and the multiple at which they start: whole stripes or pages, if the buffers hold one.
fn geometry(access: &Access, span: &Range<u64>) -> (usize, u64) {
    let hints = &access.hints;
    let alignment =
        hints.stripe.into_iter().chain([MIN_PAGE as u64]).find(|&unit| unit <= hints.buffer_size).unwrap_or(1);
    let even_share = (span.end - span.start + span.start % alignment).div_ceil(hints.aggregators.len() as u64);
    (even_share.next_multiple_of(alignment).min(hints.buffer_size / alignment * alignment) as usize, alignment)
}

/// Collective. `span` covers all ranks' places, which are ascending. Returns the bytes that this rank moved.
pub async fn perform(
    access: &Access, span: Range<u64>, places: Layout, memory: Buffer, timing: &Timing,
) -> Result<usize> {
    let (file, hints) = (&access.file, &access.hints);
    let (window, alignment) = geometry(access, &span);
    let slots = match file.slots.take().filter(|slots| slots.suit(hints, window)) {
        Some(slots) => slots,
        None => Rc::new(Slots::new(&file.party, hints, window).await?),
    };
    file.slots.replace(Some(slots.clone()));
    if access.method.direction == Direction::Write {
        access.storage.disk.mark_dirty();
    }
    let role = hints.aggregators.iter().position(|&rank| rank == file.party.rank().0);
    Cycles { access, timing, slots, window, alignment, role, places, memory }.run(span.start).await
}

/// What an aggregator has to tell after a duty.
type Served = Result<Vec<Reply>>;

impl Cycles<'_> {
    fn is_write(&self) -> bool {
        self.access.method.direction == Direction::Write
    }

    async fn run(&self, first_offset: u64) -> Result<usize> {
        let (mut next, mut claimed, mut moved) = (Some(first_offset), 0, self.places.size());
        let (mut duty, mut served, mut coverage) = (None, Ok(Vec::new()), Coverage::default());
        // The shares of the last two cycles, for as long as there were any.
        let mut underway = VecDeque::from([None, None]);
        for cycle in 0.. {
            let start = next.map(|offset| offset - offset % self.alignment);
            let due = underway.pop_front().flatten().filter(|_| !self.is_write());
            let mut shares = None;
            let exchange = async {
                shares = start.map(|start| self.shares(start, &mut claimed));
                let (shares, due) = (shares.as_deref().unwrap_or_default(), due.as_deref().unwrap_or_default());
                self.exchange(cycle, shares, claimed, served, due).await
            };
            let service = self.timing.disk.time(self.serve(duty.take(), &mut coverage));
            // Writers of one file take turns at its lock, so every other one copies while its neighbours write.
            let received = if self.role.is_some_and(|index| index % 2 == 1) || !self.access.hints.is_local {
                let both = join(service, exchange).await;
                served = both.0;
                both.1
            } else {
                let both = join(exchange, service).await;
                served = both.1;
                both.0
            };
            let mut headers;
            (headers, next) = received?;
            duty = start.and_then(|start| self.duty(cycle, start, &mut headers));
            underway.push_back(shares);
            if let Some(shares) = due {
                moved = self.timing.exchange.time(async { self.collect(cycle - 2, shares, &headers, moved) }).await;
            }
            if underway.iter().all(Option::is_none) {
                break;
            }
        }
        Ok(moved)
    }

    /// One step's messages. `due` are the shares of the read that is answered now. Also returns the next offset.
    async fn exchange(
        &self, cycle: usize, shares: &[Share], claimed: usize, served: Served, due: &[Share],
    ) -> Result<(Vec<Header>, Option<u64>)> {
        let party = &self.access.file.party;
        let mine = self.timing.exchange.time(async { self.headers(cycle, shares, claimed, &served) }).await;
        let headers = party.team.ialltoallv_bytes(mine).await?;
        let headers = headers.iter().map(|bytes| decode(bytes)).collect::<Result<Vec<Header>>>()?;
        let next = lowest_next(&headers)?;
        // By rank: this rank's memory, and this aggregator's buffer.
        let [mut own, mut held] = [(); 2].map(|()| vec![Buffer::empty(); party.size()]);
        let moving = if self.is_write() { shares } else { due };
        for share in moving.iter().filter(|share| !self.slots.reach(share.aggregator)) {
            let bytes = if self.is_write() { share.pieces.size() } else { self.answer(share, &headers) };
            let part = self.memory.layout().clip(share.position..share.position + bytes);
            // SAFETY: it is a part of the buffer's own layout.
            own[self.access.hints.aggregator(share.aggregator).index()] =
                unsafe { self.memory.view(0, 1, part.into()) };
        }
        for Reply { rank, message, .. } in served? {
            held[rank] = message.unwrap_or_else(Buffer::empty);
        }
        for (rank, Header { claim, .. }) in headers.iter().enumerate().filter(|_| self.is_write()) {
            if let Some((Claim { pieces, by_message: true }, role)) = claim.as_ref().zip(self.role) {
                held[rank] = self.slot(role, cycle, pieces);
            }
        }
        let (send, recv) = if self.is_write() { (own, held) } else { (held, own) };
        party.team.ialltoallv(send, recv).await?;
        Ok((headers, next))
    }

    fn window_start(&self, start: u64, aggregator: usize) -> isize {
        (start as isize).saturating_add_unsigned(aggregator * self.window)
    }

    /// This rank's part of the cycle that begins at `start`. `claimed` counts its bytes in all cycles so far.
    fn shares(&self, start: u64, claimed: &mut usize) -> Vec<Share> {
        let mut shares = Vec::new();
        while let Some(offset) = self.offset_of(*claimed) {
            let aggregator = (offset - start) as usize / self.window;
            if aggregator >= self.access.hints.aggregators.len() {
                break;
            }
            let range = *claimed..self.places.bytes_below(self.window_start(start, aggregator + 1));
            *claimed = range.end;
            let pieces = self.places.clip(range.clone()).shifted(-self.window_start(start, aggregator));
            shares.push(Share { aggregator, position: range.start, pieces });
        }
        shares
    }

    fn offset_of(&self, position: usize) -> Option<u64> {
        (position < self.places.size()).then(|| self.places.displacement_of(position) as u64)
    }

    /// Deposits the shares of a write, and makes the header for each rank.
    fn headers(&self, cycle: usize, shares: &[Share], claimed: usize, served: &Served) -> Vec<Vec<u8>> {
        let next = served.as_ref().map(|_| self.offset_of(claimed)).map_err(Clone::clone);
        let blank = |_| Header { next: next.clone(), claim: None, reply: None };
        let mut headers: Vec<_> = (0..self.access.file.party.size()).map(blank).collect();
        for share in shares {
            headers[self.access.hints.aggregator(share.aggregator).index()].claim = Some(self.claim(cycle, share));
        }
        for reply in served.iter().flatten() {
            headers[reply.rank].reply = Some(reply.bytes as u64);
        }
        headers.iter().map(Wire::encode).collect()
    }

    fn claim(&self, cycle: usize, Share { aggregator, position, pieces }: &Share) -> Claim {
        let by_message = !self.slots.reach(*aggregator);
        if self.is_write() && !by_message {
            self.slot(*aggregator, cycle, pieces).copy_range(0, &self.memory, *position, pieces.size());
        }
        Claim { pieces: pieces.clone(), by_message }
    }

    fn slot(&self, aggregator: usize, cycle: usize, pieces: &Layout) -> Buffer {
        self.slots.view(aggregator, cycle, pieces.clone().into()).expect("the aggregator's buffers are within reach")
    }

    fn duty(&self, cycle: usize, start: u64, headers: &mut [Header]) -> Option<Duty> {
        let offset = self.window_start(start, self.role?) as u64;
        let claims = headers.iter_mut().enumerate().filter_map(|(rank, header)| Some((rank, header.claim.take()?)));
        Some(Duty { cycle, offset, claims: claims.collect() }).filter(|duty| !duty.claims.is_empty())
    }

    async fn serve(&self, duty: Option<Duty>, coverage: &mut Coverage) -> Served {
        let Some((Duty { cycle, offset, claims }, role)) = duty.zip(self.role) else { return Ok(Vec::new()) };
        let slot = |pieces: &Layout| self.slot(role, cycle, pieces);
        let transfer = async |pieces: Layout| {
            let (memory, places) = (slot(&pieces), pieces.shifted(offset as isize));
            // Over a network, the exchange goes on while the worker thread waits for the file system.
            let pace = if self.access.hints.is_local { self.access.pace } else { Pace::Background };
            let method = Method { is_atomic: false, ..self.access.method };
            Transfer { method, places, memory }.perform(&self.access.storage, pace).await
        };
        if self.is_write() {
            let pieces = claims.into_iter().map(|(_, claim)| claim.pieces).collect();
            return transfer(coverage.union(pieces, self.window)?).await.map(|_| Vec::new());
        }
        let spans = claims.iter().map(|(_, claim)| claim.pieces.survey().span);
        let span = spans.reduce(|all, span| all.start.min(span.start)..all.end.max(span.end)).unwrap_or_default();
        let end = span.start + transfer(Layout::run(span.start, span.len())).await? as isize;
        let reply = |(rank, Claim { pieces, by_message })| {
            let bytes = Layout::bytes_below(&pieces, end);
            Reply { rank, bytes, message: by_message.then(|| slot(&pieces.clip(0..bytes))) }
        };
        Ok(claims.into_iter().map(reply).collect())
    }

    /// The bytes of a share that were read.
    fn answer(&self, share: &Share, headers: &[Header]) -> usize {
        let reply = headers[self.access.hints.aggregator(share.aggregator).index()].reply;
        reply.expect("an aggregator answers every claim, or reports an error") as usize
    }

    /// Takes what the aggregators read. Returns `limit`, or the position at which the file ended if that is lower.
    fn collect(&self, cycle: usize, shares: Vec<Share>, headers: &[Header], mut limit: usize) -> usize {
        for share in shares {
            let (bytes, Share { aggregator, position, pieces }) = (self.answer(&share, headers), share);
            if self.slots.reach(aggregator) {
                self.memory.copy_range(position, &self.slot(aggregator, cycle, &pieces), 0, bytes);
            }
            if bytes < pieces.size() {
                limit = limit.min(position + bytes);
            }
        }
        limit
    }
}

/// The lowest offset that any rank still needs, or the lowest rank's error.
fn lowest_next(headers: &[Header]) -> Result<Option<u64>> {
    headers.iter().enumerate().try_fold(None, |lowest, (rank, header)| match &header.next {
        Ok(next) => Ok(next.iter().copied().chain(lowest).min()),
        Err(error) => Err(error.clone().context(format_args!("on aggregator rank {rank}"))),
    })
}

/// Runs both to their ends, polling `first` first.
async fn join<A, B>(first: impl Future<Output = A>, second: impl Future<Output = B>) -> (A, B) {
    let (mut first, mut second, mut results) = (pin!(first), pin!(second), (None, None));
    poll_fn(|context| {
        if results.0.is_none()
            && let Poll::Ready(result) = first.as_mut().poll(context)
        {
            results.0 = Some(result);
        }
        if results.1.is_none()
            && let Poll::Ready(result) = second.as_mut().poll(context)
        {
            results.1 = Some(result);
        }
        match results {
            (Some(_), Some(_)) => Poll::Ready(results.0.take().zip(results.1.take()).expect("both have ended")),
            _ => Poll::Pending,
        }
    })
    .await
}
