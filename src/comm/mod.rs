//! Groups and communicators.

mod info;

pub use info::Info;
