//! The part of Open MPI 4's C++ library that a program imports just by including `mpi.h` from C++.

use super::alias::export;
use super::op::{OPS, Op};
use super::prelude::*;

unsafe extern "C-unwind" {
    fn MPI_Type_free(datatype: *mut MPI_Datatype) -> c_int;
    fn MPI_Win_free(win: *mut MPI_Win) -> c_int;
}

/// `MPI::Comm` and its like.
#[repr(C)]
struct Wrapper<H> {
    vtable: *const c_void,
    handle: H,
}

/// `MPI::Comm` is abstract, so the constructor of a derived class sets the vtable next.
extern "C" fn construct_comm(this: &mut Wrapper<MPI_Comm>) {
    this.handle = MPI_COMM_NULL;
}

extern "C-unwind" fn free_datatype(this: &mut Wrapper<MPI_Datatype>) {
    // SAFETY: the pointer is to a handle.
    unsafe { MPI_Type_free(&mut this.handle) };
}

extern "C-unwind" fn free_window(this: &mut Wrapper<MPI_Win>) {
    // SAFETY: the pointer is to a handle.
    unsafe { MPI_Win_free(&mut this.handle) };
}

export!(construct_comm: "_ZN3MPI4CommC1Ev", "_ZN3MPI4CommC2Ev");
export!(free_datatype: "_ZN3MPI8Datatype4FreeEv");
export!(free_window: "_ZN3MPI3Win4FreeEv");

type CxxFunction = unsafe extern "C" fn(*const c_void, *mut c_void, c_int, &Wrapper<MPI_Datatype>);

/// Calls a function that was given to `MPI::Op::Init`. That passes this one to `MPI_Op_create`, and the user's to
/// `ompi_op_set_cxx_callback`.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompi_mpi_cxx_op_intercept(
    input: *mut c_void, inout: *mut c_void, length: &c_int, datatype: &MPI_Datatype, function: CxxFunction,
) {
    // SAFETY: the name is a C string. A program that calls the object's virtual methods has the vtable itself.
    let vtable = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_ZTVN3MPI8DatatypeE".as_ptr()) };
    // An object points past the vtable's offset and type information.
    let datatype = Wrapper { vtable: vtable.wrapping_byte_add(2 * size_of::<usize>()), handle: *datatype };
    // SAFETY: the buffers are those of the reduction.
    unsafe { function(input, inout, *length, &datatype) }
}

#[unsafe(no_mangle)]
extern "C" fn ompi_op_set_cxx_callback(handle: MPI_Op, function: CxxFunction) {
    entry("MPI::Op::Init", || {
        // SAFETY: the user gave the function for this op.
        let apply = move |input, inout, length, datatype| unsafe {
            ompi_mpi_cxx_op_intercept(input, inout, &(length as c_int), &datatype, function)
        };
        OPS.with(handle, |op| {
            if let Op::User { function, .. } = op {
                *function = Rc::new(apply);
            }
        })
    });
}
