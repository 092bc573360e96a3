//! `wardkeep placement export`: records a cluster's nodes and pods as a trace.

use std::{io::Write, path::PathBuf, sync::Arc, time::Duration};

use anyhow::ensure;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::{Api, Client, ResourceExt, api::ListParams};
use kube_runtime::watcher::Config;
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};

use super::recording::Recording;
use crate::{
    api::RiskPolicy,
    cli::{
        connection::{Connection, plain},
        installation::DEFAULT_HOME,
        output,
    },
    cluster::{Cache, PodView, Tolerant},
    domain::{Policies, Policy},
    formats::trace,
};

#[derive(clap::Args)]
pub struct Export {
    /// Where to write the nodes.
    #[arg(long, value_name = "CSV")]
    nodes: PathBuf,
    /// Where to write the pods.
    #[arg(long, value_name = "CSV")]
    pods: PathBuf,
    /// Watch for this long, or until interrupted, to see pods come and go. Without it, only today's pods are known.
    #[arg(long = "for", value_name = "DURATION")]
    period: Option<humantime::Duration>,
    /// A namespace whose pods, like kube-system's, take room but are nobody's neighbour. May be repeated.
    #[arg(long, value_name = "NAME", default_value = DEFAULT_HOME)]
    system_namespace: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Export {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self, out: &mut impl Write) -> anyhow::Result<()> {
        output::ensure_writable([&self.nodes, &self.pods], &self.connection.kubeconfig)?;
        let client = self.connection.client().await?;
        // A watch retries for ever, so whatever stands in the way is found out first.
        let one = ListParams::default().limit(1);
        Api::<Tolerant<Pod>>::all(client.clone()).list(&one).await.map_err(plain)?;
        Api::<Tolerant<Node>>::all(client.clone()).list(&one).await.map_err(plain)?;
        Api::<Tolerant<Namespace>>::all(client.clone()).list(&one).await.map_err(plain)?;
        let policies = policies(&client).await?;

        let recording = Arc::new(Mutex::new(Recording::new(self.system_namespace)));
        let nodes = Cache::watch(Api::all(client.clone()), Config::default(), |node: Node| node);
        let namespaces = Cache::watch(Api::all(client.clone()), Config::default(), {
            let recording = recording.clone();
            move |it: Namespace| recording.lock().label(it.name_any(), it.labels().clone())
        });
        let pods = Cache::watch_with(Api::<Tolerant<Pod>>::all(client), Config::default(), PodView::from, {
            let recording = recording.clone();
            move |old, new| recording.lock().observe(old, new, Timestamp::now())
        });
        tokio::join!(nodes.synced(), namespaces.synced(), pods.synced());
        if let Some(period) = self.period {
            wait(period.into()).await?;
        }

        let recording = recording.lock();
        let (nodes, pods) = (recording.nodes(&nodes.all(), &pods.all()), recording.pods(&policies, Timestamp::now()));
        ensure!(!nodes.is_empty(), "the cluster has no node that takes tenants' pods");
        output::save(&self.nodes, &trace::write_nodes(&nodes))?;
        output::save(&self.pods, &trace::write_pods(&pods))?;
        writeln!(out, "Exported {} pods on {} nodes", pods.len(), nodes.len())?;
        Ok(())
    }
}

/// They say who the tenants are. Before Wardkeep is installed there are none, and each namespace is a tenant.
async fn policies(client: &Client) -> anyhow::Result<Policies> {
    match Api::<Tolerant<RiskPolicy>>::all(client.clone()).list(&ListParams::default()).await {
        Ok(list) => Ok(list.iter().map(|it| Arc::new(Policy::from(&it.0))).collect()),
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(Policies::default()),
        Err(error) => Err(plain(error)),
    }
}

async fn wait(period: Duration) -> anyhow::Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    eprintln!("Recording for {}. Ctrl-C stops early and saves.", humantime::format_duration(period));
    tokio::select! {
        () = tokio::time::sleep(period) => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}
