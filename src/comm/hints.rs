//! A communicator's info hints. They are kept and reported back; matching is fast without them.

use super::Info;
use std::cell::RefCell;

/// The hint that names the kinds of memory that buffers may be in, and its only value.
pub const MEMORY_KINDS: (&str, &str) = ("mpi_memory_alloc_kinds", "mpi,system,cuda");

const ASSERTED_KINDS: &str = "mpi_assert_memory_alloc_kinds";
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// The hints that the user has set, if any.
#[derive(Default)]
pub struct Hints(RefCell<Option<Box<Info>>>);

impl Hints {
    /// Takes the known hints that have valid values. Others keep the values that they had.
    pub fn update(&self, info: &Info) {
        let is_valid = |key: &str, value: &str| match key {
            ASSERTED_KINDS => value.split(',').all(is_supported_kind),
            _ => ASSERTIONS.contains(&key) && ["true", "false"].contains(&value),
        };
        for (key, value) in info.iter().filter(|(key, value)| is_valid(key, value.trim())) {
            self.0.borrow_mut().get_or_insert_default().set(key, value.trim());
        }
    }

    pub fn report(&self) -> Info {
        let mut info = Info::default();
        let chosen = self.0.borrow();
        let defaults = ASSERTIONS.into_iter().map(|key| (key, "false")).chain([MEMORY_KINDS]);
        for (key, value) in defaults.chain(chosen.iter().flat_map(|chosen| chosen.iter())) {
            info.set(key, value);
        }
        info
    }
}

fn is_supported_kind(kind: &str) -> bool {
    let mut words = kind.split(':');
    match words.next() {
        Some("mpi") => words.all(|word| ["alloc_mem", "win_allocate", "win_allocate_shared"].contains(&word)),
        Some("cuda") => words.all(|word| ["host", "device", "managed"].contains(&word)),
        _ => kind == "system",
    }
}
