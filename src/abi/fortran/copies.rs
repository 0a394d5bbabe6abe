//! Recognises a sentinel in every copy of its common block.
//!
//! Each library with Fortran code defines the blocks. The dynamic linker merges them only among libraries that see each
//! other, which Python's extension modules do not, and only if they were compiled to spell the names alike. So an
//! address inside a loaded file is looked up among that file's symbols, once.
//!
//! A library may be loaded at any time, and to ask whether one was costs a lock. Addresses in the program's data, its
//! heap and its first stack are spared that, since no library can come to lie there.

use super::Ref;
use super::names::spellings;
use crate::abi::prelude::*;
use crate::abi::sentinel::{self, Place, Sentinel};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tutti::os::image::{self, Image};

/// Addresses that hold no sentinel but the bound ones. The range starts empty, and only its end changes after that, so
/// any pair of values that a thread sees is right.
struct Plain {
    start: AtomicUsize,
    end: AtomicUsize,
}

impl Plain {
    const fn new() -> Self {
        Self { start: AtomicUsize::new(usize::MAX), end: AtomicUsize::new(0) }
    }

    #[inline(always)]
    fn contains(&self, address: usize) -> bool {
        (self.start.load(Relaxed)..self.end.load(Relaxed)).contains(&address)
    }

    fn set(&self, range: Range<usize>) {
        self.start.store(range.start, Relaxed);
        self.end.store(range.end, Relaxed);
    }
}

static DATA_AND_HEAP: Plain = Plain::new();
static STACK: Plain = Plain::new();

/// One file's copy of a common block or a module variable.
struct Variable {
    name: &'static str,
    addresses: Range<usize>,
}

impl Variable {
    fn has_wide_integers(&self) -> bool {
        self.name == sentinel::STATUS_IGNORE[0].variable && self.addresses.len() == sentinel::WIDE_STATUS_BLOCK
    }

    /// A program that converts its arguments may include `mpif.h` with 8-byte integers, as NWChem does. That moves each
    /// sentinel to an offset at which none of its kind lies otherwise. A block's characters follow its integers.
    fn holds(&self, place: &Place, address: usize) -> bool {
        let offsets = [place.offset, place.offset / 4 * 8 + place.offset % 4];
        self.addresses.contains(&address)
            && offsets.contains(&(address - self.addresses.start))
            && self.name == place.variable
    }

    fn is_bound(&self) -> bool {
        let starts_here = |place: &Place| place.address.addr() - place.offset == self.addresses.start;
        sentinel::ALL.as_flattened().iter().any(starts_here)
    }
}

/// The variables of an image. A version script hides them from the dynamic linker, and so does an executable whose
/// spelling no library shares. Only the file still names those, which `reads_file` consults.
fn variables_of(image: &Image, reads_file: bool) -> Vec<Variable> {
    let mut variables: Vec<_> = sentinel::ALL.as_flattened().iter().map(|place| place.variable).collect();
    variables.sort_unstable();
    variables.dedup();
    let spelled = |name| spellings(name).into_iter().map(move |symbol| (name, symbol));
    let (names, symbols): (Vec<_>, Vec<_>) = variables.into_iter().flat_map(spelled).unzip();
    let listed = reads_file.then(|| image.listed(&symbols)).flatten().unwrap_or_default();
    let mut found = [image.exported(&symbols), listed].concat();
    found.sort_unstable_by_key(|(_, addresses)| addresses.start);
    found.dedup();
    found.into_iter().map(|(position, addresses)| Variable { name: names[position], addresses }).collect()
}

fn read_variables(start: usize) -> Vec<Variable> {
    let mut variables = Vec::new();
    image::each(|image| {
        if image.addresses().start != start {
            return ControlFlow::Continue(());
        }
        variables = variables_of(image, true);
        ControlFlow::Break(())
    });
    variables
}

struct File {
    addresses: Range<usize>,
    /// Read when an argument first points into the file.
    variables: Option<Vec<Variable>>,
}

impl File {
    fn variables(&mut self) -> &[Variable] {
        self.variables.get_or_insert_with(|| read_variables(self.addresses.start))
    }
}

/// The files that were loaded at one `image::generation`.
struct Loaded {
    generation: u64,
    /// In the order of their addresses.
    files: Vec<File>,
    /// The position of the executable among them.
    program: usize,
}

impl Loaded {
    fn current() -> MutexGuard<'static, Self> {
        static LOADED: Mutex<Loaded> = Mutex::new(Loaded { generation: 0, files: Vec::new(), program: 0 });
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        let generation = image::generation();
        if loaded.generation != generation {
            loaded.list(generation);
        }
        loaded.follow_heap();
        loaded
    }

    #[cold]
    fn list(&mut self, generation: u64) {
        // Another library may have taken the very addresses of one that is gone. Only the executable is sure to stay.
        let known = self.files.get_mut(self.program).and_then(|program| program.variables.take());
        let mut files = Vec::new();
        image::each(|image| {
            files.push(File { addresses: image.addresses(), variables: None });
            ControlFlow::Continue(())
        });
        files[0].variables = known;
        let Range { start, end } = files[0].addresses;
        let variables = files[0].variables();
        let is_wide = variables.iter().any(Variable::has_wide_integers);
        let unusual = variables.iter().filter(|each| is_wide || !each.is_bound());
        DATA_AND_HEAP.set(unusual.map(|each| each.addresses.end).max().unwrap_or(start)..end);
        STACK.set(image::first_stack());
        files.sort_unstable_by_key(|file| file.addresses.start);
        *self = Self { generation, program: files.partition_point(|file| file.addresses.start < start), files };
    }

    /// The heap follows the executable, unless that was loaded as libraries are.
    fn follow_heap(&self) {
        let next = self.files.get(self.program + 1).map_or(0, |file| file.addresses.start);
        let end = image::program_break();
        if (DATA_AND_HEAP.end.load(Relaxed) + 1..next).contains(&end) {
            DATA_AND_HEAP.end.store(end, Relaxed);
        }
    }

    fn variables_around(&mut self, address: usize) -> &[Variable] {
        let position = self.files.partition_point(|file| file.addresses.end <= address);
        self.files.get_mut(position).filter(|file| file.addresses.contains(&address)).map_or(&[], File::variables)
    }
}

/// Which of the sentinels has this address.
#[inline(always)]
pub fn which(sentinels: &[Sentinel], address: Ref) -> Option<usize> {
    let bound = sentinels.iter().position(|sentinel| sentinel::is_bound(sentinel, address));
    if bound.is_some() || DATA_AND_HEAP.contains(address.addr()) || STACK.contains(address.addr()) {
        return bound;
    }
    look_up(sentinels, address.addr())
}

#[inline(never)]
fn look_up(sentinels: &[Sentinel], address: usize) -> Option<usize> {
    let mut loaded = Loaded::current();
    let variable = loaded.variables_around(address).iter().find(|variable| variable.addresses.contains(&address))?;
    sentinels.iter().position(|sentinel| sentinel.iter().any(|place| variable.holds(place, address)))
}

/// Runs Fortran's `MPI_Init`, unless a common block is as large as 8-byte default integers make it. Every result would
/// then be half written. Programs that convert their arguments, and are right, commonly start MPI from C.
pub fn unless_integers_are_wide(name: &'static str, start: impl FnOnce() -> c_int) -> c_int {
    let mut is_wide = {
        let loaded = &mut *Loaded::current();
        loaded.files[loaded.program].variables().iter().any(Variable::has_wide_integers)
    };
    image::each(|image| {
        is_wide |= variables_of(image, false).iter().any(Variable::has_wide_integers);
        ControlFlow::Continue(())
    });
    if !is_wide {
        return start();
    }
    entry(name, || {
        bail!(
            Other,
            "mpif.h was compiled with 8-byte default integers, but those of MPI's calls and of MPI_INTEGER have 4; \
             compile without -fdefault-integer-8 or -i8, and declare long integers as INTEGER(KIND=8)"
        )
    })
}
