//! What people's rulings do.

use super::*;
use crate::api::{Action, TrustOverrideSpec};

impl World {
    /// A ruling on `web` that stands for a day.
    fn rule(&mut self, action: Action) {
        let (workload, author, stands_for) = (Some(web()), Some("ops".into()), Some(Period::hours(24)));
        let spec = TrustOverrideSpec { action, workload, author, stands_for, ..TrustOverrideSpec::default() };
        let mut ruling = TrustOverride::new(&format!("{action:?}").to_lowercase(), spec);
        ruling.metadata.creation_timestamp = Some(self.now.into());
        self.snapshot.rulings.push(ruling.into());
        self.wait(1);
    }

    /// The state once the pod `first` has behaved well after this many seconds.
    fn state_after(&mut self, seconds: u32) -> TrustState {
        self.wait(seconds);
        self.report("first", "node", Trusted, 95);
        self.status().state
    }
}

#[test]
fn accepting_lifts_earlier_findings_and_no_later_ones() {
    let mut world = World::trusted();
    world.report("first", "node", Untrusted, 10);
    world.rule(Action::Accept);
    assert_eq!((world.status().state, world.status().findings[0].accepted_by.as_deref()), (Trusted, Some("ops")));
    assert!(matches!(world.lesson(), Some(Lesson::Accepted(_))));

    // The outdated model's scores do not count; those of the corrected one do.
    world.report("first", "node", Untrusted, 10);
    assert_eq!(world.status().state, Trusted);
    Arc::make_mut(world.snapshot.models.get_mut(&stream("v1")).unwrap()).version = "2".into();
    world.wait(1);
    world.report("first", "node", Untrusted, 10);
    assert_eq!((world.status().state, world.status().findings.len()), (Untrusted, 2));
}

#[test]
fn a_quarantine_holds_every_pod_until_it_expires_or_is_deleted() {
    let mut world = World::trusted();
    world.rule(Action::Quarantine);
    assert!(world.status().findings[0].blames("first", Timestamp::MIN, world.now));
    let why = &world.status().conditions[0].message;
    assert!(why.starts_with("ops quarantined it") && why.ends_with("kubectl delete trustoverride quarantine"), "{why}");

    world.rule(Action::Accept);
    world.ledger = Ledger::new(world.now);
    assert_eq!(world.wait(1), 0, "neither accepting nor a new leader changes anything");
    assert_eq!([23 * 3600, 3600].map(|seconds| world.state_after(seconds)), [Untrusted, Trusted]);

    world.rule(Action::Quarantine);
    assert_eq!(world.status().state, Untrusted);
    world.snapshot.rulings.clear();
    assert_eq!((world.state_after(1), world.status().findings.len()), (Trusted, 0));
}

#[test]
fn a_quarantine_remembers_a_pod_that_leaves_its_workload() {
    let mut world = World::trusted();
    world.rule(Action::Quarantine);
    world.snapshot.pods.clear();
    world.wait(1);
    assert!(world.status().findings[0].names("first"));
}

#[test]
fn a_confirmed_finding_stands_as_long_as_its_ruling_even_if_it_had_lapsed() {
    let mut world = World::trusted();
    world.report("first", "node", Untrusted, 10);
    assert_eq!(world.state_after(3600), Trusted);
    world.rule(Action::Confirm);
    assert_eq!([23 * 3600, 3600].map(|seconds| world.state_after(seconds)), [Untrusted, Trusted]);

    world.rule(Action::Confirm);
    assert!(world.status().conditions[0].message.contains("ops confirmed it"));
    world.snapshot.rulings.clear();
    assert_eq!(world.state_after(1), Trusted);
}

#[test]
fn what_was_confirmed_is_not_learned_from_a_new_image_nor_by_accepting() {
    let mut world = World::trusted();
    world.report("first", "node", Untrusted, 10);
    world.start("second", "v2");
    world.logs("second", 1000);
    world.rule(Action::Confirm);
    world.logs("second", 1000);
    world.wait(7200);
    assert!(world.lesson().is_none());
    world.rule(Action::Accept);
    assert!(world.status().state != Untrusted && world.lesson().is_none());
}

#[test]
fn confirming_leaves_accepted_and_later_findings_alone() {
    let mut world = World::trusted();
    world.report("first", "node", Untrusted, 10);
    world.rule(Action::Accept);
    world.rule(Action::Confirm);
    assert_eq!(world.state_after(600), Trusted);
    world.report("first", "node", Untrusted, 10);
    assert_eq!([1, 900].map(|seconds| world.state_after(seconds)), [Untrusted, Trusted]);
}
