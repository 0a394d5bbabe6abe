//! Dynamic processes: spawn, ports, join, the name service and disconnect.

use super::communicator::{CommObject, free_with};
use super::constructors::{deliver, make_child};
use super::convert::{array, c_string};
use super::prelude::*;
use super::{error_code, info};
use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use tutti::comm::dynamic::{self, Command};
use tutti::comm::{self, Comm};
use tutti::os::lock::Guarded;
use tutti::runtime;

/// Does not keep the communicator alive: once the user has freed it, the process has no parent.
static PARENT: Guarded<Cell<std::rc::Weak<Object<MPI_Comm>>>> = Guarded::new(Cell::new(std::rc::Weak::new()));

/// The last step of `MPI_Init`.
pub fn meet_parent() -> Result<()> {
    if let Some(parent) = dynamic::meet_parent(&*comm::world()?)? {
        let parent = Object::<MPI_Comm>::create(parent)?;
        parent.set_name("MPI_COMM_PARENT");
        PARENT.set(Rc::downgrade(&parent));
    }
    Ok(())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_get_parent(parent: *mut MPI_Comm) -> c_int {
    let find = || {
        let parent = PARENT.take().upgrade().filter(|parent| parent.handle().object().is_ok());
        PARENT.set(parent.as_ref().map(Rc::downgrade).unwrap_or_default());
        Ok(parent.map_or(MPI_COMM_NULL, |parent| parent.handle()))
    };
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Comm_get_parent", parent, find) }
}

/// # Safety
/// `program` is null or a C string, and `argv` is null or a list of C strings that ends with a null pointer.
unsafe fn command(program: *const c_char, argv: *const *mut c_char, count: c_int, info: MPI_Info) -> Result<Command> {
    // SAFETY: the caller's promise.
    unsafe {
        let word = |word, name| Ok(OsString::from(OsStr::from_bytes(c_string(word, name)?.to_bytes())));
        let words = (0..).map_while(|index| argv.as_ref().map(|_| *argv.add(index)).filter(|word| !word.is_null()));
        let arguments = words.map(|argument| word(argument.cast_const(), "an argument")).collect::<Result<_>>()?;
        Ok(Command { program: word(program, "command")?, arguments, count, hints: info::hints(info)? })
    }
}

/// # Safety
/// `place` is null or valid, and `codes` is null or has room for a code for each process.
unsafe fn spawn(
    name: &'static str, comm: MPI_Comm, root: c_int, place: *mut MPI_Comm, codes: *mut c_int,
    commands: impl FnOnce() -> Result<Vec<Command>>,
) -> c_int {
    let start = |comm: &CommObject| {
        let spawned = comm.spawn(root, commands)?;
        if !codes.is_null() {
            let code = if spawned.children.is_ok() { MPI_SUCCESS } else { error_code::class_number(Class::Spawn) };
            // SAFETY: the caller's promise.
            unsafe { convert::array_mut(codes, spawned.requested as usize, "array_of_errcodes")? }.fill(code);
        }
        spawned.children.map(Some)
    };
    // SAFETY: the caller's promise.
    unsafe { make_child(name, comm, place, start) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_spawn(
    command: *const c_char, argv: *mut *mut c_char, maxprocs: c_int, info: MPI_Info, root: c_int, comm: MPI_Comm,
    intercomm: *mut MPI_Comm, array_of_errcodes: *mut c_int,
) -> c_int {
    // SAFETY: the root provides the strings, and every caller the places for the results.
    unsafe {
        spawn("MPI_Comm_spawn", comm, root, intercomm, array_of_errcodes, || {
            Ok(vec![self::command(command, argv, maxprocs, info)?])
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_spawn_multiple(
    count: c_int, array_of_commands: *mut *mut c_char, array_of_argv: *mut *mut *mut c_char,
    array_of_maxprocs: *const c_int, array_of_info: *const MPI_Info, root: c_int, comm: MPI_Comm,
    intercomm: *mut MPI_Comm, array_of_errcodes: *mut c_int,
) -> c_int {
    // SAFETY: the root provides `count` items in each array, and every caller the places for the results.
    unsafe {
        spawn("MPI_Comm_spawn_multiple", comm, root, intercomm, array_of_errcodes, || {
            let count = convert::non_negative(count, Class::Arg, "count")?;
            let programs = array(array_of_commands, count, "array_of_commands")?;
            let counts = array(array_of_maxprocs, count, "array_of_maxprocs")?;
            let infos = array(array_of_info, count, "array_of_info")?;
            let argv = |index| if array_of_argv.is_null() { std::ptr::null_mut() } else { *array_of_argv.add(index) };
            (0..count).map(|index| command(programs[index], argv(index), counts[index], infos[index])).collect()
        })
    }
}

/// # Safety
/// `name` is null or a C string.
unsafe fn port(name: *const c_char) -> Result<String> {
    ensure!(!name.is_null(), Port, "port_name is a null pointer");
    // SAFETY: the caller's promise.
    Ok(unsafe { convert::string(name, "port_name")? }.into_owned())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Open_port(info: MPI_Info, port_name: *mut c_char) -> c_int {
    // SAFETY: the caller provides room for `MPI_MAX_PORT_NAME` bytes.
    entry("MPI_Open_port", || unsafe {
        info::hints(info).and(out(port_name, "port_name"))?;
        convert::write_string(&dynamic::open_port()?, port_name, MPI_MAX_PORT_NAME, "port_name").map(drop)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Close_port(port_name: *const c_char) -> c_int {
    // SAFETY: the caller provides a string.
    entry("MPI_Close_port", || dynamic::close_port(&unsafe { port(port_name)? }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_accept(
    port_name: *const c_char, info: MPI_Info, root: c_int, comm: MPI_Comm, newcomm: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the root provides a string, and every caller a place for the result.
    unsafe {
        make_child("MPI_Comm_accept", comm, newcomm, |comm| {
            comm.accept(root, || info::hints(info).and(port(port_name))).map(Some)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_connect(
    port_name: *const c_char, info: MPI_Info, root: c_int, comm: MPI_Comm, newcomm: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the root provides a string, and every caller a place for the result.
    unsafe {
        make_child("MPI_Comm_connect", comm, newcomm, |comm| {
            comm.connect(root, || Ok((port(port_name)?, info::hints(info)?))).map(Some)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_join(fd: c_int, intercomm: *mut MPI_Comm) -> c_int {
    // SAFETY: the caller keeps the socket open during the call, and provides a place for the result.
    entry("MPI_Comm_join", || unsafe {
        convert::non_negative(fd, Class::Arg, "fd")?;
        deliver(Comm::join(BorrowedFd::borrow_raw(fd)).and_then(Object::create).map(Some), intercomm)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_disconnect(comm: *mut MPI_Comm) -> c_int {
    // SAFETY: the caller provides a handle to overwrite.
    unsafe { free_with("MPI_Comm_disconnect", comm, Comm::disconnect) }
}

/// Runs a call of the name service.
///
/// # Safety
/// `service` is null or a C string.
unsafe fn with_service(
    name: &'static str, service: *const c_char, info: MPI_Info, body: impl FnOnce(&runtime::Job, &str) -> Result<()>,
) -> c_int {
    entry(name, || {
        info::hints(info)?;
        ensure!(comm::is_active(), Other, "MPI is not initialised");
        // SAFETY: the caller's promise.
        body(runtime::job()?, &unsafe { convert::string(service, "service_name")? })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Publish_name(
    service_name: *const c_char, info: MPI_Info, port_name: *const c_char,
) -> c_int {
    // SAFETY: the caller provides the strings.
    unsafe {
        with_service("MPI_Publish_name", service_name, info, |job, service| job.publish(service, &port(port_name)?))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Unpublish_name(
    service_name: *const c_char, info: MPI_Info, _port_name: *const c_char,
) -> c_int {
    // SAFETY: the caller provides the string.
    unsafe { with_service("MPI_Unpublish_name", service_name, info, |job, service| job.unpublish(service)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Lookup_name(
    service_name: *const c_char, info: MPI_Info, port_name: *mut c_char,
) -> c_int {
    // SAFETY: the caller provides the string, and room for `MPI_MAX_PORT_NAME` bytes.
    unsafe {
        with_service("MPI_Lookup_name", service_name, info, |job, service| {
            convert::write_string(&job.lookup(service)?, port_name, MPI_MAX_PORT_NAME, "port_name").map(drop)
        })
    }
}
