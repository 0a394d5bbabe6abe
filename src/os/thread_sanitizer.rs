//! ThreadSanitizer sees our calls of `memcpy` and the like, but not our locks, and so has to be told of them.

use std::ffi::c_void;

type Annotation = Option<unsafe extern "C" fn(*const c_void)>;

/// Null unless the program was built with the sanitizer.
#[repr(C)]
struct Annotations {
    acquire: Annotation,
    release: Annotation,
}

// Stable Rust has no weak references.
core::arch::global_asm!(
    ".weak __tsan_acquire, __tsan_release",
    ".pushsection .data.rel.ro.tutti_tsan, \"aw\"",
    ".balign 8",
    ".globl tutti_tsan",
    ".hidden tutti_tsan",
    "tutti_tsan: .quad __tsan_acquire, __tsan_release",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "tutti_tsan"]
    safe static ANNOTATIONS: Annotations;
}

pub fn is_watching() -> bool {
    ANNOTATIONS.acquire.is_some()
}

/// What follows comes after all that any thread did before it [`release`]d the same lock.
#[inline]
pub fn acquire<T>(lock: &T) {
    annotate(ANNOTATIONS.acquire, lock);
}

#[inline]
pub fn release<T>(lock: &T) {
    annotate(ANNOTATIONS.release, lock);
}

#[inline]
fn annotate<T>(annotation: Annotation, lock: &T) {
    if let Some(annotation) = annotation {
        // SAFETY: the sanitizer takes the address only as a name.
        unsafe { annotation(std::ptr::from_ref(lock).cast()) }
    }
}
