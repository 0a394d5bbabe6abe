//! A view: the bytes of a file that a process sees, as one stream. A position counts its bytes.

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
    permission: Permission,
}

impl Default for View {
    fn default() -> Self {
        Self {
            displacement: 0,
            representation: Representation::native(),
            etype: Datatype::byte(),
            filetype: Datatype::byte(),
            permission: Permission::ReadWrite,
        }
    }
}

pub(super) fn check_not_negative(name: &str, value: i64) -> Result<()> {
    ensure!(value >= 0, Arg, "the {name} is {value}, but must not be negative");
    Ok(())
}

impl View {
    pub fn new(
        displacement: i64, etype: &Datatype, filetype: &Datatype, representation: Representation,
        permission: Permission,
    ) -> Result<Self> {
        ensure!(
            filetype.size() == 0 || filetype.size().checked_rem(etype.size()) == Some(0),
            Type,
            "the filetype ({filetype}) does not consist of etypes ({etype})"
        );
        let (etype, filetype) = (representation.stored(etype)?, representation.stored(filetype)?);
        let view = Self { displacement: displacement as isize, representation, etype, filetype, permission };
        for (name, Survey { progression, .. }) in view.surveys() {
            // The standard names no class for faults of displacements. Programs know them from ROMIO as this one.
            ensure!(progression != Progression::Unordered, Io, "the displacements of the {name} decrease");
        }
        Ok(view)
    }

    fn surveys(&self) -> [(&str, Survey); 2] {
        [("etype", self.etype.layout().survey()), ("filetype", self.filetype.layout().survey())]
    }

    /// What the standard forbids in the view, although it can be used.
    pub(super) fn fault(&self) -> Result<()> {
        check_not_negative("displacement", self.displacement())?;
        for (name, Survey { span, progression, .. }) in self.surveys() {
            ensure!(span.start >= 0, Io, "the {name} has the negative displacement {}", span.start);
            ensure!(
                self.permission == Permission::ReadOnly || progression == Progression::Ascending,
                Io,
                "the {name} overlaps itself, but the file is writable"
            );
        }
        Ok(())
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

    pub(super) fn check_whole_etypes(&self, bytes: usize) -> Result<()> {
        let size = self.etype.size().max(1);
        ensure!(bytes.is_multiple_of(size), Type, "{bytes} bytes are not a whole number of etypes of {size} bytes");
        Ok(())
    }

    pub(super) fn etypes_below(&self, position: u64) -> u64 {
        position / self.etype.size().max(1) as u64
    }

    /// Saturates, at a position that no access takes.
    pub(super) fn bytes_of(&self, etypes: u64) -> u64 {
        etypes.saturating_mul(self.etype.size().max(1) as u64)
    }

    /// The file offsets of `bytes` of the stream, from `position` on.
    pub(super) fn places(&self, position: u64, bytes: usize) -> Result<Layout> {
        let size = self.filetype.size();
        if bytes == 0 || size == 0 {
            return Ok(Layout::EMPTY);
        }
        let beyond = || {
            let offset = self.etypes_below(position);
            error!(Arg, "{bytes} bytes from offset {offset} on lie before the file, or beyond the range of MPI_Offset")
        };
        let start = position as usize;
        let end = start.checked_add(bytes).ok_or_else(beyond)?;
        let tiles = end.div_ceil(size);
        let span = self.filetype.packed_size(tiles).ok().and(self.filetype.span(tiles)).ok_or_else(beyond)?;
        span.end
            .checked_add(self.displacement)
            .filter(|_| span.start.saturating_add(self.displacement) >= 0)
            .ok_or_else(beyond)?;
        Ok(self.filetype.layout_of(tiles).clip(start..end).shifted(self.displacement))
    }

    /// Whether the view shows no byte at all.
    pub(super) fn is_empty(&self) -> bool {
        self.filetype.size() == 0
    }

    pub fn byte_offset(&self, etypes: u64) -> Result<i64> {
        self.offset_of(self.bytes_of(etypes))
    }

    pub(super) fn offset_of(&self, position: u64) -> Result<i64> {
        Ok(if self.is_empty() { self.displacement } else { self.places(position, 1)?.displacement_of(0) } as i64)
    }

    /// The number of the first etype that starts at or after the end of a file of `size` bytes.
    pub(super) fn end(&self, size: u64) -> Result<u64> {
        if self.is_empty() {
            return Ok(0);
        }
        let tiles = size as usize / self.filetype.extent().max(1) as usize + 1;
        let stream = self.places(0, tiles.saturating_mul(self.filetype.size()))?;
        Ok(stream.bytes_below(size as isize).div_ceil(self.etype.size()) as u64)
    }
}
