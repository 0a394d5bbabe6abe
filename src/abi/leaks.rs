//! Lists the handles that a program has not freed, for `--check`.

use super::prelude::*;
use super::{group::GROUPS, info::INFOS, op::OPS, request};
use tutti::inspect::{HandleKey, Leftover};

const MOST_NAMES: usize = 5;

/// A line for each kind.
pub fn list() -> Vec<Leftover> {
    let objects = [named::<MPI_Comm>, named::<MPI_Datatype>, named::<MPI_Win>, named::<MPI_File>].map(|line| line());
    let plain = [leaked::<MPI_Request>(request::keys(), ""), counted(&GROUPS), counted(&OPS), counted(&INFOS)];
    objects.into_iter().chain(plain).flatten().collect()
}

fn counted<H: Handle, T>(table: &Table<H, T>) -> Option<Leftover> {
    leaked::<H>(table.keys(), "")
}

fn leaked<H: Handle>(handles: Vec<HandleKey>, names: &str) -> Option<Leftover> {
    let (count, colon) = (handles.len(), if names.is_empty() { "" } else { ": " });
    let line = format!("leaked {count} {}{}{colon}{names}", H::NOUN, if count == 1 { "" } else { "s" });
    (count > 0).then(|| Leftover::of_handles(line, handles))
}

fn named<H: Kind>() -> Option<Leftover> {
    let names = H::table().handles().into_iter().filter_map(|handle| Some(handle.object().ok()?.name()));
    let quoted: Vec<_> =
        names.filter(|name| !name.is_empty()).take(MOST_NAMES).map(|name| format!("{name:?}")).collect();
    leaked::<H>(H::table().keys(), &quoted.join(", "))
}
