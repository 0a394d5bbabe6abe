//! Second names for functions. Each is a jump, so a tool can replace one name and still reach the others.

/// Exports each `MPI_X` as a jump to `PMPI_X`.
macro_rules! profiled {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(concat!(tutti::jump!(), "P", stringify!($name)));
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
                std::arch::naked_asm!(concat!(tutti::jump!(), "{}"), sym $target);
            }
        };
    )*};
}
pub(crate) use export;
