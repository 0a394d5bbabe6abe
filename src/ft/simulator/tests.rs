//! The campaigns: every order of events in small groups, deaths at every step, and random storms in large groups.

use super::members::{Flaw, Relay, Voter};
use super::world::{Member, Verdict, World};
use crate::ft::{Ending, Seat, View};
use fastrand::Rng;

fn voters(size: u32, agreements: usize, ending: Option<Ending>, flaw: Option<Flaw>) -> World<Voter> {
    World::new(size, |seat| Voter::new(View::new(seat, size), agreements, ending, flaw))
}

fn relays(size: u32, revokers: &[u32]) -> World<Relay> {
    World::new(size, |seat| Relay::new(View::new(seat, size), revokers.contains(&seat.0)))
}

/// Follows a random schedule to its end. At each step, also tries the death of each member, to a depth of `deaths`.
fn kill_at_every_step<M: Member>(mut world: World<M>, deaths: usize, random: &mut Rng) -> Verdict {
    let slow = Seat(random.u32(..6));
    loop {
        if deaths > 0 {
            for victim in world.survivors() {
                let mut branch = world.clone();
                branch.kill(victim);
                kill_at_every_step(branch, deaths - 1, random)?;
            }
        }
        if !world.step(random, |seat| seat == slow) {
            return world.judge();
        }
    }
}

/// Kills `deaths` members within about `span` steps, mostly near the root. Returns the number of messages.
fn storm<M: Member>(mut world: World<M>, size: u32, deaths: u32, span: u32, seed: u64) -> Result<usize, String> {
    let random = &mut Rng::with_seed(seed);
    let slow = random.u32(..7);
    let is_slow = |seat: Seat| seat.0 % 7 == slow;
    let mut pause = span;
    for _ in 0..deaths {
        for _ in 0..random.u32(..=pause) {
            world.step(random, is_slow);
        }
        let reach = if random.bool() { size } else { size.min(deaths + 2) };
        world.kill(Seat(random.u32(..reach)));
        pause = size << random.u32(..2);
    }
    while world.step(random, is_slow) {}
    world.judge().map(|()| world.sent).map_err(|fault| format!("{fault} ({size} members, seed {seed})"))
}

#[test]
fn an_agreement_holds_in_every_order_of_events() {
    // Two deaths among five make 625,573 states, which take a minute without optimisation.
    let among_five = if cfg!(debug_assertions) { 1 } else { 2 };
    for (size, deaths) in [(1, 0), (2, 1), (3, 2), (4, 2), (5, among_five)] {
        voters(size, 1, None, None).explore(deaths).unwrap();
    }
}

#[test]
fn endings_and_revocations_hold_in_every_order_of_events() {
    voters(3, 1, Some(Ending::Stay), None).explore(2).unwrap();
    voters(3, 0, Some(Ending::Depart), None).explore(2).unwrap();
    relays(3, &[0, 2]).explore(2).unwrap();
}

#[test]
fn one_and_two_deaths_at_every_step() {
    let random = &mut Rng::with_seed(1);
    for size in 1..=5 {
        kill_at_every_step(voters(size, 1, Some(Ending::Stay), None), 2, random).unwrap();
        kill_at_every_step(voters(size, 0, Some(Ending::Depart), None), 2, random).unwrap();
        kill_at_every_step(relays(size, &[size / 2]), 2, random).unwrap();
    }
}

#[test]
fn random_storms_in_small_groups() {
    for seed in 0..1500 {
        let size = 2 + seed as u32 % 23;
        let deaths = 1 + (seed / 23) as u32 % size;
        let ending = if seed % 2 == 0 { Ending::Stay } else { Ending::Depart };
        storm(voters(size, 3, Some(ending), None), size, deaths, 14 * size, seed).unwrap();
        if seed % 4 == 0 {
            storm(relays(size, &[size - 1]), size, deaths, 6 * size, seed).unwrap();
        }
    }
}

#[test]
fn random_storms_in_large_groups_cost_few_more_messages() {
    for (size, deaths, seeds) in [(100, 30, 0..10), (1000, 20, 0..3), (10_000, 10, 0..1)] {
        for seed in seeds {
            let sent = storm(voters(size, 2, Some(Ending::Stay), None), size, deaths, 4 * size, seed).unwrap();
            let (failure_free, repairs) = (2 * size, 4 * deaths * deaths);
            assert!(sent <= 3 * (failure_free + repairs) as usize, "{sent} messages among {size}, seed {seed}");
        }
    }
    storm(relays(10_000, &[0, 4321]), 10_000, 3, 1000, 1).unwrap();
}

#[test]
fn without_deaths_the_cost_is_as_stated() {
    for size in (1..=70).chain([1000, 10_000]) {
        let mut world = voters(size, 1, None, None);
        let steps = world.run_in_lockstep();
        world.judge().unwrap();
        assert_eq!(world.sent, 2 * (size as usize - 1));
        assert!(steps <= 2 * size.ilog2(), "{steps} steps among {size}");
    }
    for size in (1..=70).chain([1000]) {
        let mut world = relays(size, &[0]);
        world.run_in_lockstep();
        world.judge().unwrap();
        let log = size.next_power_of_two().ilog2();
        assert!(world.sent <= (size * (2 * log + 3)) as usize, "{} messages among {size}", world.sent);
    }
}

#[test]
fn broken_variants_are_caught() {
    for (flaw, ending, violated) in [
        (Flaw::HidesDecision, None, "agreement"),
        (Flaw::IgnoresLateAskers, None, "termination"),
        (Flaw::LeavesEarly, Some(Ending::Stay), "termination"),
    ] {
        let verdict = kill_at_every_step(voters(5, 1, ending, Some(flaw)), 2, &mut Rng::with_seed(1));
        assert!(verdict.as_ref().is_err_and(|fault| fault.starts_with(violated)), "{flaw:?}: {verdict:?}");
    }
}
