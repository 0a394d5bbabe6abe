//! The calls that take Fortran procedures, other than those of attributes.

use super::Ref;
use super::argument::{Changed, value};
use super::names::spellings;
use super::text::Text;
use crate::abi::errhandler::Language;
use crate::abi::prelude::*;
use crate::abi::{errhandler_calls, op};
use std::cell::Cell;
use std::ffi::CString;
use std::mem::transmute;

pub unsafe fn create_errhandler<H: Handle>(name: &'static str, function: Ref, errhandler: Ref) -> c_int {
    // SAFETY: the arguments are a handler for an `H`, and a handle.
    unsafe {
        let function = transmute::<Ref, ErrhandlerFunction>(function);
        errhandler_calls::create::<H>(name, function, Language::Fortran, Changed::out(errhandler).c())
    }
}

/// `N` is the type of the function's `len`.
pub unsafe fn create_op<N: Int>(name: &'static str, function: Ref, commute: Ref, op: Ref) -> c_int {
    // SAFETY: the arguments are a user's function, a logical and a handle.
    unsafe {
        let function = transmute::<Ref, unsafe extern "C" fn(Ref, Ref, &mut N, &mut c_int)>(function);
        let apply = move |input, inout, length: usize, datatype: MPI_Datatype| {
            function(input, inout, &mut N::or_undefined(length), &mut datatype.to_int());
        };
        answer(name, Changed::out(op).c(), || op::create(value::<c_int>(commute) != 0, Rc::new(apply)))
    }
}

/// A generalised request's procedures. C's callbacks get this as their state.
struct Generalised {
    query: unsafe extern "C" fn(Ref, *mut MPI_Status, &mut c_int),
    free: unsafe extern "C" fn(Ref, &mut c_int),
    cancel: unsafe extern "C" fn(Ref, &c_int, &mut c_int),
    /// The program's own variable.
    variable: *mut MPI_Aint,
    /// Its value at the start, under the standard ABI. MPICH and Open MPI keep only the address.
    value: Option<Cell<MPI_Aint>>,
}

impl Generalised {
    /// Calls a procedure with `extra_state` and `ierror`.
    fn call(&self, procedure: impl FnOnce(Ref, &mut c_int)) -> c_int {
        let Some(value) = &self.value else { return code_of(|ierror| procedure(self.variable.cast(), ierror)) };
        let before = value.get();
        let code = code_of(|ierror| procedure(value.as_ptr().cast(), ierror));
        // SAFETY: a program whose callback changes the state relies on seeing that, and so keeps its variable.
        unsafe {
            if value.get() != before && self.variable.read() == before {
                self.variable.write(value.get());
            }
        }
        code
    }
}

fn code_of(procedure: impl FnOnce(&mut c_int)) -> c_int {
    let mut ierror = MPI_SUCCESS;
    procedure(&mut ierror);
    ierror
}

unsafe extern "C" fn query_request(request: Ref, status: *mut MPI_Status) -> c_int {
    // SAFETY: the state lives until `free_request`.
    unsafe {
        let request = &*request.cast::<Generalised>();
        request.call(|state, ierror| (request.query)(state, status, ierror))
    }
}

unsafe extern "C" fn cancel_request(request: Ref, complete: c_int) -> c_int {
    // SAFETY: the state lives until `free_request`.
    unsafe {
        let request = &*request.cast::<Generalised>();
        request.call(|state, ierror| (request.cancel)(state, &(complete != 0).into(), ierror))
    }
}

unsafe extern "C" fn free_request(request: Ref) -> c_int {
    // SAFETY: this is the last callback, and the state came from a box.
    unsafe {
        let request = Box::from_raw(request.cast::<Generalised>());
        request.call(|state, ierror| (request.free)(state, ierror))
    }
}

#[allow(clippy::missing_transmute_annotations, reason = "the fields give the types")]
pub unsafe fn start_request(_name: &str, query: Ref, free: Ref, cancel: Ref, state: Ref, request: Ref) -> c_int {
    // SAFETY: the arguments are three procedures, an integer and a handle.
    unsafe {
        let (query, free, cancel) = (transmute(query), transmute(free), transmute(cancel));
        let value = cfg!(abi = "standard").then(|| Cell::new(value(state)));
        let state = Box::into_raw(Box::new(Generalised { query, free, cancel, variable: state.cast(), value }));
        let (query, free, cancel) = (Some(query_request as _), Some(free_request as _), Some(cancel_request as _));
        super::wrappers::MPI_Grequest_start(query, free, cancel, state.cast(), Changed::out(request).c())
    }
}

type Conversion = unsafe extern "C" fn(Ref, &c_int, Ref, Ref, &MPI_Offset, &MPI_Aint, &mut c_int);

/// A data representation's procedures. It is never unregistered, so they live for ever.
struct Representation {
    conversions: [Ref; 2],
    extent: unsafe extern "C" fn(&c_int, *mut MPI_Aint, &MPI_Aint, &mut c_int),
    state: MPI_Aint,
}

/// `MPI_CONVERSION_FN_NULL`, which only stands for the lack of a conversion.
pub extern "C" fn conversion_fn_null(_: Ref, _: Ref, _: Ref, _: Ref, _: Ref, _: Ref, ierror: &mut c_int) {
    *ierror = MPI_ERR_CONVERSION;
}

unsafe extern "C" fn convert<N, const WHICH: usize>(
    user: Ref, datatype: MPI_Datatype, mut count: N, file: Ref, position: MPI_Offset, representation: Ref,
) -> c_int {
    // SAFETY: the state is a `Representation`, whose procedures take a count of this type.
    code_of(|ierror| unsafe {
        let Representation { conversions, state, .. } = &*representation.cast();
        let conversion = transmute::<Ref, Conversion>(conversions[WHICH]);
        conversion(user, &datatype.to_int(), (&raw mut count).cast(), file, &position, state, ierror)
    })
}

unsafe extern "C" fn file_extent(datatype: MPI_Datatype, result: *mut MPI_Aint, representation: Ref) -> c_int {
    // SAFETY: the state is a `Representation`.
    code_of(|ierror| unsafe {
        let Representation { extent, state, .. } = &*representation.cast();
        extent(&datatype.to_int(), result, state, ierror)
    })
}

type Register<N> = unsafe extern "C-unwind" fn(
    *const c_char,
    ConversionFunction<N>,
    ConversionFunction<N>,
    MPI_Datarep_extent_function,
    Ref,
) -> c_int;

/// Whether a procedure is `MPI_CONVERSION_FN_NULL`. An executable may know it by an address of its own.
fn is_no_conversion(procedure: Ref) -> bool {
    let names = [
        "mpi_conversion_fn_null_",
        "mpi_conversion_fn_null_c_",
        "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null",
        "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c",
    ];
    let mut symbols = names.into_iter().flat_map(spellings).flat_map(CString::new);
    // SAFETY: the names are C strings.
    symbols.any(|name| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } == procedure)
}

#[allow(clippy::missing_transmute_annotations, reason = "the field gives the type")]
pub unsafe fn register_datarep<N>(
    register: Register<N>, name: Ref, read: Ref, write: Ref, extent: Ref, state: Ref, length: usize,
) -> c_int {
    // SAFETY: the arguments are a string, three procedures and an integer.
    unsafe {
        let representation =
            Representation { conversions: [read, write], extent: transmute(extent), state: value(state) };
        let read = (!is_no_conversion(read)).then_some(convert::<N, 0> as _);
        let write = (!is_no_conversion(write)).then_some(convert::<N, 1> as _);
        register(
            Text::new(name, length).c(),
            read,
            write,
            Some(file_extent),
            Box::into_raw(representation.into()).cast(),
        )
    }
}
