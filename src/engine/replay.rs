//! Runs logged requests through the gate, with the history that they themselves build up.

use std::collections::HashMap;

use super::{Error, Gate, History, Judgement};
use crate::domain::{AccessRequest, Agent, Answer, DataObject, Labels, Policies, Policy, Verb, Verdict, Workload};

/// The one label of a namespace that its name tells.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A request as an audit log tells it.
#[derive(Clone, Debug)]
pub struct Logged {
    /// The request. Under impersonation its agent is the one impersonated. An exec has no objects yet.
    pub request: AccessRequest,
    /// Who really made it, under impersonation.
    pub impersonator: Option<Agent>,
    /// The user name of the ServiceAccount that a pod template runs as.
    pub runs_as: Option<String>,
    /// What the API server answered.
    pub answer: Answer,
    /// Whether it was a dry run, which changes no history.
    pub dry_run: bool,
}

/// A gate and its history, fed in order of time.
pub struct Replay<'a> {
    gate: &'a Gate,
    policies: Policies,
    uncovered: &'a [&'a str],
    history: History,
    /// What the pods of each workload hold, by namespace and name.
    holdings: HashMap<(String, String), Vec<DataObject>>,
}

impl<'a> Replay<'a> {
    /// Starts from an empty history. No policy covers the namespaces in `uncovered`.
    pub fn new(gate: &'a Gate, policies: Policies, uncovered: &'a [&'a str]) -> Self {
        Self { gate, policies, uncovered, history: History::default(), holdings: HashMap::new() }
    }

    /// Judges the next request as Enforce would have, and learns from it.
    pub fn step(&mut self, logged: &mut Logged) -> Result<Judgement, Error> {
        if let (Verb::Enter, Some(pod)) = (logged.request.verb, &logged.request.workload) {
            match self.held_by(pod) {
                Some(objects) => logged.request.objects = objects.to_vec(),
                None => return Ok(Judgement::exempt(&logged.request, "the log does not show what the pod holds")),
            }
        }
        let Logged { request, answer, .. } = &*logged;
        let Some(policy) = self.governing(request) else {
            return Ok(Judgement::exempt(request, "no policy covers the namespace"));
        };
        let mut judgement = self.gate.judge_answered(&self.history, request, policy, None, *answer)?;
        let mut other = None;
        if let Some(agent) = logged.impersonator.clone() {
            let own = AccessRequest { agent, ..request.clone() };
            let mut own = self.gate.judge_answered(&self.history, &own, policy, None, *answer)?;
            let gravity = |it: &Judgement| (it.decision.verdict, it.decision.risk);
            if gravity(&own) > gravity(&judgement) {
                std::mem::swap(&mut own, &mut judgement);
            }
            // A request that one of the two is denied becomes no habit of the other.
            let denied = |it: &Judgement| it.decision.verdict == Verdict::Deny;
            other = (denied(&own) == denied(&judgement)).then_some(own.observation).flatten();
        }
        if !logged.dry_run {
            judgement.observation.iter().chain(&other).for_each(|observation| self.history.record(observation));
            self.run_workload(logged);
        }
        Ok(judgement)
    }

    /// A request across all namespaces falls to the policy of the highest priority.
    fn governing(&self, request: &AccessRequest) -> Option<&Policy> {
        match request.objects.first().and_then(|object| object.namespace.as_ref()) {
            Some(namespace) if self.uncovered.contains(&namespace.as_str()) => None,
            Some(namespace) => self.policies.governing(&Labels::from([(NAME_LABEL.to_owned(), namespace.clone())])),
            None => self.policies.iter().next(),
        }
        .map(|policy| &**policy)
    }

    /// Does what the operator does on seeing a workload's pods run.
    fn run_workload(&mut self, Logged { request, runs_as, answer, .. }: &Logged) {
        if let (Some(workload), Some(account), Answer::Served) = (&request.workload, runs_as, answer) {
            self.history.seed(workload, account, &request.objects, request.at);
            self.holdings.insert((workload.namespace.clone(), workload.name.clone()), request.objects.clone());
        }
    }

    /// A pod is named after its workload, with up to two suffixes.
    fn held_by(&self, pod: &Workload) -> Option<&[DataObject]> {
        let names = std::iter::successors(Some(pod.name.as_str()), |name| Some(name.rsplit_once('-')?.0));
        names.take(3).find_map(|name| self.holdings.get(&(pod.namespace.clone(), name.to_owned()))).map(Vec::as_slice)
    }
}
