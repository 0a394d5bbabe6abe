//! What an executable or a shared library needs and offers at load time.

use elf::ElfStream;
use elf::abi::{DT_NEEDED, EM_AARCH64, EM_X86_64, R_AARCH64_COPY, R_X86_64_COPY, SHT_RELA, STB_WEAK};
use elf::endian::AnyEndian;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use tutti::error::Result;
use tutti::{ensure, error};

type Stream = ElfStream<AnyEndian, File>;
type Parsed<T> = std::result::Result<T, elf::ParseError>;

#[derive(Default)]
pub struct ElfFile {
    pub needed: Vec<String>,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
}

impl ElfFile {
    pub fn read(path: &Path) -> Result<ElfFile> {
        let name = path.display();
        let metadata = path.metadata().map_err(|why| error!(Io, "cannot read {name}: {why}"))?;
        ensure!(metadata.is_file(), Io, "{name} is not a regular file");
        let file = File::open(path).map_err(|why| error!(Io, "cannot read {name}: {why}"))?;
        Self::parse(file).map_err(|why| {
            error!(Io, "{name} is not an ELF program or library ({why}); for a script, name the program that it runs")
        })
    }

    fn parse(file: File) -> Parsed<ElfFile> {
        let mut stream = Stream::open_stream(file)?;
        let copied = copied_symbols(&mut stream)?;
        let needed: Vec<_> = stream.dynamic()?.into_iter().flatten().filter(|entry| entry.d_tag == DT_NEEDED).collect();
        let mut file = ElfFile::default();
        let Some((symbols, names)) = stream.dynamic_symbol_table()? else { return Ok(file) };
        for entry in needed {
            file.needed.push(names.get(entry.d_val() as usize)?.to_owned());
        }
        for (index, symbol) in (0..).zip(symbols.iter()).skip(1) {
            let name = names.get(symbol.st_name as usize)?.to_owned();
            if !symbol.is_undefined() && !copied.contains(&index) {
                file.exports.push(name);
            } else if symbol.st_bind() != STB_WEAK {
                file.imports.push(name);
            }
        }
        Ok(file)
    }
}

/// Variables that the file seems to define, but fills from a library at load time, as it does Open MPI's handles.
fn copied_symbols(stream: &mut Stream) -> Parsed<BTreeSet<u32>> {
    let copy = match stream.ehdr.e_machine {
        EM_X86_64 => R_X86_64_COPY,
        EM_AARCH64 => R_AARCH64_COPY,
        _ => return Ok(BTreeSet::new()),
    };
    let mut copied = BTreeSet::new();
    for section in stream.section_headers().clone().iter().filter(|section| section.sh_type == SHT_RELA) {
        copied.extend(
            stream.section_data_as_relas(section)?.filter(|entry| entry.r_type == copy).map(|entry| entry.r_sym),
        );
    }
    Ok(copied)
}
