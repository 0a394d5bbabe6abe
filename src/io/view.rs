//! A view: the bytes of a file that a process sees, as one stream that is counted in etypes.

use super::{Permission, Representation};
use crate::datatype::{Datatype, Layout, Progression, Survey};
use crate::error::Result;
use crate::{ensure, error};

pub struct View {
    displacement: isize,
    representation: Representation,
    /// Both types are as they lie in the file.
    etype: Datatype,
    filetype: Datatype,
}

impl Default for View {
    fn default() -> Self {
        Self {
            displacement: 0,
            representation: Representation::native(),
            etype: Datatype::byte(),
            filetype: Datatype::byte(),
        }
    }
}

/// The standard names no class for these faults. Programs know them from ROMIO as `MPI_ERR_IO`.
fn check_displacements(name: &str, datatype: &Datatype, permission: Permission) -> Result<()> {
    let Survey { span, progression, .. } = datatype.layout().survey();
    ensure!(span.start >= 0, Io, "the {name} has the negative displacement {}", span.start);
    ensure!(progression != Progression::Unordered, Io, "the displacements of the {name} decrease");
    let may_overlap = permission == Permission::ReadOnly;
    ensure!(
        may_overlap || progression == Progression::Ascending,
        Io,
        "the {name} overlaps itself, but the file is writable"
    );
    Ok(())
}

impl View {
    pub fn new(
        displacement: i64, etype: &Datatype, filetype: &Datatype, representation: Representation,
        permission: Permission,
    ) -> Result<Self> {
        ensure!(displacement >= 0, Arg, "the displacement is {displacement}, but must not be negative");
        ensure!(
            filetype.size() == 0 || filetype.size().checked_rem(etype.size()) == Some(0),
            Type,
            "the filetype ({filetype}) does not consist of etypes ({etype})"
        );
        let (etype, filetype) = (representation.stored(etype)?, representation.stored(filetype)?);
        check_displacements("etype", &etype, permission)?;
        check_displacements("filetype", &filetype, permission)?;
        let displacement = displacement as isize;
        Ok(Self { displacement, representation, etype, filetype })
    }

    pub fn displacement(&self) -> i64 {
        self.displacement as i64
    }

    pub fn representation(&self) -> &Representation {
        &self.representation
    }

    /// What must be the same on all ranks.
    pub(super) fn common_part(&self) -> String {
        format!("{} with etypes of {} bytes", self.representation.name, self.etype.size())
    }

    /// How many etypes take `bytes` in the file.
    pub(super) fn etypes_in(&self, bytes: usize) -> Result<u64> {
        let size = self.etype.size().max(1);
        ensure!(bytes.is_multiple_of(size), Type, "{bytes} bytes are not a whole number of etypes of {size} bytes");
        Ok((bytes / size) as u64)
    }

    /// The file offsets of `bytes` of the stream, from the etype `position` on.
    pub(super) fn places(&self, position: u64, bytes: usize) -> Result<Layout> {
        let size = self.filetype.size();
        if bytes == 0 || size == 0 {
            return Ok(Layout::EMPTY);
        }
        let beyond = || error!(Arg, "{bytes} bytes from offset {position} on lie outside the range of MPI_Offset");
        let start = (position as usize).checked_mul(self.etype.size()).ok_or_else(beyond)?;
        let end = start.checked_add(bytes).ok_or_else(beyond)?;
        let tiles = end.div_ceil(size);
        let span = self.filetype.packed_size(tiles).ok().and(self.filetype.span(tiles)).ok_or_else(beyond)?;
        span.end.checked_add(self.displacement).filter(|_| span.start + self.displacement >= 0).ok_or_else(beyond)?;
        Ok(self.filetype.layout_of(tiles).clip(start..end).shifted(self.displacement))
    }

    /// Whether the view shows no byte at all.
    pub(super) fn is_empty(&self) -> bool {
        self.filetype.size() == 0
    }

    pub fn byte_offset(&self, position: u64) -> Result<i64> {
        Ok(if self.is_empty() { self.displacement } else { self.places(position, 1)?.displacement_of(0) } as i64)
    }

    /// The position of the first etype that starts at or after the end of a file of `size` bytes.
    pub(super) fn end(&self, size: u64) -> Result<u64> {
        if self.is_empty() {
            return Ok(0);
        }
        let tiles = size as usize / self.filetype.extent().max(1) as usize + 1;
        let stream = self.places(0, tiles.saturating_mul(self.filetype.size()))?;
        Ok(stream.bytes_below(size as isize).div_ceil(self.etype.size()) as u64)
    }
}
