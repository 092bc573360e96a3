use super::*;
use crate::{
    access::{
        Classifier, DAY, Seconds,
        features::FEATURES,
        training::{self, Lessons},
    },
    domain::{DataKind, DataObject, Verb},
};

fn time(seconds: Seconds) -> Timestamp {
    Timestamp::from_second(seconds.into()).unwrap()
}

fn secret(name: &str) -> DataObject {
    DataObject::named(DataKind::Secrets, "shop", name)
}

/// A request whose row tells it from all others.
fn scored(subject: &str, at: Seconds, denied: bool) -> Scored {
    let objects = vec![Key::object(&secret(&format!("at-{at}")), Verb::Mount)];
    Scored { subject: Key::subject(subject), at, denied, objects, row: [at as f32; FEATURES] }
}

/// Each of twelve identities is allowed a request at `at`, and denied one a second later.
fn crowd(recent: &mut Recent, at: Seconds) -> Vec<String> {
    let names = Vec::from_iter((0..12).map(|number| format!("user-{at}-{number}")));
    for name in &names {
        recent.note(scored(name, at, false));
        recent.note(scored(name, at + 1, true));
    }
    names
}

fn dismiss_crowd(knowledge: &mut Knowledge, at: Seconds) {
    let mut recent = Recent::default();
    let names = crowd(&mut recent, at);
    let findings = Vec::from_iter(names.iter().map(|name| (time(at + 9), Finding::Dismissed(name))));
    assert!(knowledge.learn(&recent, &findings));
}

/// Retrains in name only, with the verdict given.
fn attempt(knowledge: &mut Knowledge, has_regressed: bool) {
    let trial = Trial { labelled: Default::default(), generated: Default::default(), has_regressed };
    knowledge.conclude(&knowledge.syllabus().unwrap(), trial, vec![knowledge.promotions as u8], time(0));
}

#[test]
fn a_ruling_labels_the_episode_before_it_and_nothing_else() {
    let mut recent = Recent::default();
    for (at, denied) in [(DAY, true), (3 * DAY, false), (3 * DAY + 1, true), (3 * DAY + 2, true), (4 * DAY, true)] {
        recent.note(scored("eve", at, denied));
    }
    recent.note(scored("bob", 3 * DAY + 3, false));
    let counts = |ruled_at, finding| {
        let mut knowledge = Knowledge::default();
        knowledge.learn(&recent, &[(time(ruled_at), finding)]);
        knowledge.counts()
    };
    let leaked = |since| Finding::Leaked(vec![secret(&format!("at-{}", 3 * DAY + 3))], time(since));
    assert_eq!(counts(3 * DAY + 9, Finding::Dismissed("eve")), (2, 0));
    assert_eq!(counts(3 * DAY + 9, Finding::Confirmed("eve")), (0, 3));
    assert_eq!(counts(3 * DAY + 9, Finding::Dismissed("bob")), (0, 0));
    assert_eq!(counts(12 * DAY, Finding::Confirmed("eve")), (0, 0));
    assert_eq!(counts(3 * DAY + 9, leaked(0)), (0, 1));
    assert_eq!(counts(3 * DAY + 9, leaked(3 * DAY + 4)), (0, 0));
}

#[test]
fn a_ruling_counts_once_and_a_later_one_overturns_it() {
    let (mut recent, mut knowledge) = (Recent::default(), Knowledge::default());
    recent.note(scored("eve", 1, true));
    let findings = [(time(9), Finding::Dismissed("eve")), (time(5), Finding::Confirmed("eve"))];
    assert!(knowledge.learn(&recent, &findings[1..]));
    assert!(knowledge.learn(&recent, &findings));
    assert!(!knowledge.learn(&recent, &findings));
    assert_eq!(knowledge.counts(), (1, 0));
}

#[test]
fn a_flood_neither_displaces_a_denial_nor_outgrows_a_configmap() {
    let (mut recent, mut knowledge) = (Recent::default(), Knowledge::default());
    recent.note(scored("eve", 1, true));
    (2..100).for_each(|at| recent.note(scored("eve", at, false)));
    let names = Vec::from_iter((0..5000).map(|number| format!("user-{number}")));
    names.iter().for_each(|name| (200..202).for_each(|at| recent.note(scored(name, at, false))));
    assert!(knowledge.learn(&recent, &[(time(300), Finding::Dismissed("eve"))]));

    knowledge.learn(&recent, &Vec::from_iter(names.iter().map(|name| (time(301), Finding::Confirmed(name)))));
    assert_eq!(knowledge.counts(), (0, MOST_CASES));
    assert!(knowledge.to_bytes().len() < 300_000);
}

#[test]
fn retraining_waits_for_new_cases_and_a_failed_model_never_serves() {
    let mut knowledge = Knowledge::default();
    assert!(knowledge.syllabus().is_none());
    dismiss_crowd(&mut knowledge, 100);
    attempt(&mut knowledge, true);
    assert!(knowledge.serving().is_none() && knowledge.syllabus().is_none());
    dismiss_crowd(&mut knowledge, 200);
    attempt(&mut knowledge, false);
    assert_eq!(knowledge.serving().unwrap().number, 1);
}

#[test]
fn a_rollback_serves_the_model_before_and_forgets_what_the_last_one_learned() {
    let mut knowledge = Knowledge::default();
    for at in [100, 200] {
        dismiss_crowd(&mut knowledge, at);
        attempt(&mut knowledge, false);
    }
    let mut knowledge = Knowledge::from_bytes(&knowledge.to_bytes()).unwrap();
    assert_eq!(knowledge.roll_back().unwrap().number, 2);
    assert_eq!((knowledge.serving().unwrap().onnx.as_slice(), knowledge.counts()), ([0].as_slice(), (12, 0)));
    assert!(knowledge.syllabus().is_none(), "nothing is left that would bring it back");

    dismiss_crowd(&mut knowledge, 300);
    let (overtaken, trial) = (knowledge.syllabus().unwrap(), knowledge.attempt().unwrap().trial.clone());
    knowledge.roll_back().unwrap();
    knowledge.conclude(&overtaken, trial, Vec::new(), time(0));
    assert!(knowledge.roll_back().is_none(), "a retraining that began before a rollback is void");
}

#[test]
fn other_bytes_are_an_error() {
    let bytes = Knowledge::default().to_bytes();
    assert!(matches!(Knowledge::from_bytes(&bytes[..bytes.len() - 1]), Err(ReadError::Corrupt)));
    assert!(matches!(Knowledge::from_bytes(&[9]), Err(ReadError::Format(9))));
    assert!(matches!(Knowledge::from_bytes(&[1, 1, 1, b'x']), Err(ReadError::Features)));
}

/// A knowledge base in which each of twelve identities has `rows`.
fn ruled(rows: &[Row], misuse: bool) -> Syllabus {
    let subjects = (0..12).map(|number| Key::subject(&format!("user-{number}")));
    let case = |subject| rows.iter().map(move |&row| Case { subject, row, misuse, ruled_at: time(1) });
    Syllabus::new(&Vec::from_iter(subjects.flat_map(case)), None, time(1)).unwrap()
}

/// A person's requests in a sixth and a seventh new namespace within a day.
fn roaming() -> Vec<Row> {
    let row = |week: f32| {
        let mut row = [0.0; FEATURES];
        row[..9].copy_from_slice(&[1.0, 1.0, 3.0, week - 0.75, week, 4.0, week - 0.75, 3.0, week]);
        row[FEATURES - 2..].copy_from_slice(&[2.0, 7.0]);
        row
    };
    vec![row(6.0), row(7.0)]
}

#[test]
fn what_people_dismissed_is_no_longer_denied() {
    assert_eq!(Classifier::shipped().unwrap().denies(&roaming()).unwrap(), [true, true]);
    let (trial, onnx) = ruled(&roaming(), false).retrain_against(100).unwrap();
    assert!(trial.is_passed(), "{trial:?}");
    assert_eq!(Classifier::load(&onnx).unwrap().denies(&roaming()).unwrap(), [false, false]);
}

#[test]
fn a_model_that_is_worse_on_either_kind_of_held_out_data_fails() {
    let mut lessons = Lessons::default();
    for (row, misuse) in training::stories(2).take(200).flatten() {
        lessons.add(row, misuse, if misuse { 1e-4 } else { 1.0 });
    }
    let lax = lessons.fit(1).unwrap();
    let trial = ruled(&roaming(), false).test(&lax, 100).unwrap();
    assert!(trial.labelled[1].false_denials < trial.labelled[0].false_denials && !trial.is_passed(), "{trial:?}");
    let trial = ruled(&roaming(), true).test(&lax, 0).unwrap();
    assert!(!trial.has_regressed && !trial.is_passed(), "{trial:?}");
}
