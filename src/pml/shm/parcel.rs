//! How a cell names a payload that does not fit in it.

use super::gauge::Route;
use super::trays::Tray;

#[derive(Clone, Copy)]
pub struct Parcel {
    /// `None` for the sender's pool.
    pub tray: Option<Tray>,
    /// From the start of the tray or the pool.
    pub offset: usize,
    pub bytes: usize,
    pub route: Route,
}

impl Parcel {
    #[inline(always)]
    pub fn to_words(self) -> [u64; 4] {
        [self.offset, self.bytes, self.route as usize, self.tray.map_or(0, |Tray(number)| number + 1)].map(|n| n as u64)
    }

    #[inline(always)]
    pub fn from_words(words: &[u64; 4]) -> Parcel {
        let [offset, bytes, route, tray] = words.map(|word| word as usize);
        let route = if route == Route::Bypassed as usize { Route::Bypassed } else { Route::Cached };
        Parcel { tray: tray.checked_sub(1).map(Tray), offset, bytes, route }
    }
}
