//! Checks that each message is received as the types that it was sent as, and that all are received.

use super::signature::Signature;
use super::{name_of, stop_job};
use crate::datatype::Buffer;
use crate::pml::{self, Channel, Context, Rank, Tag};
use crate::runtime::{ProcessId, wire::Wire};
use std::collections::BTreeMap;

const MOST_LINES: usize = 10;

pub(super) fn label(buffer: &Buffer) -> Vec<u8> {
    Signature::of(buffer).encode()
}

/// A message with this label has met its receive.
pub(super) fn compare(label: &[u8], channel: &Channel, source: Rank, tag: Tag, buffer: &Buffer) {
    if let Some(sent) = Signature::decode(label).filter(|sent| !sent.can_be_received_as(buffer.datatype())) {
        let (name, me, received) = (name_of(channel), channel.rank(), Signature::of(buffer).text);
        stop_job(&format!(
            "the types of a message differ, with {tag} on {name}: rank {source} sent {}, but rank {me} receives {received}",
            sent.text
        ));
    }
}

/// The count and bytes of messages that the program never received, by context, sender and tag.
#[derive(Default)]
pub(super) struct Unreceived(BTreeMap<(u128, ProcessId, i32), (usize, u64)>);

impl Unreceived {
    fn count(&mut self, kind: (u128, ProcessId, i32), length: u64) {
        let (count, bytes) = self.0.entry(kind).or_default();
        (*count, *bytes) = (*count + 1, *bytes + length);
    }

    /// Receives and discards the unmatched messages, whose senders may be waiting.
    pub fn take_arrived(&mut self) {
        for (kind @ (context, sender, tag), bytes) in unmatched() {
            let claimed = pml::channel_of(Context(context)).and_then(|channel| {
                let from = channel.peers().rank_of(pml::peer_of(sender)?)?;
                pml::claim(&channel, Some(from), Tag::user(tag)).ok()?
            });
            if let Some(message) = claimed {
                message.receive(&Buffer::empty()).detach();
                self.count(kind, bytes);
            }
        }
    }

    /// A line for each communicator, sender and tag.
    pub fn lines(mut self) -> Vec<String> {
        unmatched().for_each(|(kind, bytes)| self.count(kind, bytes));
        let totals = self.0;
        let lines = totals.iter().take(MOST_LINES).map(|(&(context, sender, tag), &(count, bytes))| {
            let messages = if count == 1 { "message" } else { "messages" };
            format!("{count} unreceived {messages} {} ({bytes} bytes)", origin(Context(context), sender, tag))
        });
        let more = totals.len().saturating_sub(MOST_LINES);
        lines.chain((more > 0).then(|| format!("unreceived messages of {more} more kinds"))).collect()
    }
}

fn unmatched() -> impl Iterator<Item = ((u128, ProcessId, i32), u64)> {
    let messages = pml::unmatched_messages(usize::MAX).into_iter();
    messages.filter_map(|message| Some(((message.context, message.peer?, message.tag?), message.bytes)))
}

fn origin(context: Context, sender: ProcessId, tag: i32) -> String {
    let channel = pml::channel_of(context);
    match channel.and_then(|channel| Some((channel.peers().rank_of(pml::peer_of(sender)?)?, name_of(&channel)))) {
        Some((rank, name)) => format!("from rank {rank} with tag {tag} on {name}"),
        None => format!("from world rank {} with tag {tag} on a freed communicator", sender.rank),
    }
}
