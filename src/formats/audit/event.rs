//! One audit event, and the request for data that it records.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    domain::{AccessRequest, Agent, Answer, DataKind, DataObject, Verb, Workload},
    engine::Logged,
    formats::pod,
};

/// The resources that hold a pod spec, by API group, with their kinds.
const WORKLOADS: [(&str, &str, &str); 8] = [
    ("", "pods", "Pod"),
    ("", "replicationcontrollers", "ReplicationController"),
    ("apps", "deployments", "Deployment"),
    ("apps", "replicasets", "ReplicaSet"),
    ("apps", "statefulsets", "StatefulSet"),
    ("apps", "daemonsets", "DaemonSet"),
    ("batch", "jobs", "Job"),
    ("batch", "cronjobs", "CronJob"),
];

/// A string that is copied only if it has escapes. Serde borrows a bare `Cow` only, not one in an `Option`.
#[derive(Default, Deserialize)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// An event or, with `items`, an `EventList`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "a JSON object")]
pub struct Event<'a> {
    pub items: Option<Vec<Event<'a>>>,
    #[serde(rename = "auditID")]
    pub audit_id: Option<Text<'a>>,
    request_received_timestamp: Option<Timestamp>,
    /// The form of 2017 has only this.
    timestamp: Option<Timestamp>,
    stage_timestamp: Option<Timestamp>,
    verb: Text<'a>,
    #[serde(rename = "requestURI")]
    request_uri: Text<'a>,
    user: User<'a>,
    impersonated_user: Option<User<'a>>,
    object_ref: Option<Reference<'a>>,
    response_status: Option<Status<'a>>,
    annotations: Option<Annotations<'a>>,
    request_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct User<'a> {
    username: Text<'a>,
    groups: Option<Vec<Text<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Reference<'a> {
    api_group: Option<Text<'a>>,
    resource: Option<Text<'a>>,
    subresource: Option<Text<'a>>,
    namespace: Option<Text<'a>>,
    name: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Status<'a> {
    code: u16,
    message: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Annotations<'a> {
    #[serde(rename = "authorization.k8s.io/decision")]
    decision: Option<Text<'a>>,
}

fn text<'a>(field: &'a Option<Text<'_>>) -> &'a str {
    field.as_deref().unwrap_or_default()
}

fn owned(field: &Option<Text<'_>>) -> Option<String> {
    field.as_deref().filter(|text| !text.is_empty()).map(str::to_owned)
}

impl User<'_> {
    fn agent(&self) -> Agent {
        Agent {
            name: self.username.to_string(),
            groups: self.groups.iter().flatten().map(|it| it.to_string()).collect(),
        }
    }
}

impl Event<'_> {
    pub fn time(&self) -> Option<Timestamp> {
        self.request_received_timestamp.or(self.timestamp).or(self.stage_timestamp)
    }

    pub fn is_answered(&self) -> bool {
        self.response_status.is_some()
    }

    /// Whether this is the creation of a pod or workload whose mounts the log leaves out.
    pub fn lacks_body(&self) -> bool {
        self.code() == 201 && self.request_object.is_none() && self.workload_kind().is_some()
    }

    /// The request, if it is of a gated kind and somebody was authenticated for it.
    pub fn logged(&self, at: Timestamp) -> Option<Logged> {
        let target = self.object_ref.as_ref().filter(|_| !self.user.username.is_empty())?;
        let workload =
            |kind: &str, name| Workload { namespace: text(&target.namespace).into(), kind: kind.into(), name };
        let data = |kind| self.data_access(target, kind).map(|(verb, objects)| (verb, objects, None, None));
        let (verb, objects, workload, runs_as) = match (text(&target.api_group), text(&target.resource)) {
            ("", "secrets") => data(DataKind::Secrets)?,
            ("", "configmaps") => data(DataKind::ConfigMaps)?,
            ("", "pods") if matches!(text(&target.subresource), "exec" | "attach" | "portforward") => {
                (Verb::Enter, Vec::new(), Some(workload("Pod", owned(&target.name)?)), None)
            }
            _ => {
                let kind = self.workload_kind()?;
                let body: Value = serde_json::from_str(self.request_object?.get()).ok()?;
                let generated = || Some(body.pointer("/metadata/generateName")?.as_str()?.trim_end_matches('-').into());
                let workload = workload(kind, owned(&target.name).or_else(generated).unwrap_or_default());
                let spec = pod::spec_of(body)?;
                let account = spec.service_account_name.as_deref().unwrap_or("default");
                let runs_as = Agent::service_account_name(&workload.namespace, account);
                let objects = Some(pod::references(&workload.namespace, &spec)).filter(|it| !it.is_empty())?;
                (Verb::Mount, objects, Some(workload), Some(runs_as))
            }
        };
        let agent = self.impersonated_user.as_ref().unwrap_or(&self.user).agent();
        Some(Logged {
            request: AccessRequest { at, agent, verb, objects, workload },
            impersonator: self.impersonated_user.as_ref().map(|_| self.user.agent()),
            runs_as: runs_as.filter(|_| self.code() < 300),
            answer: self.answer(),
            calling_pod: None,
            judged: false,
            refused: false,
            pending: false,
            partial: false,
            // A read ignores the parameter, and is served.
            dry_run: matches!(verb, Verb::Mount | Verb::Write | Verb::Create) && self.parameter("dryRun").is_some(),
        })
    }

    fn workload_kind(&self) -> Option<&'static str> {
        let target = self.object_ref.as_ref()?;
        let written = matches!(&*self.verb, "create" | "update" | "patch")
            && matches!(text(&target.subresource), "" | "ephemeralcontainers");
        let resource = (text(&target.api_group), text(&target.resource));
        WORKLOADS.iter().find(|it| written && (it.0, it.1) == resource).map(|it| it.2)
    }

    fn data_access(&self, target: &Reference<'_>, kind: DataKind) -> Option<(Verb, Vec<DataObject>)> {
        let mut object = DataObject { kind, namespace: owned(&target.namespace), name: owned(&target.name) };
        let verb = match &*self.verb {
            "get" => Verb::Get,
            "list" => Verb::List,
            "watch" => Verb::Watch,
            // A create that failed, or whose name the server chose, tells of no object.
            "create" if object.name.is_none() || !(200..300).contains(&self.code()) => {
                return (kind == DataKind::Secrets).then_some((Verb::Create, Vec::new()));
            }
            "create" => Verb::Create,
            "update" | "patch" if self.code() == 201 => Verb::Create,
            "update" | "patch" | "delete" | "deletecollection" => Verb::Write,
            _ => return None,
        };
        let selector = self.parameter("labelSelector").unwrap_or_default();
        let of_helm =
            selector.split("%2C").flat_map(|it| it.split(',')).any(|it| matches!(it, "owner%3Dhelm" | "owner=helm"));
        if of_helm && object.name.is_none() {
            object.name = Some(DataObject::HELM_RELEASES.to_owned());
        }
        Some((verb, vec![object]))
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        let query = self.request_uri.split_once('?')?.1;
        query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    fn code(&self) -> u16 {
        self.response_status.as_ref().map_or(0, |status| status.code)
    }

    /// A 403 that came after authorization, as from a quota, is no attempt. Nor is one of Wardkeep's own.
    fn answer(&self) -> Answer {
        let authorized = self.annotations.as_ref().is_some_and(|it| text(&it.decision) == "allow");
        // The message quotes the names that the caller chose, and ends in the authorizer's reason.
        let ours =
            |message: &str| message.starts_with("admission webhook") || message.to_lowercase().contains(": wardkeep");
        match &self.response_status {
            Some(status) if status.code == 403 && !authorized && !ours(text(&status.message)) => Answer::Forbidden,
            Some(status) if status.code == 404 => Answer::Missing,
            _ => Answer::Served,
        }
    }
}
