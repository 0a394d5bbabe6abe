//! A window's info hints. Those of the standard are kept and reported back.

use super::Window;
use crate::comm::{Info, MEMORY_KINDS};
use std::cell::RefCell;

const GAPS: &str = "alloc_shared_noncontig";

fn is_truth(value: &str) -> bool {
    ["true", "false"].contains(&value)
}

fn is_ordering(value: &str) -> bool {
    value == "none" || value.split(',').all(|word| ["rar", "raw", "war", "waw"].contains(&word.trim()))
}

struct Known {
    key: &'static str,
    default: &'static str,
    accepts: fn(&str) -> bool,
}

const KNOWN: [Known; 7] = [
    Known { key: "no_locks", default: "false", accepts: is_truth },
    Known { key: "accumulate_ordering", default: "rar,raw,war,waw", accepts: is_ordering },
    Known { key: "accumulate_ops", default: "same_op_no_op", accepts: |v| ["same_op", "same_op_no_op"].contains(&v) },
    Known { key: "mpi_accumulate_granularity", default: "0", accepts: |value| value.parse::<usize>().is_ok() },
    Known { key: "same_size", default: "false", accepts: is_truth },
    Known { key: "same_disp_unit", default: "false", accepts: is_truth },
    Known { key: GAPS, default: "false", accepts: is_truth },
];

pub(super) struct Hints(RefCell<Info>);

impl Hints {
    pub fn new(chosen: &Info) -> Self {
        let mut defaults = Info::default();
        for (key, value) in KNOWN.iter().map(|hint| (hint.key, hint.default)).chain([MEMORY_KINDS]) {
            defaults.set(key, value);
        }
        let hints = Self(RefCell::new(defaults));
        hints.update(chosen);
        hints
    }

    fn update(&self, chosen: &Info) {
        for hint in &KNOWN {
            if let Some(value) = chosen.get(hint.key).map(str::trim).filter(|value| (hint.accepts)(value)) {
                self.0.borrow_mut().set(hint.key, value);
            }
        }
    }

    pub fn allows_gaps(&self) -> bool {
        self.0.borrow().get(GAPS) == Some("true")
    }
}

impl Window {
    pub fn hints(&self) -> Info {
        self.hints.0.borrow().clone()
    }

    /// Takes the known hints that have valid values.
    pub fn set_hints(&self, chosen: &Info) {
        self.hints.update(chosen);
    }
}

/// The alignment that `info` asks of allocated memory, or 1.
pub fn alignment_hint(info: &Info) -> usize {
    let asked = info.get("mpi_minimum_memory_alignment").and_then(|value| value.trim().parse::<usize>().ok());
    asked.filter(|alignment| alignment.is_power_of_two()).unwrap_or(1)
}
