//! Where the bytes of a type map lie, without their types.
//!
//! A layout is normalised as it is built: touching runs merge, nested strides fold into one where they can, and a list
//! that turns out to be regular becomes a stride. So its size follows the constructor's arguments, never the count.
//! Displacements wrap, because a partial sum may leave the range that the whole was checked to be in.

use std::sync::Arc;

/// Lists that nest this deeply are spliced into their parent, whose parts are then grouped anew.
const DEEP: u32 = 4;
const WIDEST: usize = 64;
const GROUP: usize = 8;

/// The order and places of some bytes in memory or in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The displacement of the first byte. The displacements in `form` count from it.
    pub(super) offset: isize,
    pub(super) size: usize,
    pub(super) form: Form,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Run,
    /// At least two copies of `item`, whose own offset is 0.
    Strided {
        count: usize,
        stride: isize,
        item: Arc<Layout>,
    },
    /// Copies of `item`, whose own offset is 0, at irregular places.
    Scattered {
        places: Arc<[isize]>,
        item: Arc<Layout>,
    },
    /// At least two parts, none empty, and how deeply such lists nest from here down.
    Mixed(Arc<[Part]>, u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Part {
    /// The packed bytes before this part.
    pub start: usize,
    pub layout: Layout,
}

/// The index of the part that holds the packed byte `position`.
pub(super) fn part_at(parts: &[Part], position: usize) -> usize {
    parts.partition_point(|part| part.start <= position) - 1
}

/// The displacement of item `index` of a strided sequence.
#[inline]
pub(super) fn step(index: usize, stride: isize) -> isize {
    (index as isize).wrapping_mul(stride)
}

impl Layout {
    pub const EMPTY: Self = Self::run(0, 0);

    pub const fn run(offset: isize, size: usize) -> Self {
        Self { offset, size, form: Form::Run }
    }

    /// The packed size.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn is_run(&self) -> bool {
        matches!(self.form, Form::Run)
    }

    pub fn shifted(mut self, by: isize) -> Self {
        self.offset = self.offset.wrapping_add(by);
        self
    }

    fn at_origin(self) -> Arc<Self> {
        Arc::new(Self { offset: 0, ..self })
    }

    /// `count` copies, `stride` bytes apart. The total size must fit an `isize`.
    pub fn repeated(self, count: usize, stride: isize) -> Self {
        let (offset, size) = (self.offset, self.size * count);
        let form = match self.form {
            _ if size == 0 => return Self::EMPTY,
            _ if count == 1 => return self,
            Form::Run if stride == self.size as isize => Form::Run,
            Form::Strided { count: inner, stride: pitch, item } if step(inner, pitch) == stride => {
                Form::Strided { count: inner * count, stride: pitch, item }
            }
            _ => Form::Strided { count, stride, item: self.at_origin() },
        };
        Self { offset, size, form }
    }

    /// The given layouts, one after the other.
    pub fn sequence(layouts: impl IntoIterator<Item = Self>) -> Self {
        let mut layouts: Vec<Self> = layouts.into_iter().filter(|layout| layout.size > 0).collect();
        if let Some(uniform) = Self::uniform(&layouts).filter(|uniform| !uniform.is_scattered()) {
            return uniform;
        }
        // Merging would turn a list of equal blocks, some of which touch, into a slower list of unequal ones.
        let unmerged = Self::uniform(&layouts);
        let unmerged_count = layouts.len();
        layouts.dedup_by(|next, last| last.absorb(next));
        Self::uniform(&layouts)
            .or(unmerged.filter(|_| unmerged_count < 4 * layouts.len()))
            .unwrap_or_else(|| Self::balanced(layouts))
    }

    /// [`Layout::mixed`], kept shallow. Libraries such as HDF5 build a type by joining one block at a time to the type so
    /// far, and each level of nesting would cost every access a step, and the stack a frame.
    fn balanced(layouts: Vec<Self>) -> Self {
        let is_deep = |layout: &Self| matches!(&layout.form, Form::Mixed(parts, DEEP..) if parts.len() <= WIDEST);
        if layouts.len() > GROUP || !layouts.iter().any(is_deep) {
            return Self::mixed(layouts);
        }
        let mut spliced = Vec::new();
        for layout in layouts {
            match &layout.form {
                Form::Mixed(parts, _) if is_deep(&layout) => {
                    spliced.extend(parts.iter().map(|part| part.layout.clone().shifted(layout.offset)));
                }
                _ => spliced.push(layout),
            }
        }
        while let Some(first) = Self::next_group(&spliced) {
            let group = Self::mixed(spliced.drain(first..first + GROUP).collect());
            spliced.insert(first, group);
        }
        Self::mixed(spliced)
    }

    /// Parts of one height are grouped like the digits of a counter carry. Failing that, the shallowest are.
    fn next_group(parts: &[Self]) -> Option<usize> {
        let groups = || parts.windows(GROUP).enumerate();
        let is_level = |group: &[Self]| group.iter().all(|part| part.height() == group[0].height());
        let level = groups().find(|(_, group)| is_level(group));
        let shallowest = || groups().min_by_key(|(_, group)| group.iter().map(Self::height).max());
        level.or_else(|| (parts.len() > WIDEST).then(shallowest)?).map(|(first, _)| first)
    }

    /// Other forms at least double the size, so they cannot nest deeply.
    pub(super) fn height(&self) -> u32 {
        if let Form::Mixed(_, height) = self.form { height } else { 0 }
    }

    fn is_scattered(&self) -> bool {
        matches!(self.form, Form::Scattered { .. })
    }

    /// Grows a run by the run that follows it directly.
    fn absorb(&mut self, next: &Self) -> bool {
        let touches = self.is_run() && next.is_run() && self.offset.wrapping_add_unsigned(self.size) == next.offset;
        if touches {
            self.size += next.size;
        }
        touches
    }

    /// The sequence of `layouts`, if they differ only in their offsets.
    fn uniform(layouts: &[Self]) -> Option<Self> {
        let [first, second, ..] = layouts else {
            return Some(layouts.first().cloned().unwrap_or(Self::EMPTY));
        };
        // Comparing the first with itself would walk all of it, at each block that a type grows by.
        if layouts[1..].iter().any(|layout| layout.size != first.size || layout.form != first.form) {
            return None;
        }
        let places = layouts.iter().map(|layout| layout.offset.wrapping_sub(first.offset));
        let stride = second.offset.wrapping_sub(first.offset);
        if places.clone().enumerate().all(|(index, place)| place == step(index, stride)) {
            return Some(first.clone().repeated(layouts.len(), stride));
        }
        Some(first.clone().scattered(places.collect()))
    }

    /// A copy at each of `places`, of which the first is 0.
    pub(super) fn scattered(self, places: Arc<[isize]>) -> Self {
        let (offset, size) = (self.offset, self.size * places.len());
        Self { offset, size, form: Form::Scattered { places, item: self.at_origin() } }
    }

    pub(super) fn mixed(layouts: Vec<Self>) -> Self {
        let offset = layouts[0].offset;
        let (mut size, height) = (0, 1 + layouts.iter().map(Self::height).max().unwrap_or(0));
        let parts = layouts.into_iter().map(|layout| {
            let start = size;
            size += layout.size;
            Part { start, layout: layout.shifted(offset.wrapping_neg()) }
        });
        let form = Form::Mixed(parts.collect(), height);
        Self { offset, size, form }
    }
}
