//! The two matching queues: receives that wait for a message, and messages that wait for a receive.
//!
//! Most programs match within the first few entries, so new entries go to a plain queue and cost no hashing. Entries
//! that searches keep stepping over move to an index, once each. Every operation is therefore O(1), amortised.

use super::packet::Envelope;
use rustc_hash::FxHashMap;
use slab::Slab;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;

/// A search that steps over more entries than this moves them to the index.
const SHORT_SCAN: usize = 8;
const NONE: u32 = u32::MAX;

/// An entry that can be cancelled or withdrawn.
pub trait Keyed {
    /// Unique in its queue.
    fn key(&self) -> Option<u128>;
}

/// Entries in order of arrival. Once indexed, each is on up to `LISTS` lists.
pub struct Queue<T, const LISTS: usize> {
    /// All younger than anything in the index.
    fresh: VecDeque<(Envelope, T)>,
    nodes: Slab<Node<T, LISTS>>,
    /// The first and last node under each key.
    lists: FxHashMap<Envelope, [u32; 2]>,
    /// The nodes that have a key.
    by_key: FxHashMap<u128, u32>,
    indexed_so_far: u64,
}

struct Node<T, const LISTS: usize> {
    entry: (Envelope, T),
    age: u64,
    /// The previous and next node on each list.
    links: [[u32; 2]; LISTS],
}

/// Receives, each under its own pattern.
pub type Posted<T> = Queue<T, 1>;
/// Messages, each under every pattern that takes it.
pub type Unexpected<T> = Queue<T, 4>;

/// Where an entry is. Valid until the queue changes.
#[derive(Clone, Copy)]
pub enum Place {
    Fresh(usize),
    Indexed(usize),
}

impl<T, const LISTS: usize> Default for Queue<T, LISTS> {
    fn default() -> Self {
        Self {
            fresh: VecDeque::new(),
            nodes: Slab::new(),
            lists: FxHashMap::default(),
            by_key: FxHashMap::default(),
            indexed_so_far: 0,
        }
    }
}

impl<T: Keyed> Posted<T> {
    /// Removes the oldest receive that takes `message`.
    #[inline(always)]
    pub fn take(&mut self, message: &Envelope) -> Option<T> {
        if self.nodes.is_empty() && self.fresh.front().is_some_and(|(pattern, _)| pattern.matches(message)) {
            return self.fresh.pop_front().map(|entry| entry.1);
        }
        if self.is_empty() { None } else { self.search(*message) }
    }

    #[inline(never)]
    fn search(&mut self, message: Envelope) -> Option<T> {
        let place = self.oldest_indexed(&message).or_else(|| self.scan(|pattern| pattern.matches(&message)))?;
        Some(self.remove(place).1)
    }

    #[inline]
    fn oldest_indexed(&self, message: &Envelope) -> Option<Place> {
        if self.nodes.is_empty() {
            return None;
        }
        let heads = message.patterns().filter_map(|pattern| self.head(&pattern));
        heads.min_by_key(|&node| self.nodes[node].age).map(Place::Indexed)
    }
}

impl<T: Keyed> Unexpected<T> {
    /// The oldest message that `pattern` takes.
    #[inline]
    pub fn find(&mut self, pattern: &Envelope) -> Option<Place> {
        if self.is_empty() {
            return None;
        }
        self.head(pattern).map(Place::Indexed).or_else(|| self.scan(|message| pattern.matches(message)))
    }
}

impl<T: Keyed, const LISTS: usize> Queue<T, LISTS> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.nodes.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, value: T) {
        self.fresh.push_back((envelope, value));
    }

    /// The entry that was just pushed.
    #[inline(always)]
    pub fn newest(&mut self) -> Option<&mut T> {
        self.fresh.back_mut().map(|(_, value)| value)
    }

    pub fn get(&self, place: Place) -> &(Envelope, T) {
        match place {
            Place::Fresh(position) => &self.fresh[position],
            Place::Indexed(node) => &self.nodes[node].entry,
        }
    }

    #[inline]
    pub fn remove(&mut self, place: Place) -> (Envelope, T) {
        match place {
            // The few entries before it each move one place back.
            Place::Fresh(position) => {
                let first = self.fresh.pop_front().expect("the place is valid");
                (0..position).fold(first, |entry, next| std::mem::replace(&mut self.fresh[next], entry))
            }
            Place::Indexed(node) => self.unlink(node),
        }
    }

    pub fn remove_keyed(&mut self, key: u128) -> Option<T> {
        self.index(self.fresh.len());
        let node = *self.by_key.get(&key)?;
        Some(self.unlink(node as usize).1)
    }

    pub fn get_keyed(&mut self, key: u128) -> Option<&mut T> {
        self.index(self.fresh.len());
        Some(&mut self.nodes[*self.by_key.get(&key)? as usize].entry.1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Envelope, &T) -> bool) {
        self.fresh.retain(|(envelope, value)| keep(envelope, value));
        let doomed = self.nodes.iter().filter(|(_, node)| !keep(&node.entry.0, &node.entry.1)).map(|(node, _)| node);
        for node in doomed.collect::<Vec<_>>() {
            self.unlink(node);
        }
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &(Envelope, T)> {
        self.nodes.iter().map(|(_, node)| &node.entry).chain(&self.fresh)
    }

    #[inline]
    fn head(&self, key: &Envelope) -> Option<usize> {
        if self.nodes.is_empty() {
            return None;
        }
        self.lists.get(key).map(|ends| ends[0] as usize)
    }

    #[inline]
    fn scan(&mut self, fits: impl Fn(&Envelope) -> bool) -> Option<Place> {
        let found = self.fresh.iter().position(|(envelope, _)| fits(envelope));
        let skipped = found.unwrap_or(self.fresh.len());
        if skipped <= SHORT_SCAN {
            return found.map(Place::Fresh);
        }
        self.index(skipped);
        found.map(|_| Place::Fresh(0))
    }

    /// Moves the oldest `count` fresh entries to the index.
    #[inline(never)]
    fn index(&mut self, count: usize) {
        for entry in self.fresh.drain(..count) {
            let node = self.nodes.vacant_key() as u32;
            let mut links = [[NONE; 2]; LISTS];
            for (list, key) in entry.0.patterns().take(LISTS).enumerate() {
                let ends = self.lists.entry(key).or_insert([node, NONE]);
                let last = std::mem::replace(&mut ends[1], node);
                if last != NONE {
                    self.nodes[last as usize].links[list][1] = node;
                }
                links[list][0] = last;
            }
            entry.1.key().inspect(|&key| _ = self.by_key.insert(key, node));
            self.indexed_so_far += 1;
            self.nodes.insert(Node { entry, age: self.indexed_so_far, links });
        }
    }

    #[inline(never)]
    fn unlink(&mut self, node: usize) -> (Envelope, T) {
        let Node { entry, links, .. } = self.nodes.remove(node);
        entry.1.key().inspect(|key| _ = self.by_key.remove(key));
        for (list, (key, [previous, next])) in entry.0.patterns().zip(links).enumerate() {
            let Entry::Occupied(mut ends) = self.lists.entry(key) else { unreachable!("a node is on its lists") };
            if previous == NONE && next == NONE {
                ends.remove();
                continue;
            }
            match previous {
                NONE => ends.get_mut()[0] = next,
                _ => self.nodes[previous as usize].links[list][1] = next,
            }
            match next {
                NONE => ends.get_mut()[1] = previous,
                _ => self.nodes[next as usize].links[list][0] = previous,
            }
        }
        entry
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pml::ids::{Context, Tag};
    use fastrand::Rng;

    impl Keyed for u32 {
        fn key(&self) -> Option<u128> {
            Some((*self).into())
        }
    }

    fn message(random: &mut Rng) -> Envelope {
        let tag = if random.u8(..8) == 0 { Tag::internal(1) } else { Tag::user(random.i32(0..6)) };
        Envelope { context: Context(random.u128(..2)), tag, source: random.u32(..4) }
    }

    fn pattern(random: &mut Rng) -> Envelope {
        let patterns: Vec<_> = message(random).patterns().collect();
        patterns[random.usize(..patterns.len()).min(random.usize(..4))]
    }

    fn take_first(model: &mut Vec<(Envelope, u32)>, fits: impl Fn(&(Envelope, u32)) -> bool) -> Option<u32> {
        model.iter().position(fits).map(|position| model.remove(position).1)
    }

    #[test]
    fn both_queues_match_like_plain_lists() {
        for seed in 0..40 {
            let random = &mut Rng::with_seed(seed);
            let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
            let (mut receives, mut messages) = (Vec::new(), Vec::new());
            for id in 0..1500 {
                let (message, pattern) = (message(random), pattern(random));
                match random.u8(..20) {
                    0..10 => {
                        posted.push(pattern, id);
                        receives.push((pattern, id));
                        unexpected.push(message, id);
                        messages.push((message, id));
                    }
                    10 => {
                        let cancelled = random.u32(id / 2..=id);
                        let expected = take_first(&mut receives, |entry| entry.1 == cancelled);
                        assert_eq!(posted.remove_keyed(cancelled.into()), expected);
                        unexpected.retain(|envelope, _| *envelope != message);
                        messages.retain(|entry| entry.0 != message);
                    }
                    _ => {
                        assert_eq!(posted.take(&message), take_first(&mut receives, |entry| entry.0.matches(&message)));
                        let found = unexpected.find(&pattern).map(|place| unexpected.remove(place).1);
                        assert_eq!(found, take_first(&mut messages, |entry| pattern.matches(&entry.0)));
                    }
                }
            }
            assert!(posted.indexed_so_far > 0 && unexpected.indexed_so_far > 0);
        }
    }
}
