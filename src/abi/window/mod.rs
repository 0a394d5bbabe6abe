//! One-sided communication: making windows, asking about them and freeing them.

mod check;
pub mod operations;
pub mod synchronisation;

use super::attribute::Attribute;
use super::prelude::*;
use super::{group, info};
use tutti::pml::Rank;
use tutti::rma::{Backing, Flavour, Window};

impl Kind for MPI_Win {
    type Core = Rc<Window>;

    #[inline(always)]
    fn table() -> &'static Objects<Self> {
        static WINDOWS: Objects<MPI_Win> = Table::new(|_| None);
        &WINDOWS
    }

    fn predefined_attribute(window: &Object<Self>, key: c_int) -> Option<Attribute> {
        let own = window.own_segment();
        Some(match key {
            MPI_WIN_BASE => Attribute::Address(own.base.cast()),
            MPI_WIN_SIZE => Attribute::Aint(own.size as MPI_Aint),
            MPI_WIN_DISP_UNIT => Attribute::Int(c_int::or_undefined(own.unit)),
            MPI_WIN_MODEL => Attribute::Int(MPI_WIN_UNIFIED),
            MPI_WIN_CREATE_FLAVOR => Attribute::Int(match window.flavour() {
                Flavour::Create => MPI_WIN_FLAVOR_CREATE,
                Flavour::Allocate => MPI_WIN_FLAVOR_ALLOCATE,
                Flavour::Shared => MPI_WIN_FLAVOR_SHARED,
                Flavour::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
            }),
            _ => return None,
        })
    }
}

/// `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn target(window: &Window, rank: c_int) -> Result<Option<Rank>> {
    if rank == MPI_PROC_NULL { Ok(None) } else { window.checked_rank(rank).map(Some) }
}

/// The size and displacement unit of a new window, and where its base goes if the call allocates it.
struct Shape(MPI_Aint, MPI_Aint, Option<*mut c_void>);

/// # Safety
/// The pointers are as the standard asks of the calls that make a window.
unsafe fn create(
    name: &'static str, backing: Backing, Shape(size, unit, baseptr): Shape, info: MPI_Info, comm: MPI_Comm,
    win: *mut MPI_Win,
) -> c_int {
    let make = |comm: &Rc<Object<MPI_Comm>>| {
        let size = convert::non_negative(size, Class::Size, "size")?;
        ensure!(unit > 0, Disp, "disp_unit is {unit}, but must be positive");
        let is_null = matches!(backing, Backing::Given(base) if base.is_null());
        ensure!(!is_null || size == 0, Base, "the base of a window of {size} bytes is a null pointer");
        // SAFETY: the caller provides a place for a pointer.
        let baseptr = baseptr.map(|place| unsafe { out(place.cast(), "baseptr") }).transpose()?;
        let hints = info::hints(info)?;
        check::creation(comm);
        let window = Object::<MPI_Win>::create(Window::new(comm, backing, size, unit as usize, &hints)?)?;
        baseptr.inspect(|place| place.set(window.own_segment().base));
        Ok(window.handle())
    };
    // SAFETY: the caller provides a place for the handle.
    unsafe { answer_on(name, comm, win, make) }
}

/// # Safety
/// The pointers are null or valid.
unsafe fn shared_query<N: Int>(
    name: &'static str, win: MPI_Win, rank: c_int, size: *mut MPI_Aint, disp_unit: *mut N, baseptr: *mut c_void,
) -> c_int {
    on(name, win, |window| {
        // SAFETY: passed on from the caller.
        let (size, unit, base) =
            unsafe { (out(size, "size")?, out(disp_unit, "disp_unit")?, out(baseptr.cast(), "baseptr")?) };
        let segment = window.shared_segment(target(window, rank)?)?;
        unit.set(N::fit(segment.unit, "disp_unit")?);
        size.set(segment.size as MPI_Aint);
        base.set(segment.base);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_create(
    base: *mut c_void, size: MPI_Aint, disp_unit: c_int, info: MPI_Info, comm: MPI_Comm, win: *mut MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        create("MPI_Win_create", Backing::Given(base.cast()), Shape(size, disp_unit as MPI_Aint, None), info, comm, win)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_create_c(
    base: *mut c_void, size: MPI_Aint, disp_unit: MPI_Aint, info: MPI_Info, comm: MPI_Comm, win: *mut MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { create("MPI_Win_create_c", Backing::Given(base.cast()), Shape(size, disp_unit, None), info, comm, win) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_allocate(
    size: MPI_Aint, disp_unit: c_int, info: MPI_Info, comm: MPI_Comm, baseptr: *mut c_void, win: *mut MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        create(
            "MPI_Win_allocate",
            Backing::Allocated,
            Shape(size, disp_unit as MPI_Aint, Some(baseptr)),
            info,
            comm,
            win,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_allocate_c(
    size: MPI_Aint, disp_unit: MPI_Aint, info: MPI_Info, comm: MPI_Comm, baseptr: *mut c_void, win: *mut MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { create("MPI_Win_allocate_c", Backing::Allocated, Shape(size, disp_unit, Some(baseptr)), info, comm, win) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_allocate_shared(
    size: MPI_Aint, disp_unit: c_int, info: MPI_Info, comm: MPI_Comm, baseptr: *mut c_void, win: *mut MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        create(
            "MPI_Win_allocate_shared",
            Backing::Shared,
            Shape(size, disp_unit as MPI_Aint, Some(baseptr)),
            info,
            comm,
            win,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_allocate_shared_c(
    size: MPI_Aint, disp_unit: MPI_Aint, info: MPI_Info, comm: MPI_Comm, baseptr: *mut c_void, win: *mut MPI_Win,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe {
        create("MPI_Win_allocate_shared_c", Backing::Shared, Shape(size, disp_unit, Some(baseptr)), info, comm, win)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_create_dynamic(info: MPI_Info, comm: MPI_Comm, win: *mut MPI_Win) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { create("MPI_Win_create_dynamic", Backing::Dynamic, Shape(0, 1, None), info, comm, win) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_shared_query(
    win: MPI_Win, rank: c_int, size: *mut MPI_Aint, disp_unit: *mut c_int, baseptr: *mut c_void,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { shared_query("MPI_Win_shared_query", win, rank, size, disp_unit, baseptr) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_shared_query_c(
    win: MPI_Win, rank: c_int, size: *mut MPI_Aint, disp_unit: *mut MPI_Aint, baseptr: *mut c_void,
) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { shared_query("MPI_Win_shared_query_c", win, rank, size, disp_unit, baseptr) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_attach(win: MPI_Win, base: *mut c_void, size: MPI_Aint) -> c_int {
    on("MPI_Win_attach", win, |window| window.attach(base.cast(), convert::non_negative(size, Class::Size, "size")?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_detach(win: MPI_Win, base: *const c_void) -> c_int {
    on("MPI_Win_detach", win, |window| window.detach(base.cast()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_get_group(win: MPI_Win, group: *mut MPI_Group) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { answer_on("MPI_Win_get_group", win, group, |window| group::create(window.group().clone())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_get_info(win: MPI_Win, info_used: *mut MPI_Info) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { answer_on("MPI_Win_get_info", win, info_used, |window| info::create(window.hints())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_set_info(win: MPI_Win, info: MPI_Info) -> c_int {
    on("MPI_Win_set_info", win, |window| {
        check::collective(window, &[], false);
        info::hints(info).map(|hints| window.set_hints(&hints))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_free(win: *mut MPI_Win) -> c_int {
    entry_blaming("MPI_Win_free", |blamed| {
        // SAFETY: the caller provides the handle's variable.
        let handle = unsafe { out(win, "win")? };
        let window = handle.get().object()?;
        *blamed = Some(window.clone());
        window.check_closable()?;
        check::freeing(&window)?;
        // Delete callbacks often free the window's memory, so no origin may still be using it.
        let closed = window.close();
        window.free()?;
        handle.set(MPI_WIN_NULL);
        closed
    })
}
