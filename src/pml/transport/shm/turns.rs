//! Notices when a rank and a peer take turns, with a few packets each.
//!
//! In such a ping-pong the cells after a turn are still empty and in their writer's cache. A look at one would cost the
//! reader a cache miss, and the writer another to get the line back. The cells of one turn are best fetched together.

/// The packets of a longer turn are a stream, whose lines are worth reading ahead.
const SHORT_TURN: u64 = 8;

/// A peer's turn begins with our first read after a write. All counts are of cells, since the rings were opened.
#[derive(Default)]
pub struct Turns {
    written: u64,
    read_before_turn: u64,
    /// Zero unless the turn before this one was short.
    short_until: u64,
    last_length: u64,
}

impl Turns {
    /// Notes that we are about to read.
    #[inline(always)]
    pub fn note(&mut self, written: u64, read: u64) {
        if written != self.written {
            let last_length = read - self.read_before_turn;
            let short_until = if last_length < SHORT_TURN { read + SHORT_TURN } else { 0 };
            *self = Turns { written, read_before_turn: read, short_until, last_length };
        }
    }

    #[inline(always)]
    pub fn is_ping_pong(&self, read: u64) -> bool {
        read < self.short_until
    }

    /// How many packets will come together next, if turns stay as long as they were. Zero outside a ping-pong.
    #[inline(always)]
    pub fn expected(&self, read: u64) -> usize {
        let so_far = read - self.read_before_turn;
        let rest = if so_far < self.last_length { self.last_length - so_far } else { so_far };
        if self.is_ping_pong(read) { rest as usize } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For a string of `w`rites and `r`eads, a `!` after each read that is part of a ping-pong.
    fn ping_pongs(events: &str) -> String {
        let (mut turns, mut written, mut read) = (Turns::default(), 0, 0);
        let mark = |event| {
            if event == 'w' {
                written += 1;
            } else {
                turns.note(written, read);
                read += 1;
            }
            if event == 'r' && turns.is_ping_pong(read) { '!' } else { '.' }
        };
        events.chars().map(mark).collect()
    }

    #[test]
    fn a_ping_pong_begins_with_an_answer_and_ends_with_a_long_turn() {
        assert_eq!(ping_pongs("rwrwwrrwrrrrrrrrr"), "..!..!!.!!!!!!!..");
    }

    #[test]
    fn a_turn_is_expected_to_be_like_the_last() {
        let mut turns = Turns::default();
        let expected = (0..9).map(|read| {
            turns.note(1 + read / 3, read);
            turns.expected(read + 1)
        });
        assert_eq!(expected.skip(3).collect::<Vec<_>>(), [2, 1, 3, 2, 1, 3]);
    }

    #[test]
    fn an_acknowledged_stream_is_no_ping_pong() {
        assert!(!ping_pongs(&"rrrrrrrrw".repeat(3)).contains('!'));
    }
}
