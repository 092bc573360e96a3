//! Carries out rotation, one pod at a time, and stores its ledger.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::timeout;

use super::{evict::Removal, with_census};
use crate::{
    cluster::{Kind, Store, every},
    domain::{Labels, Period, Workload},
    operator::Operator,
    placement::live::{Departure, Ledger, Motive},
};

/// Long enough for a replacement to have its node, so that two pods do not set out for the same empty one.
const INTERVAL: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);
/// A workload whose eviction was refused is passed over for this long.
const BLOCKED_FOR: Period = Period::seconds(15);
const ID: &str = "ledger";

pub async fn keep(operator: &Arc<Operator>) {
    let store = Store::new(&operator.process.client, &operator.process.namespace, Kind::Rotation);
    let (mut ticks, mut blocked) = (every(INTERVAL), HashMap::new());
    loop {
        ticks.tick().await;
        if operator.context.coverage.covered().iter().any(|(_, policy)| policy.rotates()) {
            let outcome = timeout(TIMEOUT, pass(operator, &store, &mut blocked)).await;
            if let Err(error) = outcome.unwrap_or_else(|late| Err(late.into())) {
                tracing::warn!(error = format!("{error:#}"), "cannot rotate");
            }
        }
    }
}

async fn pass(
    operator: &Arc<Operator>,
    store: &Store,
    blocked: &mut HashMap<Workload, Timestamp>,
) -> anyhow::Result<()> {
    let remember = |ledger: &Ledger| operator.placement.term.lock().ledger = Some(ledger.clone());
    let known = operator.placement.term.lock().ledger.clone();
    let mut ledger = match known {
        Some(ledger) => ledger,
        None => load(store).await.inspect(remember)?,
    };
    // Unsteered, a replacement would land anywhere.
    if !operator.context.scheduler_works.load(Ordering::Relaxed) {
        return Ok(());
    }
    blocked.retain(|_, until| Timestamp::now() < *until);
    let passed_over = blocked.clone();
    let (ledger, chosen) = with_census(operator, move |census, now| {
        let chosen = ledger.next(&census, |workload| passed_over.contains_key(workload), now).map(|departure| {
            let mut charged = ledger.clone();
            charged.record(&departure, now);
            (removal(&departure), charged)
        });
        (ledger, chosen)
    })
    .await;
    remember(&ledger);
    let Some((removal, charged)) = chosen.filter(|_| operator.holds_lease()) else { return Ok(()) };

    // The budget is charged first, so that no crash can exceed it. The dry run keeps a refusal from costing any.
    let client = &operator.placement.client;
    if let Err(error) = removal.evict(client, true).await {
        let workload = &removal.pod.workload;
        blocked.insert(workload.clone(), BLOCKED_FOR.after(Timestamp::now()));
        tracing::info!(%workload, %error, "rotation passes a workload over");
        return Ok(());
    }
    store.put(ID, charged.to_bytes(), Labels::new()).await?;
    remember(&charged);
    removal.evict(client, false).await?;
    removal.announce(client).await;
    Ok(())
}

async fn load(store: &Store) -> anyhow::Result<Ledger> {
    Ok(store.get(ID).await?.as_deref().map(Ledger::from_bytes).transpose()?.unwrap_or_default())
}

fn removal(Departure { resident, policy, site, motive, .. }: &Departure) -> Removal {
    let cause = match motive {
        Motive::Exposure => "it has long shared with other tenants",
        Motive::Distrust => "is Untrusted or runs another tenant's Untrusted pod",
    };
    let why = format!(
        "moved off node {}, which {cause}. RiskPolicy {} allows this in placement.rotation",
        site.host.name, policy.name
    );
    Removal { pod: (*resident).clone(), grace: resident.grace, reason: "Rotation", why }
}
