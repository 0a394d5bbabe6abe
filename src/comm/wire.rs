//! The encoding of what processes tell each other while they make a communicator. Decoding trusts nothing.

use crate::error;
use crate::error::{Class, Error};
use crate::pml::Context;
use crate::runtime::wire::Wire;
use postcard::fixint;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub fn from_ints(ints: impl IntoIterator<Item = i32>) -> Vec<u8> {
    ints.into_iter().flat_map(i32::to_le_bytes).collect()
}

pub fn ints(bytes: &[u8]) -> impl Iterator<Item = i32> {
    bytes.as_chunks().0.iter().copied().map(i32::from_le_bytes)
}

/// Decodes a value, or the sender's failure to get one.
pub fn outcome<T: Wire>(bytes: &[u8]) -> Result<T, Error> {
    Result::decode(bytes).ok_or_else(malformed)?
}

pub fn malformed() -> Error {
    error!(Other, "another process sent a malformed message")
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        (self.class() as u8, self.to_string()).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let (class, message) = <(u8, String)>::deserialize(input)?;
        let class = Class::ALL.get(usize::from(class)).ok_or_else(|| de::Error::custom("no such class"))?;
        Ok(Error::new(*class, message))
    }
}

/// A hash would only grow by taking seven bits to a byte.
impl Serialize for Context {
    #[inline]
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        fixint::le::serialize(&self.0, out)
    }
}

impl<'de> Deserialize<'de> for Context {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        fixint::le::deserialize(input).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_errors_arrive_as_sent() {
        for sent in [Ok(Context(7)), Err(error!(Buffer, "the first class")), Err(error!(Revoked, "the last"))] {
            assert_eq!(outcome(&sent.encode()), sent);
        }
        assert_eq!(outcome::<u8>(&[1, 255, 0]), Err(malformed()));
    }
}
