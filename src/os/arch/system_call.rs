//! System calls without a C library, for the auditor. The unused fifth and sixth arguments suit an anonymous mapping.

pub use native::*;

#[cfg(target_arch = "x86_64")]
mod native {
    pub const OPEN_AT: usize = 257;
    pub const CLOSE: usize = 3;
    pub const READ_AT: usize = 17;
    pub const READ_LINK_AT: usize = 267;
    pub const MAP: usize = 9;
    pub const EXECUTE: usize = 59;
    #[cfg(any(feature = "preload", test))]
    pub const WORKING_DIRECTORY: usize = 79;

    /// # Safety
    /// The arguments must be valid for the call.
    pub unsafe fn system_call(number: usize, [a, b, c, d]: [usize; 4]) -> isize {
        let result;
        // SAFETY: the caller's promise.
        unsafe {
            core::arch::asm!(
                "syscall",
                inlateout("rax") number => result,
                in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") -1isize, in("r9") 0usize,
                out("rcx") _, out("r11") _,
                options(nostack),
            );
        }
        result
    }
}

#[cfg(target_arch = "aarch64")]
mod native {
    pub const OPEN_AT: usize = 56;
    pub const CLOSE: usize = 57;
    pub const READ_AT: usize = 67;
    pub const READ_LINK_AT: usize = 78;
    pub const MAP: usize = 222;
    pub const EXECUTE: usize = 221;
    #[cfg(any(feature = "preload", test))]
    pub const WORKING_DIRECTORY: usize = 17;

    /// # Safety
    /// The arguments must be valid for the call.
    pub unsafe fn system_call(number: usize, [a, b, c, d]: [usize; 4]) -> isize {
        let result;
        // SAFETY: the caller's promise.
        unsafe {
            core::arch::asm!(
                "svc 0",
                in("x8") number,
                inlateout("x0") a => result,
                in("x1") b, in("x2") c, in("x3") d, in("x4") -1isize, in("x5") 0usize,
                options(nostack),
            );
        }
        result
    }
}

#[cfg(test)]
#[test]
fn the_numbers_are_the_c_librarys() {
    use libc::*;
    assert_eq!(
        [OPEN_AT, CLOSE, READ_AT, READ_LINK_AT, MAP, EXECUTE, WORKING_DIRECTORY].map(|number| number as c_long),
        [SYS_openat, SYS_close, SYS_pread64, SYS_readlinkat, SYS_mmap, SYS_execve, SYS_getcwd]
    );
}
