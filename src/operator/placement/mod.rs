//! Placement in the cluster: the leader surveys exposure, keeps hard isolation whole, and rotates pods.

mod census;
mod evict;
mod guard;
mod metrics;
mod report;
mod rotate;
pub mod status;

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

use super::Operator;
use crate::{
    api::{PlacementStatus, whole_seconds},
    placement::{
        Scorer,
        live::{self, Census, Exposure, Ledger, Survey},
    },
};

/// The least pauses between surveys and between estimates.
const SURVEY_EVERY: Duration = Duration::from_secs(2);
const ESTIMATE_EVERY: Duration = Duration::from_secs(5);
/// In a large cluster each pause is longer: this many times as long as the work took.
const IDLE_RATIO: u32 = 50;

/// What this replica knows of placement.
pub struct Placement {
    /// A disruption budget refuses with 429, which the shared client would retry for minutes.
    client: Client,
    term: Mutex<Findings>,
}

/// What the leader has found. Each part is absent until the first pass of its loop.
#[derive(Default)]
struct Findings {
    survey: Survey,
    statuses: HashMap<String, PlacementStatus>,
    if_steered: Option<Survey>,
    ledger: Option<Ledger>,
}

impl Placement {
    pub async fn new() -> anyhow::Result<Self> {
        let mut config = kube::Config::infer().await?;
        config.default_retry = false;
        Ok(Self { client: config.try_into()?, term: Mutex::default() })
    }

    /// The exposure of a covered namespace. Only the leader knows it.
    pub fn exposure_of(&self, namespace: &str) -> Exposure {
        self.term.lock().survey.namespaces.get(namespace).copied().unwrap_or_default()
    }
}

/// The leader's work. Dropping the future ends the term.
pub async fn lead(operator: &Arc<Operator>) {
    let _term = Term(&operator.placement);
    let (seen, changes) = watch::channel(None);
    tokio::join!(survey(operator, seen), estimate(operator, changes), guard::keep(operator), rotate::keep(operator));
}

struct Term<'a>(&'a Placement);

impl Drop for Term<'_> {
    fn drop(&mut self) {
        *self.0.term.lock() = Findings::default();
        metrics::clear();
    }
}

/// Hands a fresh census to `decide`, on a thread where a large cluster holds up none of the leader's other loops.
async fn with_census<T: Send + 'static>(
    operator: &Arc<Operator>,
    decide: impl FnOnce(Census, Timestamp) -> T + Send + 'static,
) -> T {
    let operator = operator.clone();
    let work = spawn_blocking(move || {
        let now = whole_seconds(Timestamp::now());
        decide(census::take(&operator, now), now)
    });
    work.await.expect("a decision does not panic")
}

/// Leaves in `seen` the [`fingerprint`] of its latest census.
async fn survey(operator: &Arc<Operator>, seen: watch::Sender<Option<u64>>) {
    loop {
        let (started, resources) = (Instant::now(), operator.context.coverage.resources());
        let (survey, statuses, print) = with_census(operator, move |census, now| {
            let survey = Survey::of(&census.sites, now);
            let names = resources.iter().filter_map(|it| it.metadata.name.clone());
            let statuses = report::statuses(names, &census, &survey);
            (survey, statuses, Some(fingerprint(&census)))
        })
        .await;
        {
            let mut found = operator.placement.term.lock();
            metrics::show(&survey, &statuses, found.if_steered.as_ref());
            (found.survey, found.statuses) = (survey, statuses);
        }
        seen.send_if_modified(|seen| std::mem::replace(seen, print) != print);
        sleep(SURVEY_EVERY.max(started.elapsed() * IDLE_RATIO)).await;
    }
}

async fn estimate(operator: &Arc<Operator>, mut changes: watch::Receiver<Option<u64>>) {
    let scorer = match Scorer::shipped() {
        Ok(scorer) => Arc::new(scorer),
        Err(error) => return tracing::error!(%error, "cannot estimate what steering would save"),
    };
    while changes.changed().await.is_ok() {
        let (started, scorer) = (Instant::now(), scorer.clone());
        let steer = move |census: Census, now| live::if_steered(census.sites, &scorer).map(|it| Survey::of(&it, now));
        match with_census(operator, steer).await {
            Ok(survey) => operator.placement.term.lock().if_steered = Some(survey),
            Err(error) => tracing::error!(%error, "cannot estimate what steering would save"),
        }
        sleep(ESTIMATE_EVERY.max(started.elapsed() * IDLE_RATIO)).await;
    }
}

/// Changes with anything that would change the estimate.
fn fingerprint(census: &Census) -> u64 {
    let mut hasher = DefaultHasher::new();
    for site in &census.sites {
        (&site.host.labels, site.host.is_open, site.host.taints.len()).hash(&mut hasher);
        for it in &site.residents {
            (&it.uid, &it.pod.tenant, it.pod.threat.to_bits(), it.policy().map(|it| &it.name)).hash(&mut hasher);
        }
    }
    hasher.finish()
}
