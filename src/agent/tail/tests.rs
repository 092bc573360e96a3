//! Rotation, restarts and floods, on real files.

use std::io::Write;

use proptest::prelude::*;

use super::*;

fn append(path: &Path) -> File {
    File::options().create(true).append(true).open(path).unwrap()
}

fn poll(tail: &mut Tail, into: &mut Vec<String>) -> bool {
    let run = tail.restarts();
    let gap = tail.poll(BACKLOG, |record| into.push(String::from_utf8_lossy(record).into())).unwrap();
    if tail.restarts() == run { gap } else { gap | poll(tail, into) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Poll,
    Rotate,
    RestartContainer,
    RestartAgent,
}

const STEPS: [Step; 4] = [Step::Poll, Step::Rotate, Step::RestartContainer, Step::RestartAgent];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_record_is_lost_or_repeated_by_rotation_or_restarts(
        steps in prop::collection::vec(prop::sample::select(&STEPS[..]), 1..40),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let (mut restart, mut written, mut read) = (0, Vec::new(), Vec::new());
        let path = |restart: u32| folder.path().join(format!("{restart}.log"));
        let mut file = append(&path(0));
        let mut tail = Tail::new(folder.path().into(), Naming::Kubelet, Start::Beginning);
        poll(&mut tail, &mut read);
        for (number, step) in steps.into_iter().enumerate() {
            // Each step happens in the middle of a record.
            written.push(format!("line {number}"));
            write!(file, "line").unwrap();
            match step {
                Step::Poll => prop_assert!(!poll(&mut tail, &mut read)),
                Step::Rotate => fs::rename(path(restart), path(restart).with_extension(format!("log.{number:03}")))?,
                Step::RestartContainer => restart += 1,
                Step::RestartAgent if tail.open.is_none() => {}
                Step::RestartAgent => tail = Tail::new(tail.folder.clone(), tail.naming, Start::At(tail.position())),
            }
            writeln!(file, " {number}").unwrap();
            file = append(&path(restart));
        }
        prop_assert!(!poll(&mut tail, &mut read));
        prop_assert_eq!(read, written);
    }
}

#[test]
fn a_flood_is_passed_over_as_a_gap_and_leaves_no_torn_record() {
    let folder = tempfile::tempdir().unwrap();
    let (mut file, mut read) = (append(&folder.path().join("0.log")), Vec::new());
    let mut tail = Tail::new(folder.path().into(), Naming::Kubelet, Start::Beginning);
    writeln!(file, "first").unwrap();
    assert!(!poll(&mut tail, &mut read));
    writeln!(file, "{}\nlast", "x".repeat(10 << 20)).unwrap();
    assert!(poll(&mut tail, &mut read));
    assert_eq!(read, ["first", "last"]);
}

#[test]
fn floods_share_one_budget_and_quiet_logs_take_nothing_from_it() {
    let limit = |floods| fair_limit([vec![0; 100], vec![u64::MAX; floods]].concat());
    assert_eq!([0, 1, 4, 64].map(limit), [BACKLOG, BACKLOG, BACKLOG, ROUND / 64]);
}

#[test]
fn a_long_record_is_cut_and_odd_bytes_pass() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("0.log"), [&vec![b'x'; 3 << 20][..], b"\n\xff\r\n"].concat()).unwrap();
    let mut lengths = Vec::new();
    Tail::new(folder.path().into(), Naming::Kubelet, Start::Beginning)
        .poll(BACKLOG, |it| lengths.push(it.len()))
        .unwrap();
    assert_eq!(lengths, [RECORD_LIMIT, 2]);
}

#[test]
fn syslog_is_followed_through_both_kinds_of_logrotate() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut read) = (|name: &str| folder.path().join(name), Vec::new());
    let mut file = append(&path("auth.log"));
    fs::write(path("auth.log.2.gz"), "packed\n").unwrap();
    writeln!(file, "history").unwrap();
    let mut tail = Tail::new(folder.path().into(), Naming::Syslog(&["auth.log"]), Start::End);
    poll(&mut tail, &mut read);

    // The new file is there before the writer is told of it.
    fs::rename(path("auth.log"), path("auth.log.1")).unwrap();
    let mut next = append(&path("auth.log"));
    poll(&mut tail, &mut read);
    writeln!(file, "late").unwrap();
    writeln!(next, "after renaming").unwrap();
    poll(&mut tail, &mut read);

    fs::copy(path("auth.log"), path("auth.log.1")).unwrap();
    next.set_len(0).unwrap();
    writeln!(next, "truncated").unwrap();
    poll(&mut tail, &mut read);
    assert_eq!(read, ["late", "after renaming", "truncated"]);
}

#[test]
fn a_run_that_ended_before_the_first_poll_is_read_and_kept_apart_from_the_next() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("0.log"), "failed\n").unwrap();
    fs::write(folder.path().join("1.log"), "banner\n").unwrap();
    let mut tail = Tail::new(folder.path().into(), Naming::Kubelet, Start::Beginning);
    for expected in ["failed", "banner"] {
        let mut read = Vec::new();
        tail.poll(BACKLOG, |record| read.push(record.to_vec())).unwrap();
        assert_eq!(read, [expected.as_bytes()]);
    }
}

#[test]
fn a_place_that_is_gone_is_a_gap() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("3.log"), "new\n").unwrap();
    let (mut tail, mut read) =
        (Tail::new(folder.path().into(), Naming::Kubelet, Start::At(Position(1, 9))), Vec::new());
    assert!(poll(&mut tail, &mut read));
    assert_eq!(read, ["new"]);
}
