//! What is learned, and when.

use super::*;

impl World {
    /// Starts a pod of the learned image.
    fn roll(&mut self, name: &str, revision: &str, settings: u32) {
        self.launch(name, "v1", Launch { revision: revision.into(), settings });
    }

    fn stream_of(&self, pod: &str) -> Stream {
        Stream::clone(self.ledger.stream_on("node", &ContainerId { pod: pod.into(), name: "main".into() }).unwrap())
    }
}

#[test]
fn a_new_image_is_learned_anew_and_the_old_model_stays_until_it_has_its_own() {
    let mut world = World::trusted();
    world.start("second", "v2");
    world.report("second", "node", Trusted, 100);
    assert_eq!((world.status().state, world.snapshot.models.len()), (Learning, 1));
    world.snapshot.pods.remove(0);
    world.wait(1);
    assert!(world.snapshot.models.contains_key(&stream("v1")));
    world.store(stream("v2"));
    world.wait(1);
    assert_eq!(Vec::from_iter(world.snapshot.models.keys().map(AsRef::as_ref)), [&stream("v2")]);
}

#[test]
fn learning_needs_both_time_and_lines_and_a_quiet_log_gets_a_day() {
    for (lines, ripe_after_hours) in [(1000, Some(1)), (100, Some(24)), (10, None)] {
        let mut world = World::trusted();
        world.start("second", "v2");
        world.logs("second", lines);
        let ripe = (0..48).find(|_| {
            let is_ripe = matches!(world.lesson(), Some(Lesson::Whole(_)));
            world.wait(3600);
            is_ripe
        });
        assert_eq!(ripe, ripe_after_hours, "{lines} lines");
    }
}

#[test]
fn drift_is_followed_unless_an_alarm_came_of_it() {
    for (state, is_followed) in [(Trusted, true), (Untrusted, false)] {
        let mut world = World::trusted();
        world.logs("first", 20);
        world.report("first", "node", state, 60);
        world.logs("first", 20);
        assert!(world.lesson().is_none());
        world.wait(3600);
        assert_eq!(matches!(world.lesson(), Some(Lesson::Drift(_))), is_followed);
    }
}

#[test]
fn new_settings_are_learned_anew_and_a_restart_is_not() {
    let mut world = World::trusted();
    world.roll("restarted", "b", 0);
    assert_eq!(world.stream_of("restarted"), stream("v1"));
    world.roll("verbose", "c", 1);
    world.report("verbose", "node", Untrusted, 10);
    assert_eq!((world.status().state, world.status().findings.len()), (Learning, 0));

    world.snapshot.pods.drain(..2);
    world.store(world.stream_of("verbose"));
    world.wait(1);
    world.report("verbose", "node", Trusted, 95);
    assert_eq!((world.status().state, world.snapshot.models.len()), (Trusted, 1));
}

#[test]
fn replicas_with_settings_of_their_own_share_a_model_also_under_a_new_leader() {
    let mut world = World::trusted();
    (1..4).for_each(|number| world.roll(&format!("db-{number}"), "b", number));
    let shared = world.stream_of("db-1");
    assert!(shared != stream("v1") && world.stream_of("db-3") == shared);

    world.store(shared.clone());
    world.snapshot.pods.clear();
    world.ledger = Ledger::new(world.now);
    world.roll("db-4", "b", 4);
    assert_eq!(world.stream_of("db-4"), shared);
}

#[test]
fn a_cron_jobs_runs_are_one_stream_until_it_is_edited() {
    let mut world = World::trusted();
    let mut run = |name: &str, generation: &str, settings| {
        world.snapshot.pods.clear();
        Arc::make_mut(&mut world.snapshot.workloads[0]).revision = Some(generation.into());
        world.wait(600);
        world.roll(name, name, settings);
        world.stream_of(name)
    };
    let first = run("monday", "1", 1);
    assert_eq!(run("tuesday", "1", 2), first);
    assert_ne!(run("wednesday", "2", 3), first);
}

#[test]
fn settings_that_change_faster_than_they_are_learned_stop_counting_after_a_day() {
    let mut world = World::trusted();
    let learned = (1..100).find(|&number| {
        let name = format!("pod-{number}");
        world.snapshot.pods.clear();
        world.roll(&name, &name, number);
        world.logs(&name, 1000);
        world.wait(1800);
        world.lesson().is_some()
    });
    assert_eq!(learned, Some(50));
    world.store(world.stream_of("pod-50"));
    world.roll("later", "later", 1000);
    world.report("later", "node", Untrusted, 10);
    assert_eq!(world.status().state, Untrusted);
}

#[test]
fn new_settings_do_not_end_the_scoring_that_upholds_a_finding() {
    let mut world = World::trusted();
    world.report("first", "node", Untrusted, 10);
    world.snapshot.pods.clear();
    world.roll("disguised", "b", 1);
    for _ in 0..5 {
        world.report("disguised", "node", Untrusted, 10);
        world.wait(600);
        assert_eq!((world.status().state, world.stream_of("disguised")), (Untrusted, stream("v1")));
    }
    world.wait(600);
    world.logs("disguised", 1);
    assert_eq!(world.status().state, Learning);
}

#[test]
fn a_provisional_model_is_learned_again_from_twice_its_lines() {
    let mut world = World::trusted();
    let card = Arc::make_mut(world.snapshot.models.get_mut(&stream("v1")).unwrap());
    (card.events, card.is_provisional) = (80, true);
    world.wait(1);
    world.logs("first", 100);
    world.wait(100 * 3600);
    assert!(world.lesson().is_none());
    world.logs("first", 100);
    assert!(matches!(world.lesson(), Some(Lesson::Whole(corpus)) if corpus.events() == 200));
}

#[test]
fn an_upgraded_sidecar_is_learned_anew_while_the_main_container_is_scored() {
    let mut world = World::trusted();
    let proxy = |image: &str| Stream { container: "proxy".into(), ..stream(image) };
    let mut model_of_sidecar = |image: &str| {
        let sidecar = Container { name: "proxy".into(), image: image.into(), launch: Launch::default(), since: None };
        Arc::make_mut(&mut world.snapshot.pods[0]).containers.splice(1.., [sidecar]);
        world.store(proxy("old"));
        world.wait(1);
        world.ledger.sync("node", Vec::new(), world.now).pop().unwrap().model
    };
    assert_eq!(["old", "new"].map(|image| model_of_sidecar(image).is_some()), [true, false]);
    world.report("first", "node", Untrusted, 10);
    assert_eq!((world.status().state, &*world.status().findings[0].container), (Untrusted, "main"));
}
