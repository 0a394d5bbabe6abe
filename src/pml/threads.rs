//! The library's own threads, each started only when it is first needed.

use super::wait::Outside;
use super::{engine, task};
use crate::os::lock::{self, Guarded};
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// The progress thread looks this often after activity, and backs off to the longer pause.
const PAUSES: [Duration; 2] = [Duration::from_micros(20), Duration::from_millis(1)];

type Chore = Box<dyn FnOnce() + Send>;

/// A thread that ends when its sender is dropped.
struct Helper<T> {
    sender: Sender<T>,
    thread: JoinHandle<()>,
}

static WORKER: Guarded<RefCell<Option<Helper<Chore>>>> = Guarded::new(RefCell::new(None));
static PROGRESS: Guarded<RefCell<Option<Helper<()>>>> = Guarded::new(RefCell::new(None));

impl<T: Send + 'static> Helper<T> {
    /// The thread blocks all signals, so that the user's handlers run in the user's threads.
    fn start(name: &str, body: impl FnOnce(mpsc::Receiver<T>) + Send + 'static) -> std::io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        // SAFETY: a signal set is plain data, and the old mask is put back.
        let thread = unsafe {
            let (mut all, mut old) = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut old);
            let thread = thread::Builder::new().name(name.into()).spawn(|| body(receiver));
            libc::pthread_sigmask(libc::SIG_SETMASK, &old, std::ptr::null_mut());
            thread
        };
        Ok(Helper { sender, thread: thread? })
    }

    fn stop(Helper { sender, thread }: Self) {
        drop(sender);
        // A panic of the thread has been printed already.
        let _ = lock::released(|| thread.join());
    }
}

/// Runs `work` on the worker thread, after all earlier work. It must touch none of the library's state.
pub async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let _outside = Outside::begin();
    let (sender, result) = mpsc::sync_channel(1);
    let sleeper = engine::with(|engine| engine.wires.shm.own_sleeper());
    let chore: Chore = Box::new(move || {
        // Nobody listens if the future was dropped.
        let _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
        // Pairs with the sleeper's fence between announcing its sleep and its last look.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        sleeper.wake();
    });
    if let Some(chore) = hand_over(chore) {
        lock::released(chore);
    }
    task::poll_until(|| result.try_recv().ok()).await.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Gives the chore back if no thread can be had.
fn hand_over(chore: Chore) -> Option<Chore> {
    let mut worker = WORKER.borrow_mut();
    if worker.is_none() {
        *worker = Helper::<Chore>::start("tutti-worker", |chores| chores.into_iter().for_each(|chore| chore())).ok();
    }
    match &*worker {
        Some(worker) => worker.sender.send(chore).err().map(|unsent| unsent.0),
        None => Some(chore),
    }
}

/// Keeps messages, but not tasks, moving while the user's threads are outside the library. Switches the engine lock on.
pub fn start_progress_thread() {
    if PROGRESS.borrow().is_some() {
        return;
    }
    lock::set_threaded(true);
    // It polls on a timer. Were it to sleep like a waiter, every sender would pay for waking it.
    let body = |stop: mpsc::Receiver<()>| {
        let mut pause = PAUSES[0];
        while stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            pause = (pause + pause / 4).min(PAUSES[1]);
            while step() {
                pause = PAUSES[0];
            }
        }
    };
    let started = Helper::start(crate::runtime::PROGRESS_THREAD, body);
    let fail = |cause| engine::fatal(&crate::error!(Other, "cannot start the progress thread: {cause}"));
    *PROGRESS.borrow_mut() = Some(started.unwrap_or_else(fail));
}

fn step() -> bool {
    let _held = lock::acquire();
    engine::progress_without_tasks()
}

pub fn stop() {
    WORKER.take().into_iter().for_each(Helper::stop);
    PROGRESS.take().into_iter().for_each(Helper::stop);
}
