//! Says what is forecast: in each policy's status, in Events and in metrics.

use std::{cmp::Reverse, collections::HashMap};

use k8s_openapi::api::core::v1::ObjectReference;
use kube_runtime::events::{Event, EventType};
use prometheus::{GaugeVec, Opts};

use crate::{
    cluster::{
        decisions::{Kind, Record},
        metric,
    },
    domain::{ForecastStatus, NamespaceForecast, Outlook, RiskState, SilentQuery},
};

const LISTED: usize = 20;
/// Only this many namespaces, the riskiest, have series.
const MEASURED: usize = 500;

/// An Event, and what it is about.
pub type Notice = (Event, ObjectReference);

/// Sorts the worst first.
pub fn rank<T>(outlooks: &mut [(&str, &Outlook, T)]) {
    outlooks.sort_by_key(|&(name, outlook, _)| (Reverse((outlook.state, outlook.probability)), name));
}

/// One policy's status, from its ranked namespaces.
pub fn status(outlooks: &[(&str, &Outlook)], silent_queries: Vec<SilentQuery>) -> ForecastStatus {
    let count = |of: fn(RiskState) -> bool| outlooks.iter().filter(|(_, outlook)| of(outlook.state)).count() as i32;
    let listed =
        |&(name, outlook): &(&str, &Outlook)| NamespaceForecast { name: name.into(), outlook: outlook.clone() };
    ForecastStatus {
        alarms: count(RiskState::is_alarm),
        unknown: count(|state| state == RiskState::Unknown),
        namespaces: outlooks.iter().take(LISTED).map(listed).collect(),
        silent_queries,
    }
}

/// Puts a change of state in the decision log.
pub fn log(namespace: &str, policy: &str, from: RiskState, outlook: &Outlook) {
    let &Outlook { state, probability, ref drivers, .. } = outlook;
    let kind = Kind::Forecast { policy, from, state, probability, drivers };
    Record { subject: namespace, namespace: Some(namespace), message: &outlook.to_string(), kind }.log();
}

/// The Event for a change from `before`, if an alarm began, worsened or ended. It is about the namespace and in it.
pub fn event(namespace: &str, before: RiskState, outlook: &Outlook) -> Option<Notice> {
    let type_ = match (before.is_alarm(), outlook.state.is_alarm()) {
        (_, true) if outlook.state > before => EventType::Warning,
        (true, false) if outlook.state == RiskState::Unknown => EventType::Warning,
        (true, false) => EventType::Normal,
        _ => return None,
    };
    let (reason, action) = (format!("Forecast{:?}", outlook.state), "Forecast".into());
    let about = ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Namespace".into()),
        name: Some(namespace.into()),
        namespace: Some(namespace.into()),
        ..ObjectReference::default()
    };
    Some((Event { type_, reason, note: Some(outlook.to_string()), action, secondary: None }, about))
}

/// The forecast's metrics. Their label is not called `namespace`, which a scrape would rename.
pub struct Gauges([GaugeVec; 4]);

/// The series that are exported. They go when it does, as when the Lease is lost.
pub struct Series<'a> {
    gauges: &'a Gauges,
    shown: HashMap<String, Outlook>,
}

impl Gauges {
    pub fn register() -> Self {
        let gauge = |name, help, labels| metric(GaugeVec::new(Opts::new(name, help), labels));
        Self([
            gauge("wardkeep_forecast_probability", "The probability of a risky state within the horizon", &["subject"]),
            gauge("wardkeep_forecast_path_seconds", "When the likeliest path reaches a risky state", &["subject"]),
            gauge("wardkeep_forecast_driver", "1 for each signal that drives a forecast", &["subject", "signal"]),
            gauge("wardkeep_forecast_risky", "1 while the state is Risky, and otherwise 0", &["subject"]),
        ])
    }

    pub fn series(&self) -> Series<'_> {
        Series { gauges: self, shown: HashMap::new() }
    }
}

impl Series<'_> {
    /// Exports the first of the `ranked` that have a forecast, and no others.
    pub fn show<'a>(&mut self, ranked: impl Iterator<Item = (&'a str, &'a Outlook)>) {
        let [probability, path, driver, risky] = &self.gauges.0;
        let wanted: HashMap<_, _> =
            ranked.filter(|(_, outlook)| outlook.probability.is_some()).take(MEASURED).collect();
        // Only what is no longer true is removed, since a scrape that found no series would reset an alert.
        self.shown.retain(|name, shown| {
            let next = wanted.get(name.as_str());
            for gone in shown.drivers.iter().filter(|it| next.is_none_or(|next| !next.drivers.contains(it))) {
                _ = driver.remove_label_values(&[name, gone]);
            }
            if next.is_none_or(|next| next.path.is_empty()) {
                _ = path.remove_label_values(&[name]);
            }
            if next.is_none() {
                _ = probability.remove_label_values(&[name]);
                _ = risky.remove_label_values(&[name]);
            }
            next == Some(&&*shown)
        });
        for (name, outlook) in wanted {
            if !self.shown.contains_key(name) {
                probability.with_label_values(&[name]).set(f64::from(outlook.probability.unwrap_or(0)) / 100.0);
                risky.with_label_values(&[name]).set((outlook.state == RiskState::Risky).into());
                outlook.path.last().inspect(|end| path.with_label_values(&[name]).set(end.after_seconds.into()));
                outlook.drivers.iter().for_each(|signal| driver.with_label_values(&[name, signal]).set(1.0));
                self.shown.insert(name.into(), outlook.clone());
            }
        }
    }
}

impl Drop for Series<'_> {
    fn drop(&mut self) {
        self.gauges.0.iter().for_each(GaugeVec::reset);
    }
}

#[cfg(test)]
mod tests {
    use prometheus::core::Collector;

    use super::*;

    #[test]
    fn status_and_metrics_are_bounded_and_keep_the_riskiest() {
        let outlook = |percent| Outlook { state: RiskState::Safe, probability: Some(percent), ..Outlook::default() };
        let all: Vec<_> =
            (0..2000).map(|it| (format!("tenant-{it}"), outlook(if it == 1999 { 40 } else { 0 }))).collect();
        let mut ranked: Vec<_> = all.iter().map(|(name, outlook)| (name.as_str(), outlook, ())).collect();
        rank(&mut ranked);
        let ranked: Vec<_> = ranked.into_iter().map(|(name, outlook, ())| (name, outlook)).collect();
        let listed = status(&ranked, Vec::new()).namespaces;
        assert_eq!((listed.len(), listed[0].name.as_str()), (LISTED, "tenant-1999"));

        let gauges = Gauges::register();
        let (mut series, count) = (gauges.series(), || gauges.0[0].collect()[0].get_metric().len());
        series.show(ranked.iter().copied());
        series.show(ranked.iter().copied().rev());
        assert_eq!(count(), MEASURED);
        drop(series);
        assert_eq!(count(), 0);
    }
}
