//! Agreement and revocation, as state machines without I/O.
//!
//! Each machine takes events (a call, a message, news of a death) and hands its actions to the caller, so a seeded
//! simulator runs the code that a job runs. They assume that messages between two live members arrive, in order, and
//! that every death is reported to every survivor in the end, while no live member is ever reported dead.

mod agreement;
mod ballot;
mod revocation;
mod seats;
mod series;
mod view;

#[cfg(test)]
mod simulator;
#[cfg(test)]
mod tests;

pub use agreement::Step;
pub use ballot::Ballot;
pub use revocation::{Notice, Revocation};
pub use seats::{Seat, Seats};
pub use series::{Actions, Ending, Message, Series, Unknown};
pub use view::View;
