//! Collectives on device memory. Each rank puts host memory in place of its own device buffers, so the algorithms never
//! see one, and ranks need not agree on the kind of memory.

use super::blocks::{Blocks, Placed};
use super::calls::*;
use super::demand::Demand;
use super::edges::Edge;
use crate::datatype::{Buffer, Datatype, Layout, Mirror};
use crate::error::Result;
use crate::os::cuda;
use crate::pml::Channel;

/// What a call does with a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Read,
    Overwrite,
    /// It reads some of it, or may leave some as it was. Calls that take arrays of counts accept shorter blocks.
    Update,
}

impl Use {
    fn written(is_whole: bool) -> Use {
        if is_whole { Use::Overwrite } else { Use::Update }
    }
}

struct Mirrored {
    mirror: Mirror,
    is_read: bool,
    written_bytes: usize,
}

/// The host memory that one call works on.
pub struct Mirrors(Vec<Mirrored>);

impl Mirrors {
    /// Replaces the device buffers of a call, if it has any. Nothing is copied yet.
    #[inline(always)]
    pub fn of(call: &mut impl Mirroring, channel: &Channel) -> Result<Option<Box<Mirrors>>> {
        if !cuda::is_loaded() {
            return Ok(None);
        }
        let mut mirrors = Mirrors(Vec::new());
        call.mirror(&mut mirrors, channel).map(|()| (!mirrors.0.is_empty()).then(|| Box::new(mirrors)))
    }

    pub fn download(&self) -> Result<()> {
        self.0.iter().filter(|it| it.is_read).try_for_each(|it| it.mirror.download())
    }

    /// Only for a call that has succeeded.
    pub fn upload(&self) -> Result<()> {
        self.0.iter().try_for_each(|it| it.mirror.upload_first(it.written_bytes))
    }

    fn add(&mut self, buffer: &mut Buffer, usage: Use, make: fn(&Buffer) -> Result<Mirror>) -> Result<()> {
        if buffer.is_on_device() {
            let (mirror, written_bytes) = (make(buffer)?, if usage == Use::Read { 0 } else { buffer.bytes() });
            *buffer = mirror.host.clone();
            self.0.push(Mirrored { mirror, is_read: usage != Use::Overwrite, written_bytes });
        }
        Ok(())
    }

    fn data(&mut self, buffer: Option<&mut Buffer>, usage: Use) -> Result<()> {
        buffer.map_or(Ok(()), |buffer| self.add(buffer, usage, Mirror::packed))
    }

    fn blocks(&mut self, blocks: Option<&mut Blocks>, usage: Use) -> Result<()> {
        match blocks {
            None => Ok(()),
            Some(Blocks::Even { all, .. } | Blocks::Same(all)) => self.data(Some(all), usage),
            Some(blocks) => self.some_blocks(blocks, if usage == Use::Read { usage } else { Use::Update }, |_| true),
        }
    }

    /// The blocks that are `used` get one mirror, so that few copies move them all.
    fn some_blocks(&mut self, blocks: &mut Blocks, usage: Use, used: impl Fn(usize) -> bool) -> Result<()> {
        let block = |index| if used(index) { blocks.block(index) } else { Buffer::empty() };
        let all: Vec<Buffer> = (0..blocks.count()).map(block).collect();
        let joined = Layout::sequence(all.iter().map(|block| block.layout().shifted(block.base().addr() as isize)));
        // SAFETY: these are the blocks' own bytes, by their absolute addresses.
        let mut whole = unsafe { Buffer::from_raw(std::ptr::null_mut(), 1, Datatype::from(joined)) }.located();
        if !whole.is_on_device() {
            return Ok(());
        }
        self.data(Some(&mut whole), usage)?;
        let starts = super::blocks::starts(all.iter().map(Buffer::bytes));
        let places = starts.windows(2).map(|ends| (ends[0] as isize, ends[1] - ends[0])).collect();
        // SAFETY: the blocks lie side by side in the mirror.
        *blocks = Blocks::Placed(unsafe { Placed::new(whole.as_bytes().expect("a mirror is packed"), places) });
        Ok(())
    }

    fn neighbours(&mut self, blocks: &mut Blocks, usage: Use, edges: &[Edge]) -> Result<()> {
        if matches!(blocks, Blocks::Same(_)) || edges.len() == blocks.count() {
            return self.blocks(Some(blocks), usage);
        }
        self.some_blocks(blocks, usage, |block| edges.iter().any(|edge| edge.block == block))
    }

    /// A user's function needs the items laid out as their type says.
    fn operands(&mut self, send: &mut Buffer, recv: Option<&mut Buffer>) -> Result<()> {
        let is_in_place = send.is_on_device() && recv.as_ref().is_some_and(|recv| recv.base() == send.base());
        self.add(send, Use::Read, Mirror::typed)?;
        match (recv, self.0.last_mut()) {
            (Some(recv), Some(shared)) if is_in_place => {
                (*recv, shared.written_bytes) = (send.slice(0, recv.count()), recv.bytes());
                Ok(())
            }
            (recv, _) => recv.map_or(Ok(()), |recv| self.add(recv, Use::Overwrite, Mirror::typed)),
        }
    }

    fn results(&mut self, Operands { send, recv, .. }: &mut Operands) -> Result<()> {
        match send {
            Some(send) => self.operands(send, Some(recv)),
            None => self.add(recv, Use::Update, Mirror::typed),
        }
    }
}

/// A collective call whose buffers may be on a device.
pub trait Mirroring {
    fn mirror(&mut self, mirrors: &mut Mirrors, channel: &Channel) -> Result<()>;
}

macro_rules! mirroring {
    ($($call:ident: |$this:pat_param, $mirrors:pat_param, $channel:pat_param| $body:expr;)*) => {$(
        impl Mirroring for $call {
            fn mirror(&mut self, $mirrors: &mut Mirrors, $channel: &Channel) -> Result<()> {
                let $this = self;
                $body
            }
        }
    )*};
}

mirroring! {
    Barrier: |_, _, _| Ok(());
    Bcast: |Bcast { data, root }, mirrors, channel| {
        let is_root = *root == if channel.remote().is_some() { Root::Here } else { Root::At(channel.rank()) };
        mirrors.data(Some(data), if is_root { Use::Read } else { Use::written(!Self::KIND.forgives_spare_room()) })
    };
    Gather: |Gather { send, recv, .. }, mirrors, _| {
        mirrors.data(send.as_mut(), Use::Read)?;
        mirrors.blocks(recv.as_mut(), Use::written(send.is_some()))
    };
    Scatter: |Scatter { send, recv, even, .. }, mirrors, _| {
        mirrors.blocks(send.as_mut(), Use::Read)?;
        mirrors.data(recv.as_mut(), Use::written(*even && !Self::KIND.forgives_spare_room()))
    };
    Allgather: |Allgather { send, recv }, mirrors, _| {
        mirrors.data(send.as_mut(), Use::Read)?;
        mirrors.blocks(Some(recv), Use::written(send.is_some()))
    };
    Alltoall: |Alltoall { send, recv }, mirrors, _| {
        mirrors.blocks(send.as_mut(), Use::Read)?;
        mirrors.blocks(Some(recv), Use::written(send.is_some()))
    };
    NeighbourExchange: |NeighbourExchange { send, recv, edges }, mirrors, _| {
        mirrors.neighbours(send, Use::Read, &edges.sends)?;
        mirrors.neighbours(recv, Use::Update, &edges.receives)
    };
    Reduce: |Reduce { send, recv, .. }, mirrors, _| mirrors.operands(send, recv.as_mut());
    ReduceScatter: |ReduceScatter { send, recv, .. }, mirrors, _| mirrors.operands(send, Some(recv));
    Allreduce: |Allreduce(operands), mirrors, _| mirrors.results(operands);
    Scan: |Scan(operands), mirrors, _| mirrors.results(operands);
    Exscan: |Exscan(operands), mirrors, channel| {
        mirrors.results(operands)?;
        if channel.rank().index() == 0 {
            mirrors.0.iter_mut().for_each(|it| it.written_bytes = 0);
        }
        Ok(())
    };
}
