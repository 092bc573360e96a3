//! The one decision function behind every door.

use std::{borrow::Cow, sync::Arc};

use arc_swap::ArcSwap;

use super::{Error, Inquiry};
use crate::{
    access::{
        Appraisal, Circumstances, Classifier, Evidence, History, Observation, Outcome, eligibility, workload_subject,
    },
    domain::{
        AccessRequest, Agent, Answer, Cause, DataObject, Decision, Policy, Sensitivity, TrustState, UnknownAgents,
        Verb, Verdict,
    },
};

/// A reason names this many objects and counts the rest.
const NAMED: usize = 3;

/// Decides whether an agent may have the data that it asks for.
pub struct Gate {
    classifier: ArcSwap<Classifier>,
}

/// The gate's answer to one request.
#[derive(Debug)]
pub struct Judgement {
    /// What Enforce does, and why.
    pub decision: Decision,
    /// Whose history was judged: the user or, under a deputy, `workload:NAMESPACE/KIND/NAME`.
    pub subject: String,
    /// The objects that a warning or a denial is about.
    pub refused: Vec<DataObject>,
    /// What to [record](History::record), unless the request is a dry run.
    pub observation: Option<Observation>,
    /// What the classifier was shown, if it was asked.
    pub evidence: Option<Evidence>,
    /// The quarantine that denied it.
    pub ruling: Option<String>,
}

/// A decision, and the objects that it is about.
struct Ruling<'a>(Decision, Vec<&'a DataObject>);

impl Ruling<'_> {
    fn allow(cause: Cause, reason: &str) -> Self {
        Self(Decision { verdict: Verdict::Allow, cause, risk: 0, reasons: vec![reason.to_owned()] }, Vec::new())
    }

    fn into_judgement(self, subject: &str, observation: Option<Observation>) -> Judgement {
        let refused = self.1.into_iter().cloned().collect();
        Judgement { decision: self.0, subject: subject.to_owned(), refused, observation, evidence: None, ruling: None }
    }
}

/// One request before the gate.
struct Case<'a> {
    request: &'a AccessRequest,
    policy: &'a Policy,
    subject: &'a str,
    objects: &'a [&'a DataObject],
    appraisal: Appraisal<'a>,
    by_deputy: bool,
    is_verbose: bool,
}

impl Judgement {
    /// Lets `request` through unjudged.
    pub(super) fn exempt(request: &AccessRequest, reason: &str) -> Self {
        Ruling::allow(Cause::Exempt, reason).into_judgement(&request.agent.name, None)
    }
}

impl Gate {
    /// The gate with the model that is built into the binary.
    pub fn shipped() -> Result<Self, Error> {
        Ok(Self { classifier: ArcSwap::from_pointee(Classifier::shipped()?) })
    }

    /// Judges with `classifier` from now on.
    pub fn serve(&self, classifier: Classifier) {
        self.classifier.store(Arc::new(classifier));
    }

    /// Judges the agent of a request under one policy.
    pub(super) fn judge(&self, history: &History, policy: &Policy, inquiry: Inquiry<'_>) -> Result<Judgement, Error> {
        let Inquiry { request, answer, is_verbose, .. } = inquiry;
        if eligibility::is_built_in(&request.agent) {
            return Ok(Judgement::exempt(request, "a part of Kubernetes itself"));
        }
        let objects: Vec<_> = protected(history, request, policy).collect();
        if objects.is_empty() {
            return Ok(Judgement::exempt(request, "reaches no protected data"));
        }
        let (subject, by_deputy) = (&*subject(request, policy), is_for_workload(request, policy));
        let appraisal = Appraisal::holding(history, subject, request, &objects, answer, inquiry.held);
        let case = Case { request, policy, subject, objects: &objects, appraisal, by_deputy, is_verbose };

        let (ruling, evidence) = match case.by_rule(inquiry) {
            Some(ruling) => (ruling, None),
            None => {
                let evidence = case.evidence(inquiry.caller_trust);
                (self.by_risk(&case, &evidence)?, Some(evidence))
            }
        };
        let outcome = match (ruling.0.cause, ruling.0.verdict) {
            (Cause::Decoy, _) => Outcome::Baited,
            (Cause::Grant, _) => Outcome::Unauthorised,
            _ if answer == Answer::Forbidden => Outcome::Unauthorised,
            (_, Verdict::Deny) => Outcome::Refused,
            (Cause::Learning, _) => Outcome::Learned,
            _ => Outcome::Allowed,
        };
        let creates = request.verb == Verb::Create && objects.iter().all(|it| eligibility::is_own_work(it));
        let unjudged = ruling.0.cause == Cause::Exempt && !creates;
        let scored = !matches!(ruling.0.cause, Cause::Exempt | Cause::Learning | Cause::Habit);
        let observation =
            if unjudged { None } else { case.appraisal.observation(outcome, scored.then_some(ruling.0.risk)) };
        Ok(Judgement { evidence, ..ruling.into_judgement(subject, observation) })
    }

    fn by_risk<'a>(&self, case: &Case<'a>, evidence: &Evidence) -> Result<Ruling<'a>, Error> {
        let Case { subject, policy, appraisal, .. } = case;
        let new: Vec<_> = appraisal.new_objects().collect();
        let classifier = self.classifier.load();
        let risk = classifier.risk(evidence)?;
        let unfamiliar = || format!("{subject} has no habit of using {}", name_some(&new));
        if risk >= Classifier::DENY_FROM {
            let deeds = classifier.reasons(evidence)?.into_iter().map(|deed| format!("{subject} {deed}"));
            let reasons = deeds.chain([unfamiliar()]).collect();
            return Ok(Ruling(Decision { verdict: Verdict::Deny, cause: Cause::Classifier, risk, reasons }, new));
        }
        // A deputy's new workloads are its daily business, not strangers.
        let verdict = match policy.access.unknown_agents {
            _ if appraisal.is_known() || case.by_deputy => {
                let reasons = Vec::from_iter(case.is_verbose.then(unfamiliar));
                return Ok(Ruling(
                    Decision { verdict: Verdict::Allow, cause: Cause::Classifier, risk, reasons },
                    vec![],
                ));
            }
            UnknownAgents::Allow => Verdict::Allow,
            UnknownAgents::Warn => Verdict::Warn,
            UnknownAgents::Deny => Verdict::Deny,
        };
        let reasons = vec![format!("{subject} has no history, and asks for {}", name_some(&new))];
        let about = if verdict == Verdict::Allow { Vec::new() } else { new };
        Ok(Ruling(Decision { verdict, cause: Cause::UnknownAgent, risk, reasons }, about))
    }
}

impl<'a> Case<'a> {
    fn evidence(&self, trust: Option<TrustState>) -> Evidence {
        let classes = self.appraisal.new_objects().filter_map(|it| eligibility::sensitivity(&self.policy.access, it));
        self.appraisal.evidence(Circumstances { trust, sensitivity: classes.max() })
    }

    /// The ruling, if the request needs no model.
    fn by_rule(&self, Inquiry { answer, excuse, .. }: Inquiry<'_>) -> Option<Ruling<'a>> {
        let is_deputy = || self.policy.access.is_deputy(&self.request.agent);
        if self.request.verb == Verb::Assume && is_deputy() {
            return Some(Ruling::allow(Cause::Exempt, "a deputy acts for others, who are judged themselves"));
        }
        if self.request.verb == Verb::Create {
            return Some(Ruling::allow(Cause::Exempt, "creates the object, and so learns nothing from it"));
        }
        if let Some(denial) = self.decoys().or_else(|| self.grants()) {
            Some(denial)
        } else if self.appraisal.new_objects().next().is_none() {
            let risk = self.appraisal.lingering_risk();
            let reason = if risk == 0 { "habitual" } else { "habitual, but earlier requests were not" };
            Some(Ruling(Decision { risk, ..Ruling::allow(Cause::Habit, reason).0 }, Vec::new()))
        } else if self.request.at < self.policy.learns_until() {
            Some(Ruling::allow(Cause::Learning, "the policy is still learning"))
        } else if self.by_deputy && self.request.workload.is_none() {
            Some(Ruling::allow(Cause::Exempt, "a deputy's write that gives no workload any data"))
        } else if (self.request.verb, answer) == (Verb::Get, Answer::Missing) && is_deputy() {
            Some(Ruling::allow(Cause::Exempt, "a deputy looks before it creates"))
        } else {
            excuse.map(|reason| Ruling::allow(Cause::Exempt, reason))
        }
    }

    fn decoys(&self) -> Option<Ruling<'a>> {
        let is_pods = matches!(self.request.verb, Verb::Mount | Verb::Inject | Verb::Enter);
        deny(Cause::Decoy, self.objects.iter().copied(), |object| {
            // It stands for the names that a pod had too many of, and a decoy could be hidden among them.
            if is_pods && object.name.is_none() && object.namespace.is_some() {
                let class = self.policy.access.classes_of(object).find(|it| it.sensitivity == Sensitivity::Decoy)?;
                return Some(format!("the pod names too many objects to rule out a decoy (data class {})", class.name));
            }
            let class = eligibility::decoy(&self.policy.access, object)?;
            Some(format!("{object} is a decoy (data class {})", class.name))
        })
    }

    fn grants(&self) -> Option<Ruling<'a>> {
        let ungranted = |agent: &Agent, object: &DataObject| {
            let class = eligibility::ungranted(&self.policy.access, agent, object)?;
            let relation = match object.name {
                _ if class.resource != object.kind => "is granted",
                Some(_) => "is in",
                None => "includes",
            };
            Some(format!("{object} {relation} data class {}, which is not granted to {}", class.name, self.subject))
        };
        if self.by_deputy && self.request.workload.is_some() {
            // The deputy's own grants are not the workload's, which keeps what it already has.
            let workload = Agent { name: self.subject.to_owned(), groups: Vec::new() };
            // What is injected may also be granted to the pod's account, since running as that was judged.
            let by_account = |it| self.request.verb == Verb::Inject && ungranted(&self.request.agent, it).is_none();
            deny(Cause::Grant, self.appraisal.new_objects(), |it| ungranted(&workload, it).filter(|_| !by_account(it)))
        } else {
            deny(Cause::Grant, self.objects.iter().copied(), |object| ungranted(&self.request.agent, object))
        }
    }
}

/// Whether the request is made on a workload's behalf: by a deputy, or by a webhook that injects.
fn is_for_workload(request: &AccessRequest, policy: &Policy) -> bool {
    request.verb == Verb::Inject
        || matches!(request.verb, Verb::Mount | Verb::Write) && policy.access.is_deputy(&request.agent)
}

/// Whose history the request is held against.
pub(super) fn subject<'a>(request: &'a AccessRequest, policy: &Policy) -> Cow<'a, str> {
    match request.workload.as_ref().filter(|_| is_for_workload(request, policy)) {
        Some(workload) => workload_subject(workload).into(),
        None => eligibility::subject_of(&request.agent.name).into(),
    }
}

/// The objects of `request` that the gate protects.
pub(super) fn protected<'a>(
    history: &History,
    request: &'a AccessRequest,
    policy: &Policy,
) -> impl Iterator<Item = &'a DataObject> {
    let others = request.objects.iter().filter(|it| !eligibility::is_own(&request.agent, it));
    others
        .filter(|it| eligibility::is_protected(&policy.access, it) || eligibility::leads_to_data(history, request, it))
}

/// A denial of those `objects` to which there is an `objection`, if any.
fn deny<'a>(
    cause: Cause,
    objects: impl Iterator<Item = &'a DataObject>,
    objection: impl Fn(&'a DataObject) -> Option<String>,
) -> Option<Ruling<'a>> {
    let (refused, mut reasons): (Vec<_>, Vec<_>) = objects.filter_map(|it| Some((it, objection(it)?))).unzip();
    reasons.truncate(NAMED);
    (!refused.is_empty()).then_some(Ruling(Decision { verdict: Verdict::Deny, cause, risk: 100, reasons }, refused))
}

fn name_some(objects: &[&DataObject]) -> String {
    let named = objects.iter().take(NAMED).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if objects.len() > NAMED { format!("{named} and {} more", objects.len() - NAMED) } else { named }
}
