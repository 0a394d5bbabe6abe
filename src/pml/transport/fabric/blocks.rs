//! The blocks that frames leave from, by size, as a registered block is pinned whole.

use super::domain::Block;
use std::rc::Rc;

const SHORTEST: usize = 2 << 10;
/// Beside a power of two, for the headers.
const SLACK: usize = 128;
const SIZES: usize = 8;

#[derive(Default)]
pub struct Blocks {
    spare: [Vec<Rc<Block>>; SIZES],
    /// The bytes of those that are not spare.
    pub in_use: usize,
}

#[inline]
fn size_of_frame(bytes: usize) -> usize {
    bytes.saturating_sub(SLACK).div_ceil(SHORTEST).next_power_of_two().ilog2() as usize
}

impl Blocks {
    /// A spare block for a frame of `bytes`, or else how long a new one must be.
    #[inline]
    pub fn take(&mut self, bytes: usize) -> Result<Rc<Block>, usize> {
        let size = size_of_frame(bytes);
        self.spare[size].pop().inspect(|block| self.in_use += block.region.bytes).ok_or((SHORTEST << size) + SLACK)
    }

    pub fn adopt(&mut self, block: Block) -> Rc<Block> {
        self.in_use += block.region.bytes;
        Rc::new(block)
    }

    /// A block is held until it is credited, and by the provider until it has left. It is spare once both have let go.
    #[inline]
    pub fn give_back(&mut self, block: Rc<Block>) {
        if Rc::strong_count(&block) == 1 {
            self.in_use -= block.region.bytes;
            self.spare[size_of_frame(block.region.bytes)].push(block);
        }
    }

    pub fn free_spare(&mut self) {
        self.spare = Default::default();
    }
}
