//! A lane's step of progress: polls the transports, and carries out what the protocols have ordered.

use super::Lane;
use super::state::Order;
use crate::pml::packet::PollDepth;
use crate::pml::protocol::receiver;

impl Lane {
    /// True if anything happened.
    #[inline(always)]
    pub fn advance(&mut self, depth: PollDepth) -> bool {
        let received = self.transports.poll(depth, &mut self.state);
        self.obey();
        received | (!self.state.backlog.is_empty() && self.send_backlog())
    }

    /// Carries out what the protocols have ordered. It follows every event, before the lane is let go.
    #[inline(always)]
    pub fn obey(&mut self) {
        if !self.state.orders.is_empty() {
            self.obey_all();
        }
    }

    #[inline(never)]
    fn obey_all(&mut self) {
        while let Some(order) = self.state.orders.pop_front() {
            match order {
                Order::Control(peer, header, words) => self.send_words(peer, header, &words),
                Order::Invalidate => self.transports.shm.validity().invalidate(),
                Order::Choose(receive, rts) => _ = self.choose(receive, rts),
                Order::Get(receive, rts) => _ = self.get(receive, rts),
                Order::Read(receive, rts) => _ = self.read(receive, rts),
            }
        }
    }

    /// True if anything left.
    #[inline(never)]
    pub fn send_backlog(&mut self) -> bool {
        let has_sent = self.drain_backlog();
        self.obey();
        has_sent
    }

    /// For a process with nothing else to do: gets one message whose sender has not begun to send it, being busy outside
    /// the library. False if there is none.
    pub fn get_one_overdue(&mut self) -> bool {
        while let Some(receive) = self.gettable.pop() {
            if self.is_unbegun(receive) {
                self.state.on_rendezvous(receive, receiver::Event::Overdue, &[]);
                self.obey();
                return true;
            }
        }
        false
    }
}
