//! The blocking, nonblocking and persistent forms of every collective.

use super::algorithms::Perform;
use super::shortcuts::Shortcut;
use super::step::Call;
use super::*;
use crate::error::Result;
use crate::pml::{self, Request, Status, Tag};
use std::borrow::Borrow;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;

/// A collective call, ready to be made in any form. All ranks must use the same form.
pub trait Collective {
    /// Returns when this rank's part is done.
    fn run(&self, team: &Team) -> Result<()>;
    fn start(self, team: &Rc<Team>) -> Request;
    fn persistent(self, team: &Rc<Team>) -> Request;
}

fn call_for<C: Shortcut>(tag: Tag, blocking: bool) -> Call {
    let mut call = Call::new(tag, blocking);
    call.forgives_spare_room = C::FROM_ROOT.is_some_and(selection::Kind::forgives_spare_room);
    call
}

fn block_on_messages<C: Perform + Shortcut>(collective: &C, team: &Team) -> Result<()> {
    let call = call_for::<C>(team.next_tag(true), true);
    // A lone rank sends no message that would show it.
    team.channel().require_unrevoked()?;
    // SAFETY: the call ends before we return.
    match unsafe { collective.compact(team) } {
        Some(compact) => pml::block_on(compact.perform(call.on(team)))?,
        None => pml::block_on(collective.perform(call.on(team)))?,
    }
    call.outcome()
}

/// Starts a nonblocking call. The two futures are spawned apart, as the general one is many times larger.
#[inline(always)]
fn start<C: Perform + Shortcut + 'static>(collective: impl Borrow<C> + 'static, team: Rc<Team>, tag: Tag) -> Request {
    // SAFETY: the call holds the collective.
    match unsafe { collective.borrow().compact(&team) } {
        Some(compact) => compact.start_holding(collective, team, tag),
        None => pml::spawn_in_background(collective.borrow().calls_user(), detached::<C>(collective, team, tag)).into(),
    }
}

/// A future that owns all it needs. An `async fn` would hold its arguments twice.
#[expect(clippy::manual_async_fn)]
fn detached<C: Perform + Shortcut>(
    collective: impl Borrow<C>, team: Rc<Team>, tag: Tag,
) -> impl Future<Output = Result<Status>> {
    async move {
        team.channel().require_unrevoked()?;
        let call = call_for::<C>(tag, false);
        collective.borrow().perform(call.on(&*team)).await?;
        call.outcome().map(|()| Status::EMPTY)
    }
}

/// A nonblocking barrier, which also ends on the word of a rank that has left it. See [`pml::await_message`].
async fn releasable_barrier(team: Rc<Team>, tag: Tag) -> Result<Status> {
    team.channel().require_unrevoked()?;
    let (underway, call) = (team.channel().barriers.begin(), Call::new(tag, false));
    let mut barrier = pin!(Barrier.perform(call.on(&*team)));
    poll_fn(|context| {
        call.is_released.set(underway.is_proven(context.waker()));
        barrier.as_mut().poll(context)
    })
    .await?;
    underway.succeed();
    Ok(Status::EMPTY)
}

/// Ranks may start persistent collectives in different orders, so each keeps the tag of its creation. Its successive
/// runs stay apart because messages between two ranks keep their order.
fn persistent<C: Perform + Shortcut + 'static>(collective: C, team: &Rc<Team>) -> Request {
    let (collective, team, tag) = (Rc::new(collective), team.clone(), team.next_tag(false));
    Request::persistent(move || Ok(start::<C>(collective.clone(), team.clone(), tag)))
}

// A blanket implementation would be generic, and so be compiled again for each ABI.
macro_rules! collectives {
    ($($name:ident),*) => {$(
        impl $name {
            #[inline(never)]
            fn run_over_messages(&self, team: &Team) -> Result<()> {
                block_on_messages(self, team)
            }
        }

        impl Collective for $name {
            #[inline]
            fn run(&self, team: &Team) -> Result<()> {
                self.follow_root(team).or_else(|| self.shortcut(team)).unwrap_or_else(|| self.run_over_messages(team))
            }

            fn start(self, team: &Rc<Team>) -> Request {
                if Self::IS_BARRIER {
                    return pml::spawn_in_background(false, releasable_barrier(team.clone(), team.next_tag(false))).into();
                }
                start::<Self>(self, team.clone(), team.next_tag(false))
            }

            fn persistent(self, team: &Rc<Team>) -> Request {
                persistent(self, team)
            }
        }
    )*};
}

collectives!(Barrier, Bcast, Gather, Scatter, Allgather, Alltoall, NeighbourExchange);
collectives!(Reduce, Allreduce, ReduceScatter, Scan, Exscan);
