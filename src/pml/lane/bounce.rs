//! Bounce buffers: memory for the payloads of messages that came before their receives.
//!
//! The C library gives freed memory back to the kernel, so each burst of long early messages would fault its pages in
//! again. A bounded amount is kept here instead.

use smallvec::SmallVec;

/// The shortest take no memory beyond their place in the queue.
pub type Payload = SmallVec<[u8; INLINE]>;

const INLINE: usize = 24;

const SHORTEST: usize = 32;
/// Powers of two from [`SHORTEST`] on. Longer payloads are rare, and not kept.
const SIZES: usize = 12;
const MOST_KEPT: usize = 2 << 20;

#[derive(Default)]
pub struct BounceBuffers {
    spare: [Vec<Payload>; SIZES],
    kept: usize,
}

/// Which of the sizes holds `bytes`, if any.
#[inline]
fn size_for(bytes: usize) -> Option<usize> {
    let size = (bytes.max(SHORTEST).next_power_of_two() / SHORTEST).ilog2() as usize;
    (bytes > INLINE && size < SIZES).then_some(size)
}

impl BounceBuffers {
    /// Fills an empty `place`. `held` is what the lane holds already: memory that could not be kept is not rounded up.
    #[inline(always)]
    pub fn store(&mut self, payload: &[u8], place: &mut Payload, held: usize) {
        match size_for(payload.len()).filter(|_| held < MOST_KEPT) {
            Some(size) => match self.spare[size].pop() {
                Some(spare) => {
                    self.kept -= SHORTEST << size;
                    *place = spare;
                }
                None => place.reserve_exact(SHORTEST << size),
            },
            None => place.reserve_exact(payload.len()),
        }
        place.insert_from_slice(0, payload);
    }

    #[inline(always)]
    pub fn give_back(&mut self, mut payload: Payload) {
        if let Some(size) =
            size_for(payload.len()).filter(|size| self.kept < MOST_KEPT && payload.capacity() == SHORTEST << size)
        {
            payload.clear();
            self.kept += payload.capacity();
            self.spare[size].push(payload);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(buffers: &mut BounceBuffers, payload: &[u8], held: usize) -> Payload {
        let mut place = Payload::new();
        buffers.store(payload, &mut place, held);
        place
    }

    #[test]
    fn memory_is_used_again_up_to_a_bound() {
        let mut buffers = BounceBuffers::default();
        let burst: Vec<_> = (0..1000).map(|_| stored(&mut buffers, &[7; 5000], 0)).collect();
        burst.into_iter().for_each(|payload| buffers.give_back(payload));
        assert_eq!(buffers.kept, MOST_KEPT);
        assert_eq!(stored(&mut buffers, &[1; 8000], 0)[..], [1; 8000]);
        assert_eq!(buffers.kept, MOST_KEPT - 8192);
    }

    #[test]
    fn a_flood_takes_no_more_than_its_bytes() {
        let mut buffers = BounceBuffers::default();
        assert!(!stored(&mut buffers, &[7; 8], 0).spilled());
        let payload = stored(&mut buffers, &[7; 4097], MOST_KEPT);
        assert_eq!(payload.capacity(), 4097);
        buffers.give_back(payload);
        assert_eq!(buffers.kept, 0);
    }
}
