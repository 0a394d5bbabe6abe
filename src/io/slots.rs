//! The aggregators' cycle buffers. Ranks of the same host map them, and copy their data in or out themselves.

use super::hints::Hints;
use super::party::{Party, decode};
use crate::datatype::{Buffer, Datatype};
use crate::error::Result;
use crate::os::memory::{self, MIN_PAGE, Mapping, Ticket};
use crate::pml;
use crate::runtime::wire::Wire;
use std::fs::File;

/// While one cycle's data is copied in, the previous one's is on its way to the file, and the one before may still be
/// with a slow aggregator. Reads mirror that.
pub const DEPTH: usize = 3;

pub struct Slots {
    aggregators: Vec<u32>,
    /// The size of one buffer.
    capacity: usize,
    /// For each aggregator, its `DEPTH` buffers, if this process can reach them.
    memory: Vec<Option<Buffer>>,
    _mappings: Vec<Mapping>,
    /// Other ranks open this process's buffers through the descriptor.
    _own_file: Option<File>,
}

fn create(bytes: usize) -> std::io::Result<(Ticket, Mapping, File)> {
    let file = memory::create_file()?;
    let mapping = Mapping::new(&file, bytes)?;
    mapping.reserve(0..bytes)?;
    Ok((Ticket::of(&file)?, mapping, file))
}

impl Slots {
    /// Collective. An aggregator that gets no shared memory uses its own, and is then sent its data in messages.
    pub async fn new(party: &Party, hints: &Hints, window: usize) -> Result<Self> {
        let capacity = window.next_multiple_of(MIN_PAGE);
        let bytes = DEPTH * capacity;
        let is_aggregator = hints.aggregators.contains(&party.rank().0);
        let shared = is_aggregator.then(|| create(bytes).ok()).flatten();
        let private =
            (is_aggregator && shared.is_none()).then(|| Buffer::scratch(bytes, &Datatype::byte())).transpose();
        let offer = private.as_ref().map(|_| shared.as_ref().map(|shared| shared.0)).map_err(Clone::clone);
        let offers = party.team.iallgatherv_bytes(&offer.encode()).await?;
        let tickets = offers.iter().map(|offer| decode(offer)?).collect::<Result<Vec<Option<Ticket>>>>()?;
        let (mut own_mapping, own_file) = shared.map(|(_, mapping, file)| (mapping, file)).unzip();
        let (mut memory, mut mappings, private) = (Vec::new(), Vec::new(), private?);
        for rank in (0..hints.aggregators.len()).map(|index| hints.aggregator(index)) {
            let mapping = match tickets[rank.index()] {
                _ if rank == party.rank() => own_mapping.take(),
                Some(ticket) if pml::shares_memory(party.peer(rank)) => {
                    ticket.open().and_then(|file| Mapping::new(&file, bytes)).ok()
                }
                _ => None,
            };
            // SAFETY: the mapping lives as long as `self`, which outlives each call that uses the buffers.
            let mapped =
                mapping.as_ref().map(|mapping| unsafe { Buffer::from_raw(mapping.base(), bytes, Datatype::byte()) });
            memory.push(mapped.or_else(|| private.clone().filter(|_| rank == party.rank())));
            mappings.extend(mapping);
        }
        Ok(Self { aggregators: hints.aggregators.clone(), capacity, memory, _mappings: mappings, _own_file: own_file })
    }

    pub fn suit(&self, hints: &Hints, window: usize) -> bool {
        self.aggregators == hints.aggregators && window <= self.capacity
    }

    pub fn reach(&self, aggregator: usize) -> bool {
        self.memory[aggregator].is_some()
    }

    /// The bytes of an aggregator's buffer for a cycle that `pieces` picks, if this process can reach it.
    pub fn view(&self, aggregator: usize, cycle: usize, pieces: Datatype) -> Option<Buffer> {
        let span = pieces.true_lb()..pieces.true_lb() + pieces.true_extent();
        assert!(span.start >= 0 && span.end as usize <= self.capacity, "bytes {span:?} are outside a cycle buffer");
        // SAFETY: the memory has that many buffers, and the pieces lie within one.
        Some(unsafe { self.memory[aggregator].as_ref()?.view((cycle % DEPTH * self.capacity) as isize, 1, pieces) })
    }
}
