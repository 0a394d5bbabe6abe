//! The build script of the three libraries in `src/abi/flavour`: says which ABI is being built, and names the library.

fn main() {
    let abi = env!("CARGO_PKG_NAME").trim_start_matches("tutti-");
    let soname = match abi {
        "mpich" => "libmpi.so.12",
        "openmpi" => "libmpi.so.40",
        _ => "libmpi_abi.so.1",
    };
    println!(r#"cargo::rustc-check-cfg=cfg(abi, values("standard", "mpich", "openmpi"))"#);
    println!(r#"cargo::rustc-cfg=abi="{abi}""#);
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // Functions only: executables copy Open MPI's objects and Fortran's sentinels, and we must see their copies.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    if abi == "mpich" {
        // As in MPICH, Fortran's calls go to whichever file defines the C name first, which may be a profiling tool.
        println!("cargo::rustc-cdylib-link-arg=-Wl,--export-dynamic-symbol=MPI_*,--export-dynamic-symbol=MPIX_*");
    }
    // Helper threads and exit handlers may outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=../../../../build.rs");
}
