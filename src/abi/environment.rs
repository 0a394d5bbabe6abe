//! Questions about the library and the machine: versions, the host's name, the clock, and the ABI.

use super::info;
use super::prelude::*;
use crate::flavour::ABI;
use tutti::comm::Info;
use tutti::os::process::host_name;

pub const LIBRARY_VERSION: &str = concat!("Tutti ", env!("CARGO_PKG_VERSION"));

/// How a program with these `arguments`, or with its real ones, was started. `MPI_Init` does not change that.
pub fn start_up_info(arguments: Option<Vec<String>>) -> Info {
    let words = arguments.unwrap_or_else(|| std::env::args_os().map(|word| word.to_string_lossy().into()).collect());
    let pairs = [
        ("command", words.first().cloned()),
        ("argv", words.get(1..).map(|rest| rest.join(" "))),
        ("host", Some(host_name())),
        ("arch", Some(std::env::consts::ARCH.into())),
        ("wdir", std::env::current_dir().ok().map(|directory| directory.display().to_string())),
        (tutti::comm::MEMORY_KINDS.0, Some(tutti::comm::MEMORY_KINDS.1.into())),
    ];
    let fits = |value: &String| (1..MPI_MAX_INFO_VAL as usize).contains(&value.len());
    pairs.into_iter().filter_map(|(key, value)| Some((key, value.filter(fits)?))).collect()
}

/// # Safety
/// Each pointer is null or valid.
unsafe fn version(name: &'static str, places: [*mut c_int; 2], numbers: [c_int; 2]) -> c_int {
    entry(name, || {
        // SAFETY: the caller's promise.
        let (major, minor) = unsafe { (out(places[0], "the version")?, out(places[1], "the subversion")?) };
        major.set(numbers[0]);
        minor.set(numbers[1]);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_version(version: *mut c_int, subversion: *mut c_int) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { self::version("MPI_Get_version", [version, subversion], [MPI_VERSION, MPI_SUBVERSION]) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Abi_get_version(abi_major: *mut c_int, abi_minor: *mut c_int) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { version("MPI_Abi_get_version", [abi_major, abi_minor], [MPI_ABI_VERSION, MPI_ABI_SUBVERSION]) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_library_version(version: *mut c_char, resultlen: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the length, and `MPI_MAX_LIBRARY_VERSION_STRING` bytes.
    unsafe {
        answer("MPI_Get_library_version", resultlen, || {
            convert::write_string(LIBRARY_VERSION, version, MPI_MAX_LIBRARY_VERSION_STRING, "version")
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_processor_name(name: *mut c_char, resultlen: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the length, and `MPI_MAX_PROCESSOR_NAME` bytes.
    unsafe {
        answer("MPI_Get_processor_name", resultlen, || {
            convert::write_string(&host_name(), name, MPI_MAX_PROCESSOR_NAME, "name")
        })
    }
}

fn clock(read: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both of the clock's functions only write the time.
    unsafe { read(libc::CLOCK_MONOTONIC, &mut time) };
    // In units of 2^-30 s, cut to the 53 bits of a double. Neither step then rounds, which would raise a flag.
    let units = ((time.tv_sec as u64) << 30) + ((time.tv_nsec as u64) << 30) / 1_000_000_000;
    let excess = (u64::BITS - units.leading_zeros()).saturating_sub(f64::MANTISSA_DIGITS);
    (units >> excess << excess) as i64 as f64 / f64::from(1 << 30)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Wtime() -> f64 {
    clock(libc::clock_gettime)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Wtick() -> f64 {
    clock(libc::clock_getres)
}

/// Level 0 pauses `--profile`, and 1 resumes it. Other levels, and C's further arguments, are for other tools.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pcontrol(level: c_int) -> c_int {
    if let 0 | 1 = level {
        tutti::inspect::pause_profile(level == 0);
    }
    MPI_SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Abi_get_info(info: *mut MPI_Info) -> c_int {
    let sizes = [
        ("mpi_aint_size", size_of::<MPI_Aint>()),
        ("mpi_count_size", size_of::<MPI_Count>()),
        ("mpi_offset_size", size_of::<MPI_Offset>()),
    ];
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Abi_get_info", info, || info::create(sizes.into_iter().collect())) }
}

/// Tutti's Fortran types are gfortran's, from the start.
fn fortran_info() -> Info {
    let sizes = [("logical", 4), ("integer", 4), ("real", 4), ("double_precision", 8)];
    let mut info: Info = sizes.into_iter().map(|(name, size)| (format!("mpi_{name}_size"), size)).collect();
    let optional = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 integer16 \
                    real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";
    for name in optional.split(' ') {
        let handle = MPI_Datatype::named(&format!("MPI_{}", name.to_uppercase()));
        info.set(&format!("mpi_{name}_supported"), handle.is_some_and(|handle| handle.object().is_ok()));
    }
    info
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Abi_get_fortran_info(info: *mut MPI_Info) -> c_int {
    // Which optional types a program of an older ABI can name depends on the header that it was built with.
    let describe = || if ABI == Abi::Standard { info::create(fortran_info()) } else { Ok(MPI_INFO_NULL) };
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Abi_get_fortran_info", info, describe) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Abi_set_fortran_info(info: MPI_Info) -> c_int {
    entry("MPI_Abi_set_fortran_info", || {
        info::INFOS.get(info)?;
        bail!(Abi, "Fortran's types are set already, to those of gfortran")
    })
}

fn checked_logical_size(size: c_int) -> Result<usize> {
    ensure!([1, 2, 4, 8, 16].contains(&size), Arg, "no LOGICAL has {size} bytes");
    Ok(size as usize)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Abi_get_fortran_booleans(
    logical_size: c_int, logical_true: *mut c_void, logical_false: *mut c_void, is_set: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides two logicals of this size, and a flag.
    unsafe {
        answer("MPI_Abi_get_fortran_booleans", is_set, || {
            let size = checked_logical_size(logical_size)?;
            convert::array_mut(logical_true.cast(), size, "logical_true")?
                .copy_from_slice(&1u128.to_le_bytes()[..size]);
            convert::array_mut(logical_false.cast(), size, "logical_false")?.fill(0u8);
            Ok(1)
        })
    }
}

#[unsafe(no_mangle)]
#[allow(unused_variables, reason = "the header shows the names")]
pub unsafe extern "C-unwind" fn PMPI_Abi_set_fortran_booleans(
    logical_size: c_int, logical_true: *mut c_void, logical_false: *mut c_void,
) -> c_int {
    entry("MPI_Abi_set_fortran_booleans", || {
        checked_logical_size(logical_size)?;
        bail!(Abi, "Fortran's logicals are set already: true is 1 and false is 0")
    })
}
