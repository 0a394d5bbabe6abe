//! Giving back the arguments that a datatype was built with.

use super::hand_out;
use crate::abi::prelude::*;
use tutti::datatype::{Darray, Datatype, Distribution, FortranKind, Lengths, Order, Origin, Recipe, Subarray, Unit};

/// A constructor's numbers, sorted into the three arrays of `MPI_Type_get_contents_c`.
#[derive(Default)]
struct Arguments {
    /// Whether the constructor was a `_c` one, whose counts and addresses are all large counts.
    is_large: bool,
    integers: Vec<c_int>,
    addresses: Vec<MPI_Aint>,
    large_counts: Vec<MPI_Count>,
}

impl Arguments {
    /// Also returns the combiner.
    fn of(datatype: &Datatype) -> (c_int, Self) {
        let mut arguments = Self { is_large: datatype.has_large_counts(), ..Self::default() };
        let combiner = match datatype.origin() {
            Origin::Named(_) => MPI_COMBINER_NAMED,
            Origin::Derived(recipe) => arguments.add(recipe),
        };
        (combiner, arguments)
    }

    fn distances(&mut self, unit: Unit, values: impl IntoIterator<Item = isize>) {
        let values = values.into_iter();
        match unit {
            _ if self.is_large => self.large_counts.extend(values.map(Int::wide)),
            Unit::Items => self.integers.extend(values.map(|value| value as c_int)),
            Unit::Bytes => self.addresses.extend(values),
        }
    }

    fn counts(&mut self, values: impl IntoIterator<Item = usize>) {
        self.distances(Unit::Items, values.into_iter().map(|value| value as isize));
    }

    fn add(&mut self, recipe: &Recipe) -> c_int {
        let by_unit = |unit, items, bytes| if unit == Unit::Items { items } else { bytes };
        match recipe {
            Recipe::Dup(_) | Recipe::Laid(..) => MPI_COMBINER_DUP,
            Recipe::Contiguous { count, .. } => {
                self.counts([*count]);
                MPI_COMBINER_CONTIGUOUS
            }
            Recipe::Vector { count, length, stride, unit, .. } => {
                self.counts([*count, *length]);
                self.distances(*unit, [*stride]);
                by_unit(*unit, MPI_COMBINER_VECTOR, MPI_COMBINER_HVECTOR)
            }
            Recipe::Indexed { lengths, displacements, unit, .. } => {
                let (lengths, combiner) = match lengths {
                    Lengths::Each(lengths) => {
                        (&lengths[..], by_unit(*unit, MPI_COMBINER_INDEXED, MPI_COMBINER_HINDEXED))
                    }
                    Lengths::Same(length) => {
                        (&[*length][..], by_unit(*unit, MPI_COMBINER_INDEXED_BLOCK, MPI_COMBINER_HINDEXED_BLOCK))
                    }
                };
                self.counts([displacements.len()].iter().chain(lengths).copied());
                self.distances(*unit, displacements.iter().copied());
                combiner
            }
            Recipe::Struct(fields) => {
                self.counts([fields.len()].into_iter().chain(fields.iter().map(|field| field.length)));
                self.distances(Unit::Bytes, fields.iter().map(|field| field.displacement));
                MPI_COMBINER_STRUCT
            }
            Recipe::Resized { lb, extent, .. } => {
                self.distances(Unit::Bytes, [*lb, *extent]);
                MPI_COMBINER_RESIZED
            }
            Recipe::Subarray(subarray, _) => self.add_subarray(subarray),
            Recipe::Darray(darray, _) => self.add_darray(darray),
            Recipe::Fortran(kind, _) => self.add_kind(*kind),
        }
    }

    fn add_subarray(&mut self, Subarray { axes, order }: &Subarray) -> c_int {
        self.integers.push(axes.len() as c_int);
        self.counts(axes.iter().map(|axis| axis.size));
        self.counts(axes.iter().map(|axis| axis.subsize));
        self.counts(axes.iter().map(|axis| axis.start));
        self.add_order(*order);
        MPI_COMBINER_SUBARRAY
    }

    fn add_darray(&mut self, Darray { processes, rank, axes, order }: &Darray) -> c_int {
        self.integers.extend([*processes, *rank, axes.len()].map(|value| value as c_int));
        self.counts(axes.iter().map(|axis| axis.size));
        self.integers.extend(axes.iter().map(|axis| match axis.distribution {
            Distribution::Block => MPI_DISTRIBUTE_BLOCK,
            Distribution::Cyclic => MPI_DISTRIBUTE_CYCLIC,
            Distribution::None => MPI_DISTRIBUTE_NONE,
        }));
        self.integers.extend(axes.iter().map(|axis| axis.argument.unwrap_or(MPI_DISTRIBUTE_DFLT_DARG)));
        self.integers.extend(axes.iter().map(|axis| axis.processes as c_int));
        self.add_order(*order);
        MPI_COMBINER_DARRAY
    }

    fn add_order(&mut self, order: Order) {
        self.integers.push(if order == Order::C { MPI_ORDER_C } else { MPI_ORDER_FORTRAN });
    }

    fn add_kind(&mut self, kind: FortranKind) -> c_int {
        let (numbers, combiner): (&[_], _) = match kind {
            FortranKind::Integer { range } => (&[Some(range)], MPI_COMBINER_F90_INTEGER),
            FortranKind::Real { precision, range } => (&[precision, range], MPI_COMBINER_F90_REAL),
            FortranKind::Complex { precision, range } => (&[precision, range], MPI_COMBINER_F90_COMPLEX),
        };
        self.integers.extend(numbers.iter().map(|number| number.unwrap_or(MPI_UNDEFINED)));
        combiner
    }
}

fn refuse_large_counts(datatype: &Datatype) -> Result<()> {
    ensure!(!datatype.has_large_counts(), Type, "the datatype was built with large counts: use this call's _c form");
    Ok(())
}

unsafe fn envelope<N: Int>(
    datatype: MPI_Datatype, [integers, addresses, datatypes]: [*mut N; 3], large_counts: Option<*mut N>,
    combiner: *mut c_int,
) -> Result<()> {
    let object = datatype.object()?;
    let (kind, arguments) = Arguments::of(&object);
    let report = |place, length: usize, name| {
        // SAFETY: the caller's promise.
        N::fit(length, name).and_then(|n| unsafe { out(place, name) }.map(|place| place.set(n)))
    };
    match large_counts {
        Some(place) => report(place, arguments.large_counts.len(), "num_large_counts")?,
        None => refuse_large_counts(&object)?,
    }
    report(integers, arguments.integers.len(), "num_integers")?;
    report(addresses, arguments.addresses.len(), "num_addresses")?;
    report(datatypes, object.olds.len(), "num_datatypes")?;
    // SAFETY: the caller's promise.
    unsafe { out(combiner, "combiner") }.map(|combiner| combiner.set(kind))
}

/// An array for results, and how many it can hold.
struct Room<T>(*mut T, MPI_Count);

impl<T> Room<T> {
    unsafe fn take<'a>(self, needed: usize, name: &str) -> Result<&'a mut [T]> {
        ensure!(self.1 >= needed as MPI_Count, Arg, "{name} has room for {}, but the datatype has {needed}", self.1);
        // SAFETY: the caller's promise.
        unsafe { convert::array_mut(self.0, needed, name) }
    }
}

unsafe fn contents(
    datatype: MPI_Datatype, integers: Room<c_int>, addresses: Room<MPI_Aint>, large_counts: Option<Room<MPI_Count>>,
    datatypes: Room<MPI_Datatype>,
) -> Result<()> {
    let object = datatype.object()?;
    ensure!(object.named().is_none(), Type, "{} is a named type, which has no contents", object.datatype);
    let (_, arguments) = Arguments::of(&object);
    // SAFETY: the caller's promise.
    let datatypes = unsafe {
        match large_counts {
            Some(room) => room
                .take(arguments.large_counts.len(), "array_of_large_counts")?
                .copy_from_slice(&arguments.large_counts),
            None => refuse_large_counts(&object)?,
        }
        integers.take(arguments.integers.len(), "array_of_integers")?.copy_from_slice(&arguments.integers);
        addresses.take(arguments.addresses.len(), "array_of_addresses")?.copy_from_slice(&arguments.addresses);
        datatypes.take(object.olds.len(), "array_of_datatypes")?
    };
    for (place, old) in datatypes.iter_mut().zip(&object.olds) {
        *place = hand_out(old);
    }
    Ok(())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_envelope(
    datatype: MPI_Datatype, num_integers: *mut c_int, num_addresses: *mut c_int, num_datatypes: *mut c_int,
    combiner: *mut c_int,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        entry("MPI_Type_get_envelope", || {
            envelope(datatype, [num_integers, num_addresses, num_datatypes], None, combiner)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_envelope_c(
    datatype: MPI_Datatype, num_integers: *mut MPI_Count, num_addresses: *mut MPI_Count,
    num_large_counts: *mut MPI_Count, num_datatypes: *mut MPI_Count, combiner: *mut c_int,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        entry("MPI_Type_get_envelope_c", || {
            envelope(datatype, [num_integers, num_addresses, num_datatypes], Some(num_large_counts), combiner)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_contents(
    datatype: MPI_Datatype, max_integers: c_int, max_addresses: c_int, max_datatypes: c_int,
    array_of_integers: *mut c_int, array_of_addresses: *mut MPI_Aint, array_of_datatypes: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        entry("MPI_Type_get_contents", || {
            contents(
                datatype,
                Room(array_of_integers, max_integers.into()),
                Room(array_of_addresses, max_addresses.into()),
                None,
                Room(array_of_datatypes, max_datatypes.into()),
            )
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_contents_c(
    datatype: MPI_Datatype, max_integers: MPI_Count, max_addresses: MPI_Count, max_large_counts: MPI_Count,
    max_datatypes: MPI_Count, array_of_integers: *mut c_int, array_of_addresses: *mut MPI_Aint,
    array_of_large_counts: *mut MPI_Count, array_of_datatypes: *mut MPI_Datatype,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        entry("MPI_Type_get_contents_c", || {
            contents(
                datatype,
                Room(array_of_integers, max_integers),
                Room(array_of_addresses, max_addresses),
                Some(Room(array_of_large_counts, max_large_counts)),
                Room(array_of_datatypes, max_datatypes),
            )
        })
    }
}
