//! NVIDIA's driver, if the program has loaded it: whose memory an address is, and the means to copy that.

mod context;
mod driver;
mod pinned;
mod presence;
mod stream;

pub use context::{Allocation, Context};
pub use pinned::Pinned;
pub use presence::{is_installed, is_loaded, may_be_loaded};
pub use stream::{Copy2d, Side, Stream};
