//! The life of a profile, on a clock that the tests move.

mod absence;
mod crowd;
mod learning;
mod rulings;

use super::*;
use crate::{
    api::TrustProfileStatus,
    cluster::{
        Container, Launch, Phase,
        protocol::{ContainerId, Position, Report},
    },
    domain::TrustState::{Learning, Suspect, Trusted, Unknown, Untrusted},
    operator::trust::{agenda::Agenda, lessons::Lesson},
    trust::{Assessment, Sample, Sampler},
};

struct World {
    snapshot: Snapshot,
    agenda: Agenda,
    ledger: Ledger,
    now: Timestamp,
    /// What the next report also says.
    gap: bool,
    sample: Option<Sample>,
}

fn web() -> Workload {
    Workload { namespace: "shop".into(), kind: "Deployment".into(), name: "web".into() }
}

fn stream(image: &str) -> Stream {
    Stream { workload: web(), container: "main".into(), image: image.into(), launch: Some(Launch::default()) }
}

fn sample(lines: usize) -> Option<Sample> {
    let mut sampler = Sampler::default();
    (0..lines).for_each(|_| sampler.push(b"heartbeat"));
    sampler.take()
}

impl World {
    /// One pod of `web` that runs a learned image and is Trusted.
    fn trusted() -> Self {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let mut world = Self {
            snapshot: Snapshot::default(),
            agenda: Agenda::default(),
            ledger: Ledger::new(now),
            now,
            gap: false,
            sample: None,
        };
        world.snapshot.policies.insert("shop".into(), TrustPolicy::default());
        world.snapshot.workloads.push(WorkloadView { workload: web(), ..WorkloadView::default() }.into());
        world.store(stream("v1"));
        world.start("first", "v1");
        world.report("first", "node", Trusted, 95);
        assert_eq!(world.status().state, Trusted);
        world
    }

    fn store(&mut self, stream: impl Into<Arc<Stream>>) {
        let stream = stream.into();
        let card = Card {
            stream: stream.clone(),
            templates: 5,
            events: 1000,
            threshold: 50.into(),
            trained: self.now,
            is_provisional: false,
            version: "1".into(),
        };
        self.snapshot.models.insert(stream, card.into());
    }

    /// A Trusted report that carries a sample of `lines` lines.
    fn logs(&mut self, pod: &str, lines: usize) {
        self.sample = sample(lines);
        self.report(pod, "node", Trusted, 100);
    }

    fn lesson(&mut self) -> Option<Lesson> {
        self.ledger.lessons.next(self.now).map(|(_, lesson)| lesson)
    }

    fn start(&mut self, name: &str, image: &str) {
        self.launch(name, image, Launch::default());
    }

    fn launch(&mut self, name: &str, image: &str, launch: Launch) {
        self.snapshot.pods.push(Arc::new(PodView {
            name: name.into(),
            uid: name.into(),
            workload: web(),
            created: self.now,
            phase: Phase::Running,
            node: Some("node".into()),
            containers: vec![Container { name: "main".into(), image: image.into(), launch, since: Some(self.now) }],
            ..PodView::default()
        }));
        self.wait(1);
    }

    /// An agent's report, a second later; returns how many writes it caused.
    fn report(&mut self, pod: &str, node: &str, state: TrustState, score: u8) -> usize {
        let container = ContainerId { pod: pod.into(), name: "main".into() };
        let assigned = self.ledger.sync("node", Vec::new(), self.now).into_iter().find(|it| it.container == container);
        let window = sample(1).filter(|_| state != Trusted);
        let assessment = Some(Assessment { score: score.into(), state, evidence: Vec::new(), window });
        let report = Report {
            container,
            position: Position::default(),
            gap: self.gap,
            model: assigned.unwrap().model,
            sample: self.sample.take(),
            assessment,
        };
        self.ledger.sync(node, vec![report], self.now);
        self.wait(1)
    }

    /// Moves the clock, and plans and writes until nothing is left to write; returns how many writes that took.
    fn wait(&mut self, seconds: u32) -> usize {
        self.now = Period::seconds(seconds).after(self.now);
        let mut count = 0;
        for _ in 0..5 {
            let writes = self.agenda.pass(self.snapshot.clone(), &mut self.ledger, self.now);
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
                    None => Arc::make_mut(&mut snapshot.workloads[0]).annotations = annotations,
                }
            }
        }
    }

    fn status(&self) -> &TrustProfileStatus {
        self.snapshot.profiles[0].status.as_ref().unwrap()
    }
}

#[test]
fn a_deleted_profile_comes_back_without_a_write_to_any_pod() {
    let mut world = World::trusted();
    world.snapshot.profiles.clear();
    assert_eq!((world.wait(1), world.status().state), (2, Trusted));
}

#[test]
fn a_pod_that_does_not_run_keeps_no_claim_to_trust() {
    let mut world = World::trusted();
    let pending = PodView { name: "pending".into(), phase: Phase::Pending, ..(*world.snapshot.pods[0]).clone() };
    world.snapshot.pods.push(pending.into());
    assert_eq!((world.wait(1), &world.snapshot.pods[1].annotations), (1, &Annotations::default()));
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
    world.wait(65);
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
fn a_namespace_that_leaves_coverage_keeps_no_stale_trust() {
    let mut world = World::trusted();
    world.snapshot.policies.clear();
    world.wait(1);
    assert!(world.snapshot.profiles.is_empty());
    assert_eq!(world.snapshot.pods[0].annotations, Annotations::default());
    assert_eq!(world.snapshot.workloads[0].annotations, Annotations::default());
}

#[test]
fn a_gap_is_shown_for_a_while() {
    let mut world = World::trusted();
    world.gap = true;
    world.report("first", "node", Trusted, 95);
    assert_eq!((world.status().state, world.status().conditions[1].reason.as_str()), (Trusted, "Gap"));
    world.wait(600);
    assert_eq!(world.status().conditions[1].reason, "NoGap");
}

#[test]
fn a_cron_jobs_run_is_judged_after_its_end_and_its_state_lasts_until_the_next() {
    let mut world = World::trusted();
    let backup = Workload { kind: "CronJob".into(), ..web() };
    let run = |world: &mut World, name: &str, state| {
        world.snapshot.pods.clear();
        let (created, ended, containers) = (
            world.now,
            Some(world.now),
            vec![Container { name: "main".into(), image: "v1".into(), launch: Default::default(), since: None }],
        );
        let pod = PodView {
            uid: name.into(),
            name: name.into(),
            workload: backup.clone(),
            node: Some("node".into()),
            ..PodView::default()
        };
        world.snapshot.pods.push(PodView { phase: Phase::Finished, created, ended, containers, ..pod }.into());
        world.wait(1) + world.report(name, "node", state, 100) + world.wait(600)
    };
    world.snapshot.workloads = vec![WorkloadView { workload: backup.clone(), ..WorkloadView::default() }.into()];
    world.snapshot.profiles.clear();
    world.store(Stream { workload: backup.clone(), ..stream("v1") });

    run(&mut world, "monday", Trusted);
    assert_eq!(run(&mut world, "tuesday", Trusted), 0, "a normal run causes no write");
    assert_eq!(world.status().state, Trusted);
    run(&mut world, "wednesday", Untrusted);
    assert_eq!(world.status().state, Untrusted);
}

#[test]
fn many_bad_replicas_each_keep_their_finding() {
    let mut world = World::trusted();
    let names: Vec<_> = (0..20).map(|number| format!("replica-{number}")).collect();
    names.iter().for_each(|name| world.start(name, "v1"));
    names.iter().for_each(|name| _ = world.report(name, "node", Untrusted, 10));
    assert_eq!(world.status().findings.len(), 20);
}

#[test]
fn a_node_is_excused_while_it_is_cordoned_and_as_it_boots() {
    let mut world = World::trusted();
    let ready = serde_json::json!({"type": "Ready", "status": "True", "lastTransitionTime": world.now});
    let mut is_excused = |unschedulable: bool, seconds| {
        let node = serde_json::json!({
            "metadata": {"name": "north", "uid": "1"}, "spec": {"unschedulable": unschedulable}, "status": {"conditions": [ready]},
        });
        world.snapshot.nodes = vec![NodeView::new(&serde_json::from_value(node).unwrap(), "home").into()];
        world.wait(seconds);
        world.ledger.sync("north", Vec::new(), world.now)[0].is_excused
    };
    assert_eq!(
        [is_excused(false, 1), is_excused(false, 300), is_excused(true, 1), is_excused(false, 1)],
        [true, false, true, false]
    );
}

#[test]
fn a_container_may_be_starting_up_for_its_first_five_minutes() {
    let mut world = World::trusted();
    let is_young = |seconds| {
        world.wait(seconds);
        world.ledger.sync("node", Vec::new(), world.now)[0].is_young
    };
    assert_eq!([290, 10].map(is_young), [true, false]);
}
