//! Sends a pass's writes, at a bounded rate. What is left over or fails is planned again by a later pass.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
};
use kube_runtime::events::{Event, EventType};

use super::{models::Models, plan::Write, workloads};
use crate::{
    api::TrustProfile,
    cluster::{
        Events, Process,
        decisions::{Kind, Record},
        names,
    },
    domain::{TrustState, Workload},
    operator::PASS,
};

const PER_PASS: usize = 100;
const AT_ONCE: usize = 8;
/// An object whose write failed is left alone for a while, so that it does not crowd out the rest. Annotations wait
/// longest: they pass through other products' webhooks, and a status is the authority.
const BACKOFF: Duration = Duration::from_secs(3);
const ANNOTATION_BACKOFF: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Writer {
    client: Client,
    events: Events,
    /// Until when each object is left alone.
    refused: HashMap<Workload, Instant>,
}

impl Writer {
    pub fn new(Process { client, .. }: &Process) -> Self {
        Self { client: client.clone(), events: Events::new(client), refused: HashMap::new() }
    }

    pub async fn send(&mut self, mut writes: Vec<Write>, models: &Models) {
        self.refused.retain(|_, until| Instant::now() < *until);
        writes.retain(|write| !self.refused.contains_key(&write.object()));
        let started = Instant::now();
        let in_time = writes.iter().take(PER_PASS).take_while(|_| started.elapsed() < PASS);
        let sends = in_time.map(async |write| (write, tokio::time::timeout(TIMEOUT, self.write(write, models)).await));
        for (write, result) in stream::iter(sends).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
            let error = match result {
                Ok(Ok(())) => continue,
                // The cache was behind.
                Ok(Err(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => continue,
                Ok(Err(error)) => error.to_string(),
                Err(late) => late.to_string(),
            };
            tracing::warn!(object = %write.object(), error, "a write failed");
            let backoff = if matches!(write, Write::Annotate(..)) { ANNOTATION_BACKOFF } else { BACKOFF };
            self.refused.insert(write.object(), Instant::now() + backoff);
        }
    }

    async fn write(&self, write: &Write, models: &Models) -> kube::Result<()> {
        let beside = |it: &TrustProfile| {
            Api::<TrustProfile>::namespaced(self.client.clone(), &it.namespace().unwrap_or_default())
        };
        let post = PostParams { field_manager: Some(names::WARDKEEP.into()), ..PostParams::default() };
        match write {
            Write::Create(profile) => beside(profile).create(&post, profile).await.map(drop),
            Write::Status(profile, before) => {
                beside(profile).replace_status(&profile.name_any(), &post, profile).await?;
                self.announce(profile, *before).await
            }
            Write::Delete(profile) => {
                let unchanged = Preconditions { resource_version: profile.resource_version(), uid: None };
                beside(profile)
                    .delete(&profile.name_any(), &DeleteParams::default().preconditions(unchanged))
                    .await
                    .map(drop)
            }
            Write::Annotate(Workload { namespace, kind, name }, annotations) => {
                let api =
                    Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &workloads::resource(kind));
                let params = PatchParams { field_manager: post.field_manager, ..PatchParams::default() };
                api.patch_metadata(name, &params, &Patch::Merge(annotations.patch())).await.map(drop)
            }
            Write::Forget(stream) => models.delete(stream).await,
        }
    }

    /// Logs a change of state, and makes an Event of an alarm's start or end.
    async fn announce(&self, profile: &TrustProfile, before: Option<TrustState>) -> kube::Result<()> {
        let Some(status) = profile.status.as_ref().filter(|status| Some(status.state) != before) else { return Ok(()) };
        let why = status.conditions.first().map(|condition| condition.message.clone());
        let standing = status.findings.iter().filter(|finding| finding.stands(Timestamp::now()));
        let evidence = standing.flat_map(|finding| &finding.evidence).map(|it| it.observed.as_str()).collect();
        Record {
            subject: &profile.workload().to_string(),
            namespace: profile.metadata.namespace.as_deref(),
            message: why.as_deref().unwrap_or_default(),
            kind: Kind::Trust { from: before, state: status.state, score: status.score, evidence },
        }
        .log();
        let type_ = match (before, status.state) {
            (_, TrustState::Untrusted) => EventType::Warning,
            (Some(TrustState::Untrusted), _) => EventType::Normal,
            _ => return Ok(()),
        };
        let event =
            Event { type_, reason: status.state.to_string(), note: why, action: "Assess".into(), secondary: None };
        self.events.publish(event, &profile.object_ref(&())).await;
        Ok(())
    }
}
