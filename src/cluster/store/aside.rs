//! What becomes of a ConfigMap that cannot be read: a copy that no version takes up, a report, and a look back.

use std::sync::LazyLock;

use http::StatusCode;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, ObjectMeta, PostParams, VersionMatch},
};
use kube_runtime::events::{Event, EventType};
use prometheus::{IntCounterVec, Opts};
use sha2::{Digest, Sha256};

use super::kind::{self, Kind};
use crate::cluster::{Events, metric, names};

/// The label of a copy, whose value is its kind.
pub const UNREADABLE_LABEL: &str = "wardkeep.dev/unreadable";
/// The annotation that says why a copy was made.
pub const WHY: &str = "unreadable.wardkeep.dev/why";
const WAS: &str = "unreadable.wardkeep.dev/was";
/// A parser's message may quote what it read.
const WHY_LIMIT: usize = 256;
/// How many bad writes in a row are looked past.
const LOOK_BACK: usize = 16;

static KEPT: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let options = Opts::new("wardkeep_unreadable_state_total", "Stored objects that were kept aside");
    metric(IntCounterVec::new(options, &["kind"]))
});

/// Copies `map`, once for each contents.
pub async fn keep(api: &Api<ConfigMap>, kind: Kind, map: &ConfigMap, why: &str) -> kube::Result<()> {
    let (was, why) = (map.name_any(), &why[..why.floor_char_boundary(WHY_LIMIT)]);
    let digest = Sha256::digest(serde_json::json!([was, map.data, map.binary_data, kind::notes(map)]).to_string());
    let name = format!("{}-unreadable-{}-{digest:.12x}", names::WARDKEEP, kind.name());
    let annotations = kind::notes(map).into_iter().chain([(WAS.into(), was.clone()), (WHY.into(), why.into())]);
    let metadata = ObjectMeta {
        name: Some(name.clone()),
        labels: Some([(UNREADABLE_LABEL.into(), kind.name().into())].into()),
        annotations: Some(annotations.collect()),
        ..ObjectMeta::default()
    };
    let copy = match api.create(&PostParams::default(), &ConfigMap { metadata, ..map.clone() }).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => return Ok(()),
        outcome => outcome?,
    };
    tracing::error!(name = was, kept_as = name, why, "kept aside stored state that cannot be read");
    KEPT.with_label_values(&[kind.name()]).inc();
    let note = Some(format!("{was} could not be read, and is kept here: {why}"));
    let (reason, action) = ("UnreadableState".into(), "KeepAside".into());
    let event = Event { type_: EventType::Warning, reason, note, action, secondary: None };
    Events::new(&api.clone().into_client()).publish(event, &copy.object_ref(&())).await;
    Ok(())
}

/// What `bad` was before it went bad. The API server keeps every past version for five minutes or more, so this costs
/// no spare copy of each object.
pub async fn last_good(api: &Api<ConfigMap>, kind: Kind, bad: &ConfigMap) -> kube::Result<Option<ConfigMap>> {
    let (named, mut version) = (format!("metadata.name={}", bad.name_any()), bad.resource_version());
    for _ in 0..LOOK_BACK {
        let Some(before) = version.and_then(|it| it.parse::<u64>().ok()?.checked_sub(1)) else { break };
        let then = ListParams::default().fields(&named).at(&before.to_string()).matching(VersionMatch::Exact);
        let earlier = match api.list(&then).await {
            // It has been compacted away.
            Err(kube::Error::Api(status)) if status.code == StatusCode::GONE => break,
            found => found?.items.pop(),
        };
        version = earlier.as_ref().and_then(ResourceExt::resource_version);
        if earlier.as_ref().is_some_and(|it| kind.open(it).is_ok()) {
            return Ok(earlier);
        }
    }
    Ok(None)
}
