//! Partitioned communication. Each range of partitions goes as soon as it is ready: first a note of where it lies in
//! the packed message, then its data. So the two sides may divide the message differently.

use super::packet::{read_words, write_words};
use super::{Channel, Mode, Rank, Request, Signal, Status, Tag, Transfer, irecv, isend, spawn};
use crate::datatype::{Buffer, Datatype};
use crate::error::Result;
use crate::{ensure, error};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// The offset and length of a range, and the length of the whole message.
const NOTE_BYTES: usize = 24;

/// What both ends have.
struct End {
    channel: Rc<Channel>,
    /// `None` for `MPI_PROC_NULL`.
    peer: Option<Rank>,
    user_tag: Tag,
    tag: Tag,
    buffer: Buffer,
    partitions: usize,
}

impl End {
    fn new(
        channel: &Rc<Channel>, peer: Option<Rank>, user_tag: Tag, buffer: Buffer, partitions: usize, is_send: bool,
    ) -> End {
        let tag = Tag::partitioned(user_tag, peer.map_or(0, |peer| channel.next_pairing(peer, user_tag, is_send)));
        End { channel: channel.clone(), peer, user_tag, tag, buffer, partitions }
    }

    fn partition(&self, partition: i32) -> Result<usize> {
        let known = usize::try_from(partition).ok().filter(|&partition| partition < self.partitions);
        known.ok_or_else(|| error!(Arg, "there is no partition {partition}: the request has {}", self.partitions))
    }

    fn partition_bytes(&self) -> usize {
        self.buffer.bytes() / self.partitions.max(1)
    }
}

pub struct PartitionedSend {
    end: End,
    /// Empty while the request is not waiting for partitions.
    is_ready: RefCell<Vec<bool>>,
    unready: Cell<usize>,
    transfers: RefCell<Vec<Transfer>>,
    all_ready: Signal,
}

impl PartitionedSend {
    pub fn new(channel: &Rc<Channel>, to: Option<Rank>, tag: Tag, buffer: Buffer, partitions: usize) -> Rc<Self> {
        let (is_ready, unready, transfers, all_ready) = Default::default();
        Rc::new(Self {
            end: End::new(channel, to, tag, buffer, partitions, true),
            is_ready,
            unready,
            transfers,
            all_ready,
        })
    }

    pub fn request(self: &Rc<Self>) -> Request {
        let this = self.clone();
        Request::persistent(move || Ok(spawn(this.clone().run()).into()))
    }

    async fn run(self: Rc<Self>) -> Result<Status> {
        self.is_ready.replace(vec![false; self.end.partitions]);
        self.unready.set(self.end.partitions);
        if self.end.buffer.bytes() == 0 {
            self.send(0, &self.end.buffer);
        }
        self.all_ready.until(|| (self.unready.get() == 0).then_some(())).await;
        self.is_ready.take();
        for transfer in self.transfers.take() {
            transfer.await?;
        }
        Ok(Status::EMPTY)
    }

    pub fn mark_ready(&self, first: i32, last: i32) -> Result<()> {
        let (first, last) = (self.end.partition(first)?, self.end.partition(last)?);
        ensure!(first <= last, Arg, "the range of partitions {first} to {last} is empty");
        let mut is_ready = self.is_ready.borrow_mut();
        let range =
            is_ready.get_mut(first..=last).ok_or_else(|| error!(Request, "the request has not been started"))?;
        ensure!(!range.contains(&true), Arg, "a partition in {first} to {last} has been marked ready already");
        range.fill(true);
        let items = self.end.buffer.count() / self.end.partitions;
        if self.end.buffer.bytes() > 0 {
            self.send(
                first * self.end.partition_bytes(),
                &self.end.buffer.slice((first * items) as isize, range.len() * items),
            );
        }
        self.unready.update(|unready| unready - range.len());
        self.all_ready.notify();
        Ok(())
    }

    fn send(&self, offset: usize, data: &Buffer) {
        let End { channel, peer: Some(to), tag, buffer, .. } = &self.end else { return };
        let mut note = vec![0; NOTE_BYTES];
        write_words(&[offset, data.bytes(), buffer.bytes()].map(|word| word as u64), &mut note);
        let both = [&Buffer::from_bytes(note), data].map(|part| isend(channel, *to, *tag, part, Mode::Standard));
        self.transfers.borrow_mut().extend(both);
    }
}

pub struct PartitionedReceive {
    end: End,
    /// The bytes that each partition lacks. Empty while the request is not receiving.
    missing: RefCell<Vec<usize>>,
}

impl PartitionedReceive {
    pub fn new(channel: &Rc<Channel>, from: Option<Rank>, tag: Tag, buffer: Buffer, partitions: usize) -> Rc<Self> {
        Rc::new(Self { end: End::new(channel, from, tag, buffer, partitions, false), missing: RefCell::default() })
    }

    pub fn request(self: &Rc<Self>) -> Request {
        let this = self.clone();
        Request::persistent(move || Ok(spawn(this.clone().run()).into()))
    }

    /// Empty partitions arrive all together, with the one note that their sender posts.
    pub fn has_arrived(&self, partition: i32) -> Result<bool> {
        Ok(self
            .missing
            .borrow()
            .get(self.end.partition(partition)?)
            .is_none_or(|&bytes| bytes == 0 && self.end.buffer.bytes() > 0))
    }

    async fn run(self: Rc<Self>) -> Result<Status> {
        let Some(from) = self.end.peer else { return Ok(Status::FROM_NOBODY) };
        self.missing.replace(vec![self.end.partition_bytes(); self.end.partitions]);
        let received = self.receive_ranges(from).await;
        self.missing.take();
        let (bytes, room) = (received?, self.end.buffer.bytes());
        ensure!(bytes <= room, Truncate, "{bytes} bytes were sent by rank {from}, but the partitions hold {room}");
        Ok(Status { source: from.0 as i32, tag: self.end.user_tag.0 as i32, bytes, cancelled: false })
    }

    /// Returns the length of the whole message.
    async fn receive_ranges(&self, from: Rank) -> Result<usize> {
        let receive = |buffer: &Buffer| irecv(&self.end.channel, Some(from), self.end.tag, buffer);
        let (note, buffer) = (Buffer::from_bytes(vec![0; NOTE_BYTES]), &self.end.buffer);
        let mut received = 0;
        loop {
            receive(&note).await?;
            let [offset, bytes, whole] =
                read_words(&note.to_bytes()).expect("a note is three words").map(|word| word as usize);
            let (item, end) = (buffer.datatype().size().max(1), offset.saturating_add(bytes).min(buffer.bytes()));
            if end == offset + bytes && offset.is_multiple_of(item) && bytes.is_multiple_of(item) {
                receive(&buffer.slice((offset / item) as isize, bytes / item)).await?;
            } else {
                let staging = Buffer::scratch(bytes, &Datatype::byte())?;
                receive(&staging).await?;
                buffer.copy_range(offset.min(end), &staging, 0, end.saturating_sub(offset));
            }
            self.note_arrival(offset..end);
            received += bytes;
            if received >= whole {
                return Ok(whole);
            }
        }
    }

    fn note_arrival(&self, mut range: std::ops::Range<usize>) {
        let (each, mut missing) = (self.end.partition_bytes(), self.missing.borrow_mut());
        while !range.is_empty() {
            let bytes = range.len().min(each - range.start % each);
            missing[range.start / each] -= bytes;
            range.start += bytes;
        }
    }
}
