//! When a log is excused for starting up, and when an alarm is reported again.

use std::{fs::File, io::Write};

use jiff::Timestamp;
use tempfile::TempDir;

use super::*;
use crate::{
    agent::tail::{BACKLOG, Naming, Tail},
    cluster::protocol::{ContainerId, Log},
    domain::TrustState::{Trusted, Untrusted},
    trust::Corpus,
};

const USUAL: &str = "served a request";
const BANNER: &str = "copyright of the authors";

static MODEL: LazyLock<Arc<Model>> = LazyLock::new(|| {
    let (mut sampler, mut corpus) = (Sampler::default(), Corpus::default());
    (0..1000).for_each(|_| sampler.push(USUAL.as_bytes()));
    corpus.add("pod", sampler.take().unwrap());
    Arc::new(trust::learn(&corpus, None, 1).unwrap())
});

struct Container(Follower, TempDir);

impl Container {
    /// One that has started up and is scored.
    fn new() -> Self {
        let mut container = Self::assigned(Start::Beginning, false);
        container.0.score("1", &MODEL).unwrap();
        assert_eq!(container.logs(0, &[(40, BANNER), (80, USUAL)]), Trusted);
        container
    }

    fn assigned(start: Start, is_young: bool) -> Self {
        let folder = TempDir::new().unwrap();
        File::create(folder.path().join("0.log")).unwrap();
        let assignment = Assignment {
            container: ContainerId { pod: "pod".into(), name: "main".into() },
            log: Log::Container(String::new()),
            start,
            is_young,
            has_ended: false,
            is_excused: false,
            model: Some("1".into()),
            term: Timestamp::UNIX_EPOCH,
        };
        let source = Source::Container(Tail::new(folder.path().into(), Naming::Kubelet, start), Default::default());
        Self(Follower::new(assignment, source), folder)
    }

    /// Prints each of `lines` a number of times in the container's `run`.
    fn prints(&self, run: u32, lines: &[(usize, &str)]) {
        let mut file =
            File::options().create(true).append(true).open(self.1.path().join(format!("{run}.log"))).unwrap();
        for (times, line) in lines {
            file.write_all(format!("2027-01-02T10:00:00Z stdout F {line}\n").repeat(*times).as_bytes()).unwrap();
        }
    }

    /// The worst state that is reported once it has printed `lines`.
    fn logs(&mut self, run: u32, lines: &[(usize, &str)]) -> TrustState {
        self.prints(run, lines);
        // One poll ends where the container restarted.
        (0..2).for_each(|_| self.0.poll(BACKLOG));
        let state = self.0.report(false).unwrap().assessment.unwrap().state;
        self.excuse(self.0.assignment.is_excused);
        state
    }

    fn excuse(&mut self, is_excused: bool) {
        self.0.reassign(Assignment { is_excused, ..self.0.assignment.clone() }).unwrap();
    }
}

#[test]
fn a_banner_is_no_alarm_after_a_restart_in_place_and_is_one_without() {
    let mut container = Container::new();
    assert_eq!(container.logs(1, &[(40, BANNER), (20, USUAL)]), Trusted);
    assert_eq!(container.logs(1, &[(40, BANNER), (20, USUAL)]), Untrusted);
}

#[test]
fn the_last_lines_before_a_restart_still_count() {
    let mut container = Container::new();
    container.prints(0, &[(40, BANNER)]);
    assert_eq!(container.logs(1, &[(20, USUAL)]), Untrusted);
}

#[test]
fn another_model_excuses_nothing() {
    let mut container = Container::new();
    container.0.score("2", &MODEL).unwrap();
    assert_eq!(container.logs(0, &[(40, BANNER)]), Untrusted);
}

#[test]
fn a_first_model_or_a_new_agent_excuses_only_a_young_container_that_has_printed_little() {
    for (start, is_young, sampled, state) in [
        (Start::Recent, false, 60, Untrusted),
        (Start::Recent, true, 600, Untrusted),
        (Start::Recent, true, 5, Trusted),
        (Start::End, false, 0, Untrusted),
        (Start::End, true, 0, Trusted),
    ] {
        let mut container = Container::assigned(start, is_young);
        container.0.sample();
        container.prints(0, &[(sampled, USUAL)]);
        container.0.poll(BACKLOG);
        container.0.score("1", &MODEL).unwrap();
        assert_eq!(container.logs(0, &[(40, BANNER)]), state, "{start:?} {is_young} {sampled}");
    }
}

#[test]
fn a_container_that_restarted_with_the_agent_may_start_up() {
    let Container(before, folder) = Container::new();
    let start = Start::At(before.source.position());
    let source = Source::Container(Tail::new(folder.path().into(), Naming::Kubelet, start), Default::default());
    let mut container = Container(Follower::new(Assignment { start, ..before.assignment }, source), folder);
    container.0.score("1", &MODEL).unwrap();
    assert_eq!(container.logs(1, &[(40, BANNER), (20, USUAL)]), Trusted);
}

#[test]
fn the_charges_of_an_excused_time_end_with_it() {
    for (is_excused, afterwards) in [(true, Trusted), (false, Untrusted)] {
        let mut container = Container::new();
        container.excuse(is_excused);
        container.logs(0, &[(40, BANNER)]);
        container.excuse(false);
        assert_eq!(container.logs(0, &[(20, USUAL)]), afterwards);
        assert_eq!(container.logs(0, &[(40, BANNER)]), Untrusted);
    }
}

#[test]
fn a_new_leader_is_told_of_an_alarm_that_the_last_may_not_have_stored() {
    for (answers, term, model, is_repeated) in [
        (0, Timestamp::MAX, "1", true),
        (ANSWERS_TO_STORE - 1, Timestamp::MAX, "1", true),
        (ANSWERS_TO_STORE, Timestamp::MAX, "1", false),
        (0, Timestamp::MAX, "corrected", false),
        (0, Timestamp::UNIX_EPOCH, "1", false),
    ] {
        let mut container = Container::new();
        assert_eq!(container.logs(0, &[(40, BANNER)]), Untrusted);
        (0..answers).for_each(|_| container.excuse(false));
        let assignment = Assignment { term, model: Some(model.into()), ..container.0.assignment.clone() };
        container.0.reassign(assignment).unwrap();
        assert_eq!(container.0.is_alarmed(), is_repeated, "{answers} {term} {model}");
    }
}
