//! Teaches every replica's history what no request tells it: what running workloads hold, and what people accepted.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use kube::ResourceExt;

use super::Operator;
use crate::{
    cluster::{Phase, every},
    domain::DataObject,
};

const SEEDING: Duration = Duration::from_secs(10);
const RULINGS: Duration = Duration::from_millis(200);

/// Does both at once, and returns the loop that keeps doing them.
pub fn keep(operator: &Operator) -> impl Future<Output = ()> {
    seed(operator);
    let mut applied = accept(operator, &HashSet::new());
    async move {
        let (mut seeding, mut rulings) = (every(SEEDING), every(RULINGS));
        loop {
            tokio::select! {
                _ = seeding.tick() => seed(operator),
                _ = rulings.tick() => applied = accept(operator, &applied),
            }
        }
    }
}

fn seed(Operator { context, .. }: &Operator) {
    let now = Timestamp::now();
    for pod in context.pods.all() {
        if pod.phase == Phase::Running && !pod.objects.is_empty() && context.coverage.policy(pod.namespace()).is_some()
        {
            context.history.write().seed(&pod.workload, &pod.service_account, &pod.objects, now);
        }
    }
}

/// Applies the rulings whose uids are not in `applied`, and returns the uids of all.
fn accept(operator: &Operator, applied: &HashSet<String>) -> HashSet<String> {
    let mut rulings = operator.overrides.all();
    rulings.sort_by_key(|ruling| ruling.covers_until());
    for ruling in rulings.iter().filter(|ruling| ruling.uid().is_some_and(|uid| !applied.contains(&uid))) {
        if let (crate::api::Action::Accept, Some(identity)) = (ruling.spec.action, &ruling.spec.identity) {
            let objects: Vec<DataObject> = ruling.spec.objects.iter().map(Into::into).collect();
            operator.context.history.write().accept(identity, &objects, ruling.covers_until());
            tracing::info!(identity, author = ruling.spec.author, ruling = ruling.name_any(), "access was accepted");
        }
    }
    rulings.iter().filter_map(|ruling| ruling.uid()).collect()
}
