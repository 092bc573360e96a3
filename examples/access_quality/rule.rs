//! The paper's eligibility rule on its own, (9) and (10): any one of four parameters makes a request malicious.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use wardkeep::{
    access::eligibility,
    domain::{Answer, DataObject, Policy},
    engine::Logged,
};

/// The paper gives no thresholds. Here one decoy is a leak, and this many attempts in the window are too many.
const ATTEMPTS: usize = 5;
const WINDOW: SignedDuration = SignedDuration::from_hours(24);

#[derive(Default)]
struct Record {
    leaked: Option<Timestamp>,
    attempts: HashMap<DataObject, Timestamp>,
}

pub struct Rule<'a> {
    policy: &'a Policy,
    agents: HashMap<String, Record>,
}

impl<'a> Rule<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        Self { policy, agents: HashMap::new() }
    }

    /// An agent is unknown for its first request only, which flatters the rule: nothing in the paper lets it in.
    pub fn denies(&mut self, Logged { request, answer, .. }: &Logged) -> bool {
        let unknown = !self.agents.contains_key(&request.agent.name);
        let record = self.agents.entry(request.agent.name.clone()).or_default();
        let mut outside = false;
        for object in &request.objects {
            outside |= eligibility::ungranted(&self.policy.access, &request.agent, object).is_some();
            if eligibility::decoy(&self.policy.access, object).is_some() {
                record.leaked = Some(request.at);
            }
            if outside || *answer == Answer::Forbidden {
                record.attempts.insert(object.clone(), request.at);
            }
        }
        let lately = |at: &Timestamp| request.at.duration_since(*at) < WINDOW;
        record.attempts.retain(|_, at| lately(at));
        unknown || outside || record.leaked.as_ref().is_some_and(lately) || record.attempts.len() >= ATTEMPTS
    }
}
