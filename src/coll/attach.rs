//! How the ranks of one host agree to use slots.

use super::calls::{Allreduce, Bcast, Operands, Root};
use super::hierarchy::Hierarchy;
use super::slots::{Geometry, Region};
use super::step::{Network, Perform, Step};
use super::stream::{Attached, Permit};
use crate::datatype::{Buffer, Datatype};
use crate::error::Result;
use crate::op::{Builtin, Reduction};
use crate::os::lock::Guarded;
use crate::os::memory::{self, Mapping, Ticket};
use crate::pml::{self, Members};
use std::cell::Cell;
use std::fs::File;
use std::rc::Rc;

/// Of blocking calls, and as many of the others. Further streams keep to messages, which bounds a process's mappings and
/// memory.
const MOST_REGIONS: usize = 128;

static REGIONS: Guarded<[Cell<usize>; 2]> = Guarded::new([const { Cell::new(0) }; 2]);

/// Collective, over messages. All ranks get `None` if one is short of mappings, memory or descriptors.
pub async fn attach<N: Network>(
    step: Step<'_, N>, members: &Members, hierarchy: &Hierarchy, blocks: bool,
) -> Result<Option<Box<Attached>>> {
    let (me, ranks) = (step.rank(), step.size());
    let map = |file: &File| Mapping::new(file, Geometry::bytes_for(ranks)).ok();
    let created = (me == 0).then(|| memory::create_file().ok()).flatten();
    let own = created.as_ref().and_then(map);
    // Unless the call blocks, the owner may be outside MPI when another rank asks it for the file.
    let offer = if blocks { Ticket::of } else { Ticket::without_handover };
    let ticket = created.as_ref().filter(|_| own.is_some()).and_then(|file| offer(file).ok());
    let ticket = broadcast(step, ticket.unwrap_or_default()).await?;
    let mapping = if me == 0 { own } else { ticket.open().ok().as_ref().and_then(map) };
    let mapping = mapping.filter(|mapping| Geometry::reserve_head(mapping, me, ranks).is_ok());
    let permit = Permit::take(&REGIONS[usize::from(blocks)], MOST_REGIONS);
    let sleepers: Option<Vec<_>> = members.iter().map(pml::sleeper_of).collect();
    let can = mapping.is_some() && permit.is_some() && sleepers.is_some();
    let [all_can, all_have_cores] = hold_everywhere(step, [can, pml::has_own_core()]).await?;
    let (true, Some(mapping), Some(permit), Some(sleepers)) = (all_can, mapping, permit, sleepers) else {
        return Ok(None);
    };
    let mut region = Region::new(Rc::new(mapping), me, Geometry::new(ranks, !all_have_cores), hierarchy);
    region.sleepers = sleepers;
    Ok(Some(Box::new(Attached { region, _permit: permit })))
}

async fn broadcast<N: Network>(step: Step<'_, N>, ticket: Ticket) -> Result<Ticket> {
    let data = Buffer::from_bytes(ticket.to_words().map(u64::to_ne_bytes).concat());
    Bcast { data: data.clone(), root: Root::at(0) }.by_messages(step).await?;
    let bytes = data.to_bytes();
    Ok(Ticket::from_words(std::array::from_fn(|word| u64::from_ne_bytes(bytes.as_chunks().0[word]))))
}

/// Which of the facts are true on every rank.
async fn hold_everywhere<N: Network, const FACTS: usize>(
    step: Step<'_, N>, facts: [bool; FACTS],
) -> Result<[bool; FACTS]> {
    let (recv, op) =
        (Buffer::from_bytes(facts.map(u8::from).to_vec()), Reduction::builtin(Builtin::Band, &Datatype::byte())?);
    Allreduce(Operands { send: None, recv: recv.clone(), op }).by_messages(step).await?;
    let bytes = recv.to_bytes();
    Ok(std::array::from_fn(|fact| bytes[fact] != 0))
}
