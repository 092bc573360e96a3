//! Trains one model at a time, in the background.

use std::sync::{Arc, LazyLock};

use futures::future::OptionFuture;
use jiff::Timestamp;
use prometheus::{IntCounterVec, Opts};

use super::{Trust, lessons::Lesson, models::Models, streams::Stream};
use crate::{
    cluster::{every, in_background, metric},
    operator::PASS,
    trust::{self, Model},
};

const SEED: u64 = 1;

static TRAININGS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metric(IntCounterVec::new(Opts::new("wardkeep_trust_trainings_total", "LSTM training runs"), &["outcome"]))
});

pub async fn keep(trust: &Trust) {
    let mut ticks = every(PASS);
    loop {
        let next = trust.ledger.lock().await.as_mut().and_then(|ledger| ledger.lessons.next(Timestamp::now()));
        let Some((stream, lesson)) = next else {
            ticks.tick().await;
            continue;
        };
        let (workload, started) = (stream.workload.to_string(), std::time::Instant::now());
        let result = train(&trust.models, &stream, lesson).await;
        let outcome = result.as_ref().map_or("failed", |&changed| if changed { "ok" } else { "unchanged" });
        TRAININGS.with_label_values(&[outcome]).inc();
        match result {
            Ok(false) => {}
            Ok(true) => {
                let seconds = started.elapsed().as_secs_f32();
                tracing::info!(workload, container = stream.container, seconds, "trained a model");
            }
            Err(error) => tracing::error!(workload, error = format!("{error:#}"), "cannot train a model"),
        }
    }
}

/// Returns whether the lesson was worth a new model.
async fn train(models: &Models, stream: &Arc<Stream>, lesson: Lesson) -> anyhow::Result<bool> {
    let model = match lesson {
        Lesson::Whole(corpus) => {
            // An old model only helps, so one that cannot be had is no obstacle.
            let old = OptionFuture::from(models.predecessor(stream).as_ref().map(|it| models.fetch(it))).await;
            let old = move || Model::from_bytes(&old?.ok()?).ok();
            Some(in_background(move || trust::learn(&corpus, old().as_ref(), SEED)).await??)
        }
        Lesson::Drift(corpus) => {
            let bytes = models.fetch(stream).await?;
            in_background(move || Model::from_bytes(&bytes)?.follow(&corpus, SEED)).await??
        }
        Lesson::Accepted(windows) => {
            let bytes = models.fetch(stream).await?;
            Some(in_background(move || Model::from_bytes(&bytes)?.accept(&windows, SEED)).await??)
        }
    };
    let Some(model) = model else { return Ok(false) };
    models.save(stream, &model).await.map(|()| true)
}
