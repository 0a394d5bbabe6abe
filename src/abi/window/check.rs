//! Shows `--check` the calls on windows.

use crate::abi::prelude::*;
use tutti::datatype::Buffer;
use tutti::inspect::{self, Alike};
use tutti::rma::Place;

fn describe(window: &Object<MPI_Win>) -> String {
    match window.name() {
        name if name.is_empty() => format!("an unnamed window of {} ranks", window.channel().local().len()),
        name => format!("window {name:?}"),
    }
}

pub fn creation(comm: &Object<MPI_Comm>) {
    inspect::collective_on(comm.channel(), || inspect::name_of(comm.channel()), &[], true);
}

#[inline]
pub fn collective(window: &Object<MPI_Win>, alike: &[Alike], is_blocking: bool) {
    inspect::collective_on(window.channel(), || describe(window), alike, is_blocking);
}

/// If any rank asserts that no operations precede or succeed, all must.
#[inline]
pub fn fence(window: &Object<MPI_Win>, assertions: c_int) -> Result<()> {
    if inspect::is_checking() {
        if assertions & MPI_MODE_NOPRECEDE != 0 && window.has_unfenced_operations() {
            inspect::forgive(|| {
                format!("MPI_MODE_NOPRECEDE is asserted, but operations on {} precede", describe(window))
            })?;
        }
        let words = match (assertions & MPI_MODE_NOPRECEDE != 0, assertions & MPI_MODE_NOSUCCEED != 0) {
            (true, true) => "MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED",
            (true, false) => "MPI_MODE_NOPRECEDE",
            (false, true) => "MPI_MODE_NOSUCCEED",
            (false, false) => "neither MPI_MODE_NOPRECEDE nor MPI_MODE_NOSUCCEED",
        };
        collective(window, &[("assertions", &words)], true);
    }
    Ok(())
}

pub fn freeing(window: &Object<MPI_Win>) -> Result<()> {
    if window.has_unfenced_operations() {
        inspect::forgive(|| format!("no MPI_Win_fence has completed the last operations on {}", describe(window)))?;
    }
    collective(window, &[], true);
    Ok(())
}

#[inline]
pub fn types(window: &Object<MPI_Win>, origin: &Buffer, target: &Place) {
    if inspect::is_checking() && target.count > 0 {
        inspect::check_access(origin, "the target's datatype", &target.datatype, || describe(window));
    }
}
