//! Short collectives of contiguous data among few ranks: one step, and nothing built on the way.
//!
//! Each makes the same posts as its general form, so every rank of a call can take either.

use super::call::SlotCall;
use super::movement::{self, place_of};
use super::region::Region;
use crate::coll::Team;
use crate::coll::selection::Kind;
use crate::datatype::RawBytes;
use crate::error::Result;
use crate::op::Kernel;
use crate::os::copy;
use crate::pml::{self, Channel};
use std::cell::RefMut;
use std::mem::MaybeUninit;

/// The longest post that is made here.
pub const LONGEST: usize = 2 << 10;

/// A team that is ready for such a call. Each method returns `None`, having done nothing, if the data is too long
/// or the root gives another length.
pub struct Express<'a> {
    region: RefMut<'a, Box<Region>>,
    channel: &'a Channel,
}

impl<'a> Express<'a> {
    #[inline(always)]
    pub fn open(team: &'a Team) -> Option<Self> {
        let region = team.direct.region.get()?.try_borrow_mut().ok()?;
        (!team.channel().is_troubled()).then(|| Express { region, channel: team.channel() })
    }

    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.region.controls.me
    }

    #[inline(always)]
    pub fn ranks(&self) -> usize {
        self.region.geometry.ranks
    }

    /// Runs a call of `bytes`, whose posts are `posted` long.
    #[inline(always)]
    fn run(
        self, kind: Kind, bytes: usize, posted: usize, algorithm: impl FnOnce(&mut SlotCall<'_>) -> Result<()>,
    ) -> Option<Result<()>> {
        self.run_from(None, kind, bytes, posted, algorithm)
    }

    /// [`Express::run`] for a call whose data comes from `root` alone.
    #[inline(always)]
    fn run_from(
        mut self, root: Option<usize>, kind: Kind, bytes: usize, posted: usize,
        algorithm: impl FnOnce(&mut SlotCall<'_>) -> Result<()>,
    ) -> Option<Result<()>> {
        if posted >= self.region.express_below {
            return None;
        }
        let result = SlotCall::new(&mut self.region, self.channel, kind, bytes).make(
            #[inline(always)]
            |call| match root.filter(|&root| root != call.me()).map_or(Ok(true), |root| call.agrees_with(root)) {
                Ok(agrees) => agrees.then(
                    #[inline(always)]
                    || algorithm(call),
                ),
                Err(error) => Some(Err(error)),
            },
        );
        pml::keep_moving_now();
        result
    }

    #[inline(always)]
    pub fn barrier(self) -> Option<Result<()>> {
        self.run(Kind::Barrier, 0, 0, movement::flat_barrier)
    }

    #[inline(always)]
    pub fn bcast(self, data: RawBytes, root: usize) -> Option<Result<()>> {
        let (start, bytes) = (data.start(), data.bytes());
        self.run_from(
            Some(root),
            Kind::Bcast,
            bytes,
            bytes,
            #[inline(always)]
            |call| {
                if call.me() == root {
                    post(call, data)?;
                } else {
                    // SAFETY: the root has posted as many bytes as `data` has.
                    unsafe { copy::short(call.short_post(root, bytes), start, bytes) };
                }
                call.finish(0);
                Ok(())
            },
        )
    }

    /// # Safety
    /// `recv` has room for a block like `send` from each rank. This rank's is `send` itself, or lies apart from it.
    #[inline(always)]
    pub unsafe fn allgather(self, send: RawBytes, recv: *mut u8) -> Option<Result<()>> {
        let bytes = send.bytes();
        self.run(
            Kind::Allgather,
            bytes,
            bytes,
            #[inline(always)]
            |call| {
                post(call, send)?;
                // SAFETY: the caller's promise, and each rank posts one block.
                unsafe { collect(call, send, recv, bytes, |_| 0) }
            },
        )
    }

    /// # Safety
    /// `send` and `recv` have a block of `bytes` for each rank, and are the same memory or lie apart.
    #[inline(always)]
    pub unsafe fn alltoall(self, send: *mut u8, recv: *mut u8, bytes: usize) -> Option<Result<()>> {
        let (me, posted) = (self.rank(), bytes.saturating_mul(self.ranks() - 1));
        self.run(
            Kind::Alltoall,
            bytes,
            posted,
            #[inline(always)]
            |call| {
                // SAFETY: the caller's promise, and each rank posts all blocks but its own.
                unsafe {
                    let own = post_to_each(call, send, bytes)?;
                    collect(call, own, recv, posted, |rank| place_of(me, rank) * bytes)
                }
            },
        )
    }

    /// # Safety
    /// On the root, as for [`Express::allgather`].
    #[inline(always)]
    pub unsafe fn gather(self, send: RawBytes, recv: *mut u8, root: usize) -> Option<Result<()>> {
        self.run(
            Kind::Gather,
            send.bytes(),
            send.bytes(),
            #[inline(always)]
            |call| {
                if call.me() == root {
                    // SAFETY: the caller's promise, and each rank posts one block.
                    return unsafe { collect(call, send, recv, send.bytes(), |_| 0) };
                }
                post(call, send).map(|()| call.finish(0))
            },
        )
    }

    /// # Safety
    /// On the root, `send` has a block like `recv` for each rank. Its own is `recv` itself, or lies apart from it.
    #[inline(always)]
    pub unsafe fn scatter(self, send: *mut u8, recv: RawBytes, root: usize) -> Option<Result<()>> {
        let (me, bytes, posted) = (self.rank(), recv.bytes(), recv.bytes().saturating_mul(self.ranks() - 1));
        self.run_from(
            Some(root),
            Kind::Scatter,
            bytes,
            posted,
            #[inline(always)]
            |call| {
                // SAFETY: the caller's promise, and the root posts all blocks but its own.
                unsafe {
                    let own = match me == root {
                        true => post_to_each(call, send, bytes)?.start().cast_const(),
                        false => call.short_post(root, posted).add(place_of(me, root) * bytes),
                    };
                    if own != recv.start() {
                        copy::short(own, recv.start(), bytes);
                    }
                }
                call.finish(0);
                Ok(())
            },
        )
    }

    /// Reduces the `count` items of `input`, for all ranks if there is no `root`.
    ///
    /// # Safety
    /// The kernel takes these items. Where a result is due, `output` has room for it, and is `input` or lies apart.
    #[inline(always)]
    pub unsafe fn reduce(
        self, input: RawBytes, output: *mut u8, count: usize, kernel: Kernel, root: Option<usize>,
    ) -> Option<Result<()>> {
        let (me, last, bytes) = (self.rank(), self.ranks() - 1, input.bytes());
        self.run(
            root.map_or(Kind::Allreduce, |_| Kind::Reduce),
            bytes,
            bytes,
            #[inline(always)]
            |call| {
                if root != Some(me) {
                    post(call, input)?;
                }
                if root.is_none_or(|root| root == me) {
                    let mut saved = MaybeUninit::<[u8; LONGEST]>::uninit();
                    let mut own = input.start();
                    if own == output && me + 1 < last {
                        own = saved.as_mut_ptr().cast();
                        // SAFETY: no post made here is longer than the copy.
                        unsafe { copy::short(input.start(), own, bytes) };
                    }
                    let mut right = if me == last { own } else { call.read(last, 0, bytes)?.at };
                    for rank in (0..last).rev() {
                        let left = if rank == me { own } else { call.read(rank, 0, bytes)?.at };
                        // SAFETY: each operand has `count` items, and `output` is one of the two or apart from both.
                        unsafe { kernel(left, right, output, count) };
                        right = output;
                    }
                    call.note_all_arrived();
                }
                call.finish(0);
                Ok(())
            },
        )
    }
}

#[inline(always)]
fn post(call: &mut SlotCall<'_>, data: RawBytes) -> Result<()> {
    let room = call.room(0, data.bytes(), None)?;
    // SAFETY: the room is as long as the data.
    unsafe { copy::short(data.start(), room.at, data.bytes()) };
    call.publish(room);
    Ok(())
}

/// Posts all blocks of `send` but this rank's, which it returns. `send` must have one of `bytes` for each rank.
#[inline(always)]
unsafe fn post_to_each(call: &mut SlotCall<'_>, send: *mut u8, bytes: usize) -> Result<RawBytes> {
    let (posted, before) = ((call.ranks() - 1) * bytes, call.me() * bytes);
    let room = call.room(0, posted, None)?;
    // SAFETY: the caller's promise, and the room takes all blocks but one.
    unsafe {
        copy::short(send, room.at, before);
        copy::short(send.add(before + bytes), room.at.add(before), posted - before);
        call.publish(room);
        Ok(RawBytes::new(send.add(before), bytes))
    }
}

/// Puts `own` and a block like it from each other rank into `recv`. `place` says where a rank's post has the block.
#[inline(always)]
unsafe fn collect(
    call: &mut SlotCall<'_>, own: RawBytes, recv: *mut u8, posted: usize, place: impl Fn(usize) -> usize,
) -> Result<()> {
    let block = |rank: usize| recv.wrapping_add(rank * own.bytes());
    // SAFETY: the caller's promise.
    unsafe {
        if own.start() != block(call.me()) {
            copy::short(own.start(), block(call.me()), own.bytes());
        }
        for rank in call.others() {
            copy::short(call.read(rank, 0, posted)?.at.add(place(rank)), block(rank), own.bytes());
        }
    }
    call.note_all_arrived();
    call.finish(0);
    Ok(())
}
