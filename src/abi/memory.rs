//! Memory that the library allocates for the user.

use super::prelude::*;
use tutti::inspect::forgive_under;
use tutti::os::heap;
use tutti::runtime::vendor::Vendor;

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Alloc_mem(size: MPI_Aint, info: MPI_Info, baseptr: *mut c_void) -> c_int {
    let allocate = || {
        let bytes = convert::non_negative(size, Class::Arg, "size")?;
        let alignment = tutti::rma::alignment_hint(&super::info::hints(info)?);
        heap::allocate(bytes, alignment).ok_or_else(|| error!(NoMem, "{bytes} bytes cannot be allocated"))
    };
    // SAFETY: the caller provides a place for a pointer.
    unsafe { answer("MPI_Alloc_mem", baseptr.cast(), allocate) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Free_mem(base: *mut c_void) -> c_int {
    entry("MPI_Free_mem", || {
        // SAFETY: the caller has finished with the memory.
        let is_freed = base.is_null() || unsafe { heap::free(base.cast()) };
        if !is_freed {
            let breach = || error!(Base, "{base:p} did not come from MPI_Alloc_mem, or has been freed already");
            forgive_under(&[Vendor::OpenMpi], breach)?;
            // SAFETY: Open MPI takes any block of `malloc`'s here, and so the program has given one.
            unsafe { libc::free(base) };
        }
        Ok(())
    })
}
