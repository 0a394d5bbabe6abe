//! Performance variables: the library's counters, which each handle starts, stops and resets for itself.

use super::categories::Category;
use super::*;
use tutti::pml::{self, Protocol, messages_received as received};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nature {
    /// Counts events while its handle is started.
    Counter,
    /// How many there are now. It can only be read.
    Level,
}

pub struct Variable {
    name: &'static str,
    pub category: Category,
    nature: Nature,
    description: &'static str,
    read: fn() -> u64,
}

impl Variable {
    fn class(&self) -> c_int {
        match self.nature {
            Nature::Counter => MPI_T_PVAR_CLASS_COUNTER,
            Nature::Level => MPI_T_PVAR_CLASS_LEVEL,
        }
    }
}

macro_rules! variables {
    ($($name:literal: $category:ident $nature:ident, $description:literal, $value:expr;)*) => {
        pub static VARIABLES: &[Variable] = &[$(Variable {
            name: $name,
            category: Category::$category,
            nature: Nature::$nature,
            description: $description,
            read: || $value,
        },)*];
    };
}

variables! {
    "packets_sent": Messages Counter, "Packets sent, over any transport.", pml::packets_sent();
    "packets_received": Messages Counter, "Packets received, over any transport.", pml::packets_received();
    "failed_processes": Failures Level, "Processes that are known to have died.", pml::deaths().len() as u64;
    "fabric_frames_sent": Fabric Counter, "Frames sent through libfabric.", pml::fabric_counters().frames_sent;
    "fabric_frames_received": Fabric Counter, "Frames accepted from libfabric.", pml::fabric_counters().frames_received;
    "fabric_frames_refused": Fabric Counter, "Frames that were malformed, too long, or without the password.",
        pml::fabric_counters().frames_refused;
    "fabric_direct_transfers": Fabric Counter, "Long messages sent straight from the program's buffer.",
        pml::direct_sends();
    "fabric_rma_operations": Fabric Counter, "Reads and writes of another process's memory through libfabric.",
        pml::fabric_counters().transfers;
    "fabric_fallbacks": Fabric Counter, "Buffers that could not be registered, and reads and writes that failed.",
        pml::fabric_counters().fallbacks;
    "fabric_frames_resent": Fabric Counter, "Frames sent again after a loss.", pml::fabric_counters().frames_resent;
    "fabric_errors": Fabric Counter, "Errors that libfabric has reported as completions.", pml::fabric_counters().errors;
    "fabric_registrations": Fabric Counter, "Buffers registered with the provider.", pml::fabric_counters().registrations;
    "fabric_connections": Fabric Level, "Processes that this one has sent to through libfabric.",
        pml::fabric_counters().connections;
    "messages_eager": Messages Counter, "Messages received whole, with no handshake.", received(Protocol::Eager);
    "messages_pipeline": Messages Counter, "Messages received in pieces, after a handshake.", received(Protocol::Pipeline);
    "messages_get": Messages Counter, "Messages copied straight from the sender's memory.", received(Protocol::Get);
    "messages_direct": Messages Counter, "Messages that libfabric carried from buffer to buffer.", received(Protocol::Direct);
    "messages_local": Messages Counter, "Long or synchronous messages from this process itself.", received(Protocol::Local);
    "lanes": Messages Level, "Lanes that communicators have opened.", pml::open_lanes();
}

/// What a handle stands for.
pub struct Meter {
    variable: &'static Variable,
    /// The value when the meter was last started, stopped or written.
    base: u64,
    /// The variable's own value at that time, while the meter runs.
    running_since: Option<u64>,
}

impl Meter {
    fn value(&self) -> u64 {
        match self.variable.nature {
            Nature::Level => (self.variable.read)(),
            Nature::Counter => self
                .base
                .wrapping_add(self.running_since.map_or(0, |since| (self.variable.read)().saturating_sub(since))),
        }
    }

    fn set_running(&mut self, is_running: bool) -> Outcome {
        require(self.variable.nature == Nature::Counter, MPI_T_ERR_PVAR_NO_STARTSTOP)?;
        (self.base, self.running_since) = (self.value(), is_running.then(self.variable.read));
        Ok(())
    }

    fn write(&mut self, value: u64) -> Outcome {
        require(self.variable.nature == Nature::Counter, MPI_T_ERR_PVAR_NO_WRITE)?;
        (self.base, self.running_since) = (value, self.running_since.map(|_| (self.variable.read)()));
        Ok(())
    }
}

pub static SESSIONS: Registry<Registry<Meter>> = Registry::new(MPI_T_ERR_INVALID_SESSION);

fn with_meter<R>(
    session: MPI_T_pvar_session, handle: MPI_T_pvar_handle, access: impl FnOnce(&mut Meter) -> Outcome<R>,
) -> Outcome<R> {
    SESSIONS.with(session, |meters| meters.with(handle, access))
}

/// Runs a call that also takes `MPI_T_PVAR_ALL_HANDLES`, which passes over the variables that refuse it.
fn change(
    name: &'static str, session: MPI_T_pvar_session, handle: MPI_T_pvar_handle, apply: fn(&mut Meter) -> Outcome,
) -> c_int {
    tool_call(name, || {
        if handle != MPI_T_PVAR_ALL_HANDLES {
            return with_meter(session, handle, apply);
        }
        SESSIONS.with(session, |meters| {
            meters.handles().into_iter().for_each(|handle| _ = meters.with(handle, apply));
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_get_num(num_pvar: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_pvar_get_num", num_pvar, || Ok(VARIABLES.len() as c_int)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_get_info(
    pvar_index: c_int, name: *mut c_char, name_len: *mut c_int, verbosity: *mut c_int, var_class: *mut c_int,
    datatype: *mut MPI_Datatype, enumtype: *mut MPI_T_enum, desc: *mut c_char, desc_len: *mut c_int, bind: *mut c_int,
    readonly: *mut c_int, continuous: *mut c_int, atomic: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results that it wants.
    tool_call("MPI_T_pvar_get_info", || unsafe {
        let variable = item(VARIABLES, pvar_index)?;
        let is_level = variable.nature == Nature::Level;
        offer(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
        offer(var_class, variable.class());
        offer(datatype, MPI_UNSIGNED_LONG_LONG);
        offer(enumtype, std::ptr::null_mut());
        offer(bind, MPI_T_BIND_NO_OBJECT);
        offer(readonly, is_level.into());
        offer(continuous, is_level.into());
        offer(atomic, (!is_level).into());
        offer_text(variable.name, name, name_len)?;
        offer_text(variable.description, desc, desc_len)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_get_index(
    name: *const c_char, var_class: c_int, pvar_index: *mut c_int,
) -> c_int {
    let is_called = |variable: &Variable, name: &str| variable.name == name && variable.class() == var_class;
    // SAFETY: the caller provides a string and a place for the result.
    unsafe { look_up("MPI_T_pvar_get_index", name, pvar_index, VARIABLES, is_called) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_session_create(pe_session: *mut MPI_T_pvar_session) -> c_int {
    let create = || Ok(SESSIONS.insert(Registry::new(MPI_T_ERR_INVALID_HANDLE)));
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_pvar_session_create", pe_session, create) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_session_free(pe_session: *mut MPI_T_pvar_session) -> c_int {
    // SAFETY: the caller provides the handle's place.
    tool_call("MPI_T_pvar_session_free", || unsafe { SESSIONS.free(pe_session) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_handle_alloc(
    pe_session: MPI_T_pvar_session, pvar_index: c_int, _obj_handle: *mut c_void, handle: *mut MPI_T_pvar_handle,
    count: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe {
        tool_answer("MPI_T_pvar_handle_alloc", handle, || {
            SESSIONS.with(pe_session, |meters| {
                let variable = item(VARIABLES, pvar_index)?;
                out(count, "count")?.set(1);
                Ok(meters.insert(Meter { variable, base: 0, running_since: None }))
            })
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_handle_free(
    pe_session: MPI_T_pvar_session, handle: *mut MPI_T_pvar_handle,
) -> c_int {
    // SAFETY: the caller provides the handle's place.
    tool_call("MPI_T_pvar_handle_free", || SESSIONS.with(pe_session, |meters| unsafe { meters.free(handle) }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_start(pe_session: MPI_T_pvar_session, handle: MPI_T_pvar_handle) -> c_int {
    change("MPI_T_pvar_start", pe_session, handle, |meter| meter.set_running(true))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_stop(pe_session: MPI_T_pvar_session, handle: MPI_T_pvar_handle) -> c_int {
    change("MPI_T_pvar_stop", pe_session, handle, |meter| meter.set_running(false))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_reset(pe_session: MPI_T_pvar_session, handle: MPI_T_pvar_handle) -> c_int {
    change("MPI_T_pvar_reset", pe_session, handle, |meter| meter.write(0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_read(
    pe_session: MPI_T_pvar_session, handle: MPI_T_pvar_handle, buf: *mut c_void,
) -> c_int {
    // SAFETY: the caller provides room for the variable's type.
    unsafe { tool_answer("MPI_T_pvar_read", buf.cast(), || with_meter(pe_session, handle, |meter| Ok(meter.value()))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_write(
    pe_session: MPI_T_pvar_session, handle: MPI_T_pvar_handle, buf: *const c_void,
) -> c_int {
    tool_call("MPI_T_pvar_write", || {
        // SAFETY: the caller provides a value of the variable's type.
        with_meter(pe_session, handle, |meter| meter.write(unsafe { convert::array(buf.cast(), 1, "buf")? }[0]))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_pvar_readreset(
    pe_session: MPI_T_pvar_session, handle: MPI_T_pvar_handle, buf: *mut c_void,
) -> c_int {
    let take = |meter: &mut Meter| {
        let value = meter.value();
        meter.write(0).map(|()| value)
    };
    // SAFETY: the caller provides room for the variable's type.
    unsafe { tool_answer("MPI_T_pvar_readreset", buf.cast(), || with_meter(pe_session, handle, take)) }
}
