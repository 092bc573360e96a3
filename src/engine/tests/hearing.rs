//! Acting as another, several policies, and people's exceptions.

use std::sync::Arc;

use super::*;
use crate::domain::Mode;

fn account(name: &str) -> Vec<DataObject> {
    vec![DataObject::named(DataKind::ServiceAccounts, "shop", name)]
}

fn agent(name: &str) -> Agent {
    Agent { name: name.into(), groups: vec![format!("group-of-{name}")] }
}

impl Cluster {
    /// The policy's name, and its decision.
    fn hear(
        &self,
        exceptions: &Exceptions,
        policies: &[Policy],
        user: &str,
        objects: Vec<DataObject>,
    ) -> (String, Decision) {
        let request = AccessRequest { at: self.now, agent: agent(user), verb: Verb::List, objects, workload: None };
        let inquiry = Inquiry::of(&request);
        let policies: Vec<_> = policies.iter().cloned().map(Arc::new).collect();
        let hearing = GATE.hear(&self.history, exceptions, &policies, inquiry).unwrap().unwrap();
        (hearing.policy.name.clone(), hearing.judgement.decision)
    }
}

#[test]
fn an_account_is_protected_once_it_has_habits_or_a_grant() {
    let mut cluster = Cluster::new();
    assert_eq!(cluster.ask("bob", Verb::Assume, account("idle")).cause, Cause::Exempt);
    assert_eq!(cluster.ask("bob", Verb::Assume, account("app")).cause, Cause::Classifier);
    assert_eq!(cluster.ask(APP, Verb::Assume, account("app")).cause, Cause::Exempt);

    let idle = Principal { kind: PrincipalKind::ServiceAccount, namespace: Some("shop".into()), name: "idle".into() };
    cluster.policy.access.data_classes = vec![class("stripe", Sensitivity::High, vec![idle, user("alice")])];
    for verb in [Verb::Assume, Verb::Mount, Verb::Enter] {
        assert_eq!(outcome(&cluster.ask("bob", verb, account("idle"))), (Verdict::Deny, Cause::Grant));
    }
    assert_eq!(cluster.ask("bob", Verb::Assume, vec![DataObject::identity("alice")]).cause, Cause::Grant);
    assert_eq!(cluster.ask("alice", Verb::Assume, account("idle")).verdict, Verdict::Allow);
}

#[test]
fn minting_tokens_for_account_after_account_is_a_sweep() {
    let mut cluster = Cluster::new();
    assert!((0..10).any(|index| {
        let user = format!("system:serviceaccount:shop:robot-{index}");
        cluster.mount(&user, &["db"]);
        cluster.ask("bob", Verb::Assume, vec![DataObject::identity(&user)]).verdict == Verdict::Deny
    }));
}

#[test]
fn what_is_injected_needs_a_grant_to_the_workload_or_its_account() {
    let mut cluster = Cluster::new();
    cluster.policy.access.data_classes = vec![class("stripe", Sensitivity::High, vec![user(APP)])];
    let inject = |account| {
        let to = Some(workload("Deployment", "web"));
        cluster.judge(account, Verb::Inject, secrets(&["stripe"]), to, Answer::Served)
    };
    assert_eq!(inject(APP).decision.verdict, Verdict::Allow);
    let refused = inject("system:serviceaccount:shop:default");
    assert_eq!((refused.decision.cause, refused.subject.as_str()), (Cause::Grant, "workload:shop/Deployment/web"));
}

#[test]
fn a_list_of_the_cluster_answers_to_the_policy_that_refuses_it() {
    let cluster = Cluster::new();
    let policy = |name: &str, mode| Policy { name: name.into(), mode, ..cluster.policy.clone() };
    let learning = Policy { since: cluster.now, ..policy("learning", Mode::Enforce) };
    let policies = [learning, policy("audit", Mode::Audit), policy("enforce", Mode::Enforce)];
    for (count, hardest) in [(1, "learning"), (2, "audit"), (3, "enforce")] {
        assert_eq!(cluster.hear(&Exceptions::default(), &policies[..count], "bob", everything(None)).0, hardest);
    }
}

#[test]
fn what_an_impersonator_is_refused_teaches_nothing_of_the_one_it_poses_as() {
    let mut cluster = Cluster::new();
    cluster.policy.access.data_classes = vec![class("stripe", Sensitivity::High, vec![user("alice")])];
    let (policies, bob) = ([Arc::new(cluster.policy.clone())], agent("bob"));
    for (secret, verdict, observations) in [("other", Verdict::Allow, 2), ("stripe", Verdict::Deny, 1)] {
        let objects = secrets(&[secret]);
        let request =
            AccessRequest { at: cluster.now, agent: agent("alice"), verb: Verb::Get, objects, workload: None };
        let inquiry = Inquiry { impersonator: Some(&bob), ..Inquiry::of(&request) };
        let mut hearing = GATE.hear(&cluster.history, &Exceptions::default(), &policies, inquiry).unwrap().unwrap();
        assert_eq!((hearing.judgement.decision.verdict, hearing.take_observations().count()), (verdict, observations));
    }
}

#[test]
fn quarantine_takes_even_habits_and_broken_glass_opens_all() {
    let cluster = Cluster::new();
    let mut exceptions = Exceptions { exempt: vec!["bob".into()], ..Exceptions::default() };
    let hear = |exceptions: &_, user, objects| {
        outcome(&cluster.hear(exceptions, std::slice::from_ref(&cluster.policy), user, objects).1)
    };
    assert_eq!(hear(&exceptions, "bob", everything(None)), (Verdict::Allow, Cause::Exempt));
    exceptions.quarantined.insert("bob".into(), "a ruling".into());
    assert_eq!(hear(&exceptions, "bob", secrets(&["reports"])), (Verdict::Deny, Cause::Quarantine));
    assert_eq!(hear(&exceptions, "bob", account("idle")), (Verdict::Allow, Cause::Exempt));
    exceptions.break_glass.push("group-of-bob".into());
    assert_eq!(hear(&exceptions, "bob", everything(None)), (Verdict::Allow, Cause::BreakGlass));
}
