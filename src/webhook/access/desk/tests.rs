use super::*;
use crate::domain::{AccessRequest, Agent, DataKind, DataObject, Verb};

fn desk() -> (Desk, mpsc::Receiver<Note>) {
    let (notes, noted) = mpsc::channel(64);
    (Desk::new(Gate::shipped().unwrap(), notes), noted)
}

fn told(noted: &mut mpsc::Receiver<Note>) -> Vec<Note> {
    std::iter::from_fn(|| noted.try_recv().ok()).collect()
}

#[test]
fn a_retried_denial_is_listed_again_only_after_five_minutes() {
    let (desk, mut noted) = desk();
    let mut is_listed = |second, about: &str| {
        let (time, door, mode) = (Time(Timestamp::from_second(second).unwrap()), Door::Admission, Mode::Enforce);
        let denial = Denial { time, identity: "eve".into(), door, mode, cause: None, message: second.to_string() };
        desk.list(List::Aims, &Policy::default(), denial, about);
        told(&mut noted).iter().any(|note| matches!(note, Note::Listed(..)))
    };
    let tries = [(1000, "pin"), (1001, "pin"), (1002, "scheduler"), (1299, "pin"), (1300, "pin")];
    assert_eq!(tries.map(|(second, about)| is_listed(second, about)), [true, false, true, false, true]);
}

#[test]
fn a_request_that_is_not_to_be_remembered_waits_for_no_reader_and_leaves_no_note() {
    let (desk, mut noted) = desk();
    let (at, policies) = (Timestamp::UNIX_EPOCH, [Arc::new(Policy::default())]);
    let (agent, secret) =
        (Agent { name: "alice".into(), groups: vec![] }, DataObject::named(DataKind::Secrets, "n", "s"));
    let request = AccessRequest { at, agent, verb: Verb::Mount, objects: vec![secret], workload: None };
    let decide =
        |memory| desk.decide(Door::Admission, &policies, Inquiry::of(&request), memory).decision.unwrap().cause;

    let reader = desk.history.read();
    assert_eq!(decide(Memory::Nothing), Cause::Learning);
    assert!(!reader.knows("alice") && told(&mut noted).is_empty());
    drop(reader);

    assert_eq!(decide(Memory::Whole), Cause::Learning);
    assert!(desk.history.read().knows("alice"));
    assert!(matches!(told(&mut noted)[0], Note::Observed(_)));
}
