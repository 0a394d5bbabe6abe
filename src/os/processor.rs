//! What the processor says about its caches, and what is known about how it copies.

use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::sync::LazyLock;

const ZEN_5: u32 = 0x1a;
/// Family and model of the Skylake, Cascade Lake and Cooper Lake Xeons.
const SKYLAKE_XEON: (u32, u32) = (6, 0x55);
/// Those of the Ice Lake Xeons.
const ICE_LAKE_XEON: (u32, u32) = (6, 0x6a);
/// AMD's list of the caches that this core uses.
const CACHE_TOPOLOGY: u32 = 0x8000_001d;

/// Sizes of the data caches, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    pub l1: usize,
    pub l2: usize,
    /// The longest buffer that is worth keeping in the last level, which other cores use too.
    pub longest_kept: usize,
}

/// Kinds of processor whose long copies want different treatment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Design {
    /// See [`super::skew`] and [`super::streams`].
    EarlyZen,
    /// A string move overwrites lines in a neighbour's cache as fast as its own. So nothing is gained by fetching them
    /// ahead, or by going round so much memory that the neighbour has dropped them.
    LateZen,
    /// A neighbour's lines come no sooner for a burst of prefetches, and overwriting them costs less than going round
    /// more memory. Vectors of 512 bits lower the clock, for the program too.
    Skylake,
    /// A line that a neighbour has changed passes wholly to its reader. Overwriting it there costs less than fetching it
    /// from the third level.
    IceLake,
    Other,
}

/// Asked once, and only when needed: in a virtual machine each question costs microseconds.
#[inline]
pub fn design() -> Design {
    static DESIGN: LazyLock<Design> = LazyLock::new(|| design_of(is_amd(), __cpuid(1).eax));
    *DESIGN
}

/// Only AMD's processors have SSE4a.
fn is_amd() -> bool {
    is_x86_feature_detected!("sse4a")
}

fn design_of(is_amd: bool, signature: u32) -> Design {
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    let model = signature >> 4 & 0xf | signature >> 12 & 0xf0;
    match is_amd {
        true if family < ZEN_5 => Design::EarlyZen,
        true => Design::LateZen,
        false if (family, model) == SKYLAKE_XEON => Design::Skylake,
        false if (family, model) == ICE_LAKE_XEON => Design::IceLake,
        false => Design::Other,
    }
}

/// Unknown sizes get common values.
#[inline]
pub fn caches() -> Caches {
    static CACHES: LazyLock<Caches> = LazyLock::new(|| {
        // SAFETY: sysconf takes no pointer.
        let size = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok().filter(|&bytes| bytes > 0);
        let l2 = size(libc::_SC_LEVEL2_CACHE_SIZE);
        let longest_kept = match own_third_level() {
            // Where few cores share it, a buffer that fits only in part still gains more than its stores cost.
            Some((bytes, sharers)) if design() == Design::EarlyZen => (3 * bytes / 2 / sharers.max(2)).max(bytes / 4),
            Some((bytes, _)) => bytes / 4,
            None => size(libc::_SC_LEVEL3_CACHE_SIZE).or(l2).unwrap_or(8 << 20) / 4,
        };
        Caches { l1: size(libc::_SC_LEVEL1_DCACHE_SIZE).unwrap_or(32 << 10), l2: l2.unwrap_or(512 << 10), longest_kept }
    });
    *CACHES
}

/// Its bytes, and how many processors share it. On AMD's processors the C library adds up the caches of all dies, of
/// which a core can use only one.
fn own_third_level() -> Option<(usize, usize)> {
    if !is_amd() || __cpuid(0x8000_0000).eax < CACHE_TOPOLOGY {
        return None;
    }
    let cache = (0..8).map(|index| __cpuid_count(CACHE_TOPOLOGY, index)).find(|cache| cache.eax >> 5 & 7 == 3)?;
    let [ways, partitions, line, sets] = [cache.ebx >> 22, cache.ebx >> 12 & 0x3ff, cache.ebx & 0xfff, cache.ecx];
    let count = |less_one: u32| less_one as usize + 1;
    Some(([ways, partitions, line, sets].map(count).iter().product(), count(cache.eax >> 14 & 0xfff)))
}

#[cfg(test)]
mod tests {
    use super::Design::*;

    #[test]
    fn signatures_tell_the_designs_apart() {
        let intel = [0x5_0654, 0x5_0657, 0x6_06a6, 0x5_06e3].map(|signature| super::design_of(false, signature));
        assert_eq!(intel, [Skylake, Skylake, IceLake, Other]);
        assert_eq!([0xa0_0f11, 0xb0_0f21].map(|signature| super::design_of(true, signature)), [EarlyZen, LateZen]);
    }

    #[test]
    fn the_third_level_is_the_one_that_the_kernel_reports() {
        let reported = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size");
        let kibibytes = reported.ok().and_then(|text| text.trim().strip_suffix('K')?.parse::<usize>().ok());
        let caches = super::caches();
        assert!(caches.l1 <= caches.l2 && caches.l2 <= 4 * caches.longest_kept);
        if let (Some(kibibytes), Some((bytes, _))) = (kibibytes, super::own_third_level()) {
            assert_eq!(bytes, kibibytes << 10);
        }
    }
}
