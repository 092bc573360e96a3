use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::domain::Answer;

const SECRET: &str = "hunter2";

fn event(second: u32, patch: Value) -> Value {
    let mut event = json!({
        "kind": "Event",
        "auditID": format!("id-{second}"),
        "stage": "ResponseComplete",
        "verb": "get",
        "requestURI": "/api/v1/namespaces/shop/secrets/db",
        "user": {"username": "alice", "groups": ["system:authenticated"]},
        "objectRef": {"resource": "secrets", "namespace": "shop", "name": "db"},
        "responseStatus": {"code": 200},
        "requestReceivedTimestamp": format!("2027-01-02T10:00:{second:02}.000000Z"),
    });
    json_patch::merge(&mut event, &patch);
    event
}

fn write(second: u32, verb: &str, resource: &str, body: Value) -> Value {
    let group = if resource == "deployments" { "apps" } else { "" };
    let target = json!({"apiGroup": group, "resource": resource, "name": "web"});
    let mut event = event(second, json!({"verb": verb, "objectRef": target}));
    event["requestObject"] = body;
    event
}

fn template(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

fn log(text: &str) -> Log {
    let mut log = Log::default();
    log.read(text.as_bytes()).unwrap_or_else(|error| panic!("{error}: {text}"));
    log
}

fn requests(text: &str) -> String {
    format!("{:#?}", log(text).requests)
}

fn lines(events: impl IntoIterator<Item = impl ToString>) -> String {
    events.into_iter().map(|event| event.to_string() + "\n").collect()
}

/// A request as `Verb objects through workload`.
fn summary(event: &Value) -> Option<String> {
    let request = log(&event.to_string()).requests.pop()?.1.request;
    let objects = Vec::from_iter(request.objects.iter().map(ToString::to_string)).join(", ");
    Some(format!("{:?} [{objects}] {}", request.verb, request.workload.map(|it| it.to_string()).unwrap_or_default()))
}

/// Events of every sort, each with its [`summary`].
fn paths() -> Vec<(Value, Option<&'static str>)> {
    let env = json!([{"name": "A", "value": SECRET}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "db"}}}]);
    let volume = json!({"name": "v", "secret": {"secretName": "tls"}});
    let token = json!({"type": "kubernetes.io/service-account-token", "data": {"k": SECRET},
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "admin"}}});
    let proxy = |path| {
        let target = json!({"resource": "nodes", "subresource": "proxy", "namespace": null, "name": "n1"});
        json!({"objectRef": target, "requestURI": format!("/api/v1/nodes/n1/proxy/{path}")})
    };
    vec![
        (
            write(0, "create", "deployments", template(json!({"containers": [{"name": "c", "env": env}]}))),
            Some("Mount [Secret shop/db, ServiceAccount shop/default] shop/Deployment/web"),
        ),
        (
            write(
                1,
                "patch",
                "deployments",
                template(json!({"containers": [{"name": "c", "image": "new", "env": null}]})),
            ),
            Some("Mount [] shop/Deployment/web"),
        ),
        (
            write(
                2,
                "patch",
                "deployments",
                json!([{"op": "add", "path": "/spec/template/spec/volumes/-", "value": volume}]),
            ),
            Some("Mount [Secret shop/tls] shop/Deployment/web"),
        ),
        (
            write(3, "patch", "deployments", template(json!({"serviceAccountName": "admin"}))),
            Some("Mount [ServiceAccount shop/admin] shop/Deployment/web"),
        ),
        (write(4, "patch", "deployments", json!({"spec": {"replicas": 3}})), None),
        (write(5, "patch", "deployments", json!([{"op": "replace", "path": "/spec/replicas", "value": 3}])), None),
        (write(6, "patch", "deployments", json!({"spec": {"template": {"metadata": {"labels": {}}}}})), None),
        (write(7, "create", "secrets", token), Some("Write [ServiceAccount shop/admin] ")),
        (write(8, "update", "secrets", json!({"data": {"k": SECRET}})), Some("Write [Secret shop/web] ")),
        (
            event(9, json!({"verb": "create", "objectRef": {"resource": "serviceaccounts", "subresource": "token"}})),
            Some("Assume [ServiceAccount shop/db] "),
        ),
        (event(10, proxy(format!("run/shop/web-0/main?cmd={SECRET}"))), Some("Enter [] shop/Pod/web-0")),
        (event(11, proxy("healthz".into())), None),
        (
            event(
                12,
                json!({"verb": "list", "objectRef": {"name": null}, "requestURI": "/s?labelSelector=a%3Db%2Cowner%3Dhelm"}),
            ),
            Some("List [Secret shop/sh.helm.release.v1.*] "),
        ),
        (
            event(
                13,
                json!({"verb": "patch", "requestURI": "/s?dryRun=All", "responseStatus": {"code": 422, "message": SECRET}}),
            ),
            Some("Write [Secret shop/db] "),
        ),
        (
            event(
                14,
                json!({"impersonatedUser": {"username": "bob"}, "user": {"extra": {"authentication.kubernetes.io/pod-name": ["p"]}}}),
            ),
            Some("Get [Secret shop/db] "),
        ),
    ]
}

/// Answers, each with whether it is an attempt and whether Wardkeep has judged it.
fn answers() -> Vec<(Value, [bool; 2])> {
    let forbidden = |message: &str, annotations| json!({"responseStatus": {"code": 403, "message": message}, "annotations": annotations});
    let reason =
        |reason: &str| json!({"authorization.k8s.io/decision": "forbid", "authorization.k8s.io/reason": reason});
    let answers = [
        (forbidden("secrets \"db\" is forbidden", reason("")), [true, false]),
        (forbidden("secrets \"x: wardkeep\" is forbidden", reason("")), [true, false]),
        (forbidden("secrets \"db\" is forbidden: wardkeep: no", reason("wardkeep: no")), [false, true]),
        (forbidden("secrets \"db\" is forbidden: wardkeep: no", Value::Null), [false, true]),
        (forbidden("admission webhook \"backstop.wardkeep.dev\" denied", Value::Null), [false, true]),
        (forbidden("admission webhook \"other.example\" denied", Value::Null), [false, false]),
        (forbidden("exceeded quota", json!({"authorization.k8s.io/decision": "allow"})), [false, false]),
        (json!({"annotations": {"gate.wardkeep.dev/verdict": "Allow"}}), [false, true]),
    ];
    (20..).zip(answers).map(|(second, (patch, expected))| (event(second, patch), expected)).collect()
}

fn all_events() -> Vec<Value> {
    paths().into_iter().map(|it| it.0).chain(answers().into_iter().map(|it| it.0)).collect()
}

fn packed(value: &Value) -> String {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(value.to_string().as_bytes()).unwrap();
    BASE64_STANDARD.encode(packer.finish().unwrap())
}

#[test]
fn each_path_to_data_is_a_request_and_scaling_is_none() {
    for (event, expected) in paths() {
        assert_eq!(summary(&event).as_deref(), expected, "{event}");
    }
}

#[test]
fn only_a_403_of_rbac_is_an_attempt() {
    for (event, expected) in answers() {
        let (_, it) = log(&event.to_string()).requests.remove(0);
        assert_eq!([it.answer == Answer::Forbidden, it.judged], expected, "{event}");
    }
}

#[test]
fn cloudwatchs_envelopes_read_as_the_events_in_them() {
    let events = all_events();
    let other = "time=\"2027-01-02T10:00:00Z\" level=info msg=\"access granted\" groups={}";
    let messages = Vec::from_iter(events.iter().map(Value::to_string).chain([other.into()]));
    let record = |message: &String| json!({"id": "38", "timestamp": 1_798_884_000_000_u64, "message": message});
    let batch = |messages: &[String]| json!({"messageType": "DATA_MESSAGE", "logEvents": Vec::from_iter(messages.iter().map(record))});
    let check = json!({"messageType": "CONTROL_MESSAGE", "logEvents": [record(&"CWL CONTROL MESSAGE".into())]});
    let filtered = json!({"events": batch(&messages)["logEvents"], "searchedLogStreams": []});
    for form in [
        batch(&messages).to_string(),
        format!("{check}{}{}", batch(&messages[..3]), batch(&messages[3..])),
        format!("{filtered:#}\n{filtered:#}\n"),
        lines(messages.iter().map(record)),
        lines(messages.iter().map(|it| format!("2027-01-02T10:00:00.000Z {it}"))),
        lines(messages.iter().map(|it| format!("2027-01-02T10:00:00.000000+00:00 kube-apiserver-audit-0f {it}"))),
        json!({"awslogs": {"data": packed(&batch(&messages))}}).to_string(),
        json!({"Records": [{"kinesis": {"data": packed(&check)}}, {"kinesis": {"data": packed(&batch(&messages))}}]})
            .to_string(),
        json!({"requestId": "r", "timestamp": 1, "records": [{"data": packed(&batch(&messages))}]}).to_string(),
    ] {
        assert_eq!((requests(&form), log(&form).damaged), (requests(&lines(&events)), 0), "{form}");
    }
}

#[test]
fn azures_records_and_rows_read_as_the_events_in_them() {
    let events = all_events();
    let record = |log: Value| json!({"category": "kube-audit", "time": "2027-01-02T10:00:00.0000000Z", "properties": {"log": log}});
    let records =
        events.iter().map(|it| record(it.to_string().into())).chain([record("I0102 10:00:00 started".into())]);
    let row = |it: &Value, cell: fn(&Value) -> Value| {
        json!({
            "Type": "AKSAudit", "AuditId": it["auditID"], "Stage": it["stage"], "Verb": it["verb"], "RequestUri": it["requestURI"],
            "RequestReceivedTime": it["requestReceivedTimestamp"], "User": cell(&it["user"]), "ObjectRef": cell(&it["objectRef"]),
            "ImpersonatedUser": cell(&it["impersonatedUser"]), "ResponseStatus": cell(&it["responseStatus"]),
            "Annotations": cell(&it["annotations"]), "RequestObject": cell(&it["requestObject"]),
        })
    };
    let printed = |value: &Value| if value.is_null() { "None".into() } else { value.to_string().into() };
    for form in [
        lines(records.clone()),
        json!({"records": Vec::from_iter(records)}).to_string(),
        lines(events.iter().cloned().map(record)),
        lines(events.iter().map(|it| json!({"Category": "kube-audit", "log_s": it.to_string()}))),
        lines(events.iter().map(|it| row(it, Value::clone))),
        format!("{:#}", Value::from_iter(events.iter().map(|it| row(it, printed)))),
    ] {
        assert_eq!(requests(&form), requests(&lines(&events)), "{form}");
    }
}

#[test]
fn gkes_entries_read_as_the_events_that_they_were() {
    let entry = |second: u32, method: &str, resource: &str, payload: Value| {
        let mut entry = json!({
            "insertId": format!("insert-{second}"),
            "operation": {"id": format!("id-{second}"), "producer": "k8s.io", "first": true, "last": true},
            "timestamp": format!("2027-01-02T10:00:{second:02}.000000Z"),
            "protoPayload": {"methodName": method, "resourceName": resource, "authenticationInfo": {"principalEmail": "alice"}, "status": {}},
        });
        json_patch::merge(&mut entry["protoPayload"], &payload);
        entry
    };
    let (deploy, _) = paths().remove(0);
    let node = json!({"username": "system:node:n1", "groups": ["system:authenticated", "system:nodes"]});
    let entries = [
        entry(
            0,
            "io.k8s.apps.v1.deployments.create",
            "apps/v1/namespaces/shop/deployments/web",
            json!({"request": deploy["requestObject"]}),
        ),
        entry(1, "io.k8s.core.v1.secrets.get", "core/v1/namespaces/shop/secrets/db", json!({"status": {"code": 7}})),
        entry(
            2,
            "io.k8s.core.v1.secrets.list",
            "core/v1/secrets",
            json!({"authenticationInfo": {"principalEmail": node["username"]}}),
        ),
        entry(3, "io.k8s.core.v1.pods.exec.create", "core/v1/namespaces/shop/pods/db/exec", json!({})),
        entry(4, "io.k8s.core.v1.namespaces.get", "core/v1/namespaces/secrets", json!({})),
        entry(5, "storage.objects.get", "projects/_/buckets/b/secrets", json!({})),
        json!({"insertId": "other", "textPayload": "a container's line"}),
    ];
    let events = [
        deploy,
        event(1, json!({"responseStatus": {"code": 403}})),
        event(2, json!({"verb": "list", "user": node, "objectRef": {"namespace": null, "name": null}})),
        event(3, json!({"objectRef": {"resource": "pods", "subresource": "exec"}})),
    ];
    let message = |entry: &Value| json!({"ackId": "a", "message": {"data": BASE64_STANDARD.encode(entry.to_string()), "messageId": "1"}});
    for form in [
        lines(&entries),
        format!("{:#}", json!(entries)),
        json!({"entries": entries, "nextPageToken": "t"}).to_string(),
        lines(entries.iter().map(message)),
        json!({"receivedMessages": Vec::from_iter(entries.iter().map(message))}).to_string(),
    ] {
        assert_eq!(requests(&form), requests(&lines(&events)), "{form}");
    }
}

#[test]
fn a_message_that_a_cloud_cut_short_is_counted_and_the_rest_is_read() {
    let whole = event(0, json!({})).to_string();
    let log = log(&json!({"logEvents": [{"message": whole[..whole.len() - 9]}, {"message": whole}]}).to_string());
    assert_eq!((log.damaged, log.requests.len()), (1, 1));
}

#[test]
fn a_fault_is_placed_on_its_line() {
    let (good, bad) = (event(0, json!({})), event(1, json!({"requestReceivedTimestamp": null})));
    let height = format!("{good:#}").lines().count();
    for (text, line) in [
        (format!("{good}\n\n{bad}\n"), 3),
        (format!("{good:#}\n{bad}\n"), height + 1),
        (format!("{good}\n[\n{good},\n{bad}\n]\n"), 4),
        (format!("[\n{good},\n?\n]\n"), 3),
        (format!("{good}\n{{\"user\":{{\n{good}\n{good}\n"), 2),
        ("[".repeat(20) + &"]".repeat(20), 1),
    ] {
        let error = Log::default().read(text.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line {line}: not an audit event")), "{error}: {text}");
    }
}

#[test]
fn one_id_on_many_requests_hides_none_of_them() {
    let events =
        (0..3).map(|second| event(second, json!({"auditID": "mine", "objectRef": {"name": format!("s{second}")}})));
    assert_eq!(log(&lines(events.clone().chain(events))).requests.len(), 3);
}

#[test]
fn what_is_forwarded_reads_the_same_and_holds_no_value() {
    let kubelet = event(50, json!({"user": {"username": "system:node:n1", "groups": ["system:nodes"]}}));
    let pending = event(51, json!({"stage": "RequestReceived", "responseStatus": null}));
    let (mut sent, mut damaged) = (Vec::new(), 0);
    let input = format!("{{\"auditID\": \"cut\n{}{}", lines(all_events()), lines([kubelet, pending]));
    digest(input.as_bytes(), |it| match it {
        Digest::Needed(event) => sent.push(event),
        Digest::Passed(at) => sent.push(Digest::marker(at)),
        Digest::Damaged(_) => damaged += 1,
    })
    .unwrap();
    let sent = lines(sent);
    assert_eq!((requests(&sent), damaged), (requests(&lines(all_events())), 1));
    assert_eq!(log(&sent).latest, "2027-01-02T10:00:51Z".parse().ok());
    assert!(!sent.contains(SECRET), "{sent}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn neither_order_nor_repeats_nor_earlier_stages_change_the_requests(shuffled in {
        let received = |mut event: Value| {
            json_patch::merge(&mut event, &json!({"stage": "RequestReceived", "responseStatus": null, "annotations": null}));
            event
        };
        Just([all_events(), all_events(), all_events().into_iter().map(received).collect()].concat()).prop_shuffle()
    }) {
        let mut found = log(&lines(shuffled)).requests;
        found.sort_by_key(|(_, logged)| logged.request.at);
        prop_assert_eq!(format!("{found:#?}"), requests(&lines(all_events())));
    }
}
