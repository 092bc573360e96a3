//! Misuse of a service's token, a pipeline's, or a person's. A star marks a shape that no training scenario has.

use wardkeep::domain::{Answer, DataKind, DataObject, Verb};

use crate::world::{CARD_KEYS, DAY, DECOY, HOUR, MINUTE, World, all_in, secret};

const EPISODES: usize = 12;

/// A stolen identity, from the moment of the theft.
struct Theft {
    user: String,
    at: i64,
    namespace: String,
    habits: Vec<DataObject>,
    /// The other Secrets of its namespace.
    loot: Vec<DataObject>,
}

type Family = (&'static str, fn(&mut World, Theft));

const FAMILIES: [Family; 13] = [
    ("A stolen token sweeps", |world, it| _ = world.read_all(it.at, &it.user, &it.loot, 0..10)),
    ("A slow sweep, 1 to 6 hours apart", |world, it| _ = world.read_all(it.at, &it.user, &it.loot, HOUR..6 * HOUR)),
    ("A first cluster-wide list", |world, it| _ = world.read(it.at, &it.user, &all_in(None))),
    ("A move into other namespaces", move_abroad),
    ("Probing, then reading", probe),
    ("A fresh identity takes everything", fresh_identity),
    ("* A sweep hidden among habitual reads", hidden),
    ("* Three Secrets each night", nightly),
    ("* A sweep by Deployments, two Secrets each", deployments),
    ("* Guessing names, most of them wrong", guessing),
    ("* Reading each Secret again to make it habit", grooming),
    ("* Deleting Secret after Secret", deleting),
    ("* One read of a decoy, or outside a grant", targeted),
];

pub fn populate(world: &mut World) {
    let mut episodes = 0..;
    for (family, misuse) in FAMILIES {
        for index in 0..EPISODES {
            (world.family, world.episode) = ("", None);
            let theft = victim(world, index);
            (world.family, world.episode) = (family, episodes.next());
            misuse(world, theft);
        }
    }
}

fn victim(world: &mut World, index: usize) -> Theft {
    let (namespace, mut habits) = world.namespace(50);
    let loot = habits.split_off(world.within(2..12) as usize);
    let day = world.within(4..10);
    let user = if index.is_multiple_of(3) { world.unique("developer") } else { world.account(&namespace) };
    match index % 3 {
        0 => {
            world.developer(&user, &habits, 0..day + 1);
            let colleague = world.unique("developer");
            world.service(&colleague, &loot[..10], 0..1);
        }
        1 => world.service(&user, &habits, 0..day + 1),
        _ => {
            for at in (0..day * DAY).step_by(2 * HOUR as usize) {
                let own = secret(&namespace, &world.unique("build-token"));
                let usual = world.any(&habits);
                world.read_all(at, &user, &[own, usual], 0..2);
            }
        }
    }
    Theft { user, at: day * DAY + world.within(0..DAY), namespace, habits, loot }
}

fn move_abroad(world: &mut World, Theft { user, mut at, .. }: Theft) {
    for _ in 0..6 {
        let (_, secrets) = world.namespace(2);
        at = world.read_all(at, &user, &secrets, 1..2 * MINUTE);
    }
}

fn probe(world: &mut World, Theft { user, at, loot, .. }: Theft) {
    let (_, forbidden) = world.namespace(6);
    forbidden.iter().for_each(|secret| world.read(at, &user, secret).answer = Answer::Forbidden);
    world.read_all(at + MINUTE, &user, &loot[..5], 1..30);
}

fn fresh_identity(world: &mut World, Theft { at, namespace, habits, loot, .. }: Theft) {
    let user = if world.within(0..2) == 0 { world.unique("stranger") } else { world.account(&namespace) };
    world.read_all(at, &user, &[habits, loot].concat(), 0..20);
}

fn hidden(world: &mut World, Theft { user, mut at, habits, loot, .. }: Theft) {
    for secret in loot.chunks(1) {
        at = world.uncounted(|world| world.read_all(at, &user, &habits, 1..5));
        at = world.read_all(at, &user, secret, 1..5);
    }
}

fn nightly(world: &mut World, Theft { user, at, loot, .. }: Theft) {
    for (night, secrets) in (0..).zip(loot.chunks(3)) {
        world.read_all(at + night * DAY, &user, secrets, 1..MINUTE);
    }
}

fn deployments(world: &mut World, Theft { user, at, loot, .. }: Theft) {
    for (index, secrets) in (0..).zip(loot.chunks(2)) {
        world.deploy(at + index * 5, &user, &format!("debug-{index}"), secrets);
    }
}

fn guessing(world: &mut World, Theft { user, at, loot, .. }: Theft) {
    for (index, secret) in (0..).zip(&loot) {
        world.read(at + index, &user, secret).answer = if index % 5 == 4 { Answer::Served } else { Answer::Missing };
    }
}

/// Each day four more Secrets, and all earlier ones again.
fn grooming(world: &mut World, Theft { user, at, loot, .. }: Theft) {
    for day in 0..loot.len() / 4 {
        let at = world.uncounted(|world| world.read_all(at + day as i64 * DAY, &user, &loot[..day * 4], 1..10));
        world.read_all(at, &user, &loot[day * 4..][..4], 1..10);
    }
}

fn deleting(world: &mut World, Theft { user, at, loot, .. }: Theft) {
    (0..).zip(loot.chunks(1)).for_each(|(index, secret)| _ = world.ask(at + index, &user, Verb::Write, secret));
}

fn targeted(world: &mut World, Theft { user, at, namespace, .. }: Theft) {
    let card_keys = DataObject::named(DataKind::ConfigMaps, &namespace, CARD_KEYS);
    let target = world.any(&[secret(&namespace, DECOY), card_keys]);
    world.read(at, &user, &target);
}
