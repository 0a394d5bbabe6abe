//! The encoding of what processes tell each other while they make a communicator. Decoding trusts nothing.

use crate::error;
use crate::error::{Class, Error, Result};
use crate::pml::Context;
use crate::runtime::wire::Wire;

pub fn from_ints(ints: impl IntoIterator<Item = i32>) -> Vec<u8> {
    ints.into_iter().flat_map(i32::to_le_bytes).collect()
}

pub fn ints(bytes: &[u8]) -> impl Iterator<Item = i32> {
    bytes.as_chunks().0.iter().copied().map(i32::from_le_bytes)
}

/// Decodes a value, or the sender's failure to get one.
pub fn outcome<T: Wire>(bytes: &[u8]) -> Result<T> {
    Result::decode(bytes).ok_or_else(malformed)?
}

pub fn malformed() -> Error {
    error!(Other, "another process sent a malformed message")
}

impl<T: Wire> Wire for Result<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_ok().put(out);
        match self {
            Ok(value) => value.put(out),
            Err(error) => (error.class() as u8, error.to_string()).put(out),
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? {
            return T::take(input).map(Ok);
        }
        let (class, message) = <(u8, String)>::take(input)?;
        Some(Err(Error::new(*Class::ALL.get(usize::from(class))?, message)))
    }
}

impl Wire for Context {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        u128::take(input).map(Context)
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
        assert_eq!(outcome::<u8>(&[0, 255, 0, 0, 0, 0]), Err(malformed()));
    }
}
