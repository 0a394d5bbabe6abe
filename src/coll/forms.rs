//! The blocking, nonblocking and persistent forms of every collective.

use super::algorithms::OnDevice;
use super::calls::*;
use super::consult;
use super::demand::Demand;
use super::mirrors::{Mirroring, Mirrors};
use super::selection::Kind;
use super::step::{Call, Form, Perform};
use super::stream::Stream;
use super::team::Team;
use crate::error::{Error, Result};
use crate::pml::{self, Request, Status, Tag};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;

/// A collective call, ready to be made in any form. All ranks must use the same form.
pub trait Collective {
    /// Returns when this rank's part is done. The buffers are on the host.
    fn run(&self, team: &Team) -> Result<()>;
    /// This and the other forms take any kinds of memory.
    fn run_anywhere(self, team: &Team) -> Result<()>;
    fn start(self, team: &Rc<Team>) -> Result<Request>;
    fn persistent(self, team: &Rc<Team>) -> Result<Request>;
}

#[inline(always)]
fn run_on_host<C: Perform>(collective: &C, team: &Team) -> Result<()> {
    // Every call takes a tag, as some ranks may need one while others do not.
    let tag = team.next_tag(true);
    let on_slots = if collective.leaves_messages() { None } else { team.run_on_slots(collective) };
    on_slots.unwrap_or_else(|| block_on(collective, team, tag, None))
}

fn run_anywhere<C: OnDevice + Mirroring>(mut collective: C, team: &Team) -> Result<()> {
    if consult::is_due(&collective, team) {
        let plan = collective.plan().filter(|_| !pml::has_ipc_refusal(team.channel()));
        let is_agreed = consult::all_are_ready(team, collective.device_bytes(), plan.is_some())?;
        if let Some(plan) = plan.filter(|_| is_agreed) {
            let mut call = Call::new(team.next_tag(true), Form::Messages);
            call.is_on_device = true;
            return pml::block_on(collective.on_device(call.on(team), plan)).and_then(|()| call.outcome());
        }
    }
    let mirrors = Mirrors::of(&mut collective, team.channel())?;
    match mirrors.as_deref().map_or(Ok(()), Mirrors::download) {
        Ok(()) => run_on_host(&collective, team).and_then(|()| mirrors.as_deref().map_or(Ok(()), Mirrors::upload)),
        Err(error) => block_on(&collective, team, team.next_tag(true), Some(error)),
    }
}

#[inline(always)]
fn call_for<C: Demand>(tag: Tag, form: Form<'_>) -> Call<'_> {
    let mut call = Call::new(tag, form);
    call.forgives_spare_room = C::KIND.forgives_spare_room();
    call
}

#[inline(never)]
fn block_on<C: Perform>(collective: &C, team: &Team, tag: Tag, failure: Option<Error>) -> Result<()> {
    let call = call_for::<C>(tag, Form::Blocking);
    failure.into_iter().for_each(|error| call.fail(error));
    // A lone rank sends no message that would show it.
    team.channel().require_unrevoked()?;
    pml::block_on(pin!(collective.perform(call.on(team))))?;
    call.outcome()
}

async fn detached<C: Perform>(
    collective: &C, team: &Team, tag: Tag, form: Form<'_>, mirrors: Option<&Mirrors>,
) -> Result<Status> {
    team.channel().require_unrevoked()?;
    let call = call_for::<C>(tag, form);
    if let Some(Err(error)) = mirrors.map(Mirrors::download) {
        call.fail(error);
    }
    if C::KIND == Kind::Barrier && matches!(form, Form::Nonblocking) {
        // It also ends on the word of a rank that has left it. See [`pml::await_message`].
        let (underway, mut barrier) =
            (team.channel().barriers.begin(), pin!(collective.perform_as_task(call.on(team))));
        poll_fn(|context| {
            call.is_released.set(underway.is_proven(context.waker()));
            barrier.as_mut().poll(context)
        })
        .await?;
        underway.succeed();
    } else {
        collective.perform_as_task(call.on(team)).await?;
    }
    call.outcome().and_then(|()| mirrors.map_or(Ok(()), Mirrors::upload)).map(|()| Status::EMPTY)
}

/// Ranks may start persistent collectives in different orders, so each keeps the tag of its creation, and has slots of
/// its own. Its successive runs stay apart because messages between two ranks keep their order.
struct Persistent<C> {
    collective: C,
    team: Rc<Team>,
    tag: Tag,
    stream: Stream,
    mirrors: Option<Box<Mirrors>>,
}

impl<C: Perform + 'static> Persistent<C> {
    fn start(self: Rc<Self>) -> Request {
        let calls_user = self.collective.calls_user();
        let work = || async move {
            detached(&self.collective, &self.team, self.tag, Form::Persistent(&self.stream), self.mirrors.as_deref())
                .await
        };
        pml::spawn_in_background(calls_user, work).into()
    }
}

// A blanket implementation would be generic, and so be compiled again for each ABI.
macro_rules! collectives {
    ($($name:ident),*) => {$(
        impl Collective for $name {
            #[inline(never)]
            fn run(&self, team: &Team) -> Result<()> {
                if consult::is_due(self, team) {
                    consult::all_are_ready(team, self.device_bytes(), false)?;
                }
                run_on_host(self, team)
            }

            fn run_anywhere(self, team: &Team) -> Result<()> {
                run_anywhere(self, team)
            }

            fn start(mut self, team: &Rc<Team>) -> Result<Request> {
                let mirrors = Mirrors::of(&mut self, team.channel())?;
                let (calls_user, tag, team) = (self.calls_user(), team.next_tag(false), team.clone());
                let work = || async move { detached(&self, &team, tag, Form::Nonblocking, mirrors.as_deref()).await };
                Ok(pml::spawn_in_background(calls_user, work).into())
            }

            fn persistent(mut self, team: &Rc<Team>) -> Result<Request> {
                let mirrors = Mirrors::of(&mut self, team.channel())?;
                let (tag, team, stream) = (team.next_tag(false), team.clone(), Stream::default());
                let persistent = Rc::new(Persistent { collective: self, team, tag, stream, mirrors });
                Ok(Request::persistent(move || Ok(persistent.clone().start())))
            }
        }
    )*};
}

collectives!(Barrier, Bcast, Gather, Scatter, Allgather, Alltoall, NeighbourExchange);
collectives!(Reduce, Allreduce, ReduceScatter, Scan, Exscan);
