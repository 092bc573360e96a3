//! The three commands that run in the cluster.

use std::{
    net::{IpAddr, SocketAddr},
    process::ExitCode,
};

use super::installation::DEFAULT_HOME;
use crate::cluster::Process;

/// The arguments that all three take, beside their own.
#[derive(clap::Args)]
pub struct Serve<Options: clap::Args> {
    /// The namespace that Wardkeep is installed in.
    #[arg(long, default_value = DEFAULT_HOME)]
    namespace: String,
    /// Where /metrics, /healthz and /readyz are served, in plain HTTP.
    #[arg(long, default_value = "0.0.0.0:9090")]
    metrics_listen: SocketAddr,
    /// The pod's address. Agents reach an operator there, and if it is IPv6 then 0.0.0.0 means every IPv6 address.
    #[arg(long, env = "POD_IP", default_value = "127.0.0.1")]
    pod_ip: IpAddr,
    #[command(flatten)]
    options: Options,
}

impl<Options: clap::Args> Serve<Options> {
    /// Runs `main` as a process that logs JSON, its last error included.
    pub fn run(self, main: impl AsyncFnOnce(Process, Options) -> anyhow::Result<()>) -> anyhow::Result<ExitCode> {
        // A node's cores are not ours: a thread for each would only cost memory.
        let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().min(4));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        let result = runtime.block_on(async {
            main(Process::start(self.namespace, self.pod_ip, self.metrics_listen).await?, self.options).await
        });
        Ok(result.map_or_else(
            |error| {
                tracing::error!(error = format!("{error:#}"), "stopping");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        ))
    }
}
