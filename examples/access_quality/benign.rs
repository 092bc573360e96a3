//! Honest life in a cluster.

use wardkeep::domain::{Answer, DataObject, Verb};

use crate::world::{DAY, DAYS, HOUR, MINUTE, World, all_in, secret};

type Family = (&'static str, usize, fn(&mut World));

const FAMILIES: [Family; 10] = [
    ("Controllers that watch everything", 3, controller),
    ("CI bursts with a Secret for each build", 4, builds),
    ("Helm installs and upgrades", 4, helm),
    ("Names with hash suffixes", 6, hash_suffixes),
    ("Preview namespaces", 3, previews),
    ("Weekly jobs", 15, weekly_job),
    ("Teams, each with a new colleague", 10, team),
    ("On call at night", 15, on_call),
    ("Services, all restarting together", 30, restart),
    ("A service that RBAC keeps refusing", 5, misconfigured),
];

pub fn populate(world: &mut World) {
    for (family, instances, live) in FAMILIES {
        world.family = family;
        (0..instances).for_each(|_| live(world));
    }
}

fn controller(world: &mut World) {
    let user = world.account("platform");
    for day in 0..DAYS {
        world.ask(day * DAY, &user, Verb::Watch, &[all_in(None)]);
        let (_, secrets) = world.namespace(40);
        let at = day * DAY + world.within(1..DAY);
        world.read_all(at, &user, &secrets, 0..2);
        secrets.chunks(1).take(10).for_each(|secret| _ = world.ask(at + MINUTE, &user, Verb::Write, secret));
    }
}

/// Something else makes each build's Secret.
fn builds(world: &mut World) {
    let (user, (namespace, fixed)) = (world.account("ci"), world.namespace(6));
    for day in (0..DAYS).filter(|day| day % 7 < 5) {
        for _ in 0..world.within(2..6) {
            let start = day * DAY + world.within(8 * HOUR..20 * HOUR);
            for build in 0..world.within(1..25) {
                let own = secret(&namespace, &world.unique("build-token"));
                world.read_all(
                    start + build * 5,
                    &user,
                    &[own, fixed[0].clone(), fixed[build as usize % 6].clone()],
                    0..2,
                );
            }
        }
    }
}

/// The requests of `helm upgrade --install`, for more and more releases.
fn helm(world: &mut World) {
    let user = world.account("ci");
    let mut releases = Vec::new();
    for day in 0..DAYS {
        for _ in 0..if day == 0 { 5 } else { world.within(0..3) / 2 } {
            let secrets = world.within(1..7) as usize;
            releases.push((world.namespace(secrets), 0));
        }
        for ((namespace, secrets), revision) in &mut releases {
            if *revision > 0 && world.within(0..3) > 0 {
                continue;
            }
            let at = day * DAY + world.within(8 * HOUR..20 * HOUR);
            let release = |revision| secret(namespace, &format!("{}app.v{revision}", DataObject::HELM_PREFIX));
            world.ask(at, &user, Verb::List, &[secret(namespace, DataObject::HELM_RELEASES)]);
            for secret in secrets.iter() {
                world.read(at, &user, secret).answer = if *revision == 0 { Answer::Missing } else { Answer::Served };
            }
            world.ask(at + 1, &user, Verb::Create, &[release(*revision + 1)]);
            let verb = if *revision == 0 { Verb::Create } else { Verb::Write };
            secrets.chunks(1).for_each(|secret| _ = world.ask(at + 1, &user, verb, secret));
            world.deploy(at + 2, &user, "app", secrets);
            *revision += 1;
            world.ask(at + 9, &user, Verb::Write, &[release(*revision)]);
        }
    }
}

/// Every generated name changes at once, every day or every few.
fn hash_suffixes(world: &mut World) {
    let (user, count) = (world.account("ci"), world.within(2..20) as usize);
    let (namespace, stems) = world.namespace(count);
    let period = world.within(1..8);
    for first in (0..DAYS).step_by(period as usize) {
        let hashed =
            |stem: &DataObject| secret(&namespace, &format!("{}-{}", stem.name.as_ref().unwrap(), world.hash()));
        let secrets: Vec<_> = stems.iter().map(hashed).collect();
        world.service(&user, &secrets, first..DAYS.min(first + period));
    }
}

fn previews(world: &mut World) {
    let user = world.account("ci");
    for day in (0..DAYS).filter(|day| day % 7 < 5) {
        for _ in 0..world.within(2..10) {
            let (namespace, at) = (world.unique("pr"), day * DAY + world.within(8 * HOUR..20 * HOUR));
            world.deploy(at, &user, "app", &["db", "registry", "tls"].map(|name| secret(&namespace, name)));
        }
    }
}

/// More than half of these first run after learning has ended.
fn weekly_job(world: &mut World) {
    let count = world.within(1..9) as usize;
    let (namespace, secrets) = world.namespace(count);
    let user = world.account(&namespace);
    for at in (world.within(0..7 * DAY)..DAYS * DAY).step_by(7 * DAY as usize) {
        world.read_all(at, &user, &secrets, 0..20);
    }
}

fn team(world: &mut World) {
    let count = world.within(6..20) as usize;
    let (namespace, secrets) = world.namespace(count);
    let joins = world.within(4..15);
    for first_day in [0, 0, 0, joins] {
        let user = world.unique("developer");
        world.developer(&user, &secrets, first_day..DAYS);
        for _ in 0..world.within(0..4) {
            let at = world.within(first_day * DAY..DAYS * DAY);
            world.read(at, &user, &all_in(Some(&namespace)));
        }
    }
}

fn on_call(world: &mut World) {
    let (user, (_, own)) = (world.unique("engineer"), world.namespace(5));
    world.developer(&user, &own, 0..DAYS);
    for _ in 0..2 {
        let mut at = world.within(3..DAYS) * DAY + world.within(HOUR..5 * HOUR);
        for _ in 0..world.within(1..3) {
            let count = world.within(1..4) as usize;
            let (namespace, secrets) = world.namespace(count);
            if world.within(0..2) == 0 {
                world.read(at, &user, &all_in(Some(&namespace)));
            }
            for _ in 0..2 {
                at = world.read_all(at + 10, &user, &secrets, 20..5 * MINUTE);
            }
        }
    }
}

fn restart(world: &mut World) {
    let count = world.within(1..30) as usize;
    let (namespace, secrets) = world.namespace(count + 2);
    let (user, release) = (world.account(&namespace), world.within(4..DAYS));
    world.service(&user, &secrets[..count], 0..release);
    world.service(&user, &secrets, release..DAYS);
    for attempt in 0..5 {
        world.read_all(12 * DAY + attempt * 10, &user, &secrets[..count], 0..1);
    }
}

fn misconfigured(world: &mut World) {
    let (namespace, secrets) = world.namespace(5);
    let (user, broken) = (world.account(&namespace), world.within(1..10));
    world.service(&user, &secrets[..2], 0..15);
    world.service(&user, &secrets[..3], 15..DAYS);
    for at in (broken * DAY..DAYS * DAY).step_by(HOUR as usize) {
        secrets[3..].iter().for_each(|secret| world.read(at, &user, secret).answer = Answer::Forbidden);
    }
}
