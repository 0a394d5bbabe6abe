//! Packing into the user's own buffer, natively or as external32.

use super::{any, buffer};
use crate::abi::prelude::*;
use tutti::datatype::{Buffer, Datatype, Mirror, external};

/// The user's buffer of packed data, its size, and the position in it.
struct Packed<N>(*const c_void, N, *mut N);

impl<N: Int> Packed<N> {
    /// Hands the next `length` bytes to `access`, and moves the position past them if that succeeds.
    unsafe fn next(self, length: usize, access: impl FnOnce(&Buffer) -> Result<()>) -> Result<()> {
        let size = convert::non_negative(self.1, Class::Arg, "the size of the packed buffer")?;
        // SAFETY: the caller's promise.
        let position = unsafe { out(self.2, "position")? };
        let start = convert::non_negative(position.get(), Class::Arg, "position")?;
        ensure!(start <= size, Arg, "position is {start}, beyond the packed buffer of {size} bytes");
        ensure!(
            length <= size - start,
            Truncate,
            "{length} bytes from position {start} on exceed the packed buffer of {size}"
        );
        if length > 0 {
            ensure!(!self.0.is_null(), Arg, "the packed buffer is a null pointer");
            // SAFETY: the range lies inside the buffer that the caller provides.
            let packed =
                unsafe { Buffer::from_raw(self.0.cast_mut().cast::<u8>().add(start), length, Datatype::byte()) };
            access(&packed.located())?;
        }
        position.set(N::fit(start + length, "position")?);
        Ok(())
    }

    unsafe fn pack(self, data: Buffer) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.next(data.bytes(), |packed| packed.copy_from(&data)) }
    }

    unsafe fn unpack(self, data: Buffer) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.next(data.bytes(), |packed| data.copy_from(packed)) }
    }

    unsafe fn pack_external(self, datarep: *const c_char, data: Buffer) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            check_datarep(datarep)?;
            self.next(external::size(data.count(), data.datatype())?, |packed| {
                let (data, packed) = (Mirror::typed(&data)?.downloaded()?, Mirror::typed(packed)?);
                external::pack(&data.host, 0..data.host.elements(), bytes_of(&packed))?;
                packed.upload()
            })
        }
    }

    unsafe fn unpack_external(self, datarep: *const c_char, data: Buffer) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            check_datarep(datarep)?;
            self.next(external::size(data.count(), data.datatype())?, |packed| {
                let (data, packed) = (Mirror::typed(&data)?, Mirror::typed(packed)?.downloaded()?);
                external::unpack(&data.host, 0..data.host.elements(), bytes_of(&packed))?;
                data.upload()
            })
        }
    }
}

/// # Safety
/// It mirrors so many `MPI_BYTE`s, and outlasts the result.
unsafe fn bytes_of<'a>(packed: &Mirror) -> &'a mut [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(packed.host.base(), packed.host.bytes()) }
}

unsafe fn check_datarep(datarep: *const c_char) -> Result<()> {
    // SAFETY: the caller's promise.
    let datarep = unsafe { convert::string(datarep, "datarep")? };
    ensure!(datarep == "external32", UnsupportedDatarep, "datarep is {datarep:?}, but must be \"external32\"");
    Ok(())
}

fn packed_size<N: Int>(count: N, datatype: MPI_Datatype) -> Result<N> {
    Ok(N::or_undefined(any(datatype)?.packed_size(convert::count(count)?)?))
}

unsafe fn external_size<N: Int>(datarep: *const c_char, count: impl Int, datatype: MPI_Datatype) -> Result<N> {
    // SAFETY: the caller's promise.
    unsafe { check_datarep(datarep)? };
    Ok(N::or_undefined(external::size(convert::count(count)?, &any(datatype)?)?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Pack(
    inbuf: *const c_void, incount: c_int, datatype: MPI_Datatype, outbuf: *mut c_void, outsize: c_int,
    position: *mut c_int, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { on("MPI_Pack", comm, |_| Packed(outbuf, outsize, position).pack(buffer(inbuf, incount, datatype)?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Pack_c(
    inbuf: *const c_void, incount: MPI_Count, datatype: MPI_Datatype, outbuf: *mut c_void, outsize: MPI_Count,
    position: *mut MPI_Count, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { on("MPI_Pack_c", comm, |_| Packed(outbuf, outsize, position).pack(buffer(inbuf, incount, datatype)?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Unpack(
    inbuf: *const c_void, insize: c_int, position: *mut c_int, outbuf: *mut c_void, outcount: c_int,
    datatype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { on("MPI_Unpack", comm, |_| Packed(inbuf, insize, position).unpack(buffer(outbuf, outcount, datatype)?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Unpack_c(
    inbuf: *const c_void, insize: MPI_Count, position: *mut MPI_Count, outbuf: *mut c_void, outcount: MPI_Count,
    datatype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { on("MPI_Unpack_c", comm, |_| Packed(inbuf, insize, position).unpack(buffer(outbuf, outcount, datatype)?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Pack_size(
    incount: c_int, datatype: MPI_Datatype, comm: MPI_Comm, size: *mut c_int,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer_on("MPI_Pack_size", comm, size, |_| packed_size(incount, datatype)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Pack_size_c(
    incount: MPI_Count, datatype: MPI_Datatype, comm: MPI_Comm, size: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer_on("MPI_Pack_size_c", comm, size, |_| packed_size(incount, datatype)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Pack_external(
    datarep: *const c_char, inbuf: *const c_void, incount: c_int, datatype: MPI_Datatype, outbuf: *mut c_void,
    outsize: MPI_Aint, position: *mut MPI_Aint,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        entry("MPI_Pack_external", || {
            Packed(outbuf, outsize, position).pack_external(datarep, buffer(inbuf, incount, datatype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Pack_external_c(
    datarep: *const c_char, inbuf: *const c_void, incount: MPI_Count, datatype: MPI_Datatype, outbuf: *mut c_void,
    outsize: MPI_Count, position: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        entry("MPI_Pack_external_c", || {
            Packed(outbuf, outsize, position).pack_external(datarep, buffer(inbuf, incount, datatype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Unpack_external(
    datarep: *const c_char, inbuf: *const c_void, insize: MPI_Aint, position: *mut MPI_Aint, outbuf: *mut c_void,
    outcount: c_int, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        entry("MPI_Unpack_external", || {
            Packed(inbuf, insize, position).unpack_external(datarep, buffer(outbuf, outcount, datatype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Unpack_external_c(
    datarep: *const c_char, inbuf: *const c_void, insize: MPI_Count, position: *mut MPI_Count, outbuf: *mut c_void,
    outcount: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        entry("MPI_Unpack_external_c", || {
            Packed(inbuf, insize, position).unpack_external(datarep, buffer(outbuf, outcount, datatype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Pack_external_size(
    datarep: *const c_char, incount: c_int, datatype: MPI_Datatype, size: *mut MPI_Aint,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Pack_external_size", size, || external_size(datarep, incount, datatype)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Pack_external_size_c(
    datarep: *const c_char, incount: MPI_Count, datatype: MPI_Datatype, size: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Pack_external_size_c", size, || external_size(datarep, incount, datatype)) }
}
