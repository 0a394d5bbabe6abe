//! A short blocking allreduce over messages, in a plain loop: what a new or short-lived communicator does most.
//!
//! It sends the same messages as recursive doubling, so every rank of a call can take either.

use super::patterns::{Cube, distances};
use super::selection::{Algorithm, Kind};
use super::step::Step;
use super::{Operands, Team};
use crate::error::Result;
use crate::op::Kernel;
use crate::os::copy;
use crate::pml;
use crate::pml::express::Plain;
use std::mem::MaybeUninit;

const LONGEST: usize = 512;

/// `None`, with nothing sent, unless the call qualifies.
#[inline(always)]
pub fn allreduce(step: Step<'_, Team>, operands: &Operands) -> Option<Result<()>> {
    let (kernel, recv) = (operands.op.kernel()?, &operands.recv);
    let qualifies = recv.bytes() <= LONGEST
        && !step.is_inter()
        && pml::is_unwatched()
        && step.choose_reduction(Kind::Allreduce, recv.bytes(), &operands.op) == Algorithm::Doubling;
    // SAFETY: the kernel takes the buffers' own addresses, so both are contiguous, and they are of one length.
    qualifies.then(|| unsafe {
        doubling(step, operands.input().base(), Plain::new(recv.base(), recv.bytes()), recv.count(), kernel)
    })
}

/// # Safety
/// `input` and `output` hold `count` items that the kernel takes, in at most [`LONGEST`] bytes.
#[inline(always)]
unsafe fn doubling(step: Step<'_, Team>, input: *mut u8, output: Plain, count: usize, kernel: Kernel) -> Result<()> {
    let (me, cube) = (step.rank(), Cube::new(step.size(), 0));
    let mut room = MaybeUninit::<[u8; LONGEST]>::uninit();
    // SAFETY: the caller's promise.
    let (mut own, landing) =
        unsafe { (Plain::new(input, output.bytes), Plain::new(room.as_mut_ptr().cast(), output.bytes)) };
    let merge = |own: Plain, from: usize| {
        let (left, right) = if from < me { (landing, own) } else { (own, landing) };
        // SAFETY: the caller's promise. The output is the own operand, or overlaps neither.
        unsafe { kernel(left.start, right.start, output.start, count) };
        output
    };
    if let Some(twin) = cube.twin(me) {
        if !cube.stands(me) {
            return step.send_now(twin, own).and_then(|()| step.recv_now(twin, output));
        }
        step.recv_now(twin, landing)?;
        own = merge(own, twin);
    }
    for partner in distances(cube.corners).map(|distance| cube.partner(me, distance)) {
        step.trade_now(partner, own, landing)?;
        own = merge(own, partner);
    }
    if own.start != output.start {
        // SAFETY: the caller's promise.
        unsafe { copy::short(own.start, output.start, output.bytes) };
    }
    cube.twin(me).map_or(Ok(()), |twin| step.send_now(twin, output))
}
