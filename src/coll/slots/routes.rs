//! Whose posts a rank reads, on each level of the hierarchy. It is worked out once for a team.
//!
//! Short data goes through the domains' leaders. Long data is cut into a *slice* for each rank, and every domain spreads
//! the slices evenly over its ranks, so that all cores work on all levels and a byte enters a domain only once:
//!
//! ```text
//! slice              0  1  2  3
//! held in {0, 1} by  0  0  1  1
//! held in {2, 3} by  2  2  3  3
//! held in all by     0  2  1  3
//! ```

use crate::coll::hierarchy::{Hierarchy, Level};
use std::ops::Range;

pub struct Routes {
    /// From the innermost out.
    pub tiers: Vec<Tier>,
    /// This rank leads its domains on so many levels, the whole team not counted.
    pub led: usize,
    /// The rank that holds each slice in the whole team.
    pub owners: Vec<usize>,
    /// The most slices that any rank holds in a domain of several parts.
    pub most_held: usize,
    /// For each rank, the innermost tier that it shares with this one.
    meets: Vec<u8>,
}

/// This rank's domain on one level, and the parts that it is made of.
pub struct Tier {
    /// Of the parts, ascending.
    pub leaders: Vec<usize>,
    /// The slices that this rank holds in its part, and in the domain.
    pub in_part: Range<usize>,
    pub in_domain: Range<usize>,
    /// For each slice of `in_domain` in turn, who holds it in each part.
    pub operands: Vec<Holder>,
    /// The others who hold slices of `in_part` in the domain, starting after this rank, so that not all read one rank.
    pub sharers: Vec<Holder>,
}

#[derive(Clone)]
pub struct Holder {
    pub rank: usize,
    pub in_part: Range<usize>,
    pub in_domain: Range<usize>,
}

/// The ranks of each domain of a level, in the order of the slices that they hold there.
struct Holders<'a> {
    level: &'a Level,
    ranks: Vec<Vec<usize>>,
    slices_of: Vec<Range<usize>>,
}

impl<'a> Holders<'a> {
    /// Ranks keep the order that they have in their parts, so each holds on to slices that it held there.
    fn new(level: &'a Level, inner: Option<&Holders<'_>>, slices: usize) -> Self {
        let mut holders = Self { level, ranks: Vec::new(), slices_of: vec![0..0; slices] };
        for domain in level.domains() {
            let mut ranks = domain.to_vec();
            ranks.sort_by_key(|&rank| inner.map(|inner| inner.slices_of[rank].start + inner.slices_of[rank].end));
            for (index, &rank) in ranks.iter().enumerate() {
                holders.slices_of[rank] = index * slices / ranks.len()..(index + 1) * slices / ranks.len();
            }
            holders.ranks.push(ranks);
        }
        holders
    }

    /// Who holds `slice` in the domain of `rank`.
    fn of(&self, slice: usize, rank: usize) -> usize {
        let ranks = &self.ranks[self.level.domain_of(rank)];
        ranks[((slice + 1) * ranks.len() - 1) / self.slices_of.len()]
    }
}

impl Routes {
    /// Reading a line costs far less than the context switch that each level costs ranks that are `crowded`.
    pub fn new(hierarchy: &Hierarchy, me: usize, ranks: usize, crowded: bool) -> Self {
        let levels = hierarchy.widened(ranks, if crowded { 32 } else { 8 });
        let (mut parts, mut tiers, mut most_held) = (Holders::new(&levels[0], None, ranks), Vec::new(), 1);
        for level in &levels[1..] {
            let domains = Holders::new(level, Some(&parts), ranks);
            let divided = level.domains().filter(|ranks| parts.level.leaders_among(ranks).len() > 1);
            most_held = divided.map(|domain| ranks.div_ceil(domain.len())).fold(most_held, usize::max);
            tiers.push(Tier::new(&parts, &domains, me));
            parts = domains;
        }
        let apart = |rank| levels[1..].iter().take_while(|it| it.domain_of(rank) != it.domain_of(me)).count() as u8;
        let led = tiers[..tiers.len() - 1].iter().take_while(|tier| tier.leaders[0] == me).count();
        Self { tiers, led, owners: parts.ranks.swap_remove(0), most_held, meets: (0..ranks).map(apart).collect() }
    }

    #[inline(always)]
    pub fn is_flat(&self) -> bool {
        self.tiers.len() == 1
    }

    /// Whom this rank reads in a broadcast from another, and whether others read this rank in turn. The root stands for
    /// the domains that it is in, and leaders for the rest.
    #[inline(always)]
    pub fn source(&self, root: usize) -> (usize, bool) {
        let met = usize::from(self.meets[root]);
        let relays = self.tiers[..self.led.min(met)].iter().any(|tier| tier.leaders.len() > 1);
        (if self.led < met { self.tiers[self.led].leaders[0] } else { root }, relays)
    }

    /// All who may read a post that goes through the leaders.
    pub fn leaders(&self) -> impl Iterator<Item = usize> {
        self.tiers.iter().flat_map(|tier| tier.leaders.iter().copied())
    }
}

impl Tier {
    fn new(parts: &Holders<'_>, domains: &Holders<'_>, me: usize) -> Self {
        let holder = |rank: usize| Holder {
            rank,
            in_part: parts.slices_of[rank].clone(),
            in_domain: domains.slices_of[rank].clone(),
        };
        let (Holder { in_part, in_domain, .. }, leaders) =
            (holder(me), parts.level.leaders_among(domains.level.around(me)));
        let operands = in_domain.clone().flat_map(|slice| leaders.iter().map(move |&leader| parts.of(slice, leader)));
        let mut sharers: Vec<_> = in_part.clone().map(|slice| domains.of(slice, me)).filter(|&it| it != me).collect();
        sharers.sort_by_key(|&rank| (rank < me, rank));
        sharers.dedup();
        let (operands, sharers) = (operands.map(holder).collect(), sharers.into_iter().map(holder).collect());
        Self { leaders, in_part, in_domain, operands, sharers }
    }

    /// All with whom this rank trades slices here. Those who read its operands are those whose results it reads.
    pub fn partners(&self) -> impl Iterator<Item = usize> {
        self.operands.iter().chain(&self.sharers).map(|holder| holder.rank)
    }
}
