//! Files: views, and independent and two-phase access.
//!
//! A data call becomes an `Access`: a memory buffer, and the layout of its bytes in the file, cut from the [`View`].
//! An independent call hands that to `transfer`, which makes the system calls. A collective one first asks
//! `collective` whether the ranks' pieces are worth merging, and if so goes through `two_phase`.

mod access;
mod breach;
mod collective;
mod coverage;
mod failure;
mod file;
mod hints;
mod opening;
mod party;
mod pointer;
mod representation;
mod slots;
mod transfer;
mod two_phase;
mod view;

pub use access::{AccessForm, Position};
pub use breach::BOTH_VENDORS;
pub use file::{File, Whence};
pub use opening::{Mode, Permission, delete, path_of};
pub use representation::{Converter, Memory, Representation, register};
pub use transfer::{Direction, Pace};
pub use view::View;
