//! The one thread on which models are trained. It yields to the webhooks.

use std::sync::LazyLock;

use anyhow::Context;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

const NICENESS: i32 = 10;

static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    // On Linux a priority belongs to the thread. A panic drops the job's sender, which its waiter reports.
    let pool = ThreadPoolBuilder::new().num_threads(1).thread_name(|_| "trainer".into()).panic_handler(drop);
    pool.start_handler(|_| _ = rustix::process::nice(NICENESS)).build().expect("a thread can be started")
});

/// Runs `job` at low priority, after those that came before it. Fails if it panics.
pub async fn in_background<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    let (done, result) = oneshot::channel();
    POOL.spawn_fifo(move || _ = done.send(job()));
    result.await.context("a background job panicked")
}
