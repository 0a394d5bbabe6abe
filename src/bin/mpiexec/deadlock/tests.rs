use super::*;
use crate::head::roster::tests::roster_of;
use tutti::runtime::protocol::{Direction, Pending, Picture};

fn id(rank: u32) -> ProcessId {
    ProcessId { job: 1, rank }
}

fn blocked(question: u32, epoch: u64) -> StallReport {
    StallReport {
        question,
        epoch,
        hope: None,
        caller: None,
        picture: Picture { call: "MPI_Recv".into(), ..Picture::default() },
    }
}

/// Two ranks report, are asked, and answer; `change` alters the answer of rank 0.
fn is_reported(change: impl FnOnce(&mut StallReport, &mut Detector)) -> bool {
    let (roster, mut detector) = (roster_of(2), Detector::new(true));
    detector.note(id(0), blocked(0, 5));
    assert!(detector.step(&roster).is_none());
    detector.note(id(1), blocked(0, 7));
    assert!(matches!(detector.step(&roster), Some(Finding::Ask(1))));
    let mut answer = blocked(1, 5);
    change(&mut answer, &mut detector);
    detector.note(id(0), answer);
    detector.note(id(1), blocked(1, 7));
    matches!(detector.step(&roster), Some(Finding::Report(Occasion::Deadlock, _)))
}

#[test]
fn only_unchanged_answers_with_nothing_in_flight_are_a_deadlock() {
    let sent = |peer, sent| vec![Traffic { peer, sent, received: 0 }];
    assert!(is_reported(|_, _| {}));
    assert!(is_reported(|answer, _| answer.picture.traffic = sent(id(1), 0)));
    assert!(!is_reported(|answer, _| answer.epoch += 1), "the rank moved");
    assert!(!is_reported(|answer, _| answer.question = 0), "the report is older than the question");
    assert!(!is_reported(|answer, _| answer.hope = Some("file I/O".into())));
    assert!(!is_reported(|answer, _| answer.picture.traffic = sent(id(1), 1)), "a packet is in flight");
    assert!(
        !is_reported(|answer, _| answer.picture.traffic = sent(ProcessId { job: 2, rank: 0 }, 0)),
        "another job may send"
    );
    assert!(!is_reported(|_, detector| detector.note_departure(id(2), sent(id(0), 1))), "a finalized rank's packet");
    assert!(!is_reported(|_, detector| detector.note_end(id(2), Phase::Joined)), "a death may free someone");
}

#[test]
fn like_ranks_are_grouped_and_near_misses_named() {
    let pending = |direction, peer, tag| Pending {
        direction,
        peer: Some(id(peer)),
        tag: Some(tag),
        internal: false,
        context: 9,
        communicator: "ring".into(),
        bytes: 8,
    };
    let mut reports = [1, 2, 0].map(|peer| {
        let mut report = blocked(1, 0);
        report.picture.pending = vec![pending(Direction::Receive, peer, 5)];
        report
    });
    reports[1].picture.pending.extend([pending(Direction::Unmatched, 2, 6), pending(Direction::Unmatched, 0, 6)]);
    let text = report::write(Occasion::Signal, &(0..).map(id).zip(&reports).collect(), &roster_of(4));
    let expected = "\
mpiexec: the job is still running
  ranks 0-2 are blocked in MPI_Recv
    receiving with tag 5 on ring: rank 0 from rank 1, rank 1 from rank 2, rank 2 from rank 0
    rank 1 has an unmatched message from rank 2 with tag 6 on ring (8 bytes): only the tag differs
  rank 3 is not blocked in MPI: computing or still communicating";
    assert_eq!(text, expected);
}
