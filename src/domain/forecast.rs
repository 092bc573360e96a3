//! What a RiskPolicy asks of the forecast, and what the forecast says of a namespace.
//!
//! These double as the custom resource's schema, so their comments are what `kubectl explain` shows.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Period;

/// How each namespace's risk is forecast. The forecast warns, and enforces nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "duration(self.horizon) >= duration('10s') && duration(self.horizon) <= duration('24h')",
    "message": "must be from 10s to 24h",
    "fieldPath": ".horizon",
}]))]
pub struct ForecastPolicy {
    /// How far ahead to look. Signals are sampled ten times in it, and changing it starts the learning anew.
    pub horizon: Period,
    /// Further signals, from the Prometheus that the chart's forecast.prometheusUrl names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 6), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub queries: Vec<Query>,
}

impl Default for ForecastPolicy {
    fn default() -> Self {
        Self { horizon: Period::minutes(5), queries: Vec::new() }
    }
}

impl ForecastPolicy {
    /// How many steps make a horizon.
    pub const STEPS: u32 = 10;

    /// The length of one step.
    pub fn step(&self) -> Duration {
        self.horizon.duration() / Self::STEPS
    }
}

/// A signal from Prometheus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(self.name in ['requests', 'agents', 'exposure', 'restarts', 'denials', 'lowTrustPods'])",
    "message": "is the name of a built-in signal",
    "fieldPath": ".name",
}]))]
pub struct Query {
    /// What status, Events and metrics call the signal.
    #[schemars(length(max = 32), regex(pattern = "^[a-zA-Z][a-zA-Z0-9_-]*$"))]
    pub name: String,
    /// PromQL whose result has a namespace label, such as `sum by (namespace) (rate(ids_alerts_total[1m]))`. It is
    /// sent as written, once for all namespaces. A namespace that is not in the result has the value 0.
    #[schemars(length(min = 1, max = 4096))]
    pub query: String,
    /// What the signal weighs while it is unsafe. A namespace is risky at 6; denials weigh 3, and requests 1.
    #[serde(default = "Query::default_weight")]
    #[schemars(range(min = 1, max = 6))]
    pub weight: i32,
    /// The value above which it is unsafe. By default, twice what the namespace stays under nine times in ten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsafe_above: Option<f64>,
}

impl Query {
    fn default_weight() -> i32 {
        2
    }
}

/// How a namespace stands, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum RiskState {
    /// It is not risky, and more likely than not will stay so.
    Safe,
    /// It has been watched for less than two horizons, or a query fell silent during an alarm.
    #[default]
    Unknown,
    /// It is not risky, and as likely as not will be within the horizon.
    AtRisk,
    /// It is risky now, or was within the last horizon.
    Risky,
}

impl RiskState {
    /// Whether somebody should look.
    pub fn is_alarm(self) -> bool {
        self >= Self::AtRisk
    }
}

/// What is forecast for one namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outlook {
    /// How it stands.
    pub state: RiskState,
    /// The probability of a risky state within the horizon, in percent, to the nearest five.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probability: Option<i32>,
    /// The signals that are unsafe now or, if none is, that are expected to be. The weightiest is first. An alarm
    /// keeps its drivers until it ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drivers: Vec<String>,
    /// The likeliest way to a risky state: the present, each change on the way, and the risky state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<Stage>,
}

/// A state on the way to a risky one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    /// How long from now.
    pub after_seconds: i32,
    /// The signals that are unsafe in it.
    pub unsafe_signals: Vec<String>,
}

impl fmt::Display for Outlook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let probability = match (self.probability, self.drivers.as_slice()) {
            (Some(probability), _) => probability,
            (None, []) => return f.write_str("too little history for a forecast"),
            (None, silent) => return write!(f, "no forecast until there are values again for {}", silent.join(", ")),
        };
        write!(f, "{probability}% chance of a risky state within the horizon")?;
        if !self.drivers.is_empty() {
            write!(f, ", driven by {}", self.drivers.join(", "))?;
        }
        for Stage { after_seconds, unsafe_signals } in &self.path {
            let signals = if unsafe_signals.is_empty() { "nothing unsafe".into() } else { unsafe_signals.join("+") };
            match after_seconds.unsigned_abs() {
                0 => write!(f, "; likeliest path: {signals} now")?,
                seconds => write!(f, " → {signals} in {}", Period::seconds(seconds))?,
            }
        }
        Ok(())
    }
}

/// What is forecast for the policy's namespaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForecastStatus {
    /// How many namespaces are Risky or AtRisk.
    pub alarms: i32,
    /// How many are Unknown.
    pub unknown: i32,
    /// The twenty that are most at risk, the worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<NamespaceForecast>,
    /// The queries that give no values. The forecast goes on without them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub silent_queries: Vec<SilentQuery>,
}

/// One namespace's forecast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceForecast {
    /// The namespace.
    pub name: String,
    /// What is forecast.
    #[serde(flatten)]
    pub outlook: Outlook,
}

/// A query that gives no values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SilentQuery {
    /// The query's name.
    pub name: String,
    /// Why.
    pub message: String,
}
