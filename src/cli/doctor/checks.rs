//! The diagnoses, each a function of what was read from the cluster.

use jiff::Timestamp;
use k8s_openapi::api::{
    admissionregistration::v1::WebhookClientConfig,
    apps::v1::Deployment,
    core::v1::{ConfigMap, ResourceQuota},
};
use kube::{ResourceExt, core::PartialObjectMeta};
use serde::Serialize;
use x509_parser::pem::parse_x509_pem;

use crate::{
    api::{Action, RiskPolicy},
    cli::{
        installation::{Installation, Landscape},
        page::{count, some},
    },
    cluster::{Phase, PodView, UNREADABLE_LABEL, WHY, names, validity},
    domain::{Period, Policy},
};

/// A scheduler that works says something of a pod well within this time.
const ANSWER_WITHIN: Period = Period::seconds(30);
const AFFINITY_SCOPE: &str = "CrossNamespacePodAffinity";

/// A webhook's name, and how the API server calls it.
pub type Hook = (String, WebhookClientConfig);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Outcome {
    Ok,
    /// The part is switched off, and nothing needs it.
    Off,
    Warn,
    Fail,
}

#[derive(Debug)]
pub struct Finding {
    pub outcome: Outcome,
    pub detail: String,
    /// A command that mends it, or shows more.
    pub fix: Option<String>,
}

impl Outcome {
    pub fn because(self, detail: impl Into<String>) -> Finding {
        Finding { outcome: self, detail: detail.into(), fix: None }
    }
}

impl Finding {
    pub fn fix(self, command: impl Into<String>) -> Self {
        Self { fix: Some(command.into()), ..self }
    }
}

fn describe(home: &str, component: &str) -> String {
    format!("kubectl describe pods -n {home} -l app.kubernetes.io/component={component}")
}

fn restart(home: &str) -> String {
    format!("kubectl rollout restart deployment/{} -n {home}", names::OPERATOR)
}

pub fn operator(home: &str, deployment: Option<&Deployment>, is_led: bool) -> Finding {
    let ready = deployment.and_then(|it| it.status.as_ref()?.ready_replicas).unwrap_or(0);
    let replicas =
        format!("one leads, and {} ready", count(ready, "replica") + if ready == 1 { " is" } else { " are" });
    match (is_led, ready) {
        (true, 2..) => return Outcome::Ok.because(replicas),
        (true, _) => Outcome::Warn.because(format!("{replicas}; in Enforce, a restart refuses requests for a while")),
        _ if deployment.is_none() => {
            return Outcome::Fail.because(format!("there is no Deployment {} in {home}", names::OPERATOR));
        }
        (false, _) => {
            Outcome::Fail.because("none renews the Lease; in Enforce, new access to protected data is refused")
        }
    }
    .fix(describe(home, "operator"))
}

/// `authority` is the bundle that the leader publishes, with the signer's certificate first.
pub fn certificates(home: &str, authority: Option<&str>, hooks: &[Hook], now: Timestamp) -> Finding {
    let fail = |detail: String| Outcome::Fail.because(detail).fix(restart(home));
    let Some(authority) = authority else { return Outcome::Fail.because("no operator has published a CA") };
    let valid = parse_x509_pem(authority.as_bytes()).ok().and_then(|(_, pem)| Some(validity(&pem.parse_x509().ok()?)));
    // With cert-manager, a bundle holds the issuer's certificate too.
    let trusts = |config: &WebhookClientConfig| {
        config.ca_bundle.as_ref().is_some_and(|bundle| String::from_utf8_lossy(&bundle.0).contains(authority.trim()))
    };
    let strangers: Vec<_> = hooks.iter().filter(|(_, config)| !trusts(config)).map(|(name, _)| name).collect();
    match valid {
        None => fail("the published CA is not a certificate".into()),
        Some(valid) if !valid.contains(&now.as_second()) => Outcome::Fail
            .because("the CA has expired, or is not valid yet; an operator that runs replaces it")
            .fix(describe(home, "operator")),
        _ if !strangers.is_empty() => fail(format!("the operator's CA is not in the bundle of {}", some(strangers))),
        _ if authority.matches("BEGIN CERTIFICATE").count() > 1 => Outcome::Warn
            .because("the CA is being rolled over. If API servers call the doors, it waits until each has new files")
            .fix(format!("wardkeep api-server-config -n {home}")),
        _ => Outcome::Ok.because("the CA is valid, and every webhook trusts it"),
    }
}

/// `answer` is what came of a call through the API server, if the caller may make one.
pub fn webhooks(home: &str, configurations: &[Option<Vec<Hook>>; 2], answer: Option<Result<(), String>>) -> Finding {
    let registered = configurations.iter().flatten().flatten();
    let registered = Vec::from_iter(registered.map(|(name, _)| name.trim_end_matches(".wardkeep.dev"))).join(", ");
    match answer {
        _ if configurations.iter().any(Option::is_none) => {
            Outcome::Fail.because("a configuration was deleted, so admission is off; helm upgrade brings it back")
        }
        _ if configurations.iter().flatten().any(Vec::is_empty) => {
            Outcome::Fail.because("no operator has registered them").fix(describe(home, "operator"))
        }
        Some(Err(why)) => {
            // What comes before the cause is the URL, whose path is a secret.
            let cause = why.rsplit_once("\": ").map_or(why.as_str(), |(_, cause)| cause);
            let detail = format!("the API server cannot call the operator: {cause}. If it runs, see to firewalls");
            Outcome::Fail.because(detail).fix(describe(home, "operator"))
        }
        Some(Ok(())) => Outcome::Ok.because(format!("the API server reaches the operator; registered: {registered}")),
        None => Outcome::Warn.because(format!("registered: {registered}; not tried, as you may not create a ruling")),
    }
}

pub fn policies(Installation { policies, rulings, .. }: &Installation) -> Finding {
    let is_stale =
        |it: &&RiskPolicy| it.status.as_ref().is_none_or(|status| status.observed_generation != it.metadata.generation);
    let stale: Vec<_> = policies.iter().filter(is_stale).map(ResourceExt::name_any).collect();
    let covered: i32 = policies.iter().flat_map(|it| &it.status).map(|status| status.namespaces).sum();
    match rulings.iter().find(|ruling| ruling.spec.action == Action::Pause) {
        _ if !stale.is_empty() => Outcome::Warn.because(format!("the operator has not taken up {}", some(stale))),
        _ if covered == 0 => Outcome::Warn.because("none covers a namespace, so nothing is watched"),
        Some(pause) => Outcome::Warn
            .because(format!(
                "{} is paused until {}",
                pause.spec.policy.as_deref().unwrap_or("every one"),
                pause.expires()
            ))
            .fix(format!("kubectl delete trustoverride/{}", pause.name_any())),
        None => Outcome::Ok.because(format!("they cover {}", count(covered, "namespace"))),
    }
}

pub fn agents(home: &str, nodes: &[String], agents: &[PodView]) -> Finding {
    let agent = |node: &String| agents.iter().filter(|it| it.node.as_ref() == Some(node)).map(|it| it.is_ready).max();
    let with = |found| Vec::from_iter(nodes.iter().filter(|node| agent(node) == found));
    match (with(Some(false)), with(None)) {
        (unready, _) if !unready.is_empty() => Outcome::Fail
            .because(format!("not ready on {}, whose pods are Unknown", some(unready)))
            .fix(describe(home, "agent")),
        (_, bare) if !bare.is_empty() => if bare.len() == nodes.len() { Outcome::Fail } else { Outcome::Warn }
            .because(format!("none on {}; see to tolerations and Pod Security admission", some(bare)))
            .fix(format!("kubectl describe daemonset/{} -n {home}", names::AGENT)),
        _ => Outcome::Ok.because(format!("ready on {}", count(nodes.len(), "node"))),
    }
}

pub fn scheduler(home: &str, exists: bool, is_led: bool, policies: &[RiskPolicy]) -> Finding {
    let steering = || policies.iter().filter(|it| Policy::from(*it).steers());
    let mut conditions = steering().flat_map(|it| &it.status).flat_map(|it| &it.conditions);
    let trouble = conditions.find(|it| matches!(it.reason.as_str(), "VersionSkew" | "SchedulerStalled"));
    let needing: Vec<_> = steering().map(ResourceExt::name_any).collect();
    match (trouble, is_led) {
        (Some(trouble), _) => Outcome::Fail.because(&trouble.message),
        (None, true) => return Outcome::Ok.because("it renews its Lease"),
        _ if !needing.is_empty() => {
            Outcome::Fail.because(format!("it does not run, so nothing is steered under {}", some(needing)))
        }
        _ if exists => Outcome::Warn.because("it does not run; no policy steers yet"),
        _ => return Outcome::Off.because("it is switched off, and no policy steers"),
    }
    .fix(describe(home, "scheduler"))
}

/// `waiting` were handed to Wardkeep's scheduler, and have no node.
pub fn stranded(waiting: &[PodView], scheduler_runs: bool, now: Timestamp) -> Finding {
    let overdue: Vec<_> =
        waiting.iter().filter(|pod| !scheduler_runs || ANSWER_WITHIN.after(pod.created) < now).collect();
    let ignored: Vec<_> = overdue.iter().copied().filter(|pod| !scheduler_runs || pod.phase == Phase::Queued).collect();
    let named = |pods: &[&PodView]| some(pods.iter().map(|pod| format!("{}/{}", pod.namespace(), pod.name)));
    match overdue.first() {
        _ if !ignored.is_empty() => Outcome::Fail
            .because(format!(
                "waiting for a scheduler that does not answer: {}. Delete those that a controller replaces",
                named(&ignored)
            ))
            .fix(format!("kubectl get pods -A --field-selector spec.schedulerName={},spec.nodeName=", names::WARDKEEP)),
        Some(first) => Outcome::Warn.because(format!("no node takes {}", named(&overdue))).fix(format!(
            "wardkeep explain pod/{} -n {}",
            first.name,
            first.namespace()
        )),
        None => Outcome::Ok.because("no pod is left waiting for Wardkeep's scheduler"),
    }
}

/// Hard isolation gives each pod affinity across namespaces, which a quota can count.
pub fn quotas(quotas: &[ResourceQuota], landscape: &Landscape) -> Finding {
    let spent = quotas.iter().filter(|quota| refuses_affinity(quota));
    let governed = spent.filter_map(|quota| Some((quota, landscape.policy(&quota.namespace()?)?)));
    let mut harmful: Vec<_> = governed.filter(|(_, it)| it.placement.isolation.is_hard()).collect();
    harmful.sort_by_key(|(_, policy)| !policy.isolates());
    let Some((first, policy)) = harmful.first() else {
        return Outcome::Ok.because("none refuses the affinity of hard isolation");
    };
    let named = some(harmful.iter().map(|(it, _)| format!("{}/{}", it.namespace().unwrap_or_default(), it.name_any())));
    let (outcome, verb) =
        if policy.isolates() { (Outcome::Fail, "are") } else { (Outcome::Warn, "would in Enforce be") };
    outcome
        .because(format!("pods under hard isolation {verb} refused by the {AFFINITY_SCOPE} quota {named}"))
        .fix(format!("kubectl edit resourcequota/{} -n {}", first.name_any(), first.namespace().unwrap_or_default()))
}

fn refuses_affinity(quota: &ResourceQuota) -> bool {
    let Some(spec) = &quota.spec else { return false };
    let selected =
        spec.scope_selector.iter().flat_map(|it| it.match_expressions.iter().flatten()).map(|it| &it.scope_name);
    let used = |resource: &String| quota.status.as_ref()?.used.as_ref()?.get(resource);
    spec.scopes.iter().flatten().chain(selected).any(|scope| scope == AFFINITY_SCOPE)
        && spec.hard.iter().flatten().any(|(resource, hard)| hard.0 == "0" || used(resource) == Some(hard))
}

/// `kept` are the copies that the store made of what it could not read.
pub fn state(home: &str, kept: &[PartialObjectMeta<ConfigMap>]) -> Finding {
    let Some(latest) = kept.iter().max_by_key(|it| it.creation_timestamp()) else {
        return Outcome::Ok.because("all that is stored could be read");
    };
    let (all, why) = (count(kept.len(), "object"), latest.annotations().get(WHY).map_or("", String::as_str));
    Outcome::Warn
        .because(format!("{all} could not be read, and copies are kept until you delete them; the latest: {why}"))
        .fix(format!("kubectl get configmaps -n {home} -l {UNREADABLE_LABEL}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ca_that_has_expired_or_is_none_fails() {
        let mut params = rcgen::CertificateParams::default();
        params.not_after = rcgen::date_time_ymd(2020, 1, 1);
        let pem = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
        let on = |pem, day: &str| certificates("home", pem, &[], format!("{day}T00:00:00Z").parse().unwrap());
        assert_eq!(on(Some(&pem), "2019-12-31").outcome, Outcome::Ok);
        assert!(on(Some(&pem), "2020-01-02").detail.contains("expired"));
        assert!([Some("junk"), None].into_iter().all(|pem| on(pem, "2019-12-31").outcome == Outcome::Fail));
    }

    #[test]
    fn a_running_scheduler_strands_only_what_it_leaves_unanswered() {
        let after = |seconds, phase| {
            stranded(&[PodView { phase, ..PodView::default() }], true, Timestamp::from_second(seconds).unwrap()).outcome
        };
        let outcomes = [after(5, Phase::Queued), after(40, Phase::Pending), after(40, Phase::Queued)];
        assert_eq!(outcomes, [Outcome::Ok, Outcome::Warn, Outcome::Fail]);
    }
}
