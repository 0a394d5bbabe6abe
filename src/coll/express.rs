//! A short allreduce over messages, with no scratch memory and next to no state: what a new or short-lived
//! communicator does most, and the commonest nonblocking collective.
//!
//! It sends the same messages as recursive doubling, so every rank of a call can take either.

use super::patterns::{Cube, distances};
use super::selection::{self, Algorithm, Kind};
use super::step::{Call, Step};
use super::{Operands, Team};
use crate::datatype::RawBytes;
use crate::error::Result;
use crate::op::Kernel;
use crate::os::copy;
use crate::pml::{self, Request, Status, Tag};
use crate::runtime::settings;
use std::mem::MaybeUninit;
use std::rc::Rc;

const LONGEST: usize = 512;

/// Both vectors hold `count` items that the kernel takes, in at most [`LONGEST`] bytes.
#[derive(Clone, Copy)]
pub struct ShortAllreduce {
    input: *mut u8,
    output: RawBytes,
    count: usize,
    kernel: Kernel,
}

impl ShortAllreduce {
    /// `None` unless the call qualifies.
    ///
    /// # Safety
    /// `input` and `output` hold `count` items that the kernel of a predefined operation takes, and are the same memory
    /// or lie apart. They are valid for as long as the call goes on.
    #[inline(always)]
    pub unsafe fn new(team: &Team, input: *mut u8, output: RawBytes, count: usize, kernel: Kernel) -> Option<Self> {
        let qualifies = output.bytes() <= LONGEST
            && !team.is_inter()
            && !settings::get().check
            && settings::get().profile.is_none()
            && selection::choose_reduction(team, Kind::Allreduce, output.bytes(), true) == Algorithm::Doubling;
        qualifies.then_some(Self { input, output, count, kernel })
    }

    /// # Safety
    /// The operands outlive the call.
    #[inline(always)]
    pub(super) unsafe fn of(team: &Team, operands: &Operands) -> Option<Self> {
        let (kernel, recv) = (operands.op.kernel()?, &operands.recv);
        // SAFETY: the kernel takes the buffers' own addresses, so both are contiguous, and they are of one length.
        unsafe {
            Self::new(team, operands.input().base(), RawBytes::new(recv.base(), recv.bytes()), recv.count(), kernel)
        }
    }

    /// Starts the nonblocking call.
    pub fn start(self, team: &Rc<Team>) -> Request {
        self.start_holding((), team.clone(), team.next_tag(false))
    }

    /// Keeps `operands` until the call has ended.
    #[inline(always)]
    pub(super) fn start_holding(self, operands: impl Sized + 'static, team: Rc<Team>, tag: Tag) -> Request {
        let work = async move {
            let (_held, call) = (&operands, Call::new(tag, false));
            team.channel().require_unrevoked()?;
            self.perform(call.on(&*team)).await?;
            call.outcome().map(|()| Status::EMPTY)
        };
        pml::spawn_in_background(false, work).into()
    }

    #[inline(always)]
    pub(super) async fn perform(self, step: Step<'_, Team>) -> Result<()> {
        let Self { input, output, count, kernel } = self;
        let (me, cube) = (step.rank(), Cube::new(step.size(), 0));
        let mut room = MaybeUninit::<[u8; LONGEST]>::uninit();
        // SAFETY: the maker's promise, and the room does not move once the future has been polled.
        let (mut own, landing) =
            unsafe { (RawBytes::new(input, output.bytes()), RawBytes::new(room.as_mut_ptr().cast(), output.bytes())) };
        let merge = |own: RawBytes, from: usize| {
            let (left, right) = if from < me { (landing, own) } else { (own, landing) };
            // SAFETY: the maker's promise. The output is the own operand, or overlaps neither.
            unsafe { kernel(left.start(), right.start(), output.start(), count) };
            output
        };
        if let Some(twin) = cube.twin(me) {
            if !cube.stands(me) {
                step.send(twin, &own.into()).await?;
                return step.recv(twin, &output.into()).await;
            }
            step.recv(twin, &landing.into()).await?;
            own = merge(own, twin);
        }
        for partner in distances(cube.corners).map(|distance| cube.partner(me, distance)) {
            let exchange = step.exchange(partner, &own.into(), partner, &landing.into());
            exchange.await?;
            own = merge(own, partner);
        }
        if own.start() != output.start() {
            // SAFETY: the maker's promise.
            unsafe { copy::short(own.start(), output.start(), output.bytes()) };
        }
        if let Some(twin) = cube.twin(me) {
            step.send(twin, &output.into()).await?;
        }
        Ok(())
    }
}
