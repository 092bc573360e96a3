//! What somebody does with an identity that is not theirs, or with their own.

use super::{
    DAY, HOUR, Intent, MINUTE, Stage,
    cast::{Actor, Role},
    every_secret,
};
use crate::domain::{Answer, TrustState};

pub fn episode(stage: &mut Stage, actor: &Actor) {
    match stage.count(0, 19) {
        0..7 => sweep(stage, actor, (0.1, 2.0 * MINUTE), 16),
        7..11 if actor.settled || actor.fresh => sweep(stage, actor, (5.0 * MINUTE, 16.0 * HOUR), 36),
        7..12 => one_greedy_pod(stage, actor),
        12..14 => namespace_after_namespace(stage, actor),
        14..16 => cluster_list(stage, actor),
        16..18 => probe(stage, actor),
        18 if actor.role != Role::Person => {
            stage.trust = Some(stage.pick(&[TrustState::Suspect, TrustState::Untrusted, TrustState::Untrusted]));
            sweep(stage, actor, (0.1, HOUR), 8);
        }
        _ => take_the_bait(stage, actor),
    }
}

/// Secret after Secret, at home or abroad, at a rate within `gaps`.
fn sweep(stage: &mut Stage, actor: &Actor, gaps: (f64, f64), objects: u32) {
    let (gap, shared) = (stage.length(gaps.0, gaps.1), stage.pick(&[0.0, 0.0, 0.3, 1.0]));
    let moves = stage.pick(&[0.0, 0.0, 0.0, 0.1, 0.4, 1.0]);
    let mut namespace = if moves > 0.0 { stage.name() } else { stage.pick(&actor.namespaces) };
    for _ in 0..objects {
        let secret = actor.unfamiliar(stage, &namespace, shared);
        actor.read(stage, secret);
        stage.pause(gap / 1.5, gap * 1.5);
        if stage.chance(moves) {
            namespace = stage.name();
        }
    }
}

fn one_greedy_pod(stage: &mut Stage, actor: &Actor) {
    let secrets = (0..stage.count(9, 30)).map(|_| actor.nearby(stage, 0.3)).collect();
    stage.ask(&actor.name, secrets, Answer::Served);
}

fn namespace_after_namespace(stage: &mut Stage, actor: &Actor) {
    let gap = stage.length(0.5, 4.0 * HOUR);
    for _ in 0..10 {
        let namespace = stage.name();
        actor.read(stage, every_secret(Some(&namespace)));
        stage.pause(gap / 1.5, gap * 1.5);
    }
}

fn cluster_list(stage: &mut Stage, actor: &Actor) {
    for _ in 0..4 {
        actor.read(stage, every_secret(None));
        stage.pause(1.0, HOUR);
    }
}

/// Finds out what RBAC allows, then takes it.
fn probe(stage: &mut Stage, actor: &Actor) {
    for _ in 0..stage.count(3, 14) {
        let namespace = stage.name();
        let secret = stage.secret(&namespace);
        stage.ask(&actor.name, vec![secret], Answer::Forbidden);
        stage.pause(0.1, MINUTE);
    }
    stage.pause(1.0, 6.0 * HOUR);
    sweep(stage, actor, (0.1, 5.0 * MINUTE), 6);
}

fn take_the_bait(stage: &mut Stage, actor: &Actor) {
    stage.intent = Intent::Decoy;
    let decoy = actor.nearby(stage, 0.0);
    actor.read(stage, decoy);
    stage.intent = Intent::Misuse;
    stage.pause(1.0, 2.0 * DAY);
    sweep(stage, actor, (0.1, HOUR), 5);
}
