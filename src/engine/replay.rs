//! Runs logged requests through the gate, with the history that they themselves build up.

use std::{collections::HashMap, sync::Arc};

use super::{Error, Exceptions, Gate, History, Inquiry, Judgement};
use crate::domain::{AccessRequest, Agent, Answer, DataObject, Labels, Policies, Policy, Verb, Workload};

/// The one label of a namespace that its name tells.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A request as an audit log tells it.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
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
    /// The name of the pod that the caller's token is bound to.
    pub calling_pod: Option<String>,
    /// Whether the event shows that another of Wardkeep's doors has judged the request.
    pub judged: bool,
    /// Whether that door refused it.
    pub refused: bool,
    /// Whether the event is from before the answer, so that a later one will tell more.
    pub pending: bool,
    /// Whether the body showed only a part of the pod template, as that of `kubectl set image` does.
    pub partial: bool,
}

impl Logged {
    /// The question that it puts to the gate.
    pub fn inquiry(&self) -> Inquiry<'_> {
        let impersonator = self.impersonator.as_ref();
        Inquiry { impersonator, answer: self.answer, ..Inquiry::of(&self.request) }
    }
}

/// A gate and its history, fed in order of time.
pub struct Replay<'a> {
    gate: &'a Gate,
    policies: Policies,
    uncovered: &'a [&'a str],
    history: History,
    exceptions: Exceptions,
    /// What the pods of each workload hold, by namespace and name.
    holdings: HashMap<(String, String), Vec<DataObject>>,
}

impl<'a> Replay<'a> {
    /// Starts from an empty history. No policy covers the namespaces in `uncovered`.
    pub fn new(gate: &'a Gate, policies: Policies, uncovered: &'a [&'a str]) -> Self {
        let (history, exceptions) = Default::default();
        Self { gate, policies, uncovered, history, exceptions, holdings: HashMap::new() }
    }

    /// Judges the next request as Enforce would have, and learns from it.
    pub fn step(&mut self, logged: &mut Logged) -> Result<Judgement, Error> {
        let (request, mut held) = (&mut logged.request, &[][..]);
        if let Some(workload) = request.workload.as_ref().filter(|_| request.verb == Verb::Enter || logged.partial) {
            held = self.held_by(workload).unwrap_or_default();
            request.objects.extend_from_slice(held);
            request.objects.sort();
            request.objects.dedup();
            if request.objects.is_empty() {
                return Ok(Judgement::exempt(request, "the log does not show what the pod holds"));
            }
        }
        let policies = governing(&self.policies, self.uncovered, request);
        let Some(mut hearing) = self.gate.hear(
            &self.history,
            &self.exceptions,
            policies,
            Inquiry { held, is_verbose: true, ..logged.inquiry() },
        )?
        else {
            return Ok(Judgement::exempt(&logged.request, "no policy covers the namespace"));
        };
        let (observations, judgement) = (hearing.take_observations(), hearing.judgement);
        if !logged.dry_run {
            observations.for_each(|observation| self.history.record(&observation));
            self.run_workload(logged);
        }
        Ok(judgement)
    }

    /// Does what the operator does on seeing a workload's pods run.
    fn run_workload(&mut self, Logged { request, runs_as, answer, partial, refused, .. }: &Logged) {
        // A patch need not name the account, which is then among what the workload held.
        let account =
            runs_as.clone().or_else(|| request.objects.iter().find_map(DataObject::user_name).filter(|_| *partial));
        if let (Some(workload), Some(account), Answer::Served, false) = (&request.workload, account, answer, refused) {
            self.history.seed(workload, &account, &request.objects, request.at);
            self.holdings.insert((workload.namespace.clone(), workload.name.clone()), request.objects.clone());
        }
    }

    /// A pod is named after its workload, with up to two suffixes.
    fn held_by(&self, pod: &Workload) -> Option<&[DataObject]> {
        let names = std::iter::successors(Some(pod.name.as_str()), |name| Some(name.rsplit_once('-')?.0));
        let mut names = names.take(if pod.kind == "Pod" { 3 } else { 1 });
        names.find_map(|name| self.holdings.get(&(pod.namespace.clone(), name.to_owned()))).map(Vec::as_slice)
    }
}

/// A request across all namespaces is before every policy.
fn governing<'p>(policies: &'p Policies, uncovered: &[&str], request: &AccessRequest) -> &'p [Arc<Policy>] {
    match request.objects.first().and_then(|object| object.namespace.as_ref()) {
        Some(namespace) if uncovered.contains(&namespace.as_str()) => &[],
        Some(namespace) => {
            let labels = Labels::from([(NAME_LABEL.to_owned(), namespace.clone())]);
            policies.governing(&labels).map_or(&[], std::slice::from_ref)
        }
        None => policies.iter().as_slice(),
    }
}
