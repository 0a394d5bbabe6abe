//! What a user's request stands for.

use super::ids::{Outcome, Status};
use super::progress::task::{Task, spawn};
use super::transfer::Transfer;
use super::wait::background::LeftRunning;
use crate::ensure;
use crate::error::{Class, Error, Result};
use std::rc::Rc;
use std::task::Waker;

pub struct Request {
    activity: Activity,
    start: Option<Box<Start>>,
}

type Bracket = dyn Fn() -> Result<()>;

/// How a persistent request is started.
enum Start {
    Transfer(Box<dyn FnMut() -> Result<Transfer>>),
    Other(Box<dyn FnMut() -> Result<Request>>),
}

enum Activity {
    Inactive,
    Transfer(Transfer),
    Task(Task),
    Ended(Box<Outcome>),
}

impl From<Transfer> for Request {
    #[inline(always)]
    fn from(transfer: Transfer) -> Request {
        Request { activity: Activity::Transfer(transfer), start: None }
    }
}

impl From<Task> for Request {
    #[inline]
    fn from(task: Task) -> Request {
        task.take_result().map_or_else(|| Request { activity: Activity::Task(task), start: None }, Request::done)
    }
}

impl Request {
    #[inline]
    pub fn done(result: Result<Status>) -> Request {
        match result {
            Ok(Status::EMPTY) => Transfer::EMPTY.into(),
            other => Request { activity: Activity::Ended(Box::new(other.into())), start: None },
        }
    }

    /// An inactive request that each `start` turns into what `start` returns.
    pub fn persistent(start: impl FnMut() -> Result<Request> + 'static) -> Request {
        Request { activity: Activity::Inactive, start: Some(Box::new(Start::Other(Box::new(start)))) }
    }

    /// [`Request::persistent`] for a send or a receive.
    pub fn persistent_transfer(start: impl FnMut() -> Result<Transfer> + 'static) -> Request {
        Request { activity: Activity::Inactive, start: Some(Box::new(Start::Transfer(Box::new(start)))) }
    }

    /// Runs `before` ahead of each later start, and `after` as each operation ends.
    pub fn bracketed(self, before: Rc<Bracket>, after: Rc<Bracket>) -> Request {
        async fn then(work: impl Future<Output = Result<Status>>, after: Rc<Bracket>) -> Result<Status> {
            let result = work.await;
            let concluded = after();
            result.and_then(|status| concluded.map(|()| status))
        }
        let activity = match self.activity {
            Activity::Inactive => Activity::Inactive,
            Activity::Transfer(transfer) => Activity::Task(spawn(then(transfer.status(), after.clone()))),
            Activity::Task(task) => Activity::Task(spawn(then(task, after.clone()))),
            Activity::Ended(mut outcome) => {
                let concluded = after();
                outcome.error = outcome.error.take().or(concluded.err());
                Activity::Ended(outcome)
            }
        };
        let Some(mut start) = self.start else { return Request { activity, start: None } };
        let restart = move || {
            before()?;
            let started = Request { activity: start.run()?, start: None };
            started.left_running().hand_over();
            Ok(started.bracketed(before.clone(), after.clone()))
        };
        Request { activity, ..Request::persistent(restart) }
    }

    #[inline(always)]
    pub fn is_persistent(&self) -> bool {
        self.start.is_some()
    }

    #[inline(always)]
    pub fn is_active(&self) -> bool {
        !matches!(self.activity, Activity::Inactive)
    }

    /// The caller hands over what is then [left running](Request::left_running).
    #[inline(always)]
    pub fn start(&mut self) -> Result<()> {
        ensure!(self.is_persistent(), Request, "the request is not persistent");
        ensure!(!self.is_active(), Request, "the request is already active");
        if let Some(start) = &mut self.start {
            // An inactive request holds nothing, so there is nothing to drop.
            std::mem::forget(std::mem::replace(&mut self.activity, start.run()?));
        }
        Ok(())
    }

    /// Shows `read` the outcome of an active request, if it has one yet. If it is to be `taken`, the request is inactive
    /// afterwards. Makes no progress.
    #[inline(always)]
    pub fn if_ended<T>(&mut self, taken: bool, read: impl FnOnce(&Outcome) -> T) -> Option<T> {
        let Activity::Transfer(transfer) = &mut self.activity else { return self.if_other_ended(taken, read) };
        let value = transfer.if_ended(taken, read)?;
        if taken {
            // The transfer is empty by now, so there is nothing to drop.
            std::mem::forget(std::mem::replace(&mut self.activity, Activity::Inactive));
        }
        Some(value)
    }

    #[inline(never)]
    fn if_other_ended<T>(&mut self, taken: bool, read: impl FnOnce(&Outcome) -> T) -> Option<T> {
        if let Activity::Task(task) = &self.activity {
            let outcome = Outcome::from(task.take_result()?);
            let value = read(&outcome);
            self.activity = if taken { Activity::Inactive } else { Activity::Ended(Box::new(outcome)) };
            return Some(value);
        }
        let value = match &mut self.activity {
            Activity::Ended(outcome) => read(outcome),
            Activity::Transfer(transfer) => transfer.if_ended(taken, read)?,
            Activity::Inactive | Activity::Task(_) => return None,
        };
        if taken {
            self.activity = Activity::Inactive;
        }
        Some(value)
    }

    /// Has `waker` woken when an active request ends.
    pub fn set_waker(&self, waker: &Waker) {
        match &self.activity {
            Activity::Transfer(transfer) => transfer.set_waker(waker),
            Activity::Task(task) => task.set_waker(waker),
            Activity::Inactive | Activity::Ended(_) => {}
        }
    }

    #[inline(always)]
    pub fn left_running(&self) -> LeftRunning {
        match &self.activity {
            Activity::Transfer(transfer) => transfer.left_running(),
            Activity::Task(task) if task.is_running_in_background() => LeftRunning::Task,
            _ => LeftRunning::Nothing,
        }
    }

    /// The error of a wildcard receive that stays pending after a death.
    #[inline(always)]
    pub fn stall(&self) -> Option<Error> {
        let Activity::Transfer(transfer) = &self.activity else { return None };
        transfer.stall(Class::ProcFailedPending)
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

impl Start {
    #[inline(always)]
    fn run(&mut self) -> Result<Activity> {
        match self {
            Start::Transfer(start) => start().map(Activity::Transfer),
            Start::Other(start) => start().map(|request| request.activity),
        }
    }
}
