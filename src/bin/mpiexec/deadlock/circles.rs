//! Finds ranks that wait for each other, whatever the rest of the job does.

use super::Answers;
use std::collections::{BTreeMap, BTreeSet};
use tutti::runtime::ProcessId;
use tutti::runtime::protocol::StallReport;

/// Each rank waits for the next, and the last for the first, which is the lowest.
pub type Circle = Vec<ProcessId>;

/// Circles that share no rank, and at least one if there is any. They are deadlocks if the answers hold at one instant.
pub fn among(answers: &Answers) -> Vec<Circle> {
    let needs = |id: ProcessId| {
        let is_stuck =
            move |other: &ProcessId| answers.get(other).is_some_and(|it| is_quiet((id, answers[&id]), (*other, it)));
        answers[&id].picture.needs.iter().copied().filter(is_stuck)
    };
    let (mut circles, mut done) = (Vec::new(), BTreeSet::new());
    for &start in answers.keys() {
        // Depth first. Each rank of the path has its place in it, and the needs that are yet to be followed.
        let (mut path, mut places) = (vec![(start, needs(start))], BTreeMap::from([(start, 0)]));
        while let Some((id, rest)) = path.last_mut().filter(|_| !done.contains(&start)) {
            let Some(next) = rest.find(|next| !done.contains(next)) else {
                done.insert(*id);
                path.pop();
                continue;
            };
            let place = *places.entry(next).or_insert(path.len());
            if place == path.len() {
                path.push((next, needs(next)));
                continue;
            }
            let mut circle: Circle = path.drain(place..).map(|(id, _)| id).collect();
            done.extend(&circle);
            let lowest = (0..circle.len()).min_by_key(|&index| circle[index]).unwrap_or(0);
            circle.rotate_left(lowest);
            circles.push(circle);
        }
    }
    circles
}

/// Whether the network holds no packet between the two.
fn is_quiet((one, of_one): (ProcessId, &StallReport), (other, of_other): (ProcessId, &StallReport)) -> bool {
    let counts = |report: &StallReport, peer| {
        report.picture.traffic.iter().find(|row| row.peer == peer).map_or((0, 0), |row| (row.sent, row.received))
    };
    let ((sent_by_one, received_by_one), (sent_by_other, received_by_other)) =
        (counts(of_one, other), counts(of_other, one));
    sent_by_one <= received_by_other && sent_by_other <= received_by_one
}
