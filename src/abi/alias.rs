//! Second names for functions. Each is a jump, so a tool can replace one name and still reach the others.

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp "
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b "
    };
}
pub(crate) use jump;

/// Exports each `MPI_X` as a jump to `PMPI_X`.
macro_rules! profiled {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(concat!($crate::abi::alias::jump!(), "P", stringify!($name)));
        }
    )*};
}
pub(crate) use profiled;

/// Exports `$target` under each name.
macro_rules! export {
    ($target:path: $($name:expr),*) => {$(
        const _: () = {
            #[unsafe(export_name = $name)]
            #[unsafe(naked)]
            unsafe extern "C" fn alias() {
                std::arch::naked_asm!(concat!($crate::abi::alias::jump!(), "{}"), sym $target);
            }
        };
    )*};
}
pub(crate) use export;
