//! One request before every policy that it touches, as everyone who stands behind it.

use std::{collections::HashMap, sync::Arc};

use super::{
    Error, Gate, History, Inquiry, Judgement, Observation,
    gate::{protected, subject},
};
use crate::{
    access::eligibility,
    domain::{AccessRequest, Agent, Cause, Decision, Mode, Policy, Verb, Verdict},
};

/// What people have decided about identities, over the gate's head.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exceptions {
    /// Groups whose members are let through, and recorded.
    pub break_glass: Vec<String>,
    /// Subjects that are not judged.
    pub exempt: Vec<String>,
    /// Subjects that are refused all protected data, each with the name of its ruling.
    pub quarantined: HashMap<String, String>,
}

/// The outcome of an inquiry.
pub struct Hearing<'a> {
    /// The policy with the hardest answer.
    pub policy: &'a Policy,
    /// That answer.
    pub judgement: Judgement,
    /// What the history learns of the other party to an impersonation.
    other: Option<Observation>,
}

impl Hearing<'_> {
    /// Takes what to [record](History::record), unless the request is a dry run.
    pub fn take_observations(&mut self) -> impl Iterator<Item = Observation> + use<> {
        self.judgement.observation.take().into_iter().chain(self.other.take())
    }

    /// A refusal that is carried out outweighs one that is only shown.
    fn gravity(&self) -> impl Ord + use<> {
        let Decision { verdict, risk, cause, .. } = self.judgement.decision;
        (verdict, self.policy.access_mode() == Mode::Enforce && verdict != Verdict::Allow, cause != Cause::Exempt, risk)
    }
}

impl Gate {
    /// Judges under each of `policies`, and changes nothing. The hardest answer stands; with no policy there is none.
    pub fn hear<'a>(
        &self,
        history: &History,
        exceptions: &Exceptions,
        policies: &'a [Arc<Policy>],
        inquiry: Inquiry<'_>,
    ) -> Result<Option<Hearing<'a>>, Error> {
        let own = inquiry.impersonator.map(|agent| AccessRequest { agent: agent.clone(), ..inquiry.request.clone() });
        let mut hardest: Option<Hearing> = None;
        for policy in policies {
            let hear = |request| {
                let judgement = match exceptions.rule(history, request, policy) {
                    Some(judgement) => judgement,
                    None => self.judge(history, policy, Inquiry { request, ..inquiry })?,
                };
                Ok::<_, Error>(Hearing { policy, judgement, other: None })
            };
            let mut hearing = hear(inquiry.request)?;
            if let Some(own) =
                own.as_ref().filter(|own| exceptions.answers_for(&own.agent, &inquiry.request.agent, policy))
            {
                let mut milder = hear(own)?;
                if milder.gravity() > hearing.gravity() {
                    std::mem::swap(&mut milder, &mut hearing);
                }
                // A request that one of the two is denied becomes no habit of the other.
                let denied = |it: &Hearing| it.judgement.decision.verdict == Verdict::Deny;
                let alike = denied(&milder) == denied(&hearing);
                hearing.other = milder.judgement.observation.filter(|_| alike);
            }
            if hardest.as_ref().is_none_or(|it| hearing.gravity() > it.gravity()) {
                hardest = Some(hearing);
            }
        }
        Ok(hardest)
    }
}

impl Exceptions {
    /// Whether `impersonator` is judged for what it does as `agent`. A deputy impersonates everyone, and would be
    /// charged with all that they do; and impersonation is a usual way to break glass.
    pub fn answers_for(&self, impersonator: &Agent, agent: &Agent, policy: &Policy) -> bool {
        !policy.access.is_deputy(impersonator) && self.glass_of(agent).is_none()
    }

    fn glass_of(&self, agent: &Agent) -> Option<&String> {
        self.break_glass.iter().find(|group| agent.groups.contains(group))
    }

    /// The judgement, if a person has made it. It teaches the history nothing.
    fn rule(&self, history: &History, request: &AccessRequest, policy: &Policy) -> Option<Judgement> {
        // These are nobody's request: one is a controller's pod, and the other takes no data.
        if matches!(request.verb, Verb::Inject | Verb::Create) || eligibility::is_built_in(&request.agent) {
            return None;
        }
        let (agent, subject) = (eligibility::subject_of(&request.agent.name), &*subject(request, policy));
        let quarantine = [agent, subject].into_iter().find_map(|name| self.quarantined.get_key_value(name));
        let reached = || Some(protected(history, request, policy).collect::<Vec<_>>()).filter(|it| !it.is_empty());
        let (objects, verdict, cause, risk, reason) = if let Some(group) = self.glass_of(&request.agent) {
            (reached()?, Verdict::Allow, Cause::BreakGlass, 0, format!("{agent} is in the group {group}"))
        } else if let Some((name, ruling)) = quarantine {
            (reached()?, Verdict::Deny, Cause::Quarantine, 100, format!("{name} is quarantined by {ruling}"))
        } else if self.exempt.iter().any(|exempt| [agent, subject, &request.agent.name].contains(&exempt.as_str())) {
            return Some(Judgement::exempt(request, "an administrator has exempted the identity"));
        } else {
            return None;
        };

        Some(Judgement {
            decision: Decision { verdict, cause, risk, reasons: vec![reason] },
            subject: agent.to_owned(),
            refused: objects.into_iter().cloned().collect(),
            observation: None,
            evidence: None,
            ruling: quarantine.map(|(_, ruling)| ruling.clone()),
        })
    }
}
