//! Trains one model at a time, on one thread that yields to the webhooks.

use std::sync::LazyLock;

use jiff::Timestamp;
use prometheus::{IntCounterVec, Opts};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

use super::{
    Trust,
    ledger::Lesson,
    models::{Models, Stream},
};
use crate::{
    cluster::{every, metric},
    operator::PASS,
    trust::{self, Model},
};

const SEED: u64 = 1;
const NICENESS: i32 = 10;

static TRAININGS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metric(IntCounterVec::new(Opts::new("wardkeep_trust_trainings_total", "LSTM training runs"), &["outcome"]))
});

pub struct Trainer(ThreadPool);

impl Trainer {
    pub fn new() -> anyhow::Result<Self> {
        // On Linux a priority belongs to the thread. A panic drops the job's sender, which its waiter reports.
        let pool = ThreadPoolBuilder::new().num_threads(1).thread_name(|_| "trainer".into()).panic_handler(drop);
        Ok(Self(pool.start_handler(|_| _ = rustix::process::nice(NICENESS)).build()?))
    }

    pub async fn keep(&self, trust: &Trust) {
        let mut ticks = every(PASS);
        loop {
            let next = trust.ledger.lock().as_mut().and_then(|ledger| ledger.next_lesson(Timestamp::now()));
            let Some((stream, lesson)) = next else {
                ticks.tick().await;
                continue;
            };
            let (workload, started) = (stream.workload.to_string(), std::time::Instant::now());
            let result = self.train(&trust.models, &stream, lesson).await;
            TRAININGS.with_label_values(&[if result.is_ok() { "ok" } else { "failed" }]).inc();
            match result {
                Ok(()) => {
                    let seconds = started.elapsed().as_secs_f32();
                    tracing::info!(workload, container = stream.container, seconds, "trained a model");
                }
                Err(error) => tracing::error!(workload, error = format!("{error:#}"), "cannot train a model"),
            }
        }
    }

    async fn train(&self, models: &Models, stream: &Stream, lesson: Lesson) -> anyhow::Result<()> {
        let model = match lesson {
            Lesson::First(corpus) => self.run(move || trust::learn(&corpus, None, SEED)).await?,
            Lesson::Accepted(windows) => {
                let bytes = models.fetch(stream).await?;
                self.run(move || Model::from_bytes(&bytes)?.accept(&windows, SEED)).await?
            }
        };
        models.save(stream, &model).await
    }

    async fn run(&self, job: impl FnOnce() -> Result<Model, trust::Error> + Send + 'static) -> anyhow::Result<Model> {
        let (done, result) = oneshot::channel();
        self.0.spawn(move || _ = done.send(job()));
        Ok(result.await??)
    }
}
