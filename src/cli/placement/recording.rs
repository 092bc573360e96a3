//! Turns what a watch of a cluster shows into the rows of a trace.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::{
    cluster::{Phase, PodView, quantity},
    domain::{Labels, PlacementPolicy, Policies, SYSTEM_NAMESPACES, Workload},
    placement::{Pod, Resources, Run},
};

/// Every tenant's pod that has had a node.
pub struct Recording {
    system_namespaces: Vec<String>,
    /// Of every namespace seen, since one may be gone by the end.
    labels: HashMap<String, Labels>,
    /// By uid.
    stays: HashMap<String, Stay>,
    /// The nodes that have held one of them.
    used: HashSet<String>,
}

struct Stay {
    name: String,
    workload: Workload,
    requests: Resources,
    start: Timestamp,
    end: Option<Timestamp>,
}

impl Recording {
    pub fn new(mut system_namespaces: Vec<String>) -> Self {
        system_namespaces.extend(SYSTEM_NAMESPACES.map(Into::into));
        Self { system_namespaces, labels: HashMap::new(), stays: HashMap::new(), used: HashSet::new() }
    }

    pub fn label(&mut self, namespace: String, labels: Labels) {
        self.labels.insert(namespace, labels);
    }

    /// Notes that the pod of one name was `old` and is now `new`.
    pub fn observe(&mut self, old: Option<&PodView>, new: Option<&PodView>, now: Timestamp) {
        let gone = old.filter(|old| new.is_none_or(|new| new.uid != old.uid));
        if let Some(stay) = gone.and_then(|old| self.stays.get_mut(&old.uid)) {
            stay.end.get_or_insert(now);
        }
        if let Some(pod) = new.filter(|pod| self.has_tenant(pod))
            && let Some(node) = &pod.node
        {
            let start = pod.started.unwrap_or(pod.created);
            // A pod that its kubelet refused has finished without a container.
            let end = (pod.phase == Phase::Finished).then(|| pod.ended.unwrap_or(start));
            let (name, workload) = (pod.name.clone(), pod.workload.clone());
            self.stays.insert(pod.uid.clone(), Stay { name, workload, requests: pod.requests, start, end });
            self.used.insert(node.clone());
        }
    }

    fn has_tenant(&self, pod: &PodView) -> bool {
        !pod.is_per_node() && !self.system_namespaces.iter().any(|it| it == pod.namespace())
    }

    /// Those of `nodes` that take tenants' pods, each with the room that the others among `pods` leave on it.
    pub fn nodes(&self, nodes: &[Arc<Node>], pods: &[Arc<PodView>]) -> Vec<(String, Resources)> {
        let is_tainted = |node: &Node| {
            let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
            taints.any(|taint| taint.effect != "PreferNoSchedule")
        };
        let open = nodes.iter().filter(|node| !is_tainted(node) || self.used.contains(&node.name_any()));
        let size = |node: &Node| quantity::resources(node.status.as_ref().and_then(|it| it.allocatable.as_ref()));
        let mut rooms: BTreeMap<_, _> = open.map(|node| (node.name_any(), size(node))).collect();
        for pod in pods.iter().filter(|pod| !self.has_tenant(pod) && pod.phase != Phase::Finished) {
            if let Some(room) = pod.node.as_ref().and_then(|node| rooms.get_mut(node)) {
                room.cpu_milli = room.cpu_milli.saturating_sub(pod.requests.cpu_milli);
                room.memory_mib = room.memory_mib.saturating_sub(pod.requests.memory_mib);
            }
        }
        rooms.into_iter().collect()
    }

    /// Each pod's name and run, in the order of their starts. One that still runs is taken to end `now`.
    pub fn pods(&self, policies: &Policies, now: Timestamp) -> Vec<(String, Run)> {
        let mut stays: Vec<_> = self.stays.values().collect();
        stays.sort_by_key(|stay| (stay.start, &stay.workload.namespace, &stay.name));
        let (unlabelled, ungoverned) = (Labels::new(), PlacementPolicy::default());
        let row = |Stay { name, workload, requests, start, end }: &Stay| {
            let labels = self.labels.get(&workload.namespace).unwrap_or(&unlabelled);
            let policy = policies.governing(labels).map_or(&ungoverned, |policy| &policy.placement);
            let tenant = Some(policy.tenant(&workload.namespace, labels));
            let run = Run {
                pod: Pod { tenant, workload: workload.to_string().into(), requests: *requests, threat: 1.0 },
                arrival: start.as_second() - stays[0].start.as_second(),
                duration: (end.unwrap_or(now).as_second() - start.as_second()).max(0),
            };
            (format!("{}/{name}", workload.namespace), run)
        };
        stays.iter().copied().map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stay_ends_when_its_pod_finishes_goes_or_is_replaced() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let pod = |name: &str, uid: &str, start| PodView {
            name: name.into(),
            uid: uid.into(),
            node: Some("node".into()),
            created: at(start),
            ..PodView::default()
        };
        let mut recording = Recording::new(Vec::new());
        let done = PodView { phase: Phase::Finished, ended: Some(at(130)), ..pod("job", "1", 100) };
        let (first, second) = (pod("db-0", "2", 110), pod("db-0", "3", 150));
        recording.observe(None, Some(&done), at(140));
        recording.observe(None, Some(&first), at(140));
        recording.observe(None, Some(&PodView { node: None, ..pod("pending", "4", 0) }), at(140));
        recording.observe(Some(&first), Some(&second), at(150));
        recording.observe(Some(&done), None, at(160));

        let runs = recording.pods(&Policies::default(), at(200));
        let runs: Vec<_> = runs.iter().map(|(_, run)| (run.arrival, run.duration)).collect();
        assert_eq!(runs, [(0, 30), (10, 40), (50, 50)]);
    }
}
