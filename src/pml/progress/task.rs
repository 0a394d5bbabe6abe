//! Futures without a runtime: progress polls a task when something that it waits for has happened.

use crate::error::Result;
use crate::os::lock::{self, Guarded};
use crate::pml::ids::Status;
use crate::pml::{channel, wake};
use parking_lot::Mutex;
use slab::Slab;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

/// The unfinished tasks. A waker is only an index here, so it may outlive its task, and go to any thread.
static TASKS: Guarded<RefCell<Slab<Rc<Shared>>>> = Guarded::new(RefCell::new(Slab::new()));
static WOKEN: Mutex<SmallVec<[usize; 8]>> = Mutex::new(SmallVec::new_const());
static IS_ANY_WOKEN: AtomicBool = AtomicBool::new(false);
/// Tasks that wait for something that wakes nobody, or for one of the program's threads.
static POLLING: Guarded<RefCell<VecDeque<usize>>> = Guarded::new(RefCell::new(VecDeque::new()));
static HAS_ADVANCED: Guarded<Cell<bool>> = Guarded::new(Cell::new(false));
/// How many unfinished tasks the progress thread may run.
static IN_BACKGROUND: AtomicUsize = AtomicUsize::new(0);
static PROGRESS_THREAD: AtomicUsize = AtomicUsize::new(0);

type Work = Pin<Box<dyn Future<Output = Result<Status>>>>;

#[derive(Default)]
struct Shared {
    /// Empty while it is being polled, and once it has finished.
    work: Cell<Option<Work>>,
    result: Cell<Option<Result<Status>>>,
    is_woken: Cell<bool>,
    is_polling: Cell<bool>,
    is_finished: Cell<bool>,
    may_run_in_background: bool,
    waiter: Cell<Option<Waker>>,
}

/// An operation that goes on during progress. Dropping the handle does not stop it.
pub struct Task(Rc<Shared>);

/// Starts `work`, and polls it once. Only the program's threads run it.
pub fn spawn(work: impl Future<Output = Result<Status>> + 'static) -> Task {
    start(Box::pin(work), false)
}

/// [`spawn`] for work that the progress thread may run too, unless it `calls_user`.
/// The future is made in its box, as most of it is room that a copy need not move.
#[inline(always)]
pub fn spawn_in_background<F>(calls_user: bool, make: impl FnOnce() -> F) -> Task
where
    F: Future<Output = Result<Status>> + 'static,
{
    let work: Pin<Box<F>> = Box::into_pin(Box::write(Box::new_uninit(), make()));
    start(work, !calls_user)
}

fn start(work: Work, may_run_in_background: bool) -> Task {
    let shared = Rc::new(Shared { work: Cell::new(Some(work)), may_run_in_background, ..Shared::default() });
    count_in_background(&shared, 1);
    let index = TASKS.borrow_mut().insert(shared.clone());
    run(index, &shared);
    Task(shared)
}

fn count_in_background(shared: &Shared, change: isize) {
    if shared.may_run_in_background {
        IN_BACKGROUND.store(IN_BACKGROUND.load(Relaxed).wrapping_add_signed(change), Relaxed);
    }
}

pub fn are_any_unfinished() -> bool {
    !TASKS.borrow().is_empty()
}

/// Any thread may ask.
pub fn are_any_in_background() -> bool {
    IN_BACKGROUND.load(Relaxed) > 0
}

/// Says that the calling thread is the progress thread, or that there is none any more.
pub fn set_progress_thread(is_this: bool) {
    PROGRESS_THREAD.store(if is_this { lock::this_thread() } else { 0 }, Relaxed);
}

impl Task {
    /// The result, once.
    #[inline]
    pub fn take_result(&self) -> Option<Result<Status>> {
        if self.0.is_finished.get() { self.0.result.take() } else { None }
    }

    pub fn set_waker(&self, waker: &Waker) {
        self.0.waiter.set(Some(waker.clone()));
    }

    #[inline]
    pub fn is_running_in_background(&self) -> bool {
        self.0.may_run_in_background && !self.0.is_finished.get()
    }
}

impl Future for Task {
    type Output = Result<Status>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.set_waker(context.waker());
        self.take_result().map_or(Poll::Pending, Poll::Ready)
    }
}

/// True if the task finished.
fn run(index: usize, shared: &Shared) -> bool {
    if !shared.may_run_in_background && PROGRESS_THREAD.load(Relaxed) == lock::this_thread() {
        poll_later(index, shared);
        return false;
    }
    // If it is being polled further up the stack or by another thread, that poll sees the flag and wakes it again.
    let Some(mut work) = shared.work.take() else { return false };
    shared.is_woken.set(false);
    // SAFETY: the functions take the data as a number, and are safe in any thread.
    let waker = unsafe { Waker::new(std::ptr::without_provenance(index), &WAKER) };
    let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(&waker)) else {
        shared.work.set(Some(work));
        if shared.is_woken.get() {
            waker.wake();
        }
        return false;
    };
    drop(work);
    TASKS.borrow_mut().remove(index);
    count_in_background(shared, -1);
    if result.is_err() {
        channel::advance_failure_epoch();
    }
    shared.result.set(Some(result));
    shared.is_finished.set(true);
    shared.waiter.take().inspect(Waker::wake_by_ref);
    true
}

static WAKER: RawWakerVTable = {
    fn wake(index: *const ()) {
        WOKEN.lock().push(index.addr());
        IS_ANY_WOKEN.store(true, Relaxed);
        wake::request_service();
    }
    RawWakerVTable::new(|index| RawWaker::new(index, &WAKER), wake, wake, |_| ())
};

fn poll_later(index: usize, shared: &Shared) {
    if !shared.is_polling.replace(true) {
        POLLING.borrow_mut().push_back(index);
    }
    wake::request_service();
}

/// Polls the tasks that are due. True if that achieved anything.
#[inline]
pub fn run_due() -> bool {
    ((IS_ANY_WOKEN.load(Relaxed) || !POLLING.borrow().is_empty()) && run_some()) | HAS_ADVANCED.take()
}

#[inline(never)]
fn run_some() -> bool {
    // Tasks that ask again go to the back, and wait for the next step.
    let (mut achieved, polling) = (IS_ANY_WOKEN.load(Relaxed) && run_woken(), POLLING.borrow().len());
    for _ in 0..polling {
        let Some(index) = POLLING.borrow_mut().pop_front() else { break };
        let Some(shared) = TASKS.borrow().get(index).cloned() else { continue };
        shared.is_polling.set(false);
        shared.is_woken.set(true);
        achieved |= run(index, &shared);
    }
    achieved || IS_ANY_WOKEN.load(Relaxed)
}

fn run_woken() -> bool {
    IS_ANY_WOKEN.store(false, Relaxed);
    let indices = std::mem::take(&mut *WOKEN.lock());
    let with_task = |&index: &usize| Some((index, TASKS.borrow().get(index)?.clone()));
    let due =
        SmallVec::<[_; 8]>::from_iter(indices.iter().filter_map(with_task).inspect(|(_, it)| it.is_woken.set(true)));
    for (index, shared) in due {
        _ = shared.is_woken.get() && run(index, &shared);
    }
    !indices.is_empty()
}

/// The index of the task that is being polled. A wait that is no task's polls again anyway.
fn index_of(context: &Context<'_>) -> Option<usize> {
    std::ptr::eq(context.waker().vtable(), &WAKER).then(|| context.waker().data().addr())
}

/// Has a pending future polled at the next progress. If it `has_advanced`, waits take that as something having happened.
#[inline]
pub fn poll_again(context: &Context<'_>, has_advanced: bool) {
    HAS_ADVANCED.update(|has| has || has_advanced);
    match index_of(context) {
        Some(index) => poll_later(index, &TASKS.borrow()[index]),
        None if has_advanced => wake::request_service(),
        None => {}
    }
}

/// Tries `ready` at every progress. Whoever makes it true from outside must wake this process.
pub async fn poll_until<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    poll_fn(|context| {
        let value = ready();
        if value.is_none() {
            poll_again(context, false);
        }
        value.map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

/// Lets futures wait for something that a handler or another call brings about.
#[derive(Default)]
pub struct Signal(RefCell<Vec<Waker>>);

impl Signal {
    pub fn notify(&self) {
        self.0.take().into_iter().for_each(Waker::wake);
        wake::wake_curious();
    }

    /// Tries `ready` now and after each notification.
    pub async fn until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        poll_fn(|context| {
            let value = ready();
            if value.is_none() && index_of(context).is_some() {
                self.0.borrow_mut().push(context.waker().clone());
            }
            value.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
