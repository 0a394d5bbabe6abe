//! What every chapter needs.

pub use super::boundary::{Blamed, answer, answer_on, entry, entry_blaming, on};
pub use super::constants::*;
pub use super::convert::{self, Int, Out, out};
pub use super::handles::*;
pub use super::object::{Kind, Object, Objects};
pub use super::table::Table;
pub use super::types::*;
pub use std::ffi::{c_char, c_int, c_void};
pub use std::rc::Rc;
pub use tutti::error::{Class, Error, Result};
pub use tutti::{bail, ensure, error};
