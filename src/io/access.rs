//! Data calls: checking them, finding their place in the file, and converting their data.

use super::breach::{MPICH, OPEN_MPI, unless_under};
use super::failure::zeros;
use super::hints::{Hints, Switch};
use super::party::Turn;
use super::representation::Cutter;
use super::transfer::{Method, Storage, Transfer};
use super::view::check_not_negative;
use super::{Converter, Direction, File, Memory, Pace, View, collective};
use crate::datatype::{Buffer, Datatype, Layout, Mirror};
use crate::error::Result;
use crate::pml::Status;
use crate::{error, inspect};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

/// The most data that is converted to or from a file's representation at a time.
const CONVERSION_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// In etypes.
    At(i64),
    Individual,
    /// A collective call takes the ranks in order.
    Shared,
}

/// The form of a data call.
#[derive(Clone, Copy, Debug)]
pub struct AccessForm {
    pub direction: Direction,
    pub position: Position,
    pub is_collective: bool,
    pub pace: Pace,
}

/// What a data call works with, as it was when the call began.
pub(super) struct Access {
    pub file: Rc<File>,
    pub storage: Arc<Storage>,
    pub hints: Rc<Hints>,
    pub method: Method,
    pub pace: Pace,
    view: Rc<View>,
}

/// A checked call's memory, and its size in the file.
struct Data {
    /// On the host.
    memory: Memory,
    mirror: Mirror,
    bytes: usize,
}

/// The position in the view of a call's first byte.
enum Start {
    Known(u64),
    Asked(Pin<Box<dyn Future<Output = Result<u64>>>>),
    InRankOrder,
}

impl File {
    /// Begins a data call, and moves the file pointer. The future must be polled to its end.
    ///
    /// A blocking collective call with a bad argument takes part with no data, so that the other ranks are not left
    /// waiting, and fails at its end. Any other fails here.
    pub fn access(
        self: &Rc<Self>, form: AccessForm, memory: Result<Memory>,
    ) -> Result<impl Future<Output = Result<Status>> + use<>> {
        let access = Access::new(self, form)?;
        let data = memory.and_then(|memory| access.check(form, memory));
        let data = if form.is_collective && form.pace == Pace::Blocking { data } else { Ok(data?) };
        let bytes = data.as_ref().map_or(0, |data| data.bytes as u64);
        let start = match form.position {
            Position::At(offset) => Start::Known(access.view.bytes_of(offset as u64)),
            Position::Individual => Start::Known(self.position.replace(self.position.get().saturating_add(bytes))),
            Position::Shared if form.is_collective => Start::InRankOrder,
            Position::Shared => Start::Asked(Box::pin(self.shared.advance(bytes))),
        };
        let turn = form.is_collective.then(|| self.party.next_turn());
        Ok(async move { access.perform(turn, start, data).await.map(Status::of_bytes) })
    }
}

impl Drop for Access {
    fn drop(&mut self) {
        self.file.pending.set(self.file.pending.get() - 1);
    }
}

impl Access {
    fn new(file: &Rc<File>, AccessForm { direction, pace, .. }: AccessForm) -> Result<Self> {
        let (storage, hints) = (file.storage()?, file.hints.borrow().clone());
        let sieving = if direction == Direction::Read { hints.sieve_read } else { hints.sieve_write };
        let method =
            Method { direction, is_atomic: file.is_atomic(), sieves: sieving != Switch::Disable, is_contended: false };
        file.pending.set(file.pending.get() + 1);
        Ok(Self { file: file.clone(), storage, hints, method, pace, view: file.view() })
    }

    fn check(&self, form: AccessForm, memory: Memory) -> Result<Data> {
        let is_write = form.direction == Direction::Write;
        let bytes = self.view.representation().stored_size(&memory.buffer)?;
        let permitted = if is_write { self.file.require_writable() } else { self.file.require_readable() };
        if bytes == 0 { unless_under(MPICH, permitted) } else { permitted }?;
        if form.position != Position::Shared {
            self.file.require_seekable()?;
        }
        if let Position::At(offset) = form.position {
            let checked = check_not_negative("offset", offset);
            if bytes == 0 { unless_under(OPEN_MPI, checked) } else { checked }?;
        }
        if is_write && bytes > 0 && self.view.is_empty() {
            unless_under(OPEN_MPI, Err(error!(Type, "the view's filetype has no room for {bytes} bytes")))?;
        }
        unless_under(OPEN_MPI, self.view.check_whole_etypes(bytes))?;
        inspect::moved(if is_write { inspect::Direction::Out } else { inspect::Direction::In }, memory.buffer.bytes());
        let is_converted = self.view.representation().converter.is_some();
        let mirror = if is_converted { Mirror::typed(&memory.buffer) } else { Mirror::packed(&memory.buffer) }?;
        if is_write {
            mirror.download()?;
        }
        Ok(Data { memory: Memory { buffer: mirror.host.clone(), ..memory }, mirror, bytes })
    }

    /// Returns the bytes of memory that were moved.
    async fn perform(&self, turn: Option<Turn>, start: Start, data: Result<Data>) -> Result<usize> {
        if let Some(turn) = &turn {
            turn.come().await;
        }
        let position = match start {
            Start::Known(position) => position,
            Start::Asked(position) => position.await?,
            Start::InRankOrder => self.claim_in_order(data.as_ref().map_or(0, |data| data.bytes as u64)).await?,
        };
        let placed = data.and_then(|data| Ok((self.view.places(position, data.bytes)?, data)));
        let (places, Data { memory, mirror, .. }) = match placed {
            Ok(placed) => placed,
            Err(error) if turn.is_none() => return Err(error),
            Err(error) => {
                let stand_in = self.collectively(Layout::EMPTY, Buffer::empty()).await;
                return stand_in.and(Err(error));
            }
        };
        let moved = match &self.view.representation().converter {
            None if turn.is_some() => self.collectively(places, memory.buffer).await,
            None => self.directly(places, memory.buffer).await,
            Some(converter) => {
                if turn.is_some() {
                    self.collectively(Layout::EMPTY, Buffer::empty()).await?;
                }
                Box::pin(self.converting(&**converter, places, memory)).await
            }
        }?;
        mirror.upload_first(if self.method.direction == Direction::Read { moved } else { 0 }).map(|()| moved)
    }

    /// Boxed, to keep the future of an independent call small.
    fn collectively(&self, places: Layout, memory: Buffer) -> Pin<Box<impl Future<Output = Result<usize>>>> {
        Box::pin(collective::perform(self, places, memory))
    }

    async fn directly(&self, places: Layout, memory: Buffer) -> Result<usize> {
        Transfer { method: self.method, places, memory }.perform(&self.storage, self.pace).await
    }

    /// Takes room for all ranks from the shared pointer, and returns where this rank's starts.
    async fn claim_in_order(&self, bytes: u64) -> Result<u64> {
        let party = &self.file.party;
        let words = |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect::<Vec<_>>();
        let counts = words(party.team.iallgather_bytes(&bytes.to_le_bytes()).await?);
        let start = if party.is_leader() { self.file.shared.advance(counts.iter().sum()).await? } else { 0 };
        let start = Buffer::from_bytes(start.to_le_bytes().to_vec());
        party.team.ibcast(&start, super::party::LEADER).await?;
        Ok(words(start.to_bytes()).iter().chain(&counts[..party.rank().index()]).sum())
    }

    async fn converting(&self, converter: &dyn Converter, places: Layout, memory: Memory) -> Result<usize> {
        let (datatype, direction) = (memory.buffer.datatype(), self.method.direction);
        let total = if places.size() == 0 { 0 } else { memory.buffer.elements() };
        let cutter = Cutter::new(datatype, converter)?;
        // An atomic access must be one transfer.
        let batch = if self.method.is_atomic { total } else { cutter.elements_within(CONVERSION_BYTES) };
        let (mut elements, mut bytes) = (0, 0);
        while elements < total {
            let wanted = elements..total.min(elements + batch);
            let mut stored = zeros(cutter.fit(wanted.clone(), usize::MAX)?.1)?;
            if direction == Direction::Write {
                converter.convert(direction, &memory, wanted.clone(), &mut stored)?;
            }
            // SAFETY: the vector outlives the transfer, which is polled to its end.
            let buffer = unsafe { Buffer::from_raw(stored.as_mut_ptr(), stored.len(), Datatype::byte()) };
            let moved = self.directly(places.clip(bytes..bytes + stored.len()), buffer).await?;
            let (count, length) = cutter.fit(wanted.clone(), moved)?;
            if direction == Direction::Read && count > 0 {
                converter.convert(direction, &memory, elements..elements + count, &mut stored[..length])?;
            }
            (elements, bytes) = (elements + count, bytes + length);
            if elements < wanted.end {
                break;
            }
        }
        Ok(datatype.bytes_of(elements).expect("the elements are inside a buffer"))
    }
}
