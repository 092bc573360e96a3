//! The leader's loop over the cluster-scoped resources: registers the webhooks that the policies ask for, says so in
//! their status, and deletes expired rulings.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, PostParams},
};

use super::{
    Operator, PASS, access_status,
    forecast::Forecasts,
    placement::{self, Placement},
    register::Registration,
    scheduler::{SchedulerWatch, Trouble},
};
use crate::{
    api::{Conditions, RiskPolicy, RiskPolicyStatus, TrustOverride, TrustProfile, TrustSummary, whole_seconds},
    cluster::{Events, every},
    domain::{ForecastStatus, Policy},
    webhook::access::News,
};

pub async fn keep(
    operator: &Operator,
    registration: &mut Registration,
    scheduler: &SchedulerWatch,
    forecasts: &Forecasts,
) {
    let policies = Api::<RiskPolicy>::all(operator.process.client.clone());
    let overrides = Api::<TrustOverride>::all(operator.process.client.clone());
    let recorder = Events::new(&operator.process.client);
    let mut ticks = every(PASS);
    loop {
        ticks.tick().await;
        // Read before registering, so that Ready never speaks of a generation that the webhooks have not seen.
        let (resources, covered) = (operator.context.coverage.resources(), operator.context.coverage.covered());
        registration.ensure(operator).await;
        let now = whole_seconds(Timestamp::now());
        let trouble = scheduler.trouble(operator, now);
        let profiles = operator.context.profiles.all();
        let mut governed = by_policy(&covered, &profiles);

        for resource in resources {
            let name = resource.name_any();
            let (namespaces, profiles) = governed.remove(&*name).unwrap_or_default();
            let paused = operator.context.coverage.is_paused(&name);
            let facts = Facts {
                namespaces,
                trust: profiles.into_iter().collect(),
                unregistered: registration.problem(),
                paused,
                trouble,
                forecast: forecasts.status(&name),
                now,
            };
            let status = facts.status(&resource, &operator.context.desk.news.lock(), &operator.placement);
            if Some(&status) == resource.status.as_ref() {
                continue;
            }
            let events = access_status::events(resource.status.as_ref().map(|it| &it.access), &status.access);
            let updated = RiskPolicy { status: Some(status), ..RiskPolicy::clone(&resource) };
            let written = async {
                policies.replace_status(&name, &PostParams::default(), &updated).await?;
                // They would otherwise land in `default`, where a tenant may read them.
                let namespace = Some(operator.process.namespace.clone());
                let about = ObjectReference { namespace, ..resource.object_ref(&()) };
                for event in events {
                    recorder.publish(event, &about).await;
                }
                kube::Result::<()>::Ok(())
            };
            if let Err(error) = written.await {
                tracing::warn!(policy = name, %error, "cannot write a policy's status");
            }
        }

        for ruling in operator.overrides.all().iter().filter(|it| it.expires() < now) {
            if ruling.metadata.deletion_timestamp.is_none()
                && let Err(error) = overrides.delete_opt(&ruling.name_any(), &DeleteParams::default()).await
            {
                tracing::warn!(ruling = ruling.name_any(), %error, "cannot delete an expired ruling");
            }
        }
    }
}

/// How many namespaces each policy governs, and their profiles.
fn by_policy<'a>(
    covered: &'a [(String, Arc<Policy>)],
    profiles: &'a [Arc<TrustProfile>],
) -> HashMap<&'a str, (usize, Vec<&'a TrustProfile>)> {
    let mut by_namespace = HashMap::<_, Vec<_>>::new();
    for alike in profiles.chunk_by(|a, b| a.metadata.namespace == b.metadata.namespace) {
        by_namespace.entry(alike[0].metadata.namespace.as_ref()).or_default().extend(alike.iter().map(Arc::as_ref));
    }
    let mut governed = HashMap::<_, (usize, Vec<_>)>::new();
    for (namespace, policy) in covered {
        let (namespaces, profiles) = governed.entry(&*policy.name).or_default();
        *namespaces += 1;
        profiles.extend(by_namespace.remove(&Some(namespace)).into_iter().flatten());
    }
    governed
}

struct Facts<'a> {
    namespaces: usize,
    trust: TrustSummary,
    unregistered: Option<&'a str>,
    paused: bool,
    trouble: Option<Trouble>,
    /// None until a new leader has restored the forecasts.
    forecast: Option<ForecastStatus>,
    now: Timestamp,
}

impl Facts<'_> {
    fn status(&self, resource: &RiskPolicy, news: &News, placement: &Placement) -> RiskPolicyStatus {
        let (policy, old) = (Policy::from(resource), resource.status.as_ref());
        let generation = resource.metadata.generation;
        let conditions = Conditions { previous: old.map_or(&[], |it| &it.conditions), generation, now: self.now };
        let on = |kind, reason, message: &str| conditions.make(kind, Some(true), reason, message);
        let off = |kind, reason: &str, message: &str| conditions.make(kind, Some(false), reason, message);

        let ready = match self.unregistered {
            None => on("Ready", "Registered", "the webhooks are registered"),
            Some(why) => off("Ready", "Unregistered", why),
        };
        let pause = "nothing is refused or rerouted; kubectl get trustoverrides shows who paused it, and for how long";
        let access = access_status::status(news, &policy, old.map(|it| &it.access), self.now);
        let gating = match self.unregistered {
            Some(why) => off("Gating", "Unregistered", why),
            None if self.paused => off("Gating", "Paused", pause),
            None => access_status::gating(&policy, &access, &conditions),
        };
        let steering = match (self.unregistered, self.trouble) {
            _ if !policy.steers() => off("Steering", "Off", "pods stay with the default scheduler"),
            _ if self.paused => off("Steering", "Paused", pause),
            (Some(why), _) => off("Steering", "Unregistered", why),
            (_, Some(trouble)) => off("Steering", &format!("{trouble:?}"), &trouble.to_string()),
            (None, None) => on("Steering", "Steering", "new pods are handed to Wardkeep's scheduler"),
        };
        let placement =
            placement::status::status(placement, news, &policy, old.and_then(|it| it.placement.as_ref()), self.now);
        let isolating = policy.isolates().then(|| match self.unregistered {
            _ if self.paused => off("Isolating", "Paused", pause),
            Some(why) => off("Isolating", "Unregistered", why),
            None => placement::status::isolating(placement.as_ref(), &conditions),
        });
        RiskPolicyStatus {
            observed_generation: generation,
            conditions: [ready, gating, steering].into_iter().chain(isolating).collect(),
            namespaces: self.namespaces as i32,
            trust: self.trust.clone(),
            access,
            placement,
            forecast: self.forecast.as_ref().or(old.map(|it| &it.forecast)).cloned().unwrap_or_default(),
        }
    }
}
