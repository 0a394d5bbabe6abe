//! Events and their source. There is one event, the death of a process, and Tutti uses no hints on it.

use super::categories::Category;
use super::*;
use crate::abi::info;
use std::sync::LazyLock;
use std::time::Instant;
use tutti::comm::Info;
use tutti::pml::{self, Peer};

pub struct Event {
    name: &'static str,
    pub category: Category,
    description: &'static str,
}

pub const EVENTS: &[Event] = &[Event {
    name: "process_failed",
    category: Category::Failures,
    description: "A process has died. The elements are its rank in its own MPI_COMM_WORLD, and the number of its job.",
}];

type Elements = [u32; 2];
const ELEMENT_TYPES: [MPI_Datatype; 2] = [MPI_UNSIGNED; 2];
const ELEMENT_PLACES: [MPI_Aint; 2] = [0, size_of::<u32>() as MPI_Aint];

const SOURCES: &[(&str, &str)] = &[("engine", "The progress engine of this process, timed by its monotonic clock.")];
const TICKS_PER_SECOND: MPI_Count = 1_000_000_000;

fn ticks() -> MPI_Count {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_nanos() as MPI_Count
}

/// From the laxest to the strictest.
const SAFETY_LEVELS: [MPI_T_cb_safety; 4] = [
    MPI_T_CB_REQUIRE_NONE,
    MPI_T_CB_REQUIRE_MPI_RESTRICTED,
    MPI_T_CB_REQUIRE_THREAD_SAFE,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE,
];

#[derive(Default)]
pub struct Registration {
    /// By the safety that they promise.
    callbacks: BTreeMap<MPI_T_cb_safety, (MPI_T_event_cb_function, *mut c_void)>,
    on_dropped: MPI_T_event_dropped_cb_function,
    /// Events for which no callback was safe enough, and that the tool has not been told of.
    dropped: MPI_Count,
    /// Shared with the callbacks that are running.
    farewell: Rc<Farewell>,
}

/// Calls the tool's function for a freed registration, once none of its callbacks runs any more.
#[derive(Default)]
struct Farewell(Cell<Option<Box<dyn FnOnce()>>>);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.take().map(lock::released);
    }
}

struct Instance {
    elements: Elements,
    timestamp: MPI_Count,
}

pub static REGISTRATIONS: Registry<Registration> = Registry::new(MPI_T_ERR_INVALID_HANDLE);
static INSTANCES: Registry<Instance> = Registry::new(MPI_T_ERR_INVALID_HANDLE);

/// Callbacks run inside progress, which any of the program's threads may drive.
fn required_safety() -> MPI_T_cb_safety {
    if lock::expects_threads() { MPI_T_CB_REQUIRE_THREAD_SAFE } else { MPI_T_CB_REQUIRE_MPI_RESTRICTED }
}

fn raise_process_failed(peer: Peer) {
    let process = pml::process_id(peer);
    let instance = INSTANCES.insert(Instance { elements: [process.rank, process.job], timestamp: ticks() });
    // An earlier callback may have freed a registration, and then there is nobody to tell.
    REGISTRATIONS.handles().into_iter().for_each(|handle| _ = notify(handle, instance));
    _ = INSTANCES.remove(instance);
}

fn notify(handle: MPI_T_event_registration, instance: MPI_T_event_instance) -> Outcome {
    let safety = required_safety();
    let (chosen, _running) = REGISTRATIONS.with(handle, |registration| {
        let chosen = registration.callbacks.range(safety..).next().map(|(_, &chosen)| chosen);
        registration.dropped += MPI_Count::from(chosen.is_none() && !registration.callbacks.is_empty());
        Ok((chosen, registration.farewell.clone()))
    })?;
    if let Some((Some(callback), user_data)) = chosen {
        report_dropped(handle, safety)?;
        // SAFETY: the tool registered the function for this.
        lock::released(|| unsafe { callback(instance, handle, safety, user_data) });
    }
    Ok(())
}

fn report_dropped(handle: MPI_T_event_registration, safety: MPI_T_cb_safety) -> Outcome {
    let (handler, count, user_data) = REGISTRATIONS.with(handle, |registration| {
        let user_data =
            registration.callbacks.range(safety..).next().map_or(std::ptr::null_mut(), |(_, found)| found.1);
        Ok((registration.on_dropped, std::mem::take(&mut registration.dropped), user_data))
    })?;
    if let Some(handler) = handler.filter(|_| count > 0) {
        // SAFETY: the tool registered the function for this.
        lock::released(|| unsafe { handler(count, handle, 0, safety, user_data) });
    }
    Ok(())
}

/// Checks the arguments of a call about a registration's callback, or about the registration itself.
fn check(handle: MPI_T_event_registration, safety: Option<MPI_T_cb_safety>, hints: MPI_Info) -> Outcome {
    REGISTRATIONS
        .with(handle, |_| require(safety.is_none_or(|level| SAFETY_LEVELS.contains(&level)), MPI_T_ERR_INVALID))?;
    info::hints(hints)?;
    Ok(())
}

fn no_hints() -> Outcome<MPI_Info> {
    Ok(info::create(Info::new())?)
}

/// # Safety
/// `place` is null or valid.
unsafe fn offer_no_hints(place: *mut MPI_Info) -> Outcome {
    if !place.is_null() {
        // SAFETY: the caller's promise.
        unsafe { offer(place, no_hints()?) };
    }
    Ok(())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_source_get_num(num_sources: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_source_get_num", num_sources, || Ok(SOURCES.len() as c_int)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_source_get_info(
    source_index: c_int, name: *mut c_char, name_len: *mut c_int, desc: *mut c_char, desc_len: *mut c_int,
    ordering: *mut MPI_T_source_order, ticks_per_second: *mut MPI_Count, max_ticks: *mut MPI_Count,
    info: *mut MPI_Info,
) -> c_int {
    // SAFETY: the caller provides places for the results that it wants.
    tool_call("MPI_T_source_get_info", || unsafe {
        let (title, description) = item(SOURCES, source_index)?;
        // Two threads may each be on their way into a callback.
        offer(ordering, MPI_T_SOURCE_UNORDERED);
        offer(ticks_per_second, TICKS_PER_SECOND);
        offer(max_ticks, MPI_Count::MAX);
        offer_text(title, name, name_len)?;
        offer_text(description, desc, desc_len)?;
        offer_no_hints(info)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_source_get_timestamp(source_index: c_int, timestamp: *mut MPI_Count) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_source_get_timestamp", timestamp, || item(SOURCES, source_index).map(|_| ticks())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_get_num(num_events: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_event_get_num", num_events, || Ok(EVENTS.len() as c_int)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_get_info(
    event_index: c_int, name: *mut c_char, name_len: *mut c_int, verbosity: *mut c_int,
    array_of_datatypes: *mut MPI_Datatype, array_of_displacements: *mut MPI_Aint, num_elements: *mut c_int,
    enumtype: *mut MPI_T_enum, info: *mut MPI_Info, desc: *mut c_char, desc_len: *mut c_int, bind: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results that it wants, and `num_elements` gives the arrays' room.
    tool_call("MPI_T_event_get_info", || unsafe {
        let event = item(EVENTS, event_index)?;
        let room = num_elements.as_ref().map_or(0, |&room| room.clamp(0, ELEMENT_TYPES.len() as c_int) as usize);
        if !array_of_datatypes.is_null() {
            array_of_datatypes.copy_from(ELEMENT_TYPES.as_ptr(), room);
        }
        if !array_of_displacements.is_null() {
            array_of_displacements.copy_from(ELEMENT_PLACES.as_ptr(), room);
        }
        offer(num_elements, ELEMENT_TYPES.len() as c_int);
        offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
        offer(enumtype, std::ptr::null_mut());
        offer(bind, MPI_T_BIND_NO_OBJECT);
        offer_text(event.name, name, name_len)?;
        offer_text(event.description, desc, desc_len)?;
        offer_no_hints(info)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_get_index(name: *const c_char, event_index: *mut c_int) -> c_int {
    // SAFETY: the caller provides a string and a place for the result.
    unsafe { look_up("MPI_T_event_get_index", name, event_index, EVENTS, |event, name| event.name == name) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_handle_alloc(
    event_index: c_int, _obj_handle: *mut c_void, info: MPI_Info, event_registration: *mut MPI_T_event_registration,
) -> c_int {
    static IS_LISTENING: Guarded<Cell<bool>> = Guarded::new(Cell::new(false));
    let allocate = || {
        item(EVENTS, event_index)?;
        info::hints(info)?;
        if !IS_LISTENING.replace(true) {
            // As a task, it never runs in the progress thread.
            pml::on_death(|peer| {
                pml::spawn(async move {
                    raise_process_failed(peer);
                    Ok(pml::Status::EMPTY)
                });
            });
        }
        Ok(REGISTRATIONS.insert(Registration::default()))
    };
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_event_handle_alloc", event_registration, allocate) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_handle_set_info(
    event_registration: MPI_T_event_registration, info: MPI_Info,
) -> c_int {
    tool_call("MPI_T_event_handle_set_info", || check(event_registration, None, info))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_handle_get_info(
    event_registration: MPI_T_event_registration, info_used: *mut MPI_Info,
) -> c_int {
    let hints = || check(event_registration, None, MPI_INFO_NULL).and_then(|()| no_hints());
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_event_handle_get_info", info_used, hints) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_register_callback(
    event_registration: MPI_T_event_registration, cb_safety: MPI_T_cb_safety, info: MPI_Info, user_data: *mut c_void,
    event_cb_function: MPI_T_event_cb_function,
) -> c_int {
    tool_call("MPI_T_event_register_callback", || {
        check(event_registration, Some(cb_safety), info)?;
        REGISTRATIONS.with(event_registration, |registration| {
            match event_cb_function {
                Some(_) => registration.callbacks.insert(cb_safety, (event_cb_function, user_data)),
                None => registration.callbacks.remove(&cb_safety),
            };
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_callback_set_info(
    event_registration: MPI_T_event_registration, cb_safety: MPI_T_cb_safety, info: MPI_Info,
) -> c_int {
    tool_call("MPI_T_event_callback_set_info", || check(event_registration, Some(cb_safety), info))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_callback_get_info(
    event_registration: MPI_T_event_registration, cb_safety: MPI_T_cb_safety, info_used: *mut MPI_Info,
) -> c_int {
    let hints = || check(event_registration, Some(cb_safety), MPI_INFO_NULL).and_then(|()| no_hints());
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_event_callback_get_info", info_used, hints) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_set_dropped_handler(
    event_registration: MPI_T_event_registration, dropped_cb_function: MPI_T_event_dropped_cb_function,
) -> c_int {
    tool_call("MPI_T_event_set_dropped_handler", || {
        REGISTRATIONS.with(event_registration, |registration| {
            registration.on_dropped = dropped_cb_function;
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_handle_free(
    event_registration: MPI_T_event_registration, user_data: *mut c_void,
    free_cb_function: MPI_T_event_free_cb_function,
) -> c_int {
    tool_call("MPI_T_event_handle_free", || {
        report_dropped(event_registration, MPI_T_CB_REQUIRE_NONE)?;
        let farewell = REGISTRATIONS.remove(event_registration)?.farewell;
        let safety = if Rc::strong_count(&farewell) == 1 { MPI_T_CB_REQUIRE_NONE } else { required_safety() };
        if let Some(callback) = free_cb_function {
            // SAFETY: the tool passed the function for this.
            farewell.0.set(Some(Box::new(move || unsafe { callback(event_registration, safety, user_data) })));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_read(
    event_instance: MPI_T_event_instance, element_index: c_int, buffer: *mut c_void,
) -> c_int {
    let element = || INSTANCES.with(event_instance, |instance| item(&instance.elements, element_index).copied());
    // SAFETY: the caller provides room for the element.
    unsafe { tool_answer("MPI_T_event_read", buffer.cast(), element) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_copy(event_instance: MPI_T_event_instance, buffer: *mut c_void) -> c_int {
    let elements = || INSTANCES.with(event_instance, |instance| Ok(instance.elements));
    // SAFETY: the caller provides room for all elements.
    unsafe { tool_answer("MPI_T_event_copy", buffer.cast(), elements) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_get_timestamp(
    event_instance: MPI_T_event_instance, event_timestamp: *mut MPI_Count,
) -> c_int {
    let timestamp = || INSTANCES.with(event_instance, |instance| Ok(instance.timestamp));
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_event_get_timestamp", event_timestamp, timestamp) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_event_get_source(
    event_instance: MPI_T_event_instance, source_index: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_event_get_source", source_index, || INSTANCES.with(event_instance, |_| Ok(0))) }
}
