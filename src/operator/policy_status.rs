//! The leader's loop over the cluster-scoped resources: registers the webhooks that the policies ask for, says so in
//! their status, and deletes expired rulings.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams},
};

use super::{
    Operator, PASS,
    denials::Denials,
    register::Registration,
    scheduler::{SchedulerWatch, Trouble},
};
use crate::{
    api::{AccessStatus, Conditions, Door, RiskPolicy, RiskPolicyStatus, TrustOverride, whole_seconds},
    cluster::every,
    domain::{Mode, Policy},
};

pub async fn keep(operator: &Operator, registration: &mut Registration, scheduler: &SchedulerWatch) {
    let policies = Api::<RiskPolicy>::all(operator.process.client.clone());
    let overrides = Api::<TrustOverride>::all(operator.process.client.clone());
    let mut ticks = every(PASS);
    loop {
        ticks.tick().await;
        // Read before registering, so that Ready never speaks of a generation that the webhooks have not seen.
        let (resources, covered) = (operator.context.coverage.resources(), operator.context.coverage.covered());
        registration.ensure(operator).await;
        let now = whole_seconds(Timestamp::now());
        let trouble = scheduler.trouble(operator, now);

        for resource in resources {
            let name = resource.name_any();
            let namespaces = covered.iter().filter(|(_, policy)| policy.name == name).count();
            let facts = Facts { namespaces, unregistered: registration.problem(), trouble, now };
            let status = Some(facts.status(&resource, &operator.denials.lock()));
            if status != resource.status {
                let updated = RiskPolicy { status, ..RiskPolicy::clone(&resource) };
                if let Err(error) = policies.replace_status(&name, &PostParams::default(), &updated).await {
                    tracing::warn!(policy = name, %error, "cannot write a policy's status");
                }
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
    unregistered: Option<&'a str>,
    trouble: Option<Trouble>,
    now: Timestamp,
}

impl Facts<'_> {
    fn status(&self, resource: &RiskPolicy, denials: &Denials) -> RiskPolicyStatus {
        let (policy, old) = (Policy::from(resource), resource.status.as_ref());
        let generation = resource.metadata.generation;
        let conditions = Conditions { previous: old.map_or(&[], |it| &it.conditions), generation, now: self.now };
        let on = |kind, reason, message: &str| conditions.make(kind, Some(true), reason, message);
        let off = |kind, reason: &str, message: &str| conditions.make(kind, Some(false), reason, message);

        let ready = match self.unregistered {
            None => on("Ready", "Registered", "the webhooks are registered"),
            Some(why) => off("Ready", "Unregistered", why),
        };
        let gating = match (self.unregistered, policy.access_mode()) {
            (Some(why), _) => off("Gating", "Unregistered", why),
            (_, Mode::Enforce) if self.now < policy.learns_until() => {
                off("Gating", "Learning", "only decoys and grants deny")
            }
            (_, Mode::Enforce) => on("Gating", "Enforcing", "unusual mounts and exec are refused; reads are not seen"),
            (_, mode) => off("Gating", &mode.to_string(), "nothing is refused; status lists what Enforce would refuse"),
        };
        let steering = match (self.unregistered, self.trouble) {
            _ if !policy.steers() => off("Steering", "Off", "pods stay with the default scheduler"),
            (Some(why), _) => off("Steering", "Unregistered", why),
            (_, Some(trouble)) => off("Steering", &format!("{trouble:?}"), &trouble.to_string()),
            (None, None) => on("Steering", "Steering", "new pods are handed to Wardkeep's scheduler"),
        };
        let mut denials = denials.of(&policy.name, old.map_or(&[], |it| &it.access.denials), self.now);
        denials.retain(|denial| denial.time.0 >= policy.since);
        RiskPolicyStatus {
            observed_generation: generation,
            conditions: vec![ready, gating, steering],
            namespaces: self.namespaces as i32,
            access: AccessStatus { doors: vec![Door::Admission], learning_until: Time(policy.learns_until()), denials },
        }
    }
}
