//! The scheduler extender: tells a scheduler which of the feasible nodes the RL scorer chooses.

mod hazards;
mod occupancy;
mod wishes;

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube_runtime::watcher::Config;
use occupancy::Occupancy;
use parking_lot::Mutex;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntGauge};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use warp::{Filter, Reply, reply::Response};
use wishes::{Traits, Wishes};

use crate::{
    cluster::{
        Cache, Coverage, Phase, PodView, Process, Profiles, RiskFactors, Tolerant, constraints, is_untrusted_node,
        metric, names, serve,
    },
    placement::{Scorer, live::Host},
};

/// The highest score that the scheduler takes from an extender.
const TOP_SCORE: u8 = 10;
/// A change of trust or tenancy changes no pod, so pods are looked at again this often, and when a finding changes.
const REFRESH: Duration = Duration::from_secs(5);
/// Tenants can make findings change, so each look is followed by a rest of this many times its length.
const IDLE_RATIO: u32 = 10;

static CHOICES: LazyLock<IntCounter> =
    LazyLock::new(|| metric(IntCounter::new("wardkeep_placement_choices_total", "Nodes chosen by the RL scorer")));
static DURATION: LazyLock<Histogram> = LazyLock::new(|| {
    let options = HistogramOpts::new("wardkeep_placement_duration_seconds", "Time to rank the nodes for one pod");
    metric(Histogram::with_opts(options.buckets(vec![1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1])))
});
static SHARED: LazyLock<IntGauge> = LazyLock::new(|| {
    metric(IntGauge::new("wardkeep_placement_shared_pairs", "Pairs of pods of different tenants that share a node"))
});
static UNTRUSTED_NODES: LazyLock<IntGauge> = LazyLock::new(|| {
    metric(IntGauge::new("wardkeep_placement_untrusted_nodes", "Nodes that get a pod only if no other fits"))
});
static UNTRUSTED_PODS: LazyLock<IntGauge> = LazyLock::new(|| {
    metric(IntGauge::new("wardkeep_placement_untrusted_pods", "Pods that other tenants' sensitive data is kept from"))
});

/// The extender's settings.
#[derive(clap::Args)]
pub struct Options {
    /// Where the scheduler calls. Calls are not authenticated, so keep it on loopback.
    #[arg(long, default_value = "127.0.0.1:8888")]
    listen: SocketAddr,
    /// A model from `placement train`, in place of the built-in one.
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Arguments<'a> {
    pod: Pod,
    #[serde(borrow)]
    node_names: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Priority<'a> {
    host: &'a str,
    score: u8,
}

struct Extender {
    coverage: Coverage,
    profiles: Profiles,
    scorer: Scorer,
    occupancy: Mutex<Occupancy>,
}

/// Runs the extender until it is told to stop.
pub async fn run(process: Process, options: Options) -> anyhow::Result<()> {
    process.stop.run_until_cancelled(extend(&process, options)).await.unwrap_or(Ok(()))
}

async fn extend(process: &Process, options: Options) -> anyhow::Result<()> {
    let (client, scorer) = (&process.client, Scorer::open(options.model.as_deref())?);
    let (coverage, profiles) = tokio::join!(Coverage::watch(client, &process.namespace), Profiles::watch(client));
    let extender = Arc::new(Extender { coverage, profiles, scorer, occupancy: Mutex::default() });

    let digest = |node: Node| (Traits::of(&node), constraints::host(node));
    let nodes = Cache::watch_with(Api::all(client.clone()), Config::default(), digest, {
        let extender = extender.clone();
        move |old, new| {
            let Occupancy { cluster, confined, traits, .. } = &mut *extender.occupancy.lock();
            if let Some((soft, host)) = new {
                traits.insert(host.name.clone(), soft.clone());
                cluster.set_node(&host.name, host.room);
                confined.set_host(host);
            } else if let Some((_, host)) = old {
                traits.remove(&host.name);
                cluster.remove_node(&host.name);
                confined.remove_host(&host.name);
            }
        }
    });
    let pods = Cache::watch_with(Api::<Tolerant<Pod>>::all(client.clone()), Config::default(), PodView::from, {
        let extender = extender.clone();
        move |old, new| {
            let now = Timestamp::now();
            if let Some(gone) =
                old.filter(|old| new.is_none_or(|new| new.uid != old.uid || new.phase == Phase::Finished))
            {
                extender.occupancy.lock().end(&gone.uid, now);
            }
            new.into_iter().for_each(|pod| extender.observe(&mut extender.occupancy.lock(), pod, now));
        }
    });
    tokio::join!(nodes.synced(), pods.synced());
    let refresh = || extender.refresh(&nodes, &pods, &process.namespace);
    refresh();

    let prioritize = warp::path!("prioritize").and(serve::body()).map({
        let extender = extender.clone();
        move |body: Bytes| extender.prioritize(&body)
    });
    tokio::spawn(serve::plain(serve::listen(options.listen, process.ip).await?, prioritize.boxed()));
    process.ready();

    loop {
        _ = timeout(REFRESH, extender.profiles.findings_changed()).await;
        let started = Instant::now();
        refresh();
        sleep(started.elapsed() * IDLE_RATIO).await;
    }
}

impl Extender {
    fn risk_factors(&self, pod: &PodView, now: Timestamp) -> RiskFactors {
        RiskFactors::of(pod, &self.coverage, &self.profiles, now)
    }

    fn observe(&self, occupancy: &mut Occupancy, pod: &PodView, now: Timestamp) {
        if let Some(node) = pod.node.as_ref().filter(|_| pod.phase != Phase::Finished) {
            occupancy.bind(pod, &self.risk_factors(pod, now), node, pod.started.unwrap_or(pod.created));
        }
    }

    /// Catches up with changes of trust and tenancy. The lock is held for one pod at a time, so ranking goes on.
    fn refresh(&self, nodes: &Cache<(Traits, Host)>, pods: &Cache<PodView>, home: &str) {
        let now = Timestamp::now();
        for pod in pods.all() {
            let factors = self.risk_factors(&pod, now);
            let mut occupancy = self.occupancy.lock();
            if occupancy.is_stale(&pod.uid, &factors) {
                // Looked up again under the lock, lest a newer version of the pod be overwritten.
                pods.get(pod.namespace(), &pod.name).inspect(|pod| self.observe(&mut occupancy, pod, now));
            }
        }
        let nodes = nodes.all().into_iter().filter(|node| is_untrusted_node(&node.1.name, home, &self.profiles, now));
        let untrusted_nodes = nodes.map(|node| node.1.name.clone()).collect();

        let mut occupancy = self.occupancy.lock();
        occupancy.hazards.untrusted_nodes = untrusted_nodes;
        occupancy.expire(now);
        UNTRUSTED_NODES.set(occupancy.hazards.untrusted_nodes.len() as i64);
        UNTRUSTED_PODS.set(occupancy.hazards.untrusted_pods() as i64);
        SHARED.set(occupancy.cluster.shared_pairs() as i64);
    }

    /// The default scheduler asks about every pod, and only a policy in Enforce may change where one goes.
    fn steers(&self, pod: &PodView) -> bool {
        pod.scheduler == names::WARDKEEP || self.coverage.policy(pod.namespace()).is_some_and(|policy| policy.steers())
    }

    /// Only the chosen node is scored: the scheduler counts the others as zero.
    fn prioritize(&self, body: &[u8]) -> Response {
        let _timer = DURATION.start_timer();
        let Ok(Arguments { pod, mut node_names }) = serde_json::from_slice(body) else {
            return serve::failure(StatusCode::BAD_REQUEST, "expected Pod and NodeNames; set nodeCacheCapable: true");
        };
        let (wishes, view, now) = (Wishes::of(&pod), PodView::from(pod), Timestamp::now());
        if !self.steers(&view) {
            node_names.clear();
        }
        let factors = self.risk_factors(&view, now);
        let mut occupancy = self.occupancy.lock();
        occupancy.retract(&view.uid);
        occupancy.hazards.narrow(&factors, &mut node_names);
        let pod = factors.describe(&view);
        occupancy.confined.narrow(&pod, &view.demands, &mut node_names);
        wishes.narrow(&view.demands, &occupancy.traits, &occupancy.cluster.replicas(&pod.workload), &mut node_names);
        let host = match self.scorer.choose(&occupancy.cluster, &pod, &node_names, now) {
            Ok(choice) => choice.map(|index| node_names[index]),
            Err(error) => {
                tracing::error!(%error, "cannot rank nodes");
                return serve::failure(StatusCode::INTERNAL_SERVER_ERROR, error);
            }
        };
        if let Some(node) = host {
            occupancy.assume(&view, &factors, node, now);
            CHOICES.inc();
            tracing::info!(namespace = view.namespace(), pod = view.name, node, "chose a node");
        }
        warp::reply::json(&Vec::from_iter(host.map(|host| Priority { host, score: TOP_SCORE }))).into_response()
    }
}
