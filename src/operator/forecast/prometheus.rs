//! Asks Prometheus the policies' queries, apart from the forecast's own loop so that a slow answer delays nothing.
//!
//! A query is sent as its policy wrote it and answers for all namespaces, so no namespace's name is ever put in one.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};
use http::{Request, Uri, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use crate::{
    cluster::{Coverage, every},
    operator::PASS,
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// A query is asked once a step, and at least this often, so that a long step does not hide a short spike.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const MAX_ANSWER_MIB: usize = 8;
const MAX_ERROR_CHARS: usize = 200;

/// Each namespace's value.
pub type Answer = Result<Arc<HashMap<String, f64>>, Silence>;

/// Why a query gave nothing. The words go into status, so they do not vary from one try to the next.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Silence {
    #[error("no Prometheus is configured; set the chart's forecast.prometheusUrl")]
    NotConfigured,
    #[error("Prometheus cannot be reached")]
    Unreachable,
    #[error("Prometheus did not answer within {TIMEOUT:?}")]
    Slow,
    #[error("Prometheus refused it: {0}")]
    Refused(String),
    #[error("the answer (HTTP {0}) is not an instant vector from Prometheus")]
    NotAVector(u16),
    #[error("the answer was cut short, or is larger than {MAX_ANSWER_MIB} MiB")]
    Incomplete,
    #[error("its result has no namespace label; use sum by (namespace) (...)")]
    NoLabel,
    #[error("its result is empty, which counts as 0 in every namespace")]
    Empty,
}

/// Where Prometheus takes instant queries.
#[derive(Clone)]
pub struct Endpoint(Uri);

impl std::str::FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(base: &str) -> Result<Self, Self::Err> {
        let uri = format!("{}/api/v1/query", base.trim_end_matches('/')).parse::<Uri>().ok();
        let is_plain = |uri: &Uri| uri.scheme_str() == Some("http") && !base.contains(['@', '?', '#']);
        uri.filter(is_plain).map(Self).ok_or("give a plain HTTP address, such as http://prometheus.monitoring:9090")
    }
}

pub struct Prometheus {
    client: Client<HttpConnector, Full<Bytes>>,
    endpoint: Option<Endpoint>,
    answers: Mutex<HashMap<String, Answer>>,
}

impl Prometheus {
    pub fn new(endpoint: Option<Endpoint>) -> Self {
        Self { client: Client::builder(TokioExecutor::new()).build_http(), endpoint, answers: Mutex::default() }
    }

    /// The latest answer to `query`, once it has been asked.
    pub fn answer(&self, query: &str) -> Option<Answer> {
        self.answers.lock().get(query).cloned()
    }

    /// Keeps the answers fresh. No query is asked again while it is outstanding.
    pub async fn keep(&self, coverage: &Coverage) {
        self.answers.lock().clear();
        let (mut ticks, mut asking) = (every(PASS), FuturesUnordered::new());
        let (mut asked, mut outstanding) = (HashMap::<String, Instant>::new(), HashSet::new());
        loop {
            tokio::select! {
                now = ticks.tick() => {
                    let wanted = wanted(coverage);
                    asked.retain(|query, at| wanted.get(query).is_some_and(|&wait| now < *at + wait));
                    self.answers.lock().retain(|query, _| wanted.contains_key(query));
                    for query in wanted.into_keys() {
                        if !asked.contains_key(&query) && outstanding.insert(query.clone()) {
                            asked.insert(query.clone(), now);
                            asking.push(async move { (tokio::time::timeout(TIMEOUT, self.ask(&query)).await, query) });
                        }
                    }
                }
                Some((answer, query)) = asking.next() => {
                    outstanding.remove(&query);
                    self.answers.lock().insert(query, answer.unwrap_or(Err(Silence::Slow)));
                }
            }
        }
    }

    async fn ask(&self, query: &str) -> Answer {
        let Endpoint(uri) = self.endpoint.as_ref().ok_or(Silence::NotConfigured)?;
        let form = form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
        let request = Request::post(uri).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.into());
        let response = self.client.request(request.expect("the address is valid")).await.map_err(|error| {
            tracing::debug!(?error, "cannot reach Prometheus");
            Silence::Unreachable
        })?;
        let status = response.status().as_u16();
        let body = Limited::new(response.into_body(), MAX_ANSWER_MIB << 20).collect().await;
        read(status, &body.map_err(|_| Silence::Incomplete)?.to_bytes())
    }
}

/// Every policy's queries, and how long an answer to each may stand.
fn wanted(coverage: &Coverage) -> HashMap<String, Duration> {
    let mut wanted = HashMap::new();
    for resource in coverage.resources() {
        for query in &resource.spec.forecast.queries {
            let wait = wanted.entry(query.query.clone()).or_insert(LONGEST_WAIT);
            *wait = resource.spec.forecast.step().min(*wait);
        }
    }
    wanted
}

/// Series of one namespace are summed, but for those that are NaN, as an idle pod's 0/0 is.
fn read(status: u16, body: &[u8]) -> Answer {
    #[derive(Deserialize)]
    struct Reply {
        data: Option<Vector>,
        error: Option<String>,
    }
    #[derive(Deserialize)]
    struct Vector {
        result: Vec<Sample>,
    }
    #[derive(Deserialize)]
    struct Sample {
        metric: Labels,
        value: (f64, String),
    }
    #[derive(Deserialize)]
    struct Labels {
        namespace: Option<String>,
    }

    let samples = match serde_json::from_slice(body) {
        Ok(Reply { error: Some(error), .. }) => Err(Silence::Refused(error.chars().take(MAX_ERROR_CHARS).collect())),
        Ok(Reply { data: Some(Vector { result }), .. }) if result.is_empty() => Err(Silence::Empty),
        Ok(Reply { data: Some(Vector { result }), .. }) => Ok(result),
        _ => Err(Silence::NotAVector(status)),
    }?;
    let mut values = HashMap::new();
    for Sample { metric, value: (_, value) } in samples {
        if let Some(namespace) = metric.namespace {
            *values.entry(namespace).or_insert(0.0) +=
                value.parse().ok().filter(|it: &f64| !it.is_nan()).unwrap_or(0.0);
        }
    }
    if values.is_empty() { Err(Silence::NoLabel) } else { Ok(values.into()) }
}

/// What `answer` says of `namespace`: NaN if nothing.
pub fn value(answer: Option<Answer>, namespace: &str) -> f64 {
    match answer {
        Some(Ok(values)) => values.get(namespace).copied().unwrap_or(0.0),
        Some(Err(Silence::Empty)) => 0.0,
        Some(Err(_)) | None => f64::NAN,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_have_a_path_and_nothing_that_would_be_ignored() {
        let endpoint = |text: &str| text.parse().ok().map(|Endpoint(uri)| uri.to_string());
        assert_eq!(endpoint("http://mimir/prometheus/").as_deref(), Some("http://mimir/prometheus/api/v1/query"));
        for refused in ["prometheus:9090", "https://prometheus", "http://me:secret@prometheus", "http://p?x=1", ""] {
            assert_eq!(endpoint(refused), None, "{refused}");
        }
    }

    #[test]
    fn a_proxy_s_error_page_is_no_value_rather_than_zero() {
        let answer = read(502, b"<html>Bad Gateway</html>");
        assert_eq!(answer, Err(Silence::NotAVector(502)));
        assert!(value(Some(answer), "shop").is_nan());
    }

    #[test]
    fn a_series_that_is_nan_hides_no_other_and_infinity_is_a_value() {
        let series = [("shop", "NaN"), ("shop", "7"), ("idle", "NaN"), ("bank", "+Inf")]
            .map(|(namespace, value)| serde_json::json!({"metric": {"namespace": namespace}, "value": [1.0, value]}));
        let answer = read(200, serde_json::json!({"data": {"result": series}}).to_string().as_bytes());
        assert_eq!(["shop", "idle", "bank"].map(|it| value(Some(answer.clone()), it)), [7.0, 0.0, f64::INFINITY]);
    }
}
