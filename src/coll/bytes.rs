//! Collectives for the library's own layers, mostly on plain bytes.
//!
//! Each nonblocking form takes its sequence number when it is called, and begins when it is first polled. On a team
//! of two groups, all but the broadcasts work, and return what the remote group gave.

use super::blocks::{Blocks, split, staging};
use super::calls::*;
use super::forms::Collective;
use super::step::{Call, Form, Network, Perform, Step};
use super::team::Team;
use crate::datatype::{Buffer, Datatype};
use crate::error::Result;
use crate::op::Reduction;
use crate::pml::{self, Rank};
use std::rc::Rc;

const LENGTH: usize = size_of::<usize>();

impl Team {
    pub fn barrier(&self) -> Result<()> {
        Barrier.run(self)
    }

    pub fn bcast(&self, data: &Buffer, root: Rank) -> Result<()> {
        Bcast { data: data.clone(), root: Root::At(root) }.run(self)
    }

    pub fn ibcast(self: &Rc<Self>, data: &Buffer, root: Rank) -> impl Future<Output = Result<()>> + use<> {
        self.begin(Bcast { data: data.clone(), root: Root::At(root) })
    }

    /// In place if `send` is `None`.
    pub fn allreduce(&self, send: Option<&Buffer>, recv: &Buffer, op: &Reduction) -> Result<()> {
        allreduce(send, recv, op).run(self)
    }

    /// Everyone's bytes in rank order. All give the same number of bytes.
    pub fn allgather_bytes(&self, mine: &[u8]) -> Result<Vec<u8>> {
        let mut all = mine.repeat(self.channel().peers().len());
        // SAFETY: both outlive the call, which blocks, and only reads `mine`.
        let view = |first, bytes| unsafe { Buffer::from_raw(first, bytes, Datatype::byte()) };
        let recv = Blocks::Even { all: view(all.as_mut_ptr(), all.len()), each: mine.len() };
        Allgather { send: Some(view(mine.as_ptr().cast_mut(), mine.len())), recv }.run(self).map(|()| all)
    }

    pub fn iallgather_bytes(self: &Rc<Self>, mine: &[u8]) -> impl Future<Output = Result<Vec<u8>>> + use<> {
        let mine = mine.to_vec();
        self.launch(async move |step| allgather_on(step, &mine).await)
    }

    /// The root's bytes, of any length. Other ranks pass `None`.
    pub fn bcast_bytes(self: &Rc<Self>, bytes: Option<Vec<u8>>, root: Rank) -> Result<Vec<u8>> {
        pml::block_on(self.ibcast_bytes(bytes, root))
    }

    pub fn ibcast_bytes(
        self: &Rc<Self>, bytes: Option<Vec<u8>>, root: Rank,
    ) -> impl Future<Output = Result<Vec<u8>>> + use<> {
        let root = Root::At(root);
        self.launch(async move |step| {
            let length = Buffer::from_bytes(bytes.as_ref().map_or(0, Vec::len).to_le_bytes().to_vec());
            Bcast { data: length.clone(), root }.by_messages(step).await?;
            let data = match bytes {
                Some(bytes) => Buffer::from_bytes(bytes),
                None => staging(lengths(&length.to_bytes()).sum())?,
            };
            Bcast { data: data.clone(), root }.by_messages(step).await.map(|()| data.to_bytes())
        })
    }

    /// Everyone's bytes, of any lengths.
    pub fn allgatherv_bytes(self: &Rc<Self>, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        pml::block_on(self.iallgatherv_bytes(mine))
    }

    pub fn iallgatherv_bytes(self: &Rc<Self>, mine: &[u8]) -> impl Future<Output = Result<Vec<Vec<u8>>>> + use<> {
        let mine = Buffer::from_bytes(mine.to_vec());
        self.launch(async move |step| {
            let blocks = room_for(&allgather_on(step, &mine.bytes().to_le_bytes()).await?)?;
            Allgather { send: Some(mine), recv: Blocks::Varied(blocks.clone()) }.by_messages(step).await?;
            Ok(blocks.iter().map(Buffer::to_bytes).collect())
        })
    }

    /// Sends `payloads[r]` to rank `r`, and returns what each rank sent here.
    pub fn alltoallv_bytes(self: &Rc<Self>, payloads: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        pml::block_on(self.ialltoallv_bytes(payloads))
    }

    pub fn ialltoallv_bytes(
        self: &Rc<Self>, payloads: Vec<Vec<u8>>,
    ) -> impl Future<Output = Result<Vec<Vec<u8>>>> + use<> {
        self.launch(async move |step| {
            let outgoing =
                Buffer::from_bytes(payloads.iter().flat_map(|payload| payload.len().to_le_bytes()).collect());
            let incoming = staging(outgoing.bytes())?;
            let even = |all| Blocks::Even { all, each: LENGTH };
            Alltoall { send: Some(even(outgoing)), recv: even(incoming.clone()) }.by_messages(step).await?;
            let blocks = room_for(&incoming.to_bytes())?;
            let send = Blocks::Varied(payloads.into_iter().map(Buffer::from_bytes).collect());
            Alltoall { send: Some(send), recv: Blocks::Varied(blocks.clone()) }.by_messages(step).await?;
            Ok(blocks.iter().map(Buffer::to_bytes).collect())
        })
    }

    /// One buffer to and from each rank. An empty one costs no message.
    pub fn ialltoallv(
        self: &Rc<Self>, send: Vec<Buffer>, recv: Vec<Buffer>,
    ) -> impl Future<Output = Result<()>> + use<> {
        self.begin(Alltoall { send: Some(Blocks::Varied(send)), recv: Blocks::Varied(recv) })
    }

    fn begin<C: Perform>(self: &Rc<Self>, collective: C) -> impl Future<Output = Result<()>> + use<C> {
        self.launch(async move |step| collective.by_messages(step).await)
    }

    /// Makes `work` one collective call.
    fn launch<T, W>(self: &Rc<Self>, work: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        W: AsyncFnOnce(Step<'_, Team>) -> Result<T>,
    {
        let (team, call) = (self.clone(), Call::new(self.next_tag(false), Form::Messages));
        async move {
            let value = work(call.on(&*team)).await?;
            call.outcome().map(|()| value)
        }
    }
}

fn allreduce(send: Option<&Buffer>, recv: &Buffer, op: &Reduction) -> Allreduce {
    Allreduce(Operands { send: send.cloned(), recv: recv.clone(), op: op.clone() })
}

async fn allgather_on<N: Network>(step: Step<'_, N>, mine: &[u8]) -> Result<Vec<u8>> {
    let all = staging(step.peers() * mine.len())?;
    let recv = Blocks::Even { all: all.clone(), each: mine.len() };
    Allgather { send: Some(Buffer::from_bytes(mine.to_vec())), recv }.by_messages(step).await.map(|()| all.to_bytes())
}

fn lengths(encoded: &[u8]) -> impl Iterator<Item = usize> {
    encoded.as_chunks::<LENGTH>().0.iter().map(|&length| usize::from_le_bytes(length))
}

fn room_for(encoded_lengths: &[u8]) -> Result<Vec<Buffer>> {
    Ok(split(&staging(lengths(encoded_lengths).sum())?, lengths(encoded_lengths)))
}
