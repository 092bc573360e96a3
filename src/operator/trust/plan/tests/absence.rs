//! What nobody watches is not Trusted, whatever has become of the leader.

use super::*;

/// `first` is reported on, and `second` no longer is.
fn half_watched() -> World {
    let mut world = World::trusted();
    world.start("second", "v1");
    world.report("second", "node", Trusted, 95);
    (0..31).for_each(|_| _ = world.report("first", "node", Trusted, 95));
    assert_eq!(world.status().state, Unknown);
    world
}

#[test]
fn promise_4_a_new_leader_trusts_no_workload_with_an_unwatched_pod() {
    let mut world = half_watched();
    world.ledger = Ledger::new(world.now);
    world.wait(1);
    for _ in 0..40 {
        world.report("first", "node", Trusted, 95);
        assert_eq!(world.status().state, Unknown);
    }
    world.report("second", "node", Trusted, 95);
    assert_eq!(world.status().state, Trusted);
}

#[test]
fn promise_4_a_leaders_own_outage_excuses_only_the_pods_that_were_watched() {
    for (mut world, afterwards) in [(World::trusted(), Trusted), (half_watched(), Unknown)] {
        for _ in 0..100 {
            world.now = Period::seconds(1).after(world.now);
            world.ledger.excuse_silence(world.now);
        }
        world.wait(1);
        assert_eq!(world.status().state, afterwards);
    }
}
