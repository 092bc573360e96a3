//! The life of a profile, on a clock that the tests move.

use super::*;
use crate::{
    api::{Action, TrustOverrideSpec, TrustProfileStatus},
    cluster::protocol::{ContainerId, Report},
    domain::TrustState::{Learning, Suspect, Trusted, Unknown, Untrusted},
    trust::Assessment,
};

struct World {
    snapshot: Snapshot,
    ledger: Ledger,
    now: Timestamp,
}

fn web() -> Workload {
    Workload { namespace: "shop".into(), kind: "Deployment".into(), name: "web".into() }
}

fn stream(image: &str) -> Stream {
    Stream { workload: web(), container: "main".into(), image: image.into() }
}

impl World {
    /// One pod of `web` that runs a learned image and is Trusted.
    fn trusted() -> Self {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let mut world = Self { snapshot: Snapshot::default(), ledger: Ledger::new(now), now };
        world.snapshot.policies.insert("shop".into(), Arc::default());
        world.snapshot.workloads.insert(web(), Annotations::default());
        let card = Card { stream: stream("v1"), templates: 5, events: 1000, threshold: 50.into(), version: "1".into() };
        world.snapshot.models.insert(stream("v1"), card.into());
        world.start("first", "v1");
        world.report("first", "node", Trusted, 95);
        assert_eq!(world.status().state, Trusted);
        world
    }

    fn start(&mut self, name: &str, image: &str) {
        self.snapshot.pods.push(Arc::new(PodView {
            name: name.into(),
            uid: name.into(),
            workload: web(),
            created: self.now,
            phase: Phase::Running,
            node: Some("node".into()),
            containers: vec![Container { name: "main".into(), image: image.into() }],
            ..PodView::default()
        }));
        self.wait(1);
    }

    /// An agent's report, a second later; returns how many writes it caused.
    fn report(&mut self, pod: &str, node: &str, state: TrustState, score: u8) -> usize {
        let container = ContainerId { pod: pod.into(), name: "main".into() };
        let assigned = self.ledger.sync("node", Vec::new(), self.now).into_iter().find(|it| it.container == container);
        let assessment = Some(Assessment { score: score.into(), state, evidence: Vec::new(), window: None });
        let report =
            Report { container, read_until: self.now, model: assigned.unwrap().model, sample: None, assessment };
        self.ledger.sync(node, vec![report], self.now);
        self.wait(1)
    }

    /// Moves the clock, and plans and writes until nothing is left to write; returns how many writes that took.
    fn wait(&mut self, seconds: u32) -> usize {
        self.now = Period::seconds(seconds).after(self.now);
        let mut count = 0;
        for _ in 0..5 {
            let writes = plan(&self.snapshot, &mut self.ledger, self.now);
            if writes.is_empty() {
                return count;
            }
            count += writes.len();
            writes.into_iter().for_each(|write| self.apply(write));
        }
        panic!("the plan does not settle");
    }

    fn apply(&mut self, write: Write) {
        let snapshot = &mut self.snapshot;
        match write {
            Write::Create(profile) | Write::Status(profile, _) => snapshot.profiles = vec![profile.into()],
            Write::Delete(_) => snapshot.profiles.clear(),
            Write::Forget(stream) => drop(snapshot.models.remove(&stream)),
            Write::Annotate(target, annotations) => {
                match snapshot.pods.iter_mut().find(|pod| pod.name == target.name) {
                    Some(pod) => Arc::make_mut(pod).annotations = annotations,
                    None => drop(snapshot.workloads.insert(target, annotations)),
                }
            }
        }
    }

    fn status(&self) -> &TrustProfileStatus {
        self.snapshot.profiles[0].status.as_ref().unwrap()
    }
}

#[test]
fn a_steady_workload_causes_no_writes() {
    let mut world = World::trusted();
    let writes: usize = (0..200).map(|second| world.report("first", "node", Trusted, 88 + second % 13)).sum();
    assert_eq!(writes, 0);
}

#[test]
fn a_lasting_alarm_is_not_rewritten_each_second_and_lapses_after_its_hold() {
    let mut world = World::trusted();
    let writes: usize = (0..300).map(|_| world.report("first", "node", Untrusted, 10)).sum();
    assert!(writes < 10, "{writes}");
    assert_eq!((world.status().state, world.status().findings.len()), (Untrusted, 1));
    world.wait(15 * 60);
    world.report("first", "node", Trusted, 95);
    assert_eq!((world.status().state, world.status().findings.len()), (Trusted, 1));
}

#[test]
fn a_doubt_does_not_flicker_and_passes() {
    let mut world = World::trusted();
    world.report("first", "node", Suspect, 60);
    world.report("first", "node", Trusted, 95);
    assert_eq!(world.status().state, Suspect);
    (0..30).for_each(|_| _ = world.report("first", "node", Trusted, 95));
    assert_eq!(world.status().state, Trusted);
}

#[test]
fn a_pod_that_shuts_down_raises_no_alarm_unless_it_lingers() {
    let mut world = World::trusted();
    Arc::make_mut(&mut world.snapshot.pods[0]).stopping = Some(world.now);
    world.wait(1);
    world.report("first", "node", Untrusted, 10);
    assert_eq!(world.status().state, Trusted);
    world.wait(60);
    world.report("first", "node", Untrusted, 10);
    assert_eq!(world.status().state, Untrusted);
}

#[test]
fn another_nodes_agent_can_neither_accuse_a_pod_nor_vouch_for_it() {
    let mut world = World::trusted();
    world.report("first", "elsewhere", Untrusted, 0);
    assert_eq!(world.status().state, Trusted);
    (0..30).for_each(|_| _ = world.report("first", "elsewhere", Trusted, 100));
    assert_eq!((world.status().state, world.status().score), (Unknown, None));
}

#[test]
fn a_new_image_is_learned_anew_and_the_old_model_goes_with_its_last_pod() {
    let mut world = World::trusted();
    world.start("second", "v2");
    world.report("second", "node", Trusted, 100);
    assert_eq!((world.status().state, world.snapshot.models.len()), (Learning, 1));
    world.snapshot.pods.remove(0);
    world.wait(1);
    assert!(world.snapshot.models.is_empty());
}

#[test]
fn a_finding_survives_its_workload_and_its_leader_for_a_week() {
    let mut world = World::trusted();
    world.report("first", "node", Untrusted, 10);
    world.snapshot.pods.clear();
    world.snapshot.workloads.clear();
    world.ledger = Ledger::new(world.now);
    world.start("recreated", "v2");
    assert_eq!(world.snapshot.pods[0].annotations, Annotations::default().updated(world.status().standing()));
    assert_eq!(world.status().state, Untrusted);

    world.snapshot.pods.clear();
    world.wait(7 * 24 * 3600);
    assert_eq!((world.status().state, world.status().findings.len()), (Unknown, 1));
    world.wait(3600);
    assert!(world.snapshot.profiles.is_empty() && world.snapshot.models.is_empty());
}

#[test]
fn a_ruling_lifts_earlier_findings_and_no_later_ones() {
    let mut world = World::trusted();
    world.report("first", "node", Untrusted, 10);
    let spec = TrustOverrideSpec {
        action: Action::Accept,
        workload: Some(web()),
        identity: None,
        objects: Vec::new(),
        reason: None,
        author: Some("ops".into()),
    };
    let mut ruling = TrustOverride::new("ruling", spec);
    ruling.metadata.creation_timestamp = Some(world.now.into());
    world.snapshot.rulings.push(ruling.into());
    world.wait(1);
    assert_eq!((world.status().state, world.status().findings[0].accepted_by.as_deref()), (Trusted, Some("ops")));

    // The outdated model's scores do not count; those of the corrected one do.
    world.report("first", "node", Untrusted, 10);
    assert_eq!(world.status().state, Trusted);
    Arc::make_mut(world.snapshot.models.get_mut(&stream("v1")).unwrap()).version = "2".into();
    world.wait(1);
    world.report("first", "node", Untrusted, 10);
    assert_eq!((world.status().state, world.status().findings.len()), (Untrusted, 2));
}

#[test]
fn a_namespace_that_leaves_coverage_keeps_no_stale_trust() {
    let mut world = World::trusted();
    world.snapshot.policies.clear();
    world.wait(1);
    assert!(world.snapshot.profiles.is_empty());
    assert_eq!(world.snapshot.pods[0].annotations, Annotations::default());
    assert_eq!(world.snapshot.workloads[&web()], Annotations::default());
}
