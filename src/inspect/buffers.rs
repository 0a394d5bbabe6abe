//! Checks that a buffer is left alone while a send or receive uses it.

use super::{calls, stop_job};
use crate::datatype::Buffer;
use crate::os::call;
use crate::os::lock::Guarded;
use crate::runtime::sites::Site;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::rc::Rc;

/// Each run's end and owner, by its start.
type Owners = BTreeMap<usize, (usize, Rc<Owner>)>;

/// The call that made a request.
struct Owner {
    /// Such as `MPI_Isend to rank 1 with tag 5 on MPI_COMM_WORLD`.
    text: String,
    site: Rc<Site>,
}

/// The memory of pending receives.
static RECEIVING: Guarded<RefCell<Owners>> = Guarded::new(RefCell::new(BTreeMap::new()));

/// A request's hold on the program's buffer.
pub struct Loan {
    buffer: Buffer,
    is_send: bool,
    owner: Rc<Owner>,
    state: Cell<State>,
}

#[derive(Clone, Copy)]
enum State {
    Idle,
    Sending { digest: u64 },
    Receiving,
}

impl Loan {
    pub(super) fn new(buffer: &Buffer, is_send: bool, text: String) -> Rc<Self> {
        let owner = Rc::new(Owner { text, site: calls::current_site().unwrap_or_default() });
        Rc::new(Self { buffer: buffer.clone(), is_send, owner, state: Cell::new(State::Idle) })
    }

    /// The operation starts.
    #[cold]
    pub fn begin(&self) {
        if self.is_send {
            return self.state.set(State::Sending { digest: digest(&self.buffer) });
        }
        require_free(&self.buffer, &self.owner.text);
        RECEIVING.borrow_mut().extend(runs(&self.buffer).map(|run| (run.start, (run.end, self.owner.clone()))));
        self.state.set(State::Receiving);
    }

    /// The program learns that the operation is complete.
    #[cold]
    pub fn end(&self) {
        if matches!(self.state.get(), State::Sending { digest: before } if before != digest(&self.buffer)) {
            let fault =
                format!("the buffer of {} was changed before {} completed it", self.owner.text, call::current());
            stop_job(&fault, [self.owner.site.cite(), calls::cite_current()]);
        }
        self.release();
    }

    /// Stops watching, with no look at memory that may be gone.
    pub fn release(&self) {
        if let State::Receiving = self.state.replace(State::Idle) {
            let mut receiving = RECEIVING.borrow_mut();
            runs(&self.buffer).for_each(|run| _ = receiving.remove(&run.start));
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.release();
    }
}

/// `receive` is about to fill `buffer`.
pub(super) fn require_free(buffer: &Buffer, receive: &str) {
    let receiving = RECEIVING.borrow();
    let holder = |run: Range<usize>| receiving.range(..run.end).next_back().filter(|(_, (end, _))| *end > run.start);
    if let Some((_, (_, owner))) = runs(buffer).find_map(holder) {
        let fault = format!("the buffer of {receive} overlaps that of a pending {}", owner.text);
        stop_job(&fault, [calls::cite_current(), owner.site.cite()]);
    }
}

/// The call that made the request which is to fill `buffer`, if a request is.
pub(super) fn requester_of(buffer: &Buffer) -> Option<Rc<Site>> {
    RECEIVING.borrow().get(&runs(buffer).next()?.start).map(|(_, owner)| owner.site.clone())
}

pub(super) fn require_apart(sent: &Buffer, received: &Buffer) {
    let written: BTreeMap<_, _> = runs(received).map(|run| (run.start, run.end)).collect();
    if runs(sent).any(|run| written.range(..run.end).next_back().is_some_and(|(_, &end)| end > run.start)) {
        let name = call::current().trim_end_matches("_c");
        let fault = format!("the send and receive buffers of {name} overlap: {name}_replace takes one buffer for both");
        stop_job(&fault, [calls::cite_current()]);
    }
}

/// The addresses that hold data, so that interleaved buffers do not overlap.
fn runs(buffer: &Buffer) -> impl Iterator<Item = Range<usize>> {
    let base = buffer.base().addr();
    buffer.layout().runs(0..buffer.bytes()).map(move |run| {
        let start = base.wrapping_add_signed(run.displacement);
        start..start.saturating_add(run.length)
    })
}

fn digest(buffer: &Buffer) -> u64 {
    const PIECE: usize = 4096;
    if buffer.is_on_device() {
        // The send itself reports a buffer that cannot be read.
        return buffer.packed_copy().map_or(0, |copy| digest(&copy));
    }
    let (mut hasher, mut piece) = (DefaultHasher::new(), [0; PIECE]);
    for offset in (0..buffer.bytes()).step_by(PIECE) {
        let piece = &mut piece[..PIECE.min(buffer.bytes() - offset)];
        buffer.pack(offset, piece);
        hasher.write(piece);
    }
    hasher.finish()
}
