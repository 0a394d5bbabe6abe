//! The hidden part of a status that has a whole field for each fact: the standard's and Open MPI's.
//!
//! The length is kept as bytes because a Fortran status is only aligned for an integer.

impl super::MPI_Status {
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        u64::from_ne_bytes(self.bytes) as usize
    }

    #[inline(always)]
    pub fn is_cancelled(&self) -> bool {
        self.cancelled != 0
    }

    /// Writes the whole hidden part.
    #[inline(always)]
    pub fn set_outcome(&mut self, bytes: usize, cancelled: bool) {
        self.bytes = (bytes as u64).to_ne_bytes();
        self.cancelled = cancelled.into();
    }
}
