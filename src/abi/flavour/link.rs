//! The build script of the three libraries: gives each the name that programs ask for.

fn main() {
    let soname = match env!("CARGO_PKG_NAME") {
        "tutti-mpich" => "libmpi.so.12",
        "tutti-openmpi" => "libmpi.so.40",
        _ => "libmpi_abi.so.1",
    };
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // Functions only: executables copy Open MPI's objects and Fortran's sentinels, and we must see their copies.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    // Helper threads and exit handlers may outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=../link.rs");
}
