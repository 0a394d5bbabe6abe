//! The locks over the library's state.
//!
//! An entry point holds the *engine lock*, which covers everything, so the core uses `Rc`, `Cell` and `RefCell`. While
//! several threads call, a send, a receive or their completion holds the lock of one *lane* instead. That keeps the
//! engine lock out, but not the other lanes. Either is let go around every wait, user's callback and slow system call,
//! so no `RefCell` may stay borrowed across one of those.

mod gate;
mod lane;
mod whole;

pub use gate::LANES;
pub use lane::{LaneKey, PerLane, Scope, acquire_lane, share_lane};
pub use whole::{
    Guarded, Held, acquire, acquire_briefly, expect_threads, expects_threads, is_held_by_bias, is_threaded, released,
    this_thread,
};
