//! Joins the caches into a [`Census`].

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::{
    cluster::{Phase, PodView, RiskFactors, is_untrusted_node},
    operator::Operator,
    placement::live::{Census, Home, Resident, Site},
};

pub fn take(Operator { context, process, .. }: &Operator, now: Timestamp) -> Census {
    let homes: Vec<_> = context.coverage.homes().into_iter().map(Arc::new).collect();
    let homes_by_name: HashMap<_, _> = homes.iter().map(|home| (home.name.as_str(), home)).collect();
    let (pods, mut by_node) = (context.pods.all(), HashMap::<_, Vec<_>>::default());
    for pod in pods.iter().filter(|pod| pod.phase != Phase::Finished) {
        let factors = RiskFactors::of(pod, &context.coverage, &context.profiles, now);
        let home = homes_by_name.get(pod.namespace()).map(|&home| home.clone());
        by_node.entry(pod.node.clone()).or_default().push(resident(pod, home, &factors));
    }
    let sites = context.hosts.all().into_iter().map(|host| Site {
        is_untrusted: is_untrusted_node(&host.name, &process.namespace, &context.profiles, now),
        residents: by_node.remove(&Some(host.name.clone())).unwrap_or_default(),
        host,
    });
    Census { sites: sites.collect(), waiting: by_node.remove(&None).unwrap_or_default(), homes }
}

fn resident(pod: &PodView, home: Option<Arc<Home>>, factors: &RiskFactors) -> Resident {
    let bound = pod.bound.unwrap_or_default().max(pod.created);
    Resident {
        name: pod.name.clone(),
        uid: pod.uid.clone(),
        workload: pod.workload.clone(),
        home,
        pod: factors.describe(pod),
        demands: pod.demands.clone(),
        placed_by: pod.placed_by(),
        bound,
        since: pod.started.unwrap_or(bound),
        is_ready: pod.is_ready && pod.stopping.is_none(),
        is_stopping: pod.stopping.is_some(),
        is_untrusted: factors.is_untrusted(),
        is_sensitive: factors.is_sensitive(),
        grace: pod.grace,
        marks: pod.marks,
    }
}
