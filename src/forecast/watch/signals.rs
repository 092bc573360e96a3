//! A namespace's signals, and when each is unsafe.

use std::collections::HashSet;

use half::bf16;

use super::{
    super::{ALPHA, Rule, Signal, rule::quantile},
    FEWEST_STEPS, HABIT_STEPS,
};
use crate::domain::ForecastPolicy;

/// A signal's usual level is the one that it stays under this often.
const USUAL: f64 = 0.9;
/// Enough agents to tell any crowd from the usual few.
const MAX_AGENTS: usize = 4096;

/// Where a signal becomes unsafe.
#[derive(Clone, Copy)]
enum Limit {
    /// Above this, however common that becomes.
    Fixed(f64),
    /// Above twice its usual level and this much more.
    Learned(f64),
}

/// With the paper's weights for its three kinds: 1 for users' behaviour, 2 for performance and 3 for attacks.
const BUILT_IN: [(&str, f64, Limit); 6] = [
    ("requests", 1.0, Limit::Learned(10.0)),
    ("agents", 1.0, Limit::Learned(2.0)),
    ("exposure", 1.0, Limit::Learned(0.0)),
    ("restarts", 2.0, Limit::Learned(0.0)),
    ("denials", 3.0, Limit::Fixed(0.0)),
    ("lowTrustPods", 3.0, Limit::Fixed(0.0)),
];

/// What was seen of a namespace in some time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// Requests that the gate judged.
    pub requests: u64,
    /// Who made them, hashed.
    pub agents: HashSet<u64>,
    /// Those that Enforce refused, or would have.
    pub denials: u64,
    /// Containers that restarted.
    pub restarts: u64,
    /// The most pods that were Untrusted at once.
    pub low_trust_pods: u64,
    /// The greatest exposure to other tenants.
    pub exposure: f64,
    /// The greatest value of each of the policy's queries; NaN for one that failed.
    pub queries: Vec<f64>,
}

impl Reading {
    /// Makes each query's value one that a history can keep: finite, and on its own side of the limit once rounded.
    pub(super) fn round(&mut self, policy: &ForecastPolicy) {
        for (value, query) in self.queries.iter_mut().zip(&policy.queries) {
            let least = query.unsafe_above.filter(|limit| *value > *limit).map(|it| next_up(bf16::from_f64(it)));
            *value = least.map_or(*value, |least| value.max(least.into())).clamp(bf16::MIN.into(), bf16::MAX.into());
        }
    }

    pub(super) fn add(&mut self, later: Self) {
        self.requests += later.requests;
        self.agents.extend(later.agents.into_iter().take(MAX_AGENTS - self.agents.len()));
        self.denials += later.denials;
        self.restarts += later.restarts;
        self.low_trust_pods = self.low_trust_pods.max(later.low_trust_pods);
        self.exposure = self.exposure.max(later.exposure);
        self.queries.resize(later.queries.len(), f64::NAN);
        self.queries.iter_mut().zip(later.queries).for_each(|(value, later)| *value = value.max(later));
    }

    /// In the order of [`sources`], to eight bits, which is all that a history keeps.
    pub(super) fn values(&self) -> impl Iterator<Item = bf16> {
        let [requests, agents, restarts, denials, low_trust] =
            [self.requests, self.agents.len() as u64, self.restarts, self.denials, self.low_trust_pods]
                .map(|it| it as f64);
        let built_in = [requests, agents, self.exposure, restarts, denials, low_trust];
        built_in.into_iter().chain(self.queries.iter().copied()).map(bf16::from_f64)
    }
}

fn next_up(value: bf16) -> bf16 {
    match value.to_bits() {
        _ if value == bf16::ZERO => bf16::MIN_POSITIVE,
        bits if value.is_sign_negative() => bf16::from_bits(bits - 1),
        bits => bf16::from_bits(bits + 1),
    }
}

/// Twice the usual level, and `slack`. What is recent and unsafe by the earlier values is an incident, and no part of
/// the usual yet.
fn learned_limit(values: &[f64], slack: f64) -> f64 {
    let limit = |mut values: Vec<f64>| quantile(&mut values, USUAL).map_or(f64::INFINITY, |it| it + it.abs() + slack);
    let (earlier, recent) =
        values.split_at(values.len().saturating_sub(HABIT_STEPS).max(FEWEST_STEPS).min(values.len()));
    let former = limit(earlier.into());
    limit(earlier.iter().chain(recent.iter().filter(|&&it| it <= former)).copied().collect())
}

/// What identifies each signal's history. A query that is rewritten measures something else.
pub fn sources(policy: &ForecastPolicy) -> impl Iterator<Item = &str> {
    BUILT_IN.iter().map(|(name, ..)| *name).chain(policy.queries.iter().map(|query| query.query.as_str()))
}

/// The rule for a namespace whose signals have had the values in `columns`.
///
/// The threshold is that of the built-in signals, so that adding a query never hides what they show.
pub fn rule<'a>(policy: &ForecastPolicy, columns: impl Iterator<Item = &'a [bf16]>) -> Rule {
    let queries = policy.queries.iter().map(|query| {
        // Rounded as the values are, so that one which equals the limit does not exceed it.
        let limit = query.unsafe_above.map_or(Limit::Learned(0.0), |it| Limit::Fixed(bf16::from_f64(it).into()));
        (query.name.as_str(), f64::from(query.weight), limit)
    });
    let signal = |((name, weight, limit), column): ((&str, f64, Limit), &[bf16])| {
        let values: Vec<f64> = column.iter().filter(|it| it.is_finite()).map(|&it| it.into()).collect();
        let limit = match limit {
            Limit::Fixed(limit) => limit,
            Limit::Learned(slack) => learned_limit(&values, slack),
        };
        Signal::limited(name, values.into_iter(), limit, weight)
    };
    let threshold = ALPHA * BUILT_IN.iter().map(|(_, weight, _)| weight).sum::<f64>();
    Rule { signals: BUILT_IN.into_iter().chain(queries).zip(columns).map(signal).collect(), threshold }
}
