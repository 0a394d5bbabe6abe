//! The thread that does slow work for tasks. It is started only when it is first needed.

use super::long::Outside;
use crate::os::lock::{self, Guarded};
use crate::os::{thread_sanitizer, threads};
use crate::pml::progress::task;
use crate::pml::wake;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

type Work = Box<dyn FnOnce() + Send>;
/// The thread ends when its sender is dropped.
type Worker = (Sender<Work>, JoinHandle<()>);

static WORKER: Guarded<RefCell<Option<Worker>>> = Guarded::new(RefCell::new(None));

/// Runs `work` on the worker thread, after all earlier work. It must touch none of the library's state.
pub async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let _outside = Outside::begin();
    let (sender, result) = mpsc::sync_channel(1);
    let work: Work = Box::new(move || {
        // Nobody listens if the future was dropped.
        let _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
        // Pairs with the sleeper's fence between announcing its sleep and its last look.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        wake::sleeper().wake();
    });
    if let Some(work) = hand_over(work) {
        lock::released(work);
    }
    task::poll_until(|| result.try_recv().ok()).await.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Gives the work back if no thread can be had, or ThreadSanitizer would miss the order that the channels give.
fn hand_over(work: Work) -> Option<Work> {
    let mut worker = WORKER.borrow_mut();
    if worker.is_none() && !thread_sanitizer::is_watching() {
        let (sender, receiver) = mpsc::channel::<Work>();
        let thread = threads::start("tutti-worker", || receiver.into_iter().for_each(|work| work()));
        *worker = thread.ok().map(|thread| (sender, thread));
    }
    match &*worker {
        Some((sender, _)) => sender.send(work).err().map(|unsent| unsent.0),
        None => Some(work),
    }
}

pub fn stop() {
    if let Some((sender, thread)) = WORKER.take() {
        drop(sender);
        // A panic of the thread has been printed already.
        let _ = lock::released(|| thread.join());
    }
}
