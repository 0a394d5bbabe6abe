//! The size and bounds of a type map, and the standard's rules for combining them.

use super::Predefined;
use crate::error;
use crate::error::Result;

/// What is known about a type map without walking it. All of `lb + extent` and `true_lb + true_extent` fit an `isize`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub size: usize,
    /// Basic elements, of which a pair has two.
    pub elements: usize,
    pub lb: isize,
    pub extent: isize,
    pub true_lb: isize,
    pub true_extent: isize,
    pub alignment: u8,
    /// The bound comes from a marker, so it overrides the data's in every type built from this one.
    pub lb_marked: bool,
    pub ub_marked: bool,
    /// The one named type that all the data has.
    pub element: Option<Predefined>,
    /// One item's packed form is its memory from `true_lb` on.
    pub is_one_run: bool,
}

impl Shape {
    pub const EMPTY: Self = Self {
        size: 0,
        elements: 0,
        lb: 0,
        extent: 0,
        true_lb: 0,
        true_extent: 0,
        alignment: 1,
        lb_marked: false,
        ub_marked: false,
        element: None,
        is_one_run: true,
    };

    pub fn resized(self, lb: isize, extent: isize) -> Result<Self> {
        narrow(lb as i128 + extent as i128)?;
        Ok(Self { lb, extent, lb_marked: true, ub_marked: true, ..self })
    }
}

/// Checks that a size or displacement can be an address.
pub(super) fn narrow(bytes: i128) -> Result<isize> {
    isize::try_from(bytes).map_err(|_| error!(Arg, "the datatype would reach {bytes} bytes, which overflows MPI_Aint"))
}

/// Gathers the shape of a type map from those of its parts.
#[derive(Default)]
pub(super) struct Union {
    size: usize,
    elements: usize,
    data: Option<(isize, isize)>,
    /// The end of the highest part with data, its padding included. Other MPIs count that too.
    padded_end: Option<isize>,
    lb_marker: Option<isize>,
    ub_marker: Option<isize>,
    alignment: u8,
    element: Option<Predefined>,
}

impl Union {
    /// Adds `count` copies of `part`, `stride` bytes apart, from `offset` on.
    pub fn add(&mut self, part: &Shape, offset: isize, count: usize, stride: isize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let reach = (count as i128 - 1) * stride as i128;
        let lowest = |bound: isize| narrow(offset as i128 + reach.min(0) + bound as i128);
        let highest = |bound: isize| narrow(offset as i128 + reach.max(0) + bound as i128);
        if part.lb_marked {
            self.lb_marker = Some(lowest(part.lb)?.min(self.lb_marker.unwrap_or(isize::MAX)));
        }
        if part.ub_marked {
            self.ub_marker = Some(highest(part.lb + part.extent)?.max(self.ub_marker.unwrap_or(isize::MIN)));
        }
        if part.size == 0 {
            return Ok(());
        }
        let (start, end) = self.data.unwrap_or((isize::MAX, isize::MIN));
        self.data = Some((lowest(part.true_lb)?.min(start), highest(part.true_lb + part.true_extent)?.max(end)));
        self.padded_end = self.padded_end.max(Some(highest(part.lb + part.extent)?));
        self.element = part.element.filter(|_| self.size == 0 || self.element == part.element);
        self.size = narrow(self.size as i128 + count as i128 * part.size as i128)? as usize;
        self.elements += count * part.elements;
        self.alignment = self.alignment.max(part.alignment);
        Ok(())
    }

    pub fn finish(self, is_one_run: bool) -> Result<Shape> {
        let alignment = self.alignment.max(1);
        let (true_lb, true_ub) = self.data.unwrap_or((0, 0));
        let lb = self.lb_marker.or(self.data.map(|_| true_lb)).or(self.ub_marker).unwrap_or(0) as i128;
        let extent = match (self.ub_marker, self.padded_end) {
            (Some(ub), _) => ub as i128 - lb,
            (None, Some(end)) => end as i128 - lb + (lb - end as i128).rem_euclid(alignment.into()),
            // MPI-1 leaves a lone `MPI_LB` open; old programs expect an upper bound of 0.
            (None, None) => -lb,
        };
        narrow(lb + extent)?;
        Ok(Shape {
            size: self.size,
            elements: self.elements,
            lb: lb as isize,
            extent: narrow(extent)?,
            true_lb,
            true_extent: narrow(true_ub as i128 - true_lb as i128)?,
            alignment,
            lb_marked: self.lb_marker.is_some(),
            ub_marked: self.ub_marker.is_some(),
            element: self.element,
            is_one_run,
        })
    }
}
