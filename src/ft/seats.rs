//! The members of a group, by number, and sets of them.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A position in the list of everybody who takes part. An intercommunicator seats both of its groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seat(pub u32);

/// A small set of seats, kept sorted. While nobody dies most sets are empty, so that case is one null word.
#[derive(Debug, Default)]
#[expect(clippy::box_collection)]
pub struct Seats(Option<Box<Vec<Seat>>>);

impl Seats {
    /// Returns whether the seat is new.
    pub fn insert(&mut self, seat: Seat) -> bool {
        let seats = self.0.get_or_insert_default();
        seats.binary_search(&seat).map_err(|place| seats.insert(place, seat)).is_err()
    }

    /// Keeps the memory for the next use.
    #[inline]
    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|seats| seats.clear());
    }

    #[inline]
    pub fn contains(&self, seat: Seat) -> bool {
        self.0.as_ref().is_some_and(|seats| seats.binary_search(&seat).is_ok())
    }

    #[inline]
    pub fn is_subset(&self, other: &Seats) -> bool {
        self.iter().all(|seat| other.contains(seat))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.as_slice().len()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Seat> + '_ {
        self.as_slice().iter().copied()
    }

    #[inline]
    pub fn unite(&mut self, other: &Seats) {
        for seat in other.iter() {
            self.insert(seat);
        }
    }

    #[inline]
    pub fn intersect(&mut self, other: &Seats) {
        if let Some(seats) = &mut self.0 {
            seats.retain(|seat| other.contains(*seat));
        }
    }

    #[inline]
    fn as_slice(&self) -> &[Seat] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl Clone for Seats {
    #[inline]
    fn clone(&self) -> Self {
        #[cold]
        fn copy(seats: &Seats) -> Seats {
            Seats(seats.0.clone())
        }
        if self.0.is_none() { Self(None) } else { copy(self) }
    }
}

impl PartialEq for Seats {
    fn eq(&self, other: &Self) -> bool {
        self.as_slice() == other.as_slice()
    }
}

impl Eq for Seats {}

impl std::hash::Hash for Seats {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.as_slice().hash(state);
    }
}

impl FromIterator<Seat> for Seats {
    fn from_iter<I: IntoIterator<Item = Seat>>(seats: I) -> Self {
        let mut set = Self::default();
        for seat in seats {
            set.insert(seat);
        }
        set
    }
}

impl Serialize for Seats {
    #[inline]
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.as_slice().serialize(out)
    }
}

impl<'de> Deserialize<'de> for Seats {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Vec::deserialize(input).map(Self::from_iter)
    }
}
