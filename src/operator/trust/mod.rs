//! Trust in the cluster. Agents report to the leader's [`Ledger`]; each pass turns it into profiles and annotations.

mod agenda;
mod findings;
mod intake;
mod ledger;
mod lessons;
mod member;
mod models;
mod nodes;
mod plan;
mod profile;
mod rulings;
mod streams;
mod target;
mod trainer;
mod workloads;
mod write;

use std::sync::{Arc, LazyLock};

use agenda::Agenda;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube_runtime::watcher::Config;
use ledger::Ledger;
use models::Models;
use nodes::NodeView;
use plan::Snapshot;
use prometheus::{IntGaugeVec, Opts};
use tokio::sync::Mutex;
use workloads::Workloads;
use write::Writer;

use super::{Operator, PASS};
use crate::{
    api::whole_seconds,
    cluster::{Cache, every, metric, serve},
    domain::{Period, TrustPolicy, TrustState},
};

static PROFILES: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    metric(IntGaugeVec::new(Opts::new("wardkeep_trust_profiles", "TrustProfiles by state, on the leader"), &["state"]))
});

pub struct Trust {
    operator: Arc<Operator>,
    workloads: Workloads,
    /// The nodes and how they are learned, unless their logs are left alone.
    nodes: Option<(Cache<NodeView>, TrustPolicy)>,
    models: Models,
    annotates: bool,
    /// Present while this replica leads, from its first pass on. Agents wait for it without blocking a webhook's thread.
    ledger: Mutex<Option<Ledger>>,
}

impl Trust {
    pub async fn watch(
        operator: Arc<Operator>,
        node_learn_for: Option<Period>,
        annotates: bool,
    ) -> anyhow::Result<Arc<Self>> {
        let mut nodes = None;
        if let Some(learn_for) = node_learn_for {
            let (api, home) = (Api::all(operator.process.client.clone()), operator.process.namespace.clone());
            let cache = Cache::watch(api, Config::default(), move |node: Node| NodeView::new(&node, &home));
            cache.synced().await;
            nodes = Some((cache, TrustPolicy { learn_for, ..TrustPolicy::default() }));
        }
        let (workloads, models) =
            tokio::join!(Workloads::watch(&operator.process.client), Models::watch(&operator.process));
        Ok(Arc::new(Self { operator, workloads, nodes, models, annotates, ledger: Mutex::default() }))
    }

    pub fn routes(self: &Arc<Self>) -> serve::Routes {
        intake::routes(self.clone())
    }

    /// The leader's work. Dropping the future ends the term.
    pub async fn lead(&self) {
        *self.ledger.lock().await = None;
        let _term = Term(self);
        tokio::join!(self.reconcile(), trainer::keep(self));
    }

    async fn reconcile(&self) {
        let (mut ticks, mut writer) = (every(PASS), Writer::new(&self.operator.process));
        let mut agenda = Agenda::default();
        loop {
            ticks.tick().await;
            if !self.operator.holds_lease() {
                self.ledger.lock().await.iter_mut().for_each(|ledger| ledger.excuse_silence(Timestamp::now()));
                continue;
            }
            let (snapshot, now) = (self.snapshot(), whole_seconds(Timestamp::now()));
            for state in TrustState::ALL {
                let statuses = snapshot.profiles.iter().filter_map(|profile| profile.status.as_ref());
                PROFILES
                    .with_label_values(&[state.to_string()])
                    .set(statuses.filter(|it| it.state == state).count() as i64);
            }
            let writes = agenda.pass(snapshot, self.ledger.lock().await.get_or_insert_with(|| Ledger::new(now)), now);
            writer.send(writes, &self.models).await;
        }
    }

    fn snapshot(&self) -> Snapshot {
        let context = &self.operator.context;
        let (nodes, node_policy) =
            self.nodes.as_ref().map(|(nodes, policy)| (nodes.all(), *policy)).unwrap_or_default();
        Snapshot {
            policies: context
                .coverage
                .covered()
                .into_iter()
                .map(|(namespace, policy)| (namespace, policy.trust))
                .collect(),
            node_policy,
            without_annotations: !self.annotates,
            nodes,
            pods: context.pods.all(),
            workloads: self.workloads.all(),
            profiles: context.profiles.all(),
            models: self.models.all(),
            rulings: self.operator.overrides.all(),
        }
    }
}

/// Dropping it frees what only a leader needs.
struct Term<'a>(&'a Trust);

impl Drop for Term<'_> {
    fn drop(&mut self) {
        _ = self.0.ledger.try_lock().map(|mut ledger| ledger.take());
        PROFILES.reset();
    }
}
