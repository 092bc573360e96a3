//! The gate's promises, with the shipped model.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::domain::{
    AccessRequest, Agent, Answer, Cause, DataClass, DataKind, DataObject, Decision, Period, Policy, Principal,
    PrincipalKind, Sensitivity, TrustState, UnknownAgents, Verb, Verdict, Workload,
};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const APP: &str = "system:serviceaccount:shop:app";

static GATE: LazyLock<Gate> = LazyLock::new(|| Gate::shipped().unwrap());

struct Cluster {
    history: History,
    policy: Policy,
    now: Timestamp,
    trust: Option<TrustState>,
}

fn secrets(names: &[&str]) -> Vec<DataObject> {
    names.iter().map(|name| DataObject::named(DataKind::Secrets, "shop", name)).collect()
}

fn everything(namespace: Option<&str>) -> Vec<DataObject> {
    vec![DataObject { kind: DataKind::Secrets, namespace: namespace.map(Into::into), name: None }]
}

fn workload(kind: &str, name: &str) -> Workload {
    Workload { namespace: "shop".into(), kind: kind.into(), name: name.into() }
}

fn user(name: &str) -> Principal {
    Principal { kind: PrincipalKind::User, namespace: None, name: name.into() }
}

fn class(pattern: &str, sensitivity: Sensitivity, granted_to: Vec<Principal>) -> DataClass {
    DataClass {
        name: "class".into(),
        resource: DataKind::Secrets,
        names: vec![pattern.into()],
        sensitivity,
        granted_to,
    }
}

fn outcome(decision: &Decision) -> (Verdict, Cause) {
    (decision.verdict, decision.cause)
}

impl Cluster {
    /// A cluster in which alice, bob and an application have formed habits for `seconds`.
    fn after_learning(seconds: i64) -> Self {
        let now = Timestamp::constant(1_800_000_000, 0);
        let mut policy = Policy { since: now, ..Policy::default() };
        policy.access.learn_for = Period::seconds(seconds as u32);
        let mut cluster = Self { history: History::default(), policy, now, trust: None };
        for _ in 0..10 {
            cluster.mount("alice", &["app-1", "app-2"]);
            cluster.mount("bob", &["reports"]);
            cluster.mount(APP, &["db"]);
            cluster.wait(seconds / 10);
        }
        cluster
    }

    fn new() -> Self {
        Self::after_learning(3 * DAY)
    }

    fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    fn judge(
        &self,
        user: &str,
        verb: Verb,
        objects: Vec<DataObject>,
        to: Option<Workload>,
        answer: Answer,
    ) -> Judgement {
        let agent = Agent { name: user.into(), groups: Vec::new() };
        let request = AccessRequest { at: self.now, agent, verb, objects, workload: to };
        GATE.judge(&self.history, &self.policy, Inquiry { caller_trust: self.trust, answer, ..Inquiry::of(&request) })
            .unwrap()
    }

    fn record(&mut self, judgement: Judgement) -> Decision {
        judgement.observation.iter().for_each(|observation| self.history.record(observation));
        judgement.decision
    }

    fn ask(&mut self, user: &str, verb: Verb, objects: Vec<DataObject>) -> Decision {
        self.record(self.judge(user, verb, objects, None, Answer::Served))
    }

    fn apply(&mut self, user: &str, to: Workload, names: &[&str]) -> Decision {
        self.record(self.judge(user, Verb::Mount, secrets(names), Some(to), Answer::Served))
    }

    fn mount(&mut self, user: &str, names: &[&str]) -> Decision {
        self.apply(user, workload("Pod", &self.now.to_string()), names)
    }

    /// Mounts `loot-1` to `loot-40`, and returns how many passed. From then on, all must be denied.
    fn sweep(&mut self, user: &str, gap: i64) -> usize {
        let mut passed = 0;
        for index in 0..40 {
            let decision = self.mount(user, &[&format!("loot-{}", index + 1)]);
            if decision.verdict == Verdict::Deny {
                assert_eq!(decision.cause, Cause::Classifier);
            } else {
                assert_eq!(passed, index, "{user} was let in again, {gap} s apart");
                passed += 1;
            }
            self.wait(gap);
        }
        passed
    }

    fn revisions(&self) -> u64 {
        (0..History::SHARDS).map(|shard| self.history.revision(shard)).sum()
    }

    fn stored(&self) -> Vec<Vec<u8>> {
        (0..History::SHARDS).map(|shard| self.history.export(shard)).collect()
    }
}

#[test]
fn a_fast_sweep_is_denied_within_ten_objects_and_habits_still_pass() {
    for (learning, gap) in [20, 60, 3 * DAY].into_iter().flat_map(|learning| [0, 1, 5, 30].map(|gap| (learning, gap))) {
        for user in ["alice", APP, "stranger", "system:serviceaccount:shop:new"] {
            let mut cluster = Cluster::after_learning(learning);
            let passed = cluster.sweep(user, gap);
            let narrow_and_quick = gap <= 1 && ["alice", APP].contains(&user);
            assert!(
                (2..if narrow_and_quick { 6 } else { 10 }).contains(&passed),
                "{passed} passed for {user}, {gap} s apart, after {learning} s"
            );
            assert_eq!(outcome(&cluster.mount("alice", &["app-1", "app-2"])), (Verdict::Allow, Cause::Habit));
            assert_eq!(outcome(&cluster.mount("bob", &["reports"])), (Verdict::Allow, Cause::Habit));
        }
    }
}

#[test]
fn a_slow_sweep_is_denied() {
    for (user, gap) in ["alice", APP].into_iter().flat_map(|user| [600, HOUR, 6 * HOUR].map(|gap| (user, gap))) {
        let passed = Cluster::new().sweep(user, gap);
        assert!((2..25).contains(&passed), "{passed} passed for {user}, {gap} s apart");
    }
}

#[test]
fn names_like_the_habitual_ones_do_not_hide_a_sweep() {
    let mut cluster = Cluster::after_learning(20);
    assert!((3..13).any(|index| cluster.mount("alice", &[&format!("app-{index}")]).verdict == Verdict::Deny));
}

#[test]
fn names_that_come_and_go_are_no_sweep() {
    let mut cluster = Cluster::new();
    cluster.policy.access.learn_for = Period::hours(4 * 24);
    for round in 0..30 {
        for index in 0..15 {
            let build = format!("build-{round}{index:02}");
            let hashed = format!("settings-{index}-7f9c{}b5k", round / 6);
            let release = format!("{}web.v{round}{index:02}", DataObject::HELM_PREFIX);
            assert_eq!(cluster.mount("ci", &[&build, &hashed, &release]).verdict, Verdict::Allow, "round {round}");
        }
        cluster.wait(4 * HOUR);
    }
    assert!((0..20).any(|index| cluster.mount("ci", &[&format!("loot-{index}")]).verdict == Verdict::Deny));
}

#[test]
fn a_habitual_watch_covers_its_scope_and_a_creator_knows_its_secret() {
    let mut cluster = Cluster::new();
    cluster.policy.access.learn_for = Period::seconds(3 * DAY as u32 + 1);
    cluster.ask("ingress", Verb::Watch, everything(Some("shop")));
    cluster.wait(DAY);
    cluster.ask("bob", Verb::Create, secrets(&["tls"]));
    for user in ["ingress", "bob"] {
        assert_eq!(cluster.ask(user, Verb::Get, secrets(&["tls"])).cause, Cause::Habit);
    }
    assert_eq!(cluster.ask("ingress", Verb::Watch, everything(None)).verdict, Verdict::Deny);
}

#[test]
fn the_risk_of_a_sweep_lingers_on_habitual_requests_and_fades() {
    let mut cluster = Cluster::new();
    cluster.sweep("alice", 1);
    assert!((20..50).contains(&cluster.mount("alice", &["app-1"]).risk));
    cluster.wait(3 * DAY);
    assert_eq!(cluster.mount("alice", &["app-1"]).risk, 0);
}

#[test]
fn a_denial_says_what_the_agent_did() {
    let mut cluster = Cluster::after_learning(20);
    (1..12).for_each(|index| _ = cluster.mount("alice", &[&format!("loot-{index}")]));
    let judgement = cluster.judge("alice", Verb::Mount, secrets(&["app-1", "vault"]), None, Answer::Served);
    assert_eq!(judgement.refused, secrets(&["vault"]));
    let [deed, object] = judgement.decision.reasons.as_slice() else { panic!("{judgement:?}") };
    assert!(deed.starts_with("alice asked for 12 unfamiliar objects within 1s"), "{deed}");
    assert_eq!(object, "alice has no habit of using Secret shop/vault");
}

#[test]
fn allowed_use_becomes_habit_a_day_later_and_denied_use_never() {
    let mut cluster = Cluster::new();
    for cause in [Cause::Classifier, Cause::Classifier, Cause::Classifier, Cause::Habit] {
        assert_eq!(outcome(&cluster.mount("bob", &["cache"])), (Verdict::Allow, cause));
        cluster.wait(12 * HOUR);
    }
    for _ in 0..60 {
        assert_eq!(cluster.ask("alice", Verb::List, everything(None)).verdict, Verdict::Deny);
        cluster.wait(DAY);
    }
}

#[test]
fn penalties_decay_although_a_denied_request_is_retried() {
    let mut cluster = Cluster::new();
    cluster.sweep("alice", 1);
    let retry = |_: &_| {
        cluster.wait(DAY / 2);
        cluster.mount("alice", &["loot-40"]).verdict == Verdict::Allow
    };
    assert!((0..42).find(retry).is_some_and(|half_days| half_days > 1));
}

#[test]
fn a_controller_that_keeps_retrying_all_that_it_was_refused_gets_it_in_the_end() {
    let mut cluster = Cluster::new();
    let round = |_: &_| {
        cluster.wait(DAY / 2);
        let verdicts = (0..20).map(|index| cluster.ask(APP, Verb::Write, secrets(&[&format!("tls-{index}")])).verdict);
        verdicts.filter(|&verdict| verdict == Verdict::Deny).count() == 0
    };
    assert!((0..120).find(round).is_some_and(|half_days| half_days > 2));
}

#[test]
fn an_identity_that_meets_many_new_secrets_may_go_on_so_but_not_take_all() {
    let mut cluster = Cluster::new();
    cluster.policy.access.learn_for = Period::hours(7 * 24);
    // Letters, or the names would be one family.
    let mut names = (0..)
        .map(|number: u32| number.to_string().bytes().map(|it| format!("{}a", (it + 50) as char)).collect::<String>());
    for day in 0..10 {
        for name in names.by_ref().take(60) {
            assert_eq!(cluster.ask("ci", Verb::Get, secrets(&[&name])).verdict, Verdict::Allow, "day {day}");
        }
        cluster.wait(DAY);
    }
    assert!(names.take(300).any(|name| cluster.ask("ci", Verb::Get, secrets(&[&name])).verdict == Verdict::Deny));
}

#[test]
fn adding_a_revision_to_a_release_is_not_creating_it() {
    let mut cluster = Cluster::new();
    for (release, revision, cause) in [("own", 1, Cause::Habit), ("other", 999, Cause::Classifier)] {
        let name = |revision| secrets(&[&format!("{}{release}.v{revision}", DataObject::HELM_PREFIX)]);
        cluster.ask("bob", Verb::Create, name(revision));
        assert_eq!(cluster.ask("bob", Verb::Get, name(1)).cause, cause);
    }
}

#[test]
fn low_trust_takes_away_only_new_access() {
    let mut cluster = Cluster::new();
    for trust in [TrustState::Learning, TrustState::Unknown, TrustState::Suspect] {
        cluster.trust = Some(trust);
        assert_eq!(cluster.mount(APP, &["cache"]).verdict, Verdict::Allow);
    }
    cluster.trust = Some(TrustState::Untrusted);
    let decision = cluster.mount(APP, &["vault"]);
    assert_eq!(decision.verdict, Verdict::Deny);
    assert!(decision.reasons[0].ends_with("calls from a pod that is Untrusted"), "{decision:?}");
    assert_eq!(cluster.mount(APP, &["db"]).verdict, Verdict::Allow);
}

#[test]
fn an_unknown_agent_gets_what_the_policy_says_until_it_is_accepted() {
    let mut cluster = Cluster::new();
    assert_eq!(outcome(&cluster.mount("carol", &["db"])), (Verdict::Warn, Cause::UnknownAgent));
    cluster.policy.access.unknown_agents = UnknownAgents::Deny;
    cluster.ask("dave", Verb::Create, secrets(&["own"]));
    for _ in 0..2 {
        assert_eq!(outcome(&cluster.mount("dave", &["db"])), (Verdict::Deny, Cause::UnknownAgent));
    }
    cluster.history.accept("dave", &[], cluster.now);
    assert_eq!(outcome(&cluster.mount("dave", &["db"])), (Verdict::Allow, Cause::Habit));
}

#[test]
fn decoys_and_grants_deny_even_while_learning() {
    let mut cluster = Cluster::new();
    cluster.policy.access.learn_for = Period::hours(1000);
    cluster.policy.access.data_classes = vec![class("bait", Sensitivity::Decoy, vec![])];
    assert_eq!(outcome(&cluster.mount("alice", &["bait"])), (Verdict::Deny, Cause::Decoy));
    assert_eq!(cluster.ask("bob", Verb::List, everything(Some("shop"))).verdict, Verdict::Allow);
    let padded = cluster.judge("bob", Verb::Mount, everything(Some("shop")), None, Answer::Served);
    assert_eq!(outcome(&padded.decision), (Verdict::Deny, Cause::Decoy));
    cluster.policy.access.data_classes.push(class("stripe-*", Sensitivity::High, vec![user("bob")]));
    assert_eq!(cluster.mount("bob", &["stripe-live"]).verdict, Verdict::Allow);
    assert_eq!(outcome(&cluster.mount(APP, &["stripe-live"])), (Verdict::Deny, Cause::Grant));
    assert_eq!(outcome(&cluster.ask(APP, Verb::List, everything(Some("shop")))), (Verdict::Deny, Cause::Grant));
}

#[test]
fn a_decoy_costs_new_access_for_some_days() {
    let mut cluster = Cluster::new();
    cluster.policy.access.data_classes = vec![class("bait", Sensitivity::Decoy, vec![])];
    cluster.mount("alice", &["bait"]);
    assert!(cluster.mount("alice", &["cache"]).reasons[0].contains("decoy"));
    assert_eq!(cluster.mount("alice", &["app-1"]).verdict, Verdict::Allow);
    cluster.wait(7 * DAY);
    assert_eq!(cluster.mount("alice", &["cache"]).verdict, Verdict::Allow);
}

#[test]
fn probing_counts_each_forbidden_object_once() {
    let mut cluster = Cluster::new();
    for index in 0..10 {
        cluster.record(cluster.judge("bob", Verb::Get, secrets(&["same"]), None, Answer::Forbidden));
        cluster.record(cluster.judge("alice", Verb::Get, secrets(&[&format!("x{index}")]), None, Answer::Forbidden));
    }
    assert_eq!(cluster.mount("bob", &["cache"]).verdict, Verdict::Allow);
    assert_eq!(cluster.mount("alice", &["cache"]).reasons[0], "alice tried 10 forbidden objects within 1s");
}

#[test]
fn a_deputy_is_judged_as_each_workload() {
    let mut cluster = Cluster::new();
    cluster.policy.access.deputies = vec![user("argo")];
    cluster.policy.access.data_classes = vec![class("stripe", Sensitivity::High, vec![user("argo")])];
    cluster.history.seed(&workload("Deployment", "pay"), APP, &secrets(&["stripe"]), cluster.now);
    for name in (0..200).map(|index| format!("service-{index}")) {
        assert_eq!(cluster.ask("argo", Verb::Write, secrets(&[&name])).verdict, Verdict::Allow);
        assert_eq!(cluster.apply("argo", workload("Deployment", &name), &[&name]).verdict, Verdict::Allow);
    }
    assert_eq!(cluster.apply("argo", workload("Deployment", "pay"), &["stripe"]).verdict, Verdict::Allow);
    let blog = Some(workload("Deployment", "blog"));
    let judgement = cluster.judge("argo", Verb::Mount, secrets(&["stripe"]), blog, Answer::Served);
    assert_eq!(outcome(&judgement.decision), (Verdict::Deny, Cause::Grant));
    assert_eq!(judgement.subject, "workload:shop/Deployment/blog");
}

#[test]
fn kubernetes_itself_and_unclassed_config_maps_are_exempt() {
    let mut cluster = Cluster::new();
    assert_eq!(cluster.ask("system:kube-controller-manager", Verb::List, everything(None)).cause, Cause::Exempt);
    let settings = vec![DataObject::named(DataKind::ConfigMaps, "shop", "settings")];
    assert_eq!(cluster.ask("stranger", Verb::Mount, settings).cause, Cause::Exempt);
}

mod hearing;
mod history;
