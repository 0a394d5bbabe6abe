//! Long collectives among device buffers on one host. Their messages stay on the devices, and kernels reduce.

use super::prelude::*;
use crate::coll::demand::Demand;
use crate::op::DeviceReduction;
use crate::os::cuda::Block;

/// A piece in scratch memory starts at a multiple of this, which suits every element.
const ALIGNMENT: usize = 256;

pub trait OnDevice: Perform {
    /// What a rank prepares before it says that it is ready.
    type Plan;

    /// The length that decides whether the ranks consult, which is the same on all of them. 0 if they never do.
    #[inline(always)]
    fn device_bytes(&self) -> usize {
        0
    }

    /// `None` unless this rank's buffers suit.
    fn plan(&self) -> Option<Self::Plan> {
        None
    }

    async fn on_device<N: Network>(&self, step: Step<'_, N>, _plan: Self::Plan) -> Result<()> {
        self.over_messages(step, Algorithm::Linear).await
    }
}

macro_rules! by_the_host {
    ($($call:ident),*) => {$(impl OnDevice for $call { type Plan = (); })*};
}

by_the_host!(Barrier, Gather, Scatter, NeighbourExchange, Reduce, Scan, Exscan);

/// By the binomial tree.
impl OnDevice for Bcast {
    type Plan = ();

    #[inline(always)]
    fn device_bytes(&self) -> usize {
        if self.data.bytes() > 0 && self.is_regular() { self.data.bytes() } else { 0 }
    }

    fn plan(&self) -> Option<()> {
        self.data.is_on_device().then_some(())
    }
}

/// By the ring.
impl OnDevice for Allgather {
    type Plan = ();

    #[inline(always)]
    fn device_bytes(&self) -> usize {
        self.recv.whole().map_or(0, |_| self.recv.block_bytes(0))
    }

    fn plan(&self) -> Option<()> {
        self.send.iter().chain(self.recv.whole()).all(Buffer::is_on_device).then_some(())
    }
}

/// By direct messages. In place, each block would go through the host.
impl OnDevice for Alltoall {
    type Plan = ();

    #[inline(always)]
    fn device_bytes(&self) -> usize {
        self.recv.whole().map_or(0, |_| self.recv.block_bytes(0))
    }

    fn plan(&self) -> Option<()> {
        [self.send.as_ref()?.whole()?, self.recv.whole()?].iter().all(|it| it.is_on_device()).then_some(())
    }
}

/// A kernel, and room for a piece from each rank.
pub struct Reducer {
    kernel: DeviceReduction,
    scratch: Buffer,
}

impl Reducer {
    fn new(op: &Reduction, input: &Buffer, output: &Buffer) -> Option<Reducer> {
        // A rank may get no result.
        let kernel = op.on_device([input, if output.bytes() == 0 { input } else { output }])?;
        Some(Reducer { scratch: Buffer::of_block(kernel.context().block().ok()?), kernel })
    }

    /// Each rank gets its `slice` of the bytes of all inputs, a piece at a time, and reduces them into `output`:
    /// r (p - 1) α + nβ + nγ in r rounds.
    async fn scatter<N: Network>(
        &self, step: Step<'_, N>, input: &Buffer, slice: impl Fn(usize) -> Range<usize>, output: &Buffer,
    ) -> Result<()> {
        let (me, size, input, output) = (step.rank(), step.size(), bytes_of(input), bytes_of(output));
        let each = Block::BYTES / size / ALIGNMENT * ALIGNMENT;
        for done in (0..(0..size).map(|rank| slice(rank).len()).max().unwrap_or(0)).step_by(each) {
            let within = |rank| done.min(slice(rank).len())..(done + each).min(slice(rank).len());
            let piece = |rank| input.slice(slice(rank).start + within(rank).start, within(rank).len());
            let room = |rank| self.scratch.slice(rank * each, within(me).len());
            let others = || (1..size).map(|distance| step.after(distance));
            let receives = others().map(|rank| step.recv(rank, &room(rank)));
            InFlight::from_iter(receives.chain(others().map(|rank| step.send(rank, &piece(rank))))).finish().await?;
            let operand = |rank| if rank == me { piece(me) } else { room(rank) };
            step.hold(self.fold(size, operand, room, &part(&output, within(me))))?;
        }
        Ok(())
    }

    /// Brackets two or more operands as the [`Cube`] does. A partial result takes the room of its first.
    fn fold(
        &self, size: usize, operand: impl Fn(usize) -> Buffer, room: impl Fn(usize) -> Buffer, result: &Buffer,
    ) -> Result<()> {
        let (cube, mut values) = (Cube::new(size, 0), Vec::from_iter((0..size).map(operand)));
        let twins = (0..cube.corners).map(|corner| cube.first_at(corner)).filter_map(|it| Some((it, cube.twin(it)?)));
        let edges = distances(cube.corners).flat_map(|distance| {
            (0..cube.corners).step_by(2 * distance).map(move |it| (cube.first_at(it), cube.first_at(it + distance)))
        });
        let started = twins.chain(edges).enumerate().try_for_each(|(number, (left, right))| {
            let partial = if number + 2 == size { result.clone() } else { room(left) };
            self.kernel.start(&values[left], &values[right], &partial).map(|()| values[left] = partial)
        });
        started.and(self.kernel.wait())
    }
}

fn bytes_of(array: &Buffer) -> Buffer {
    array.as_bytes().expect("a kernel takes only arrays")
}

impl OnDevice for Allreduce {
    type Plan = Reducer;

    #[inline(always)]
    fn device_bytes(&self) -> usize {
        self.0.recv.bytes()
    }

    fn plan(&self) -> Option<Reducer> {
        Reducer::new(&self.0.op, self.0.input(), &self.0.recv)
    }

    async fn on_device<N: Network>(&self, step: Step<'_, N>, reducer: Reducer) -> Result<()> {
        let (all, units) = (bytes_of(&self.0.recv), self.0.recv.bytes().div_ceil(ALIGNMENT));
        let start = |rank| (cut(units, step.size(), rank) * ALIGNMENT).min(all.bytes());
        let result = |rank| part(&all, start(rank)..start(rank + 1));
        reducer.scatter(step, self.0.input(), |rank| start(rank)..start(rank + 1), &result(step.rank())).await?;
        super::allgather::ring(step, result, result).await
    }
}

impl OnDevice for ReduceScatter {
    type Plan = Reducer;

    #[inline(always)]
    fn device_bytes(&self) -> usize {
        self.send.bytes()
    }

    /// In place, a result would overwrite operands that are still to be sent.
    fn plan(&self) -> Option<Reducer> {
        Reducer::new(&self.op, &self.send, &self.recv).filter(|_| !self.is_in_place())
    }

    async fn on_device<N: Network>(&self, step: Step<'_, N>, reducer: Reducer) -> Result<()> {
        let item = self.send.datatype().size();
        reducer
            .scatter(step, &self.send, |rank| self.starts[rank] * item..self.starts[rank + 1] * item, &self.recv)
            .await
    }
}
