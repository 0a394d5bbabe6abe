//! The ways in which collectives describe buffers and roots, and their checks.

use crate::abi::datatype;
use crate::abi::prelude::*;
use tutti::coll::{Blocks, Placed, Places, Root};
use tutti::comm::Comm;
use tutti::datatype::Buffer;
use tutti::inspect::forgive_under;
use tutti::pml::Rank;
use tutti::runtime::vendor::Vendor;

/// An address, a count and a datatype.
#[derive(Clone, Copy)]
pub struct One(pub *const c_void, pub i64, pub MPI_Datatype);

impl One {
    #[inline(always)]
    pub unsafe fn buffer(self) -> Result<Buffer> {
        // Programs written for MPICH name no type for no data.
        let is_typeless = self.1 == 0 && self.2 == MPI_DATATYPE_NULL;
        if is_typeless {
            forgive_under(&[Vendor::Mpich], || error!(Type, "the datatype is MPI_DATATYPE_NULL"))?;
        }
        // SAFETY: passed on from the caller.
        unsafe { datatype::buffer(self.0, self.1, if is_typeless { MPI_BYTE } else { self.2 }) }
    }

    /// `None` for `MPI_IN_PLACE`.
    #[inline(always)]
    pub unsafe fn optional(self, comm: &Comm) -> Result<Option<Buffer>> {
        // SAFETY: passed on from the caller.
        if is_in_place(self.0, comm) { Ok(None) } else { unsafe { self.buffer() }.map(Some) }
    }

    /// The same count for each of `ranks`, side by side.
    #[inline(always)]
    unsafe fn even(self, ranks: usize) -> Result<Blocks> {
        let each = convert::count(self.1)?;
        let total = self.1.checked_mul(ranks as i64).ok_or_else(|| error!(Count, "{ranks} x {each} items overflow"))?;
        // SAFETY: passed on from the caller.
        Ok(Blocks::Even { all: unsafe { Self(self.0, total, self.2).buffer()? }, each })
    }
}

#[inline(always)]
fn is_in_place(address: *const c_void, comm: &Comm) -> bool {
    convert::is_in_place(address) && !comm.is_inter()
}

/// An array of counts or displacements.
#[derive(Clone, Copy)]
pub enum Numbers {
    Ints(*const c_int),
    Addresses(*const MPI_Aint),
    Counts(*const MPI_Count),
}

impl Numbers {
    /// Fails unless there can be `length` numbers.
    #[inline(always)]
    unsafe fn read(self, length: usize, name: &str) -> Result<impl Iterator<Item = i64>> {
        // SAFETY: passed on from the caller.
        let (ints, addresses, counts): (&[c_int], &[MPI_Aint], &[MPI_Count]) = unsafe {
            match self {
                Self::Ints(first) => (convert::array(first, length, name)?, &[], &[]),
                Self::Addresses(first) => (&[], convert::array(first, length, name)?, &[]),
                Self::Counts(first) => (&[], &[], convert::array(first, length, name)?),
            }
        };
        Ok((0..length).map(move |index| match self {
            Self::Ints(_) => ints[index].wide(),
            Self::Addresses(_) => addresses[index].wide(),
            Self::Counts(_) => counts[index].wide(),
        }))
    }

    #[inline(always)]
    pub unsafe fn counts(self, length: usize) -> Result<impl Iterator<Item = usize>> {
        // SAFETY: passed on from the caller.
        let read = || unsafe { self.read(length, "the array of counts") };
        read()?.try_for_each(|count| convert::count(count).map(drop))?;
        Ok(read()?.map(|count| count as usize))
    }
}

/// A buffer with a block for each rank.
#[derive(Clone, Copy)]
pub enum Many {
    Even(One),
    /// Counts, and displacements in extents.
    Varied(*const c_void, Numbers, Numbers, MPI_Datatype),
    /// Counts, and displacements in bytes.
    Typed(*const c_void, Numbers, Numbers, *const MPI_Datatype),
}

impl Many {
    pub fn is_even(self) -> bool {
        matches!(self, Self::Even(_))
    }

    #[inline(always)]
    pub unsafe fn blocks(self, ranks: usize) -> Result<Blocks> {
        // SAFETY: passed on from the caller.
        unsafe {
            match self {
                Self::Even(each) => each.even(ranks),
                Self::Varied(base, counts, places, datatype) => varied(base, placed(counts, places, ranks)?, datatype),
                Self::Typed(base, counts, places, datatypes) => typed(base, placed(counts, places, ranks)?, datatypes),
            }
        }
    }

    /// `None` for `MPI_IN_PLACE`.
    #[inline(always)]
    pub unsafe fn optional(self, comm: &Comm) -> Result<Option<Blocks>> {
        let (Self::Even(One(base, ..)) | Self::Varied(base, ..) | Self::Typed(base, ..)) = self;
        // SAFETY: passed on from the caller.
        if is_in_place(base, comm) { Ok(None) } else { unsafe { self.blocks(peers(comm)) }.map(Some) }
    }
}

/// Each block's displacement and count.
#[inline(always)]
unsafe fn placed(counts: Numbers, displacements: Numbers, ranks: usize) -> Result<Places> {
    // SAFETY: passed on from the caller.
    let (counts, starts) = unsafe { (counts.counts(ranks)?, displacements.read(ranks, "the array of displacements")?) };
    let mut places = Places::with_capacity(ranks);
    starts.zip(counts).for_each(|(start, count)| places.push((start as isize, count)));
    Ok(places)
}

#[inline(always)]
unsafe fn varied(base: *const c_void, places: Places, datatype: MPI_Datatype) -> Result<Blocks> {
    let longest = places.iter().map(|&(_, count)| count).max().unwrap_or(0);
    // SAFETY: this buffer is only checked, and the caller provides each block.
    unsafe { Ok(Blocks::Placed(Placed::new(One(base, longest as i64, datatype).buffer()?, places))) }
}

/// The type of an empty block is not looked at, because programs leave it unset.
unsafe fn typed(base: *const c_void, blocks: Places, datatypes: *const MPI_Datatype) -> Result<Blocks> {
    ensure!(!convert::is_in_place(base), Buffer, "MPI_IN_PLACE is not allowed for this buffer");
    // SAFETY: passed on from the caller.
    let datatypes = unsafe { convert::array(datatypes, blocks.len(), "the array of datatypes")? };
    let block = |((place, count), &datatype): ((isize, usize), _)| match count {
        0 => Ok(Buffer::empty()),
        // SAFETY: passed on from the caller.
        _ => unsafe { One(base.wrapping_byte_offset(place), count as i64, datatype).buffer() },
    };
    blocks.into_iter().zip(datatypes).map(block).collect::<Result<_>>().map(Blocks::Varied)
}

/// The number of ranks that data is exchanged with.
#[inline(always)]
pub fn peers(comm: &Comm) -> usize {
    comm.channel().peers().len()
}

/// What a rank does in a collective that has a root.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Root,
    Member,
    /// Beside the root of an intercommunicator. None of its other arguments count.
    Idle,
}

#[inline(always)]
pub fn root(root: c_int, comm: &Comm) -> Result<(Root, Role)> {
    match root {
        _ if (root as usize) < peers(comm) => {
            let rank = Rank(root as u32);
            Ok((Root::At(rank), if rank == comm.rank() && !comm.is_inter() { Role::Root } else { Role::Member }))
        }
        MPI_ROOT if comm.is_inter() => Ok((Root::Here, Role::Root)),
        MPI_PROC_NULL if comm.is_inter() => Ok((Root::Beside, Role::Idle)),
        _ => bail!(Root, "root {root} is not in 0..{}", peers(comm)),
    }
}
