//! Bounce buffers: memory for the payloads of messages that came before their receives.
//!
//! The C library gives freed memory back to the kernel, so each burst of long early messages would fault its pages in
//! again. A bounded amount is kept here instead.

pub type Payload = Vec<u8>;

const SHORTEST: usize = 32;
/// Powers of two from [`SHORTEST`] on. Longer payloads are rare, and not kept.
const SIZES: usize = 12;
const MOST_KEPT: usize = 2 << 20;

#[derive(Default)]
pub struct BounceBuffers {
    spare: [Vec<Vec<u8>>; SIZES],
    kept: usize,
}

/// Which of the sizes holds `bytes`, if any.
#[inline]
fn size_for(bytes: usize) -> Option<usize> {
    let size = (bytes.max(SHORTEST).next_power_of_two() / SHORTEST).ilog2() as usize;
    (bytes > 0 && size < SIZES).then_some(size)
}

impl BounceBuffers {
    #[inline]
    pub fn store(&mut self, payload: &[u8]) -> Payload {
        let Some(size) = size_for(payload.len()) else { return payload.to_vec() };
        let spare = self.spare[size].pop().inspect(|spare| self.kept -= spare.capacity());
        let mut memory = spare.unwrap_or_else(|| Vec::with_capacity(SHORTEST << size));
        memory.extend_from_slice(payload);
        memory
    }

    #[inline]
    pub fn give_back(&mut self, mut payload: Payload) {
        if let Some(size) = size_for(payload.len()).filter(|_| self.kept < MOST_KEPT) {
            payload.clear();
            self.kept += payload.capacity();
            self.spare[size].push(payload);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_used_again_up_to_a_bound() {
        let mut buffers = BounceBuffers::default();
        let burst: Vec<_> = (0..1000).map(|_| buffers.store(&[7; 5000])).collect();
        burst.into_iter().for_each(|payload| buffers.give_back(payload));
        assert_eq!(buffers.kept, MOST_KEPT);
        assert_eq!(buffers.store(&[1; 8000])[..], [1; 8000]);
        assert_eq!(buffers.kept, MOST_KEPT - 8192);
    }
}
