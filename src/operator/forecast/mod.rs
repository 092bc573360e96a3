//! The leader's forecast of every covered namespace: gathers its signals each second, and says what it expects.

mod prometheus;
mod report;
mod shelf;
mod survey;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

pub use self::prometheus::Endpoint;
use self::prometheus::Prometheus;
use jiff::Timestamp;
use parking_lot::Mutex;
use report::{Gauges, Series};
use shelf::Shelf;
use survey::Survey;

use super::{Operator, PASS};
use crate::{
    api::RiskPolicy,
    cluster::{Events, every},
    domain::{ForecastStatus, Policy, SilentQuery},
    forecast::Watch,
};

/// How much of a pass may go to fitting, and again to storing. What is left over waits for the next.
const SHARE: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(5);

/// One covered namespace.
struct Watched {
    watch: Watch,
    policy: Arc<Policy>,
    assessed: Option<Instant>,
}

type Namespaces = HashMap<String, Watched>;

pub struct Forecasts {
    prometheus: Prometheus,
    gauges: Gauges,
    /// Outside the loop, so that it can be stored after the loop has been stopped.
    namespaces: tokio::sync::Mutex<Namespaces>,
    /// By policy. Empty until a new leader has restored the namespaces.
    statuses: Mutex<HashMap<String, ForecastStatus>>,
}

impl Forecasts {
    pub fn new(prometheus: Option<Endpoint>) -> Self {
        let (prometheus, gauges) = (Prometheus::new(prometheus), Gauges::register());
        Self { prometheus, gauges, namespaces: Default::default(), statuses: Mutex::default() }
    }

    /// What `policy`'s status should say, if that is known yet.
    pub fn status(&self, policy: &str) -> Option<ForecastStatus> {
        self.statuses.lock().get(policy).cloned()
    }

    pub async fn lead(&self, operator: &Operator) {
        self.statuses.lock().clear();
        tokio::join!(self.prometheus.keep(&operator.context.coverage), self.keep(operator));
    }

    /// Stores every history, also those whose steps were too dull to be worth a write of their own.
    pub async fn save(&self, operator: &Operator) {
        Shelf::new(&operator.process).put_all(&*self.namespaces.lock().await).await;
    }

    async fn keep(&self, operator: &Operator) {
        let mut namespaces = self.namespaces.lock().await;
        namespaces.clear();
        let mut shelf = Shelf::new(&operator.process);
        let mut restored = shelf.restore().await;
        let recorder = Events::new(&operator.process.client);
        let (mut survey, mut series, mut ticks) = (Survey::start(operator), self.gauges.series(), every(PASS));
        loop {
            ticks.tick().await;
            let (now, mut before) = (Timestamp::now(), std::mem::take(&mut *namespaces));
            let mut readings = survey.take(operator, now);
            for (name, policy) in operator.context.coverage.covered() {
                let mut reading = readings.remove(&name).unwrap_or_default();
                let answers = policy.forecast.queries.iter().map(|it| self.prometheus.answer(&it.query));
                reading.queries = answers.map(|answer| prometheus::value(answer, &name)).collect();
                let known = before.remove(&name).map(|it| (it.watch, it.assessed));
                let (mut watch, assessed) = known.unwrap_or_else(|| (restored.remove(&name).unwrap_or_default(), None));
                watch.observe(&policy.forecast, reading, now);
                namespaces.insert(name, Watched { watch, policy, assessed });
            }
            restored.clear();

            let events = assess(&mut namespaces).await;
            self.report(operator, &namespaces, &mut series);
            if !operator.holds_lease() {
                continue;
            }
            let writes = async {
                for (event, about) in events {
                    recorder.publish(event, &about).await;
                }
                shelf.tend(&mut namespaces).await;
            };
            if tokio::time::timeout(TIMEOUT, writes).await.is_err() {
                tracing::warn!("the API server is slow to take the forecast's writes");
            }
        }
    }

    fn report(&self, operator: &Operator, namespaces: &Namespaces, series: &mut Series) {
        let mut ranked: Vec<_> =
            namespaces.iter().map(|(name, it)| (name.as_str(), it.watch.outlook(), it.policy.name.as_str())).collect();
        report::rank(&mut ranked);
        series.show(ranked.iter().map(|&(name, outlook, _)| (name, outlook)));

        let status = |resource: Arc<RiskPolicy>| {
            let name = resource.metadata.name.clone().unwrap_or_default();
            let own = ranked.iter().filter(|(.., policy)| *policy == name).map(|&(name, outlook, _)| (name, outlook));
            let silent = resource.spec.forecast.queries.iter().filter_map(|query| {
                let silence = self.prometheus.answer(&query.query)?.err()?;
                Some(SilentQuery { name: query.name.clone(), message: silence.to_string() })
            });
            let status = report::status(&own.collect::<Vec<_>>(), silent.collect());
            (name, status)
        };
        *self.statuses.lock() = operator.context.coverage.resources().into_iter().map(status).collect();
    }
}

/// Forecasts anew where there is something new: first where a signal has just turned unsafe, then the longest unseen.
async fn assess(namespaces: &mut Namespaces) -> Vec<report::Notice> {
    let mut stale: Vec<_> = namespaces.iter_mut().filter(|(_, it)| it.watch.is_stale()).collect();
    stale.sort_by_cached_key(|(_, it)| (!it.watch.is_urgent(), it.assessed));
    let (started, mut events) = (Instant::now(), Vec::new());
    for (namespace, Watched { watch, policy, assessed }) in stale.into_iter().take_while(|_| started.elapsed() < SHARE)
    {
        let before = watch.outlook().state;
        if let Err(error) = watch.assess(&policy.forecast) {
            tracing::error!(namespace, %error, "cannot forecast");
        }
        *assessed = Some(Instant::now());
        if watch.outlook().state != before {
            report::log(namespace, &policy.name, before, watch.outlook());
        }
        events.extend(report::event(namespace, before, watch.outlook()));
        // The operator's other loops share this task.
        tokio::task::yield_now().await;
    }
    events
}
