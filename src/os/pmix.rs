//! The few calls of the system's PMIx client library that Tutti needs, loaded at run time.

use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;

/// Stands for the whole job where a rank is asked for.
pub const WHOLE_JOB: u32 = u32::MAX - 1;

const SUCCESS: c_int = 0;
const SCOPE_GLOBAL: u8 = 3;
const TYPE_BOOL: u16 = 1;
const TYPE_STRING: u16 = 3;
const TYPE_UINT32: u16 = 14;
const TYPE_BYTE_OBJECT: u16 = 27;

#[repr(C)]
#[derive(Clone, Copy)]
struct Proc {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    text: *mut c_char,
    object: ByteObject,
    whole: [usize; 3],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct ByteObject {
    bytes: *const u8,
    size: usize,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    fn switched_on(name: &str) -> Self {
        let mut info = Self { key: [0; 512], flags: 0, value: Value { kind: TYPE_BOOL, data: Data { whole: [0; 3] } } };
        info.key[..name.len()].copy_from_slice(name.as_bytes());
        info.value.data.flag = true;
        info
    }
}

type Init = unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int;
type Finalize = unsafe extern "C" fn(*const Info, usize) -> c_int;
type Put = unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int;
type Commit = unsafe extern "C" fn() -> c_int;
type Fence = unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> c_int;
type Get = unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> c_int;
type Abort = unsafe extern "C" fn(c_int, *const c_char, *const Proc, usize) -> c_int;
type ErrorString = unsafe extern "C" fn(c_int) -> *const c_char;

/// A connection to the launcher's PMIx server.
pub struct Client {
    /// Never unloaded, since it runs a thread.
    library: &'static Library,
    me: Proc,
}

impl Client {
    /// `file` must be a PMIx client library, of version 2 or later.
    pub fn connect(file: &str) -> io::Result<Self> {
        super::descriptors::reserve_standard();
        // SAFETY: libpmix has no initialiser that could harm us.
        let library = Box::leak(Box::new(unsafe { Library::new(file) }.map_err(io::Error::other)?));
        let mut client = Self { library, me: Proc { namespace: [0; 256], rank: 0 } };
        // SAFETY: the type is the standard's, and `me` is valid for writing.
        let status = unsafe { client.function::<Init>("PMIx_Init")?(&mut client.me, std::ptr::null(), 0) };
        client.check("PMIx_Init", status).map(|()| client)
    }

    /// # Safety
    /// `T` must be the function's type.
    unsafe fn function<T: Copy>(&self, name: &str) -> io::Result<T> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        unsafe { self.library.get::<T>(name.as_bytes()) }.map(|symbol| *symbol).map_err(io::Error::other)
    }

    fn check(&self, call: &str, status: c_int) -> io::Result<()> {
        if status == SUCCESS {
            return Ok(());
        }
        // SAFETY: the type is the standard's, and the result is a static C string.
        let text = unsafe { CStr::from_ptr(self.function::<ErrorString>("PMIx_Error_string")?(status)) };
        Err(io::Error::other(format!("{call} failed with {}", text.to_string_lossy())))
    }

    pub fn rank(&self) -> u32 {
        self.me.rank
    }

    pub fn put(&self, key: &str, bytes: &[u8]) -> io::Result<()> {
        let mut value = Value { kind: TYPE_BYTE_OBJECT, data: Data { whole: [0; 3] } };
        value.data.object = ByteObject { bytes: bytes.as_ptr(), size: bytes.len() };
        let key = CString::new(key)?;
        // SAFETY: the type is the standard's, and PMIx copies the key and the value.
        self.check("PMIx_Put", unsafe { self.function::<Put>("PMIx_Put")?(SCOPE_GLOBAL, key.as_ptr(), &value) })
    }

    /// Asks to bring all that has been put to every host. Open MPI 5's `mpirun` may leave it where it is.
    pub fn fence(&self) -> io::Result<()> {
        let (job, collect) = (Proc { rank: WHOLE_JOB, ..self.me }, Info::switched_on("pmix.collect"));
        // SAFETY: the types are the standard's, and both lists have the one entry stated.
        unsafe {
            self.check("PMIx_Commit", self.function::<Commit>("PMIx_Commit")?())?;
            self.check("PMIx_Fence", self.function::<Fence>("PMIx_Fence")?(&job, 1, &collect, 1))
        }
    }

    /// `read` sees the value only if it is of that `kind`.
    fn get<T>(&self, rank: u32, key: &str, directives: &[Info], kind: u16, read: impl FnOnce(&Data) -> T) -> Option<T> {
        let (owner, key) = (Proc { rank, ..self.me }, CString::new(key).ok()?);
        let list = directives.first().map_or(std::ptr::null(), |_| directives.as_ptr());
        let mut value = std::ptr::null_mut();
        // SAFETY: the type is the standard's. On success the value is ours, and comes from malloc.
        unsafe {
            let status =
                self.function::<Get>("PMIx_Get").ok()?(&owner, key.as_ptr(), list, directives.len(), &mut value);
            let found = value.as_ref().filter(|_| status == SUCCESS)?;
            let result = (found.kind == kind).then(|| read(&found.data));
            libc::free(value.cast());
            result
        }
    }

    /// One of the numbers that the launcher provides from the start.
    pub fn get_number(&self, rank: u32, key: &str) -> Option<u32> {
        // SAFETY: the value is of that kind.
        self.get(rank, key, &[Info::switched_on("pmix.optional")], TYPE_UINT32, |data| unsafe { data.number })
    }

    /// One of the texts that the launcher provides from the start.
    pub fn get_text(&self, rank: u32, key: &str) -> Option<String> {
        // SAFETY: the value is of that kind: null, or a C string that comes from malloc and is ours.
        self.get(rank, key, &[Info::switched_on("pmix.optional")], TYPE_STRING, |data| unsafe {
            let copy = (!data.text.is_null()).then(|| CStr::from_ptr(data.text).to_string_lossy().into_owned());
            libc::free(data.text.cast());
            copy
        })?
    }

    /// If the fence has not brought the value, the server fetches it from the host of `rank`.
    pub fn get_bytes(&self, rank: u32, key: &str) -> Option<Vec<u8>> {
        // SAFETY: the value is of that kind, and its bytes come from malloc and are ours.
        self.get(rank, key, &[], TYPE_BYTE_OBJECT, |data| unsafe {
            let ByteObject { bytes, size } = data.object;
            let copy = if size == 0 { Vec::new() } else { std::slice::from_raw_parts(bytes, size).to_vec() };
            libc::free(bytes as *mut c_void);
            copy
        })
    }

    pub fn finalize(&self) -> io::Result<()> {
        // SAFETY: the type is the standard's, and the list is empty.
        self.check("PMIx_Finalize", unsafe { self.function::<Finalize>("PMIx_Finalize")?(std::ptr::null(), 0) })
    }

    pub fn abort(&self, status: u8) -> io::Result<()> {
        // SAFETY: the type is the standard's, and an empty list means the whole job.
        let status = unsafe { self.function::<Abort>("PMIx_Abort")?(status.into(), c"".as_ptr(), std::ptr::null(), 0) };
        self.check("PMIx_Abort", status)
    }
}
