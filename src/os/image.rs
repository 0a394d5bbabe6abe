//! The program and the libraries that the dynamic linker has loaded, and the variables that they define.

use elf::ElfStream;
use elf::abi::{DT_GNU_HASH, DT_HASH, DT_STRTAB, DT_SYMTAB, PT_DYNAMIC, PT_LOAD, STT_OBJECT};
use elf::dynamic::DynamicTable;
use elf::endian::NativeEndian;
use elf::file::Class;
use elf::hash::{GnuHashTable, SysVHashTable};
use elf::string_table::StringTable;
use elf::symbol::{Symbol, SymbolTable};
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{self, File};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::slice;

/// A loaded file. It cannot be unloaded while this is borrowed.
pub struct Image(libc::dl_phdr_info);

/// The position of a variable's name in the list that was searched for, and its addresses.
pub type Found = (usize, Range<usize>);

/// Visits the program and then each library, until `visit` breaks. Meanwhile no thread can load or unload one.
pub fn each<F: FnMut(&Image) -> ControlFlow<()>>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(&Image) -> ControlFlow<()>>(
        info: *mut libc::dl_phdr_info, _size: usize, visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the C library passes a description, and the closure from below.
        unsafe { (*visit.cast::<F>())(&Image(*info)) }.is_break().into()
    }
    // SAFETY: `step` takes the closure for what it is.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}

/// A number that grows whenever a library is loaded or unloaded.
pub fn generation() -> u64 {
    let mut generation = 0;
    each(|image| {
        generation = image.0.dlpi_adds + image.0.dlpi_subs;
        ControlFlow::Break(())
    });
    generation
}

/// The end of the heap that follows the program's own data.
pub fn program_break() -> usize {
    // SAFETY: an increment of 0 changes nothing.
    unsafe { libc::sbrk(0) as usize }
}

/// The outer part of the first thread's stack. Linux keeps at least 128 MiB there free of libraries, and emulators 8.
pub fn first_stack() -> Range<usize> {
    // SAFETY: the call has no preconditions. The kernel puts these bytes just above the first frame.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) } as usize;
    top.saturating_sub(7 << 20)..top
}

impl Image {
    /// The path by which the dynamic linker opened it. The program's is empty.
    pub fn name(&self) -> &CStr {
        // SAFETY: every image has a C string there, for as long as it is loaded.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    /// How many files the process has ever loaded.
    pub fn loads(&self) -> u64 {
        self.0.dlpi_adds
    }

    pub fn has_file_name_from(&self, start: &str) -> bool {
        let name = self.name().to_bytes().rsplit(|&byte| byte == b'/').next();
        name.is_some_and(|name| name.starts_with(start.as_bytes()))
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the image has this many program headers.
        let headers = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind).map(|it| self.loaded(it.p_vaddr, it.p_memsz))
    }

    fn loaded(&self, address_in_file: u64, bytes: u64) -> Range<usize> {
        let start = self.0.dlpi_addr.wrapping_add(address_in_file) as usize;
        start..start.saturating_add(bytes as usize)
    }

    /// As the file's symbols count.
    pub fn address_in_file(&self, address: usize) -> u64 {
        (address as u64).wrapping_sub(self.0.dlpi_addr)
    }

    pub fn addresses(&self) -> Range<usize> {
        self.segments(PT_LOAD).reduce(|first, last| first.start..last.end).unwrap_or(0..0)
    }

    /// The bytes from a table of the dynamic linker's to the end of its segment.
    fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let segment = self.segments(PT_LOAD).find(|segment| segment.contains(&address))?;
        // SAFETY: the segment is mapped, and readable since the dynamic linker reads it.
        Some(unsafe { slice::from_raw_parts(address as *const u8, segment.end - address) })
    }

    fn table(&self, tag: i64) -> Option<&[u8]> {
        let dynamic = self.segments(PT_DYNAMIC).next()?;
        let entries =
            DynamicTable::new(NativeEndian, Class::ELF64, self.bytes_from(dynamic.start)?.get(..dynamic.len())?);
        let address = entries.iter().find(|entry| entry.d_tag == tag)?.d_ptr();
        // The dynamic linker relocates these entries, unless they are read-only.
        self.bytes_from(address as usize).or_else(|| self.bytes_from(self.loaded(address, 0).start))
    }

    fn variable(&self, symbol: &Symbol) -> Option<Range<usize>> {
        let is_variable = symbol.st_symtype() == STT_OBJECT && !symbol.is_undefined();
        is_variable.then(|| self.loaded(symbol.st_value, symbol.st_size))
    }

    fn exported_symbol(&self, name: &[u8]) -> Option<Symbol> {
        let symbols = SymbolTable::new(NativeEndian, Class::ELF64, self.table(DT_SYMTAB)?);
        let strings = StringTable::new(self.table(DT_STRTAB)?);
        let found = match self.table(DT_GNU_HASH) {
            Some(hashes) => GnuHashTable::new(NativeEndian, Class::ELF64, hashes).ok()?.find(name, &symbols, &strings),
            None => SysVHashTable::new(NativeEndian, Class::ELF64, self.table(DT_HASH)?)
                .ok()?
                .find(name, &symbols, &strings),
        };
        Some(found.ok()??.1)
    }

    /// The variables with these names that the image exports, even if the names are bound to another's.
    pub fn exported(&self, names: &[String]) -> Vec<Found> {
        let find = |name: &String| self.variable(&self.exported_symbol(name.as_bytes())?);
        names.iter().enumerate().filter_map(|(position, name)| Some((position, find(name)?))).collect()
    }

    /// The dynamic linker's name for the file may be relative to a former directory, so this takes the kernel's.
    fn file(&self) -> Option<File> {
        let start = format!("{:08x}-", self.addresses().start);
        let maps = fs::read("/proc/self/maps").ok()?;
        let line = maps.split(|&byte| byte == b'\n').find(|line| line.starts_with(start.as_bytes()))?;
        File::open(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..])).ok()
    }

    /// The variables with these names in the file's full symbol table. A stripped or deleted file has none.
    pub fn listed(&self, names: &[String]) -> Option<Vec<Found>> {
        let mut file = ElfStream::<NativeEndian, _>::open_stream(self.file()?).ok()?;
        let (symbols, strings) = file.symbol_table().ok()??;
        let find = |symbol: Symbol| {
            let addresses = self.variable(&symbol)?;
            let found = strings.get_raw(symbol.st_name as usize).ok()?;
            Some((names.iter().position(|name| name.as_bytes() == found)?, addresses))
        };
        Some(symbols.iter().filter_map(find).collect())
    }
}
