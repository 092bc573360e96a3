//! Seeding, rulings and storage, as the gate sees them.

use super::*;

#[test]
fn changing_a_running_workload_is_one_new_thing_however_much_it_holds() {
    let mut cluster = Cluster::new();
    let names: Vec<_> = (0..20).map(|index| format!("part-{index}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    cluster.history.seed(&workload("Deployment", "web"), APP, &secrets(&names), cluster.now);
    assert_eq!(
        outcome(&cluster.apply("bob", workload("Deployment", "web"), &names)),
        (Verdict::Allow, Cause::Classifier)
    );
    assert_eq!(cluster.ask(APP, Verb::Get, secrets(&names)).cause, Cause::Habit);
    assert_eq!(cluster.apply("bob", workload("Deployment", "copy"), &names).verdict, Verdict::Deny);
    cluster.trust = Some(TrustState::Untrusted);
    assert_eq!(cluster.apply("alice", workload("Deployment", "web"), &names).verdict, Verdict::Deny);
}

#[test]
fn a_leak_costs_its_users_new_access_by_their_share_and_for_some_days() {
    let mut cluster = Cluster::new();
    cluster.policy.access.learn_for = Period::seconds(3 * DAY as u32 + 1);
    for index in 0..100 {
        cluster.mount("broad", &["app-1", &format!("own-{index}")]);
    }
    cluster.mount("team", &["app-1", "one", "two", "three", "four"]);
    cluster.wait(DAY);
    let (now, ago) = (cluster.now, |hours| SignedDuration::from_hours(hours));
    assert_eq!(cluster.history.leak(&secrets(&["app-1"]), now - ago(1), now), 0, "nobody used it so lately");
    assert_eq!(cluster.history.leak(&secrets(&["app-1"]), now - ago(48), now), 3);

    for user in ["alice", "team"] {
        assert!(cluster.mount(user, &["cache"]).reasons[0].contains("charged with a leak"), "{user}");
    }
    assert_eq!(cluster.mount("alice", &["app-2"]).verdict, Verdict::Allow);
    for user in ["bob", "broad"] {
        assert_eq!(cluster.mount(user, &["cache"]).verdict, Verdict::Allow, "{user}");
    }
    cluster.wait(7 * DAY);
    assert_eq!(cluster.mount("alice", &["cache"]).verdict, Verdict::Allow);
}

#[test]
fn a_later_accept_outlasts_a_confirmation_that_is_applied_again() {
    let mut cluster = Cluster::new();
    let confirmed = cluster.now;
    cluster.history.confirm("alice", confirmed);
    assert_eq!(cluster.mount("alice", &["cache"]).verdict, Verdict::Deny);
    cluster.wait(1);
    cluster.history.accept("alice", &[], cluster.now);
    cluster.history.confirm("alice", confirmed);
    assert_eq!(cluster.mount("alice", &["queue"]).verdict, Verdict::Allow);
}

#[test]
fn a_read_counts_towards_a_sweep_at_once_and_towards_habit_only_if_rbac_serves_it() {
    let mut cluster = Cluster::new();
    let read = |cluster: &mut Cluster, user, name: &str, answer: Option<Answer>| {
        let judgement = cluster.judge(user, Verb::Get, secrets(&[name]), None, Answer::Served);
        let presumed = judgement.observation.as_ref().and_then(Observation::presumed);
        let settled = judgement.observation.zip(answer).and_then(|(it, answer)| it.settled(answer));
        presumed.iter().chain(&settled).for_each(|observation| cluster.history.record(observation));
        judgement.decision
    };
    assert!((0..10).any(|index| read(&mut cluster, "alice", &format!("loot-{index}"), None).verdict == Verdict::Deny));
    for day in 0..5 {
        assert_ne!(read(&mut cluster, "bob", "forbidden", Some(Answer::Forbidden)).cause, Cause::Habit);
        assert_eq!(read(&mut cluster, "bob", "served", Some(Answer::Served)).cause == Cause::Habit, day > 1);
        cluster.wait(DAY);
    }
}

#[test]
fn entering_a_workload_is_not_excused_by_what_it_holds() {
    let (mut cluster, web) = (Cluster::new(), workload("Deployment", "web"));
    cluster.history.seed(&web, APP, &secrets(&["vault"]), cluster.now);
    let judgement = cluster.judge("alice", Verb::Enter, secrets(&["vault"]), Some(web), Answer::Served);
    assert_eq!(judgement.decision.cause, Cause::Classifier);
}

#[test]
fn one_pod_can_be_entered_whatever_it_holds_but_a_debug_container_brings_its_own() {
    let (mut cluster, web) = (Cluster::new(), workload("Deployment", "web"));
    let many = |stem: &str| {
        secrets(
            &(0..15)
                .map(|it| format!("{stem}-{it}"))
                .collect::<Vec<_>>()
                .iter()
                .map(String::as_str)
                .collect::<Vec<_>>(),
        )
    };
    cluster.history.seed(&web, APP, &many("part"), cluster.now);
    let mut enter =
        |objects| cluster.record(cluster.judge("bob", Verb::Enter, objects, Some(web.clone()), Answer::Served)).verdict;
    assert_eq!([enter(many("part")), enter(many("loot"))], [Verdict::Allow, Verdict::Deny]);
    cluster.history.seed(&web, APP, &many("loot"), cluster.now);
    assert_ne!(cluster.mount(APP, &["loot-1"]).cause, Cause::Habit);
}

#[test]
fn a_workload_whose_secret_leaked_can_be_given_another() {
    let (mut cluster, web) = (Cluster::new(), workload("Deployment", "web"));
    cluster.policy.access.deputies = vec![user("argo")];
    cluster.history.seed(&web, APP, &secrets(&["db"]), cluster.now);
    cluster.history.leak(&secrets(&["db"]), cluster.policy.since, cluster.now);
    assert_eq!(cluster.apply("argo", web, &["db-rotated"]).verdict, Verdict::Allow);
}

#[test]
fn running_a_sweeps_pods_launders_nothing() {
    let mut cluster = Cluster::new();
    cluster.sweep("alice", 1);
    let thief = workload("Deployment", "thief");
    cluster.history.seed(&thief, APP, &secrets(&["loot-1"]), cluster.now);
    assert_eq!(cluster.apply("alice", thief.clone(), &["loot-1"]).verdict, Verdict::Deny);
    for _ in 0..200 {
        cluster.history.seed(&thief, APP, &secrets(&["loot-30"]), cluster.now);
        cluster.wait(DAY);
    }
    assert_eq!(cluster.apply("alice", thief, &["loot-30"]).cause, Cause::Classifier);
    assert_eq!(cluster.mount(APP, &["loot-30"]).cause, Cause::Classifier);
}

#[test]
fn accepting_lets_the_denied_request_pass_and_can_be_applied_again() {
    for objects in [vec![], secrets(&["loot-40"])] {
        let mut cluster = Cluster::new();
        cluster.sweep("alice", 1);
        let ruled = cluster.now;
        cluster.history.accept("alice", &objects, ruled);
        cluster.wait(1);
        assert_eq!(outcome(&cluster.mount("alice", &["loot-40"])), (Verdict::Allow, Cause::Habit));
        assert_eq!(cluster.mount("alice", &["cache"]).verdict, Verdict::Allow);
        assert!((0..10).any(|index| cluster.mount("alice", &[&format!("more-{index}")]).verdict == Verdict::Deny));

        let before = (cluster.stored(), cluster.revisions());
        cluster.history.accept("alice", &objects, ruled);
        assert!(before == (cluster.stored(), cluster.revisions()));
    }
}

#[test]
fn steady_habits_cause_one_write_a_week() {
    let mut cluster = Cluster::new();
    let mut live = |hours| {
        for hour in 0..hours {
            cluster.mount(APP, &["db"]);
            cluster.history.seed(&workload("Pod", &format!("web-{hour}")), APP, &secrets(&["db"]), cluster.now);
            cluster.wait(HOUR);
        }
        (cluster.revisions(), cluster.stored().concat().len())
    };
    let (revisions, agents) = live(1);
    assert_eq!(live(28 * 24), (revisions + 4, agents));
}

#[test]
fn a_replica_that_records_late_and_twice_reaches_the_same_verdict() {
    let (mut cluster, mut replica) = (Cluster::new(), Cluster::new());
    let mut sent = Vec::new();
    for index in 0..12 {
        let judgement = cluster.judge("alice", Verb::Get, secrets(&[&format!("loot-{index}")]), None, Answer::Served);
        sent.push(serde_json::to_string(&judgement.observation).unwrap());
        cluster.record(judgement);
        cluster.wait(1);
    }
    sent.iter().rev().chain(&sent).for_each(|json| replica.history.record(&serde_json::from_str(json).unwrap()));
    replica.now = cluster.now;
    assert_eq!(replica.mount("alice", &["vault"]), cluster.mount("alice", &["vault"]));
}

#[test]
fn habits_and_penalties_survive_a_restart() {
    let mut cluster = Cluster::new();
    cluster.sweep("alice", 1);
    let stored = cluster.stored();
    cluster.history = History::default();
    stored.iter().for_each(|bytes| cluster.history.import(bytes).unwrap());
    assert_eq!(cluster.mount("alice", &["app-1"]).cause, Cause::Habit);
    assert_eq!(cluster.mount("alice", &["vault"]).verdict, Verdict::Deny);
}

#[test]
fn a_damaged_or_newer_shard_is_an_error() {
    let mut bytes = Cluster::new().stored().into_iter().max_by_key(Vec::len).unwrap();
    let mut history = History::default();
    for index in 1..bytes.len() {
        assert!(matches!(history.import(&bytes[..index - 1]), Err(ImportError::Corrupt)));
        bytes[index] ^= 1;
        assert!(matches!(history.import(&bytes), Err(ImportError::Corrupt)));
        bytes[index] ^= 1;
    }
    bytes[0] += 1;
    assert!(matches!(history.import(&bytes), Err(ImportError::Format(2))));
}
