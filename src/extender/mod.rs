//! The scheduler extender: tells the second scheduler which of the feasible nodes the RL scorer chooses.

mod occupancy;

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt};
use kube_runtime::watcher::Config;
use occupancy::Occupancy;
use parking_lot::Mutex;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntGauge};
use serde::{Deserialize, Serialize};
use warp::{Filter, Reply, reply::Response};

use crate::{
    cluster::{Cache, Coverage, Phase, PodView, Process, Profiles, Tolerant, every, metric, quantity, serve},
    placement::{self, Scorer},
};

/// The highest score that the scheduler takes from an extender.
const TOP_SCORE: u8 = 10;
/// A change of trust or tenancy changes no pod, so pods are looked at again this often.
const REFRESH: Duration = Duration::from_secs(5);

static CHOICES: LazyLock<IntCounter> =
    LazyLock::new(|| metric(IntCounter::new("wardkeep_placement_choices_total", "Nodes chosen by the RL scorer")));
static DURATION: LazyLock<Histogram> = LazyLock::new(|| {
    let options = HistogramOpts::new("wardkeep_placement_duration_seconds", "Time to rank the nodes for one pod");
    metric(Histogram::with_opts(options.buckets(vec![1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1])))
});
static SHARED: LazyLock<IntGauge> = LazyLock::new(|| {
    metric(IntGauge::new("wardkeep_placement_shared_pairs", "Pairs of pods of different tenants that share a node"))
});

/// The extender's settings.
#[derive(clap::Args)]
pub struct Options {
    /// Where the scheduler calls. Calls are not authenticated, so keep it on loopback.
    #[arg(long, default_value = "127.0.0.1:8888")]
    listen: SocketAddr,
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
    let client = &process.client;
    let (coverage, profiles) = tokio::join!(Coverage::watch(client, &process.namespace), Profiles::watch(client));
    let extender = Arc::new(Extender { coverage, profiles, scorer: Scorer::shipped()?, occupancy: Mutex::default() });

    let capacity =
        |node: Node| (node.name_any(), quantity::resources(node.status.and_then(|it| it.allocatable).as_ref()));
    let nodes = Cache::watch_with(Api::all(client.clone()), Config::default(), capacity, {
        let extender = extender.clone();
        move |old, new| match (old, new) {
            (_, Some((name, allocatable))) => extender.occupancy.lock().cluster.set_node(name, *allocatable),
            (Some((name, _)), None) => extender.occupancy.lock().cluster.remove_node(name),
            (None, None) => {}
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

    let prioritize = warp::path!("prioritize").and(serve::body()).map({
        let extender = extender.clone();
        move |body: Bytes| extender.prioritize(&body)
    });
    tokio::spawn(warp::serve(prioritize).incoming(serve::listen(options.listen, process.ip).await?).run());
    process.ready();

    let mut ticks = every(REFRESH);
    loop {
        ticks.tick().await;
        let now = Timestamp::now();
        for pod in pods.all() {
            // Looked up again under the lock, lest a pod that has just gone be put back.
            let mut occupancy = extender.occupancy.lock();
            pods.get(pod.namespace(), &pod.name).inspect(|pod| extender.observe(&mut occupancy, pod, now));
        }
        let mut occupancy = extender.occupancy.lock();
        occupancy.expire(now);
        SHARED.set(occupancy.cluster.shared_pairs() as i64);
    }
}

impl Extender {
    fn observe(&self, occupancy: &mut Occupancy, pod: &PodView, now: Timestamp) {
        if let Some(node) = pod.node.as_ref().filter(|_| pod.phase != Phase::Finished) {
            occupancy.bind(&pod.uid, &self.describe(pod, now), node, pod.started.unwrap_or(pod.created));
        }
    }

    fn describe(&self, pod: &PodView, now: Timestamp) -> placement::Pod {
        let holds = self.coverage.policy(pod.namespace()).and_then(|policy| {
            pod.objects.iter().flat_map(|object| policy.access.classes_of(object)).map(|class| class.sensitivity).max()
        });
        placement::Pod {
            tenant: self.coverage.tenant(pod.namespace()).filter(|_| !pod.is_per_node()),
            workload: pod.workload.to_string().into(),
            requests: pod.requests,
            threat: placement::threat(self.profiles.distrust(pod, now), holds),
        }
    }

    /// Only the chosen node is scored: the scheduler counts the others as zero.
    fn prioritize(&self, body: &[u8]) -> Response {
        let _timer = DURATION.start_timer();
        let Ok(Arguments { pod, node_names }) = serde_json::from_slice(body) else {
            return serve::failure(StatusCode::BAD_REQUEST, "expected Pod and NodeNames; set nodeCacheCapable: true");
        };
        let (view, now) = (PodView::from(pod), Timestamp::now());
        let pod = self.describe(&view, now);
        let mut occupancy = self.occupancy.lock();
        occupancy.retract(&view.uid);
        let host = match self.scorer.choose(&occupancy.cluster, &pod, &node_names, now) {
            Ok(choice) => choice.map(|index| node_names[index]),
            Err(error) => {
                tracing::error!(%error, "cannot rank nodes");
                return serve::failure(StatusCode::INTERNAL_SERVER_ERROR, error);
            }
        };
        if let Some(node) = host {
            occupancy.assume(&view.uid, &pod, node, now);
            CHOICES.inc();
            tracing::info!(namespace = view.namespace(), pod = view.name, node, "chose a node");
        }
        warp::reply::json(&Vec::from_iter(host.map(|host| Priority { host, score: TOP_SCORE }))).into_response()
    }
}
