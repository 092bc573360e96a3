//! Cuts a log down to what a forwarder sends: the requests that the gate judges, with no more than it reads of them.

use std::io::{self, BufRead};

use jiff::Timestamp;
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    Error, body,
    envelope::Found,
    event::{Event, text},
    reader::Reader,
    request::{ALLOWED, DECISION, JUDGED, OWN_REFUSAL},
};
use crate::{access::eligibility, formats::request::HELM_SELECTOR};

/// What becomes of one event.
pub enum Digest {
    /// The gate judges it. This is a plain event, which reads as the whole one does.
    Needed(Box<RawValue>),
    /// Only its time matters, for the lag.
    Passed(Timestamp),
    /// It cannot be read. What follows it can.
    Damaged(Option<Error>),
}

impl Digest {
    /// An event that tells only that the log has come as far as `at`.
    pub fn marker(at: Timestamp) -> Box<RawValue> {
        raw(&json!({"auditID": "marker", "requestReceivedTimestamp": at}))
    }
}

/// Hands over each event of `input` as soon as its line has come.
pub fn digest(input: impl BufRead, mut each: impl FnMut(Digest)) -> io::Result<()> {
    let mut reader = Reader::new(input);
    loop {
        let more = reader.next(&mut |found| {
            each(match found {
                Found::Event { id, at, event } if is_needed(event, at) => Digest::Needed(abridged(id, at, event)),
                Found::Event { at, event, .. } => Digest::Passed(event.stage_timestamp.unwrap_or(at)),
                Found::Damaged => Digest::Damaged(None),
            });
        });
        match more {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(Error::Read(error)) => return Err(error),
            Err(error) => each(Digest::Damaged(Some(error))),
        }
    }
}

fn is_needed(event: &Event<'_>, at: Timestamp) -> bool {
    !event.is_pending()
        && event.logged(at).is_some_and(|it| it.impersonator.is_some() || !eligibility::is_built_in(&it.request.agent))
}

/// Queries, messages and bodies are written anew, since a command or a refused value may be a secret.
fn abridged(id: &str, at: Timestamp, event: &Event<'_>) -> Box<RawValue> {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(event.parameter("dryRun").map(|_| ("dryRun", "All")));
    query.extend_pairs(event.selects_helm().then_some(("labelSelector", HELM_SELECTOR)));

    let mut annotations = Map::new();
    annotations.extend(event.is_authorized().then(|| (DECISION.into(), ALLOWED.into())));
    annotations.extend(event.is_annotated().then(|| (format!("{JUDGED}judged"), "true".into())));

    let target = event.object_ref.as_ref();
    let body = match (event.workload_kind(), target) {
        (Some(kind), Some(target)) => event.template(kind, text(&target.namespace)).map(|it| it.to_body(kind.spec)),
        _ => event.token_account().map(|account| body::token_secret(&account)),
    };
    let status = json!({"code": event.code(), "message": event.is_refused().then_some(OWN_REFUSAL)});
    raw(&json!({
        "auditID": id,
        "requestReceivedTimestamp": at,
        "stageTimestamp": event.stage_timestamp,
        "verb": event.verb,
        "requestURI": format!("{}?{}", event.path(), query.finish()),
        "user": event.user,
        "impersonatedUser": event.impersonated_user,
        "objectRef": target,
        "responseStatus": event.response_status.as_ref().map(|_| status),
        "annotations": annotations,
        "requestObject": body,
    }))
}

fn raw(value: &Value) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("JSON values serialise")
}
