//! Partitioned communication. Each range of partitions goes as soon as it is ready: first a note of where it lies in
//! the packed message, then its data. So the two sides may divide the message differently.

use super::channel::Channel;
use super::ids::{Mode, Rank, Status, Tag};
use super::packet::{read_words, write_words};
use super::progress::task::{Signal, spawn, spawn_in_background};
use super::request::Request;
use super::transfer::{Transfer, irecv, isend};
use crate::datatype::{Buffer, Datatype};
use crate::error::Result;
use crate::{ensure, error};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// A range's first partition and length, and the sender's number of partitions and bytes in each.
const NOTE_BYTES: usize = 32;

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
        if self.end.partitions == 0 {
            self.send(0, 0);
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
        self.send(first, range.len());
        self.unready.update(|unready| unready - range.len());
        self.all_ready.notify();
        Ok(())
    }

    fn send(&self, first: usize, length: usize) {
        let End { channel, peer: Some(to), tag, buffer, partitions, .. } = &self.end else { return };
        let (mut note, items) = (vec![0; NOTE_BYTES], buffer.count() / partitions.max(&1));
        write_words(&[first, length, *partitions, self.end.partition_bytes()].map(|word| word as u64), &mut note);
        let data = &buffer.slice(first * items, length * items);
        let both = [&Buffer::from_bytes(note), data].map(|part| isend(channel, *to, *tag, part, Mode::Immediate));
        both[1].left_running().hand_over();
        self.transfers.borrow_mut().extend(both);
    }
}

pub struct PartitionedReceive {
    end: End,
    /// How much of each partition has come, and whether that is all. Empty while the request is not receiving.
    arrived: RefCell<Vec<(usize, bool)>>,
}

impl PartitionedReceive {
    pub fn new(channel: &Rc<Channel>, from: Option<Rank>, tag: Tag, buffer: Buffer, partitions: usize) -> Rc<Self> {
        Rc::new(Self { end: End::new(channel, from, tag, buffer, partitions, false), arrived: RefCell::default() })
    }

    pub fn request(self: &Rc<Self>) -> Request {
        let this = self.clone();
        let start = move || match this.end.buffer.bytes() > super::protocol::select::EAGER_LIMIT {
            true => spawn_in_background(false, || this.clone().run()),
            false => spawn(this.clone().run()),
        };
        Request::persistent(move || Ok(start().into()))
    }

    pub fn has_arrived(&self, partition: i32) -> Result<bool> {
        Ok(self.arrived.borrow().get(self.end.partition(partition)?).is_none_or(|&(_, is_whole)| is_whole))
    }

    async fn run(self: Rc<Self>) -> Result<Status> {
        let Some(from) = self.end.peer else { return Ok(Status::FROM_NOBODY) };
        self.arrived.replace(vec![(0, false); self.end.partitions]);
        let received = self.receive_ranges(from).await;
        self.arrived.take();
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
            let [first, length, partitions, each] =
                read_words(&note.to_bytes()).expect("a note is four words").map(|word| word as usize);
            let (offset, bytes) = (first * each, length * each);
            let (item, end) = (buffer.datatype().size().max(1), offset.saturating_add(bytes).min(buffer.bytes()));
            if end == offset + bytes && offset.is_multiple_of(item) && bytes.is_multiple_of(item) {
                receive(&buffer.slice(offset / item, bytes / item)).await?;
            } else {
                let staging = Buffer::scratch(bytes, &Datatype::byte())?;
                receive(&staging).await?;
                buffer.transfer(offset.min(end), &staging, 0, end.saturating_sub(offset))?;
            }
            match self.end.partition_bytes() {
                // Empty partitions have no bytes to count, so they are laid on a grid that both divisions fit.
                0 => self.note_arrival(first * self.end.partitions..(first + length) * self.end.partitions, partitions),
                ours => self.note_arrival(offset..end, ours),
            }
            received += length;
            if received >= partitions {
                return Ok(partitions * each);
            }
        }
    }

    /// `each` is the length of one of our partitions, in the unit of `range`.
    fn note_arrival(&self, mut range: std::ops::Range<usize>, each: usize) {
        let mut arrived = self.arrived.borrow_mut();
        while !range.is_empty() {
            let (part, (so_far, _)) = (range.len().min(each - range.start % each), arrived[range.start / each]);
            arrived[range.start / each] = (so_far + part, so_far + part == each);
            range.start += part;
        }
    }
}
