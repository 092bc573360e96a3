//! A Cloud Logging entry, into which GKE rewrites each event. The query and the caller's groups are lost in it.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::event::{Event, Reference, Status, Text, User};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct LogEntry<'a> {
    insert_id: Option<Text<'a>>,
    operation: Operation<'a>,
    timestamp: Option<Timestamp>,
    labels: Option<&'a RawValue>,
    proto_payload: Payload<'a>,
}

/// A watch or an exec has an entry for its start and one for its end, of one operation.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Operation<'a> {
    id: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Payload<'a> {
    method_name: &'a str,
    resource_name: Text<'a>,
    authentication_info: Authentication<'a>,
    status: Status<'a>,
    request: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Authentication<'a> {
    principal_email: Text<'a>,
    /// Whom the principal impersonates.
    authority_selector: Option<Text<'a>>,
}

impl<'a> LogEntry<'a> {
    /// The event, unless the entry is another Google service's.
    pub fn event(self) -> Option<Event<'a>> {
        let Payload { method_name, resource_name, authentication_info: caller, status, request } = self.proto_payload;
        let verb = method_name.strip_prefix("io.k8s.")?.rsplit('.').next()?;
        Some(Event {
            audit_id: self.operation.id.or(self.insert_id),
            request_received_timestamp: self.timestamp,
            verb: verb.into(),
            user: user(caller.principal_email),
            impersonated_user: caller.authority_selector.filter(|name| !name.is_empty()).map(user),
            object_ref: reference(&resource_name),
            request_uri: format!("/{}", &*resource_name).into(),
            response_status: Some(Status { code: http_code(status.code, verb), ..status }),
            annotations: self.labels,
            request_object: request,
            ..Event::default()
        })
    }
}

/// A user, in the groups that its name implies.
fn user(username: Text<'_>) -> User<'_> {
    let mut groups = vec![Text::from("system:authenticated")];
    match username.split(':').collect::<Vec<_>>()[..] {
        ["system", "anonymous"] => groups = vec!["system:unauthenticated".into()],
        ["system", "node", _] => groups.push("system:nodes".into()),
        ["system", "serviceaccount", namespace, _] => {
            groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}").into()]);
        }
        _ => {}
    }
    User { username, groups: Some(groups), extra: None }
}

/// Reads `GROUP/VERSION/[namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]]`.
fn reference(resource_name: &str) -> Option<Reference<'static>> {
    let parts: Vec<_> = resource_name.split('/').collect();
    let (group, namespace, rest) = match parts[..] {
        [group, _, "namespaces", namespace, _, ..] => (group, Some(namespace), &parts[4..]),
        [group, _, _, ..] => (group, None, &parts[2..]),
        _ => return None,
    };
    let text = |part: &str| Text::from(part.to_owned());
    let [resource, name, subresource] = [0, 1, 2].map(|index| rest.get(index).copied().map(text));
    let api_group = (group != "core").then(|| text(group));
    Some(Reference { api_group, resource, subresource, namespace: namespace.map(text), name })
}

/// The HTTP status for one of gRPC's.
fn http_code(code: u16, verb: &str) -> u16 {
    match code {
        0 if verb == "create" => 201,
        0 => 200,
        3 | 9 => 400,
        5 => 404,
        6 | 10 => 409,
        7 => 403,
        16 => 401,
        _ => 500,
    }
}
