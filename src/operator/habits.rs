//! Teaches every replica's history what no request tells it: what running workloads hold.

use std::time::Duration;

use jiff::Timestamp;

use super::Operator;
use crate::cluster::{Phase, every};

const INTERVAL: Duration = Duration::from_secs(10);

/// Does so at once, and returns the loop that keeps doing it.
pub fn keep(operator: &Operator) -> impl Future<Output = ()> {
    seed(operator);
    async move {
        let mut ticks = every(INTERVAL);
        loop {
            ticks.tick().await;
            seed(operator);
        }
    }
}

fn seed(Operator { context, .. }: &Operator) {
    let now = Timestamp::now();
    let mut pods = context.pods.all();
    pods.retain(|pod| pod.phase == Phase::Running);
    // Replicas follow one another by name, and teach the same.
    pods.dedup_by(|a, b| {
        (&a.workload, &a.service_account, &a.objects) == (&b.workload, &b.service_account, &b.objects)
    });
    for pod in pods {
        let holds = !pod.objects.is_empty() || !pod.service_account.ends_with(":default");
        if holds && context.coverage.policy(pod.namespace()).is_some() {
            context.desk.history.write().seed(&pod.workload, &pod.service_account, &pod.objects, now);
        }
    }
}
