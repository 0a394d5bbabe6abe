//! What a user's request stands for.

use super::ids::{Outcome, Status};
use super::progress::task::{Task, spawn};
use super::transfer::Transfer;
use super::wait::background;
use crate::ensure;
use crate::error::{Class, Error, Result};
use std::rc::Rc;
use std::task::Waker;

pub struct Request {
    activity: Activity,
    /// How a persistent request is started.
    start: Option<Box<dyn FnMut() -> Result<Request>>>,
}

enum Activity {
    Inactive,
    Transfer(Transfer),
    Task(Task),
}

impl From<Transfer> for Request {
    #[inline]
    fn from(transfer: Transfer) -> Request {
        Request { activity: Activity::Transfer(transfer), start: None }
    }
}

impl From<Task> for Request {
    #[inline]
    fn from(task: Task) -> Request {
        Request { activity: Activity::Task(task), start: None }
    }
}

impl Request {
    #[inline]
    pub fn done(result: Result<Status>) -> Request {
        Transfer::finished(result).into()
    }

    /// An inactive request that each `start` turns into what `start` returns.
    pub fn persistent(start: impl FnMut() -> Result<Request> + 'static) -> Request {
        Request { activity: Activity::Inactive, start: Some(Box::new(start)) }
    }

    /// Runs `before` ahead of each later start, and `after` as each operation ends.
    pub fn bracketed(self, before: Rc<dyn Fn()>, after: Rc<dyn Fn()>) -> Request {
        async fn then(work: impl Future<Output = Result<Status>>, after: Rc<dyn Fn()>) -> Result<Status> {
            let result = work.await;
            after();
            result
        }
        let activity = match self.activity {
            Activity::Inactive => Activity::Inactive,
            Activity::Transfer(transfer) => Activity::Task(spawn(then(transfer, after.clone()))),
            Activity::Task(task) => Activity::Task(spawn(then(task, after.clone()))),
        };
        let Some(mut start) = self.start else { return Request { activity, start: None } };
        let restart = move || {
            before();
            Ok(start()?.bracketed(before.clone(), after.clone()))
        };
        Request { activity, ..Request::persistent(restart) }
    }

    #[inline]
    pub fn is_persistent(&self) -> bool {
        self.start.is_some()
    }

    #[inline]
    pub fn is_active(&self) -> bool {
        !matches!(self.activity, Activity::Inactive)
    }

    #[inline]
    pub fn start(&mut self) -> Result<()> {
        ensure!(self.is_persistent(), Request, "the request is not persistent");
        ensure!(!self.is_active(), Request, "the request is already active");
        if let Some(start) = &mut self.start {
            self.activity = start()?.activity;
        }
        Ok(())
    }

    /// The outcome of an active request, if it has one yet. Makes no progress.
    #[inline(always)]
    pub fn outcome(&mut self) -> Option<&mut Outcome> {
        if let Activity::Task(_) = &self.activity {
            self.take_result_of_task();
        }
        let Activity::Transfer(transfer) = &mut self.activity else { return None };
        transfer.outcome()
    }

    /// Has `waker` woken when an active request ends.
    pub fn set_waker(&self, waker: &Waker) {
        match &self.activity {
            Activity::Transfer(transfer) => _ = transfer.set_waker(waker),
            Activity::Task(task) => task.set_waker(waker),
            Activity::Inactive => {}
        }
    }

    /// For a call that returns to the program now. What can go on in the background then does.
    #[inline(always)]
    pub fn leave_running(&self) {
        match &self.activity {
            Activity::Transfer(transfer) => transfer.leave_running(),
            Activity::Task(task) if task.is_running_in_background() => background::leave_task(),
            _ => {}
        }
    }

    fn take_result_of_task(&mut self) {
        if let Activity::Task(task) = &self.activity
            && let Some(result) = task.take_result()
        {
            self.activity = Activity::Transfer(Transfer::finished(result));
        }
    }

    /// The error of a wildcard receive that stays pending after a death.
    #[inline]
    pub fn stall(&self) -> Option<Error> {
        let Activity::Transfer(transfer) = &self.activity else { return None };
        transfer.stall(Class::ProcFailedPending)
    }

    /// Makes a finished request inactive.
    #[inline]
    pub fn retire(&mut self) {
        self.activity = Activity::Inactive;
    }

    /// Only sends and receives can be cancelled; for anything else this does nothing.
    pub fn cancel(&mut self) {
        if let Activity::Transfer(transfer) = &mut self.activity {
            transfer.cancel();
        }
    }

    /// Lets the operation go on with nobody waiting for it.
    pub fn detach(&mut self) {
        if let Activity::Transfer(transfer) = std::mem::replace(&mut self.activity, Activity::Inactive) {
            transfer.detach();
        }
    }
}
