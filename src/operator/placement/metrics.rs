//! A survey as gauges. Only each policy's most exposed tenants and nodes get series, so their number is bounded.

use std::{collections::HashMap, sync::LazyLock};

use parking_lot::Mutex;
use prometheus::{
    GaugeVec, Opts,
    core::{Collector, Desc},
    proto::MetricFamily,
};

use super::report::worst;
use crate::{
    api::PlacementStatus,
    cluster::metric,
    placement::live::{Account, Exposure, Survey},
};

static POLICIES: LazyLock<Gauges> = LazyLock::new(|| Gauges::new("", &["policy"]));
static TENANTS: LazyLock<Gauges> = LazyLock::new(|| Gauges::new("tenant_", &["policy", "tenant"]));
static NODES: LazyLock<Gauges> = LazyLock::new(|| Gauges::new("node_", &["policy", "node"]));
static IF_STEERED: LazyLock<GaugeVec> =
    LazyLock::new(|| gauge("pairs_if_steered", "An estimate of the pairs, had every pod been steered", &["policy"]));
static PODS: LazyLock<GaugeVec> =
    LazyLock::new(|| gauge("pods", "Covered pods, by who chose their node", &["policy", "placed_by"]));
static UNSERVED: LazyLock<GaugeVec> =
    LazyLock::new(|| gauge("isolation_pods", "Pods that hard isolation does not serve", &["policy", "state"]));

fn gauge(name: &str, help: &str, labels: &[&str]) -> GaugeVec {
    metric(GaugeVec::new(Opts::new(format!("wardkeep_placement_{name}"), help), labels).map(Whole)).0
}

/// Held while the gauges are emptied and filled again.
static REFILLING: Mutex<()> = Mutex::new(());

/// A gauge that no scrape finds half filled.
#[derive(Clone)]
struct Whole(GaugeVec);

impl Collector for Whole {
    fn desc(&self) -> Vec<&Desc> {
        self.0.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let _filled = REFILLING.lock();
        self.0.collect()
    }
}

struct Gauges {
    pairs: GaugeVec,
    seconds: GaugeVec,
    risk: GaugeVec,
}

impl Gauges {
    fn new(scope: &str, labels: &[&str]) -> Self {
        let staged = [labels, &["stage"]].concat();
        Self {
            pairs: gauge(&format!("{scope}pairs"), "Pairs of pods of different tenants on one node", &staged),
            seconds: gauge(&format!("{scope}exposure_seconds"), "Their time beyond probeTime, by threat", labels),
            risk: gauge(&format!("{scope}risk"), "Their time together, by threat and stage", labels),
        }
    }

    fn set(&self, labels: &[&str], it: &Exposure) {
        for (stage, pairs) in [("probe", it.probe), ("construct", it.construct), ("launch", it.launch)] {
            self.pairs.with_label_values(&[labels, &[stage]].concat()).set(pairs as f64);
        }
        self.seconds.with_label_values(labels).set(it.seconds);
        self.risk.with_label_values(labels).set(it.risk);
    }
}

fn all() -> Vec<&'static GaugeVec> {
    let scoped = [&POLICIES, &TENANTS, &NODES].into_iter().flat_map(|it| [&it.pairs, &it.seconds, &it.risk]);
    scoped.chain([&*IF_STEERED, &*PODS, &*UNSERVED]).collect()
}

pub fn clear() {
    all().into_iter().for_each(GaugeVec::reset);
}

pub fn show(survey: &Survey, statuses: &HashMap<String, PlacementStatus>, if_steered: Option<&Survey>) {
    let none = Account::default();
    // Registered before the lock is taken, since a scrape holds the registry's while it waits for this one.
    let gauges = all();
    let _refilling = REFILLING.lock();
    gauges.into_iter().for_each(GaugeVec::reset);
    for (policy, status) in statuses {
        let (policy, account) = (policy.as_str(), survey.policies.get(policy).unwrap_or(&none));
        POLICIES.set(&[policy], &account.total);
        worst(&account.tenants).iter().for_each(|(tenant, exposure)| TENANTS.set(&[policy, tenant], exposure));
        worst(&account.nodes).iter().for_each(|(node, exposure)| NODES.set(&[policy, node], exposure));
        if let Some(survey) = if_steered {
            let pairs = survey.policies.get(policy).unwrap_or(&none).total.pairs();
            IF_STEERED.with_label_values(&[policy]).set(pairs as f64);
        }
        let others = status.not_steered;
        for (placed_by, pods) in [
            ("wardkeep", status.steered),
            ("defaultScheduler", others.default_scheduler),
            ("otherScheduler", others.other_scheduler),
            ("daemonSet", others.daemon_set),
            ("static", others.r#static),
        ] {
            PODS.with_label_values(&[policy, placed_by]).set(pods as f64);
        }
        let Some(it) = status.isolation else { continue };
        for (state, pods) in [("unprotected", it.unprotected), ("exposed", it.exposed), ("waiting", it.waiting)] {
            UNSERVED.with_label_values(&[policy, state]).set(pods as f64);
        }
    }
}
