//! Closes the cases that people have ruled on, on every replica, and has the leader store the rest.

use std::time::Duration;

use jiff::Timestamp;

use super::Operator;
use crate::cluster::{Docket, Kind, Store, every};

const INTERVAL: Duration = Duration::from_secs(2);

/// Reads what is stored, and returns the loop.
pub async fn keep(operator: &Operator) -> kube::Result<impl Future<Output = ()>> {
    let store = Store::new(&operator.process.client, &operator.process.namespace, Kind::Denials);
    merge(operator, &store).await?;
    Ok(async move {
        let (mut ticks, mut saved) = (every(INTERVAL), None);
        loop {
            ticks.tick().await;
            let docket = settled(operator);
            if !operator.holds_lease() {
                saved = None;
            } else if let Err(error) = save(operator, &store, docket, &mut saved).await {
                tracing::warn!(%error, "cannot store the open denials");
            }
        }
    })
}

fn settled(Operator { context, overrides, .. }: &Operator) -> Docket {
    let (rulings, policies) = (overrides.all(), context.coverage.resources());
    let docket = &mut context.desk.news.lock().docket;
    docket.settle(&rulings, &policies, Timestamp::now());
    docket.clone()
}

/// Adds the stored cases to this replica's, and returns their bytes.
async fn merge(operator: &Operator, store: &Store) -> kube::Result<Vec<u8>> {
    let stored = store.get(Docket::ID).await?.unwrap_or_else(|| Docket::default().export());
    operator.context.desk.news.lock().docket.import(&stored).expect("the store hands out only what can be read");
    Ok(stored)
}

async fn save(operator: &Operator, store: &Store, mut docket: Docket, saved: &mut Option<Vec<u8>>) -> kube::Result<()> {
    // A new leader may have missed some of what the last one heard.
    if saved.is_none() {
        *saved = Some(merge(operator, store).await?);
        docket = settled(operator);
    }
    let bytes = docket.export();
    if saved.as_ref() != Some(&bytes) {
        store.put(Docket::ID, bytes.clone(), Default::default()).await?;
        *saved = Some(bytes);
    }
    Ok(())
}
