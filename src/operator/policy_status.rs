//! The leader's loop over the cluster-scoped resources: registers the webhooks that the policies ask for, says so in
//! their status, and deletes expired rulings.

use std::collections::HashSet;

use jiff::Timestamp;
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
    api::{Conditions, RiskPolicy, RiskPolicyStatus, TrustOverride, TrustSummary, whole_seconds},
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

        for resource in resources {
            let name = resource.name_any();
            let namespaces: HashSet<_> = covered.iter().filter(|it| it.1.name == name).map(|it| &it.0).collect();
            let governed = profiles.iter().filter(|it| it.metadata.namespace.iter().any(|it| namespaces.contains(it)));
            let paused = operator.context.coverage.is_paused(&name);
            let facts = Facts {
                namespaces: namespaces.len(),
                trust: governed.map(AsRef::as_ref).collect(),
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
                for event in events {
                    recorder.publish(event, &resource.object_ref(&())).await;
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
