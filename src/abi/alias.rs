//! Second names for exported functions.

/// Exports `$name` as a jump to the exported function whose name is the concatenation of `$target`. A tool can
/// replace either name on its own.
macro_rules! alias {
    ($name:ident => $($target:expr),+) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(concat!("jmp ", $($target),+));
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(concat!("b ", $($target),+));
        }
    };
}
pub(crate) use alias;

/// Exports each `MPI_X` as a jump to `PMPI_X`.
macro_rules! profiled {
    ($($name:ident)*) => { $($crate::abi::alias::alias!($name => "P", stringify!($name));)* };
}
pub(crate) use profiled;
