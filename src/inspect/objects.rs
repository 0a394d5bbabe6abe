//! Checks the calls on files and windows.

use super::collectives::{self, Subject};
use super::signature::Signature;
use super::{Outline, calls, is_checking, stop_job};
use crate::datatype::{Buffer, Datatype};
use crate::os::call;
use crate::pml::Channel;
use std::fmt::Display;
use std::rc::Rc;

/// The name and value of an argument that all ranks must pass alike.
pub type Alike<'a> = (&'static str, &'a dyn Display);

/// The program makes a collective call that moves no data between ranks. `object` describes the file or window that
/// `channel` serves, or the communicator that it is made from. Only a blocking call may wait for the check.
#[inline]
pub fn collective_on(channel: &Rc<Channel>, object: impl FnOnce() -> String, alike: &[Alike], is_blocking: bool) {
    if is_checking() {
        let alike = alike.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        collectives::check(channel, Subject { object: object(), alike }, &Outline::default(), is_blocking, || ());
    }
}

/// The current call moves `buffer` to or from a place that holds `datatype`s, which `role` names. Under `--check`.
#[cold]
pub fn check_access(buffer: &Buffer, role: &str, datatype: &Datatype, object: impl FnOnce() -> String) {
    let given = Signature::of(buffer);
    if !given.can_be_received_as(datatype) {
        let (call, object, expected) = (call::current(), object(), super::signature::describe(datatype));
        let fault = format!(
            "the types of {call} differ, on {object}: the buffer holds {}, but {role} is {expected}",
            given.text
        );
        stop_job(&fault, [calls::cite_current()]);
    }
}
