use super::*;
use crate::head::roster::tests::roster_of;
use tutti::runtime::protocol::{Call, Direction, Pending, Picture};

fn id(rank: u32) -> ProcessId {
    ProcessId { job: 1, rank }
}

fn blocked(question: u32, epoch: u64) -> StallReport {
    StallReport {
        question,
        epoch,
        hope: None,
        calls: vec![Call { name: "MPI_Recv".into(), stack: Vec::new() }],
        picture: Picture::default(),
    }
}

/// Two ranks report, are asked, and answer; `change` alters the answer of rank 0.
fn is_reported(change: impl FnOnce(&mut StallReport, &mut Detector)) -> bool {
    let (roster, mut detector) = (roster_of(2), Detector::new(true, false));
    detector.note(id(0), blocked(0, 5));
    assert!(detector.step(&roster, Instant::now()).is_none());
    detector.note(id(1), blocked(0, 7));
    assert!(matches!(detector.step(&roster, Instant::now()), Some(Finding::Ask { question: 1, .. })));
    let mut answer = blocked(1, 5);
    change(&mut answer, &mut detector);
    detector.note(id(0), answer);
    detector.note(id(1), blocked(1, 7));
    matches!(detector.step(&roster, Instant::now()), Some(Finding::Report(Occasion::Deadlock, _)))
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
    let answers = (0..).map(id).zip(&reports).collect();
    let scene = Scene { occasion: Occasion::Signal, answers, circles: Vec::new(), samples: BTreeMap::new() };
    let text = report::write(&scene, &roster_of(4));
    let expected = "\
mpiexec: the job is still running
  ranks 0-2 are blocked in MPI_Recv
    receiving with tag 5 on ring: rank 0 from rank 1, rank 1 from rank 2, rank 2 from rank 0
    rank 1 has an unmatched message from rank 2 with tag 6 on ring (8 bytes): only the tag differs
  rank 3 is not blocked in MPI: computing or still communicating";
    assert_eq!(text, expected);
}

fn needing(question: u32, ranks: &[u32]) -> StallReport {
    let mut report = blocked(question, 5);
    report.picture.needs = ranks.iter().copied().map(id).collect();
    report
}

fn circles_of(needs: &[&[u32]]) -> Vec<Vec<u32>> {
    let reports: Vec<_> = needs.iter().map(|ranks| needing(0, ranks)).collect();
    let circles = circles::among(&(0..).map(id).zip(&reports).collect());
    circles.iter().map(|circle| circle.iter().map(|id| id.rank).collect()).collect()
}

#[test]
fn circles_are_found_behind_chains_and_dead_ends() {
    assert_eq!(circles_of(&[&[1, 2], &[3], &[3], &[9]]), [[0; 0]; 0]);
    assert_eq!(circles_of(&[&[0]]), [[0]]);
    assert_eq!(circles_of(&[&[3], &[], &[9, 1, 3], &[2]]), [[2, 3]]);
    assert_eq!(circles_of(&[&[1, 3], &[2], &[1], &[4], &[2, 0]]), [vec![1, 2], vec![0, 3, 4]]);
}

/// Ranks 0 and 1 need each other while rank 2 runs. `change` alters the second answer of rank 0.
fn reports_of_circle(survives_failures: bool, change: impl Fn(&mut StallReport)) -> Vec<String> {
    let (roster, mut detector) = (roster_of(3), Detector::new(true, survives_failures));
    let answer = |detector: &mut Detector, question| {
        let mut first = needing(question, &[1]);
        if question == 2 {
            change(&mut first);
        }
        detector.note(id(0), first);
        detector.note(id(1), needing(question, &[0]));
    };
    answer(&mut detector, 0);
    let mut texts = Vec::new();
    for second in 0..20 {
        match detector.step(&roster, Instant::now() + Duration::from_secs(second)) {
            Some(Finding::Ask { question: question @ ..=2, .. }) => answer(&mut detector, question),
            Some(Finding::Report(_, text)) => texts.push(text),
            _ => {}
        }
    }
    texts
}

#[test]
fn a_circle_is_reported_once_and_only_if_it_stands_still() {
    let expected = "\
mpiexec: deadlock: some ranks wait for each other, while the job goes on
  a circle: rank 0 waits for rank 1, which waits for rank 0
  ranks 0-1 are blocked in MPI_Recv
  rank 2 is not blocked in MPI: computing or still communicating";
    assert_eq!(reports_of_circle(false, |_| {}), [expected]);
    assert!(reports_of_circle(true, |_| {}).is_empty(), "a revocation may end it");
    assert!(reports_of_circle(false, |answer| answer.epoch += 1).is_empty(), "the rank moved");
    assert!(reports_of_circle(false, |answer| answer.question = 1).is_empty(), "it did not answer");
    let in_flight = vec![Traffic { peer: id(1), sent: 1, received: 0 }];
    assert!(reports_of_circle(false, |answer| answer.picture.traffic = in_flight.clone()).is_empty());
}
