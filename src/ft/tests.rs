//! The byte form of the messages.

use super::{Ballot, Message, Notice, Seat, Step};
use crate::runtime::wire::Wire;

/// A cache line holds 32 bytes of a message, and the context takes half.
#[test]
fn a_report_without_deaths_fits_a_short_packet() {
    let ballot = Ballot { vetoes: u32::MAX.into(), ..Ballot::default() };
    assert!(Message::Numbered(1 << 40, Step::Report(ballot)).encode().len() <= 16);
}

#[test]
fn messages_survive_the_wire_and_their_prefixes_are_refused() {
    let seats = |list: &[u32]| list.iter().copied().map(Seat).collect();
    let ballot = Ballot { vetoes: u64::MAX, failed: seats(&[0, 127, 128, u32::MAX]), acknowledged: seats(&[128]) };
    for message in [
        Message::Numbered(1 << 40, Step::Report(ballot.clone())),
        Message::Numbered(0, Step::Ask),
        Message::Farewell(Step::Decision(ballot)),
        Message::Dismissal,
    ] {
        let bytes = message.encode();
        assert_eq!(Message::take(&mut &bytes[..]), Some(message));
        assert!((0..bytes.len()).all(|length| Message::take(&mut &bytes[..length]).is_none()));
    }
}

#[test]
fn random_bytes_are_refused_or_read_consistently() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let bytes: Vec<u8> =
            (0..random.usize(..24)).map(|_| if random.bool() { random.u8(..3) } else { random.u8(..) }).collect();
        if let Some(notice) = Notice::take(&mut &bytes[..]) {
            assert_eq!(Notice::take(&mut &notice.encode()[..]), Some(notice));
        }
    }
}
