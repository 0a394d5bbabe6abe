//! Whether a blocking call stays on the devices. Any rank may give host memory, so all must first say that they are ready.
//!
//! They consult only before a long call, on a host that has a GPU.

use super::algorithms::OnDevice;
use super::step::{Network, Spread};
use super::team::Team;
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::error::Result;
use crate::op::{Builtin, Reduction};
use crate::os::cuda;
use crate::runtime::{self, settings};
use std::path::Path;
use std::sync::LazyLock;

/// Below this, copying to the host and back takes no longer than the device's messages do.
const SHORTEST: usize = 1 << 20;

/// The same on all ranks of a host.
static HAS_GPU: LazyLock<bool> = LazyLock::new(|| {
    let proposal = settings::get().gpu_ipc && (cuda::is_loaded() || Path::new("/dev/nvidiactl").exists());
    runtime::job().is_ok_and(|job| job.board().agree_on_gpus(proposal))
});

#[inline(always)]
pub fn is_due(call: &impl OnDevice, team: &Team) -> bool {
    call.device_bytes() >= SHORTEST && can_use_devices(team)
}

#[inline(never)]
fn can_use_devices(team: &Team) -> bool {
    *HAS_GPU && !team.is_inter() && team.size() > 1 && team.spread() == Spread::OneHost
}

/// Whether all ranks are ready, and give the same length.
#[inline(never)]
pub fn all_are_ready(team: &Team, bytes: usize, is_ready: bool) -> Result<bool> {
    let (mut words, datatype) = ([bytes as u64, !bytes as u64, (!is_ready).into()], Datatype::from(Predefined::Uint64));
    // SAFETY: the words outlive the call, which blocks.
    let greatest = unsafe { Buffer::from_raw(words.as_mut_ptr().cast(), words.len(), datatype.clone()) };
    team.allreduce(None, &greatest, &Reduction::builtin(Builtin::Max, &datatype)?)?;
    Ok(words == [bytes as u64, !bytes as u64, 0])
}
