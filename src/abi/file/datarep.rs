//! The user's own data representations.

use super::without_file;
use crate::abi::datatype;
use crate::abi::prelude::*;
use std::ops::Range;
use tutti::datatype::Predefined;
use tutti::io::{self, Converter, Direction, Memory};
use tutti::os::call;

struct Callbacks<N> {
    read: ConversionFunction<N>,
    write: ConversionFunction<N>,
    extent: MPI_Datarep_extent_function,
    state: *mut c_void,
}

impl<N: Int> Converter for Callbacks<N> {
    fn size_of(&self, element: Predefined) -> Result<usize> {
        let (handle, mut extent) = (datatype::handle_of(element)?, 0);
        let function = self.extent.expect("registration checked it");
        // SAFETY: the user vouches for the function.
        let code = call::user(|| unsafe { function(handle, &mut extent, self.state) });
        ensure!(
            code == MPI_SUCCESS,
            Conversion,
            "the extent function returned error code {code} for {}",
            element.name()
        );
        ensure!(
            extent != MPI_UNDEFINED as MPI_Aint,
            ValueTooLarge,
            "the extent function gave MPI_UNDEFINED for {}",
            element.name()
        );
        ensure!(extent > 0, Conversion, "the extent function gave {extent} for {}", element.name());
        Ok(extent as usize)
    }

    fn convert(&self, direction: Direction, memory: &Memory, elements: Range<usize>, stored: &mut [u8]) -> Result<()> {
        let Some(function) = (if direction == Direction::Read { self.read } else { self.write }) else {
            return copy_unconverted(direction, memory, elements, stored);
        };
        let datatype =
            memory.token.clone().downcast::<Object<MPI_Datatype>>().expect("the data calls pass their datatype");
        let (base, count, position) =
            (memory.buffer.base().cast(), N::fit(elements.len(), "count")?, elements.start as MPI_Offset);
        // SAFETY: the user vouches for the function, and the core for both buffers.
        let code = datatype
            .lend(|handle| unsafe { function(base, handle, count, stored.as_mut_ptr().cast(), position, self.state) });
        ensure!(code == MPI_SUCCESS, Conversion, "the conversion function returned error code {code}");
        Ok(())
    }
}

/// What `MPI_CONVERSION_FN_NULL` stands for.
fn copy_unconverted(
    direction: Direction, Memory { buffer, .. }: &Memory, elements: Range<usize>, stored: &mut [u8],
) -> Result<()> {
    let [start, end] = [elements.start, elements.end].map(|count| buffer.datatype().bytes_of(count).unwrap_or(0));
    ensure!(
        end - start == stored.len(),
        Conversion,
        "with MPI_CONVERSION_FN_NULL, {} bytes in memory cannot be {} in the file",
        end - start,
        stored.len()
    );
    match direction {
        Direction::Read => buffer.unpack(start, stored),
        Direction::Write => buffer.pack(start, stored),
    }
    Ok(())
}

unsafe fn register<N: Int>(
    datarep: *const c_char, [read, write]: [ConversionFunction<N>; 2], extent: MPI_Datarep_extent_function,
    state: *mut c_void,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let name = unsafe { convert::string(datarep, "datarep")? };
    let longest = MPI_MAX_DATAREP_STRING as usize - 1;
    ensure!((1..=longest).contains(&name.len()), Arg, "datarep is {name:?}, but must have 1 to {longest} characters");
    ensure!(extent.is_some(), Arg, "dtype_file_extent_fn is a null pointer");
    io::register(&name, Rc::new(Callbacks { read, write, extent, state }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Register_datarep(
    datarep: *const c_char, read_conversion_fn: MPI_Datarep_conversion_function,
    write_conversion_fn: MPI_Datarep_conversion_function, dtype_file_extent_fn: MPI_Datarep_extent_function,
    extra_state: *mut c_void,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        without_file("MPI_Register_datarep", || {
            register(datarep, [read_conversion_fn, write_conversion_fn], dtype_file_extent_fn, extra_state)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Register_datarep_c(
    datarep: *const c_char, read_conversion_fn: MPI_Datarep_conversion_function_c,
    write_conversion_fn: MPI_Datarep_conversion_function_c, dtype_file_extent_fn: MPI_Datarep_extent_function,
    extra_state: *mut c_void,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        without_file("MPI_Register_datarep_c", || {
            register(datarep, [read_conversion_fn, write_conversion_fn], dtype_file_extent_fn, extra_state)
        })
    }
}
