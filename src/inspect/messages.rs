//! Checks that each message is received as the types that it was sent as, and that all are received.

use super::signature::Signature;
use super::{Label, Leftover, buffers, calls, name_of, stop_job};
use crate::datatype::Buffer;
use crate::pml::{self, Channel, Context, Rank, Tag};
use crate::runtime::sites::Site;
use crate::runtime::{ProcessId, wire::Wire};
use std::collections::{BTreeMap, BTreeSet};

const MOST_LINES: usize = 10;

/// A message's types, and the call that sends it.
pub(super) fn describe(buffer: &Buffer) -> (Signature, Site) {
    (Signature::of(buffer), calls::current_site().as_deref().cloned().unwrap_or_default())
}

/// A message with this description has met its receive.
pub(super) fn compare((sent, origin): &(Signature, Site), channel: &Channel, source: Rank, tag: Tag, buffer: &Buffer) {
    if !sent.can_be_received_as(buffer.datatype()) {
        let (name, me, received) = (name_of(channel), channel.rank(), Signature::of(buffer).text);
        let fault = format!(
            "the types of a message differ, with {tag} on {name}: rank {source} sent {}, but rank {me} receives {received}",
            sent.text
        );
        let waiting = || calls::receiving_into(buffer.base().addr());
        let receive = buffers::requester_of(buffer).or_else(waiting).or_else(calls::current_site).unwrap_or_default();
        stop_job(&fault, [origin.cite_for(format!("rank {source}")), receive.cite_for(format!("rank {me}"))]);
    }
}

/// A context, a sender and a tag.
type Kind = (u128, ProcessId, i32);

/// The count and bytes of messages that the program never received, and the calls that sent them.
#[derive(Default)]
pub(super) struct Unreceived(BTreeMap<Kind, (usize, u64, BTreeSet<Site>)>);

impl Unreceived {
    fn count(&mut self, kind: Kind, length: u64, site: Option<Site>) {
        let (count, bytes, sites) = self.0.entry(kind).or_default();
        (*count, *bytes) = (*count + 1, *bytes + length);
        sites.extend(site);
    }

    /// Receives and discards the unmatched messages, whose senders may be waiting.
    pub fn take_arrived(&mut self) {
        for (kind @ (context, sender, tag), bytes, site) in unmatched() {
            let claimed = pml::channel_of(Context(context)).and_then(|channel| {
                let from = channel.peers().rank_of(pml::peer_of(sender)?)?;
                pml::claim(&channel, Some(from), Tag::user(tag)).ok()?
            });
            if let Some(message) = claimed {
                message.receive(&Buffer::empty()).detach();
                self.count(kind, bytes, site);
            }
        }
    }

    /// A line for each communicator, sender and tag.
    pub fn lines(mut self) -> Vec<Leftover> {
        unmatched().for_each(|(kind, bytes, site)| self.count(kind, bytes, site));
        let totals = self.0;
        let lines = totals.iter().take(MOST_LINES).map(|(&(context, sender, tag), (count, bytes, sites))| {
            let messages = if *count == 1 { "message" } else { "messages" };
            let line =
                format!("{count} unreceived {messages} {} ({bytes} bytes)", origin(Context(context), sender, tag));
            Leftover::new(line, sites.iter().filter_map(|site| site.cite_for("the sender")))
        });
        let more = totals.len().saturating_sub(MOST_LINES);
        lines
            .chain((more > 0).then(|| Leftover::new(format!("unreceived messages of {more} more kinds"), [])))
            .collect()
    }
}

fn unmatched() -> impl Iterator<Item = (Kind, u64, Option<Site>)> {
    let site = |label: Option<Vec<u8>>| Some(Label::decode(&label?)?.contents?.1);
    let messages = pml::unmatched_messages(usize::MAX).into_iter().zip(pml::unmatched_labels());
    messages.filter_map(move |(it, label)| Some(((it.context, it.peer?, it.tag?), it.bytes, site(label))))
}

fn origin(context: Context, sender: ProcessId, tag: i32) -> String {
    let channel = pml::channel_of(context);
    match channel.and_then(|channel| Some((channel.peers().rank_of(pml::peer_of(sender)?)?, name_of(&channel)))) {
        Some((rank, name)) => format!("from rank {rank} with tag {tag} on {name}"),
        None => format!("from world rank {} with tag {tag} on a freed communicator", sender.rank),
    }
}
