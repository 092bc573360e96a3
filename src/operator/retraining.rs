//! Keeps the gate's classifier learning: the leader turns rulings into cases and retrains, and every replica serves
//! the model that is stored.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts};

use super::{Operator, PASS};
use crate::{
    access::{
        Classifier,
        knowledge::{Finding, Knowledge},
    },
    api::{Action, TrustOverride},
    cluster::{Cache, KnowledgeStore, every, in_background, metric},
    domain::Period,
};

/// Retraining is at most this frequent.
const INTERVAL: Period = Period::hours(1);
/// A ruling is taken up this long after it was made, when the others of its second, and the replicas' notes, are in.
const SETTLING: Period = Period::seconds(2);
/// Retraining waits this long after the latest ruling, or the first of a batch would use up the hour.
const LULL: Period = Period::seconds(8);
const AFTER_FAILURE: Duration = Duration::from_secs(60);

static MODEL: LazyLock<IntGauge> = LazyLock::new(|| {
    metric(IntGauge::new("wardkeep_access_model", "The number of the classifier that serves; 0 is the shipped one"))
});
static RUNS: LazyLock<IntCounter> = LazyLock::new(|| {
    metric(IntCounter::new(
        "wardkeep_access_model_runs_total",
        "Runs of the classifier's trees; a repeated row needs none",
    ))
});
static RETRAININGS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let options = Opts::new("wardkeep_access_retrainings_total", "Retrainings of the gate's classifier");
    metric(IntCounterVec::new(options, &["outcome"]))
});

pub struct Retraining {
    operator: Arc<Operator>,
    store: KnowledgeStore,
    stored: Cache<Option<Arc<Knowledge>>>,
    /// The knowledge whose model was last given to the gate.
    served: Mutex<Arc<Knowledge>>,
}

impl Retraining {
    /// Returns once the stored model serves.
    pub async fn start(operator: &Arc<Operator>) -> anyhow::Result<Self> {
        let store = KnowledgeStore::new(&operator.process.client, &operator.process.namespace);
        let this = Self { operator: operator.clone(), stored: store.watch(), store, served: Mutex::default() };
        this.stored.synced().await;
        this.serve(this.store.last_good().await?.into());
        Ok(this)
    }

    /// While what is stored cannot be read, it is what was before.
    fn knowledge(&self) -> Arc<Knowledge> {
        let Some(stored) = self.stored.all().pop() else { return Arc::default() };
        Option::clone(&stored).unwrap_or_else(|| self.served.lock().clone())
    }

    /// Follows promotions and rollbacks, on every replica.
    pub async fn follow(&self) {
        let mut ticks = every(PASS);
        loop {
            ticks.tick().await;
            self.serve(self.knowledge());
            RUNS.inc_by(Classifier::runs() - RUNS.get());
        }
    }

    fn serve(&self, knowledge: Arc<Knowledge>) {
        let (model, gauge) = (knowledge.serving(), &*MODEL);
        if std::mem::replace(&mut *self.served.lock(), knowledge.clone()).serving() == model {
            return;
        }
        let number = model.map_or(0, |model| model.number);
        match model.map_or_else(Classifier::shipped, |model| Classifier::load(&model.onnx)) {
            Ok(classifier) => {
                self.operator.context.desk.gate.serve(classifier);
                gauge.set(number.into());
            }
            Err(error) => tracing::error!(%error, model = number, "cannot serve a classifier, and keeps the last"),
        }
    }

    /// The leader's part.
    pub async fn lead(&self) {
        tokio::join!(keep("add to the knowledge base", || self.label()), keep("retrain the gate", || self.retrain()));
    }

    async fn label(&self) -> anyhow::Result<()> {
        let (rulings, now, known) = (self.operator.overrides.all(), Timestamp::now(), self.knowledge());
        let settled = rulings.iter().filter(|it| SETTLING.after(it.covers_until()) <= now);
        let findings: Vec<_> = settled.filter_map(|it| Some((it.covers_until(), finding(it)?))).collect();
        let news = &self.operator.context.desk.news;
        if known.would_learn(&news.lock().scored, &findings) {
            self.store.update(|knowledge| knowledge.learn(&news.lock().scored, &findings)).await?;
        }
        Ok(())
    }

    async fn retrain(&self) -> anyhow::Result<()> {
        let is_due = |knowledge: &Knowledge| {
            let rested = knowledge.attempt().map(|it| INTERVAL.after(it.at)).unwrap_or_default();
            rested.max(LULL.after(knowledge.ruled_until())) <= Timestamp::now()
        };
        let due_syllabus = |knowledge: &Knowledge| is_due(knowledge).then(|| knowledge.syllabus()).flatten();
        // The cache may not show the last retraining yet.
        let Some(_) = due_syllabus(&self.knowledge()) else { return Ok(()) };
        let Some(syllabus) = due_syllabus(&self.store.get().await?) else { return Ok(()) };
        let (syllabus, result) = in_background(move || (syllabus.clone(), syllabus.retrain())).await?;
        let (trial, onnx) = result?;
        let outcome = if trial.is_passed() { "promoted" } else { "refused" };
        self.store.update(|knowledge| knowledge.conclude(&syllabus, trial.clone(), onnx, Timestamp::now())).await?;
        tracing::info!(outcome, ?trial, "retrained the gate's classifier");
        RETRAININGS.with_label_values(&[outcome]).inc();
        Ok(())
    }
}

async fn keep<F: Future<Output = anyhow::Result<()>>>(what: &str, pass: impl Fn() -> F) {
    let mut ticks = every(PASS);
    loop {
        ticks.tick().await;
        if let Err(error) = pass().await {
            tracing::warn!(error = format!("{error:#}"), "cannot {what}");
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    }
}

fn finding(ruling: &TrustOverride) -> Option<Finding<'_>> {
    match (ruling.spec.action, ruling.spec.identity.as_deref()) {
        (Action::Accept, Some(identity)) => Some(Finding::Dismissed(identity)),
        (Action::Confirm, Some(identity)) => Some(Finding::Confirmed(identity)),
        (Action::Leak, _) => {
            Some(Finding::Leaked(ruling.spec.objects.iter().map(Into::into).collect(), ruling.leaked_since()))
        }
        _ => None,
    }
}
