//! Seeding, rulings and storage, as the gate sees them.

use super::*;

#[test]
fn a_running_workload_may_be_applied_again_by_anyone() {
    let mut cluster = Cluster::new();
    let names: Vec<_> = (0..20).map(|index| format!("part-{index}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    cluster.history.seed(&workload("Deployment", "web"), APP, &secrets(&names), cluster.now);
    assert_eq!(cluster.apply("carol", workload("Deployment", "web"), &names).verdict, Verdict::Allow);
    assert_eq!(cluster.ask(APP, Verb::Get, secrets(&names)).cause, Cause::Habit);
    assert_eq!(cluster.apply("carol", workload("Deployment", "copy"), &names).verdict, Verdict::Deny);
}

#[test]
fn entering_a_workload_is_not_excused_by_what_it_holds() {
    let (mut cluster, web) = (Cluster::new(), workload("Deployment", "web"));
    cluster.history.seed(&web, APP, &secrets(&["vault"]), cluster.now);
    let judgement = cluster.judge("alice", Verb::Enter, secrets(&["vault"]), Some(web), Answer::Served);
    assert_eq!(judgement.decision.cause, Cause::Classifier);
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
        (cluster.revisions(), cluster.history.agents())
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
