//! What every algorithm's file uses.

pub use crate::coll::blocks::{Blocks, part, scratch_like, split, staging, starts};
pub use crate::coll::calls::*;
pub use crate::coll::patterns::{Binomial, Cube, cut, distances, piece};
pub use crate::coll::selection::Algorithm;
pub use crate::coll::step::{InFlight, Network, Perform, Step, WINDOW};
pub use crate::datatype::Buffer;
pub use crate::error::Result;
pub use crate::op::Reduction;
pub use std::ops::Range;
