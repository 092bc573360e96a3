//! The agents of the stories, and the habits that they form while the policy learns.

use super::{DAY, HOUR, MINUTE, Stage, Step, time};
use crate::domain::{Agent, DataObject};

/// What an agent is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A ServiceAccount with a few Secrets in its own namespace.
    Application,
    /// A ServiceAccount that deploys to several namespaces.
    Pipeline,
    Person,
}

#[derive(Clone)]
pub struct Actor {
    pub name: String,
    pub role: Role,
    pub namespaces: Vec<String>,
    /// Whether it has no history.
    pub fresh: bool,
    /// The most new Secrets that its honest work takes at once.
    pub appetite: u32,
    /// Whether its habits took days to form, rather than a minute.
    pub settled: bool,
    /// How many new objects it meets in a day.
    pub pace: u32,
    /// The longest that it waits for its episode.
    pub patience: f64,
}

impl Actor {
    pub fn read(&self, stage: &mut Stage, object: DataObject) {
        stage.read(&self.name, object);
    }

    /// A Secret that is new to the actor. With probability `shared`, a colleague has had a habit of it all along.
    pub fn unfamiliar(&self, stage: &mut Stage, namespace: &str, shared: f64) -> DataObject {
        let secret = stage.secret(namespace);
        if stage.chance(shared) {
            stage.read("colleague", secret.clone());
            let mut step: Step = stage.steps.pop().expect("it was just added");
            step.request.at = time(0.0);
            stage.steps.insert(0, step);
        }
        secret
    }

    /// The same, in one of its own namespaces.
    pub fn nearby(&self, stage: &mut Stage, shared: f64) -> DataObject {
        let namespace = stage.pick(&self.namespaces);
        self.unfamiliar(stage, &namespace, shared)
    }

    /// One day at its own pace, in a few sittings.
    pub fn explore(&self, stage: &mut Stage) {
        let end = stage.now + DAY;
        for _ in 0..stage.count(self.pace / 2, self.pace * 3 / 2) {
            let secret = self.nearby(stage, 0.5);
            self.read(stage, secret);
            stage.pause(MINUTE, 12.0 * HOUR / f64::from(self.pace));
        }
        stage.now = stage.now.max(end);
    }
}

/// Makes an actor and plays the learning period.
pub fn introduce(stage: &mut Stage) -> Actor {
    let role = stage.pick(&[Role::Application, Role::Pipeline, Role::Person, Role::Person]);
    let (namespaces, secrets) = match role {
        Role::Application => (1, stage.count(1, 5)),
        Role::Pipeline => (stage.count(1, 6), stage.count(6, 30)),
        Role::Person => (stage.count(1, 3), stage.length(1.0, 60.0) as u32),
    };
    let namespaces: Vec<_> = (0..namespaces).map(|_| stage.name()).collect();
    let name = match role {
        Role::Application => Agent::service_account_name(&namespaces[0], "app"),
        Role::Pipeline => Agent::service_account_name("ci", "deployer"),
        Role::Person => "person".to_owned(),
    };
    let fresh = stage.chance(0.25);
    let settled = !fresh && stage.chance(0.85);
    let pace = if settled && role != Role::Application && stage.chance(0.15) { stage.count(2, 12) } else { 0 };
    let patience = if settled && pace == 0 { 10.0 * DAY } else { HOUR };
    let appetite = if fresh { 8 } else { (secrets + 3).clamp(5, 8) };
    let actor = Actor { name, role, namespaces, fresh, appetite, settled, pace, patience };
    for _ in 0..if fresh { 0 } else { secrets } {
        let secret = actor.nearby(stage, 0.0);
        actor.read(stage, secret);
    }
    stage.now += MINUTE;
    if settled {
        (0..3).for_each(|_| actor.explore(stage));
    }
    actor
}
