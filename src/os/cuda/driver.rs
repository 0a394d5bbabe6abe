//! The driver's calls that Tutti makes, as its API reference declares them.

use crate::error::{Class, Error, Result};
use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

/// A context or a stream. As a number, threads may share it.
pub type Handle = usize;

const OUT_OF_MEMORY: c_int = 2;
const NOT_SUPPORTED: c_int = 801;

/// One side of `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Default)]
pub struct Plane {
    pub x: usize,
    pub y: usize,
    pub memory_type: c_uint,
    pub host: usize,
    pub device: usize,
    pub array: Handle,
    pub pitch: usize,
}

pub const HOST_MEMORY: c_uint = 1;
pub const DEVICE_MEMORY: c_uint = 2;

#[repr(C)]
pub struct Memcpy2d {
    pub from: Plane,
    pub to: Plane,
    pub width: usize,
    pub height: usize,
}

/// Declares a function for each call. One that the driver is too old for fails as not supported.
macro_rules! calls {
    ($($name:ident $symbol:literal ($($argument:ident: $type:ty),*);)*) => {
        pub struct Driver {
            $($name: Option<unsafe extern "C" fn($($type),*) -> c_int>,)*
            error_name: Option<Describe>,
            error_string: Option<Describe>,
        }

        impl Driver {
            unsafe fn new(library: &Library) -> Driver {
                // SAFETY: these are the functions' types.
                unsafe {
                    Driver {
                        $($name: library.get($symbol.as_bytes()).ok().map(|it| *it),)*
                        error_name: library.get(b"cuGetErrorName").ok().map(|it| *it),
                        error_string: library.get(b"cuGetErrorString").ok().map(|it| *it),
                    }
                }
            }
        }

        $(
            pub unsafe fn $name($($argument: $type),*) -> Result<()> {
                let function = get().and_then(|driver| driver.$name);
                // SAFETY: the caller keeps to the reference.
                match function.map_or(NOT_SUPPORTED, |function| unsafe { function($($argument),*) }) {
                    0 => Ok(()),
                    code => Err(failure($symbol, code)),
                }
            }
        )*
    };
}

type Describe = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;

calls! {
    pointer_attributes "cuPointerGetAttributes" (count: c_uint, which: *const c_uint, values: *const *mut u64, address: usize);
    device_get "cuDeviceGet" (device: *mut c_int, ordinal: c_int);
    primary_context_retain "cuDevicePrimaryCtxRetain" (context: *mut Handle, device: c_int);
    context_push "cuCtxPushCurrent_v2" (context: Handle);
    context_pop "cuCtxPopCurrent_v2" (context: *mut Handle);
    context_id "cuCtxGetId" (context: Handle, id: *mut u64);
    stream_create "cuStreamCreate" (stream: *mut Handle, flags: c_uint);
    stream_synchronize "cuStreamSynchronize" (stream: Handle);
    host_register "cuMemHostRegister_v2" (address: usize, bytes: usize, flags: c_uint);
    host_unregister "cuMemHostUnregister" (address: usize);
    copy_to_device "cuMemcpyHtoDAsync_v2" (to: usize, from: usize, bytes: usize, stream: Handle);
    copy_to_host "cuMemcpyDtoHAsync_v2" (to: usize, from: usize, bytes: usize, stream: Handle);
    copy_2d "cuMemcpy2DAsync_v2" (copy: *const Memcpy2d, stream: Handle);
}

static DRIVER: OnceLock<Driver> = OnceLock::new();

#[inline]
pub fn get() -> Option<&'static Driver> {
    DRIVER.get()
}

/// Takes up a driver that is loaded already, and keeps it loaded. False if it has gone meanwhile.
pub fn open(path: &CStr) -> bool {
    // SAFETY: nothing is loaded, so no constructor runs.
    let library = unsafe { Library::open(Some(OsStr::from_bytes(path.to_bytes())), RTLD_LAZY | libc::RTLD_NOLOAD) };
    let Ok(library) = library.map(std::mem::ManuallyDrop::new) else { return false };
    // SAFETY: it is NVIDIA's driver.
    _ = DRIVER.set(unsafe { Driver::new(&library) });
    true
}

#[cold]
fn failure(call: &str, code: c_int) -> Error {
    let text = |describe: Option<Describe>| {
        let mut text = std::ptr::null();
        // SAFETY: on success the driver gives a C string that lasts.
        unsafe { (describe?(code, &mut text) == 0).then(|| CStr::from_ptr(text).to_string_lossy()) }
    };
    let name = get().and_then(|it| text(it.error_name)).unwrap_or_else(|| format!("error {code}").into());
    let meaning = get().and_then(|it| text(it.error_string)).unwrap_or("no description".into());
    let class = if code == OUT_OF_MEMORY { Class::NoMem } else { Class::Other };
    Error::new(class, format_args!("CUDA's {} failed: {meaning} ({name})", call.trim_end_matches("_v2")))
}
