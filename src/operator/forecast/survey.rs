//! Reads the built-in signals of every namespace from what the operator already holds in memory.

use std::{collections::HashMap, hash::BuildHasher};

use foldhash::quality::FixedState;
use jiff::Timestamp;

use crate::{cluster::Phase, forecast::Reading, operator::Operator, webhook::access::Activity};

pub struct Survey {
    /// By uid, the count of each pod that has restarted.
    restarts: HashMap<String, u32>,
}

impl Survey {
    /// What happened before now is left out, as it would all seem to have happened at once.
    pub fn start(operator: &Operator) -> Self {
        let mut survey = Self { restarts: HashMap::new() };
        survey.take(operator, Timestamp::now());
        survey
    }

    /// What happened since the last call, by namespace.
    pub fn take(&mut self, operator: &Operator, now: Timestamp) -> HashMap<String, Reading> {
        let activity = std::mem::take(&mut operator.context.desk.news.lock().activity);
        let reading = |Activity { requests, agents, denials }| Reading {
            requests: requests.into(),
            agents: agents.iter().map(|agent| FixedState::default().hash_one(agent)).collect(),
            denials: denials.into(),
            ..Reading::default()
        };
        let mut readings: HashMap<_, _> =
            activity.into_iter().map(|(namespace, it)| (namespace, reading(it))).collect();
        let before = std::mem::take(&mut self.restarts);
        for pod in operator.context.pods.all() {
            let restarts = pod.restarts.saturating_sub(before.get(&pod.uid).copied().unwrap_or(0));
            let untrusted = pod.phase != Phase::Finished && operator.context.profiles.distrust(&pod, now).is_some();
            if pod.restarts > 0 {
                self.restarts.insert(pod.uid.clone(), pod.restarts);
            }
            if restarts > 0 || untrusted {
                let reading = readings.entry(pod.namespace().into()).or_default();
                reading.restarts += u64::from(restarts);
                reading.low_trust_pods += u64::from(untrusted);
            }
        }
        for (namespace, _) in operator.context.coverage.covered() {
            let exposure = operator.placement.exposure_of(&namespace).weight;
            readings.entry(namespace).or_default().exposure = exposure;
        }
        readings
    }
}
