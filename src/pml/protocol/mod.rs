//! How a message gets from its send to its receive, with no I/O: events go in, and actions come out.
//!
//! ```text
//! eager       Eager ------------------------->
//! pipeline    RTS ---> <--- CTS     Data, Data, ... --->
//! get         RTS ---> (the receiver reads the sender's memory) <--- FIN
//! direct      RTS ---> <--- CTS     (the fabric carries it from buffer to buffer)
//! ```
//! The last three are the rendezvous protocols. The receiver chooses among them, once it has matched the RTS.

pub mod receiver;
pub mod select;
pub mod sender;
#[cfg(test)]
mod simulation;
