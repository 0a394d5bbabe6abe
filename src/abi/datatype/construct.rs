//! The calls that build, commit and free datatypes.

use super::{Built, fortran_type, is_permanent};
use crate::abi::prelude::*;
use tutti::datatype::{
    Darray, DarrayAxis, Datatype, Distribution, Field, FortranKind, Lengths, Order, Recipe, Subarray, SubarrayAxis,
    Unit,
};
use tutti::os::heap::require_room;

/// Collects the objects that a new type is built from.
#[derive(Default)]
struct Olds(Vec<Rc<Object<MPI_Datatype>>>);

impl Olds {
    fn add(&mut self, handle: MPI_Datatype) -> Result<Datatype> {
        let object = handle.object()?;
        let datatype = object.datatype.clone();
        self.0.push(object);
        Ok(datatype)
    }

    fn build(self, recipe: Recipe, large_counts: bool) -> Result<Rc<Object<MPI_Datatype>>> {
        Object::create(Built::new(Datatype::construct(recipe, large_counts)?, self.0))
    }
}

unsafe fn construct(
    name: &'static str, large_counts: bool, newtype: *mut MPI_Datatype,
    recipe: impl FnOnce(&mut Olds) -> Result<Recipe>,
) -> c_int {
    let build = || {
        let mut olds = Olds::default();
        let recipe = recipe(&mut olds)?;
        Ok(olds.build(recipe, large_counts)?.handle())
    };
    // SAFETY: the caller's promise.
    unsafe { answer(name, newtype, build) }
}

/// About the most that a type takes for each of its blocks while it is built.
const BYTES_PER_BLOCK: usize = 128;

fn block_length(length: impl Int) -> Result<usize> {
    convert::non_negative(length, Class::Arg, "the block length")
}

/// An array of `count` numbers, none negative.
unsafe fn sizes(values: *const impl Int, count: usize, name: &str) -> Result<Vec<usize>> {
    // SAFETY: the caller's promise.
    let values = unsafe { convert::array(values, count, name)? };
    let size = |(index, value): (usize, &_)| {
        let value = Int::wide(*value);
        usize::try_from(value).map_err(|_| error!(Arg, "{name}[{index}] is {value}, but must not be negative"))
    };
    values.iter().enumerate().map(size).collect()
}

unsafe fn each_length(count: impl Int, lengths: *const impl Int) -> Result<Vec<usize>> {
    require_room(convert::count(count)?, BYTES_PER_BLOCK)?;
    // SAFETY: the caller's promise.
    unsafe { sizes(lengths, convert::count(count)?, "array_of_blocklengths") }
}

unsafe fn displacements(count: impl Int, values: *const impl Int) -> Result<Vec<isize>> {
    require_room(convert::count(count)?, BYTES_PER_BLOCK)?;
    // SAFETY: the caller's promise.
    let values = unsafe { convert::array(values, convert::count(count)?, "array_of_displacements")? };
    Ok(values.iter().map(|value| value.wide() as isize).collect())
}

fn vector<N: Int>(count: N, length: N, stride: impl Int, unit: Unit, old: Datatype) -> Result<Recipe> {
    let (count, length) = (convert::count(count)?, block_length(length)?);
    Ok(Recipe::Vector { count, length, stride: stride.wide() as isize, unit, old })
}

unsafe fn indexed<N: Int>(
    count: N, lengths: *const N, places: *const impl Int, unit: Unit, old: Datatype,
) -> Result<Recipe> {
    // SAFETY: the caller's promise.
    let (lengths, displacements) = unsafe { (each_length(count, lengths)?, displacements(count, places)?) };
    Ok(Recipe::Indexed { lengths: Lengths::Each(lengths), displacements, unit, old })
}

unsafe fn indexed_block<N: Int>(
    count: N, length: N, places: *const impl Int, unit: Unit, old: Datatype,
) -> Result<Recipe> {
    // SAFETY: the caller's promise.
    let displacements = unsafe { displacements(count, places)? };
    Ok(Recipe::Indexed { lengths: Lengths::Same(block_length(length)?), displacements, unit, old })
}

unsafe fn fields<N: Int>(
    count: N, lengths: *const N, places: *const impl Int, types: *const MPI_Datatype, olds: &mut Olds,
) -> Result<Recipe> {
    // SAFETY: the caller's promise.
    let (lengths, displacements, types) = unsafe {
        let types = convert::array(types, convert::count(count)?, "array_of_types")?;
        (each_length(count, lengths)?, displacements(count, places)?, types)
    };
    let field =
        |i: usize| Ok(Field { length: lengths[i], displacement: displacements[i], datatype: olds.add(types[i])? });
    (0..types.len()).map(field).collect::<Result<_>>().map(Recipe::Struct)
}

fn array_order(order: c_int) -> Result<Order> {
    match order {
        MPI_ORDER_C => Ok(Order::C),
        MPI_ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(error!(Arg, "order is {order}, which is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN")),
    }
}

unsafe fn subarray<N: Int>(
    ndims: c_int, [whole, part, starts]: [*const N; 3], order: c_int, old: Datatype,
) -> Result<Recipe> {
    let ndims = convert::non_negative(ndims, Class::Arg, "ndims")?;
    // SAFETY: the caller's promise.
    let read = |values, name| unsafe { sizes(values, ndims, name) };
    let (whole, part) = (read(whole, "array_of_sizes")?, read(part, "array_of_subsizes")?);
    let starts = read(starts, "array_of_starts")?;
    let axes = (0..ndims).map(|i| SubarrayAxis { size: whole[i], subsize: part[i], start: starts[i] }).collect();
    Ok(Recipe::Subarray(Subarray { axes, order: array_order(order)? }, old))
}

unsafe fn darray(
    [size, rank, ndims]: [c_int; 3], gsizes: *const impl Int, [distribs, dargs, psizes]: [*const c_int; 3],
    order: c_int, old: Datatype,
) -> Result<Recipe> {
    let ndims = convert::non_negative(ndims, Class::Arg, "ndims")?;
    // SAFETY: the caller's promise.
    let (gsizes, psizes, distribs, dargs) = unsafe {
        (
            sizes(gsizes, ndims, "array_of_gsizes")?,
            sizes(psizes, ndims, "array_of_psizes")?,
            convert::array(distribs, ndims, "array_of_distribs")?,
            convert::array(dargs, ndims, "array_of_dargs")?,
        )
    };
    let axis = |i: usize| {
        let distribution = match distribs[i] {
            MPI_DISTRIBUTE_BLOCK => Distribution::Block,
            MPI_DISTRIBUTE_CYCLIC => Distribution::Cyclic,
            MPI_DISTRIBUTE_NONE => Distribution::None,
            other => bail!(Arg, "array_of_distribs[{i}] is {other}, which is no MPI_DISTRIBUTE_ constant"),
        };
        let argument = Some(dargs[i]).filter(|&argument| argument != MPI_DISTRIBUTE_DFLT_DARG);
        Ok(DarrayAxis { size: gsizes[i], distribution, argument, processes: psizes[i] })
    };
    let darray = Darray {
        processes: convert::non_negative(size, Class::Arg, "size")?,
        rank: convert::non_negative(rank, Class::Rank, "rank")?,
        axes: (0..ndims).map(axis).collect::<Result<_>>()?,
        order: array_order(order)?,
    };
    Ok(Recipe::Darray(darray, old))
}

fn resized<N: Int>(lb: N, extent: N, old: Datatype) -> Recipe {
    Recipe::Resized { lb: lb.wide() as isize, extent: extent.wide() as isize, old }
}

fn defined(value: c_int) -> Option<i32> {
    (value != MPI_UNDEFINED).then_some(value)
}

fn dup(old: MPI_Datatype, newtype: Out<MPI_Datatype>) -> Result<()> {
    newtype.set(MPI_DATATYPE_NULL);
    let mut olds = Olds::default();
    let recipe = Recipe::Dup(olds.add(old)?);
    let new = olds.build(recipe, false)?;
    old.object()?.copy_attributes_to(&new).inspect_err(|_| new.release())?;
    newtype.set(new.handle());
    Ok(())
}

fn free(handle: Out<MPI_Datatype>) -> Result<()> {
    let object = handle.get().object()?;
    ensure!(object.is_predefined() || !is_permanent(&object), Type, "the type of a Fortran kind cannot be freed");
    object.free()?;
    handle.set(MPI_DATATYPE_NULL);
    Ok(())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_contiguous(
    count: c_int, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_contiguous", false, newtype, |olds| {
            Ok(Recipe::Contiguous { count: convert::count(count)?, old: olds.add(oldtype)? })
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_contiguous_c(
    count: MPI_Count, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_contiguous_c", true, newtype, |olds| {
            Ok(Recipe::Contiguous { count: convert::count(count)?, old: olds.add(oldtype)? })
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_vector(
    count: c_int, blocklength: c_int, stride: c_int, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_vector", false, newtype, |olds| {
            vector(count, blocklength, stride, Unit::Items, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_vector_c(
    count: MPI_Count, blocklength: MPI_Count, stride: MPI_Count, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_vector_c", true, newtype, |olds| {
            vector(count, blocklength, stride, Unit::Items, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_hvector(
    count: c_int, blocklength: c_int, stride: MPI_Aint, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_hvector", false, newtype, |olds| {
            vector(count, blocklength, stride, Unit::Bytes, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_hvector_c(
    count: MPI_Count, blocklength: MPI_Count, stride: MPI_Count, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_hvector_c", true, newtype, |olds| {
            vector(count, blocklength, stride, Unit::Bytes, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_indexed(
    count: c_int, array_of_blocklengths: *const c_int, array_of_displacements: *const c_int, oldtype: MPI_Datatype,
    newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_indexed", false, newtype, |olds| {
            indexed(count, array_of_blocklengths, array_of_displacements, Unit::Items, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_indexed_c(
    count: MPI_Count, array_of_blocklengths: *const MPI_Count, array_of_displacements: *const MPI_Count,
    oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_indexed_c", true, newtype, |olds| {
            indexed(count, array_of_blocklengths, array_of_displacements, Unit::Items, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_hindexed(
    count: c_int, array_of_blocklengths: *const c_int, array_of_displacements: *const MPI_Aint, oldtype: MPI_Datatype,
    newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_hindexed", false, newtype, |olds| {
            indexed(count, array_of_blocklengths, array_of_displacements, Unit::Bytes, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_hindexed_c(
    count: MPI_Count, array_of_blocklengths: *const MPI_Count, array_of_displacements: *const MPI_Count,
    oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_hindexed_c", true, newtype, |olds| {
            indexed(count, array_of_blocklengths, array_of_displacements, Unit::Bytes, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_indexed_block(
    count: c_int, blocklength: c_int, array_of_displacements: *const c_int, oldtype: MPI_Datatype,
    newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_indexed_block", false, newtype, |olds| {
            indexed_block(count, blocklength, array_of_displacements, Unit::Items, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_indexed_block_c(
    count: MPI_Count, blocklength: MPI_Count, array_of_displacements: *const MPI_Count, oldtype: MPI_Datatype,
    newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_indexed_block_c", true, newtype, |olds| {
            indexed_block(count, blocklength, array_of_displacements, Unit::Items, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_hindexed_block(
    count: c_int, blocklength: c_int, array_of_displacements: *const MPI_Aint, oldtype: MPI_Datatype,
    newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_hindexed_block", false, newtype, |olds| {
            indexed_block(count, blocklength, array_of_displacements, Unit::Bytes, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_hindexed_block_c(
    count: MPI_Count, blocklength: MPI_Count, array_of_displacements: *const MPI_Count, oldtype: MPI_Datatype,
    newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_hindexed_block_c", true, newtype, |olds| {
            indexed_block(count, blocklength, array_of_displacements, Unit::Bytes, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_struct(
    count: c_int, array_of_blocklengths: *const c_int, array_of_displacements: *const MPI_Aint,
    array_of_types: *const MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_struct", false, newtype, |olds| {
            fields(count, array_of_blocklengths, array_of_displacements, array_of_types, olds)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_struct_c(
    count: MPI_Count, array_of_blocklengths: *const MPI_Count, array_of_displacements: *const MPI_Count,
    array_of_types: *const MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_struct_c", true, newtype, |olds| {
            fields(count, array_of_blocklengths, array_of_displacements, array_of_types, olds)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_subarray(
    ndims: c_int, array_of_sizes: *const c_int, array_of_subsizes: *const c_int, array_of_starts: *const c_int,
    order: c_int, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_subarray", false, newtype, |olds| {
            subarray(ndims, [array_of_sizes, array_of_subsizes, array_of_starts], order, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_subarray_c(
    ndims: c_int, array_of_sizes: *const MPI_Count, array_of_subsizes: *const MPI_Count,
    array_of_starts: *const MPI_Count, order: c_int, oldtype: MPI_Datatype, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_subarray_c", true, newtype, |olds| {
            subarray(ndims, [array_of_sizes, array_of_subsizes, array_of_starts], order, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_darray(
    size: c_int, rank: c_int, ndims: c_int, array_of_gsizes: *const c_int, array_of_distribs: *const c_int,
    array_of_dargs: *const c_int, array_of_psizes: *const c_int, order: c_int, oldtype: MPI_Datatype,
    newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_darray", false, newtype, |olds| {
            let distribution = [array_of_distribs, array_of_dargs, array_of_psizes];
            darray([size, rank, ndims], array_of_gsizes, distribution, order, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_darray_c(
    size: c_int, rank: c_int, ndims: c_int, array_of_gsizes: *const MPI_Count, array_of_distribs: *const c_int,
    array_of_dargs: *const c_int, array_of_psizes: *const c_int, order: c_int, oldtype: MPI_Datatype,
    newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        construct("MPI_Type_create_darray_c", true, newtype, |olds| {
            let distribution = [array_of_distribs, array_of_dargs, array_of_psizes];
            darray([size, rank, ndims], array_of_gsizes, distribution, order, olds.add(oldtype)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_resized(
    oldtype: MPI_Datatype, lb: MPI_Aint, extent: MPI_Aint, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { construct("MPI_Type_create_resized", false, newtype, |olds| Ok(resized(lb, extent, olds.add(oldtype)?))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_resized_c(
    oldtype: MPI_Datatype, lb: MPI_Count, extent: MPI_Count, newtype: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { construct("MPI_Type_create_resized_c", true, newtype, |olds| Ok(resized(lb, extent, olds.add(oldtype)?))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_f90_integer(r: c_int, newtype: *mut MPI_Datatype) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer("MPI_Type_create_f90_integer", newtype, || fortran_type(FortranKind::Integer { range: r })) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_f90_real(p: c_int, r: c_int, newtype: *mut MPI_Datatype) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        answer("MPI_Type_create_f90_real", newtype, || {
            fortran_type(FortranKind::Real { precision: defined(p), range: defined(r) })
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_f90_complex(p: c_int, r: c_int, newtype: *mut MPI_Datatype) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        answer("MPI_Type_create_f90_complex", newtype, || {
            fortran_type(FortranKind::Complex { precision: defined(p), range: defined(r) })
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_dup(oldtype: MPI_Datatype, newtype: *mut MPI_Datatype) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { entry("MPI_Type_dup", || dup(oldtype, out(newtype, "newtype")?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_commit(datatype: *mut MPI_Datatype) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        entry("MPI_Type_commit", || out(datatype, "datatype")?.get().object().map(|datatype| datatype.core.commit()))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_free(datatype: *mut MPI_Datatype) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { entry("MPI_Type_free", || free(out(datatype, "datatype")?)) }
}
