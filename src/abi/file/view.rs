//! Setting a file's view, and asking about it.

use super::{FileObject, unsigned};
use crate::abi::prelude::*;
use crate::abi::{datatype, info};
use std::borrow::Cow;
use tutti::inspect::forgive_under;
use tutti::io::{Representation, View};
use tutti::runtime::vendor::Vendor;

fn set_view(
    open: &FileObject, disp: MPI_Offset, [etype, filetype]: [MPI_Datatype; 2], datarep: Result<Cow<str>>,
    hints: MPI_Info,
) -> Result<()> {
    open.check_view(etype, &datarep);
    let (mode, before) = (open.file.mode(), open.file.view());
    let outcome = open.file.set_view(|current| {
        let displacement = match (disp, current) {
            (MPI_DISPLACEMENT_CURRENT, Some(current)) => current,
            (MPI_DISPLACEMENT_CURRENT, None) => {
                bail!(Arg, "the displacement MPI_DISPLACEMENT_CURRENT needs MPI_MODE_SEQUENTIAL")
            }
            (_, Some(_)) => {
                let breach =
                    || error!(Arg, "the displacement is {disp}, but a sequential file needs MPI_DISPLACEMENT_CURRENT");
                forgive_under(&[Vendor::OpenMpi], breach).map(|()| disp)?
            }
            (_, None) => disp,
        };
        let (etype, filetype) = (datatype::committed(etype)?, datatype::committed(filetype)?);
        let representation = Representation::named(&datarep?)?;
        Ok((View::new(displacement, &etype, &filetype, representation, mode.permission)?, info::hints(hints)?))
    });
    if !Rc::ptr_eq(&before, &open.file.view()) {
        open.types.replace([etype.object()?, filetype.object()?]);
    }
    outcome
}

unsafe fn get_view(
    open: &FileObject, disp: *mut MPI_Offset, types: [*mut MPI_Datatype; 2], datarep: *mut c_char,
) -> Result<()> {
    let view = open.file.view();
    // SAFETY: the caller's promise.
    let places = unsafe {
        out(disp, "disp")?.set(view.displacement());
        convert::write_string(&view.representation().name, datarep, MPI_MAX_DATAREP_STRING, "datarep")?;
        [out(types[0], "etype")?, out(types[1], "filetype")?]
    };
    for (place, object) in places.iter().zip(&*open.types.borrow()) {
        place.set(datatype::hand_out(object));
    }
    Ok(())
}

fn type_extent<N: Int>(open: &FileObject, datatype: MPI_Datatype) -> Result<N> {
    N::fit(open.file.view().representation().stored(&datatype::any(datatype)?)?.extent(), "extent")
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_set_view(
    fh: MPI_File, disp: MPI_Offset, etype: MPI_Datatype, filetype: MPI_Datatype, datarep: *const c_char, info: MPI_Info,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        on("MPI_File_set_view", fh, |open| {
            set_view(open, disp, [etype, filetype], convert::string(datarep, "datarep"), info)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_view(
    fh: MPI_File, disp: *mut MPI_Offset, etype: *mut MPI_Datatype, filetype: *mut MPI_Datatype, datarep: *mut c_char,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { on("MPI_File_get_view", fh, |open| get_view(open, disp, [etype, filetype], datarep)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_byte_offset(
    fh: MPI_File, offset: MPI_Offset, disp: *mut MPI_Offset,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        answer_on("MPI_File_get_byte_offset", fh, disp, |open| {
            open.file.view().byte_offset(unsigned(offset, "offset")?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_type_extent(
    fh: MPI_File, datatype: MPI_Datatype, extent: *mut MPI_Aint,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer_on("MPI_File_get_type_extent", fh, extent, |open| type_extent(open, datatype)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_type_extent_c(
    fh: MPI_File, datatype: MPI_Datatype, extent: *mut MPI_Count,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer_on("MPI_File_get_type_extent_c", fh, extent, |open| type_extent(open, datatype)) }
}
