//! Keeps this replica's CAs those of the Secret, and moves a rollover along.
//!
//! Every replica does so, since each hears other callers. Any of them can put a step off, and the Secret's resource
//! version settles a race. A step waits for the webhook configurations, for what the agents are told, and for any API
//! server that still shows the old CA's token from its files for the authorizer or the audit door.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, api::PostParams};
use kube_runtime::watcher::Config;
use prometheus::IntGauge;
use tokio::{sync::Notify, time::timeout};

use crate::{
    cluster::{Authority, Cache, Keyring, Process, metric, names, protocol::Leader, webhooks_trust},
    webhook::access::{audit, authorizer},
};

/// The Secret is read this often even when it does not change, which keeps the doors from falling silent.
const AT_REST: Duration = Duration::from_secs(30);
const IN_ROLLOVER: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(20);

/// The CAs in the Secret, which is given a new one if it has none that is valid.
pub async fn start(process: &Process) -> anyhow::Result<Authority> {
    let keyring = agree(process, None, true).await.context("cannot settle on a certificate authority")?;
    Authority::new(&process.namespace, keyring)
}

pub async fn keep(process: &Process, authority: &Authority) {
    let gauge = metric(IntGauge::new("wardkeep_ca_rollover", "Whether a rollover of the CA is under way"));
    let only = Config::default().fields(&format!("metadata.name={}", names::AUTHORITY));
    let (changed, api) = (Arc::new(Notify::new()), Api::namespaced(process.client.clone(), &process.namespace));
    let bell = changed.clone();
    Cache::watch_with(api, only, drop::<Secret>, move |_, _| bell.notify_one());
    // While the API server was away, nobody could show that they still need the old CA.
    let (mut was_cut_off, mut reported) = (false, None);
    loop {
        let is_rolling_over = authority.keyring().is_rolling_over();
        gauge.set(is_rolling_over.into());
        _ = timeout(if is_rolling_over { IN_ROLLOVER } else { AT_REST }, changed.notified()).await;
        let pass = async {
            let awaited = awaited(process, authority).await?;
            if let Some(what) = awaited.filter(|&what| reported.replace(what) != Some(what)) {
                tracing::warn!("the rollover of the CA waits for {what}");
            }
            authority.follow(agree(process, Some(&authority.keyring()), awaited.is_some() || was_cut_off).await?)
        };
        let outcome = timeout(TIMEOUT, pass).await.unwrap_or_else(|late| Err(late.into()));
        was_cut_off = outcome.inspect_err(|error| tracing::warn!("cannot follow the CA's Secret: {error:#}")).is_err();
    }
}

/// Who has yet to take up the present step of a rollover.
async fn awaited(process: &Process, authority: &Authority) -> kube::Result<Option<&'static str>> {
    let (keyring, outgoing) = (authority.keyring(), authority.take_outgoing());
    if !keyring.is_rolling_over() {
        return Ok(None);
    }
    if outgoing.contains(authorizer::PATH) || outgoing.contains(audit::PATH) {
        return Ok(Some("an API server's files: run wardkeep api-server-config, and restart each API server"));
    }
    if !webhooks_trust(&process.client, &keyring.bundle()).await? {
        return Ok(Some("the leader to write the webhook configurations"));
    }
    let told = Api::<ConfigMap>::namespaced(process.client.clone(), &process.namespace).get(names::LEADER).await?;
    let is_told = Leader::try_from(told).is_ok_and(|leader| leader.authority == keyring.bundle());
    Ok((!is_told).then_some("the leader to tell the agents"))
}

/// Stores what is due. Of racing replicas, one wins and all agree.
async fn agree(process: &Process, known: Option<&Keyring>, is_awaited: bool) -> anyhow::Result<Keyring> {
    loop {
        let mut secret = secrets(process).get(names::AUTHORITY).await?;
        let due = Keyring::due(&secret, known, is_awaited, Timestamp::now())?;
        if !due.store_in(&mut secret) {
            return Ok(due);
        }
        match secrets(process).replace(names::AUTHORITY, &PostParams::default(), &secret).await {
            Err(kube::Error::Api(status)) if status.is_conflict() => {}
            result => return Ok(result.map(|_| due)?),
        }
    }
}

fn secrets(process: &Process) -> Api<Secret> {
    Api::namespaced(process.client.clone(), &process.namespace)
}
