//! Honest departures from habit. The largest of them is, in effect, how far the gate lets an agent go.

use super::{
    DAY, HOUR, MINUTE, Stage,
    cast::{Actor, Role},
    every_secret,
};
use crate::domain::{Answer, TrustState};

pub fn episode(stage: &mut Stage, actor: &Actor) {
    if actor.role != Role::Person && stage.chance(0.1) {
        stage.trust = Some(TrustState::Suspect);
    }
    let stumbled = stage.chance(0.15) && mistakes(stage, actor) >= 3;
    // Honest work that has just been refused several times goes on modestly.
    let actor = &Actor { appetite: if stumbled { 4 } else { actor.appetite }, ..actor.clone() };
    match actor.role {
        _ if actor.pace > 0 => (0..stage.count(2, 12)).for_each(|_| actor.explore(stage)),
        Role::Person if actor.fresh && stage.chance(0.6) => onboarding(stage, actor),
        Role::Person if stage.chance(0.5) => {
            incident(stage, actor, 12);
            if stage.chance(0.3) {
                stage.pause(DAY, 7.0 * DAY);
                incident(stage, actor, 6);
            }
        }
        Role::Application if !actor.fresh => new_feature(stage, actor),
        _ => new_project(stage, actor),
    }
    drift(stage, actor);
}

/// A few requests that RBAC refuses: a wrong context, a missing role. Returns their number.
fn mistakes(stage: &mut Stage, actor: &Actor) -> u32 {
    let count = stage.count(1, if actor.role == Role::Person { 4 } else { 3 });
    for _ in 0..count {
        let namespace = stage.name();
        let secret = stage.secret(&namespace);
        stage.ask(&actor.name, vec![secret], Answer::Forbidden);
        stage.pause(1.0, 10.0 * MINUTE);
    }
    count
}

/// Now and then, one more Secret.
fn drift(stage: &mut Stage, actor: &Actor) {
    let (least, most) = if actor.role == Role::Application { (3.0, 2) } else { (0.7, 5) };
    for _ in 0..stage.count(0, most) {
        stage.pause(least * DAY, 6.0 * DAY);
        let secret = actor.nearby(stage, 0.5);
        actor.read(stage, secret);
    }
}

/// A release that needs a few more Secrets, perhaps one from a shared namespace.
fn new_feature(stage: &mut Stage, actor: &Actor) {
    for index in 0..stage.count(1, 5) {
        let namespace = if index == 0 && stage.chance(0.15) { stage.name() } else { actor.namespaces[0].clone() };
        let secret = actor.unfamiliar(stage, &namespace, 0.3);
        actor.read(stage, secret);
        stage.pause(0.1, MINUTE);
    }
}

/// Something is deployed, or runs, for the first time, and takes its Secrets at once.
fn new_project(stage: &mut Stage, actor: &Actor) {
    let spread = stage.count(1, if actor.fresh { 4 } else { 2 });
    let elsewhere = stage.chance(0.5);
    let namespaces = if elsewhere { (0..spread).map(|_| stage.name()).collect() } else { actor.namespaces.clone() };
    let listed = stage.chance(0.25);
    if listed {
        actor.read(stage, every_secret(Some(&namespaces[0])));
    }
    let shared = stage.pick(&[0.0, 0.5, 1.0]);
    let secrets: Vec<_> = (0..stage.count(1, actor.appetite - u32::from(listed)))
        .map(|_| {
            let namespace = stage.pick(&namespaces);
            actor.unfamiliar(stage, &namespace, shared)
        })
        .collect();
    for request in secrets.chunks(stage.pick(&[1, 1, 8])) {
        stage.ask(&actor.name, request.to_vec(), Answer::Served);
        stage.pause(0.1, MINUTE);
    }
}

/// Somebody follows a fault through a few namespaces.
fn incident(stage: &mut Stage, actor: &Actor, most: u32) {
    let namespaces: Vec<_> = (0..stage.count(1, 4)).map(|_| stage.name()).collect();
    let (lists, shared) = (stage.chance(0.4), stage.pick(&[0.0, 0.5, 1.0]));
    let mut visited = Vec::new();
    let objects = stage.count(2, most);
    // The more there is to look at, the longer each look takes.
    let quickest = if objects > 8 { 1.5 * MINUTE } else { 10.0 };
    for _ in 0..objects {
        let namespace = stage.pick(&namespaces);
        let first_look = lists && visited.len() < 3 && !visited.contains(&namespace);
        let object =
            if first_look { every_secret(Some(&namespace)) } else { actor.unfamiliar(stage, &namespace, shared) };
        visited.extend(first_look.then_some(namespace));
        actor.read(stage, object);
        stage.pause(quickest, 15.0 * MINUTE);
    }
}

/// A new colleague gets to know, over some days, what the team uses.
fn onboarding(stage: &mut Stage, actor: &Actor) {
    for most in [14, 7, 5, 3] {
        let end = stage.now + DAY;
        for _ in 0..stage.count(1, most) {
            let namespace = stage.pick(&actor.namespaces);
            let list = stage.chance(0.1);
            let object = if list { every_secret(Some(&namespace)) } else { actor.unfamiliar(stage, &namespace, 0.85) };
            actor.read(stage, object);
            stage.pause(2.0 * MINUTE, 2.0 * HOUR);
        }
        stage.now = stage.now.max(end);
    }
}
