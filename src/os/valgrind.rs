//! Valgrind sees no write that another process makes through the kernel, and would call those bytes uninitialised.

use std::sync::LazyLock;

/// Whether this process runs under one of Valgrind's tools, all of which preload a library of this name.
pub fn is_watching() -> bool {
    static IS_WATCHING: LazyLock<bool> = LazyLock::new(|| {
        std::env::var_os("LD_PRELOAD").is_some_and(|list| list.to_string_lossy().contains("/vgpreload_"))
    });
    *IS_WATCHING
}
