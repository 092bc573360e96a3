//! The request for data that an audit event records.

use jiff::Timestamp;

use super::{
    body::{self, Template},
    event::{Event, Members, Reference, Text, text},
};
use crate::{
    domain::{AccessRequest, Agent, Answer, DataKind, DataObject, Verb, Workload},
    engine::Logged,
    formats::{
        pod::SPEC_PATHS,
        proxy::{self, Entry},
        request::HELM_SELECTOR,
    },
};

pub const DECISION: &str = "authorization.k8s.io/decision";
pub const ALLOWED: &str = "allow";
const REASON: &str = "authorization.k8s.io/reason";
/// How the keys of the annotations that Wardkeep's admission webhook adds begin.
pub const JUDGED: &str = "gate.wardkeep.dev/";
pub const OWN_REFUSAL: &str = "admission webhook \"gate.wardkeep.dev\" denied the request";

/// A resource that holds a pod spec.
#[derive(Clone, Copy)]
pub struct Kind {
    name: &'static str,
    /// The JSON pointer to its pod spec.
    pub spec: &'static str,
}

/// What a request does, to which objects, and through which workload.
struct Reach {
    verb: Verb,
    objects: Vec<DataObject>,
    workload: Option<Workload>,
    runs_as: Option<String>,
}

impl Reach {
    fn of(verb: Verb, objects: Vec<DataObject>) -> Self {
        Self { verb, objects, workload: None, runs_as: None }
    }

    fn enter(namespace: &str, pod: &str) -> Self {
        let workload = Workload { namespace: namespace.into(), kind: "Pod".into(), name: pod.into() };
        Self { workload: Some(workload), ..Self::of(Verb::Enter, Vec::new()) }
    }

    fn acting_as(verb: Verb, namespace: &str, account: &str) -> Self {
        Self::of(verb, vec![DataObject::named(DataKind::ServiceAccounts, namespace, account)])
    }
}

fn given<'a>(field: &'a Option<Text<'_>>) -> Option<&'a str> {
    field.as_deref().filter(|text| !text.is_empty())
}

impl Event<'_> {
    /// The request, if it is of a gated kind and somebody was authenticated for it.
    pub fn logged(&self, at: Timestamp) -> Option<Logged> {
        let target = self.object_ref.as_ref().filter(|_| !self.user.username.is_empty())?;
        let Reach { verb, objects, workload, runs_as } = self.reach(target)?;
        let user = self.impersonated_user.as_ref().unwrap_or(&self.user);
        let refused = self.is_refused();
        Some(Logged {
            request: AccessRequest { at, agent: user.agent(), verb, objects, workload },
            impersonator: self.impersonated_user.as_ref().map(|_| self.user.agent()),
            calling_pod: self.user.pod().map(str::to_owned),
            runs_as: runs_as.filter(|_| self.code() < 300),
            answer: match self.code() {
                // A 403 that came after authorization, as from a quota, is no attempt. Nor is one of Wardkeep's own.
                403 if !self.is_authorized() && !refused => Answer::Forbidden,
                404 => Answer::Missing,
                _ => Answer::Served,
            },
            // A read ignores the parameter, and is served.
            dry_run: !matches!(verb, Verb::Get | Verb::List | Verb::Watch | Verb::Enter)
                && self.parameter("dryRun").is_some(),
            judged: refused || self.is_annotated(),
            refused,
            pending: self.is_pending(),
            partial: verb == Verb::Mount && !self.is_whole(),
        })
    }

    fn reach(&self, target: &Reference<'_>) -> Option<Reach> {
        let namespace = text(&target.namespace);
        match (text(&target.api_group), text(&target.resource), text(&target.subresource)) {
            ("", "secrets", _) => match self.token_account() {
                Some(account) => Some(Reach::acting_as(Verb::Write, namespace, &account)),
                None => self.data_access(target, DataKind::Secrets),
            },
            ("", "configmaps", _) => self.data_access(target, DataKind::ConfigMaps),
            ("", "serviceaccounts", "token") => Some(Reach::acting_as(Verb::Assume, namespace, given(&target.name)?)),
            ("", "pods", "exec" | "attach" | "portforward") => Some(Reach::enter(namespace, given(&target.name)?)),
            ("", "pods", "ephemeralcontainers") if matches!(&*self.verb, "update" | "patch") => {
                let added = self.template(self.workload_kind()?, namespace).map(|it| it.references);
                Some(Reach { objects: added.unwrap_or_default(), ..Reach::enter(namespace, given(&target.name)?) })
            }
            // The path is /api/v1/nodes/NAME/proxy/, and then the kubelet's.
            ("", "nodes", "proxy") => Some(match proxy::pod_of(self.path().splitn(7, '/').nth(6)?)? {
                Entry::Pod { namespace, name } => Reach::enter(namespace, name),
                Entry::Unclear => Reach::of(Verb::Enter, vec![DataObject::every_secret()]),
            }),
            _ => self.mount(target, self.workload_kind()?),
        }
    }

    fn mount(&self, target: &Reference<'_>, kind: Kind) -> Option<Reach> {
        let namespace = text(&target.namespace);
        let Template { generate_name, account, references: mut objects } = self.template(kind, namespace)?;
        let generated = generate_name.as_deref().map(|stem| stem.trim_end_matches('-'));
        let name = given(&target.name).or(generated).unwrap_or_default().into();
        let account = account.or_else(|| self.is_whole().then(|| "default".into()));
        objects.extend(account.iter().map(|it| DataObject::named(DataKind::ServiceAccounts, namespace, it)));
        Some(Reach {
            verb: Verb::Mount,
            objects,
            workload: Some(Workload { namespace: namespace.into(), kind: kind.name.into(), name }),
            runs_as: account.map(|account| Agent::service_account_name(namespace, &account)),
        })
    }

    fn data_access(&self, target: &Reference<'_>, kind: DataKind) -> Option<Reach> {
        let [namespace, name] = [&target.namespace, &target.name].map(|field| given(field).map(str::to_owned));
        let verb = match &*self.verb {
            "get" => Verb::Get,
            "list" => Verb::List,
            "watch" => Verb::Watch,
            // A create that failed, or whose name the server chose, tells of no object.
            "create" if name.is_none() || !(200..300).contains(&self.code()) => {
                return (kind == DataKind::Secrets).then(|| Reach::of(Verb::Create, Vec::new()));
            }
            "create" => Verb::Create,
            "update" | "patch" if self.code() == 201 => Verb::Create,
            "update" | "patch" | "delete" | "deletecollection" => Verb::Write,
            _ => return None,
        };
        let name = name.or_else(|| self.selects_helm().then(|| DataObject::HELM_RELEASES.to_owned()));
        Some(Reach::of(verb, vec![DataObject { kind, namespace, name }]))
    }

    /// Whether the body is all of the object. What a patch leaves out stays as it was.
    fn is_whole(&self) -> bool {
        &*self.verb != "patch" || self.code() == 201
    }

    /// The kind of pod or workload that the request writes.
    pub fn workload_kind(&self) -> Option<Kind> {
        let target = self.object_ref.as_ref()?;
        let written = matches!(&*self.verb, "create" | "update" | "patch")
            && matches!(text(&target.subresource), "" | "ephemeralcontainers");
        let [in_job_template, in_template, bare] = SPEC_PATHS;
        let (name, spec) = match (text(&target.api_group), text(&target.resource)) {
            _ if !written => return None,
            ("", "pods") => ("Pod", bare),
            ("", "replicationcontrollers") => ("ReplicationController", in_template),
            ("apps", "deployments") => ("Deployment", in_template),
            ("apps", "replicasets") => ("ReplicaSet", in_template),
            ("apps", "statefulsets") => ("StatefulSet", in_template),
            ("apps", "daemonsets") => ("DaemonSet", in_template),
            ("batch", "jobs") => ("Job", in_template),
            ("batch", "cronjobs") => ("CronJob", in_job_template),
            _ => return None,
        };
        Some(Kind { name, spec })
    }

    pub fn template(&self, kind: Kind, namespace: &str) -> Option<Template> {
        Template::read(self.request_object?.get(), kind.spec, namespace)
    }

    /// For the write of a legacy token Secret whose body is logged: the ServiceAccount.
    pub fn token_account(&self) -> Option<String> {
        body::token_account(self.request_object.filter(|_| &*self.verb == "create" || self.code() == 201)?.get())
    }

    /// Whether this is the creation of a pod or workload whose mounts the log leaves out.
    pub fn lacks_body(&self) -> bool {
        self.code() == 201 && self.request_object.is_none() && self.workload_kind().is_some()
    }

    pub fn selects_helm(&self) -> bool {
        self.parameter("labelSelector").is_some_and(|selector| selector.split(',').any(|it| it == HELM_SELECTOR))
    }

    /// Whether the request got as far as admission.
    pub fn is_authorized(&self) -> bool {
        self.annotation(DECISION) == Some(ALLOWED) || self.message().starts_with("admission webhook")
    }

    /// Whether Wardkeep's admission webhook left its mark.
    pub fn is_annotated(&self) -> bool {
        self.annotations.is_some_and(|all| all.get().contains(JUDGED))
            && self.annotations().keys().any(|key| key.starts_with(JUDGED))
    }

    /// Whether Wardkeep's admission webhook or authorizer refused the request.
    pub fn is_refused(&self) -> bool {
        self.code() == 403
            && match (self.message().strip_prefix("admission webhook \""), self.annotation(REASON)) {
                (Some(rest), _) => rest.split('"').next().is_some_and(|hook| hook.ends_with(".wardkeep.dev")),
                (None, Some(reason)) => reason.to_lowercase().starts_with("wardkeep"),
                // The message ends in the reason, but also quotes names that the caller chose.
                (None, None) => self.message().to_lowercase().contains(": wardkeep"),
            }
    }

    fn message(&self) -> &str {
        self.response_status.as_ref().map_or("", |status| text(&status.message))
    }

    /// An annotation's value, with its escapes left in.
    fn annotation(&self, key: &str) -> Option<&str> {
        Some(self.annotations().get(key)?.get().trim_matches('"'))
    }

    fn annotations(&self) -> Members<'_> {
        self.annotations.and_then(|all| serde_json::from_str(all.get()).ok()).unwrap_or_default()
    }
}
