//! Keeps hard isolation whole: removes the pods that got past it, and writes the labels that it selects by.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{evict::Removal, with_census};
use crate::{
    cluster::{every, names},
    domain::Period,
    operator::{Operator, PASS},
    placement::live::{Breach, Census, Site, breaches, marks},
};

/// An intruder that came this recently has hardly begun to serve. Neither its disruption budget nor its grace period
/// keeps it, since its tenant chooses both.
const NEWCOMER: Period = Period::minutes(1);
const NEWCOMERS_GRACE: i64 = 2;
/// In a large cluster the pause between passes is this many times as long as a census takes.
const IDLE_RATIO: u32 = 4;
const PER_PASS: usize = 100;
const AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(3);
/// An object that was written is left alone until the cache shows it, and so that a failing one crowds out no other.
const SETTLE: Duration = Duration::from_secs(2);
/// A disruption budget that said no is asked again after this long.
const BUDGET_RETRY: Duration = Duration::from_secs(30);

enum Write {
    Remove { removal: Box<Removal>, is_newcomer: bool },
    LabelPod { namespace: String, name: String, labels: Value },
    LabelNode { name: String, labels: Value },
}

pub async fn keep(operator: &Arc<Operator>) {
    let (mut ticks, mut resting) = (every(PASS), HashMap::<String, Instant>::new());
    // Labels outlive the last policy that needed them until a pass finds none.
    let mut is_clean = false;
    loop {
        ticks.tick().await;
        let isolates = operator.context.coverage.covered().iter().any(|(_, policy)| policy.isolates());
        if is_clean && !isolates || !operator.holds_lease() {
            continue;
        }
        let began = Instant::now();
        let writes = with_census(operator, |census, now| plan(&census, now)).await;
        ticks.reset_after(PASS.max(began.elapsed() * IDLE_RATIO));
        is_clean = writes.is_empty() && !isolates;

        resting.retain(|_, until| Instant::now() < *until);
        let (started, client) = (Instant::now(), &operator.placement.client);
        let due = writes.iter().filter(|write| !resting.contains_key(&write.object())).take(PER_PASS);
        let sends = due.take_while(|_| started.elapsed() < PASS).map(async |write| {
            let rest = match timeout(TIMEOUT, write.send(client)).await {
                Ok(Err(kube::Error::Api(status))) if status.code == 429 => BUDGET_RETRY,
                // The cache was behind.
                Ok(Err(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => SETTLE,
                Ok(Ok(())) => SETTLE,
                failure => {
                    tracing::warn!(object = write.object(), ?failure, "a write for hard isolation failed");
                    SETTLE
                }
            };
            (write.object(), Instant::now() + rest)
        });
        let sent: Vec<_> = stream::iter(sends).buffer_unordered(AT_ONCE).collect().await;
        resting.extend(sent);
    }
}

fn plan(census: &Census, now: Timestamp) -> Vec<Write> {
    let removals =
        census.sites.iter().flat_map(|site| breaches(site).into_iter().filter_map(|it| repair(site, it, now)));
    let pods = marks::for_pods(census).map(|(pod, is_untrusted)| Write::LabelPod {
        namespace: pod.workload.namespace.clone(),
        name: pod.name.clone(),
        labels: json!({marks::UNTRUSTED_POD: is_untrusted.then(|| now.as_second().to_string())}),
    });
    let nodes = marks::for_nodes(census).into_iter().map(|(host, wanted)| Write::LabelNode {
        name: host.name.clone(),
        labels: json!({marks::UNTRUSTED_NODE: wanted.is_untrusted.then_some("true"), marks::KEPT_FOR: wanted.kept_for}),
    });
    removals.chain(pods).chain(nodes).collect()
}

fn repair(site: &Site, Breach { intruder, shielded }: Breach, now: Timestamp) -> Option<Write> {
    let (is_newcomer, policy) = (now < NEWCOMER.after(intruder.bound), shielded.policy()?);
    let grace = if is_newcomer { intruder.grace.min(NEWCOMERS_GRACE) } else { intruder.grace };
    // The other pod is not named: its tenant is none of this one's business.
    let why = format!(
        "it came to node {} against the isolation {:?} of RiskPolicy {}, by a race between schedulers or past them",
        site.host.name, policy.placement.isolation, policy.name,
    );
    let removal = Box::new(Removal { pod: intruder.clone(), grace, reason: "IsolationRepair", why });
    (is_newcomer || !intruder.is_stopping).then_some(Write::Remove { removal, is_newcomer })
}

impl Write {
    fn object(&self) -> String {
        match self {
            Self::Remove { removal, .. } => removal.pod.uid.clone(),
            Self::LabelPod { namespace, name, .. } => format!("{namespace}/{name}"),
            Self::LabelNode { name, .. } => name.clone(),
        }
    }

    async fn send(&self, client: &Client) -> kube::Result<()> {
        let params = PatchParams { field_manager: Some(names::WARDKEEP.into()), ..PatchParams::default() };
        let patch = |labels| Patch::Merge(json!({"metadata": {"labels": labels}}));
        match self {
            Self::Remove { removal, is_newcomer } => {
                match removal.evict(client, false).await {
                    // Two budgets on one pod make the API server answer 500.
                    Err(kube::Error::Api(status)) if *is_newcomer && matches!(status.code, 429 | 500) => {
                        removal.delete(client).await?;
                    }
                    outcome => outcome?,
                }
                if !removal.pod.is_stopping {
                    removal.announce(client).await;
                }
                Ok(())
            }
            Self::LabelPod { namespace, name, labels } => {
                let pods = Api::<Pod>::namespaced(client.clone(), namespace);
                pods.patch_metadata(name, &params, &patch(labels)).await.map(drop)
            }
            Self::LabelNode { name, labels } => {
                Api::<Node>::all(client.clone()).patch_metadata(name, &params, &patch(labels)).await.map(drop)
            }
        }
    }
}
