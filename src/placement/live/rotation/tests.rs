use std::sync::Arc;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::json;

use super::*;
use crate::placement::live::{Home, PlacedBy, Taint, fixtures::*};

fn rotating(name: &str, budget: u32) -> Arc<Home> {
    home(name, json!({"rotation": {"maxEvictionsPerHour": budget}}))
}

/// `exposed` shares n0 with another tenant's bare pod, its sibling has n1, and n2 is empty.
fn scene() -> Census {
    let (bank, shop) = (rotating("bank", 1), rotating("shop", 1));
    let mut neighbour = resident(&shop, "neighbour", 0);
    neighbour.workload.kind = "Pod".into();
    census([vec![resident(&bank, "exposed", 0), neighbour], vec![resident(&bank, "sibling", 0)], vec![]])
}

fn mover(ledger: &mut Ledger, census: &Census, now: i64) -> Option<String> {
    let departure = ledger.next(census, |_| false, at(now))?;
    ledger.record(&departure, at(now));
    Some(departure.resident.name.clone())
}

#[test]
fn a_replica_moves_once_its_neighbour_is_past_probing_and_within_the_budget() {
    let (mut ledger, mut census) = (Ledger::default(), scene());
    assert_eq!(mover(&mut ledger, &census, 299), None);
    assert_eq!(mover(&mut ledger, &census, 300).unwrap(), "exposed");
    assert_eq!(mover(&mut ledger, &census, 3900), None, "no replacement has come");
    census.sites[1].residents[0].bound = at(300);
    assert_eq!(mover(&mut ledger, &census, 3899), None);
    assert_eq!(mover(&mut ledger, &census, 3900).unwrap(), "exposed");
}

#[test]
fn nothing_moves_that_would_be_missed_or_has_nowhere_better_to_go() {
    fn exposed(census: &mut Census) -> &mut Resident {
        &mut census.sites[0].residents[0]
    }
    fn empty(census: &mut Census) -> &mut Host {
        Arc::make_mut(&mut census.sites[2].host)
    }
    type Change = fn(&mut Census);
    let obstacles: [(&str, Change); 14] = [
        ("the last replica", |it| it.sites[1].residents.clear()),
        ("the last ready replica", |it| it.sites[1].residents[0].is_ready = false),
        ("a Job", |it| {
            it.sites.iter_mut().flat_map(|it| &mut it.residents).for_each(|it| it.workload.kind = "Job".into())
        }),
        ("Untrusted itself", |it| exposed(it).is_untrusted = true),
        ("another scheduler's", |it| exposed(it).placed_by = PlacedBy::OtherScheduler),
        ("anchored", |it| Arc::make_mut(&mut exposed(it).demands).is_anchored = true),
        ("not selected", |it| Arc::make_mut(&mut exposed(it).demands).nodes = Some(vec![selector(json!({"a": "b"}))])),
        ("another zone", |it| {
            Arc::make_mut(&mut exposed(it).demands).topologies = vec!["zone".into()];
            empty(it).labels.insert("zone".into(), "b".into());
        }),
        ("cordoned", |it| empty(it).is_open = false),
        ("full", |it| empty(it).room.memory_mib = 99),
        ("tainted", |it| {
            empty(it).taints.push(Taint { key: "k".into(), value: "v".into(), effect: "NoSchedule".into() })
        }),
        ("an Untrusted node", |it| it.sites[2].is_untrusted = true),
        ("no better", |it| it.sites[2].residents.push(resident(&home("c", json!({})), "c", 0))),
        ("only beside its sibling", |it| _ = it.sites.pop()),
    ];
    for (name, obstacle) in obstacles {
        let mut census = scene();
        obstacle(&mut census);
        assert_eq!(mover(&mut Ledger::default(), &census, 1000), None, "{name}");
    }
}

#[test]
fn distrust_moves_a_sensitive_pod_at_once_even_if_it_has_just_moved() {
    let (mut ledger, mut census) = (Ledger::default(), scene());
    mover(&mut ledger, &census, 300).unwrap();
    let [replacement, neighbour] = &mut census.sites[0].residents[..] else { unreachable!() };
    (replacement.bound, replacement.since, replacement.is_sensitive) = (at(5000), at(5000), true);
    neighbour.is_untrusted = true;
    assert_eq!(ledger.next(&census, |_| false, at(5001)).unwrap().motive, Motive::Distrust);
}

#[test]
fn no_replica_moves_twice_in_a_day_wherever_the_scheduler_puts_it() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let homes = ["a", "b", "c"].map(|name| rotating(name, 600));
    let mut moves = 0;
    for _ in 0..20 {
        let (mut ledger, mut census) = (Ledger::default(), census(vec![Vec::new(); 6]));
        for number in 0..12 {
            census.sites[rng.random_range(..3_usize)].residents.push(resident(
                &homes[number % 3],
                &number.to_string(),
                0,
            ));
        }
        let mut moved = Vec::new();
        for now in (1000..80_000).step_by(1000) {
            let Some(name) = mover(&mut ledger, &census, now) else { continue };
            assert!(!moved.contains(&name), "{name} moved again");
            let take = |site: &mut Site| site.residents.extract_if(.., |it| it.name == name).next();
            let evicted = census.sites.iter_mut().find_map(take).unwrap();
            let replacement = Resident { bound: at(now), since: at(now), ..evicted };
            census.sites[rng.random_range(..6_usize)].residents.push(replacement);
            moved.push(name);
        }
        moves += moved.len();
    }
    assert!(moves > 20);
}

#[test]
fn many_pods_with_nowhere_to_go_do_not_hide_one_that_has() {
    let (mut ledger, mut census) = (Ledger::default(), scene());
    let stuck = rotating("stuck", 1);
    for number in 0..TRIES {
        let mut pod = resident(&stuck, &number.to_string(), 0);
        pod.pod.threat = 100.0;
        Arc::make_mut(&mut pod.demands).nodes = Some(Vec::new());
        census.sites[0].residents.push(pod);
    }
    census.sites[0].residents[0].since = at(699);
    assert_eq!([0, 1].map(|_| mover(&mut ledger, &census, 1000)), [None, Some("exposed".into())]);
}
