//! Memory that the library allocates for the user.

use super::prelude::*;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn PMPI_Alloc_mem(size: MPI_Aint, info: MPI_Info, baseptr: *mut c_void) -> c_int {
    let allocate = || {
        let bytes = convert::non_negative(size, Class::Arg, "size")?;
        let wanted = super::info::hints(info)?.parsed::<usize>("mpi_minimum_memory_alignment");
        let alignment = wanted.filter(|wanted| wanted.is_power_of_two()).unwrap_or(0).max(64);
        let mut memory = std::ptr::null_mut();
        // SAFETY: the alignment is a power of two and a multiple of a pointer's size.
        let failure = unsafe { libc::posix_memalign(&mut memory, alignment, bytes.max(1)) };
        ensure!(failure == 0, NoMem, "{bytes} bytes cannot be allocated");
        Ok(memory)
    };
    // SAFETY: the caller provides a place for a pointer.
    unsafe { answer("MPI_Alloc_mem", baseptr.cast(), allocate) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn PMPI_Free_mem(base: *mut c_void) -> c_int {
    // SAFETY: the caller passes what `MPI_Alloc_mem` gave.
    unsafe { libc::free(base) };
    MPI_SUCCESS
}
