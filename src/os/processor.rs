//! What the processor says about its caches, and what is known about how it copies.

use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::sync::{LazyLock, OnceLock};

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

/// How data with gaps is best packed into lines that lie in another core's cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Plain,
    /// In parts, each after prefetching the next.
    Prefetched,
    /// In the first-level cache, and from there by one string move.
    Staged,
}

/// All that depends on the kind of processor, and that timing cannot find cheaply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// How much shared memory a stream of long copies goes round before it overwrites any, in halves of the
    /// second-level cache.
    pub circuit: usize,
    /// The length of pieces that flow one way, unless the message is shorter than two, or longer than eight.
    pub piece: usize,
    /// The length of pieces that a core in turn writes for its neighbours and reads from them.
    pub exchanged_piece: usize,
    /// The longest payload, beyond the shortest string move, whose lines are worth taking before they are written.
    pub prefetched_fill: usize,
    pub packing: Packing,
    /// Whether unpacking a neighbour's lines gains by prefetching them in parts.
    pub prefetches_unpacking: bool,
    /// Whether prefetching a line at a time speeds up a loop over lines that a neighbour has just written.
    pub reads_ahead: bool,
    /// Whether a core that has read a neighbour's new lines owns them, so that its own stores need not wait.
    pub reader_owns_lines: bool,
    /// Whether going through two halves side by side beats one stream. See [`super::streams`].
    pub copies_halves: bool,
    /// Whether string moves are slow at some distances. See [`super::skew`].
    pub has_slow_skews: bool,
    /// False where vectors of 512 bits lower the clock, for the program too.
    pub uses_wide_vectors: bool,
    /// Whether few cores share a third-level cache, so that a buffer which fits it only in part still gains.
    pub keeps_long_buffers: bool,
}

impl Tuning {
    pub const OTHER: Tuning = Tuning {
        circuit: 8,
        piece: 0,
        exchanged_piece: 32 << 10,
        prefetched_fill: 16 << 10,
        packing: Packing::Prefetched,
        prefetches_unpacking: true,
        reads_ahead: true,
        reader_owns_lines: false,
        copies_halves: false,
        has_slow_skews: false,
        uses_wide_vectors: true,
        keeps_long_buffers: false,
    };
    const KNOWN: Tuning = Tuning { prefetches_unpacking: false, ..Self::OTHER };
    /// Up to Zen 4.
    pub const ZEN: Tuning = Tuning {
        piece: 32 << 10,
        exchanged_piece: 64 << 10,
        reader_owns_lines: true,
        copies_halves: true,
        has_slow_skews: true,
        keeps_long_buffers: true,
        ..Self::KNOWN
    };
    /// A string move overwrites lines in a neighbour's cache as fast as its own. So nothing is gained by fetching them
    /// ahead, or by going round so much memory that the neighbour has dropped them.
    pub const ZEN_5: Tuning = Tuning {
        circuit: 1,
        exchanged_piece: 64 << 10,
        prefetched_fill: 0,
        packing: Packing::Staged,
        reads_ahead: false,
        reader_owns_lines: true,
        ..Self::KNOWN
    };
    /// A neighbour's lines come no sooner for a burst of prefetches, and overwriting them costs less than going round
    /// more memory.
    pub const SKYLAKE: Tuning = Tuning { circuit: 1, packing: Packing::Plain, uses_wide_vectors: false, ..Self::KNOWN };
    /// A line that a neighbour has changed passes wholly to its reader. Overwriting it there costs less than fetching it
    /// from the third level.
    pub const ICE_LAKE: Tuning =
        Tuning { circuit: 2, prefetched_fill: 8 << 10, reader_owns_lines: true, ..Self::KNOWN };
}

static TUNING: OnceLock<Tuning> = OnceLock::new();

/// The processor is asked once, and only when needed: in a virtual machine each question costs microseconds.
#[inline]
pub fn tuning() -> &'static Tuning {
    TUNING.get_or_init(|| tuning_of(is_amd(), __cpuid(1).eax))
}

/// Has no effect once [`tuning`] has been used.
pub fn override_tuning(tuning: Tuning) {
    TUNING.get_or_init(|| tuning);
}

/// Only AMD's processors have SSE4a.
fn is_amd() -> bool {
    is_x86_feature_detected!("sse4a")
}

fn tuning_of(is_amd: bool, signature: u32) -> Tuning {
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    let model = signature >> 4 & 0xf | signature >> 12 & 0xf0;
    match is_amd {
        true if family < ZEN_5 => Tuning::ZEN,
        true => Tuning::ZEN_5,
        false if (family, model) == SKYLAKE_XEON => Tuning::SKYLAKE,
        false if (family, model) == ICE_LAKE_XEON => Tuning::ICE_LAKE,
        false => Tuning::OTHER,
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
            Some((bytes, sharers)) if tuning().keeps_long_buffers => (3 * bytes / 2 / sharers.max(2)).max(bytes / 4),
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
    use super::Tuning;

    #[test]
    fn signatures_tell_the_kinds_apart() {
        let intel = [0x5_0654, 0x5_0657, 0x6_06a6, 0x5_06e3].map(|signature| super::tuning_of(false, signature));
        assert_eq!(intel, [Tuning::SKYLAKE, Tuning::SKYLAKE, Tuning::ICE_LAKE, Tuning::OTHER]);
        assert_eq!(
            [0xa0_0f11, 0xb0_0f21].map(|signature| super::tuning_of(true, signature)),
            [Tuning::ZEN, Tuning::ZEN_5]
        );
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
