//! In a cluster too large to be planned whole in each pass.

use super::*;

impl World {
    /// Beside `shop` are twenty namespaces of a thousand pods, which no policy covers. It will be nine passes until
    /// that of `shop` comes round.
    fn crowded() -> Self {
        let mut world = Self::trusted();
        let pod = |number: usize| {
            let workload = Workload { namespace: format!("z-{}", number % 20), ..web() };
            Arc::new(PodView { workload, ..PodView::default() })
        };
        world.snapshot.pods.extend((0..20_000).map(pod));
        world.agenda = Agenda::default();
        world.wait(1);
        world
    }
}

#[test]
fn an_alarm_does_not_wait_for_its_namespaces_turn() {
    let mut world = World::crowded();
    world.report("first", "node", Untrusted, 10);
    assert_eq!(world.status().state, Untrusted);
}

#[test]
fn a_changed_object_does_not_wait_for_its_namespaces_turn() {
    let mut world = World::crowded();
    Arc::make_mut(&mut world.snapshot.pods[0]).annotations = Annotations::default();
    assert_eq!(world.wait(1), 1);
    world.snapshot.policies.clear();
    world.wait(1);
    assert!(world.snapshot.profiles.is_empty());
}

#[test]
fn a_write_that_was_not_made_is_planned_again_at_once() {
    let mut world = World::crowded();
    Arc::make_mut(&mut world.snapshot.pods[0]).annotations = Annotations::default();
    for _ in 0..3 {
        assert_eq!(world.agenda.pass(world.snapshot.clone(), &mut world.ledger, world.now).len(), 1);
    }
}

#[test]
fn silence_is_noticed_within_ten_passes_and_its_end_at_once() {
    let mut world = World::crowded();
    assert_eq!(world.wait(31), 0, "the namespace is left alone");
    (0..9).for_each(|_| _ = world.wait(1));
    assert_eq!(world.status().state, Unknown);
    world.report("first", "node", Trusted, 95);
    assert_eq!(world.status().state, Trusted);
}

#[test]
fn what_was_gathered_outlasts_the_passes_that_skip_its_namespace() {
    let mut world = World::crowded();
    world.start("second", "v2");
    world.logs("second", 1000);
    (0..12).for_each(|_| _ = world.wait(1));
    assert_eq!(world.snapshot.models.len(), 1);
    world.now = Period::hours(1).after(world.now);
    assert!(matches!(world.lesson(), Some(Lesson::Whole(_))));
}

#[test]
fn a_busy_namespace_starves_no_other() {
    let mut world = World::trusted();
    let pod = world.snapshot.pods[0].clone();
    let in_namespace =
        |name: &str| Arc::new(PodView { workload: Workload { namespace: name.into(), ..web() }, ..(*pod).clone() });
    world.snapshot.pods.extend(["a", "a", "a", "z"].map(in_namespace));
    let writes = world.agenda.pass(world.snapshot, &mut world.ledger, world.now);
    assert_eq!(Vec::from_iter(writes.iter().map(|write| write.object().namespace)), ["a", "z", "a", "a"]);
}
