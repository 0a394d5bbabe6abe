//! The processes of a communicator, as collectives see them.

use super::attach::attach;
use super::hierarchy::{Hierarchy, MOST_FLAT_RANKS};
use super::selection::{self, Kind, Selection};
use super::slots::{self, MOST_RANKS, OnSlots, Region, SlotCall};
use super::step::{Call, Form, Levels, Network, Part, Spread, Step};
use super::stream::{Stage, Stream, Turn};
use super::waiting::{Blocking, Polled};
use crate::datatype::Buffer;
use crate::error;
use crate::error::Result;
use crate::os::cpu;
use crate::pml::{self, Channel, Members, Mode, Peer, Rank, Tag, Transfer};
use crate::runtime::settings;
use std::cell::{Cell, OnceCell};
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

/// A channel, and the count of the collectives that were started on it.
pub struct Team {
    channel: Rc<Channel>,
    /// Of nonblocking calls, and of blocking ones.
    sequences: [Cell<u64>; 2],
    streams: [Stream; 2],
    /// How many teams this one lies within. It keeps a part's own calls apart from those that its parent makes on it.
    depth: u8,
    /// Teams within one host's leave the slots to that.
    may_attach: bool,
    spread: OnceCell<Spread>,
    hierarchy: OnceCell<Hierarchy>,
    levels: OnceCell<Box<Levels<Team>>>,
    local_group: OnceCell<Rc<Team>>,
}

impl Team {
    pub fn new(channel: Rc<Channel>) -> Rc<Self> {
        Rc::new(Self::at_depth(channel, 0))
    }

    #[inline(always)]
    fn at_depth(channel: Rc<Channel>, depth: u8) -> Self {
        let may_attach = channel.remote().is_none() && (2..=MOST_RANKS).contains(&channel.local().len());
        let (sequences, streams, spread, hierarchy, levels, local_group) = Default::default();
        Self { channel, sequences, streams, depth, may_attach, spread, hierarchy, levels, local_group }
    }

    #[inline]
    pub fn channel(&self) -> &Rc<Channel> {
        &self.channel
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.channel.remote().is_some()
    }

    /// This process's own group as a team, which fails and is revoked together with this one.
    pub fn local_group(&self) -> &Rc<Team> {
        self.local_group.get_or_init(|| Rc::new(self.part("local group", self.channel.local().clone())))
    }

    /// For each rank, a number that is equal for those of one host.
    pub fn hosts(&self) -> Vec<usize> {
        let level = super::hierarchy::Level::new(self.channel.local().iter().map(host_label));
        (0..self.size()).map(|rank| level.domain_of(rank)).collect()
    }

    /// Takes the next sequence number. Blocking calls never match other forms, so they count apart, and programs that
    /// order the two kinds differently on different ranks still run.
    #[inline]
    pub(super) fn next_tag(&self, blocking: bool) -> Tag {
        let sequence = &self.sequences[usize::from(blocking)];
        Tag::collective(sequence.replace(sequence.get() + 1), 2 * self.depth + u8::from(blocking))
    }

    fn part(&self, label: &str, members: Rc<Members>) -> Self {
        Self::at_depth(Channel::within(&self.channel, label, members), self.depth + 1)
    }

    /// Makes a blocking call on the slots, if the team has them and they are free.
    #[inline(always)]
    pub(super) fn run_on_slots(&self, collective: &impl OnSlots) -> Option<Result<()>> {
        let mut turn = self.streams[1].free_turn()?;
        let result = self.block_on_slots(collective, &mut turn.slots.as_mut()?.region, &mut 0);
        drop(turn);
        pml::keep_moving_now();
        result
    }

    /// `None` if the table sends the call by messages. `length` gets the one that the call turned out to have.
    #[inline(never)]
    fn block_on_slots<C: OnSlots>(
        &self, collective: &C, region: &mut Region, length: &mut usize,
    ) -> Option<Result<()>> {
        let algorithm = slots::choose(selection::get(), collective, region)?;
        if self.channel.is_troubled() {
            return Some(self.channel.check_members());
        }
        if region.geometry.crowded {
            region.own.note_processor(cpu::current());
        }
        let waiting = Blocking { channel: &self.channel, bytes: collective.bytes(region.geometry.ranks) };
        let mut call = SlotCall::begin(region, &waiting, C::KIND);
        let result = ready_at_once(collective.on_slots(&mut call, algorithm));
        *length = call.length;
        Some(call.end(result))
    }

    /// The stream that the call belongs to here, if it may use slots. The stages of nonblocking calls begin in no fixed
    /// order, and making them take turns would keep their messages between hosts from overlapping.
    #[inline(always)]
    fn stream_for<'a>(&'a self, call: &'a Call<'_>) -> Option<&'a Stream> {
        match call.form {
            _ if !self.may_attach => None,
            Form::Blocking => Some(&self.streams[1]),
            Form::Nonblocking if self.depth == 0 => Some(&self.streams[0]),
            Form::Persistent(stream) if self.spread() == Spread::OneHost => Some(stream),
            _ => None,
        }
    }

    #[inline(never)]
    async fn attach(&self, step: Step<'_, Self>, stream: &Stream, turn: &mut Turn<'_>) -> Result<()> {
        stream.stage.set(Stage::Without);
        if self.spread() == Spread::OneHost {
            // Later calls are to queue up behind this one.
            stream.stage.set(Stage::Attached);
            let (call, blocks) = (Call::new(step.call.tag, Form::Messages), matches!(step.call.form, Form::Blocking));
            turn.slots = attach(call.on(self), self.channel.local(), self.locate().await?, blocks).await?;
            stream.stage.set(if turn.slots.is_some() { Stage::Attached } else { Stage::Without });
        }
        Ok(())
    }
}

/// The result of a call that waits where it stands. A finished future has nothing to drop, and a call of its destructor
/// would keep it in memory.
#[inline(always)]
fn ready_at_once<T>(work: impl Future<Output = T>) -> T {
    let mut work = ManuallyDrop::new(work);
    // SAFETY: the future is not moved again, and nothing refers to it once it has finished.
    match unsafe { Pin::new_unchecked(&mut *work) }.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("a blocking call is never pending"),
    }
}

/// Processes of two jobs count as on two hosts, because only they themselves would know that they share one.
fn host_label(peer: Peer) -> (u32, u32) {
    (pml::process_id(peer).job, pml::host(peer))
}

impl Network for Team {
    type Transfer = Transfer;

    #[inline]
    fn rank(&self) -> usize {
        self.channel.rank().index()
    }

    #[inline]
    fn size(&self) -> usize {
        self.channel.local().len()
    }

    fn remote_size(&self) -> Option<usize> {
        self.channel.remote().map(|remote| remote.len())
    }

    fn send(&self, to: usize, tag: Tag, data: &Buffer) -> Transfer {
        pml::isend(&self.channel, Rank(to as u32), tag, data, Mode::Immediate)
    }

    fn send_failure(&self, to: usize, tag: Tag) -> Transfer {
        pml::send_failure(&self.channel, Rank(to as u32), tag);
        Transfer::EMPTY
    }

    fn recv(&self, from: usize, tag: Tag, data: &Buffer) -> Transfer {
        pml::irecv(&self.channel, Some(Rank(from as u32)), tag, data)
    }

    fn detach(transfer: &mut Transfer) {
        std::mem::replace(transfer, Transfer::EMPTY).detach();
    }

    fn own_group(&self) -> &Self {
        self.local_group()
    }

    fn spread(&self) -> Spread {
        *self.spread.get_or_init(|| {
            let members = self.channel.local();
            if members.iter().all(pml::shares_memory) {
                return Spread::OneHost;
            }
            let hosts = || Hierarchy::new(self.size(), [|rank| host_label(members.peer(Rank(rank as u32)))]);
            self.hierarchy
                .get_or_init(hosts)
                .outermost()
                .map_or(Spread::Apart, |hosts| Spread::Clustered(hosts.count()))
        })
    }

    async fn locate(&self) -> Result<&Hierarchy> {
        if self.hierarchy.get().is_none() && self.size() > MOST_FLAT_RANKS {
            let places = || self.channel.local().iter().map(pml::place_of).collect::<Option<Vec<_>>>();
            let located = || places().map(Ok).or_else(|| self.channel.check_members().err().map(Err));
            let places = pml::poll_until(located).await?;
            return Ok(self.hierarchy.get_or_init(|| Hierarchy::of_machine(&places)));
        }
        Ok(self.hierarchy.get_or_init(Hierarchy::default))
    }

    fn levels(&self) -> &Levels<Self> {
        self.levels.get_or_init(|| {
            let hierarchy = self.hierarchy.get().expect("the team has been located");
            Box::new(Levels::new(hierarchy, self.rank(), self.spread(), |part, ranks, inner| {
                let peers = ranks.iter().map(|&rank| self.channel.local().peer(Rank(rank as u32)));
                let label = if part == Part::Leaders { "leaders" } else { "domain" };
                let mut team = self.part(label, Rc::new(Members::new(peers)));
                team.may_attach &= inner.is_none();
                team.hierarchy = inner.map_or_else(OnceCell::new, OnceCell::from);
                team
            }))
        })
    }

    #[inline(always)]
    fn selection(&self) -> &Selection {
        selection::get()
    }

    #[inline(always)]
    fn admits(&self, call: &Call<'_>, kind: Kind) -> bool {
        let forced = selection::get().forces_slots(kind);
        let enough = || if forced.is_some() { 0 } else { settings::get().slots_after };
        let stream = self.stream_for(call).filter(|_| forced != Some(false));
        stream.is_some_and(|stream| stream.admits(self.size().next_power_of_two().ilog2(), enough))
    }

    async fn on_slots<C: OnSlots>(step: Step<'_, Self>, collective: &C) -> Option<Result<()>> {
        let (team, call) = (step.network, step.call);
        let stream = team.stream_for(call)?;
        let blocks = matches!(call.form, Form::Blocking);
        let Some(mut turn) = (if blocks { stream.free_turn() } else { Some(stream.turn().await) }) else {
            return Some(Err(error!(Other, "another collective call on this communicator has not returned yet")));
        };
        if stream.stage.get() == Stage::Due
            && let Err(error) = Box::pin(team.attach(step, stream, &mut turn)).await
        {
            return Some(Err(error));
        }
        let (region, mut length) = (&mut turn.slots.as_mut()?.region, 0);
        let algorithm = slots::choose(selection::get(), collective, region)?;
        let result = if step.has_mismatch() {
            slots::skip(region)
        } else if blocks {
            team.block_on_slots(collective, region, &mut length)?
        } else if let Err(error) = team.channel.check_members() {
            Err(error)
        } else {
            let waiting = Polled::new(&team.channel, &call.is_released);
            let mut call = SlotCall::begin(region, &waiting, C::KIND);
            let result = collective.on_slots(&mut call, algorithm).await;
            length = call.length;
            call.end(result)
        };
        if C::KIND == Kind::Bcast {
            step.note_length(length);
        }
        Some(result)
    }
}
