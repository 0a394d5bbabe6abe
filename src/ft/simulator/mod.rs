//! Runs the state machines over a simulated network, with deaths, delays and late news.

mod members;
mod tests;
mod world;
