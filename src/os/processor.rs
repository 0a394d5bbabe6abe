//! What the processor says about its caches, and what is known about how it copies.

use super::arch::{self, Model};
use std::sync::{LazyLock, OnceLock};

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
    TUNING.get_or_init(|| match arch::model() {
        Model::Zen => Tuning::ZEN,
        Model::Zen5 => Tuning::ZEN_5,
        Model::Skylake => Tuning::SKYLAKE,
        Model::IceLake => Tuning::ICE_LAKE,
        Model::Other => Tuning::OTHER,
    })
}

/// Has no effect once [`tuning`] has been used.
pub fn override_tuning(tuning: Tuning) {
    TUNING.get_or_init(|| tuning);
}

/// Unknown sizes get common values.
#[inline]
pub fn caches() -> Caches {
    static CACHES: LazyLock<Caches> = LazyLock::new(|| {
        let l2 = arch::cache_bytes(2);
        let longest_kept = match arch::own_third_level() {
            Some((bytes, sharers)) if tuning().keeps_long_buffers => (3 * bytes / 2 / sharers.max(2)).max(bytes / 4),
            Some((bytes, _)) => bytes / 4,
            None => arch::cache_bytes(3).or(l2).unwrap_or(8 << 20) / 4,
        };
        Caches { l1: arch::cache_bytes(1).unwrap_or(32 << 10), l2: l2.unwrap_or(512 << 10), longest_kept }
    });
    *CACHES
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_caches_grow_outwards() {
        let caches = super::caches();
        assert!(caches.l1 <= caches.l2 && caches.l2 <= 4 * caches.longest_kept);
    }
}
