//! The binary form of what ranks, agents and `mpiexec` tell each other, which is postcard's.
//!
//! Numbers take seven bits to a byte, so values of one type differ in length, unless their fields are marked `fixint`.
//! Decoding never trusts a length.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::borrow::Cow;

/// Whatever derives `Serialize` and `Deserialize`.
pub trait Wire: Serialize + DeserializeOwned {
    fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    /// Takes a value off the front of `input`, or finds it malformed.
    #[inline(always)]
    fn take(input: &mut &[u8]) -> Option<Self> {
        let (value, rest) = postcard::take_from_bytes(input).ok()?;
        *input = rest;
        Some(value)
    }

    /// Succeeds only if `input` is exactly one value.
    fn decode(mut input: &[u8]) -> Option<Self> {
        Self::take(&mut input).filter(|_| input.is_empty())
    }
}

impl<T: Serialize + DeserializeOwned> Wire for T {}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("every list of ours knows its length")
}

/// Encodes into `room`, and on the heap only if that is too short.
#[inline(always)]
pub fn encode_in<'a>(room: &'a mut [u8], value: &impl Serialize) -> Cow<'a, [u8]> {
    postcard::to_slice(value, room).map_or_else(|_| Cow::Owned(encode(value)), |bytes| Cow::Borrowed(bytes))
}

/// The length of the encoding, which is the shortest that decodes to `value`.
pub fn length(value: &impl Serialize) -> usize {
    postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default()).unwrap_or(usize::MAX)
}

/// Two hexadecimal digits a byte, for channels that carry only text.
pub fn to_hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

pub fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: Option<&u8>| char::from(*byte?).to_digit(16);
    text.as_bytes().chunks(2).map(|pair| Some((digit(pair.first())? << 4 | digit(pair.get(1))?) as u8)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_does_not_fit_goes_to_the_heap() {
        let value = (300u64, "four".to_owned());
        let bytes = value.encode();
        assert_eq!(length(&value), bytes.len());
        assert!(matches!(encode_in(&mut [0; 7], &value), Cow::Borrowed(seen) if seen == bytes));
        assert!(matches!(encode_in(&mut [0; 6], &value), Cow::Owned(seen) if seen == bytes));
    }

    #[test]
    fn a_length_beyond_the_input_is_refused() {
        for length in [2, 1 << 32, 1 << 62, u64::MAX] {
            let bytes = (length, 0u8).encode();
            assert_eq!(Vec::<u128>::decode(&bytes), None);
            assert_eq!(String::decode(&bytes), None);
            assert_eq!(serde_bytes::ByteBuf::decode(&bytes), None);
        }
    }
}
