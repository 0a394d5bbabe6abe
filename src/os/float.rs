//! A thread's floating-point modes: rounding, and the treatment of denormal numbers.

use std::arch::asm;

/// The masks of all exceptions, in the vector unit's control word and in the x87's.
const VECTOR_MASKS: u32 = 0x1f80;
const X87_MASKS: u16 = 0x3f;

#[derive(Clone, Copy)]
pub struct Modes {
    vector: u32,
    x87: u16,
}

impl Modes {
    #[inline]
    pub fn current() -> Modes {
        let mut modes = Modes { vector: 0, x87: 0 };
        // SAFETY: each instruction only writes its word.
        unsafe {
            asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut modes.vector, in(reg) &raw mut modes.x87, options(nostack, preserves_flags));
        }
        modes
    }

    /// For a thread of the library's, whose only floating-point work is the program's reductions.
    pub fn install_without_traps(&self) {
        let (vector, x87) = (self.vector | VECTOR_MASKS, self.x87 | X87_MASKS);
        // SAFETY: these are modes under which the program runs the same code in its own threads.
        unsafe {
            asm!("ldmxcsr [{}]", "fldcw [{}]", in(reg) &raw const vector, in(reg) &raw const x87, options(nostack, readonly))
        };
    }
}
