//! Futures without a runtime: progress polls a task when something that it waits for has happened.

use super::{Status, failure, wait};
use crate::error::Result;
use crate::os::lock::Guarded;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

static WOKEN: Guarded<RefCell<VecDeque<Rc<Shared>>>> = Guarded::new(RefCell::new(VecDeque::new()));
/// Tasks that wait for something that wakes nobody.
static POLLING: Guarded<RefCell<Vec<Waker>>> = Guarded::new(RefCell::new(Vec::new()));

type Work = Pin<Box<dyn Future<Output = Result<Status>>>>;

#[derive(Default)]
struct Shared {
    /// Empty while it is being polled, and once it has finished.
    work: Cell<Option<Work>>,
    result: Cell<Option<Result<Status>>>,
    is_woken: Cell<bool>,
    waiter: Cell<Option<Waker>>,
}

/// An operation that goes on during progress. Dropping the handle does not stop it.
pub struct Task(Rc<Shared>);

/// Starts `work`, and polls it once.
pub fn spawn(work: impl Future<Output = Result<Status>> + 'static) -> Task {
    let shared = Rc::new(Shared { work: Cell::new(Some(Box::pin(work))), ..Shared::default() });
    run(&shared);
    Task(shared)
}

impl Task {
    /// The result, once.
    #[inline]
    pub fn take_result(&self) -> Option<Result<Status>> {
        self.0.result.take()
    }
}

impl Future for Task {
    type Output = Result<Status>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.waiter.set(Some(context.waker().clone()));
        self.take_result().map_or(Poll::Pending, Poll::Ready)
    }
}

/// True if the task finished.
fn run(shared: &Rc<Shared>) -> bool {
    // If it is being polled further up the stack or by another thread, that poll sees the flag and queues it again.
    let Some(mut work) = shared.work.take() else { return false };
    shared.is_woken.set(false);
    // SAFETY: the waker borrows our reference, and is not dropped. Only the lock's holder touches it or its clones.
    let waker = ManuallyDrop::new(unsafe { Waker::new(Rc::as_ptr(shared).cast(), &WAKER) });
    let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(&waker)) else {
        shared.work.set(Some(work));
        if shared.is_woken.get() {
            WOKEN.borrow_mut().push_back(shared.clone());
        }
        return false;
    };
    drop(work);
    if result.is_err() {
        failure::count_strike();
    }
    shared.result.set(Some(result));
    shared.waiter.take().inspect(Waker::wake_by_ref);
    true
}

/// A waker's data is a counted reference to its task.
static WAKER: RawWakerVTable = {
    fn borrow(data: *const ()) -> ManuallyDrop<Rc<Shared>> {
        // SAFETY: the data of these wakers comes from an `Rc<Shared>` that is still counted.
        ManuallyDrop::new(unsafe { Rc::from_raw(data.cast()) })
    }
    fn wake(shared: Rc<Shared>) {
        shared.is_woken.set(true);
        WOKEN.borrow_mut().push_back(shared);
    }
    RawWakerVTable::new(
        |data| RawWaker::new(Rc::into_raw(Rc::clone(&borrow(data))).cast(), &WAKER),
        |data| wake(ManuallyDrop::into_inner(borrow(data))),
        |data| wake(Rc::clone(&borrow(data))),
        |data| drop(ManuallyDrop::into_inner(borrow(data))),
    )
};

/// Polls the tasks that have been woken. True if that achieved anything.
#[inline]
pub fn run_woken() -> bool {
    if WOKEN.borrow().is_empty() && POLLING.borrow().is_empty() { false } else { run_some() }
}

#[inline(never)]
fn run_some() -> bool {
    let mut achieved = !WOKEN.borrow().is_empty();
    POLLING.take().into_iter().for_each(Waker::wake);
    let woken = WOKEN.borrow().len();
    for _ in 0..woken {
        let Some(shared) = WOKEN.borrow_mut().pop_front() else { break };
        achieved |= shared.is_woken.get() && run(&shared);
    }
    achieved || !WOKEN.borrow().is_empty()
}

/// Runs `work` to its end on this stack, driving progress.
#[inline]
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    wait::wait_until(|| match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    })
}

/// Tries `ready` at every progress. Whoever makes it true from outside must wake this process.
pub async fn poll_until<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    poll_fn(|context| ready().map_or_else(|| enlist(&POLLING, context), Poll::Ready)).await
}

/// Lets messages and other tasks move, and goes on at the next progress.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        wait::stay_awake();
        Poll::Pending
    })
    .await;
}

fn enlist<T>(wakers: &RefCell<Vec<Waker>>, context: &Context<'_>) -> Poll<T> {
    // `block_on` polls again anyway.
    if !context.waker().data().is_null() {
        wakers.borrow_mut().push(context.waker().clone());
    }
    Poll::Pending
}

/// Lets futures wait for something that a handler or another call brings about.
#[derive(Default)]
pub struct Signal(RefCell<Vec<Waker>>);

impl Signal {
    pub const fn new() -> Signal {
        Signal(RefCell::new(Vec::new()))
    }

    pub fn notify(&self) {
        self.0.take().into_iter().for_each(Waker::wake);
        wait::wake_own_threads();
    }

    /// Tries `ready` now and after each notification.
    pub async fn until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        poll_fn(|context| ready().map_or_else(|| enlist(&self.0, context), Poll::Ready)).await
    }
}
