//! Sizes, bounds and addresses, the counts in a status, and finding named types.

use super::{any, handle_of};
use crate::abi::prelude::*;
use tutti::datatype::{Datatype, Predefined, TypeClass};

unsafe fn bounds<N: Int>(
    name: &'static str, datatype: MPI_Datatype, lb: *mut N, extent: *mut N, of: fn(&Datatype) -> (isize, isize),
) -> c_int {
    entry(name, || {
        let bounds = of(&any(datatype)?);
        // SAFETY: the caller's promise.
        let (lb, extent) = unsafe { (out(lb, "lb")?, out(extent, "extent")?) };
        lb.set(N::or_undefined(bounds.0));
        extent.set(N::or_undefined(bounds.1));
        Ok(())
    })
}

fn marked(datatype: &Datatype) -> (isize, isize) {
    (datatype.lb(), datatype.extent())
}

fn occupied(datatype: &Datatype) -> (isize, isize) {
    (datatype.true_lb(), datatype.true_extent())
}

unsafe fn real_status<'a>(status: *const MPI_Status) -> Result<&'a mut MPI_Status> {
    let status = convert::wanted_status(status.cast_mut())?;
    // SAFETY: the caller's promise.
    status.map(|mut status| unsafe { status.as_mut() }).ok_or_else(|| error!(Arg, "status is MPI_STATUS_IGNORE"))
}

#[inline]
unsafe fn received<N: Int>(
    name: &'static str, status: *const MPI_Status, datatype: MPI_Datatype, count: *mut N,
    count_in: impl FnOnce(&Datatype, usize) -> Option<usize>,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        answer(name, count, || {
            let (bytes, datatype) = (real_status(status)?.bytes(), any(datatype)?);
            let count = if bytes == 0 { Some(0) } else { count_in(&datatype, bytes) };
            Ok(count.map_or(N::or_undefined(MPI_UNDEFINED), N::or_undefined))
        })
    }
}

fn items_in(datatype: &Datatype, bytes: usize) -> Option<usize> {
    (bytes.checked_rem(datatype.size())? == 0).then(|| bytes / datatype.size())
}

fn set_elements(status: &mut MPI_Status, datatype: MPI_Datatype, count: impl Int) -> Result<()> {
    let (datatype, count) = (any(datatype)?, convert::count(count)?);
    let bytes =
        datatype.bytes_of(count).ok_or_else(|| error!(Count, "{count} elements of {datatype} have no valid size"))?;
    status.set_outcome(bytes, status.is_cancelled());
    Ok(())
}

fn match_size(typeclass: c_int, size: c_int) -> Result<MPI_Datatype> {
    let class = match typeclass {
        MPI_TYPECLASS_INTEGER => TypeClass::Integer,
        MPI_TYPECLASS_REAL => TypeClass::Real,
        MPI_TYPECLASS_COMPLEX => TypeClass::Complex,
        _ => bail!(Arg, "typeclass is {typeclass}, which is no MPI_TYPECLASS_ constant"),
    };
    handle_of(Predefined::of_size(class, size.into())?)
}

/// The standard lets a library answer `MPI_DATATYPE_NULL` for the pairs that have no name.
fn pair_of(value: MPI_Datatype, index: MPI_Datatype) -> Result<MPI_Datatype> {
    let parts = any(value)?.named().zip(any(index)?.named());
    parts.and_then(|(value, index)| Predefined::pair(value, index)).map_or(Ok(MPI_DATATYPE_NULL), handle_of)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_size(datatype: MPI_Datatype, size: *mut c_int) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Type_size", size, || Ok(Int::or_undefined(any(datatype)?.size()))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_size_c(datatype: MPI_Datatype, size: *mut MPI_Count) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Type_size_c", size, || Ok(Int::or_undefined(any(datatype)?.size()))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_size_x(datatype: MPI_Datatype, size: *mut MPI_Count) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Type_size_x", size, || Ok(Int::or_undefined(any(datatype)?.size()))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_extent(
    datatype: MPI_Datatype, lb: *mut MPI_Aint, extent: *mut MPI_Aint,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { bounds("MPI_Type_get_extent", datatype, lb, extent, marked) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_extent_c(
    datatype: MPI_Datatype, lb: *mut MPI_Count, extent: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { bounds("MPI_Type_get_extent_c", datatype, lb, extent, marked) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_extent_x(
    datatype: MPI_Datatype, lb: *mut MPI_Count, extent: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { bounds("MPI_Type_get_extent_x", datatype, lb, extent, marked) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_true_extent(
    datatype: MPI_Datatype, true_lb: *mut MPI_Aint, true_extent: *mut MPI_Aint,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { bounds("MPI_Type_get_true_extent", datatype, true_lb, true_extent, occupied) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_true_extent_c(
    datatype: MPI_Datatype, true_lb: *mut MPI_Count, true_extent: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { bounds("MPI_Type_get_true_extent_c", datatype, true_lb, true_extent, occupied) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_true_extent_x(
    datatype: MPI_Datatype, true_lb: *mut MPI_Count, true_extent: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { bounds("MPI_Type_get_true_extent_x", datatype, true_lb, true_extent, occupied) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_count(
    status: *const MPI_Status, datatype: MPI_Datatype, count: *mut c_int,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { received("MPI_Get_count", status, datatype, count, items_in) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_count_c(
    status: *const MPI_Status, datatype: MPI_Datatype, count: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { received("MPI_Get_count_c", status, datatype, count, items_in) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_elements(
    status: *const MPI_Status, datatype: MPI_Datatype, count: *mut c_int,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { received("MPI_Get_elements", status, datatype, count, Datatype::elements_in) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_elements_c(
    status: *const MPI_Status, datatype: MPI_Datatype, count: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { received("MPI_Get_elements_c", status, datatype, count, Datatype::elements_in) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_elements_x(
    status: *const MPI_Status, datatype: MPI_Datatype, count: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { received("MPI_Get_elements_x", status, datatype, count, Datatype::elements_in) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_set_elements(
    status: *mut MPI_Status, datatype: MPI_Datatype, count: c_int,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { entry("MPI_Status_set_elements", || set_elements(real_status(status)?, datatype, count)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_set_elements_c(
    status: *mut MPI_Status, datatype: MPI_Datatype, count: MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { entry("MPI_Status_set_elements_c", || set_elements(real_status(status)?, datatype, count)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_set_elements_x(
    status: *mut MPI_Status, datatype: MPI_Datatype, count: MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { entry("MPI_Status_set_elements_x", || set_elements(real_status(status)?, datatype, count)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_match_size(
    typeclass: c_int, size: c_int, datatype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Type_match_size", datatype, || match_size(typeclass, size)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_value_index(
    value_type: MPI_Datatype, index_type: MPI_Datatype, pair_type: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Type_get_value_index", pair_type, || pair_of(value_type, index_type)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_address(location: *const c_void, address: *mut MPI_Aint) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Get_address", address, || Ok(location.expose_provenance() as MPI_Aint)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Aint_add(base: MPI_Aint, disp: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(disp)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Aint_diff(addr1: MPI_Aint, addr2: MPI_Aint) -> MPI_Aint {
    addr1.wrapping_sub(addr2)
}
